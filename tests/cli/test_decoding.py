import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import RATE, melody, sing

from speechconf import DataError, UsageError
from speechconf.corpora import read_corpus

pytestmark = pytest.mark.usefixtures("lisping")


@pytest.fixture
def corpus(run, record):
    """Only the first utterance has hotwords, and only the second a "la" without them."""
    entries = [
        {"text": "do la mi", "speaker": "ann", "hotwords": {"La": 1.5}},
        {"text": "re do la mi", "speaker": "bo", "hotwords": None},
        {"text": "mi re", "speaker": "bo", "hotwords": ["Ti"]},
    ]
    lines = [entry | {"audio_filepath": record(f"{i}.wav", entry["text"]).name} for i, entry in enumerate(entries)]
    Path("dev.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    Path("text.txt").write_text("Do, la mi.\n\nRe do la mi!\nMi re.\n" * 5)


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_transcribe(run, corpus):
    Path("names.txt").write_text("Do La\n")
    assert run("transcribe 0.wav --hotwords names.txt").stdout == "Do La mi\n"
    assert run("transcribe 0.wav --hotwords names.txt --hotword-weight 0 --beam 2").stdout == "do fa mi\n"
    record = json.loads(run("transcribe 0.wav --nbest 2 --format json").stdout)
    assert record["nbest"][0] == {"text": "do fa mi", "score": 0, "words": record["words"]}
    assert record["nbest"][1]["text"] == "do la mi"


def test_evaluate_takes_each_utterances_hotwords_and_those_for_all(run, corpus):
    run("evaluate dev.jsonl --output own.jsonl")
    assert [record["text"] for record in records("own.jsonl")] == ["do La mi", "re do fa mi", "mi re"]
    Path("names.txt").write_text("Re\n")
    run("evaluate dev.jsonl --output both.jsonl --hotwords names.txt --nbest 2")
    assert [record["nbest"][0]["text"] for record in records("both.jsonl")] == ["do La mi", "Re do fa mi", "mi Re"]


def test_hotwords_survive_prepare_and_pack(run, corpus):
    run("prepare dev.jsonl --output prepared.jsonl")
    run("pack prepared.jsonl --output packed")
    assert [u.hotwords for u in read_corpus(Path("packed"))] == [(("La", 1.5),), (), (("Ti", 1),)]
    Path("bad.jsonl").write_text('\n{"audio_filepath": "0.wav", "text": "do", "hotwords": "La Ti, Do;"}')
    assert read_corpus(Path("bad.jsonl"))[0].hotwords == (("La Ti", 1), ("Do", 1))
    Path("bad.jsonl").write_text('\n{"audio_filepath": "0.wav", "text": "do", "hotwords": 7}')
    with pytest.raises(DataError, match=r"bad\.jsonl, line 2: the hotwords"):
        read_corpus(Path("bad.jsonl"))


@pytest.mark.parametrize(("text", "lm"), [("text.txt", "a.arpa"), ("dev.jsonl", "a.arpa.gz")])
def test_a_language_model_is_built_tuned_and_used(run, corpus, text, lm):
    run(f"lm {text} --output {lm}")
    assert run(f"transcribe 1.wav --lm {lm} --lm-weight 0.01").stdout == "re do fa mi\n"
    tuned = run(f"tune dev.jsonl --lm {lm}").stdout
    assert json.loads(run(f"evaluate dev.jsonl --json --lm {lm} {tuned}").stdout)["wer"] == 0


def test_evaluate_analyses_errors(run, corpus):
    Path("other.txt").write_text("0 do\n1 re do la mi\n2 mi re\n")
    shown = run("evaluate dev.jsonl --details 3 --compare other.txt --report page.html").stdout
    assert "other.txt" in shown and "bo" in shown and "fa" in shown.lower()
    assert ".wav#t=" in Path("page.html").read_text(encoding="utf-8")
    figures = json.loads(run("evaluate dev.jsonl --json --compare other.txt").stdout)
    assert (figures["wer"], figures["comparison"]["second"]["wer"]) == (1 / 9, 2 / 9)
    assert {"interval", "rtfx"} < figures.keys()


def test_hotwords_reach_subtitles_channels_and_empty_audio(run):
    Path("names.txt").write_text("Do La\n")
    soundfile.write("call.wav", np.stack([sing(["do", "la"]), sing(["mi", "la"])], 1), RATE)
    soundfile.write("empty.wav", np.zeros(0), RATE)
    run("transcribe call.wav --hotwords names.txt --channels separate --format srt --output-dir out")
    assert [path.read_text().splitlines()[2] for path in sorted(Path("out").glob("*.srt"))] == ["Do La", "mi fa"]
    record = json.loads(run("transcribe empty.wav --hotwords names.txt --nbest 2 --beam 1 --format json").stdout)
    assert record["nbest"] == [{"text": "", "score": 0, "words": []}]


def test_unreadable_recordings_count_for_neither_system(run, corpus, record):
    cut = record("3.flac", " ".join(melody(30)))
    cut.write_bytes(cut.read_bytes()[:20_000])  # Its header is whole.
    Path("4.wav").write_text("Not audio.")
    with Path("dev.jsonl").open("a") as file:
        file.writelines(json.dumps({"audio_filepath": name, "text": "do"}) + "\n" for name in ("3.flac", "4.wav"))
    Path("all.txt").write_text("".join(f"{index} do\n" for index in range(5)))
    for options in "--output first.jsonl", "--compare first.jsonl", "--compare all.txt --report page.html":
        with pytest.raises(DataError, match="leaves out 2 of 5"):
            run(f"evaluate dev.jsonl {options}")
    assert "WER 77.78%" in Path("page.html").read_text(encoding="utf-8")
    Path("some.txt").write_text("0 do\n1 do\n")
    with pytest.raises(DataError, match=r"not in some\.txt:\n  2 "):
        run("evaluate dev.jsonl --compare some.txt")
    with pytest.raises(DataError, match="2 faulty entries"):
        run("tune dev.jsonl --trials 1 --output tuned")
    assert Path("tuned").read_text() == "--hotword-weight 1\n"


@pytest.mark.parametrize("line", ["utt{0} {1}", '{{ "audio_filepath": "{0}.wav", "text": "{1}" }}'])
def test_ids_and_keys_are_no_words_of_a_language_model(run, line):
    Path("plain").write_text("do re\nmi\n")
    Path("listed").write_text("\n".join(line.format(*pair) for pair in enumerate(["do re", "mi"])))
    for name in "plain", "listed":
        run(f"lm {name} --output {name}.arpa")
    assert Path("listed.arpa").read_text() == Path("plain.arpa").read_text()


def test_a_gzipped_table_gives_only_its_texts(run, corpus):
    Path("plain").write_text("do re\nmi\n")
    Path("table.tsv.gz").write_bytes(gzip.compress(b"path\tsentence\n0.wav\tdo re\n1.wav\tmi\n"))
    for name in "plain", "table.tsv.gz":
        run(f"lm {name} --output {name}.arpa")
    assert Path("table.tsv.gz.arpa").read_text() == Path("plain.arpa").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("transcribe 0.wav --nbest 2", "--format json"),
        ("evaluate dev.jsonl --nbest 2", "--output"),
        ("transcribe 0.wav --lm-weight 1", "Add --lm"),
        ("transcribe 0.wav --hotword-weight nan", "from 0 to 20"),
        ("transcribe 0.wav --lm text.txt", "speechconf lm"),
        ("transcribe 0.wav --hotwords missing.txt", "Cannot read missing.txt"),
        ("lm text.txt --output dev.jsonl", "already exists"),
        ("tune 2.wav", "nothing to tune"),
    ],
)
def test_mistakes(run, corpus, line, message):
    Path("2.txt").write_text("mi re")
    with pytest.raises((UsageError, DataError), match=message):
        run(line)
