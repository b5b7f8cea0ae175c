"""Search over CTC log-probabilities."""

import numpy as np

from speechconf.results import Token


def ctc_greedy(log_probs: np.ndarray) -> list[Token]:
    """The best token of each frame of `(frames, vocabulary + 1)`, with repeats merged and blanks dropped."""
    best = log_probs.argmax(1)
    return ctc_tokens(best, log_probs[np.arange(len(best)), best], blank=log_probs.shape[1] - 1)


def ctc_tokens(best: np.ndarray, log_probs: np.ndarray, blank: int) -> list[Token]:
    """The tokens of a path, given as an id and its log-probability for each frame."""
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    ends = np.append(starts[1:], len(best))
    confidences = np.exp(np.maximum.reduceat(log_probs, starts))
    runs = zip(best[starts].tolist(), starts.tolist(), ends.tolist(), confidences.tolist(), strict=True)
    return [Token(*run) for run in runs if run[0] != blank]
