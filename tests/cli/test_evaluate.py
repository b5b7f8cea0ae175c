import json
from pathlib import Path

import pytest
import soundfile

from speechconf import DataError, SpeechconfError


@pytest.mark.parametrize("line", ['{{"id": "utt{0}", "text": "do mi"}}', "audio/take{0}.wav\tdo mi"])
def test_a_corpus_is_compared_with_the_output_of_evaluate_or_transcribe(run, record, line):
    entries = [
        {"id": f"utt{n}", "audio_filepath": str(record(f"audio/take{n}.wav", "do")), "text": "do mi", "speaker": n}
        for n in range(7)
    ]
    for name, listed in ("all", entries), ("fewer", entries[1:]):
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, listed)))
    Path("second").write_text("\n".join(map(line.format, reversed(range(7)))))
    with pytest.raises(DataError, match="same utterances"):
        run("evaluate fewer.jsonl --compare second")
    figures = json.loads(run("evaluate all.jsonl --compare second --json").stdout)
    assert (figures["errors"], figures["resampled"], figures["comparison"]["second"]["errors"]) == (7, "speaker", 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output old/a.jsonl", "Cannot write"),
        ("--confusion old/a.png", "Cannot write"),
        ("--report old", "already exists"),
        ("--output new --report ./new", "two results"),
    ],
)
def test_a_bad_result_file_is_refused_before_the_corpus_is_read(run, options, message):
    Path("old").write_text("kept")
    with pytest.raises(SpeechconfError, match=message):
        run(f"evaluate absent.jsonl {options}")
    assert [path.read_text() for path in Path().iterdir()] == ["kept"]


def test_a_duration_without_an_offset_takes_the_start_of_a_long_file(run, record):
    seconds = soundfile.info(record("short.wav", "do mi")).duration
    record("long.wav", "do mi" + " la re" * 10)
    Path("a.jsonl").write_text(json.dumps({"audio_filepath": "long.wav", "text": "do mi", "duration": seconds}))
    run("prepare a.jsonl --output prepared.jsonl")
    run("pack a.jsonl --output packed")
    for data in "a.jsonl", "prepared.jsonl", "packed":
        assert json.loads(run(f"evaluate {data} --json").stdout)["errors"] == 0


def test_prepare_and_lm_follow_the_rule_for_markup(run, record):
    record("a.wav", "do mi")
    Path("a.txt").write_text("{COUGH} do mi")
    assert "--strip-markup" in run("prepare a.wav").stderr
    run("prepare a.wav --output a.jsonl --strip-markup")
    assert json.loads(Path("a.jsonl").read_text())["text"] == "do mi"
    assert "COUGH" in run("lm a.txt --output a.arpa").stderr and "cough" not in Path("a.arpa").read_text()
