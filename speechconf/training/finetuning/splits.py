"""Makes the training and validation sets, and all else that is decided from the data."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from speechconf.audio import SAMPLE_RATE
from speechconf.corpora import Utterance, seconds_in
from speechconf.corpora.selection import hold_out
from speechconf.errors import DataError, UsageError
from speechconf.pipeline.recognizer import Recognizer
from speechconf.scoring import wer
from speechconf.store import StoredModel
from speechconf.system import progress
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.data.exclusions import Exclusions, duration
from speechconf.training.finetuning import alphabet, filtering, style, transcribing
from speechconf.training.finetuning.agreement import Heard
from speechconf.training.finetuning.request import Request
from speechconf.training.objectives.classification import labels_of

_LEAST_SECONDS, _LEAST_NEW_ALPHABET_SECONDS, _LEAST_UTTERANCES = 30, 120, 5
_VALID_SHARE = 0.1
_MAX_VALID_SECONDS = 3600
_LISTENING_SHARE = 0.25


@dataclass
class Material:
    train: list[Utterance]
    valid: list[Utterance]
    valid_origin: str
    head: dict[str, Any] = field(default_factory=dict)
    """The settings of a new head, if the base's will not do."""
    tokenizer: Tokenizer | None = None
    base_wer: float = 1.0
    """On the training data."""


def wants_classifier(request: Request, corpus: Sequence[Utterance]) -> bool:
    if request.task != "auto":
        return request.task == "classify"
    labels = {utterance.label for utterance in corpus} - {None}
    if len({utterance.text for utterance in corpus if utterance.text != utterance.label}) > max(1, len(labels)):
        if labels:
            progress.note("The data has transcripts, so its labels are not used. For those, add --task classify.")
        return False
    return bool(labels)


def for_classifier(
    request: Request, corpus: Sequence[Utterance], valid: Sequence[Utterance] | None, aside: Exclusions
) -> Material:
    allowed_seconds = _LISTENING_SHARE * request.max_seconds
    train = list(filtering.with_labels(corpus, aside, allowed_seconds))
    labels_of(train, (), transcribing.LEAST_EXAMPLES if valid is None else 2)  # One more, to hold out.
    material = _split(request, train, valid and list(filtering.with_labels(valid, aside, allowed_seconds)))
    progress.note(f"Training a classifier for {len(labels_of(material.train, material.valid)):,} labels.")
    material.head = {"kind": "classifier", "block": "pooling", "pooling": "mean-std"}
    return material


def for_recognizer(
    request: Request,
    corpus: Sequence[Utterance],
    valid: Sequence[Utterance] | None,
    aside: Exclusions,
    base: StoredModel,
    recognizer: Callable[[], Recognizer],
) -> Material:
    if base.tokenizer is None:
        raise UsageError(f"{base.name} is a classifier, and the data has transcripts. Name a recogniser as --model.")
    corpus = filtering.with_text(corpus, aside)
    afresh = alphabet.is_new([utterance.text for utterance in corpus], base.tokenizer)
    _require_enough(request, corpus, afresh, aside)

    def checked(utterances: Sequence[Utterance], trusted: bool) -> list[Heard]:
        allowed_seconds = _LISTENING_SHARE * request.max_seconds
        if afresh:
            return filtering.unheard(utterances, aside, allowed_seconds, trusted)
        ear = partial(transcribing.noting, recognizer(), request.work / transcribing.NOTES)
        return filtering.heard_and_cut(ear, utterances, aside, allowed_seconds, trusted)

    if valid is not None:
        try:
            valid = [
                one.utterance for one in checked(_sampled(request, filtering.with_text(valid, aside)), trusted=True)
            ]
        except DataError as error:
            raise DataError(f"--valid {request.valid}: {error}") from None
    heard = checked(corpus, trusted=False)
    _require_enough(request, [one.utterance for one in heard], afresh, aside, _LEAST_UTTERANCES)
    material = _split(request, [one.utterance for one in heard], valid)

    by_id = {one.utterance.id: one for one in heard}
    texts = [utterance.text for utterance in material.train]
    if not afresh and alphabet.is_cased(base.tokenizer):
        texts, written = style.restored([by_id[utterance.id] for utterance in material.train]), texts
        if changed := sum(map(str.__ne__, texts, written)):
            progress.note(f"{changed:,} transcripts get their capitals or punctuation from what the model hears.")
    spelling = (alphabet.spelt_afresh if afresh else alphabet.spelt_for)(texts, base.tokenizer)
    progress.note("\n".join(spelling.remarks))
    material.train = [replace(u, text=text) for u, text in zip(material.train, spelling.texts, strict=True)]
    material.tokenizer = spelling.tokenizer
    if afresh:
        material.head = {"kind": "ctc", "upsampling": _upsampling(material.train, base)}
    else:
        material.base_wer = wer([one.utterance.text for one in heard], [one.text for one in heard]).wer
    return material


def _require_enough(
    request: Request, utterances: Sequence[Utterance], afresh: bool, aside: Exclusions, least_count: int = 1
) -> None:
    least = _LEAST_NEW_ALPHABET_SECONDS if afresh else _LEAST_SECONDS
    if (seconds := seconds_in(utterances)) < least or len(utterances) < least_count:
        raise DataError(
            f"{request.data} has too little to learn from: {len(utterances):,} usable utterances, {duration(seconds)}. "
            f"{'A new alphabet' if afresh else 'Fine-tuning'} needs at least {duration(least)} in {_LEAST_UTTERANCES} "
            f"utterances, and does well with 15 minutes or more. {aside.summary() if aside.lines else ''}".strip()
        )


def _split(request: Request, corpus: list[Utterance], valid: Sequence[Utterance] | None) -> Material:
    if valid is None:
        share = min(_VALID_SHARE, _valid_seconds(request) / seconds_in(corpus))
        # Of a few speakers, a whole one may be more than training can spare, or too little to prove anything.
        train, held, unit = hold_out(corpus, share, within=2)
        return Material(train, _sampled(request, held), f"held out by {unit.removesuffix('s')}")
    if not valid:
        raise DataError(f"{request.valid} has nothing that can be used for validation.")
    places = {_place(utterance) for utterance in valid}
    if not (train := [utterance for utterance in corpus if _place(utterance) not in places]):
        raise DataError("--valid holds all of the training data, and would prove nothing. Leave it out.")
    if shared := len(corpus) - len(train):
        progress.note(f"{shared:,} utterances are in the validation data too, and are not trained on.")
    assert request.valid is not None
    return Material(train, _sampled(request, valid), f"from {request.valid.resolve().name}")


def _place(utterance: Utterance) -> tuple[object, float]:
    return utterance.audio.path.resolve(), round(utterance.audio.offset_seconds, 2)


def _valid_seconds(request: Request) -> float:
    """A minute of speech for each minute of the run keeps validation to a small share of it, on a CPU too."""
    return min(_MAX_VALID_SECONDS, max(180, request.max_seconds))


def _sampled(request: Request, valid: Sequence[Utterance]) -> list[Utterance]:
    order = random.Random(0).sample(range(len(valid)), len(valid))
    starts = accumulate((seconds_in([valid[index]]) for index in order), initial=0.0)
    chosen = sorted(index for index, start in zip(order, starts, strict=False) if start < 1.2 * _valid_seconds(request))
    if len(chosen) < len(valid):
        progress.note(f"To save time, validation takes {len(chosen):,} of its {len(valid):,} utterances.")
    return [valid[index] for index in chosen]


def _upsampling(train: Sequence[Utterance], base: StoredModel) -> int:
    """Enough outputs for nearly all of the speech, with room for blanks and for playing it faster."""
    assert base.config.encoder is not None
    rate = np.quantile([len(utterance.text) / seconds_in([utterance]) for utterance in train], 0.98)
    needed = 1.3 * rate * base.config.encoder.frame_samples / SAMPLE_RATE
    return next((factor for factor in (1, 2) if factor >= needed), 4)
