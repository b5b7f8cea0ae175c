import itertools
import json
import signal
import subprocess

import numpy as np
import pytest
import soundfile

import speechconf
from speechconf.corpora import read_corpus

QUICK = "--gpus", "0", "--precision", "float32"


def stamps(work):
    """When each result was written. The table and the record of settings cost nothing, and may be rewritten."""
    return {path: path.stat().st_mtime_ns for path in work.glob("*/**/*") if path.is_file()}


def check_row(work, name, variant=""):
    references = {utterance.id: utterance.text for utterance in read_corpus(work / "data" / f"{name}.jsonl")}
    lines = map(json.loads, (work / "decode" / "float32" / f"{name}{variant}.jsonl").read_text().splitlines())
    score = speechconf.wer(references, {line["id"]: line["text"] for line in lines}, normalize="none")
    counts = f"{score.substitutions} | {score.deletions} | {score.insertions}"
    assert (
        f"| {name} | {100 * score.wer:.2f} | 12 | 18 | {counts} |"
        in (work / f"results{variant}.md").read_text().splitlines()
    )


def run_twice(shell, command, work):
    first = shell(*command)
    before = stamps(work)
    assert (
        shell(*command).stdout
        == first.stdout
        == "".join((work / f"results{variant}.md").read_text() for variant in ("", "-lm"))
    )
    assert stamps(work) == before and (work / "model" / "model.safetensors") in before
    train, valid = ({u.speaker for u in read_corpus(work / "data" / f"{name}.jsonl")} for name in ("train", "valid"))
    assert (len(train), len(valid), len(train | valid)) == (2, 1, 3)
    return first


def test_librispeech(warm_start, shell, recipes, work, librispeech):
    corpus = librispeech("train-clean-5", "dev-other")
    command = recipes / "librispeech" / "run.sh", "--corpus", corpus, "--work", work, "--config", "tiny", *QUICK
    done = run_twice(shell, command, work)
    check_row(work, "dev-other")
    check_row(work, "dev-other", "-lm")
    for name in "dev-clean", "test-clean", "test-other":
        assert f"| {name} | absent |" in done.stdout and f"{name} is absent" in done.stderr

    for change in ["schedule.epochs=3"], ["schedule.epochs=3", "--stage", "8"], ["--like", "train-clean-100"]:
        refused = shell(*command, *change, status=1)
        assert "was made with other" in refused.stderr and not refused.stdout
    config = recipes / "librispeech" / "conf" / "tiny.yaml"
    config.write_text(f"# A remark.\n\n{config.read_text()}")
    assert shell(*command, "--stage", "8", "--stop-stage", "8").stdout == (work / "results.md").read_text()
    config.write_text(f"{config.read_text()}\nseed: 7\n")
    assert "seed: 7" in shell(*command, status=1).stderr


def test_an4(warm_start, shell, recipes, work, an4):
    config = recipes / "librispeech" / "conf" / "tiny.yaml"
    command = recipes / "an4" / "run.sh", "--corpus", an4, "--work", work.name, "--config", config, *QUICK
    assert "with an n-gram (--lm-weight " in run_twice(shell, command, work).stdout
    check_row(work, "test")
    check_row(work, "test", "-lm")


def test_a_faulty_corpus_stops_every_run(warm_start, shell, recipes, work, an4):
    next((an4 / "wav" / "an4_clstk").rglob("*.wav")).write_text("not audio")
    for _ in range(2):
        assert "Cannot read" in shell(recipes / "an4" / "run.sh", "--corpus", an4, "--work", work, status=1).stderr


@pytest.fixture
def stubbed(tmp_path, recipes, work):
    """Gives the command for AN4's train stage, with a shell script in the place of `program`."""

    def stubbed(program, script):
        (tmp_path / "stubs").mkdir(exist_ok=True)
        (tmp_path / "stubs" / program).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / "stubs" / program).chmod(0o755)
        (work / "data").mkdir(parents=True, exist_ok=True)
        for name in "train.jsonl", "valid.jsonl", "tokenizer.model":
            (work / "data" / name).touch()
        return recipes / "an4" / "run.sh", "--work", work, "--stage", "4"

    return stubbed


def test_several_gpus_and_overrides_reach_torchrun(shell, stubbed, recipes, work):
    command = stubbed("torchrun", r'printf "%s\n" "$@"')
    stubbed("speechconf", """echo '{"gpus": 8}'""")
    for stages in [], ["--stop-stage=4"]:
        assert "more than the 8" in shell(*command, *stages, "--gpus", "9", status=1).stderr
    assert shell(*command, "--stop-stage=4", "--gpus", "8", "a.b=[1, 2]", "c=$d *").stdout.splitlines() == [
        *("--standalone", "--nproc-per-node", "8", "-m", "speechconf", "train", f"{recipes}/an4/conf/small.yaml"),
        *(f"output={work}/run", f"data.train={work}/data/train.jsonl", f"data.valid={work}/data/valid.jsonl"),
        *(f"data.tokenizer={work}/data/tokenizer.model", "a.b=[1, 2]", "c=$d *"),
    ]


def test_the_slurm_job_saves_and_requeues_itself(stubbed, environment, recipes, tmp_path, work):
    stubbed("scontrol", 'echo "$@"')
    tasks = (
        "trap 'sleep .2; echo saved; exit 138' USR1; echo $WORLD_SIZE $1 $2 $3; for _ in {1..99}; do sleep 0.1; done"
    )
    stubbed("srun", tasks)
    for path in "packed/train/manifest.jsonl", "packed/valid/manifest.jsonl":
        (work / path).parent.mkdir(parents=True)
        (work / path).touch()
    (tmp_path / "recipes").symlink_to(recipes)
    command = "bash", recipes / "librispeech" / "run.sbatch", "--work", work, "--stage", "5"
    with subprocess.Popen(
        command, cwd=tmp_path, env=environment | {"SLURM_JOB_ID": "7"}, stdout=subprocess.PIPE
    ) as job:
        assert job.stdout.readline() == b"--kill-on-bad-exit speechconf train\n"
        job.send_signal(signal.SIGUSR1)
        assert job.communicate(timeout=30)[0] == b"saved\nrequeue 7\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_reaches_the_trainer_and_the_recipe_waits_for_its_save(shell, stubbed, environment, work, number):
    trainer = (
        "trap 'sleep 0.2; touch \"${3#output=}\"; exit 1' TERM; sleep 0.1; echo; for _ in {1..99}; do sleep 0.1; done"
    )
    command = stubbed("speechconf", trainer)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as recipe:
        recipe.stdout.readline()
        assert "Another recipe is running" in shell(*command, status=1).stderr
        recipe.send_signal(number)
        assert recipe.wait(30) == 128 + number and (work / "run").exists()
    assert "has not finished" in shell(*command, "--stage", "5", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stages", "2"], "Unknown option --stages"),
        (["--stage", "two"], "whole number"),
        (["--stage", "3", "--stop-stage", "2"], "comes after"),
        (["--work"], "--work needs a value"),
        (["--corpus", ""], "--corpus needs a value"),
        (["--corpus", "nowhere"], "not a folder"),
        (["--precision", "half"], "--precision is"),
        (["--gpus", "99"], "that torch can use here"),
        (["--gpus", "2", "--launcher", "srun"], "Leave out --gpus"),
        (["--config", "huge"], "no config 'huge'"),
        (["--config", "my recipes/an4/conf/small.yaml"], "Add --like"),
        (["mini"], "neither an option"),
        ([], "has no train-clean-5"),
        (["--stage", "5"], "Run the earlier stages"),
    ],
)
def test_mistakes(shell, recipes, arguments, message):
    command = recipes / "librispeech" / "run.sh", "--config", "tiny", "--corpus", "."
    assert message in shell(*command, *arguments, status=1).stderr


@pytest.fixture
def fsdd(tmp_path):
    folder = tmp_path / 'my, "corpus"' / "recordings"
    folder.mkdir(parents=True)
    for digit, speaker, take in itertools.product((1, 9), ("ann", "bo"), (0, 4, 5, 10, 11)):
        soundfile.write(folder / f"{digit}_{speaker}_{take}.wav", np.sin(np.arange(2000) * digit / 4) / 4, 8000)
    return folder.parent


def test_digits(warm_start, shell, recipes, work, fsdd):
    settings = "schedule.epochs=20", "model.encoder.layers=1"
    command = recipes / "digits" / "run.sh", "--corpus", fsdd, "--work", work, *settings, *QUICK
    table = shell(*command).stdout
    assert "100.00%" in table and (work / "decode" / "float32" / "confusion.png").exists()
    before = stamps(work)
    assert shell(*command).stdout == table and stamps(work) == before
    test = read_corpus(work / "data" / "test.jsonl")
    assert {(u.label, u.id[-2:]) for u in test} == set(itertools.product(("one", "nine"), ("_0", "_4")))


def test_digits_can_hold_out_a_speaker(warm_start, shell, recipes, work, fsdd):
    shell(recipes / "digits" / "run.sh", "--corpus", fsdd, "--work", work, "--held-out", "bo", "--stop-stage", "2")
    speakers = [
        [u.speaker for u in read_corpus(work / "data" / f"{name}.jsonl")] for name in ("train", "valid", "test")
    ]
    assert speakers == [["ann"] * 8, ["ann"] * 2, ["bo"] * 10]
