"""Reading text files, with errors that name the file."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from speechconf.errors import DataError


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line of a UTF-8 file, blank ones too, with its number (from 1) and without its ending."""
    not_text = f"{path} is not UTF-8 text. Check that it is the right file, and save it as UTF-8."
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, start=1):
                if "\0" in line:  # UTF-16 and some binary files decode without an error.
                    raise DataError(not_text)
                yield number, line.removesuffix("\n")
    except UnicodeDecodeError:
        raise DataError(not_text) from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Give the path of a readable file.") from None


def read_gzip_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            yield from enumerate(file, start=1)
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise DataError(f"Cannot read {path}: {error}. Give a whole gzip file of UTF-8 text.") from None
