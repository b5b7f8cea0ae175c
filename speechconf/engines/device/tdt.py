"""Greedy transducer decoding that waits for the device once in several steps."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from speechconf.config import TdtConfig
from speechconf.engines.device.replay import Replayed
from speechconf.nn import TdtHead
from speechconf.results import Token
from speechconf.search.tdt import tdt_advance

_STEPS = 8


class GreedyTdt:
    """Finds the tokens of `tdt_greedy`. All unfinished utterances take `_STEPS` steps, and then the host looks.

    One that ends within those steps runs on into whatever follows it, and the host drops what it finds there.
    """

    def __init__(self, head: TdtHead, config: TdtConfig, device: torch.device, graphs: bool) -> None:
        self._head, self._config, self._graphs = head, config, graphs
        self._durations = torch.tensor(config.durations, device=device)
        self._reach = torch.arange((_STEPS - 1) * max(1, *config.durations) + 1, device=device)
        self._run = Replayed(self._steps) if graphs else self._steps

    def __call__(self, utterances: Sequence[Tensor]) -> list[list[Token]]:
        """The tokens of each `(frames, width)` utterance."""
        config, count, blank = self._config, len(utterances), self._config.vocabulary_size
        frames = torch.cat(list(utterances))
        lengths = np.array([len(utterance) for utterance in utterances])
        offsets, time = np.cumsum(lengths) - lengths, np.zeros(count, np.int64)
        emitted_here = frames.new_zeros(count, dtype=torch.int64)
        state = frames.new_zeros(count, 2 * config.layers, config.width)
        carried = [emitted_here, *self._head.predictor(emitted_here + blank, state)]
        tokens: list[list[Token]] = [[] for _ in utterances]

        rows = np.arange(count)
        while len(kept := np.flatnonzero(time[rows] < lengths[rows])):
            rows = rows[kept]
            # A graph has a fixed number of rows: fill up to a power of two with repeats.
            size = 1 << (len(rows) - 1).bit_length() if self._graphs else len(rows)
            places = np.stack([np.resize(kept, size), np.resize(offsets[rows] + time[rows], size)])
            chosen, starts = torch.from_numpy(places).to(frames.device)
            window = frames[(starts[:, None] + self._reach).clamp(max=len(frames) - 1)]
            trace, *carried = self._run(window, *(tensor[chosen] for tensor in carried))

            found = trace.cpu().numpy()[..., : len(rows)]
            (ids, durations, steps), confidences = found[:3].astype(np.int64), found[3]
            times = time[rows] + steps.cumsum(0) - steps
            time[rows] += steps.sum(0)
            spoken = (ids != blank) & (times < lengths[rows])
            columns = np.broadcast_to(rows, spoken.shape), ids, times, times + durations.clip(min=1), confidences
            for row, *token in zip(*(column[spoken].tolist() for column in columns), strict=True):
                tokens[row].append(Token(*token))
        return tokens

    def _steps(self, window: Tensor, emitted_here: Tensor, predictions: Tensor, state: Tensor) -> Sequence[Tensor]:
        """From `(rows, frames within reach, width)` to a `(4, steps, rows)` trace, and the other three updated.

        The trace has each step's id, duration, frames moved and confidence. float32 holds any id exactly.
        """
        rows, time, trace = torch.arange(len(window), device=window.device), torch.zeros_like(emitted_here), []
        for _ in range(_STEPS):
            token_scores, duration_scores = self._head.joint(window[rows, time], predictions)
            (scores, best), durations = token_scores.max(1), self._durations[duration_scores.argmax(1)]
            spoken = best != self._config.vocabulary_size
            new_predictions, new_state = self._head.predictor(best, state)
            predictions = torch.where(spoken[:, None], new_predictions, predictions)
            state = torch.where(spoken[:, None, None], new_state, state)
            steps, emitted_here = tdt_advance(self._config, spoken, durations, emitted_here)
            time = time + steps
            trace.append((best, durations, steps, scores.exp()))
        columns = [torch.stack(column).float() for column in zip(*trace, strict=True)]
        return torch.stack(columns), emitted_here, predictions, state
