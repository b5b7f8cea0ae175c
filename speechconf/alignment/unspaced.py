"""Scripts without spaces are aligned character by character, and their times are given for whole clauses."""

from collections.abc import Iterable

import regex

from speechconf.text.normalize import UNSPACED

# Both leave any other word whole, and keep punctuation with a letter.
clauses = regex.compile(r"(?V1)(?<=\p{L}\W{0,9}[。，、；：！？][\p{Pe}\p{Pf}]*)(?=[\p{Ps}\p{Pi}]*\w)").split
units = regex.compile(rf"(?V1)(?=[[{UNSPACED}]&&\p{{L}}])(?<=\w\W*)|(?=[\p{{L}}\p{{N}}])(?<=[{UNSPACED}]\W*)").split
_NEEDLESS_SPACE = regex.compile(rf"(?<=[{UNSPACED}][^\w\s]{{0,3}}) (?=[{UNSPACED}])")


def joined(units: Iterable[str]) -> str:
    return _NEEDLESS_SPACE.sub("", " ".join(units))
