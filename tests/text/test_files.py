import pytest

from speechconf.errors import DataError
from speechconf.text.files import read_lines


@pytest.mark.parametrize("content", ["é\n\nb\n", "é\n\nb", "\ufeffé\r\n\r\nb\r\n", "é\r\rb\r"])
def test_lines_are_numbered_and_lose_their_endings(tmp_path, content):
    (path := tmp_path / "a.txt").write_bytes(content.encode())
    assert list(read_lines(path)) == [(1, "é"), (2, ""), (3, "b")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("text", ["café", "a\0b"])
def test_other_encodings_are_refused_by_name(tmp_path, text, encoding):
    (path := tmp_path / "a.txt").write_bytes(text.encode(encoding))
    with pytest.raises(DataError, match=r"a\.txt.*save it as UTF-8"):
        list(read_lines(path))


@pytest.mark.parametrize("name", ["missing.txt", "."])
def test_unreadable_paths_are_refused_by_name(tmp_path, name):
    with pytest.raises(DataError, match=f"Cannot read {tmp_path}"):
        list(read_lines(tmp_path / name))
