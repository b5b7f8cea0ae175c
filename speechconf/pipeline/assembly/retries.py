"""Decodes again wherever a window holds sound but no words.

Given a window in which the speaker, the room or the level changes, a model often transcribes one part and stays
blank for the rest, though it decodes that part well by itself.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import product

from speechconf.pipeline import activity
from speechconf.pipeline.segmenter import Window
from speechconf.pipeline.settings import Settings
from speechconf.results import Hypothesis, Word, WordColumns, columns

# Yields windows to decode, is sent the hypotheses of each, best first, and returns its result.
type Attempts[Result] = Generator[Sequence[Window], list[list[Hypothesis]], Result]


def retry_gaps(windows: Sequence[Window], settings: Settings, attempt: int = 1) -> Attempts[list[list[Hypothesis]]]:
    """The hypotheses for each window."""
    decoded = yield windows
    if attempt == settings.attempts:
        return decoded
    gaps = [(row, gap) for row, one in enumerate(windows) for gap in _gaps(one, decoded[row][0].as_given, settings)]
    retried = (yield from retry_gaps([gap for _, gap in gaps], settings, attempt + 1)) if gaps else []
    for (row, gap), found in zip(gaps, retried, strict=True):
        if _merged(decoded[row][0].words, found[0].words, gap, settings) is not decoded[row][0].words:
            decoded[row] = [
                Hypothesis(_merged(old.words, new.words, gap, settings), old.score + new.score)
                for old, new in [*product(decoded[row], found[:1]), *product(decoded[row][:1], found[1:])]
            ]
    return decoded


def without_tones(words: Sequence[Word], window: Window, settings: Settings) -> Sequence[Word]:
    """Given ringing, dialling or an alarm with no speech beside it, a model makes up words."""
    if max(columns(words).confidences, default=0) >= settings.sure_confidence and not window.is_retry:
        return words

    def is_tone(word: Word) -> bool:
        (first, last), is_blip = window.seconds, word.end - word.start < settings.closure_seconds
        reach = settings.tone_reach_seconds * is_blip
        sound = window.part(max(first, word.start - reach), min(last, word.end + reach))
        return activity.tone_share(sound.samples) >= settings.tone_share

    return tuple(word for word in words if not is_tone(word))


def _gaps(window: Window, words: Sequence[Word], settings: Settings) -> Iterator[Window]:
    """The stretches between the window's sure words that hold enough sound to be speech."""
    # The model's rough times clear most windows, whose words then need not be made.
    if not _between_sure(window, columns(words), settings.blank_gap_seconds - settings.rough_time_seconds, settings):
        return
    for start, end in _between_sure(window, columns(tuple(words)), settings.blank_gap_seconds, settings):
        if end - start < settings.doubtful_gap_seconds and any(start <= word.start < end for word in words):
            continue
        gap = window.part(start, end)
        bursts = activity.sounds(activity.band_powers(gap.samples), settings)
        if sum(offset - onset for onset, offset in bursts) >= settings.gap_sound_seconds:
            has_sure = any(word.confidence >= settings.sure_confidence for word in words)
            yield from [gap] if has_sure else _other_views(gap, bool(window.padding), settings)


def _between_sure(window: Window, words: WordColumns, least: float, settings: Settings) -> list[tuple[float, float]]:
    """The stretches of at least that many seconds."""
    (reached, last), gaps = window.seconds, []
    for start, end, confidence in zip(words.starts, words.ends, words.confidences, strict=True):
        if confidence >= settings.sure_confidence:
            if start - reached >= least:
                gaps.append((reached, start))
            reached = end
    return gaps + [(reached, last)] * (last - reached >= least)


def _other_views(whole: Window, was_padded: bool, settings: Settings) -> Iterator[Window]:
    """A window that gave no sure word would give the same again. Between zeros or in halves, it often does not."""
    start, end = whole.seconds
    if was_padded and not whole.bias:
        return
    if not was_padded:
        yield replace(whole, padding=1)
    if end - start > 2 * settings.doubtful_gap_seconds:
        levels = activity.band_levels(whole.samples)
        quarter = levels.shape[1] // 4
        middle = start + (quarter + activity.best_cut(levels[:, quarter:-quarter], settings)[0]) / activity.frames(1)
        yield from (whole.part(start, middle), whole.part(middle, end))


def _merged(words: Sequence[Word], found: Sequence[Word], gap: Window, settings: Settings) -> Sequence[Word]:
    """`words`, with those in the gap replaced by `found` if that is clearly better."""
    start, end = gap.seconds
    before = [word for word in words if word.end <= start + 1e-3]
    after = [word for word in words[len(before) :] if word.start >= end - 1e-3]
    doubtful = words[len(before) : len(words) - len(after)]
    total = sum(word.confidence for word in found)
    gains = total - sum(word.confidence for word in doubtful) > settings.least_gain
    return (*before, *found, *after) if gains and total >= settings.least_confidence * len(found) else words
