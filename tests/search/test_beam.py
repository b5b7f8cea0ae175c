"""Both searches against sums over every alignment."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from sentence_scores import sentence_log_prob

from speechconf.config import TdtConfig
from speechconf.search.beam import Beam
from speechconf.search.bias import BiasScorer, Scales
from speechconf.search.ctc import ctc_greedy
from speechconf.search.ctc_beam import ctc_beam
from speechconf.search.hotwords import Hotwords
from speechconf.search.letters import Alphabet
from speechconf.search.ngrams.arpa import arpa_text, read_arpa
from speechconf.search.ngrams.estimate import estimate
from speechconf.search.tdt_beam import tdt_beam
from speechconf.text.hotwords import Hotword

PIECES = [" a", "b", " B"]
ALPHABET = Alphabet(PIECES)
SCALES = Scales(hotword_weight=0.5, lm_weight=0.7, word_bonus=0.4, unknown_penalty=0.3)
WIDE = 2**16


def beam(width, hotwords=None, lm=None):
    return Beam(width, BiasScorer(ALPHABET, hotwords, lm, SCALES), slack=2)


def random_log_probs(rng, *shape):
    return np.log(rng.dirichlet(np.ones(shape[-1]), shape[:-1]))


@pytest.fixture(params=["alone", "guided"])
def guidance(request, tmp_path):
    """Arguments for `beam`, and the bonus of a whole token sequence, worked out from its text."""
    if request.param == "alone":
        return (), lambda ids: 0.0
    (path := tmp_path / "lm.arpa").write_text("".join(arpa_text(*estimate(["a b", "ab a a", "b ab", "a"], 3))))
    lm = read_arpa(path)

    def bonus(ids):
        words = "".join(PIECES[id] for id in ids).lower().split()
        unknown_letters = sum(len(word) for word in words if word not in ("a", "b", "ab"))
        matches = sum(pair == ("b", "ab") for pair in itertools.pairwise(words))
        lm_score = sentence_log_prob(lm, " ".join(words)) - 0.3 * unknown_letters
        return 0.7 * lm_score + 0.4 * len(words) + 0.5 * 6 * matches

    return (Hotwords([Hotword("b ab")], ALPHABET), lm), bonus


def check(ranking, probabilities, bonus):
    scores = {ids: math.log(probability) + bonus(ids) for ids, probability in probabilities.items()}
    best = sorted(scores, key=scores.get, reverse=True)[:20]
    found = {tuple(token.id for token in tokens): score for tokens, score in itertools.islice(ranking, 20)}
    assert found == pytest.approx({ids: scores[ids] - scores[best[0]] for ids in best}, abs=1e-5)
    assert list(found.values()) == sorted(found.values(), reverse=True)


@pytest.mark.parametrize("seed", range(6))
def test_ctc_matches_exhaustive_search(seed, guidance):
    log_probs = random_log_probs(np.random.default_rng(seed), 1 + seed, 4)
    probabilities = defaultdict(float)
    for path in itertools.product(range(4), repeat=len(log_probs)):
        ids = tuple(id for id, _ in itertools.groupby(path) if id != 3)
        probabilities[ids] += math.exp(log_probs[range(len(path)), path].sum())
    check(ctc_beam(log_probs, beam(WIDE, *guidance[0])), probabilities, guidance[1])


class Tabulated:
    """A transducer whose frames are their own number, and whose state is a hash of all its tokens."""

    def __init__(self, seed, kind="tdt"):
        rng, durations = np.random.default_rng(seed), (0, 1, 2) if kind == "tdt" else (0,)
        self.config = TdtConfig(
            kind=kind, vocabulary_size=3, durations=durations, max_tokens_per_frame=2, layers=1, width=1
        )
        self.tokens, self.durations = random_log_probs(rng, 30, 11, 4), random_log_probs(rng, 30, 11, len(durations))

    def predict(self, tokens, state):
        state = (5 * state + tokens[:, None, None]) % 11
        return state[:, 0], state

    def joint(self, frames, predictions):
        place = frames[:, 0], predictions[:, 0].astype(int)
        return self.tokens[place], self.durations[place]


@pytest.mark.parametrize(("seed", "kind"), [(0, "tdt"), (1, "tdt"), (2, "tdt"), (3, "tdt"), (2, "rnnt")])
def test_a_transducer_matches_exhaustive_search(seed, kind, guidance):
    model, frames, probabilities = Tabulated(seed, kind), min(1 + seed, 3), defaultdict(float)

    def follow(ids, state, frame, emitted_here, log_prob):
        if frame >= frames:
            probabilities[ids] += math.exp(log_prob)
            return
        for id, duration in itertools.product(range(4), model.config.durations):
            score = log_prob + model.tokens[frame, state, id] + model.durations[frame, state, duration]
            step = max(duration, id == 3 or emitted_here == 1)
            after = (ids, state) if id == 3 else ((*ids, id), (5 * state + id) % 11)
            follow(*after, frame + step, 0 if step else emitted_here + 1, score)

    follow((), 3, 0, 0, 0.0)
    (ranking,) = tdt_beam(model, model.config, [np.arange(frames)[:, None]], [beam(WIDE, *guidance[0])], False)
    check(ranking, probabilities, guidance[1])


def test_tdt_utterances_do_not_affect_each_other():
    model, encoded = Tabulated(0), [np.arange(start, end)[:, None] for start, end in [(0, 30), (5, 6), (9, 20)]]

    def search(batch):
        return [list(itertools.islice(r, 3)) for r in tdt_beam(model, model.config, batch, [beam(8) for _ in batch])]

    assert search(encoded) == [search([frames])[0] for frames in encoded]


def peaked(*frames):
    """Log-probabilities from each frame's `{token: probability}`, in which the blank has the rest."""
    rows = [[frame.get(id, 1e-12) for id in range(3)] for frame in frames]
    return np.log([[*row, 1 - sum(row)] for row in rows])


def test_ctc_sums_alignments_where_greedy_takes_one():
    log_probs = peaked({0: 0.4}, {0: 0.4})
    tokens, _ = next(ctc_beam(log_probs, beam(8)))
    assert ([token.id for token in tokens], ctc_greedy(log_probs)) == ([0], [])


def test_ctc_gives_the_times_and_confidences_of_greedy_search():
    log_probs = peaked({0: 0.01}, {0: 0.6}, {0: 0.9}, {}, {}, {}, {0: 0.8}, {1: 0.7, 0: 0.1}, {}, {2: 0.2}, {2: 0.9})
    assert next(ctc_beam(log_probs, beam(8)))[0] == ctc_greedy(log_probs)


def test_an_early_doubt_is_listed_though_it_has_long_left_the_beam():
    log_probs = peaked({0: 0.6, 2: 0.39}, *[{1: 0.9999}, {0: 0.9999}] * 10)
    search = beam(2)
    (first, _), (second, score) = itertools.islice(ctc_beam(log_probs, search), 2)
    assert len(search.entries) == 1 and first[1:] == second[1:]
    assert (first[0].id, second[0].id, score) == (0, 2, pytest.approx(math.log(0.39 / 0.6), abs=1e-3))


class PoorLine:
    """Each frame has one of five tokens, all unsure. Once a frame has been skipped, the model is sure of blanks."""

    config = TdtConfig(vocabulary_size=5, width=1, layers=1, durations=(1,))

    def predict(self, tokens, state):
        state = state + (tokens < 5)[:, None, None]  # The tokens so far.
        return state[:, 0], state

    def joint(self, frames, predictions):
        unsure, blank = np.log([0.3, 0.15, 0.15, 0.15, 0.15, 0.1]), np.log([1e-4] * 5 + [1])
        return np.where(frames == predictions, unsure, blank), np.zeros((len(frames), 1))


def test_blanks_do_not_outscore_unsure_speech():
    model, encoded = PoorLine(), [np.arange(20, dtype=np.float32)[:, None]]

    def best(limit_blanks):
        beam = Beam(8, BiasScorer(Alphabet("abcde"), None, None, Scales()), 2)
        return [token.id for token in next(tdt_beam(model, model.config, encoded, [beam], limit_blanks)[0])[0]]

    assert best(False) == []
    assert best(True) == [0] * 20
