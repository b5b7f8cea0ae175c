"""Gives a pretrained tokenizer more tokens."""

from collections.abc import Iterable
from importlib import import_module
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


def proto_classes() -> Any:
    """The classes of a SentencePiece model's file. They are made at run time, so they have no types."""
    return import_module("sentencepiece.sentencepiece_model_pb2")
