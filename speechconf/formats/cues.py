"""Group timed words into subtitle cues, and give each the time to be read."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from speechconf.formats.layout import DASH, MAX_CUE_MS, Piece, Size, group
from speechconf.results import Transcript, Word
from speechconf.results.breaks import SILENCE_SECONDS
from speechconf.results.segmentation import segments

_READING_MS_PER_CHARACTER = 50
# A briefer cue stays on screen this long if nothing follows at once.
_MIN_CUE_MS = 1000
# In a dialogue it stays this long even if that holds up the next.
_SHORTEST_TURN_MS = 600
# For its reading time, a cue may stay this long after its words, then come early, and then hold up the next.
_LINGER_MS, _LEAD_MS, _DELAY_MS = 1000, 1000, 500
# Words further ahead than this many cues hardly ever move a break.
_WINDOW_CUES, _UNSETTLED_CUES = 4, 2
_FASTEST_WORD_SECONDS = 0.12


class Cue(NamedTuple):
    lines: list[str]
    speakers: list[str | None]
    """Of each line."""
    start_ms: int
    end_ms: int

    @property
    def reading_ms(self) -> int:
        return len(" ".join(self.lines)) * _READING_MS_PER_CHARACTER + 1


def cues(parts: Iterable[Transcript], line_characters: int, lines: int) -> Iterator[Cue]:
    """Cues in order and without overlap, each as soon as later words can no longer change it."""
    size = Size(line_characters, lines)
    pending: list[Piece] = []
    shown_ms = duration_ms = 0

    def pieces() -> Iterator[Piece]:
        nonlocal duration_ms
        for part in parts:
            duration_ms = max(duration_ms, math.floor(part.duration * 1000 + 1e-6))
            yield from _pieces(part, duration_ms, line_characters)

    def settle(next_start_ms: int, *, hold_back: int) -> Iterator[Cue]:
        nonlocal shown_ms
        groups = group(pending, size)
        drafts = [*map(_draft, groups), Cue([], [], next_start_ms, next_start_ms)]
        for index in range(len(groups) - hold_back):
            del pending[: sum(map(len, groups[index]))]
            start_ms, end_ms = _timed(drafts[index], drafts[index + 1], shown_ms)
            # Players drop a cue of no length, and `align` gives none to words that it did not find.
            shown_ms = min(max(end_ms, start_ms + 1), duration_ms)
            yield drafts[index]._replace(start_ms=min(start_ms, max(0, shown_ms - 1)), end_ms=shown_ms)

    reached_ms = 0
    for piece in _interleaved(pieces(), line_characters):
        if pending and piece.start_ms - reached_ms >= 1000 * SILENCE_SECONDS:
            yield from settle(piece.start_ms, hold_back=0)
        elif pending and _fills_window(pending, size):
            yield from settle(piece.start_ms, hold_back=_UNSETTLED_CUES)
        pending.append(piece)
        reached_ms = max(reached_ms, piece.end_ms)
    yield from settle(duration_ms, hold_back=0)


def _draft(lines: list[list[Piece]]) -> Cue:
    """With the times of its words."""
    speakers = [line[0].speaker for line in lines]
    texts = [DASH * (len(set(speakers)) > 1) + " ".join(piece.text for piece in line) for line in lines]
    return Cue(texts, speakers, min(line[0].start_ms for line in lines), max(line[-1].end_ms for line in lines))


def _timed(cue: Cue, following: Cue, shown_ms: int) -> tuple[int, int]:
    start, limit, needed = max(cue.start_ms, shown_ms), following.start_ms, cue.reading_ms
    if any(cue.speakers):
        # Where two speak at once, their cues share the time by their lengths.
        both = max(cue.end_ms, following.end_ms) - start
        fair = both * needed // (needed + max(following.reading_ms, _MIN_CUE_MS))
        limit = max(limit, min(start + fair, cue.end_ms), start + _SHORTEST_TURN_MS)
    end = min(max(cue.end_ms, start + _MIN_CUE_MS, min(start + needed, cue.end_ms + _LINGER_MS)), limit)
    start = max(min(start, end - needed), start - _LEAD_MS, shown_ms)
    if end == limit:
        spare = following.end_ms - limit - max(following.reading_ms, _MIN_CUE_MS)
        end += max(0, min(start + needed - end, spare, _DELAY_MS, cue.end_ms + _LINGER_MS - end))
    return start, min(end, start + MAX_CUE_MS)


def _interleaved(pieces: Iterable[Piece], line_characters: int) -> Iterator[Piece]:
    """A dialogue has each overlapping sentence whole. Subtitles must keep up, so they alternate a line at a time."""
    waiting: list[list[Piece]] = []
    for is_dialogue, run in groupby(pieces, lambda piece: piece.speaker is not None):
        if not is_dialogue:
            yield from run
            continue
        for segment in segments(Word(p.text, p.start_ms / 1000, p.end_ms / 1000, 1, speaker=p.speaker) for p in run):
            own = [Piece(w.text, round(w.start * 1000), round(w.end * 1000), w.speaker) for w in segment.words]
            waiting += [line for (line,) in group(own, Size(line_characters - len(DASH), 1))]
            waiting.sort(key=lambda line: line[0].start_ms)
            while waiting and waiting[0][0].start_ms <= own[0].start_ms:
                yield from waiting.pop(0)
        while waiting:
            yield from waiting.pop(0)


def _pieces(part: Transcript, duration_ms: int, line_characters: int) -> Iterator[Piece]:
    """The words within the recording. One too long for a line is cut into pieces that share its time."""
    for word in _with_time_to_be_read(part.words):
        text = " ".join(word.text.split())
        start_ms = max(0, min(round(word.start * 1000), duration_ms - 1))
        length_ms = max(0, min(round(word.end * 1000), duration_ms) - start_ms)
        count = math.ceil(len(text) / (line_characters - len(DASH) * bool(word.speaker)))
        for piece in range(count):
            yield Piece(
                text[len(text) * piece // count : len(text) * (piece + 1) // count].strip(),
                start_ms + length_ms * piece // count,
                start_ms + length_ms * (piece + 1) // count,
                word.speaker,
            )


def _with_time_to_be_read(words: Iterable[Word]) -> Iterator[Word]:
    """All but the passages that `align` did not find, and had to squeeze in between their neighbours."""
    for matched, passage in groupby(words, lambda word: word.matched):
        run = list(passage)
        if matched or len(run) < 3 or run[-1].end - run[0].start >= _FASTEST_WORD_SECONDS * len(run):
            yield from run


def _fills_window(pieces: list[Piece], size: Size) -> bool:
    characters = len(pieces) + sum([len(piece.text) for piece in pieces])
    spanned_ms = pieces[-1].end_ms - pieces[0].start_ms
    return characters > _WINDOW_CUES * size.characters or spanned_ms > _WINDOW_CUES * MAX_CUE_MS
