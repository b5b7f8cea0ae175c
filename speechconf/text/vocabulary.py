"""Gives a pretrained tokenizer more tokens."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from string import ascii_lowercase
from typing import Any

from speechconf.text.tokenizer import Tokenizer


def pieces(tokenizer: Tokenizer) -> list[str]:
    return [piece.piece for piece in proto_classes().ModelProto.FromString(bytes(tokenizer)).pieces]


def extended(tokenizer: Tokenizer, characters: Iterable[str]) -> Tokenizer:
    """With a token for each of `characters` after its own, whose ids stay as they are."""
    model = proto_classes().ModelProto.FromString(bytes(tokenizer))
    lowest = min(piece.score for piece in model.pieces)
    for character in characters:
        model.pieces.add(piece=character, score=lowest - 1)
    return Tokenizer(model.SerializeToString())


def similar_tokens(tokenizer: Tokenizer, texts: Iterable[str]) -> list[list[int]]:
    """For each new token, the ids whose mean it starts from: its plain letter, or else the Latin letters.

    The mean of all tokens would not do: most are rare, so it starts too unlikely ever to be written.
    """
    ids = {piece: id for id, piece in enumerate(pieces(tokenizer))}
    letters = [ids[letter] for letter in ascii_lowercase if letter in ids] or list(ids.values())
    plain = (_plain_letter(text[:1] or " ") for text in texts)
    return [[ids[form] for form in (letter, letter.lower()) if form in ids][:1] or letters for letter in plain]


def _plain_letter(character: str) -> str:
    """The e of "é", and also of "LATIN SMALL LETTER OPEN E" and "LATIN SMALL LETTER E WITH STROKE"."""
    character = unicodedata.normalize("NFKD", character)[0]
    kind, _, name = unicodedata.name(character, "").partition(" LETTER ")
    with suppress(KeyError):
        return unicodedata.lookup(f"{kind} LETTER {name.partition(' WITH ')[0].rpartition(' ')[2]}")
    return character


def proto_classes() -> Any:
    """The classes of a SentencePiece model's file. They are made at run time, so they have no types."""
    return import_module("sentencepiece.sentencepiece_model_pb2")
