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
from speechconf.training.data.fingerprints import selection
from speechconf.training.finetuning import filtering, spelling
from speechconf.training.finetuning.matching import Decoded
from speechconf.training.finetuning.request import Request
from speechconf.training.objectives.classification import labels_of

_LEAST_SECONDS, _LEAST_NEW_ALPHABET_SECONDS, _LEAST_UTTERANCES = 30, 120, 5
GIVEN_VALID = "given with --valid"
_VALID_SHARE = 0.1
_MAX_VALID_SECONDS = 3600
# The base model transcribes the data first, for at most this share of the time limit.
_TRANSCRIBING_SHARE = 0.25


@dataclass
class Splits:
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
    request: Request, corpus: Sequence[Utterance], valid: Sequence[Utterance] | None, left_out: Exclusions
) -> Splits:
    allowed_seconds = _TRANSCRIBING_SHARE * request.max_seconds
    train = list(filtering.with_labels(corpus, left_out, allowed_seconds))
    labels_of(train, (), filtering.MIN_EXAMPLES if valid is None else 2)  # One more, to hold out.
    splits = _split(request, train, valid and list(filtering.with_labels(valid, left_out, allowed_seconds)))
    progress.note(f"Training a classifier for {len(labels_of(splits.train, splits.valid)):,} labels.")
    splits.head = {"kind": "classifier", "block": "pooling", "pooling": "mean-std"}
    return splits


def for_recognizer(
    request: Request,
    corpus: Sequence[Utterance],
    valid: Sequence[Utterance] | None,
    left_out: Exclusions,
    base: StoredModel,
    recognizer: Callable[[], Recognizer],
) -> Splits:
    if base.tokenizer is None:
        raise UsageError(f"{base.name} is a classifier, and the data has transcripts. Name a recogniser as --model.")
    corpus = filtering.with_text(corpus, left_out)
    new_alphabet = spelling.is_new_alphabet([utterance.text for utterance in corpus], base.tokenizer)
    _require_enough(request, corpus, new_alphabet, left_out)

    def checked(utterances: Sequence[Utterance], trusted: bool) -> list[Decoded]:
        allowed_seconds = _TRANSCRIBING_SHARE * request.max_seconds
        if new_alphabet:
            return filtering.check_without_model(utterances, left_out, allowed_seconds, trusted)
        transcriber = partial(
            filtering.transcribe_cached, recognizer(), request.work / filtering.HYPOTHESES, language=request.language
        )
        return filtering.check_and_cut(transcriber, utterances, left_out, allowed_seconds, trusted)

    if valid is not None:
        try:
            valid = [
                one.utterance for one in checked(_sampled(request, filtering.with_text(valid, left_out)), trusted=True)
            ]
        except DataError as error:
            raise DataError(f"--valid {request.valid}: {error}") from None
    decoded = checked(corpus, trusted=False)
    _require_enough(request, [one.utterance for one in decoded], new_alphabet, left_out, _LEAST_UTTERANCES)
    splits = _split(request, [one.utterance for one in decoded], valid)

    by_id = {one.utterance.id: one for one in decoded}
    trained_on = [by_id[utterance.id] for utterance in splits.train]
    texts = [utterance.text for utterance in splits.train]
    if not new_alphabet and spelling.is_cased(base.tokenizer):
        texts, written = spelling.restore_style(trained_on), texts
        if changed := sum(map(str.__ne__, texts, written)):
            progress.note(f"{changed:,} transcripts get their capitals or punctuation from the base model.")
    spelt = (spelling.with_new_tokenizer if new_alphabet else spelling.with_base_tokenizer)(texts, base.tokenizer)
    progress.note("\n".join(spelt.remarks))
    splits.train = [replace(u, text=text) for u, text in zip(splits.train, spelt.texts, strict=True)]
    splits.tokenizer = spelt.tokenizer
    if new_alphabet:
        splits.head = {"kind": "ctc", "upsampling": _upsampling(splits.train, base)}
    else:
        splits.base_wer = wer([one.utterance.text for one in trained_on], [one.text for one in trained_on]).wer
    return splits


def _require_enough(
    request: Request, utterances: Sequence[Utterance], new_alphabet: bool, left_out: Exclusions, least_count: int = 1
) -> None:
    job, least = ("A new alphabet", _LEAST_NEW_ALPHABET_SECONDS) if new_alphabet else ("Fine-tuning", _LEAST_SECONDS)
    if (seconds := seconds_in(utterances)) < least or len(utterances) < least_count:
        details = filtering.summary(left_out) if left_out.lines else ""
        raise DataError(
            f"{request.data} has too little to train on: {len(utterances):,} usable utterances, {duration(seconds)}. "
            f"{job} needs at least {duration(least)} in {_LEAST_UTTERANCES} "
            f"utterances, and does well with 15 minutes or more. {details}".strip()
        )


def _split(request: Request, corpus: list[Utterance], valid: Sequence[Utterance] | None) -> Splits:
    if valid is None:
        share = min(_VALID_SHARE, _valid_seconds(request) / seconds_in(corpus))
        # Of a few speakers, a whole one may be more than training can spare, or too little to measure on.
        train, held, unit = hold_out(corpus, share, within=2)
        return Splits(train, _sampled(request, held), f"held out by {unit.removesuffix('s')}")
    if not valid:
        raise DataError(f"{request.valid} has nothing that can be used for validation.")
    locations = {_location(utterance) for utterance in valid}
    if not (train := [utterance for utterance in corpus if _location(utterance) not in locations]):
        raise DataError("--valid holds all of the training data, and would measure nothing. Leave it out.")
    if shared := len(corpus) - len(train):
        progress.note(f"{shared:,} utterances are in the validation data too, and are not trained on.")
    return Splits(train, _sampled(request, valid), GIVEN_VALID)


def _location(utterance: Utterance) -> tuple[object, ...]:
    audio = utterance.audio
    return audio.path.resolve(), selection(audio), round(audio.offset_seconds, 2)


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
