import gzip
import json
import re
import time
from pathlib import Path

import pytest

from speechconf.audio import Excerpt
from speechconf.corpora import Utterance, read_corpus
from speechconf.errors import DataError

SRT = "1\n00:00:01,000 --> 00:00:02,500\n<i>Good</i>\nmorning\n\n2\n00:01:03,250 --> 00:01:04,000\nBye\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*recordings, **texts):
    """Make empty `recordings`, and the files of `texts`. No layout opens audio."""
    for name, text in {**dict.fromkeys(recordings, ""), **texts}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


def read(path):
    return read_corpus(Path(path))


def excerpt(path, *times):
    return Excerpt(Path(path), *times)


def check(path, ids, *patterns):
    """Reading goes on past each problem, and without a callback the first raises."""
    problems = []
    assert [utterance.id for utterance in read_corpus(Path(path), problems.append)] == ids
    assert len(problems) == len(patterns), problems
    for problem, pattern in zip(problems, patterns, strict=True):
        assert re.search(pattern, problem)
    with pytest.raises(DataError, match=patterns[0]):
        read(path)


class TestSphinx:
    def test_pairs_by_id(self):
        lists = {
            "etc/x.fileids": "set\\bob\\B-2\r\n\r\nset/ann/a-1\r\n",
            "etc/x.transcription": "<s> GO  ON </s> (a-1)\nNO (b-2) \n",
        }
        write("wav/set/ann/a-1.sph", "wav/set/bob/b-2.WAV", **lists)
        expected = [
            Utterance("a-1", excerpt("wav/set/ann/a-1.sph"), "GO ON", "ann"),
            Utterance("b-2", excerpt("wav/set/bob/b-2.WAV"), "NO", "bob"),
        ]
        assert read("etc/x.transcription") == read(".") == expected

    def test_problems(self):
        write("wav/a.wav", **{"etc/x.fileids": "a\nb\nc", "etc/x.transcription": "A (a)\nB (b)\nC\nD (d)"})
        patterns = "line 2: found no recording 'b'", "line 3: the id is missing", "line 4: 'd'", "fileids, line 3: 'c'"
        check("etc/x.transcription", ["a"], *patterns)


class TestKaldi:
    @pytest.mark.parametrize("home", ["corpus/train", "corpus", "run"])
    def test_where_relative_paths_start(self, home, tmp_path, monkeypatch):
        lists = {"wav.scp": "u1\twave\\a b.wav\n", "text": "u1  HI  THERE\n", "utt2spk": "u1 ann", "utt2dur": "u1 1,5"}
        write("run/x", f"{home}/WAVE/a b.WAV", **{f"corpus/train/{name}": text for name, text in lists.items()})
        monkeypatch.chdir("run")
        (one,) = read(tmp_path / "corpus/train")
        assert one.audio.path.absolute() == tmp_path / home / "WAVE/a b.WAV"
        assert (one.id, one.text, one.speaker, one.duration_seconds) == ("u1", "HI THERE", "ann", 1.5)

    def test_segments(self):
        write("r.wav", text="a A\nb\n", segments="a r 0.5 2.1\nb r 3 -1\n", **{"wav.scp": "r r.wav"})
        write(**{"split2/1/wav.scp": "r r.wav"})
        expected = [
            Utterance("a", excerpt("r.wav", 0.5, 1.6), "A", duration_seconds=1.6),
            Utterance("b", excerpt("r.wav", 3.0), ""),
        ]
        assert read(".") == read("wav.scp") == read("text") == expected

    def test_problems(self):
        scp = "a a.wav\nb touch ran |\nc c.wav\nd a.wav\n"
        write("k/a.wav", "c.wav", **{"k/wav.scp": scp, "k/text": "a A\nb B\nc C\ne E\n"})
        patterns = "line 2: .*never run", "line 3: found no recording", "text, line 4: 'e'", "line 4: 'd' has no tr"
        check("k", ["a"], *patterns)
        assert not Path("ran").exists()

    @pytest.mark.parametrize(
        ("command", "channel"),
        [
            ("flac -c -d -s 'a b.flac'", None),
            ("/usr/bin/flac -dcs a\\ b.flac", None),
            ('sox -t flac "a b.flac" -t wav -r 16k -b 16 -c 1 -e signed-integer -', None),
            ("../tools/sph2pipe -f wav -p -c 2 'a b.flac'", 1),
            ("ffmpeg -v 8 -i 'a b.flac' -f wav -ar 16000 -ac 1 -acodec pcm_s16le -", None),
        ],
    )
    def test_a_command_that_only_decodes_stands_for_its_file(self, command, channel):
        write("a b.flac", text="u A", segments="u r 1 3", **{"wav.scp": f"r {command} |"})
        assert read(".")[0].audio == Excerpt(Path("a b.flac"), 1, 2, channel=channel)

    @pytest.mark.parametrize(
        "command",
        [
            "sox a.wav -t wav - speed 0.9",
            "sox -r 8000 a.wav -t wav -",
            "sox a.wav a.wav -t wav -",
            "flac -cds --skip=100 a.wav",
            "flac -cs a.wav",
            "flac -cds a.wav | sox - -t wav - trim 1",
            "sph2pipe -f wav -t 1:2 a.wav",
            "ffmpeg -ss 5 -i a.wav -f wav -",
            "ffmpeg -i a.wav -af volume=2 -f wav -",
            "sox 'a.wav -t wav -",
            "",
        ],
    )
    def test_a_command_with_effects_is_refused(self, command):
        write("a.wav", text="a A\nb B", **{"wav.scp": f"a a.wav\nb {command} |"})
        check("wav.scp", ["a"], "line 2: .*never run")

    def test_faulty_segments(self):
        segments = "a r 0 1\nb r 2 1\nc x 0 1\nd r 0 1 B\n"
        write("r.wav", text="a\nb\nc\nd", segments=segments, **{"wav.scp": "r r.wav"})
        check("wav.scp", ["a"], "line 2: the end, 1 s, is not after", "line 3: the recording 'x'", "line 4: .*four")

    @pytest.mark.real
    def test_real_an4(self, test_data):
        assert [len(read(test_data / "an4-kaldi" / name)) for name in ("train", "test")] == [90, 30]


class TestTables:
    @pytest.mark.parametrize(
        "text",
        [
            'file_name,transcription,start,end\nwav/a.wav,"Yes, no",1.5,2.25\n',
            "\ufeffMy clips;;\r\n\r\n;File Name;TEXT;Start (s);End (s)\r\n;;;\r\n;WAV\\A.WAV;Yes, no ;1,5;2,250\r\n",
            "sentence\tpath\toffset\tduration\nYes, no\ta\t0:01.5\t.75\n",
            "audio|text|start_ms|end_ms\na.wav|Yes, no|1500|2250\n",
            '{"file_name": "wav/a.wav", "Text": "Yes, no", "start": 1.5, "end": "2.25", "other": []}\n',
        ],
    )
    def test_as_people_save_them(self, text):
        write("wav/a.wav", **{"metadata.CSV": text})
        assert read(".") == [Utterance("a", excerpt("wav/a.wav", 1.5, 0.75), "Yes, no", duration_seconds=0.75)]

    def test_common_voice_has_no_quoting(self):
        table = 'client_id\tpath\tsentence\tage\nc1\ta.mp3\t"Go on\t\nc2\tb.mp3\tNow," he said\n'
        write("clips/a.mp3", "clips/b.mp3", "clips/c.mp3", **{"test.tsv": table})
        assert read_corpus(Path("test.tsv"), pytest.fail) == [
            Utterance("a", excerpt("clips/a.mp3"), '"Go on', "c1"),
            Utterance("b", excerpt("clips/b.mp3"), 'Now," he said', "c2"),
        ]

    @pytest.mark.parametrize(
        ("name", "row"), [("t.csv", 'a.wav,"Yes, no"'), ("t.tsv", "a\tYes, no"), ("t", "a.wav|Yes, no")]
    )
    def test_two_columns_need_no_header(self, name, row):
        write("a.wav", **{name: row})
        assert read(name) == [Utterance("a", excerpt("a.wav"), "Yes, no")]

    def test_the_text_column_is_picked(self):
        write("a.wav", **{"t.csv": "file,text,checked,asr\na.wav,the cat sat,the bat sat,a cat sat"})
        assert read_corpus(Path("t.csv"), text_column="Checked")[0].text == "the bat sat"

    def test_labels_and_ids(self):
        write("a.wav", **{"t.csv": "id,file,class,duration\nu,a.wav,3,1.2\n"})
        assert read("t.csv") == [Utterance("u", excerpt("a.wav"), "3", None, "3", 1.2)]

    def test_problems(self):
        rows = 'a.wav,"open,0\na.wav,one,0\na.wav,x,y,0\nb.wav,x,0\na.wav,x,"1,500"\na.wav,x,soon\na.wav,two,3\n'
        write("a.wav", "c.wav", **{"t.csv": "file,text,start\n" + rows})
        patterns = "line 2: a quot", "line 4: .*4 cells", "line 5: found no", "line 6: .*1 or 1500", "line 7: .*'soon'"
        check(".", ["a", "a:8"], *patterns, r"c\.wav has no usable line")

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("a.wav hello", "found no header"),
            ("file,gender\na.wav,f", "line 1: found no column of text among 'file', 'gender'"),
            ("file,text,checked\na.wav,the cat sat,the bat sat", "line 1: cannot tell which of 'text', 'checked'"),
            ("file,text,start,end\na.wav,x,,2", "line 2: .*an end but no start"),
            ("file,text,Text\na.wav,x,y", "line 1: two columns are named 'text'"),
            ("file,text,start_sample\na.wav,x,8000", "line 1: .*not in seconds"),
            ("file,text,start,stop,duration\na.wav,x,0,16000,1", "line 2: .*not the duration"),
        ],
    )
    def test_no_guessing(self, text, cause):
        write("a.wav", **{"t.csv": text})
        with pytest.raises(DataError, match=cause):
            read("t.csv")


class TestPairs:
    def test_text_and_subtitles(self):
        vtt = "WEBVTT\n\nNOTE hm\n\nfirst\n00:01.5 --> 00:02.000 align:left\n<v Ann>A &amp; B\n"
        texts = {"x/A.TXT": "\ufeffone\r\ntwo\r\n", "b.en.srt": SRT, "b.mp4.txt": "Good morning Bye", "c.vtt": vtt}
        write("x/a.wav", "b.mp4", "c.mp3", "README.txt", **texts)
        assert read(".") == [
            Utterance("b:1", excerpt("b.mp4", 1.0, 1.5), "Good morning", duration_seconds=1.5),
            Utterance("b:2", excerpt("b.mp4", 63.25, 0.75), "Bye", duration_seconds=0.75),
            Utterance("c:1", excerpt("c.mp3", 1.5, 0.5), "A & B", "Ann", duration_seconds=0.5),
            Utterance("x/a", excerpt("x/a.wav"), "one two"),
        ]
        assert read("c.vtt") == read("c.mp3") == read(".")[2:3]

    def test_parallel_folders(self):
        write("wav/a.wav", **{"txt/a.txt": "hi"})
        assert read(".") == [Utterance("wav/a", excerpt("wav/a.wav"), "hi")]

    def test_problems(self):
        texts = {"a.srt": SRT.replace("00:00:02,500", "later"), "c.txt": "", "d.txt": "x", "d.srt": SRT, "e.txt": ""}
        write("a.wav", "b.wav", "c.wav", "c.mp3", "d.wav", **texts)
        patterns = r"a\.srt, line 2: write", r"b\.wav: no transcript", "fits c.mp3 and c.wav", "different words"
        check(".", ["a:2"], *patterns, r"e\.txt: no recording")


def cut(*, source="file", supervisions=({"start": 0, "duration": 9, "text": "all"},), transforms=None, **changes):
    sources = [{"type": source, "channels": [0], "source": "r.wav"}]
    recording = {"sources": sources, "duration": 9, "transforms": transforms}
    whole = {"id": "c", "start": 0, "duration": 9, "channel": 0, "type": "MonoCut", "recording": recording}
    return json.dumps({**whole, "supervisions": supervisions, **changes}) + "\n"


class TestLhotse:
    def test_cuts(self):
        parts = [{"id": name, "start": at, "duration": 1, "text": name, "speaker": 7} for at, name in enumerate("xy")]
        write("r.wav")
        Path("cuts.jsonl.gz").write_bytes(gzip.compress((cut() + cut(start=2.5, supervisions=parts)).encode()))
        assert read(".") == [
            Utterance("c", excerpt("r.wav"), "all", duration_seconds=9),
            Utterance("x", excerpt("r.wav", 2.5, 1), "x", "7", duration_seconds=1),
            Utterance("y", excerpt("r.wav", 3.5, 1), "y", "7", duration_seconds=1),
        ]

    @pytest.mark.parametrize("indent", [None, 2])
    def test_an_array(self, indent):
        write("r.wav", **{"cuts.json": json.dumps([json.loads(cut(id=name)) for name in "ab"], indent=indent)})
        assert [utterance.id for utterance in read("cuts.json")] == ["a", "b"]

    def test_what_cannot_be_represented_is_named(self):
        faults = {
            "'command'": cut(source="command"),
            "'url'": cut(source="url"),
            "MixedCut": cut(type="MixedCut"),
            "Speed": cut(transforms=[{"name": "Speed"}]),
            "channel 1": cut(channel=1),
            "outside its cut": cut(duration=4),
            '"start" is missing': cut(start=None),
            "no supervision": cut(supervisions=[]),
            'no "recording"': cut(recording=None),
        }
        write("r.wav", **{"cuts.jsonl": cut() + "".join(faults.values())})
        check("cuts.jsonl", ["c"], *faults)


@pytest.mark.parametrize(
    "lists",
    [
        {"set/t.tsv": "path\ttext\na.wav\tA\nb.wav\tB"},
        {"set/t.jsonl": '{"audio_filepath": "a.wav", "text": "A"}\n{"audio_filepath": "b.wav", "text": "B"}'},
        {"set/wav.scp": "a a.wav\nb b.wav", "set/text": "a A\nb B"},
        {"set/c.jsonl": cut(id="a").replace("r.wav", "a.wav") + cut(id="b").replace("r.wav", "b.wav")},
    ],
)
def test_a_missing_first_recording_does_not_move_the_list_to_the_folder_above(lists):
    write("a.wav", "b.wav", "set/b.wav", **lists)
    problems = []
    assert [one.audio.path for one in read_corpus(Path(next(iter(lists))), problems.append)] == [Path("set/b.wav")]
    assert len(problems) == 1 and "a.wav" in problems[0]


def test_a_manifests_paths_may_start_at_the_working_directory():
    write(
        "data/b.wav", **{"lists/t.json": "".join(f'{{"audio_filepath": "data/{n}.wav", "text": ""}}\n' for n in "ab")}
    )
    assert [one.audio.path for one in read("lists/t.json")] == [Path("data/a.wav"), Path("data/b.wav")]


def test_long_runs_are_refused_without_backtracking():
    started = time.process_time()
    write("a.wav", **{"t.csv": f"file,text,start\na.wav,x,0\na.wav,y,{'1' * 200_000}x"})
    check("t.csv", ["a"], "line 3: the start is")
    write(**{"x.fileids": "a", "x.transcription": f"A ( a )\nB ({' ' * 200_000}b"})
    check("x.transcription", ["a"], "line 2: the id is missing")
    assert time.process_time() - started < 2  # Quadratic matching takes minutes.


def test_what_macos_leaves_in_an_archive_is_ignored():
    write("a.wav", "._a.wav", "._a.txt", ".DS_Store", "._t.csv", "__MACOSX/._a.wav", **{"a.txt": "hi"})
    assert read(".") == read("a.wav") == [Utterance("a", excerpt("a.wav"), "hi")]


def test_accents_are_composed():
    write("si\u0301/a.wav", "no/a.wav")
    assert [(utterance.text, utterance.label) for utterance in read(".")] == [("no", "no"), ("s\xed", "s\xed")]


def test_one_folder_per_label():
    write("yes/a.wav", "no/deep/a.FLAC", "no/.hidden.wav", "list.txt")
    assert read(".") == [
        Utterance("no/deep/a", excerpt("no/deep/a.FLAC"), "no", label="no"),
        Utterance("yes/a", excerpt("yes/a.wav"), "yes", label="yes"),
    ]
    write("loose.wav")
    check(".", ["no/deep/a", "yes/a"], r"loose\.wav is in no label's folder")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("train.tsv test.tsv", r"Name the one that you mean: test\.tsv, train\.tsv"),
        ("train/wav.scp test/wav.scp", r"test/wav\.scp, train/wav\.scp"),
        ("t.tsv a.wav a.txt", r"could be read from t\.tsv, or from transcripts such as a\.txt"),
        ("train/a.wav test/b.wav", "the sets test, train, not labels"),
        ("x/1/a.wav y/2/b.wav", "unclear which folder"),
        ("ann/a.wav bob/b.wav notes.csv", r"notes\.csv names no recordings"),
        ("ann/a.wav bob/b.wav bob/b_said.txt", r"a\.wav: no transcript"),
        ("audio/a.wav", "not in a known corpus layout.*Kaldi"),
    ],
)
def test_an_ambiguous_folder_is_not_guessed(names, cause):
    write(**{name: "path\tsentence\na.wav\thi" * name.endswith(".tsv") for name in names.split()})
    with pytest.raises(DataError, match=cause):
        read(".")
