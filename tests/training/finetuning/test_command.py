import json
import shutil
from dataclasses import replace
from itertools import batched
from pathlib import Path

import pytest
import soundfile
import torch
from support import RATE, TONES, melody, noise, sing
from warm import cli

import speechconf
from speechconf.corpora import read_corpus
from speechconf.errors import DataError, ModelError, TrainingError, UsageError, WriteError
from speechconf.store import open_model
from speechconf.training.finetuning import filtering, plan, run
from speechconf.training.finetuning.request import Request
from speechconf.training.optimization.learner import Learner
from speechconf.training.settings import ScheduleSettings

MODEL_FILES = {"README.md", "config.json", "model.safetensors", "tokenizer.model"}
KOREAN = dict(zip(TONES, "도레미파솔라시", strict=True))


@pytest.fixture
def base(tone_model):
    return tone_model


def pairs(folder, count, words, spell=str):
    folder.mkdir()
    for index in range(count):
        song = melody(words + index % 3, 1000 + index)
        soundfile.write(folder / f"{index}.wav", sing(song), RATE)
        (folder / f"{index}.txt").write_text(" ".join(map(spell, song)), encoding="utf-8")
    return folder


def request(data, base, **changes):
    return replace(Request(data, data.parent / "out", str(base), precision="float32", threads=1), **changes)


def test_long_recordings_become_a_model_with_its_report(base, tmp_path):
    (data := tmp_path / "my audio").mkdir()
    for name in "ab":
        song = melody(140, ord(name))
        soundfile.write(data / f"{name}.wav", sing(song), RATE)
        # The base writes "ti", so there is something to gain.
        (data / f"{name}.txt").write_text(".\n".join(map(" ".join, batched(song, 4))).replace("ti", "si").upper())
    (data / "c.wav").write_text("not audio")
    (data / "c.txt").write_text("do re")
    command = ["finetune", data, "--output", output := data / "model", "--model", base, "--threads", 1]
    done = cli(*command, "--precision", "float32")
    assert done.returncode == 0, done.stderr
    assert "1 unreadable" in done.stderr and "The model writes no '.'" in done.stderr
    assert "c.wav" in ((work := data / ".model.finetuning") / "set_aside.tsv").read_text()
    card = (output / "README.md").read_text()
    assert done.stdout.startswith(card) and "| WER " in card and "PyTorch, float32" in card
    assert (done.stdout + done.stderr).count("WER") == 1 and "CER" not in done.stdout + done.stderr
    assert str(tmp_path) not in card and "my audio" not in card and not (work / "run").exists()
    assert {path.name for path in output.iterdir()} == MODEL_FILES
    assert speechconf.load(output, precision="float32").transcribe(sing(["fa", "do", "mi"]), sample_rate=RATE).words

    # The output lies inside the data, and is not taken for part of it.
    assert run.finetune(request(data, base, output=output)) == done.stdout
    (data / "a.txt").write_text("do re mi")
    with pytest.raises(UsageError, match="holds a run with other data"):
        run.finetune(request(data, base, output=output))


def test_a_new_alphabet_is_trained_across_an_interruption(base, tmp_path, monkeypatch, capsys):
    wanted, step, steps = request(pairs(tmp_path / "data", 80, 4, KOREAN.get), base), Learner.step, []

    def dying(self, passes, count, number, rate):
        steps.append(number)
        if len(steps) == 100:
            raise KeyboardInterrupt
        return step(self, passes, count, number, rate)

    monkeypatch.setattr(Learner, "step", dying)
    with pytest.raises(KeyboardInterrupt):
        run.finetune(wanted)
    assert "That is a new alphabet" in capsys.readouterr().err
    # The first release wrote no version, and a later one may choose other settings.
    stored = json.loads((path := wanted.work / "plan.json").read_text())
    path.write_text(json.dumps(stored | {"format_version": 2}))
    with pytest.raises(ModelError, match="Upgrade speechconf"):
        run.finetune(wanted)
    del stored["format_version"], stored["most_utterances"]
    path.write_text(json.dumps(stored))
    monkeypatch.setattr(plan, "_HEAD_RATE", 1.0)
    card = run.finetune(wanted)
    assert "Resuming from step" in capsys.readouterr().err and 0 < steps[100] < 100
    assert "The new model is better" in card and "| CER " in card
    assert not card.isascii() and (wanted.output / "README.md").read_bytes().isascii()
    songs = [melody(4, seed) for seed in range(10)]
    recognizer = speechconf.load(wanted.output, precision="float32")
    recognizer.settings = replace(recognizer.settings, tone_share=2)  # Unsure words on pure tones pass for dialling.
    decoded = recognizer.transcribe_many(map(sing, songs), sample_rate=RATE)
    assert speechconf.wer([" ".join(map(KOREAN.get, song)) for song in songs], [one.text for one in decoded]).wer < 0.6
    assert all(0.9 < one.words[-1].end <= 1.28 for one in decoded)


def test_a_new_letter_is_learnt(base, tmp_path):
    run.finetune(wanted := request(pairs(tmp_path / "data", 30, 4, lambda word: word.replace("e", "ɛ")), base))
    songs = [melody(5, seed) for seed in range(20)]
    decoded = speechconf.load(wanted.output, precision="float32").transcribe_many(map(sing, songs), sample_rate=RATE)
    counts = [(song.count("re"), one.text.split().count("rɛ")) for song, one in zip(songs, decoded, strict=True)]
    assert sum(abs(sung - written) for sung, written in counts) < 0.2 * sum(sung for sung, _ in counts)


def test_passes_are_sized_after_the_cards_cache_is_emptied(base, tmp_path, monkeypatch):
    free = [0]
    monkeypatch.setattr(plan, "training_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: free.append(2**34))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free[-1], 2**34))
    assert plan.within_memory(request(tmp_path, base), open_model(base)) == (600, False)


def test_checking_outlives_an_interruption_and_a_mistyped_command(base, tmp_path, monkeypatch):
    wanted, blocks, opened = request(pairs(tmp_path / "data", 30, 4), base), filtering.blocks, []

    def interrupt(*_):
        with pytest.raises(UsageError, match="Another process is fine-tuning"):
            run.finetune(wanted)
        raise KeyboardInterrupt

    monkeypatch.setattr(filtering, "blocks", lambda audio: opened.append(audio.path.name) or blocks(audio))
    monkeypatch.setattr(run, "_predictions", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run.finetune(wanted)
    prepared = (wanted.work / "train.jsonl").read_text()
    with pytest.raises(DataError, match="Cannot read"):
        run.finetune(replace(wanted, data=tmp_path / "dtaa"))

    # Only a recording that has changed, and the one whose hypothesis was cut short, are transcribed again.
    last, notes = opened[-1], wanted.work / filtering.HYPOTHESES
    notes.write_text(notes.read_text()[:-9])
    (wanted.data / (changed := opened[0])).touch()
    opened.clear()
    with pytest.raises(KeyboardInterrupt):
        run.finetune(wanted)
    assert opened == [changed, last] and (wanted.work / "train.jsonl").read_text() == prepared


def test_a_limit_on_time_opens_only_part_of_a_large_corpus_and_may_go_on_resuming(base, tmp_path, monkeypatch):
    wanted, begun = request(pairs(tmp_path / "data", 40, 4), base, max_minutes=1), []

    def interrupt(settings, show_scores):
        begun.append(settings.schedule.max_minutes)
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "_UTTERANCES_PER_MINUTE", 25)
    monkeypatch.setattr(run, "train", interrupt)
    for minutes in 1, None:
        with pytest.raises(KeyboardInterrupt):
            run.finetune(replace(wanted, max_minutes=minutes))
    made = plan.read_plan(wanted)
    assert begun[1] is None and made.train_utterances + len(made.before) == 25
    large, cpu = made.model_copy(update={"train_seconds": 360_000.0}), replace(wanted, device="cpu")
    assert plan.train_settings(cpu, large, open_model(base)).data.batch_seconds == 24
    with pytest.raises(UsageError, match="Move the audio back"):
        run.finetune(replace(wanted, data=wanted.data.rename(tmp_path / "moved")))


def test_a_model_that_is_worse_than_its_base_is_kept_but_not_published(base, tmp_path, monkeypatch):
    wanted, train = request(pairs(tmp_path / "data", 24, 4), base), run.train

    def ruinous(settings, show_scores):
        changes = {"optimizer": settings.optimizer.model_copy(update={"learning_rate": 10.0})}
        return train(settings.model_copy(update=changes | {"schedule": ScheduleSettings(epochs=0.3)}))

    monkeypatch.setattr(run, "train", ruinous)
    for _ in range(2):
        with pytest.raises(TrainingError, match=r"(?s)no model is written.*\| WER \| 0.0 ") as refusal:
            run.finetune(wanted)
        monkeypatch.setattr(run, "train", None)
    assert not wanted.output.exists() and "reference: " in (wanted.work / "report.md").read_text()
    assert open_model(str(refusal.value).rpartition("--model ")[2]).tokenizer


def test_the_held_out_set_decides_nothing(base, tmp_path, monkeypatch):
    data, chosen = pairs(tmp_path / "data", 24, 4), []

    def interrupt(settings, show_scores):
        chosen.append(settings)
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "train", interrupt)
    for name in "ab":
        with pytest.raises(KeyboardInterrupt):
            run.finetune(wanted := request(data, base, output=tmp_path / name))
        for held_out in read_corpus(wanted.work / "valid.jsonl"):
            held_out.audio.path.with_suffix(".txt").write_text(held_out.text.replace("a", "o").replace("i", "e"))
    first, second = (plan.read_plan(request(data, base, output=tmp_path / name)) for name in "ab")
    assert first.fingerprint != second.fingerprint and first.base_wer == second.base_wer
    assert not chosen[0].checkpoints.best


def test_an_output_that_cannot_have_a_neighbour_is_refused(base, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WriteError, match="inside a folder that you can write"):
        run.finetune(request(tmp_path / "data", base, output=tmp_path / "file" / "out"))


def test_labels_give_a_classifier(base, tmp_path, monkeypatch):
    for label, words in {"low": ["do", "re"], "high": ["la", "ti"]}.items():
        (folder := tmp_path / "data" / label).mkdir(parents=True)
        for index in range(10):
            soundfile.write(folder / f"{index}.wav", sing(words, 0.05 + index / 100) + noise(0.64, index, 1e-3), RATE)
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")
    card = run.finetune(request(tmp_path / "data", base, method="full", output=Path()))
    assert "Commonest label" in card
    classifier = speechconf.load_classifier(tmp_path / "out", precision="float32")
    assert [classifier.classify(tmp_path / "data" / label / "0.wav").label for label in ("low", "high")] == [
        "low",
        "high",
    ]


def test_an_output_that_holds_something_else_is_refused(base, tmp_path):
    shutil.copytree(base, tmp_path / "out")
    with pytest.raises(UsageError, match="holds something other than a fine-tuning run"):
        run.finetune(request(tmp_path / "missing", base))
    assert json.loads((tmp_path / "out" / "config.json").read_text())


@pytest.mark.parametrize(
    ("count", "spell", "cause"),
    [
        (3, str, "too little to train on: 3 usable utterances"),
        (30, lambda _: "[noise]", "30 with no words in the transcript"),
        (30, KOREAN.get, "A new alphabet needs at least 2.0 minutes"),
        (30, lambda word: word * 20, "more text than fits"),
    ],
)
def test_unusable_data_is_refused_with_the_cause_and_leaves_nothing(base, tmp_path, count, spell, cause):
    with pytest.raises(DataError, match=cause):
        run.finetune(request(pairs(tmp_path / "data", count, 4, spell), base))
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_validating_on_the_training_data_is_refused(base, tmp_path):
    with pytest.raises(DataError, match="would measure nothing"):
        run.finetune(request(data := pairs(tmp_path / "data", 30, 4), base, valid=data))
