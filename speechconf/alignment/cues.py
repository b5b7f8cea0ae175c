"""Mends the times of subtitles, from those of their words."""

from collections.abc import Sequence
from itertools import islice

from speechconf.alignment.words import count_aligned
from speechconf.corpora.readers.record import Record
from speechconf.results import Transcript

# A cue stays on for reading at most this long after its last word.
_LINGER_SECONDS = 1.0
_LEAST_SECONDS = 0.05


def retimed(cues: Sequence[Record], written: Sequence[Sequence[str]], aligned: Transcript) -> list[Record]:
    """The cues with new times. `aligned` has the words of all of `written`, which has those of each cue.

    A cue with no word that was recognised, such as "[music]", moves as far as the cue before it, or else the next.
    """
    spans = [cue.span for cue in cues]
    rest = iter(aligned.words)
    words = [list(islice(rest, count_aligned(own))) for own in written]
    spoken = [(own[0].start, own[-1].end) if any(word.matched for word in own) else None for own in words]
    shift = next((new[0] - old[0] for old, new in zip(spans, spoken, strict=True) if new), 0.0)
    moved: list[tuple[float, float]] = []
    for (start, end), new in zip(spans, spoken, strict=True):
        shift = new[0] - start if new else shift
        moved.append((max(start + shift, moved[-1][0] if moved and not new else 0), end + shift))
    result, following = [], float("inf")
    for cue, (start, end), new in zip(reversed(cues), reversed(moved), reversed(spoken), strict=True):
        start = min(start, following)
        if new:
            end = max(new[1], min(end, new[1] + _LINGER_SECONDS, following, aligned.duration))
            following = start
        result.append(cue._replace(offset_seconds=start, duration_seconds=max(end - start, _LEAST_SECONDS)))
    return result[::-1]
