"""Reading text files, with errors that name the file."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

import webencodings

from speechconf.errors import DataError


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line, blank ones too, with its number (from 1) and without its ending. A `.gz` file is unpacked."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield from decoded_lines(file, path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"Cannot read {path}: {error}. Give a whole gzip file.") from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Give the path of a readable file.") from None


def decoded_lines(file: io.BufferedReader | gzip.GzipFile, name: Path | str) -> Iterator[tuple[int, str]]:
    """The lines of UTF-8, or of what a byte-order mark declares."""
    _, encoding = webencodings.decode(file.peek(3)[:3], "utf-8")
    number = 0
    try:
        with io.TextIOWrapper(file, encoding.name) as text:
            for number, line in enumerate(text, start=1):
                if "\0" in line:  # UTF-16 without a mark, and some binary files, decode without an error.
                    raise _not_text(name, number)
                # A byte-order mark may start any line of files that were joined end to end.
                yield number, line.removesuffix("\n").lstrip("\ufeff")
    except UnicodeDecodeError as error:
        raise _not_text(name, number + 1 + error.object.count(b"\n", 0, error.start)) from None


def unpacked_name(path: Path) -> Path:
    """The name that tells a file's format: in lower case, and without `.gz`."""
    return Path(path.name.lower().removesuffix(".gz"))


def _not_text(path: Path | str, line: int) -> DataError:
    return DataError(f"{path} is not UTF-8 text at line {line}. If it is the right file, save it as UTF-8.")
