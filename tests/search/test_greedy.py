import numpy as np
import pytest
from support import TOKENIZER, noise

import speechconf
from speechconf.config import TdtConfig
from speechconf.results import Token, Word
from speechconf.search.ctc import ctc_greedy
from speechconf.search.tdt import tdt_greedy
from speechconf.search.words import Clock, timed_words


def test_ctc_merges_repeats_unless_a_blank_parts_them():
    path = [(2, 0.9), (0, 0.6), (0, 0.8), (2, 0.9), (0, 0.7), (1, 0.5)]
    log_probs = np.log([[p if id == best else 0.01 for id in range(3)] for best, p in path])
    tokens = ctc_greedy(log_probs)
    assert [(t.id, t.start_frame, t.end_frame) for t in tokens] == [(0, 1, 3), (0, 4, 5), (1, 5, 6)]
    assert [t.confidence for t in tokens] == pytest.approx([0.8, 0.7, 0.5])


class Scripted:
    """A transducer whose frames are their own token and duration."""

    def predict(self, tokens, state):
        return np.zeros((len(tokens), 2), np.float32), state

    def joint(self, frames, predictions):
        return np.eye(3)[frames[:, 0]] - 1, np.eye(5)[frames[:, 1]] - 1


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([(0, 2), (1, 1), (0, 1)], [(0, 0), (0, 2)]),  # A duration skips frames, and repeats are kept.
        ([(2, 0), (1, 4)], [(1, 1)]),  # A blank of no duration moves on by one.
        ([(0, 0), (1, 0)], [(0, 0)] * 10 + [(1, 1)] * 10),  # So does the tenth token on a frame.
    ],
)
def test_tdt_rules(frames, expected):
    (tokens,) = tdt_greedy(Scripted(), TdtConfig(vocabulary_size=2), [np.array(frames)])
    assert [(token.id, token.start_frame) for token in tokens] == expected


def test_tdt_gives_each_row_of_a_batch_its_own_tokens(model_folders):
    recognizer = speechconf.load(model_folders["tdt"], device="cpu")
    engine, head = recognizer.engine, recognizer.model.config.head
    encoded = engine.encode([noise(seconds, seed) for seed, seconds in enumerate([2, 0.05, 5, 1])])
    together = tdt_greedy(engine, head, encoded)
    assert together == [tdt_greedy(engine, head, [frames])[0] for frames in encoded]
    assert len(together[2]) > 10


def test_late_punctuation_changes_neither_a_words_time_nor_its_confidence():
    ids = TOKENIZER.encode("again, so")
    comma = next(index for index, id in enumerate(ids) if TOKENIZER.decode([id]) == ",")
    tokens = [Token(id, i, i + 1, 1.0) for i, id in enumerate(ids[:comma])]
    tokens += [Token(ids[comma], 40, 41, 0.1), *(Token(id, 50, 54, 1.0) for id in ids[comma + 1 :])]
    again, so = map(Word, *timed_words(tokens, TOKENIZER, Clock(1_600_000, 1280, 100.0, 104.2)))
    assert (again.text, again.confidence, so.text) == ("again,", 1.0, "so")
    assert again.end < 101
    assert so.end == 104.2
