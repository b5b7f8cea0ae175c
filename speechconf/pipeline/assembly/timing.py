"""Fits a model's word times to the sound.

A model marks a word with a frame or two somewhere within it, or in the silence just before. Between words that
run together that is all there is to go by, but next to a pause the waveform shows the edge itself.
"""

from functools import partial

import numpy as np

from speechconf.pipeline.activity import band_powers, sounds
from speechconf.pipeline.segmenter import Window
from speechconf.results import DeferredWords, Word, WordColumns

_REACH_SECONDS = 0.4
_SHORTEST_SECONDS = 0.06


def fitted_to_sound(words: WordColumns, window: Window) -> DeferredWords:
    powers = band_powers(window.samples) if window.powers is None else window.powers
    return DeferredWords(words, partial(_fitted, words, powers, *window.seconds))


def _fitted(words: WordColumns, powers: np.ndarray, earliest: float, latest: float) -> tuple[Word, ...]:
    if not words.texts or not (bursts := sounds(powers)):
        return tuple(map(Word, *words))
    onsets, offsets = (np.array(bursts) + earliest).T
    times = np.array([words.starts, words.ends]).T
    # Negative where the two are apart, so that the largest is the burst that a word shares most with or is nearest.
    overlaps = np.minimum(times[:, 1:], offsets) - np.maximum(times[:, :1], onsets)
    bests = overlaps.max(1, keepdims=True)
    own = overlaps >= np.minimum(bests, bests / 2)
    firsts, lasts = own.argmax(1), len(bursts) - 1 - own[:, ::-1].argmax(1)
    columns = (column.tolist() for column in (bests[:, 0], firsts, lasts, onsets[firsts], offsets[lasts]))

    spans: list[tuple[float, float]] = []
    taken = -1
    for start, end, best, first, last, onset, offset in zip(words.starts, words.ends, *columns, strict=True):
        if best >= -_REACH_SECONDS:
            opens_burst = first > taken and start - onset < _REACH_SECONDS
            start, end = onset if opens_burst else max(start, onset), min(offset, end + _REACH_SECONDS)
            taken = max(taken, last)
        if spans:  # Two words may have been drawn to one onset.
            start = max(start, spans[-1][0] + _SHORTEST_SECONDS)
        spans.append((start, max(end, start + _SHORTEST_SECONDS)))

    fitted: list[Word] = []
    for text, (start, end), confidence in reversed(list(zip(words.texts, spans, words.confidences, strict=True))):
        start = max(earliest, min(start, latest - _SHORTEST_SECONDS))
        fitted.append(Word(text, start, min(end, latest), confidence))
        latest = start
    return tuple(fitted[::-1])
