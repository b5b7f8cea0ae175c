import gzip
import math

import numpy as np
import pytest
from sentence_scores import sentence_log_prob

import speechconf
from speechconf.pipeline.search import check_fit
from speechconf.search.bias import BiasScorer, Scales
from speechconf.search.hotwords import Hotwords
from speechconf.search.letters import Alphabet
from speechconf.search.ngrams.arpa import arpa_text
from speechconf.search.ngrams.estimate import estimate
from speechconf.text.hotwords import Hotword
from speechconf.text.tokenizer import in_letters

ARPA = """\\data\\
ngram 1=6
ngram 2=3
ngram 3=1

\\1-grams:
-2.0\t<unk>
-99\t<s>\t-0.5
-1.0\t</s>
-0.7\tTHE\t-0.3
-1.1\tCAT\t-0.2
-1.3\tCAR

\\2-grams:
-0.2\t<s> THE\t-0.1
-0.4\tTHE CAT
-0.6\tCAT </s>

\\3-grams:
-0.05\t<s> THE CAT

\\end\\
"""
LOG10 = {
    "the cat": -0.2 - 0.05 - 0.6,
    "The car.": -0.2 + (-0.1 - 0.3 - 1.3) - 1.0,
    "cat dog": (-0.5 - 1.1) + (-0.2 - 2.0) - 1.0,
    "": -0.5 - 1.0,
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "a.lm").write_bytes(content if isinstance(content, bytes) else content.encode())
        return speechconf.load_lm(tmp_path / "a.lm")

    return load


def sentences(count, seed):
    rng = np.random.default_rng(seed)
    return [" ".join(f"w{n}" for n in rng.zipf(1.4, rng.integers(1, 9)) % 300) for _ in range(count)]


@pytest.mark.parametrize(
    "content",
    [
        ARPA,
        gzip.compress(ARPA.encode()),
        ARPA.lower(),
        ARPA.upper(),
        "\ufeff" + ARPA.replace("\n", "\r\n"),
        "Made by another tool.\n\n" + ARPA.replace("\t", "  ").replace("\n", " \n\n").rstrip(),
    ],
    ids=["plain", "gzip", "lower", "upper", "windows", "spaces"],
)
@pytest.mark.parametrize("block_bytes", [40, 2**20])
def test_scores_back_off(load, content, block_bytes, monkeypatch):
    monkeypatch.setattr("speechconf.search.ngrams.blocks._BLOCK_BYTES", block_bytes)
    lm = load(content)
    assert {text: sentence_log_prob(lm, text) / math.log(10) for text in LOG10} == pytest.approx(LOG10)


def test_long_words_and_any_notation_of_a_number(load):
    stem = "донаудампфшифф" * 3
    text = ARPA.replace("CAT", stem + "т").replace("CAR", stem + "р").replace("-0.05", "-5.00000000000000000E-2")
    lm = load(text.replace("-99", "-inf"))
    scores = [sentence_log_prob(lm, f"the {stem}{end}") / math.log(10) for end in "тр"]
    assert scores == pytest.approx([LOG10["the cat"], LOG10["The car."]])


def test_the_likelier_of_two_cases_counts(load):
    lm = load(ARPA.replace("CAR", "cat"))
    assert [sentence_log_prob(lm, text) / math.log(10) for text in ("the cat", "cat")] == pytest.approx([-0.85, -2.2])


def test_a_closed_vocabulary_takes_an_unknown_word_for_its_rarest(load):
    lm = load(ARPA.replace("-2.0\t<unk>\n", "").replace("1=6", "1=5"))
    assert sentence_log_prob(lm, "dog") / math.log(10) == pytest.approx(-1.3 - 1.0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "the cat", "line 1: .*speechconf lm"),
        ("\\data\\", "iARPA\n\\data\\", "line 1: .*compile-lm"),
        ("ngram 2=3", "ngram 2=three", "line 3: expected 'ngram 2=COUNT'"),
        ("ngram 2=3", "ngram 2=4", "line 17: 3 2-grams end here, and the header says 4"),
        ("-1.1", "-1,1", "line 11: '-1,1' is not a number"),
        ("-1.1", "0.3", "line 11: expected logarithms"),
        ("-0.2\n", "nan\n", "line 11: 'nan' is not a number"),
        ("-0.2\n", "inf\n", "line 11: expected logarithms"),
        ("-1.1", "-" + "1" * 99, "line 11: '-1111.* is not a number"),
        ("ngram 2=3", "ngram 2=5000000000", "line 3: .* over 500,000,000 n-grams"),
        ("CAR", "THE", "line 12: line 10 has the same 1-gram"),
        ("\tTHE CAT", "\tTHE", "line 16: expected a log-probability, 2 words"),
        ("\tTHE CAT", "\tTHE DOG", "line 16: 'DOG' is not among the 1-grams"),
        ("<s> THE CAT", "CAR THE CAT", "line 20: its first 2 words are not among the 2-grams"),
        ("\\3-grams:", "\\4-grams:", r"line 19: expected \\3-grams:"),
        ("\\end\\\n", "", "line 22: the file ends"),
    ],
)
def test_a_fault_is_named_with_its_line(load, old, new, message):
    with pytest.raises(speechconf.DataError, match=f"a.lm, {message}"):
        load(ARPA.replace(old, new))


@pytest.mark.parametrize("content", [b"", gzip.compress(ARPA.encode())[:-30], ARPA.encode("utf-16"), bytes(5000)])
def test_other_files_are_refused(load, content):
    with pytest.raises(speechconf.DataError, match=r"a\.lm"):
        load(content)


@pytest.mark.parametrize(("count", "order"), [(1, 6), (500, 1), (500, 2), (500, 4)])
def test_an_estimate_sums_to_one_and_bounds_its_words(load, count, order):
    words, tables = estimate(["w1", *sentences(count - 1, 0)], order)
    lm = load("".join(arpa_text(words, tables)))
    context = lm.start
    for word in ["w1", "w1", "w2", "new", "w1", "w3"]:
        scores = {key: lm.word(context, key)[1] for key in words[3:]}
        assert np.exp([*scores.values(), lm.unknown(context)[1], lm.end(context)]).sum() == pytest.approx(1, abs=1e-5)
        assert lm.best(context, "w1") >= max(score for key, score in scores.items() if key.startswith("w1")) - 1e-9
        assert lm.best(context, "x") == -math.inf
        context, _ = lm.word(context, word) or lm.unknown(context)


@pytest.mark.parametrize("spoken", ["한국 가", in_letters("한국 가")], ids=["syllables", "letters"])
def test_korean_is_scored_however_it_was_learnt(load, spoken, caplog):
    text = "".join(arpa_text(*estimate(["한국 가"], 2)))
    lm, alphabet = load(text), Alphabet(list(spoken))
    hotwords = Hotwords([Hotword("한국"), Hotword("각")], alphabet)
    scorer = BiasScorer(alphabet, hotwords, lm, Scales(lm_weight=1))
    state, total = scorer.start, 0
    for token in range(len(spoken)):
        state, settled, _, _ = scorer.step(state, token)
        total += settled
    assert total + scorer.finish(state) == pytest.approx(8 + sentence_log_prob(lm, "한국 가"))
    assert "한국" in text and ("no 각" in caplog.text) == ("가" in spoken)


@pytest.mark.parametrize(("word", "warns"), [("CAT", False), ("▁CAT", True), ("КОТ", True), ("北京", True)])
def test_a_model_of_other_units_is_reported(load, word, warns, caplog):
    check_fit(load(ARPA.replace("CAT", word)), Alphabet(list("thecar北京")))
    assert ("never be matched" in caplog.text) == warns
