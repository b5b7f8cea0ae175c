"""Transcribes audio as it comes: each step decodes the open stretch again, and settles the words that hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.audio.live import Converter
from speechconf.errors import UsageError
from speechconf.pipeline import activity
from speechconf.pipeline.assembler import Assembler, Decoding
from speechconf.pipeline.scheduler import Scheduler
from speechconf.pipeline.search import Search
from speechconf.pipeline.segmenter import NO_SAMPLES, Window, without_digital_silence
from speechconf.pipeline.settings import Settings
from speechconf.pipeline.transcription import Backlog, Transcription
from speechconf.results import Hypothesis, Transcript, Word
from speechconf.search.languages import Language
from speechconf.store import StoredModel
from speechconf.text.normalize import normalize_text


@dataclass(frozen=True, slots=True)
class Update:
    """`final` are the words that a call has settled, which never change. `partial` are all later ones, which may."""

    final: tuple[Word, ...] = ()
    partial: tuple[Word, ...] = ()


class _Agreement:
    """Takes the place of `Seams`. A word is settled once two steps in a row agree on it, or once it is old."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.context: list[Word] = []
        """The last settled words."""
        self.open: Sequence[Word] = ()
        self.settled_until = 0.0
        self.now = 0.0
        """The audio that has come. A window ends sooner where digital silence was cut from it."""

    def join(self, window: Window, hypotheses: Sequence[Hypothesis]) -> list[Transcript]:
        start, now = window.seconds[0], self.now
        words = self._unsettled(hypotheses[0].words) if hypotheses else list(self.open)
        if window.cut[1]:
            count = self._count_settled(words, now)
        else:  # The speech is over, and a blank last attempt must not cost its end.
            words += [word for word in self.open if not words or word.start >= words[-1].end]
            count = len(words)
        final, self.open = words[:count], words[count:]
        self.context = [word for word in (*self.context, *final) if word.end > start] or self.context[-1:]
        self.settled_until = max(self.settled_until, now - self._settings.live_open_seconds, *(w.end for w in final))
        return [Transcript(tuple(final), now)]

    def _count_settled(self, words: Sequence[Word], now: float) -> int:
        agreed = _common_start(words, self.open)
        ages = [now - word.end for word in words]
        sure = sum(age >= self._settings.live_wait_seconds for age in ages[:agreed])
        return max(sure, sum(age >= self._settings.live_deadline_seconds for age in ages))

    def _unsettled(self, words: Sequence[Word]) -> list[Word]:
        """Those after the last settled word, which this step may have timed differently."""
        rest = [word for word in words if word.start + word.end > 2 * self.settled_until]
        if not self.context:
            return rest
        last, reach = self.context[-1], self._settings.same_word_seconds
        # The longer the run of settled words that leads up to a word, the further its time may be off.
        runs = [_common_start(words[index::-1], self.context[:-4:-1]) for index in range(len(words))]
        offsets = [abs(word.start - last.start) for word in words]
        twins = [(-run, offsets[i], i) for i, run in enumerate(runs) if run and offsets[i] < reach * (run + 1)]
        if twins and last.end == self.settled_until:
            rest = list(words[min(twins)[2] + 1 :])
        rest = [replace(word, start=max(word.start, last.end), end=max(word.end, last.end)) for word in rest]
        if rest and last.text.endswith((".", "?", "!")):  # This step may have seen no end of a sentence there.
            rest[0] = replace(rest[0], text=rest[0].text[0].upper() + rest[0].text[1:])
        return rest


def _common_start(a: Sequence[Word], b: Sequence[Word]) -> int:
    same = (normalize_text(one.text) == normalize_text(other.text) for one, other in zip(a, b, strict=False))
    return sum(takewhile(bool, same))


class _Steps:
    """Takes the place of `Segmenter`. Once a step of audio has come, it gives the open stretch with some context."""

    def __init__(self, agreement: _Agreement, settings: Settings) -> None:
        self._agreement, self._settings = agreement, settings
        self._samples, self._start, self._decoded_until = NO_SAMPLES, 0, 0

    def push(self, samples: np.ndarray) -> list[Window]:
        settings = self._settings
        self._samples = np.concatenate([self._samples, samples])
        end = self._start + len(self._samples)
        self._agreement.now = end / SAMPLE_RATE
        if (new := end - self._decoded_until) < settings.live_step_seconds * SAMPLE_RATE:
            return []
        self._decoded_until = end
        recent = self._samples[-new - round(settings.steady_seconds * SAMPLE_RATE) :]
        recent = recent[len(recent) % activity.FRAME_SAMPLES :]  # Part of a frame would look like a fall in level.
        if not activity.silent(activity.band_levels(recent), settings).all():
            return [self._window(is_open=True)]
        window = self._window(is_open=False) if self._agreement.open else Window(end, NO_SAMPLES)
        self._drop_before(end - round(settings.steady_seconds * SAMPLE_RATE))
        return [window]

    def finish(self) -> list[Window]:
        end = self._start + len(self._samples)
        has_news = end > self._decoded_until and not activity.silent(activity.band_levels(self._samples)).all()
        return [self._window(is_open=False)] * (has_news or bool(self._agreement.open)) + [Window(end, NO_SAMPLES)]

    def _window(self, is_open: bool) -> Window:
        wanted = self._agreement.settled_until - self._settings.live_context_seconds
        starts = [word.start for word in self._agreement.context if wanted - 1 < word.start <= wanted]
        self._drop_before(round(max(starts, default=wanted) * SAMPLE_RATE))
        samples, skipped = without_digital_silence(self._samples, self._settings)
        if len(samples) < SAMPLE_RATE // 20:
            return Window(self._start + len(self._samples), NO_SAMPLES)
        # Between zeros, since a window that starts or ends in mid-speech often gives nothing, or made-up words.
        is_cut = any(word.start * SAMPLE_RATE < self._start for word in self._agreement.context[:1])
        return Window(self._start + skipped, samples, cut=(is_cut, is_open), padding=1)

    def _drop_before(self, sample: int) -> None:
        if sample > self._start:
            self._samples, self._start = self._samples[sample - self._start :], sample


class _LiveAssembler(Assembler):
    def __init__(self, model: StoredModel, search: Search, languages: Sequence[Language], settings: Settings) -> None:
        super().__init__(model, search, languages, replace(settings, language_memory=settings.live_language_memory))
        self.seams = self.agreement = _Agreement(settings)
        self._attempts, self._retried_at = settings.attempts, 0.0

    def decode(self, windows: Sequence[Window]) -> Decoding[list[list[Hypothesis]]]:
        """The next step is itself a retry, so gaps get their own only when nothing has been settled for long."""
        now, settled = self.agreement.now, self.agreement.settled_until
        is_due = not windows[0].cut[1] or now - max(settled, self._retried_at) > self.settings.live_retry_seconds
        self._retried_at = now if is_due else self._retried_at
        self.settings = replace(self.settings, attempts=self._attempts if is_due else 1)
        return super().decode(windows)

    def settle(self, windows: Sequence[Window], decoded: list[list[Hypothesis]], is_last: bool) -> list[Transcript]:
        last_end = self.agreement.context[-1].end if self.agreement.context else math.inf
        is_pause = self.agreement.now - last_end > self.settings.live_deadline_seconds
        return super().settle(windows, decoded, is_last or is_pause or not windows[-1].cut[1])


class LiveTranscription(Transcription[Transcript]):
    """What `Recognizer.start` returns. One thread at a time may call it."""

    def __init__(
        self,
        model: StoredModel,
        scheduler: Scheduler,
        search: Search,
        languages: Sequence[Language],
        settings: Settings,
        sample_rate: int,
    ) -> None:
        self._words = _LiveAssembler(model, search, languages, settings)
        super().__init__(_Steps(self._words.agreement, settings), scheduler, self._words)
        self._converter, self._longest_step = (
            Converter(sample_rate),
            round(settings.live_longest_step_seconds * SAMPLE_RATE),
        )
        self._backlog = Backlog(scheduler.engine.batch_samples, scheduler.engine.workers)
        self._settled: list[Word] = []
        self.duration, self.language = 0.0, search.language.code if search.language else None

    def feed(self, samples: np.ndarray) -> Update:
        """Take any number of samples, as `(time,)` or `(time, channels)`, and decode what they make due.

        A caller that has fallen behind gives all that it has, which is decoded in longer steps at less cost.
        """
        if self.has_ended:
            raise UsageError("This transcription has finished. Call start for a new one.")
        before, mono = len(self._settled), self._converter.convert(samples)
        for step in np.array_split(mono, max(1, math.ceil(len(mono) / self._longest_step))):
            self.push(step)
            self._decode()
        return Update(tuple(self._settled[before:]), (*self._words.held_words, *self._words.agreement.open))

    def finish(self) -> Update:
        """Settle the rest."""
        before = len(self._settled)
        if not self.has_ended:
            self.push(self._converter.rest())
            self._decode()
            self.end()
            self._decode()
        return Update(tuple(self._settled[before:]))

    @property
    def transcript(self) -> Transcript:
        """All that is settled."""
        return Transcript(tuple(self._settled), self.duration, language=self.language)

    def _decode(self) -> None:
        if self.unsubmitted:
            self.submit(self._scheduler.priority_of_call([len(w.samples) for w in self.unsubmitted]), self._backlog)
        while self.is_waiting:
            with self._backlog.changed:
                self._backlog.changed.wait_for(lambda: self.is_ready)
            for part in self.settled():
                self._settled += part.words
                self.duration, self.language = max(self.duration, part.duration), part.language
