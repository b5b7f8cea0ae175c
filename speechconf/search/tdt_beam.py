"""Beam search for a transducer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from speechconf.config import TdtConfig
from speechconf.search.beam import Beam, Prefix, Ranking
from speechconf.search.tdt import Transducer, tdt_advance

# Nats for each of the greedy path's tokens that blanks pass over. It outweighs what a language model charges for one.
_SKIP_PENALTY = 1.0
# The prediction network's output and state, by the key of a prefix.
_Predicted = dict[int, tuple[np.ndarray, np.ndarray]]


class _Greedy:
    """The greedy path, which sets the most that a blank may score for passing over each frame.

    On a poor line, speech has its probability spread over many texts, and silence has all of its own in one. A prefix
    that has skipped a word goes on with sure blanks, and outscores any of them. So a blank never scores more than the
    greedy path does on the same frames, and less where that path has a token.
    """

    def __init__(self, frames: np.ndarray, root: Prefix, config: TdtConfig, predicted: _Predicted) -> None:
        self.frames, self.prefix, self._config, self.predicted = frames, root, config, predicted
        self.frame = self._emitted_here = 0
        self.limits = np.zeros(len(frames))

    def due(self) -> list[Prefix]:
        return [self.prefix] if self.frame < len(self.frames) else []

    def step(self, due: Sequence[Prefix], tokens: np.ndarray, durations: np.ndarray) -> None:
        token, duration = int(tokens.argmax()), self._config.durations[durations.argmax()]
        is_spoken = np.bool(token != self._config.vocabulary_size)
        limits = self.limits[self.frame :][: duration or 1]
        limits += (tokens[0, token] - _SKIP_PENALTY * is_spoken) / len(limits)
        if is_spoken:  # With the key that the beam would give it, so that the two share predictions.
            self.prefix = replace(due[0], parent=due[0], key=hash((due[0].key, token)), tail=(token,))
        step, self._emitted_here = tdt_advance(self._config, is_spoken, duration, self._emitted_here)
        self.frame += int(step)


class _Search:
    """An alignment's place is the frame that it reads next. The earliest go first, so all that meet are summed."""

    def __init__(self, greedy: _Greedy, beam: Beam, config: TdtConfig) -> None:
        self.frames, self.predicted = greedy.frames, greedy.predicted
        self._greedy, self._beam, self._config = greedy, beam, config
        self._reach = max(1, *config.durations)
        self.frame = self._steps_here = 0

    def due(self) -> list[Prefix]:
        """None while the greedy path has yet to pass the frames within reach."""
        frame, end = self.frame, len(self.frames)
        if frame == end or self._greedy.frame < min(end, frame + self._reach):
            return []
        return [prefix for prefix, paths in self._beam.entries.values() if frame in paths]

    def step(self, due: Sequence[Prefix], tokens: np.ndarray, durations: np.ndarray) -> None:
        """Move the prefixes that are `due`, given the joint's output for each."""
        beam, frame, end = self._beam, self.frame, len(self.frames)
        self._steps_here += 1
        least = int(self._steps_here >= self._config.max_tokens_per_frame)
        limits = [0.0, *accumulate(self._greedy.limits[frame : frame + self._reach].tolist())]
        log_probs = [beam.entries[prefix.key][1].pop(frame) for prefix in due]
        rows = list(zip(due, log_probs, self._likely_durations(durations), tokens[:, -1].tolist(), strict=True))
        for prefix, log_prob, steps, blank in rows:
            for step, step_log_prob in steps:
                place = min(end, frame + (step or 1))
                score = log_prob + min(blank, limits[place - frame]) + step_log_prob
                if step == steps[0][0] or beam.admits(prefix, score):
                    beam.add(prefix, place, score)
        for row, candidates in beam.candidates_after(due, log_probs, tokens):
            prefix, log_prob, steps, _ = rows[row]
            for child, score in beam.extensions(prefix, log_prob, candidates, (frame, frame + (steps[0][0] or 1))):
                beam.count(child, score)
                for step, step_log_prob in steps:
                    if step != steps[0][0] and not beam.admits(child, score + step_log_prob):
                        break
                    beam.add(child, min(end, frame + (step or least)), score + step_log_prob)
        beam.prune()
        self.frame = min(min(paths) for _, paths in beam.entries.values())
        self._steps_here *= self.frame == frame
        if len(self.predicted) > 4 * beam.width:
            live = [self._greedy.prefix, *(prefix for prefix, _ in beam.entries.values())]
            for key in self.predicted.keys() - {link.key for last in live for link in (last, last.parent) if link}:
                del self.predicted[key]

    def _likely_durations(self, log_probs: np.ndarray) -> list[list[tuple[int, float]]]:
        """Likeliest first. Each costs a call of the joint, and most lead to one text.

        Up to a width of 8, the best stands for all.
        """
        durations, order = np.array(self._config.durations), np.argsort(-log_probs, kind="stable")
        log_probs = -np.sort(-log_probs).astype(float)
        kept = log_probs >= log_probs[:, :1] - max(0.0, 2 * math.log2(self._beam.width) - 6)
        log_probs -= np.log((np.exp(log_probs) * kept).sum(1, keepdims=True))
        rows = zip(durations[order].tolist(), log_probs.tolist(), kept.sum(1).tolist(), strict=True)
        return [list(zip(steps[:count], scores, strict=False)) for steps, scores, count in rows]


def tdt_beam(
    model: Transducer,
    config: TdtConfig,
    encoded: Sequence[np.ndarray],
    beams: Sequence[Beam],
    limit_blanks: bool = True,
) -> list[Ranking]:
    """Search each `(frames, width)` utterance. They share every call of the model, but do not affect each other.

    Without `limit_blanks`, a text's score is its probability under the model.
    """
    zeros = np.zeros((1, 2 * config.layers, config.width), np.float32)
    (prediction,), (state,) = model.predict(np.array([config.vocabulary_size]), zeros)
    walks: list[_Greedy | _Search] = []
    for frames, beam in zip(encoded, beams, strict=True):
        greedy = _Greedy(frames, beam.root, config, {beam.root.key: (prediction, state)})
        greedy.frame = 0 if limit_blanks else len(frames)
        walks += greedy, _Search(greedy, beam, config)
    while active := [(walk, due) for walk in walks if (due := walk.due())]:
        _predict(model, [(walk.predicted, prefix) for walk, due in active for prefix in due])
        rows = [(walk.frames[walk.frame], walk.predicted[prefix.key][0]) for walk, due in active for prefix in due]
        tokens, durations = model.joint(*map(np.array, zip(*rows, strict=True)))
        first = 0
        for walk, due in active:
            own = slice(first, first := first + len(due))
            walk.step(due, tokens[own], durations[own])
    return [beam.ranking() for beam in beams]


def _predict(model: Transducer, prefixes: Sequence[tuple[_Predicted, Prefix]]) -> None:
    """Step the prediction network for those that are new. Many leave their beam before they are due."""
    if new := [
        (known, prefix, prefix.parent) for known, prefix in prefixes if prefix.key not in known and prefix.parent
    ]:
        tokens, states = zip(*((prefix.tail[-1], known[parent.key][1]) for known, prefix, parent in new), strict=True)
        for (known, prefix, _), *outputs in zip(new, *model.predict(np.array(tokens), np.array(states)), strict=True):
            known[prefix.key] = outputs[0], outputs[1]
