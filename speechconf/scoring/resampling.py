"""How much a rate would vary with another sample of speakers or utterances."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from speechconf.scoring.alignment import Tally

_SEED = 0
_MOST_DRAWS, _FEWEST_DRAWS = 10_000, 2_000
_SWAPS = 20_000
_NUMBERS_AT_ONCE = 2_000_000


def bootstrap_interval(groups: Sequence[Tally]) -> tuple[float, float]:
    """The 95% interval of summed errors over summed words, from drawing the groups anew with replacement."""
    # Groups with equal counts are interchangeable, so the work grows with the kinds and not with the corpus.
    kinds, copies = (np.array(side) for side in zip(*sorted(Counter(groups).items()), strict=True))
    generator, count = np.random.default_rng(_SEED), len(groups)
    at_once = min(max(_NUMBERS_AT_ONCE // len(kinds), 1), _MOST_DRAWS)
    draws = (generator.multinomial(count, copies / count, at_once) @ kinds for _ in range(0, _FEWEST_DRAWS, at_once))
    errors, words = np.concatenate(list(draws)).T
    rate = np.divide(*(copies @ kinds))
    # Plain percentiles are too narrow for few groups. This widens them as Student's t widens the normal interval.
    student_t = 1.96 + 2.4 / (count - 2)
    widening = student_t / 1.96 * (count / (count - 1)) ** 0.5
    low, high = rate + widening * (np.quantile(errors / np.maximum(words, 1), [0.025, 0.975]) - rate)
    return float(low), float(high)


def swap_test(differences: Sequence[int]) -> float:
    """The chance of a total as far from zero, if each group's two results were as likely to be swapped."""
    generator, totals = np.random.default_rng(_SEED), np.zeros(_SWAPS, np.int64)
    for size, copies in sorted(Counter(map(abs, differences)).items()):
        totals += size * (2 * generator.binomial(copies, 0.5, _SWAPS) - copies)
    # What was observed is one of the possible swaps, so the chance is never zero.
    return (int((np.abs(totals) >= abs(sum(differences))).sum()) + 1) / (_SWAPS + 1)
