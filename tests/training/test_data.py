import resource
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from singing import sung_entries, trainer, write_manifest
from support import RATE, noise, train_tokenizer

from speechconf.audio import Excerpt, read
from speechconf.errors import AudioError, DataError, TrainingError, UsageError
from speechconf.training.data.loader import batch_of, load_batch, prefetched, read_clip


@pytest.fixture
def with_entries(sung, tmp_path):
    """A trainer on 30 good utterances, followed by others that share the first one's 0.32 s of audio."""
    good = sung_entries(tmp_path, 30)

    def create(extra, *overrides):
        entries = good + [good[0] | {"id": f"extra{index}"} | entry for index, entry in enumerate(extra)]
        manifest = write_manifest(tmp_path / "train.jsonl", entries)
        return trainer(sung, tmp_path / "run", f"data.train={manifest}", *overrides)

    return create


def test_a_target_with_more_tokens_and_repeats_than_frames_is_left_out(with_entries, tmp_path, capsys):
    # 8 frames. With its word start, each text has 8 tokens or fewer, but a repeat takes a blank too.
    made = with_entries([{"text": "doremif"}, {"text": "doremii"}, {"text": "dddd"}], "augment.speeds=[1]")
    assert "1 of 33 utterances are left out: 1 too short for the text" in capsys.readouterr().err
    assert (tmp_path / "run" / "left_out.txt").read_text().startswith("extra1\ttoo short for the text\t")
    for step in range(made.sampler.steps_per_epoch):
        assert made.learner.step(made.load(made.sampler.batch(step))[1], 10, step, 0.0).isfinite().all()


def test_the_fastest_speed_counts_toward_that_limit(with_entries, capsys):
    with_entries([{"text": "doremif"}], "augment.speeds=[1, 1.2]")
    assert "1 too short for the text" in capsys.readouterr().err


def test_case_follows_the_tokenizer_and_unknown_characters_are_listed(with_entries, tmp_path, capsys):
    tokenizer = train_tokenizer("do re mi fa sol la ti", model_type="char", vocab_size=50)
    (tmp_path / "t.model").write_bytes(bytes(tokenizer))
    made = with_entries([{"text": "DO"}, {"text": "dö!"}], f"data.tokenizer={tmp_path / 't.model'}")
    messages = capsys.readouterr().err
    assert "1 transcripts were changed" in messages and "'ö' (1), '!' (1)" in messages
    targets = [list(made.corpus.target(index)) for index in range(len(made.corpus))]
    assert len(targets) == 31 and targets[30] == tokenizer.encode("do")
    assert not any(tokenizer.unknown_id in target for target in targets)


def test_the_list_of_what_is_left_out_holds_no_formula(with_entries, tmp_path):
    with_entries([{"id": "=1+\t1", "duration": 99}])
    assert (tmp_path / "run" / "left_out.txt").read_text() == "'=1+ 1\tlonger than data.max_seconds\t99.0 s\n"


def test_a_corpus_is_read_once_so_it_may_come_from_a_pipe(sung, tmp_path):
    with subprocess.Popen(["cat", sung / "train.jsonl"], stdout=subprocess.PIPE) as writer:
        assert len(trainer(sung, tmp_path, f"data.train=/dev/fd/{writer.stdout.fileno()}").corpus) == 47


def test_a_corpus_that_is_mostly_unusable_is_refused(with_entries):
    with pytest.raises(DataError, match=r"(?s)longer than data.max_seconds.*most of"):
        with_entries([], "data.max_seconds=0.4")


def test_bad_audio_leaves_its_batch_and_too_much_of_it_stops_the_run(with_entries, tmp_path, capsys):
    with_entries([{"audio_filepath": "gone.wav"}], "schedule.epochs=1").run()
    assert capsys.readouterr().err.count("left out of its batch: Cannot read") == 1
    soundfile.write(tmp_path / "short.wav", noise(0.01), RATE)
    made = with_entries([{"audio_filepath": "gone.wav"}, {"audio_filepath": "short.wav"}], f"output={tmp_path / 'b'}")
    with pytest.raises(TrainingError, match="audio of 2 utterances cannot be used"):
        made.run()
    assert "lasts 0.01 s, and the corpus says 0.32 s" in capsys.readouterr().err


def test_a_duration_far_shorter_than_its_file_cuts_it(with_entries, tmp_path):
    soundfile.write(tmp_path / "long.wav", noise(5), RATE)
    corpus = with_entries([{"audio_filepath": "long.wav"}]).corpus
    (index,) = (index for index in range(len(corpus)) if corpus.audio(index).path.name == "long.wav")
    batch = load_batch(corpus, SimpleNamespace(indices=[index], width=1))
    assert (batch.lengths.tolist(), batch.problems) == ([round(0.32 * RATE)], [])


def test_corpus_statistics_need_some_audio(sung, tmp_path):
    manifest = write_manifest(tmp_path / "t.jsonl", [{"audio_filepath": "gone.wav", "text": "do", "duration": 1}])
    with pytest.raises(DataError, match="None of the training audio"):
        trainer(sung, tmp_path, f"data.train={manifest}", "model.frontend.statistics=corpus")


def test_an_empty_file_is_no_tokenizer(sung, tmp_path):
    (tmp_path / "t.model").touch()
    with pytest.raises(UsageError, match="not a SentencePiece model"):
        trainer(sung, tmp_path, f"data.tokenizer={tmp_path / 't.model'}")


def test_noise_comes_from_the_recordings_in_a_folder(sung, tmp_path):
    (tmp_path / "notes.txt").write_text("Not audio.")
    options = "augment.noise_share=1", f"augment.noise={tmp_path}"
    with pytest.raises(DataError, match="holds no sound"):
        trainer(sung, tmp_path / "run", *options)
    soundfile.write(tmp_path / "hum.WAV", np.sin(np.arange(RATE) * 2 * np.pi / 16) / 2, RATE)
    augmenter = trainer(sung, tmp_path / "run", *options).learner.augmenter
    noisy, _ = augmenter.features(lambda *batch: batch, torch.ones(1, 1600), torch.tensor([1600]), 1.0)
    assert torch.fft.rfft(noisy[0] - 1).abs().argmax() == 100  # 1 kHz


def test_shards_and_other_files_load_to_the_same_samples(tmp_path):
    for name in ("a.wav", "a.flac"):
        soundfile.write(tmp_path / name, noise(1), RATE, "PCM_16")
    excerpts = [Excerpt(tmp_path / name, 0.123, 0.5) for name in ("a.wav", "a.flac")]
    clips = list(map(read_clip, excerpts))
    assert [clip.dtype for clip in clips] == [np.int16, np.float32]
    for chosen in (clips[:1], clips):
        waveforms, lengths = batch_of(chosen, 9000, [[]], []).on(torch.device("cpu"))
        assert waveforms[0].tolist() == read(excerpts[0]).tolist() + [0] * 1000 and lengths[0] == 8000


@pytest.mark.skipif(sys.version_info < (3, 13), reason="each map holds a file descriptor")
def test_more_shards_than_files_may_be_open_are_all_read(tmp_path):
    paths = [tmp_path / f"{index}.wav" for index in range(300)]
    for path in paths:
        soundfile.write(path, noise(0.02), RATE, "PCM_16")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))  # The default of macOS.
    try:
        clips = [read_clip(Excerpt(path, 0, 0.01)) for path in paths]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert all(clip.dtype == np.int16 and len(clip) == 160 for clip in clips)


def test_a_shard_that_ends_early_gives_what_it_has_or_an_error(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", noise(1), RATE, "PCM_16")
    assert len(read_clip(Excerpt(path, 0.5, 0.6))) == RATE / 2
    (cut := tmp_path / "b.wav").write_bytes(path.read_bytes()[:1000])
    with pytest.raises(AudioError, match="cut short"):
        read_clip(Excerpt(cut, 0, 0.5))


@pytest.mark.parametrize("workers", [0, 3])
def test_workers_keep_the_order(workers):
    assert list(prefetched(str, range(20), workers)) == list(map(str, range(20)))
