"""Fits a model's word times to the sound.

A model marks a word with a frame or two somewhere within it, or in the silence just before. Between words that
run together that is all there is to go by, but next to a pause the waveform shows the edge itself.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from speechconf.inference.activity import sounds
from speechconf.inference.windows import Window
from speechconf.results import Word

_REACH_SECONDS = 0.4


def fitted_to_sound(words: Sequence[Word], window: Window) -> list[Word]:
    if not words or not (bursts := sounds(window.samples)):
        return list(words)
    earliest, latest = window.seconds
    onsets, offsets = (np.array(bursts) + earliest).T
    times = np.array([(word.start, word.end) for word in words])
    # Negative where the two are apart, so that the largest is the burst that a word shares most with or is nearest.
    overlaps = np.minimum(times[:, 1:], offsets) - np.maximum(times[:, :1], onsets)

    spans, taken = [], -1
    for word, overlap in zip(words, overlaps.tolist(), strict=True):
        if (best := max(overlap)) < -_REACH_SECONDS:
            spans.append((word.start, word.end))
            continue
        own = [index for index, seconds in enumerate(overlap) if seconds >= min(best, best / 2)]
        onset, offset = float(onsets[own[0]]), float(offsets[own[-1]])
        opens_burst = own[0] > taken and word.start - onset < _REACH_SECONDS
        spans.append((onset if opens_burst else max(word.start, onset), min(offset, word.end + _REACH_SECONDS)))
        taken = max(taken, own[-1])

    fitted: list[Word] = []
    for word, (start, end) in zip(reversed(words), reversed(spans), strict=True):
        # Two words may have been drawn to one onset, or a late one past the end of its burst.
        start = start if start < latest else min(word.start, latest)
        fitted.append(replace(word, start=start, end=min(end if end > start else word.end, latest)))
        latest = start
    return fitted[::-1]
