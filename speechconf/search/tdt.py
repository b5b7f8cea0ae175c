"""Search for the token-and-duration transducer."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from speechconf.config import TdtConfig
from speechconf.results import Token


class Transducer(Protocol):
    def predict(self, tokens: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One step of the prediction network: see `speechconf.nn.heads.Predictor`."""

    def joint(self, frames: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log-probabilities of the tokens and of the durations: see `speechconf.nn.heads.Joint`."""


def tdt_advance(config: TdtConfig, spoken: Any, durations: Any, emitted_here: Any) -> tuple[Any, Any]:
    """The frames that each row moves on, and its new count of tokens on one frame, for arrays or tensors alike."""
    # A blank must move on, and so must a model that is stuck on one frame.
    forced = ~spoken | (emitted_here + 1 >= config.max_tokens_per_frame)
    steps = durations + (forced & (durations == 0))
    return steps, (emitted_here + 1) * (steps == 0)


def tdt_greedy(model: Transducer, config: TdtConfig, encoded: Sequence[np.ndarray]) -> list[list[Token]]:
    """The tokens of each `(frames, width)` utterance."""
    tokens: list[list[Token]] = [[] for _ in encoded]
    for row, token, is_spoken in tdt_steps(model, config, encoded):
        if is_spoken:
            tokens[row].append(token)
    return tokens


def tdt_steps(model: Transducer, config: TdtConfig, encoded: Sequence[np.ndarray]) -> Iterator[tuple[int, Token, bool]]:
    """Each greedy step's utterance, its token, and whether that is no blank. The utterances step together."""
    blank, count = config.vocabulary_size, len(encoded)
    frames = np.concatenate(encoded)
    lengths = np.array([len(utterance) for utterance in encoded])
    offsets = np.cumsum(lengths) - lengths
    durations = np.array(config.durations)
    time, emitted_here = np.zeros(count, np.int64), np.zeros(count, np.int64)
    state = np.zeros((count, 2 * config.layers, config.width), np.float32)
    predictions, state = model.predict(np.full(count, blank, np.int64), state)

    while len(rows := np.flatnonzero(time < lengths)):
        token_scores, duration_scores = model.joint(frames[offsets[rows] + time[rows]], predictions[rows])
        best, steps = token_scores.argmax(1), durations[duration_scores.argmax(1)]
        spoken = best != blank
        columns = best, time[rows], time[rows] + np.maximum(1, steps), np.exp(token_scores[np.arange(len(rows)), best])
        yield from zip(
            rows.tolist(), map(Token, *(column.tolist() for column in columns)), spoken.tolist(), strict=True
        )
        if len(moved := rows[spoken]):
            predictions[moved], state[moved] = model.predict(best[spoken], state[moved])
        steps, emitted_here[rows] = tdt_advance(config, spoken, steps, emitted_here[rows])
        time[rows] += steps
