import shutil

import pytest

from speechconf.audio import Excerpt, read
from speechconf.corpora import Utterance, read_corpus
from speechconf.errors import DataError


@pytest.fixture
def transcript(tmp_path):
    folder = tmp_path / "dev/19/198"
    folder.mkdir(parents=True)
    for name in ["19-198-0000.flac", "19-198-0000.aac", "19-198-0001.WAV", "._19-198.trans.txt"]:
        (folder / name).write_bytes(b"\0\xff")
    path = folder / "19-198.trans.txt"
    path.write_bytes(b"\xef\xbb\xbf19-198-0000 IT'S  HERE \r\n\r\n19-198-0001\tYES\r\n19-198-0002\r\n")
    return path


def test_any_level_of_the_tree(transcript):
    folder = transcript.parent
    for level in [transcript, *transcript.parents[:4]]:
        assert read_corpus(level) == [
            Utterance("19-198-0000", Excerpt(folder / "19-198-0000.flac"), "IT'S HERE", "19"),
            Utterance("19-198-0001", Excerpt(folder / "19-198-0001.WAV"), "YES", "19"),
            Utterance("19-198-0002", Excerpt(folder / "19-198-0002.flac"), "", "19"),
        ]


@pytest.mark.parametrize("line", ["id text", "AND SO ON", "19-198-0001,YES"])
def test_a_line_without_an_id_is_named(transcript, line):
    transcript.write_text(f"19-198-0000 HERE\n{line}\n")
    with pytest.raises(DataError, match=r"trans\.txt, line 2: .*such as 19-198-0000"):
        read_corpus(transcript.parent)


def test_a_second_copy_is_not_counted_twice(transcript, tmp_path):
    shutil.copytree(tmp_path / "dev", tmp_path / "dev copy")
    with pytest.raises(DataError, match="19-198-0000 is also in"):
        read_corpus(tmp_path)


@pytest.mark.real
def test_real_librispeech(test_data):
    utterances = read_corpus(test_data / "LibriSpeech")
    assert len(utterances) == 152
    assert len({utterance.speaker for utterance in utterances}) == 33
    assert sum(len(utterance.text.split()) for utterance in utterances) == 3485
    assert round(sum(len(read(utterance.audio)) for utterance in utterances) / 16_000 / 60) == 21


def test_unpaired_files_are_problems_but_stop_nothing(transcript, caplog):
    (transcript.parent / "19-198-0009.flac").touch()
    assert len(read_corpus(transcript)) == 3
    assert "19-198-0009.flac" in caplog.text
    problems = []
    assert len(read_corpus(transcript, problems.append)) == 2
    missing, unlisted = problems
    assert "line 4: found no recording 19-198-0002.flac" in missing
    assert "19-198-0009.flac has no usable line" in unlisted
