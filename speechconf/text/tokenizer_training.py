"""Train a SentencePiece tokenizer on transcripts."""

import io
import random
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal

from speechconf.errors import DataError, UsageError

if TYPE_CHECKING:  # The command line imports this module for its choices.
    from speechconf.text.tokenizer import Tokenizer

Kind = Literal["unigram", "bpe", "char"]
DEFAULT_SIZE = 256

# SentencePiece drops long sentences, and fails on very long words. No piece spans a space, so cutting there is free.
_MAX_CHARACTERS = 1000
_STRETCH = re.compile(rf"\S.{{0,{_MAX_CHARACTERS - 1}}}(?= |$)|\S{{{_MAX_CHARACTERS}}}")
# SentencePiece's own marks for a space and for an unknown character, and what it cannot store.
_RESERVED = re.compile("[▁▅\0\ud800-\udfff]")
# Sums are shared out among the threads, so their number affects the scores and must not depend on the machine.
_THREADS = 4
# SentencePiece takes 30 bytes a character. This holds the transcripts of about a thousand hours.
_MAX_SAMPLE_CHARACTERS = 60_000_000


def train_tokenizer(texts: Iterable[str], kind: Kind = "unigram", size: int | None = None) -> "Tokenizer":
    """A tokenizer that gives back each of `texts` unchanged, but for runs of white space.

    `size` counts every token, the unknown one included. For `char` it follows from the text.
    """
    from sentencepiece import SentencePieceTrainer

    from speechconf.text.tokenizer import Tokenizer

    sentences = list(_sentences(texts))
    if not (characters := set().union(*sentences) - {" "}):
        raise DataError("The transcripts are all empty, so there is no text to train a tokenizer on.")
    least = len(characters) + 2  # With the word start and the unknown token.
    if size is None:
        size = least if kind == "char" else DEFAULT_SIZE
    if kind == "char" and size != least:
        raise UsageError(f"A char tokenizer of this text has {least} tokens, not {size}. Leave the size out.")
    if size < least:
        raise UsageError(
            f"{size} tokens are too few for a text with {len(characters)} different characters. "
            f"Use a size of at least {least}."
        )
    if (total := sum(map(len, sentences))) > _MAX_SAMPLE_CHARACTERS:
        sample = random.Random(0).sample(sentences, len(sentences) * _MAX_SAMPLE_CHARACTERS // total)
        sentences = sample + sorted(characters)
    model = io.BytesIO()  # With files, their paths would be stored in the model.
    SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        model_type=kind,
        vocab_size=min(size, least + 16 * total, 2**24),  # No text has more pieces, and a huge size would overflow.
        hard_vocab_limit=False,
        character_coverage=1.0,
        # Coverage is a float32, which reaches 1 before the rarest characters of a large corpus.
        required_chars="".join(sorted(characters)),
        normalization_rule_name="identity",
        max_sentence_length=4 * _MAX_CHARACTERS,
        bos_id=-1,
        eos_id=-1,
        num_threads=_THREADS,
        minloglevel=2,
    )
    tokenizer = Tokenizer(model.getvalue())
    if len(tokenizer) < size:
        raise UsageError(
            f"This text is too small for {size} {kind} tokens. Use a size of at most {len(tokenizer)}, or more text."
        )
    return tokenizer


def _sentences(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        if reserved := _RESERVED.search(text):
            raise DataError(
                f"The transcript {text[:60]!r} has the character U+{ord(reserved[0]):04X}, "
                "which SentencePiece cannot give back. Remove it from the transcripts."
            )
        # The trainer hides the unknown token's name from itself, and would miss its characters.
        yield from _STRETCH.findall(" ".join(text.replace("<unk>", "<unk >").split()))
