import json
import os
from pathlib import Path

import pytest

from speechconf.audio import Excerpt
from speechconf.corpora import Utterance, iter_corpus, read_corpus
from speechconf.errors import DataError

GOOD = '{"audio_filepath": "a.wav", "text": "hello", "id": "first"}'


@pytest.fixture
def manifest(tmp_path):
    def write(*lines):
        text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
        (tmp_path / "dev.json").write_bytes(text.encode())
        return tmp_path / "dev.json"

    return write


def test_keys_and_paths(manifest, tmp_path):
    path = manifest(
        {"audio_filepath": "wav/a.wav", "text": " Grüß\xa0dich\n", "duration": 1.2, "lang": "de"},
        {"audio_filepath": "/b.mp3", "text": "", "offset": 0, "duration": 2.5, "id": 7, "speaker": 12},
        {"audio_filepath": "~/c.wav", "text": "c", "offset": 3.5, "speaker": "ann", "id": None},
    )
    assert read_corpus(path) == [
        Utterance("a", Excerpt(tmp_path / "wav/a.wav"), "Grüß dich", duration_seconds=1.2),
        Utterance("7", Excerpt(Path("/b.mp3"), 0.0, 2.5), "", "12", duration_seconds=2.5),
        Utterance("c", Excerpt(Path.home() / "c.wav", 3.5), "c", "ann"),
    ]


def test_default_ids_are_unique(manifest):
    path = manifest(*({"audio_filepath": name, "text": ""} for name in ["a/x.wav", "b/x.wav", "a/x.wav"]))
    assert [utterance.id for utterance in read_corpus(path)] == ["x", "x:2", "x:3"]


def test_a_file_as_people_save_it(manifest, tmp_path):
    path = manifest("\ufeff\r", ' {"Audio_Filepath": "a.wav", "TEXT ": "hi", "Offset": 2} \r', "  \r", "")
    assert read_corpus(path) == [Utterance("a", Excerpt(tmp_path / "a.wav", 2.0), "hi", None)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.wav,hello", "not a JSON object.*one object a line"),
        ("[", "not a JSON object"),
        ('{"audio_filepath": "a.wav",', "not valid JSON.*one whole object a line"),
        ({"audio": "a.wav", "text": "x"}, r'no "audio_filepath" among the keys \[.audio., .text.\]'),
        ({"audio_filepath": "", "text": "x"}, "Give the path"),
        ({"audio_filepath": "a.wav"}, 'no "text"'),
        ({"audio_filepath": "a.wav", "text": None}, '"text" is null'),
        ({"audio_filepath": "a.wav", "text": "x", "offset": "1,5"}, '"offset" is "1,5"'),
        ({"audio_filepath": "a.wav", "text": "x", "offset": float("nan")}, '"offset" is NaN'),
        ({"audio_filepath": "a.wav", "text": "x", "offset": 1, "duration": -1}, '"duration" is -1'),
        (GOOD, "'first' is also that of line 1"),
    ],
)
def test_a_bad_line_is_named(manifest, line, cause):
    with pytest.raises(DataError, match=rf"dev\.json, line 3: .*{cause}"):
        read_corpus(manifest(GOOD, "", line))


def test_an_empty_or_missing_manifest(manifest, tmp_path):
    with pytest.raises(DataError, match=r"dev\.json holds no utterances"):
        read_corpus(manifest(""))
    with pytest.raises(DataError, match=r"gone\.json"):
        read_corpus(tmp_path / "gone.json")


def test_the_folder_of_one_manifest_is_read(manifest):
    assert read_corpus(manifest(GOOD).parent) == read_corpus(manifest(GOOD))


def test_labels(manifest):
    lines = [{"label": "yes"}, {"label": 0.0}, {"label": "q", "text": "why"}, {"label": [1], "text": "x"}]
    corpus = read_corpus(manifest(*({"audio_filepath": "a.wav", **line} for line in lines)))
    assert [(one.text, one.label) for one in corpus] == [("yes", "yes"), ("0", "0"), ("why", "q"), ("x", None)]


def test_an_unknown_duration_and_backslashes(manifest, tmp_path):
    path = manifest({"audio_filepath": "wav\\a.wav", "text": "x", "duration": -1})
    assert read_corpus(path) == [Utterance("a", Excerpt(tmp_path / "wav/a.wav"), "x")]


def test_lines_are_read_as_they_are_asked_for(manifest):
    utterances = iter_corpus(manifest(GOOD, "faulty"))
    assert next(utterances).id == "first"
    with pytest.raises(DataError, match="line 2"):
        next(utterances)


def test_a_pipe_is_read_once():
    reading, writing = os.pipe()
    os.write(writing, GOOD.encode())
    os.close(writing)
    assert [utterance.text for utterance in read_corpus(Path(f"/dev/fd/{reading}"))] == ["hello"]
    os.close(reading)


def test_every_problem_is_reported(manifest, tmp_path):
    (tmp_path / "a.wav").touch()
    problems = []
    path = manifest("title", GOOD, GOOD, {"audio_filepath": "b.wav", "text": ""}, {"audio_filepath": "a.wav"})
    assert [utterance.id for utterance in read_corpus(path, problems.append)] == ["first"]
    assert [problem.split(": ")[0] for problem in problems] == [f"{path}, line {line}" for line in (1, 3, 4, 5)]


@pytest.mark.parametrize(
    ("stated", "actual", "cut"),
    [(2.5, 60, 2.5), (2, 3.5, 2), (2, 2.9, None), (2.4, 2.49, None), (9, 2, None), (2, None, None)],
)
def test_a_duration_without_an_offset_cuts_a_clearly_longer_file(manifest, stated, actual, cut):
    (utterance,) = read_corpus(manifest({"audio_filepath": "a.wav", "text": "", "duration": stated}))
    assert utterance.within(actual).audio.duration_seconds == cut
