"""A corpus made ready for training: a few flat arrays, so that millions of utterances take little memory."""

import hashlib
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from speechconf.audio import SAMPLE_RATE, Excerpt, Member, decoded_seconds, probe
from speechconf.corpora import Utterance
from speechconf.errors import AudioError
from speechconf.system.prefetch import prefetch
from speechconf.training.data.exclusions import Exclusions, duration
from speechconf.training.data.fingerprints import fingerprint, selection
from speechconf.training.objectives.protocol import Objective

_CHUNK_UTTERANCES = 2048


class TrainingSet:
    def __init__(
        self, utterances: Iterable[Utterance], objective: Objective, max_seconds: float, fastest: float
    ) -> None:
        """Take the utterances of up to `max_seconds` whose targets fit their audio when it is `fastest` as fast."""
        self.left_out = Exclusions()
        self._paths, self._path_ends = bytearray(), array("q", [0])
        self._tokens, self._token_ends = array(np.min_scalar_type(objective.outputs).char), array("q", [0])
        self._spans, self.may_end_early = array("d"), bytearray()
        self._selections: dict[int, tuple[Member | None, int | None]] = {}
        samples, needed = array("i"), array("i")
        timed = _timed(utterances, max_seconds, self.left_out)
        chunks = batched(timed, _CHUNK_UTTERANCES)
        # One chunk is tokenised, outside the GIL, while the next is read.
        for future in prefetch(lambda chunk: (chunk, objective.targets([u for u, _ in chunk])), chunks, threads=1):
            for (utterance, count), target in zip(*future.result(), strict=True):
                if target.fault:
                    self.left_out.add(utterance, *target.fault)
                elif count < (least := int(target.min_samples * fastest) + 1):
                    seconds = f"{least / SAMPLE_RATE:.2f} s at speed {fastest:g}, and have {count / SAMPLE_RATE:.2f}"
                    detail = f"{len(target.ids)} tokens need {seconds}"
                    self.left_out.add(utterance, "too short for the text", detail)
                else:
                    self._append(utterance.audio, target.ids)
                    self.may_end_early.append(utterance.may_end_early and bool(utterance.duration_seconds))
                    samples.append(count)
                    needed.append(least)
        self.samples, self.min_samples = np.asarray(samples), np.asarray(needed)
        self.target_lengths = np.diff(self._token_ends)

    def _append(self, audio: Excerpt, ids: list[int]) -> None:
        if selection(audio):
            self._selections[len(self._path_ends) - 1] = audio.member, audio.channel
        self._paths += os.fsencode(audio.path)
        self._path_ends.append(len(self._paths))
        self._spans.extend((audio.offset_seconds, audio.duration_seconds or 0))
        self._tokens.fromlist(ids)
        self._token_ends.append(len(self._tokens))

    def __len__(self) -> int:
        return len(self.samples)

    def summary(self) -> str:
        return f"{len(self):,} utterances ({duration(self.samples.sum() / SAMPLE_RATE)})"

    def audio(self, index: int) -> Excerpt:
        path = os.fsdecode(bytes(self._paths[self._path_ends[index] : self._path_ends[index + 1]]))
        member, channel = self._selections.get(index, (None, None))
        return Excerpt(Path(path), self._spans[2 * index], self._spans[2 * index + 1] or None, member, channel)

    def target(self, index: int) -> Sequence[int]:
        return self._tokens[self._token_ends[index] : self._token_ends[index + 1]]

    def fingerprint(self) -> str:
        """Differs with the lengths, the targets or their order, but not when a corpus is moved."""
        digest = hashlib.sha256(self.samples.data)
        digest.update(self._token_ends)
        digest.update(self._tokens)
        return digest.hexdigest()

    def selections_fingerprint(self) -> str:
        """Of the members and channels. It is apart because the first release's checkpoints have only the other."""
        return fingerprint((index, selection(self.audio(index))) for index in self._selections)


def _timed(
    utterances: Iterable[Utterance], max_seconds: float, left_out: Exclusions
) -> Iterator[tuple[Utterance, int]]:
    """Each utterance with its samples. A file is opened only where the corpus does not state its duration."""
    for utterance in utterances:
        try:
            seconds = utterance.duration_seconds or seconds_of(utterance.audio)
        except AudioError as error:
            left_out.add(utterance, "unreadable", str(error))
            continue
        if seconds > max_seconds:
            left_out.add(utterance, "longer than data.max_seconds", f"{seconds:.1f} s")
        else:
            yield utterance, round(seconds * SAMPLE_RATE)


def seconds_of(audio: Excerpt) -> float:
    """By the header, if that tells."""
    return decoded_seconds(audio) if (seconds := probe(audio).duration_seconds) is None else seconds
