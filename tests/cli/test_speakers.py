"""Speakers, and several formats from one decoding."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scripted import spoken
from support import RATE, sing

from speechconf import UsageError
from speechconf.formats import EXTENSIONS


@pytest.fixture
def call(run):
    samples = np.zeros((6 * RATE, 2), np.float32)
    for channel, start, text in (0, 0, "do re mi"), (1, 2, "la ti la"), (0, 4, "fa sol"):
        said = sing(text.split())
        samples[start * RATE :, channel][: len(said)] = said
    soundfile.write("call.wav", samples, RATE)
    turns = ("0 1", "x"), ("2 1", "y"), ("4 1", "x")
    Path("call.rttm").write_text("".join(f"SPEAKER call 1 {time} <NA> <NA> {who} <NA> <NA>\n" for time, who in turns))


@pytest.mark.parametrize("source", ["channels", "call.rttm", "."])
def test_a_call_is_one_dialogue(run, call, source):
    command = f"transcribe call.wav --speakers {source} --speaker-names A,B"
    assert run(command).stdout == "A: do re mi\nB: la ti la\nA: fa sol\n"
    record = json.loads(run(f"{command} --format json").stdout)
    assert ["".join(one["speaker"] for one in record[key]) for key in ("segments", "words")] == ["ABA", "AAABBBAA"]


def test_a_recording_without_turns_fails_alone(run, call, record):
    record("other.wav", "do")
    done = run("transcribe other.wav call.wav --speakers call.rttm")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (1, "call.wav\tx: do re mi")
    assert "no turns for other.wav" in done.stderr


def test_every_format_comes_from_one_decoding(run, call, tones):
    alone = {one: run(f"transcribe call.wav --speakers channels --format {one}").stdout for one in EXTENSIONS}
    windows = len(tones.engine.lengths) // len(alone)
    command = f"transcribe call.wav --speakers channels --output-dir out --format {','.join(EXTENSIONS)}"
    for _ in range(2):
        tones.engine.lengths.clear()
        run(command)
        assert {one: Path(f"out/call.{suffix}").read_text() for one, suffix in EXTENSIONS.items()} == alone
        assert len(tones.engine.lengths) == windows
        assert "Skipping 1" in run(command).stderr
        Path("out/call.md").unlink()


def test_results_know_their_speakers_and_style(run, call):
    command = "transcribe call.wav --output-dir out --speakers call.rttm --format"
    run(f"{command} txt,srt")
    assert "Skipping 1" in run(f"{command} txt --max-lines 1").stderr
    for change in "srt --max-lines 1", "srt --max-line-chars 30", "txt --speaker-names A", "txt --speakers channels":
        assert "other options" in run(f"{command} {change}").stderr
    Path("call.rttm").write_text(Path("call.rttm").read_text().replace(" y ", " z "))
    assert "other options" in run(f"{command} txt").stderr


def test_a_manifest_is_a_corpus(run, call):
    Path("m.jsonl").write_text(run("transcribe call.wav --speakers channels --format manifest").stdout)
    score = json.loads(run("evaluate m.jsonl --json").stdout)
    assert (score["reference_words"], score["wer"]) == (8, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--format txt,srt", "Add --output-dir"),
        ("--speakers channels --channels separate", "takes all channels together"),
        ("--speakers channels --nbest 2 --format json", "no n-best list"),
        ("--speakers call.rttm --track all", "RTTM"),
        ("--speakers channel", "There is no channel"),
        ("--speakers channels --speaker-names A,A", "repeated"),
        ("--speaker-names A,B", "--speakers"),
        ("- --format manifest", "pipe"),
        ("--sample-rate 8000", "Add --live"),
        ("--live --output-dir out", "--live does not go with --output-dir"),
        ("--live --speakers channels", "--speakers"),
        ("--live --format txt,srt", "several formats"),
        ("--live call.wav", "several recordings"),
    ],
)
def test_options_that_clash_are_named(run, call, options, message):
    with pytest.raises(UsageError, match=message):
        run(f"transcribe call.wav {options}")


@pytest.mark.parametrize("arguments", ["", "a.wav --format txt,doc", "a.wav --track 0", "a.wav --max-lines 0"])
def test_unknown_values(run, arguments):
    assert run(f"transcribe {arguments}").exit_code == 2


def write_reference(channels="AB"):
    """The last word is the wrong speaker's, which costs cpWER two errors and WER none."""
    turns = (0, "0 1 do re mi"), (1, "2 3 la ti la"), (0, "4 4.3 fa"), (1, "4.3 5 sol")
    Path("ref.stm").write_text("".join(f"call {channels[side]} s{side} {rest}\n" for side, rest in turns))


@pytest.mark.parametrize("channels", ["AB", "11"])
@pytest.mark.parametrize("format", ["json", "vtt", "ctm", "tsv", "textgrid", "manifest"])
def test_cpwer_of_each_format_with_speakers(run, call, format, channels):
    write_reference(channels)
    run(f"transcribe call.wav --speakers channels --format {format} --output-dir out")
    for hypothesis in [f"out/call.{EXTENSIONS[format]}", *["out"] * (format not in ("tsv", "manifest"))]:
        score = json.loads(run(f"wer ref.stm {hypothesis} --json").stdout)
        assert (score["reference_words"], score["cp_errors"], score["cpwer"]) == (8, 2, 0.25)
        assert score["errors"] == 0


@pytest.mark.parametrize("source", ["channels", "call.rttm"])
def test_cpwer_in_evaluate(run, call, source):
    write_reference()
    for command in f"evaluate ref.stm --speakers {source} --output heard.jsonl", "wer ref.stm heard.jsonl":
        assert "cpWER 25.00%: 2 errors in 8 words" in run(command).stdout
    assert "cpWER" not in run("evaluate ref.stm").stdout
    assert "cpWER 0.00%" in run("wer ref.stm ref.stm").stdout


def test_live_output_takes_the_style(run, monkeypatch):
    monkeypatch.setattr("speechconf.cli.live.run", lambda *given: print(*given[5]([spoken(["la " * 5])]), sep=""))
    assert "la\nla" in run("transcribe --live --format srt --max-line-chars 10").stdout
