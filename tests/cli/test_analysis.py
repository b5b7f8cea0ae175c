import errno
import gc
import json
import signal
from pathlib import Path
from unittest.mock import Mock

import pytest

from speechconf import DataError, SpeechconfError
from speechconf.cli.wer import wer
from speechconf.scoring import summary


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Write the files, of which the first two are REF and HYP, and give what `wer` prints."""
    monkeypatch.chdir(tmp_path)

    def run(files, **options):
        for name, text in files.items():
            Path(name).write_text(text, encoding="utf-8")
        wer(*map(Path, list(files)[:2]), **options)
        printed = capsys.readouterr().out
        return json.loads(printed) if options.get("as_json") else printed

    return run


def lines(pattern, count=8):
    return "".join(pattern.format(index) + "\n" for index in range(count))


@pytest.mark.parametrize(
    "files",
    [
        {"ref": lines("{}-1-0000 a b"), "hyp": lines("{}-1-0000 a c")},
        {"ref.csv": "ID;Speaker;Text\n" + lines("utt{0};{0};a b"), "hyp": lines("utt{} a c")},
        {"ref.jsonl": lines('{{"id": "utt{0}", "speaker": {0}, "text": "a b"}}'), "hyp": lines("utt{} a c")},
        {"text": lines("utt{} a b"), "hyp": lines("utt{} a c"), "utt2spk": lines("utt{0} {0}")},
        {"text": lines("utt{}\ta b"), "hyp": lines("utt{} a c"), "utt2spk": lines("utt{0}\t{0}")},
    ],
)
def test_speakers_are_found(run, files):
    figures = run(files, as_json=True, details=1)
    assert (figures["resampled"], figures["interval"]) == ("speaker", [0.5, 0.5])
    assert [row["speaker"] for row in figures["speakers"]] == list("01234567")
    assert figures["confusions"]["substitutions"] == [{"reference": "b", "hypothesis": "c", "count": 8}]


def test_few_speakers_and_few_utterances_are_owned_up_to(run):
    assert "8 utterances. With only 1 speaker" in run({"ref": lines("1-1-000{} a"), "hyp": lines("1-1-000{} b")})
    files = {"ref": "the cat", "hyp": "the hat"}
    assert "too little to test" in run(files, compare=Path("ref"))
    figures = run(files, compare=Path("ref"), as_json=True)
    assert figures["interval"] is figures["resampled"] is figures["comparison"]["interval"] is None


def test_the_second_system_pairs_by_id(run):
    second = "".join(reversed(lines("utt{0} a {0}").splitlines(keepends=True)))
    files = {"ref": lines("utt{0} a {0}"), "hyp": lines("utt{} a"), "second": second}
    assert "The second is significantly better" in run(files, compare=Path("second"))
    test = run(files, compare=Path("second"), as_json=True)["comparison"]
    assert (test["difference"], test["significant"], test["second"]["errors"]) == (-0.5, True, 0)


def test_a_line_that_only_one_system_filled_is_compared(run):
    files = {"ref": "the cat\n\nthe dog\n", "hyp": "the cat\n\nthe dog\n", "second": "the cat\noh\nthe dog\n"}
    assert run(files, compare=Path("second"), as_json=True)["comparison"]["difference"] == 0.25
    with pytest.raises(DataError, match="same utterances"):
        run(files | {"second": "the cat the dog"}, compare=Path("second"))


def test_sentences_are_aligned(run):
    printed = run({"ref": "the black cat sat on 猫", "hyp": "the cat sat down on 犬"}, details=1)
    assert printed.splitlines()[-3:] == [
        "REF the black cat sat **** on 猫",
        "HYP the ***** cat sat down on 犬",
        "        D             I       S",
    ]


def test_the_terminal_gets_no_control_characters(run):
    record = {"id": "u\x1b[2J", "speaker": "s\x9b\ud800", "ref": "[red]a\x1b[0m b\x07", "hyp": "[/bold] \u202eb\x08"}
    files = {"ref.json": json.dumps(record), "hyp.json": json.dumps(record)}
    printed = run(files, details=3, normalize="none")
    assert printed.replace("\n", "").isprintable()
    assert r"[red]a\x1b[0m -> [/bold]" in printed
    with pytest.raises(DataError, match=r"u\\x1b\[2J"):
        run(files | {"hyp.json": json.dumps(record | {"id": "other"})})


@pytest.mark.parametrize(("name", "message"), [("old", "exists"), ("old/a.html", "Cannot write"), ("n" * 300, "long")])
def test_a_bad_report_file_is_refused_before_anything_is_read(tmp_path, name, message):
    (tmp_path / "old").write_text("kept")
    with pytest.raises(SpeechconfError, match=message):
        wer(tmp_path / "absent", tmp_path / "absent", report=tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_a_closed_pipe_does_not_cost_the_report(run, monkeypatch):
    monkeypatch.setattr("speechconf.cli.wer.print", Mock(side_effect=BrokenPipeError), raising=False)
    with pytest.raises(BrokenPipeError):
        run({"ref": "the cat", "hyp": "the hat"}, report=Path("page.html"))
    assert "WER 50.00%" in Path("page.html").read_text(encoding="utf-8")


def test_a_full_disk_does_not_cost_the_figures(run, monkeypatch, capsys):
    monkeypatch.setattr("speechconf.scoring.report.page", Mock(side_effect=OSError(errno.ENOSPC, "No space")))
    with pytest.raises(SpeechconfError, match=r"page\.html: No space"):
        run({"ref": "the cat", "hyp": "the hat"}, report=Path("page.html"))
    assert capsys.readouterr().out.startswith("WER 50.00%")
    assert sorted(path.name for path in Path().iterdir()) == ["hyp", "ref"]


def test_a_signal_need_not_wait_for_an_alignment(run, monkeypatch):
    before, during = signal.getsignal(signal.SIGINT), []
    monkeypatch.setattr(summary, "speakers_of", lambda _: during.append(signal.getsignal(signal.SIGINT)))
    run({"ref": "the cat", "hyp": "the hat"})
    assert not callable(*during)
    assert (signal.getsignal(signal.SIGINT), gc.isenabled()) == (before, True)


@pytest.mark.parametrize(
    ("name", "table", "column"),
    [
        ("t.csv", "id,text,asr_text\na,the cat,the bat\nb,a mat,a hat\n", "asr_text"),
        ("t.csv", "id,text,mine\na,the cat,xx yy\nb,a mat,zz ww\n", "mine"),
        ("t.csv", "id,text,run 2\na,the cat,the bat\nb,a mat,a hat\n", "run 2"),
        ("t.csv", "id,reference,mine\na,the cat,x\nb,a mat,\n", "mine"),
        ("t.csv", "id,text,hyp,prediction\na,the cat,the cat,x\nb,a mat,a mat,y\n", "prediction"),
        ("t.json", '{"audio_filepath": "a.wav", "text": "the cat", "transcript": "x"}', "transcript"),
    ],
)
def test_an_uncertain_column_is_refused_by_name_and_can_be_picked(run, name, table, column):
    files = {"ref.csv": "a,the cat\n" + "b,a mat\n" * name.endswith("csv"), name: table}
    with pytest.raises(DataError, match=f"line 1: cannot tell.*'{column}'.*--hypothesis-column"):
        run(files)
    assert run(files, hypothesis_column=column, as_json=True)["errors"] >= 2
    with pytest.raises(DataError, match="no column 'absent'"):
        run(files, hypothesis_column="absent")


def test_one_table_may_hold_the_references_and_two_systems(run):
    files = {"t.csv": "id,human,prediction,new\na,the cat,a bat,the bat\n", "./t.csv": ""}
    files["./t.csv"] = files["t.csv"]
    with pytest.raises(DataError, match=r"'human'.*--reference-column"):
        run(files)
    figures = run(files, reference_column="human", compare=Path("t.csv"), compare_column="new", as_json=True)
    assert (figures["errors"], figures["comparison"]["second"]["errors"]) == (2, 1)


@pytest.mark.parametrize(
    "table",
    [
        "id,asr_text\na,the bat\nb,a mat\n",
        "id,text,asr_model,language,made\na,the bat,my model,en,1 Jan 10:00\nb,a mat,my model,de,2 Jan 11:00\n",
    ],
)
def test_columns_that_are_not_text_leave_no_doubt(run, table):
    assert run({"ref.csv": "a,the cat\nb,a mat\n", "t.csv": table}, as_json=True)["errors"] == 1


def test_markup_is_not_scored_and_is_reported(run):
    files = {"ref": "[00:00:01] Speaker 1: <noise> c' est vrai (in Paris)\n", "hyp": "C'est vrai, in Paris.\n"}
    figures = run(files, as_json=True)
    assert (figures["errors"], figures["reference_words"]) == (0, 4)
    assert figures["markup"] == {"[00:00:01]": 1, "Speaker 1:": 1, "<noise>": 1, "c' ": 1}
    assert "Not counted as words: 4 marks" in run(files)
    assert run(files, as_json=True, keep_markup=True)["reference_words"] == 11


def test_rolling_captions_count_once(run, caplog):
    cues = [" \nwe<00:00:00.500><c> walked</c><00:00:01.000><c> on</c>", "we walked on\n ", "we walked on\nhome"]
    vtt = "WEBVTT\n\n" + "".join(f"00:0{n}.000 --> 00:0{n + 1}.000\n{cue}\n\n" for n, cue in enumerate(cues))
    assert run({"a.vtt": vtt, "hyp": "we walked on home"}, as_json=True)["errors"] == 0
    assert "rolling captions: left out 2 lines" in caplog.text
