"""Text to token ids and back, with SentencePiece."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property

from sentencepiece import SentencePieceProcessor

from speechconf.text.normalize import drop_turkish_dot

WORD_START = "▁"
# Korean may be learnt by the letter, and is written in syllables.
_HANGUL_LETTERS, _HANGUL_SYLLABLES = re.compile("[\u1100-\u11ff]+"), re.compile("[가-힣]+")


def in_letters(text: str) -> str:
    """Korean has 11,172 syllables, made of 67 letters."""
    return _HANGUL_SYLLABLES.sub(lambda run: unicodedata.normalize("NFD", run[0]), text)


def lowered(text: str) -> str:
    return drop_turkish_dot(text.lower())


class Tokenizer:
    """A SentencePiece model. `bytes(tokenizer)` is the content of its `tokenizer.model` file."""

    def __init__(self, model: bytes) -> None:
        self._processor = SentencePieceProcessor()
        self._processor.load_from_serialized_proto(model)
        self.unknown_id: int = self._processor.unk_id()
        self._spells_hangul = self._processor.piece_to_id("\u1161") != self.unknown_id

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    def __bytes__(self) -> bytes:
        return self._processor.serialized_model_proto()

    def encode(self, text: str) -> list[int]:
        return self._processor.encode(self._as_learnt(text))

    def encode_many(self, texts: list[str]) -> list[list[int]]:
        """`encode` of each, on every core."""
        return self._processor.encode(list(map(self._as_learnt, texts))) if texts else []

    def _as_learnt(self, text: str) -> str:
        return in_letters(text) if self._spells_hangul else text

    def uncovered(self, text: str) -> list[str]:
        """The characters of `text` that have no token."""
        return [character for character in text if self.unknown_id in self.encode(character)]

    def normalized(self, text: str) -> str:
        """`text` as it is looked up: many tokenizers first apply Unicode's compatibility forms."""
        return self._processor.normalize(self._as_learnt(text)).replace(WORD_START, " ").strip()

    def recased(self, texts: list[str]) -> list[str]:
        """The texts in the tokenizer's letter case, if it has only one."""
        spelling = self._spelling
        if spelling.islower():
            return list(map(lowered, texts))
        return [text.upper() for text in texts] if spelling.isupper() else texts

    @cached_property
    def _spelling(self) -> str:
        return self.decode(range(len(self)))

    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`. The unknown token and control tokens have none."""
        text = self._processor.decode([id for id in ids if id != self.unknown_id])
        return text if text.isascii() else _HANGUL_LETTERS.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)

    def token_texts(self) -> list[str]:
        """The text of each token, after a space if it starts a word."""
        return [" " * self.starts_word(id) + self.decode([id]).strip() for id in range(len(self))]

    def starts_word(self, id: int) -> bool:
        return self._processor.id_to_piece(id).startswith(WORD_START)

    def is_spoken(self, id: int) -> bool:
        """Whether the token has a letter or a digit."""
        return any(character.isalnum() for character in self.decode([id]))
