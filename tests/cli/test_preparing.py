import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from speechconf.cli import app
from speechconf.corpora import read_corpus
from speechconf.errors import DataError, UsageError
from speechconf.text.tokenizer import Tokenizer


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Keeps a command's output also when it ends with an error."""
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line.split())


def clip(name, seconds=1.0, rate=16000):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, np.random.default_rng(list(name.encode())).uniform(-0.1, 0.1, round(seconds * rate)), rate)
    return name


def line(audio, text="ab a", **keys):
    return json.dumps({"audio_filepath": audio, "text": text} | keys)


def manifest(name, *lines):
    Path(name).write_text("\n".join(lines))


def entries(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def test_prepare_writes_true_durations_and_reports(run):
    manifest(
        "in.jsonl",
        line(clip("audio/a.wav", 1.5, 8000), speaker="ann", duration=1.49),
        line(clip("audio/b.mp3", 2, 44100), "é\u200b", speaker="bob"),
        line(clip("audio/c.flac", 3), offset=0, duration=0.5),
        line("audio/c.flac", offset=2, duration=1.01, id="end"),
        json.dumps({"audio_filepath": clip("audio/d.wav"), "label": "dog"}),
    )
    result = run("prepare in.jsonl --output out/all.jsonl")
    assert result.exit_code == 0 and "warning" not in result.stderr
    assert entries("out/all.jsonl") == [
        {"id": "a", "audio_filepath": "../audio/a.wav", "duration": 1.5, "text": "ab a", "speaker": "ann"},
        {"id": "b", "audio_filepath": "../audio/b.mp3", "duration": 2.0, "text": "é\u200b", "speaker": "bob"},
        {"id": "c", "audio_filepath": "../audio/c.flac", "offset": 0, "duration": 0.5, "text": "ab a"},
        {"id": "end", "audio_filepath": "../audio/c.flac", "offset": 2, "duration": 1.0, "text": "ab a"},
        {"id": "d", "audio_filepath": "../audio/d.wav", "duration": 1.0, "label": "dog"},
    ]
    assert result.stdout.splitlines() == [
        "5 utterances, 2 speakers, 1 label, 0.00 hours (6.0 s)",
        "Seconds: min 0.50, 5% 0.60, 25% 1.00, median 1.00, 75% 1.50, 95% 1.90, max 2.00",
        "Labels (1):",
        "  dog 1",
        "Characters (5):",
        "  a 6   b 3   space 3   é 1   U+200B 1",
    ]
    assert run("prepare out/all.jsonl").stdout == result.stdout


def test_paths_resolve_from_a_linked_folder_and_with_a_tilde(run):
    manifest("in.jsonl", line("./" + clip("~/a.wav")))
    Path("deep/down/there").mkdir(parents=True)
    Path("link").symlink_to("deep/down/there")
    for output in "link/out.jsonl", "out.jsonl":
        assert run(f"prepare in.jsonl --output {output}").exit_code == 0
        assert read_corpus(Path(output))[0].audio.path.samefile("./~/a.wav")


def test_every_unusable_entry_is_reported_and_left_out(run):
    Path("junk.wav").write_text("not audio")
    Path("cut.flac").write_bytes(Path(clip("whole.flac", 3)).read_bytes()[:30_000])
    faulty = [line(name) for name in ("missing.wav", "junk.wav", "cut.flac", clip("none.wav", 0))]
    faulty += [line("a.wav", id="late", offset=5), line("a.wav", id="long", offset=0.5, duration=2)]
    manifest("in.jsonl", line(clip("a.wav")), "{broken", line("whole.flac", id="a"), *faulty)
    result = run("prepare in.jsonl --output out.jsonl")
    assert isinstance(result.exception, DataError) and "8 faulty entries" in str(result.exception)
    assert [entry["id"] for entry in entries("out.jsonl")] == ["a"]
    for part in "line 2", "line 3", "missing.wav", "junk.wav", "cut short", "no samples", "from 5 s", "0.5 to 2.5 s":
        assert part in result.stderr


@pytest.mark.parametrize(
    ("keys", "seconds", "doubt"),
    [
        ({"text": ""}, 1, "text is empty"),
        ({"text": "word " * 20}, 1, "99 characters for 1.0 s"),
        ({"text": "a"}, 20, "1 characters for 20.0 s"),
        ({"duration": 1000}, 1, "given as 1000 s"),
        ({"offset": 0, "duration": 1.3}, 1, "given as 1.3 s"),
    ],
)
def test_doubtful_entries_are_kept(run, keys, seconds, doubt):
    manifest("in.jsonl", line(clip("a.wav", seconds), **keys))
    result = run("prepare in.jsonl --output out.jsonl")
    assert result.exit_code == 0 and doubt in result.stderr
    assert [entry["duration"] for entry in entries("out.jsonl")] == [seconds]


def test_repeats_within_and_between_corpora(run):
    manifest("one.jsonl", line(clip("a.wav")), line(shutil.copy("a.wav", "copy.wav"), "other"))
    manifest("two.jsonl", line("a.wav"), line(clip("b.wav"), id="copy"))
    result = run("prepare one.jsonl two.jsonl --output out.jsonl")
    assert "1 faulty entry" in str(result.exception)
    assert [entry["id"] for entry in entries("out.jsonl")] == ["a", "copy", "copy:2"]
    for part in "also that of a, with another text", "same id, audio and text", "becomes copy:2":
        assert part in result.stderr


def test_decode_finds_damage_that_a_header_hides(run):
    soundfile.write("nan.wav", [0, np.nan] * 8000, 16000, "FLOAT")
    manifest("in.jsonl", line(clip("a.wav")), line("nan.wav"))
    assert run("prepare in.jsonl").exit_code == 0
    assert "NaN" in run("prepare in.jsonl --decode").stderr


def test_holding_out(run):
    manifest("in.jsonl", *(line(clip(f"{n}.wav"), speaker="abcd"[n % 4]) for n in range(8)))
    assert run("prepare in.jsonl --output t.jsonl --valid v/v.jsonl --valid-share 0.25").exit_code == 0
    train, valid = ({entry["speaker"] for entry in entries(name)} for name in ("t.jsonl", "v/v.jsonl"))
    assert (len(train), len(valid), train | valid) == (3, 1, set("abcd"))
    assert run("prepare in.jsonl --output t.jsonl --valid v/v.jsonl --valid-speakers a,d --overwrite").exit_code == 0
    assert [entry["audio_filepath"] for entry in entries("v/v.jsonl")] == [f"../{n}.wav" for n in (0, 3, 4, 7)]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prepare in.jsonl --output in.jsonl", "already exists"),
        ("prepare in.jsonl --output t --valid in.jsonl", "already exists"),
        ("prepare in.jsonl --output . --overwrite", "is a folder"),
        ("prepare in.jsonl --output t --valid ./t", "another file"),
        ("prepare in.jsonl --valid v", "another file"),
        ("prepare in.jsonl --output t --valid-share 0.1", "Add --valid"),
        ("prepare in.jsonl --output t --valid v --valid-share 0.1 --valid-speakers a", "either"),
        ("prepare in.jsonl --output t --valid v --valid-speakers a", "no speaker 'a'"),
        ("tokenizer in.jsonl --output in.jsonl", "already exists"),
        ("tokenizer in.jsonl --output t", "at most"),
        ("pack in.jsonl --output .", "already exists"),
    ],
)
def test_a_mistake_writes_nothing(run, command, message):
    manifest("in.jsonl", line(clip("a.wav")))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    error = run(command).exception
    assert isinstance(error, UsageError) and message in str(error)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["prepare in.jsonl", "tokenizer in.jsonl --kind char"])
def test_an_output_that_appears_meanwhile_is_kept(run, monkeypatch, command):
    manifest("in.jsonl", line(clip("a.wav")), "faulty")
    monkeypatch.setattr("speechconf.system.progress.note", lambda _: Path("out").write_text("theirs"))
    assert "already exists" in str(run(f"{command} --output out").exception)
    assert Path("out").read_text() == "theirs"


def test_prepare_writes_its_manifest_though_nobody_reads_its_report(run, monkeypatch):
    manifest("in.jsonl", line(clip("a.wav")))
    monkeypatch.setattr("speechconf.cli.prepare.print", Mock(side_effect=OSError("closed")), raising=False)
    assert "closed" in str(run("prepare in.jsonl --output out.jsonl").exception)
    assert [entry["id"] for entry in entries("out.jsonl")] == ["a"]


def test_tokenizer_reads_every_corpus(run):
    manifest("one.jsonl", line(clip("a.wav"), "ab"))
    manifest("two.jsonl", line("a.wav", "cd"))
    assert run("tokenizer one.jsonl two.jsonl --kind bpe --size 7 --output t.model").exit_code == 0
    tokenizer = Tokenizer(Path("t.model").read_bytes())
    assert (len(tokenizer), tokenizer.decode(tokenizer.encode("da cb"))) == (7, "da cb")


def test_pack_keeps_what_it_can_read(run):
    Path("junk.wav").write_text("not audio")
    manifest("in.jsonl", line(clip("a.wav")), line("junk.wav"), line(clip("b.flac", 0.5)))
    result = run("pack in.jsonl --output packed")
    assert isinstance(result.exception, DataError) and "junk.wav" in result.stderr
    assert entries("packed/manifest.jsonl") == [
        {"id": "a", "audio_filepath": "shard-00000.wav", "offset": 0, "duration": 1, "text": "ab a"},
        {"id": "b", "audio_filepath": "shard-00000.wav", "offset": 1, "duration": 0.5, "text": "ab a"},
    ]
    manifest("bad.jsonl", line("junk.wav"))
    assert isinstance(run("pack bad.jsonl --output none").exception, DataError) and not Path("none").exists()
