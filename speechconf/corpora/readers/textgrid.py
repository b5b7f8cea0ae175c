"""Praat's TextGrid, in its long and short text forms."""

import re
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from speechconf.corpora.readers.record import Lines, Record, check_size
from speechconf.errors import DataError

SUFFIX = ".textgrid"
MAX_SPEAKERS = 100

# Both forms are the same strings and numbers. The long one has names and [indices] between them.
_VALUE = re.compile(r'"((?:[^"]++|"")*+)"|![^\n]*|(?<![^\s=])(-?\d++(?:\.\d*+)?(?:[eE][-+]?\d+)?)(?!\S)')
_NOT_SPEECH = re.compile(r"(?:.*[\W_])?(?:phone(?:me|tic)?|syllable|note|comment|translation|gloss|noise)s?", re.I)
_LEVEL = re.compile(r"(?:(.*?)[\W_]{1,3})?(?:(words?)|text|transcript(?:ion)?|(?:utterance|sentence|phrase)s?)", re.I)
_SILENCE = ("", "sil", "sp", "spn", "<eps>", "<p:>")
# Single words are joined into utterances, which end at such a pause or length.
_PAUSE_SECONDS, _LONGEST_SECONDS = 0.5, 20.0

type _Tiers = dict[str, list[Record]]


def is_textgrid(head: Lines) -> bool:
    return any(line.lstrip().startswith('File type = "ooTextFile') for _, line in head[:2])


def read_textgrid(path: Path, lines: Lines, tier: str | None = None) -> list[Record]:
    """The intervals that have text, in order of time, numbered as their ids. Each tier of speech is a speaker."""
    check_size(path, lines)
    tiers = _interval_tiers(path, "\n".join(line for _, line in lines))
    if tier:
        picked = {name: one for name, one in tiers.items() if name.casefold().endswith(tier.casefold())}
        if not (picked := {tier: tiers[tier]} if tier in tiers else picked):
            raise DataError(f"{path} has no tier {tier!r}. Its interval tiers are {', '.join(map(repr, tiers))}.")
    else:
        picked = _speech_tiers(path, tiers)
    records = []
    for name, intervals in picked.items():
        level = _LEVEL.fullmatch(name[:200])
        speaker = (level[1] if level else name) or None
        records += [one._replace(speaker=speaker) for one in (_phrases(intervals) if level and level[2] else intervals)]
    records.sort(key=lambda record: record.offset_seconds or 0)
    return [record._replace(id=str(index)) for index, record in enumerate(records, start=1)]


def _values(text: str) -> Iterator[tuple[int, str | float]]:
    number, counted = 1, 0
    for found in _VALUE.finditer(text):
        number, counted = number + text.count("\n", counted, found.start()), found.start()
        if found.lastindex:
            yield number, float(found[2]) if found[2] else found[1].replace('""', '"')


def _interval_tiers(path: Path, text: str) -> _Tiers:
    values, line = _values(text), 1

    def take[T](kind: type[T]) -> T:
        nonlocal line
        line, value = next(values, (line, None))
        if not isinstance(value, kind) or (isinstance(value, float) and not abs(value) < 1e9):
            raise DataError(f"{path}, line {line}: not a whole TextGrid. In Praat, use Save as text file.")
        return value

    if not take(str).startswith("ooTextFile") or take(str) != "TextGrid":
        raise DataError(f"{path} holds another kind of Praat object. Give a TextGrid.")
    tiers: _Tiers = {}
    *_, count = (take(float) for _ in range(3))
    for _ in range(int(count)):
        kind, name = take(str), take(str)
        *_, size = (take(float) for _ in range(3))
        for _ in range(int(size)):
            start = max(take(float), 0.0)
            end = take(float) if kind == "IntervalTier" else None
            if (label := take(str).strip()) and end is not None:
                interval = Record(label, path, line, offset_seconds=start, duration_seconds=round(end - start, 7))
                tiers.setdefault(name, []).append(interval)
    if next(values, None):
        raise DataError(f"{path}, line {line}: more follows than its sizes say. In Praat, use Save as text file.")
    return tiers


def _speech_tiers(path: Path, tiers: _Tiers) -> _Tiers:
    """Tiers that take turns are speakers. Those that cover the same time are layers, of which one is the speech."""
    speech = {name: one for name, one in tiers.items() if not _NOT_SPEECH.fullmatch(name[:200])}
    levels = {name: level for name in speech if (level := _LEVEL.fullmatch(name[:200]))}
    in_sentences = {level[1] for level in levels.values() if not level[2]} | set(speech)
    for name, level in levels.items():
        if level[2] and level[1] in in_sentences:  # The same speaker's words again.
            del speech[name]
    named = all(name in levels and levels[name][1] for name in speech)  # Each says whose words it has.
    layered = (_overlap(*pair) > 0.5 for pair in combinations(speech.values(), 2))
    if (tiers and not speech) or len(speech) > MAX_SPEAKERS or (not named and any(layered)):
        raise DataError(
            f"{path}: cannot tell which of the tiers {', '.join(map(repr, list(tiers)[:20]))} holds the speech. "
            "Name it with --reference-column, or the --text-column of prepare."
        )
    return speech


def _overlap(ours: list[Record], theirs: list[Record]) -> float:
    """The share of the longer tier's time that the other covers too."""
    both, reached = 0.0, 0.0
    for start, end in sorted(one.span for one in ours + theirs):
        both, reached = both + max(min(end, reached) - start, 0), max(end, reached)
    return both / max(*(sum(one.duration_seconds or 0 for one in tier) for tier in (ours, theirs)), 1e-9)


def _phrases(words: list[Record]) -> list[Record]:
    groups: list[list[Record]] = []
    for word in words:
        if word.text.lower() not in _SILENCE:
            start, end = word.span
            last = groups[-1] if groups else None
            if last and start - last[-1].span[1] < _PAUSE_SECONDS and end - last[0].span[0] <= _LONGEST_SECONDS:
                last.append(word)
            else:
                groups.append([word])
    return [
        group[0]._replace(
            text=" ".join(word.text for word in group),
            duration_seconds=round(group[-1].span[1] - group[0].span[0], 7),
        )
        for group in groups
    ]
