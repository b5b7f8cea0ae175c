"""The figures are those of meeteval 0.4.3."""

import random
from itertools import permutations

import pytest

from speechconf import wer
from speechconf.scoring.speakers import cpwer


@pytest.mark.parametrize(
    ("reference", "hypothesis", "errors", "words"),
    [
        ("abc|", "aaeabde|cdbddaacaedade|cbbebcadbabbe|ddcee|db|eacdab|becccdc|daadceedaa|bceee", 67, 3),
        ("edadecdb|ade|caadebeaeb|a", "deacdbebaadc|eeadd|cdcceabbab|ddbda|ac|bcbcb||acac", 32, 22),
        (
            "eaeceeebebaa|d|ecdd|bd|ebcbbdbcccaeea|bedacebbeacbe|caeeecbbabeb",
            "badbbaeae|cade|aadedeccbbdecb|deedadc|baabdbacad|dacecdaddcbbe||aeaabeeac|e",
            45,
            58,
        ),
    ],
)
def test_known_scores(reference, hypothesis, errors, words):
    sides = ([[(str(i), " ".join(text)) for i, text in enumerate(side.split("|"))]] for side in (reference, hypothesis))
    score = cpwer(*sides)
    assert (score.errors, score.reference_words) == (errors, words)


@pytest.mark.parametrize("seed", range(30))
def test_no_matching_is_better(seed):
    rng = random.Random(seed)
    ours, theirs = ([" ".join(rng.choices("abc", k=rng.randrange(9))) for _ in range(rng.randrange(6))] for _ in "ab")
    padded = [side + [""] * (max(len(ours), len(theirs)) - len(side)) for side in (ours, theirs)]
    best = min(wer(padded[0], order).errors for order in permutations(padded[1]))
    score = cpwer([zip("ABCDE", ours, strict=False)], [zip("VWXYZ", theirs, strict=False)])
    assert (score.errors, score.reference_words) == (best, len(" ".join(ours).split()))
