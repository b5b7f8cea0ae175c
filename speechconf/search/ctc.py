"""Search over CTC log-probabilities."""

import numpy as np

from speechconf.results import Token


def ctc_greedy(log_probs: np.ndarray) -> list[Token]:
    """The best token of each frame of `(frames, vocabulary + 1)`, with repeats merged and blanks dropped."""
    best = log_probs.argmax(1)
    return ctc_tokens(best, log_probs[np.arange(len(best)), best], blank=log_probs.shape[1] - 1)


def ctc_tokens(best: np.ndarray, log_probs: np.ndarray, blank: int) -> list[Token]:
    """The tokens of a path, given as an id and its log-probability for each frame."""
    edges = np.concatenate(([True], best[1:] != best[:-1], [True])).nonzero()[0]
    starts, ends = edges[:-1], edges[1:]
    ids, confidences = best[starts], np.exp(np.maximum.reduceat(log_probs, starts))
    spoken = ids != blank
    return list(map(Token, *(column[spoken].tolist() for column in (ids, starts, ends, confidences))))
