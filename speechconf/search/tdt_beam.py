"""Beam search for the token-and-duration transducer."""

import math
from collections.abc import Sequence

import numpy as np

from speechconf.config import TdtConfig
from speechconf.search.beam import Beam, Candidates, Prefix, Ranking, likely_tokens
from speechconf.search.tdt import Transducer

# Durations in frames with their log-probabilities, likeliest first.
_Durations = list[tuple[int, float]]


class _Utterance:
    """An alignment's place is the frame that it reads next. The earliest go first, so all that meet are summed."""

    def __init__(self, frames: np.ndarray, beam: Beam, config: TdtConfig, start: tuple[np.ndarray, np.ndarray]) -> None:
        self.frames, self.beam, self._config = frames, beam, config
        self.predicted = {beam.root.key: start}
        """The prediction network's output and state for each prefix in the beam."""
        self.frame = self._steps_here = 0
        self.due = [beam.root]

    def step(self, candidates: Sequence[Candidates], blanks: Sequence[float], durations: Sequence[_Durations]) -> None:
        """Move the prefixes that are `due`, given the joint's output for each."""
        beam, frame, end = self.beam, self.frame, len(self.frames)
        self._steps_here += 1
        least = int(self._steps_here >= self._config.max_tokens_per_frame)
        log_probs = [beam.entries[prefix.key][1].pop(frame) for prefix in self.due]
        for prefix, log_prob, blank, steps in zip(self.due, log_probs, blanks, durations, strict=True):
            for step, step_log_prob in steps:
                beam.add(prefix, min(end, frame + max(1, step)), log_prob + blank + step_log_prob)
        for prefix, log_prob, tokens, steps in zip(self.due, log_probs, candidates, durations, strict=True):
            for child, child_log_prob in beam.extensions(
                prefix, log_prob, tokens, (frame, frame + max(1, steps[0][0]))
            ):
                for step, step_log_prob in steps:
                    beam.add(child, min(end, frame + max(least, step)), child_log_prob + step_log_prob)
        beam.prune()
        self.frame = min(min(paths) for _, paths in beam.entries.values())
        self._steps_here *= self.frame == frame
        self.due = [prefix for prefix, paths in beam.entries.values() if self.frame in paths and self.frame < end]


def tdt_beam(
    model: Transducer, config: TdtConfig, encoded: Sequence[np.ndarray], beams: Sequence[Beam]
) -> list[Ranking]:
    """Search each `(frames, width)` utterance. They share every call of the model, but do not affect each other."""
    zeros = np.zeros((1, 2 * config.layers, config.width), np.float32)
    (prediction,), (state,) = model.predict(np.array([config.vocabulary_size]), zeros)
    active = [_Utterance(*pair, config, (prediction, state)) for pair in zip(encoded, beams, strict=True)]
    while active := [utterance for utterance in active if utterance.due]:
        _predict(model, active)
        rows = [(u.frames[u.frame], u.predicted[prefix.key][0]) for u in active for prefix in u.due]
        token_scores, duration_scores = model.joint(*map(np.array, zip(*rows, strict=True)))
        first = 0
        for utterance in active:
            own, beam = slice(first, first := first + len(utterance.due)), utterance.beam
            utterance.step(
                likely_tokens(token_scores[own], beam.depth, beam.width),
                token_scores[own, -1].tolist(),
                [_likely_durations(config.durations, row, beam.width) for row in duration_scores[own].tolist()],
            )
    return [beam.ranking() for beam in beams]


def _predict(model: Transducer, utterances: Sequence[_Utterance]) -> None:
    """Step the prediction network for the prefixes that are new, and forget those that have left their beam."""
    new: list[tuple[_Utterance, Prefix]] = []
    states = []
    for utterance in utterances:
        known, entries = utterance.predicted, utterance.beam.entries
        for key, (prefix, _) in entries.items():
            if key not in known and prefix.parent:
                new.append((utterance, prefix))
                states.append(known[prefix.parent.key][1])
        utterance.predicted = {key: known[key] for key in entries if key in known}
    if new:
        outputs = model.predict(np.array([prefix.tail[-1] for _, prefix in new]), np.array(states))
        for (utterance, prefix), prediction, state in zip(new, *outputs, strict=True):
            utterance.predicted[prefix.key] = prediction, state


def _likely_durations(durations: Sequence[int], log_probs: list[float], width: int) -> _Durations:
    """Each costs a call of the joint, and most lead to one text. Up to a width of 8, the best stands for all."""
    floor = max(log_probs) - max(0.0, 2 * math.log2(width) - 6)
    kept = sorted((pair for pair in zip(durations, log_probs, strict=True) if pair[1] >= floor), key=lambda p: -p[1])
    share = math.log(sum(math.exp(log_prob) for _, log_prob in kept))
    return [(duration, log_prob - share) for duration, log_prob in kept]
