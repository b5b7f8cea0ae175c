import gzip

import pytest

from speechconf.errors import DataError
from speechconf.text.files import read_lines


@pytest.mark.parametrize("content", ["é\n\nb\n", "é\n\nb", "\ufeffé\r\n\r\nb\r\n", "é\r\rb\r"])
def test_lines_are_numbered_and_lose_their_endings(tmp_path, content):
    (path := tmp_path / "a.txt").write_bytes(content.encode())
    assert list(read_lines(path)) == [(1, "é"), (2, ""), (3, "b")]


@pytest.mark.parametrize(("name", "pack"), [("a.txt", bytes), ("a.txt.GZ", gzip.compress)])
def test_utf_8_is_read_as_windows_saves_and_joins_it(tmp_path, name, pack):
    (path := tmp_path / name).write_bytes(pack("café\r\n".encode("utf-8-sig") + "猫\r\n".encode("utf-8-sig")))
    assert list(read_lines(path)) == [(1, "café"), (2, "猫")]


@pytest.mark.parametrize(("name", "pack"), [("a.txt", bytes), ("a.gz", gzip.compress)])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_read_by_its_mark(tmp_path, encoding, name, pack):
    (path := tmp_path / name).write_bytes(pack("\ufeffcafé\r\n猫😀\r\n".encode(encoding)))
    assert list(read_lines(path)) == [(1, "café"), (2, "猫😀")]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_other_wide_text_is_refused_with_the_fix(tmp_path, encoding):
    (path := tmp_path / "a.txt").write_text("plain\n", encoding)
    with pytest.raises(DataError, match="save it as UTF-8"):
        list(read_lines(path))


@pytest.mark.parametrize("line", [3, 9000])
@pytest.mark.parametrize(("text", "encoding"), [("café", "cp1252"), ("a\0b", "utf-8")])
def test_what_is_not_text_is_refused_with_its_line(tmp_path, text, encoding, line):
    (path := tmp_path / "a.txt").write_bytes(("plain\n" * (line - 1) + text + "\nplain\n").encode(encoding))
    with pytest.raises(DataError, match=rf"a\.txt.*line {line}\..*save it as UTF-8"):
        list(read_lines(path))


@pytest.mark.parametrize("content", [b"plain\n", gzip.compress(b"plain\n")[:-5]], ids=["plain", "cut"])
def test_a_broken_gzip_file_is_refused_by_name(tmp_path, content):
    (path := tmp_path / "a.gz").write_bytes(content)
    with pytest.raises(DataError, match=r"a\.gz.*whole gzip file"):
        list(read_lines(path))


@pytest.mark.parametrize("name", ["missing.txt", "."])
def test_unreadable_paths_are_refused_by_name(tmp_path, name):
    with pytest.raises(DataError, match=f"Cannot read {tmp_path}"):
        list(read_lines(tmp_path / name))
