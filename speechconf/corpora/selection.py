"""Hold out a validation set."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError, UsageError


class Split(NamedTuple):
    """Both sides keep the corpus's order. `unit` names what was kept whole: speakers, recordings or utterances."""

    train: list[Utterance]
    valid: list[Utterance]
    unit: str


def _recording(utterance: Utterance) -> Hashable:
    return utterance.audio.path, utterance.audio.member.name if utterance.audio.member else None


# The first is the fairest test of a model: the others put the validation set's voices or rooms into training.
_UNITS: dict[str, Callable[[Utterance], Hashable]] = {
    "speakers": lambda utterance: utterance.speaker or _recording(utterance),
    "recordings": _recording,
    "utterances": lambda utterance: utterance.audio,
}


def hold_out(utterances: Sequence[Utterance], share: float = 0.1, seed: int = 0, within: float = math.inf) -> Split:
    """Set aside about `share` of the seconds, or of the utterances if a duration is unknown.

    The unit is the largest that leaves both sides with some audio and with every label, and misses `share` by a factor
    of at most `within`.
    """
    if not 0 < share < 1:
        raise UsageError(f"The validation share is {share:g}. Give a fraction between 0 and 1, such as 0.1.")
    timed = all(utterance.duration_seconds for utterance in utterances)
    for unit, key in _UNITS.items():
        if unit == "speakers" and not any(utterance.speaker for utterance in utterances):
            continue
        sizes: dict[Hashable, float] = defaultdict(float)
        labels: dict[Hashable, set[str | None]] = defaultdict(set)
        for utterance in utterances:
            sizes[key(utterance)] += (utterance.duration_seconds or 0) if timed else 1
            labels[key(utterance)].add(utterance.label)
        held = _choose(sizes, labels, share, seed)
        taken = sum(map(sizes.__getitem__, held)) / sum(sizes.values())
        if held and (unit == "utterances" or share / within <= taken <= share * within):
            return _split(utterances, unit, held)
    counts = Counter(label for _, label in {(u.audio, u.label) for u in utterances} if label is not None)
    if rare := sorted(label for label, count in counts.items() if count == 1):
        raise DataError(
            f"Training and validation each need every label, and these have one utterance: {', '.join(rare)}. "
            "Add examples of them, or remove them."
        )
    raise DataError("There are too few utterances to hold any out for validation. Add some.")


def hold_out_speakers(utterances: Sequence[Utterance], speakers: Collection[str]) -> Split:
    known = {utterance.speaker for utterance in utterances if utterance.speaker}
    if unknown := [speaker for speaker in speakers if speaker not in known]:
        hint = f"Its speakers include {', '.join(sorted(known)[:10])}" if known else "It names none: hold out a share"
        raise UsageError(f"The corpus has no speaker {', '.join(map(repr, unknown))}. {hint}.")
    split = _split(utterances, "speakers", speakers)
    if not split.train:
        raise UsageError("Holding out these speakers leaves nothing to train on. Name fewer.")
    if unseen := {u.label for u in split.valid if u.label} - {u.label for u in split.train if u.label}:
        raise UsageError(f"Only the held-out speakers have the labels {', '.join(sorted(unseen))}. Name others.")
    return split


def _split(utterances: Sequence[Utterance], unit: str, held: Collection[Hashable]) -> Split:
    key = _UNITS[unit]
    return Split([u for u in utterances if key(u) not in held], [u for u in utterances if key(u) in held], unit)


def _choose(
    sizes: dict[Hashable, float], labels: dict[Hashable, set[str | None]], share: float, seed: int
) -> set[Hashable]:
    """The groups to hold out, or none if a label cannot be on both sides. Unlabelled audio has the label None."""
    order = list(sizes)
    random.Random(seed).shuffle(order)
    holders = defaultdict(list)
    for group in order:
        for label in labels[group]:
            holders[label].append(group)
    in_training = Counter({label: len(groups) for label, groups in holders.items()})
    held: set[Hashable] = set()
    wanted = share * sum(sizes.values())

    def can_spare(group: Hashable) -> bool:
        return group not in held and all(in_training[label] > 1 for label in labels[group])

    def comes_closer(group: Hashable) -> bool:
        return sizes[group] < 2 * wanted

    def hold(group: Hashable) -> None:
        nonlocal wanted
        held.add(group)
        in_training.subtract(labels[group])
        wanted -= sizes[group]

    # Rare labels have the least choice, so they choose first.
    for label in sorted(holders, key=lambda label: (len(holders[label]), label or "")):
        if held.isdisjoint(holders[label]):
            if not (spare := list(filter(can_spare, holders[label]))):
                return set()
            hold(next(filter(comes_closer, spare), min(spare, key=sizes.__getitem__)))
    for group in order:
        if comes_closer(group) and can_spare(group):
            hold(group)
    return held
