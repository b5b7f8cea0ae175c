import re

import pytest

from speechconf.errors import DataError, UsageError
from speechconf.text.tokenizer_training import train_tokenizer

TEXTS = ["the morning train was late again", "so we walked along the river", "and talked about the weather"]
KINDS = pytest.mark.parametrize(("kind", "size"), [("unigram", 42), ("bpe", 50), ("char", None)])


@KINDS
def test_every_text_comes_back_unchanged(kind, size):
    texts = [*TEXTS, "", "ﬁne ½ Ａ e\u0301 a\u200db", "<unk> <s>", "the river " * 2000 + "ß", "語学" * 40_000 + "ん"]
    tokenizer = train_tokenizer(texts, kind, size)
    assert [tokenizer.decode(tokenizer.encode(text)) for text in texts] == texts
    assert size in (None, len(tokenizer))


def test_char_has_one_token_a_character_and_no_marks_of_a_sentence():
    tokenizer = train_tokenizer(["ab\tba", " c "], "char")
    assert sorted(tokenizer.decode([id]) for id in range(len(tokenizer))) == ["", "", "a", "b", "c"]


def test_one_character_in_forty_million_is_covered():
    tokenizer = train_tokenizer(["abcdefghi " * 100] * 40_000 + ["é"], "char")
    assert tokenizer.unknown_id not in tokenizer.encode("é")


@pytest.mark.parametrize(("kind", "size"), [("unigram", 35), ("bpe", 35), ("char", None)])
def test_a_huge_text_is_sampled_and_keeps_every_character(kind, size, monkeypatch):
    monkeypatch.setattr("speechconf.text.tokenizer_training._MAX_SAMPLE_CHARACTERS", 2000)
    texts = [*TEXTS * 500, *"äöüßçñ"]
    tokenizer = train_tokenizer(texts, kind, size)
    assert tokenizer.decode(tokenizer.encode("the ñ çßüöä")) == "the ñ çßüöä"
    assert bytes(tokenizer) == bytes(train_tokenizer(texts, kind, size))


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_training_is_repeatable_and_quiet(kind, capfd):
    model = bytes(train_tokenizer(TEXTS, kind, 25))
    assert model == bytes(train_tokenizer(iter(TEXTS), kind, 25))
    assert not re.search(rb"/\w+/", model) and capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
@pytest.mark.parametrize("size", [3, 5000, 10**12])
def test_the_size_that_an_error_offers_works(kind, size):
    with pytest.raises(UsageError) as error:
        train_tokenizer(TEXTS, kind, size)
    offered = int(re.search(r"at (?:least|most) (\d+)", str(error.value))[1])
    assert len(train_tokenizer(TEXTS, kind, offered)) == offered


def test_what_cannot_be_trained_is_refused():
    with pytest.raises(DataError, match="all empty"):
        train_tokenizer(["", " "])
    with pytest.raises(DataError, match=r"U\+2581"):
        train_tokenizer(["a▁b"])
    with pytest.raises(UsageError, match="has 4 tokens, not 30"):
        train_tokenizer(["a b"], "char", 30)
