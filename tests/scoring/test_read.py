import gzip
import json

import pytest

from speechconf.corpora import read_corpus
from speechconf.corpora.transcripts import read_transcripts
from speechconf.errors import DataError
from speechconf.formats import Source, render
from speechconf.results import Transcript, Word
from speechconf.scoring.pairing import pair_systems

KALDI = "utt3 c\nutt1 a\nutt2 b\n"
FORMATS = [
    ("text", "utt1 well, yes\nutt2\nutt3   text\n"),
    ("a.txt", "ID Text\nutt1 well, yes\nutt2\nutt3\ttext\n"),
    ("a.trn", ";; comment\n<s> well, yes </s> (utt1)\n(utt2)\ntext (utt3 -512)\n"),
    ("a.txt", "well, yes (utt1)\n (utt2)\ntext (utt3)\n"),
    ("a.tsv", "utt1\twell, yes\nutt2\t\nutt3\ttext\n"),
    ("a.tsv", 'ID\tSpeaker\tText\n"utt1"\tx\t"well,\nyes"\nutt2\tx\t\n\t\t\nutt3\tx\ttext\n'),
    ("a.tsv", 'ID\tText\tSpeaker\nutt1\t"well,\nyes"\tx\nutt2\t\tx\nutt3\ttext\t"x ""y"""\n'),
    ("a.tsv", 'Text\tID\n"well,\nyes"\tutt1\n\tutt2\ntext\tutt3\n'),
    ("a.tsv", "client_id\tpath\tsentence\nx\tutt1.mp3\twell, yes\nx\tutt2.mp3\t\nx\tutt3.mp3\ttext\n"),
    ("a.csv", 'utt1,"well, yes"\nutt2,\nutt3,text\n'),
    ("a.csv", "id,text\nutt1,well, yes\nutt2\nutt3,text\n"),
    ("a.csv", "Clip;Transcript\nutt1;well, yes\nutt2;\nutt3;text\n"),
    ("a.csv", "Reference\n;;\n;Text;File Name;\n;well, yes;utt1.wav;\n;;utt2.wav;\n;;;\n;text;utt3.wav;\n"),
    ("a.txt", "utt1|well, yes\nutt2|\nutt3|text\n"),
    ("a.txt", "my talks/utt1.wav\twell, yes\nmy talks/utt2.wav\t\nC:\\talks\\utt3.MP3\ttext\n"),
    (
        "a.txt",
        '{"id": "utt1", "text": "well, yes"}\n{"ID": "utt2", "Text": ""}\n{"id": "utt3", "text": "text"}\n',
    ),
    (
        "a.json",
        json.dumps(
            [{"audio": f"/a/utt{n}.flac", "text": t} for n, t in enumerate(["well, yes", "", "text"], 1)],
            indent=1,
        ),
    ),
]
SAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: f"\n{text}\n \n",
    "no last newline": lambda text: text.rstrip("\n"),
}


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize(("name", "text"), FORMATS)
def test_every_format_gives_the_same_utterances(paired, name, text, save):
    assert paired((name, SAVED[save](text)), KALDI) == [("well, yes", "a"), ("", "b"), ("text", "c")]


SRT = "1\n00:00:01,000 --> 00:00:02,000\n<i>In the year</i>\n1984\n\n2\n00:00:03,000 --> 00:00:04,000\nR&D\n"
VTT = (
    "WEBVTT - talk\nKind: captions\n\nNOTE not spoken\n\nfirst\n00:01.000 --> 00:02.000 align:start\n"
    "<v Ann>In the <00:01.500>year\n1984\n\nNOTE nor this\n\n00:03.000 --> 00:04.000\nR&amp;D\n"
)
CTM = ";; talk\nx 1 3.0 1.0 R&D 0.9\nx 1 1.0 0.1 In\nx 1 1.1 0.1 the\nx 1 1.2 0.1 year\nx 1 1.5 0.1 1984\n"
DOCUMENTS = [
    ("x.srt", SRT),
    ("x.srt", SRT.replace("\n\n", "\n")),
    ("x.srt", SRT.replace("\n", "\n\n")),
    ("x.vtt", VTT),
    ("x.ctm", CTM),
    ("x.json", '{"audio": "x.wav", "text": "In the year 1984 R&D", "duration": 4.0, "words": []}\n'),
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "clip,words,client_id\nutt1.wav,yes,ann\n"),
        ("a.csv", "spk,file,text\nann,utt1.wav,yes,\n"),
        ("a.json", '[\n {"audio_filepath": "utt1.wav",\n  "text": "yes", "speaker_id": "ann"}\n]'),
        ("a.jsonl", '{"audio": {"path": "utt1.wav"}, "sentence": "yes", "speaker": "ann"}'),
    ],
)
def test_scoring_and_corpora_read_a_file_alike(tmp_path, name, text):
    (tmp_path / "utt1.wav").touch()
    (path := tmp_path / name).write_text(text)
    (entry,), (utterance,) = read_transcripts(path, "reference").entries, read_corpus(path)
    assert (entry.audio, entry.text, entry.speaker) == ("utt1.wav", "yes", "ann")
    assert (utterance.audio.path.name, utterance.text, utterance.speaker) == ("utt1.wav", "yes", "ann")


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize(("name", "text"), DOCUMENTS)
def test_documents_are_scored_whole(paired, name, text, save):
    expected = [("One line. And another.", "In the year 1984 R&D")]
    text = SAVED[save](text)
    assert paired("One line.\nAnd another.\n", (name, text)) == expected
    assert paired("One line.\nAnd another.\n", ("redirected.out", text)) == expected
    assert paired(("a.tsv", "x\tOne line. And another.\n"), {name: text}) == expected


@pytest.mark.parametrize("format", ["txt", "json", "srt", "vtt", "ctm", "textgrid"])
def test_what_transcribe_writes_is_read_back(paired, format):
    def output(name, text, labelled=False):
        words = tuple(Word(word, n, n + 0.5, 0.9) for n, word in enumerate(text.split()))
        return "".join(render(format, Source(name, labelled=labelled), [Transcript(words, 9.0)]))

    texts = {"my talk": '"Well," R&D said: 1984', "take.2": ""}
    references = {f"{name}.txt": "said" for name in texts}
    expected = [("said", text) for text in texts.values()]
    folder = {f"{name}.{format}": output(f"in/{name}.wav", text) for name, text in texts.items()}
    assert paired(references, folder) == expected
    if format not in ("srt", "vtt", "textgrid"):
        printed = "".join(output(f"in/{name}.wav", text, labelled=True) for name, text in texts.items())
        assert paired(references, printed) == expected


def test_bare_text_is_scored_against_a_whole_document(paired, caplog):
    assert paired("One line.\nAnd another.\n", "one line and another\n") == [
        ("One line. And another.", "one line and another")
    ]
    assert "joined" in caplog.text


@pytest.mark.parametrize("hypothesis", [("x.srt", ""), ("x.vtt", "WEBVTT\n"), ("x.ctm", ""), "", "\n"])
def test_an_empty_document_is_an_empty_text(paired, hypothesis):
    assert paired("one two", hypothesis) == [("one two", "")]


def test_a_character_reference_of_any_length_is_markup(paired):
    assert paired("a", ("x.srt", f"00:01 --> 00:02\n&#98;&#{'9' * 5000};\n")) == [("a", "b")]


def test_ctm_has_a_document_for_each_recording_and_channel(paired):
    ctm = "my_call A 0.0 1.0 hi\nmy_call B 0.5 1.0 yes\nmy_call A 2.0 1.0 there\nmemo 1 0.0 1.0 note\n"
    references = "my call.wav#1\ta\nmy call.wav#2\tb\nmemo.wav\tc\n"
    assert paired(references, ctm) == [("a", "hi there"), ("b", "yes"), ("c", "note")]


@pytest.mark.parametrize(("name", "text"), [("a.csv.gz", "text\nhello world\n"), ("a.TRN.GZ", "hello world (a)\n")])
def test_a_gzipped_file_is_known_by_its_inner_extension(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(gzip.compress(text.encode()))
    assert [entry.text.strip() for entry in read_transcripts(path, "reference").entries] == ["hello world"]


def test_digits_are_not_taken_for_ctm(paired):
    assert paired("utt1 1 2 3 4\n", "utt1 1 2 3 5\n") == [("1 2 3 4", "1 2 3 5")]


@pytest.mark.parametrize("header", ["", "path\tsentence\n"])
def test_quotation_marks_in_unquoted_tsv_are_text(paired, header):
    table = header + 'utt1.wav\t"Stop\nutt2.wav\tnow," he said\nutt3.wav\t"Yes."\n'
    assert [text for text, _ in paired(table, KALDI)] == ['"Stop', 'now," he said', '"Yes."']


@pytest.mark.parametrize(
    "both",
    [
        ("a.json", '{"audio_filepath": "a.wav", "text": "said", "pred_text": "heard"}\n'),
        ("a.csv", "hypothesis,reference\nheard,said\n"),
    ],
)
def test_one_file_may_hold_both_sides(paired, both):
    assert paired(both, both) == [("said", "heard")]


def test_a_quoted_cell_may_hold_a_long_recording(paired):
    text = "word, " * 30_000 + "end"
    assert paired(("a.csv", f'utt1,"{text}"\n'), "end") == [(text, "end")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "utt1,a\nutt2,b, c\n", "line 2: expected an id.*header row"),
        ("a.tsv", "utt1\tann\ta\n", "line 1: expected an id.*header row"),
        ("a.csv", "id,text,speaker\nutt1,a, b,ann\n", "line 2: the row has 4 cells.*quotes"),
        ("a.csv", 'id,text\nutt1,"a\nutt2,b\n', "line 2: a quotation mark"),
        ("a.csv", "Datei;Inhalt\nutt1;a\n", "line 1: cannot tell whether this row is a header"),
        ("a.csv", "who,take,text\nann,utt1,a\n", "line 1: cannot tell which column"),
        ("a.csv", "id,text,text\nutt1,a,b\n", "line 1: two columns are named 'text'"),
        ("a.csv", "id,text\nutt1,a\n,b\n", "line 3: this utterance has no id"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b\n', "line 3: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"text": null}\n', 'line 2: "text" is null'),
        ("a.json", '[\n{"text": "a"},\n{"text": 2}\n]\n', 'line 3: "text" is 2'),
        ("a.trn", "a (utt1)\nb\n", "line 2: the id is missing"),
        ("a.trn", "{ a / b } (utt1)\n", "line 1: alternatives"),
        ("a.ctm", "utt1 1 0.0 a\n", "line 1: not a CTM line"),
        ("a.srt", SRT.replace("03,000 -->", "03,000 to"), "line 7: write a cue's times"),
        ("a.srt", "only text\n", "no subtitle cues"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(paired, name, text, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        paired((name, text), KALDI)


def test_a_prediction_that_is_missing_is_not_replaced_by_the_reference(paired):
    with pytest.raises(DataError, match=r"line 2.*pred_text"):
        paired("a\nb\n", '{"text": "a", "pred_text": "a"}\n{"text": "b"}\n')


def test_a_librispeech_folder(paired):
    corpus = {"1/2/1-2.trans.txt": "1-2-0000 ONE\n", "1/2/1-2-0000.flac": "\0", "SPEAKERS.TXT": "1 | F"}
    assert paired(corpus, {"1/2/1-2-0000.txt": "won\n"}) == [("ONE", "won")]


@pytest.mark.parametrize("gap", [" ", "\t"])
def test_a_kaldi_folder_pairs_by_id_or_by_its_audio(paired, gap):
    corpus = {"text": f"ann{gap}one\nbob{gap}two\n", "wav.scp": "ann a/first.wav\nbob a/second.wav\n"}
    expected = [("one", "1"), ("two", "2")]
    assert paired(corpus, "bob 2\nann 1\n") == expected
    assert paired(corpus, "a/second.wav\t2\na/first.wav\t1\n") == expected


def test_only_transcripts_are_taken_from_a_folder(paired, caplog):
    references = {"x.txt": "In the year\n1984", "x.wav": "\0", "README.txt": "hi", ".cache/y.txt": "hi"}
    hypotheses = {"x.srt": SRT, "x.vtt": VTT}
    assert paired(references, hypotheses) == [("In the year 1984", "In the year 1984 R&D")]
    assert "README.txt" in caplog.text


def test_a_linked_subfolder_is_scored_as_it_is_transcribed(paired, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/y.txt").write_text("b")
    for side in "ref", "hyp":
        (tmp_path / side).mkdir()
        (tmp_path / side / "link").symlink_to(tmp_path / "more")
    assert paired({"x.txt": "a"}, {"x.txt": "c"}) == [("b", "b"), ("a", "c")]


def test_differing_transcripts_of_one_recording_are_refused(paired):
    with pytest.raises(DataError, match=r"x\.txt.*already given in .*x\.srt"):
        paired({"x.txt": "a"}, {"x.srt": SRT, "x.txt": "b"})


def test_a_folder_without_transcripts_is_refused(paired):
    with pytest.raises(DataError, match="holds no transcripts"):
        paired({"x.wav": "\0"}, KALDI)


@pytest.mark.real
@pytest.mark.parametrize(("corpus", "utterances"), [("LibriSpeech", 152), ("an4-kaldi/test", 30)])
def test_real_corpora_pair_with_their_audio(test_data, tmp_path, corpus, utterances):
    output = tmp_path / "hyp.txt"
    output.write_text("".join(f"{path}\t\n" for path in (test_data / corpus).rglob("*.flac")))
    entries, _ = pair_systems(read_transcripts(test_data / corpus, "reference"), [output])
    references = [entry.text for entry in entries]
    assert len(references) == utterances
    assert not any(character.isdigit() for text in references for character in text)
