"""Beam search for the token-and-duration transducer."""

import math
from collections.abc import Sequence

import numpy as np

from speechconf.config import TdtConfig
from speechconf.search.beam import Beam, Candidates, Prefix, Ranking
from speechconf.search.tdt import Transducer, tdt_steps

# Nats for each of the greedy path's tokens that blanks pass over. It outweighs what a language model charges for one.
_SKIP_PENALTY = 1.0
# Durations in frames with their log-probabilities, likeliest first.
_Durations = list[tuple[int, float]]


class _Utterance:
    """An alignment's place is the frame that it reads next. The earliest go first, so all that meet are summed."""

    def __init__(
        self,
        frames: np.ndarray,
        beam: Beam,
        limits: np.ndarray,
        config: TdtConfig,
        start: tuple[np.ndarray, np.ndarray],
    ) -> None:
        self.frames, self.beam, self._config = frames, beam, config
        self._limits = [0.0, *limits.cumsum().tolist()]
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
                place = min(end, frame + max(1, step))
                beam.add(
                    prefix, place, log_prob + min(blank, self._limits[place] - self._limits[frame]) + step_log_prob
                )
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


def blank_limits(model: Transducer, config: TdtConfig, encoded: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each frame, the most that a blank may score for passing over it.

    On a poor line, speech has its probability spread over many texts, and silence has all of its own in one. A prefix
    that has skipped a word goes on with sure blanks, and outscores any of them. So a blank never scores more than the
    greedy path does on the same frames, and less where that path has a token.
    """
    limits = [np.zeros(len(frames)) for frames in encoded]
    for row, token, is_spoken in tdt_steps(model, config, encoded):
        frames = limits[row][token.start_frame : token.end_frame]
        frames += (math.log(token.confidence) - _SKIP_PENALTY * is_spoken) / len(frames)
    return limits


def tdt_beam(
    model: Transducer,
    config: TdtConfig,
    encoded: Sequence[np.ndarray],
    beams: Sequence[Beam],
    limits: Sequence[np.ndarray] | None = None,
) -> list[Ranking]:
    """Search each `(frames, width)` utterance. They share every call of the model, but do not affect each other.

    Without `blank_limits`, a text's score is its probability under the model.
    """
    zeros = np.zeros((1, 2 * config.layers, config.width), np.float32)
    (prediction,), (state,) = model.predict(np.array([config.vocabulary_size]), zeros)
    limits = limits or [np.zeros(len(frames)) for frames in encoded]
    active = [_Utterance(*each, config, (prediction, state)) for each in zip(encoded, beams, limits, strict=True)]
    while active := [utterance for utterance in active if utterance.due]:
        _predict(model, active)
        rows = [(u.frames[u.frame], u.predicted[prefix.key][0]) for u in active for prefix in u.due]
        token_scores, duration_scores = model.joint(*map(np.array, zip(*rows, strict=True)))
        first = 0
        for utterance in active:
            own, beam = slice(first, first := first + len(utterance.due)), utterance.beam
            utterance.step(
                beam.candidates(token_scores[own]),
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
