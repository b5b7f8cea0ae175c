"""Lines that start with an id, as Kaldi's and LibriSpeech's do, or that end with one, as sclite's and Sphinx's do."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from speechconf.corpora.problems import Problems
from speechconf.corpora.readers.record import Lines, Record
from speechconf.errors import DataError

# Only these are cut from every name: what follows the dot in `spk1.take2` is part of the id.
AUDIO_SUFFIX = re.compile(
    r"\.(wave?|flac|mp[234]|mpe?g|m4[abv]|aac|og[agv]|opus|sph|wv[12]?|webm|mk[av]|mov|avi|wm[av]|aif[fc]?"
    r"|au|caf|amr|3gp|ac3|w64|rf64|pcm|raw)$",
    re.IGNORECASE,
)
NOT_A_TRANSCRIPT = re.compile(r"readme|licen[cs]e|copying|notice", re.IGNORECASE)

# utt1, 0001, 84-121123-0000 or take_b, but not 1984, 2nd, 10-year or COVID-19.
_ID = re.compile(r"[a-z]+[-.]?\d|0\d+$|.*(?:\w_\w|[^\d,.:]0\d|\d[-./]\w+[-./]\w*\d)|(?i:utt|spk|seg)\D*\d")
TIME_STAMP = re.compile(r"[\[(]?\d{1,2}:\d\d[\d:.,]*[\])]?$")
_LAST_ID = re.compile(r"\(\s*+([^\s()]++)(?: -?\d+)?\s*\)\s*$")  # Sphinx puts a score after the id.
_SENTENCE_MARK = re.compile("</?s>", re.IGNORECASE)
_ALTERNATIVES = re.compile(r"\{[^{}/]* / [^{}]*\}")


def looks_like_id(word: str) -> bool:
    """Whether `word` has a shape that ids have and spoken words do not."""
    if " " in word or len(word) >= 1000 or TIME_STAMP.match(word):
        return False
    return bool(_ID.match(word) or AUDIO_SUFFIX.search(word))


def read_id_lines(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
    for number, line in lines:
        if words := line.split(maxsplit=1):
            yield Record(words[1].strip() if len(words) > 1 else "", path, number, words[0])


def is_trn(head: list[str]) -> bool:
    ids = [found[1] for line in head if (found := _LAST_ID.search(line))]
    if 2 * len(ids) <= len(head) or all(looks_like_id(line.split(maxsplit=1)[0]) for line in head):
        return False
    return all(map(looks_like_id, ids)) or 1 < len(set(ids)) == len(head)  # Not "(laughs)" or "(1984)".


def read_trn(path: Path, lines: Lines, problems: Problems) -> Iterator[Record]:
    for number, line in lines:
        if line.strip() and not line.startswith(";;"):
            with problems.at(path, number):
                if not (found := _LAST_ID.search(line)):
                    raise DataError("the id is missing. End the line with it, in parentheses: HELLO (file-1)")
                yield Record(_SENTENCE_MARK.sub(" ", one_reading(line[: found.start()])), path, number, found[1])


def one_reading(text: str) -> str:
    if "{" in text and _ALTERNATIVES.search(text):
        raise DataError("alternatives, { a / b }, are not scored. Keep one.")
    return text
