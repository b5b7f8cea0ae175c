"""One transcript from the channels or tracks of a recording, each of which is a speaker.

The channels are read and cut side by side, and their windows go through one `Transcription`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from speechconf.audio import Audio, blocks, probe
from speechconf.errors import AudioError, UsageError
from speechconf.pipeline.assembler import Decoding
from speechconf.pipeline.feeding import Feed, Feeder
from speechconf.pipeline.search import Search
from speechconf.pipeline.segmenter import NO_SAMPLES, Segmenter, Window
from speechconf.pipeline.settings import Settings
from speechconf.pipeline.speakers.echo import without_echo
from speechconf.pipeline.speakers.turns import checked_names
from speechconf.pipeline.transcription import AnyAssembler, Transcription
from speechconf.results import Segment, Transcript, Word, segments
from speechconf.results.breaks import SILENCE_SECONDS

if TYPE_CHECKING:
    from speechconf.pipeline.recognizer import Recognizer

type Track = int | Literal["all"] | None


def dialogue(
    recognizer: "Recognizer",
    audio: Audio,
    search: Search | None = None,
    *,
    names: Sequence[str] = (),
    track: Track = None,
    sample_rate: int | None = None,
) -> Iterator[Transcript]:
    """The parts of the dialogue as they are decoded. Segments stay whole, and come in the order of their starts."""
    for parts in dialogues(recognizer, [audio], search, names=names, track=track, sample_rate=sample_rate):
        yield from parts


def dialogues(
    recognizer: "Recognizer",
    audios: Iterable[Audio],
    search: Search | None = None,
    *,
    names: Sequence[str] = (),
    track: Track = None,
    sample_rate: int | None = None,
    total_seconds: float | None = None,
) -> Feeder[Transcript]:
    """As `Recognizer.stream` does, the parts of each recording."""
    check_dialogue(nbest=search.nbest if search else None)
    names = checked_names(names)
    if any("=" in name for name in names):
        raise UsageError("Channels have no labels. List the names in their order, as in Agent,Caller.")

    def feed(audio: Audio) -> Feed[Transcript]:
        channels = _Channels(recognizer.settings)

        def read() -> Iterator[np.ndarray]:
            # The header is read here, so that a bad file raises in its own parts.
            if hasattr(audio, "read"):
                raise UsageError("Each channel is read on its own, so give a path or an array, not an open file.")
            info = probe(audio, sample_rate=sample_rate, track=None if track == "all" else track)
            if track == "all":
                sides = [blocks(audio, sample_rate=sample_rate, track=one + 1) for one in range(info.tracks)]
            else:
                sides = [blocks(audio, sample_rate=sample_rate, channel=c, track=track) for c in range(info.channels)]
            if 0 < len(names) < len(sides):
                kind, name = "tracks" if track == "all" else "channels", audio if sides[0].is_file else "The audio"
                raise AudioError(f"{name} has {len(sides)} {kind}, and fewer speakers are named. Name each.")
            for name in channel_names(len(sides), names):
                channels.add(name, recognizer.assembler(search))
            yield from without_echo(_side_by_side(sides))

        return Feed(read(), Transcription(channels, recognizer.scheduler, channels))

    return Feeder(recognizer.scheduler, map(feed, audios), total_seconds)


def check_dialogue(speakers: object = None, one_channel: bool = False, nbest: int | None = None) -> None:
    """Refuse the options that a dialogue would ignore."""
    if speakers not in (None, "channels"):
        raise UsageError("Each track is a speaker already. Leave out the RTTM, or pick one track.")
    if one_channel:
        raise UsageError("A dialogue takes all channels together. Leave out the speakers, or the choice of channels.")
    if nbest:
        raise UsageError("A dialogue has no n-best list. Transcribe each channel on its own for one.")


def channel_names(count: int, names: Sequence[str] = ()) -> tuple[str, ...]:
    return tuple(names[index] if index < len(names) else f"Speaker {index + 1}" for index in range(count))


def _side_by_side(sides: Sequence[Iterator[np.ndarray]]) -> Iterator[np.ndarray]:
    """Blocks of `(samples, channels)`. A track that ends early goes on in silence."""
    held = [NO_SAMPLES] * len(sides)
    while True:
        held = [own if len(own) else next(side, NO_SAMPLES) for own, side in zip(held, sides, strict=True)]
        if not (count := min(filter(None, map(len, held)), default=0)):
            return
        yield np.stack([own[:count] if len(own) else np.zeros(count, np.float32) for own in held], axis=1)
        held = [own[count:] for own in held]


@dataclass(frozen=True, slots=True)
class _GroupEnd(Window):
    """The window without samples that ends each group, which here says whose the group is."""

    side: int = 0
    is_last: bool = False


@dataclass(slots=True)
class _Side:
    name: str
    segmenter: Segmenter
    assembler: AnyAssembler[Transcript]
    words: list[Word]
    """Those that wait for the other sides."""
    settled_seconds: float = 0.0
    """No word that is still to come starts before this."""
    word_count: int = 0
    language: str | None = None


class _Channels:
    """The segmenter and the assembler of a recording with several speakers."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._duration = settings, 0.0
        self._sides: list[_Side] = []

    def add(self, name: str, assembler: AnyAssembler[Transcript]) -> None:
        self._sides.append(_Side(name, Segmenter(self._settings), assembler, []))

    def push(self, samples: np.ndarray) -> list[Window]:
        return _labelled([side.segmenter.push(samples[:, index]) for index, side in enumerate(self._sides)], False)

    def finish(self) -> list[Window]:
        return _labelled([side.segmenter.finish() for side in self._sides], True)

    def decode(self, windows: Sequence[Window]) -> Decoding[Any]:
        return self._sides[cast(_GroupEnd, windows[-1]).side].assembler.decode(windows)

    def settle(self, windows: Sequence[Window], decoded: Any, /, is_last: bool) -> list[Transcript]:
        end = cast(_GroupEnd, windows[-1])
        side = self._sides[end.side]
        for part in side.assembler.settle(windows, decoded, end.is_last):
            side.words += [replace(word, speaker=side.name) for word in part.words]
            side.word_count += len(part.words)
            side.language, self._duration = part.language, max(self._duration, part.duration)
            # The seams keep back the words at the end of a window.
            side.settled_seconds = part.duration - self._settings.latest_cut_seconds
        if end.is_last:
            side.settled_seconds = float("inf")
        words = tuple(word for segment in self._take_segments() for word in segment.words)
        return [Transcript(words, self._duration, language=max(self._sides, key=lambda s: s.word_count).language)]

    def _take_segments(self) -> list[Segment]:
        """The whole ones before which no other can still start."""
        waiting = [list(segments(side.words)) for side in self._sides]
        limit = min(
            own[-1].start if own and own[-1].end + SILENCE_SECONDS > side.settled_seconds else side.settled_seconds
            for side, own in zip(self._sides, waiting, strict=True)
        )
        limit, taken = min(limit, *(side.settled_seconds for side in self._sides)), []
        for side, own in zip(self._sides, waiting, strict=True):
            taken += (ready := [segment for segment in own if segment.start < limit])
            del side.words[: sum(len(segment.words) for segment in ready)]
        return sorted(taken, key=lambda segment: segment.start)


def _labelled(by_side: Sequence[Sequence[Window]], is_last: bool) -> list[Window]:
    return [
        window if len(window.samples) else _GroupEnd(window.start, NO_SAMPLES, side=side, is_last=is_last)
        for side, windows in enumerate(by_side)
        for window in windows
    ]
