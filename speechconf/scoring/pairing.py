"""Deciding which hypothesis belongs to which reference: by id, in order, or as whole documents."""

import logging
import re
from collections.abc import Sequence
from itertools import compress, takewhile, zip_longest
from pathlib import Path

from speechconf.corpora.readers.lines import TIME_STAMP, looks_like_id
from speechconf.corpora.readers.record import Dialogue, Record, joined
from speechconf.corpora.transcripts import Transcripts, read_transcripts, split_ids
from speechconf.errors import DataError
from speechconf.scoring.ids import match_ids, printable, share_ids

_Pairs = tuple[list[Record], list[str]]  # The references, and the hypothesis of each.

# Words that start sentences and name no recording. They spare a short file of prose a needless question.
_OPENERS = frozenset(
    "the this that there it he she we you they my and but what how hello good please "  # noqa: SIM905
    "der die das ich le la les je el los".split()
)

_PUNCTUATED = re.compile(r"[,.?!]$|\w['’]\w")
_LIBRISPEECH_ID = re.compile(r"(?:^|[/\\])(\d+)-\d+-0\d{3}(?:\.\w+)?$")

logger = logging.getLogger(__name__)


def pair_systems(
    references: Transcripts,
    hypotheses: Sequence[Path],
    *,
    ids: bool | None = None,
    columns: Sequence[str | None] = (),
    join: bool = True,
) -> tuple[list[Record], list[list[str]]]:
    """Read each system's file or folder. Return the references, and each system's texts in their order.

    `ids` says whether the lines of a text file start with an id. With None that is worked out from both
    sides, and `DataError` is raised if they leave a doubt. `columns` has the choice of text for each system.
    With `join`, the timed segments of a recording are scored as one against a transcript of all of it.
    """
    sides = (read_transcripts(path, "hypothesis", column) for path, column in zip_longest(hypotheses, columns))
    systems = [_pair(references, side, ids, join) for side in sides]
    entries, outputs = systems[0][0], [texts for _, texts in systems]
    if any(others != entries for others, _ in systems):
        raise DataError(
            f"{' and '.join(map(str, hypotheses))} do not divide {references.path} into the same utterances. "
            "Give all of them the same ids, or the same number of lines."
        )
    # A line that is blank in every file is no utterance.
    kept = [e.id or e.audio or e.text.strip() or any(texts[i] for texts in outputs) for i, e in enumerate(entries)]
    return list(compress(entries, kept)), [list(compress(texts, kept)) for texts in outputs]


def speakers_of(references: Sequence[Record]) -> list[str | None]:
    """The speakers as they are stated, or else as LibriSpeech's ids give them."""
    if not any(entry.speaker for entry in references):
        names = list(takewhile(bool, (_LIBRISPEECH_ID.search(entry.id or entry.audio) for entry in references)))
        if len(names) == len(references):
            return [name and name[1] for name in names]
    return [entry.speaker for entry in references]


def _pair(references: Transcripts, hypotheses: Transcripts, ids: bool | None, join: bool) -> _Pairs:
    sides = [references, hypotheses]
    were_lines = {side.path for side in sides if side.kind == "lines"}
    for index in 0, 1:
        side, other = sides[index], sides[1 - index]
        if side.kind == "lines" and _starts_with_ids(side, other, ids):
            sides[index] = split_ids(side)
    if join:
        sides = _as_dialogues(*sides)
        sides = [_joined_for(side, other, ids) for side, other in (sides, sides[::-1])]
    references, hypotheses = sides
    if references.named and hypotheses.named:
        return references.entries, match_ids(references, hypotheses)
    for side, other in sides, sides[::-1]:
        if side.named and len(side.entries) > 1 and (ids is not False or other.kind == "document"):
            if not other.first_words():
                raise DataError(f"{other.path} holds no text. Check that it is the right file, and complete.")
            purpose = "if those are spoken words" if side.path in were_lines else "to pair the texts in order"
            raise DataError(
                f"{side.path} holds {len(side.entries):,} utterances or channels with ids, such as "
                f"{printable(side.entries[0].id or side.entries[0].audio)}, but {other.path} has none of these ids. "
                f"Give both sides the same ids, or pass --no-ids {purpose}."
            )
    return _pair_in_order(references, hypotheses)


def _as_dialogues(references: Transcripts, hypotheses: Transcripts) -> list[Transcripts]:
    """Where both sides have speakers, their texts keep them. Unless they are divided alike, each recording is one."""
    sides = [references, hypotheses]
    has_dialogues = [any(isinstance(entry.text, Dialogue) for entry in side.entries) for side in sides]
    is_timed = [side.has_speakers and all(e.offset_seconds is not None for e in side.entries) for side in sides]
    if not all(map(max, has_dialogues, is_timed)):
        return sides
    is_alike = len(references.entries) == len(hypotheses.entries) and (not references.named or share_ids(*sides))
    if is_alike and has_dialogues[0] == has_dialogues[1]:
        return [side._replace(entries=[e._replace(text=joined([e])) for e in side.entries]) for side in sides]
    return [side.by_recording(mix=True) for side in sides]


def _joined_for(side: Transcripts, other: Transcripts, ids: bool | None) -> Transcripts:
    """With a record for each recording, if `side` has timed segments and `other` knows only whole recordings."""
    if not side.is_segmented or other.is_segmented:
        return side
    whole = side.by_recording()
    if not other.named:
        return whole if len(whole.entries) == 1 and (ids is not False or other.kind == "document") else side
    same_ids = {entry.id for entry in side.entries if entry.id} & {entry.id for entry in other.entries}
    return whole if not same_ids and share_ids(whole, other) else side


def _starts_with_ids(side: Transcripts, other: Transcripts, ids: bool | None) -> bool:
    words = side.first_words()
    if not words or ids is False or (not ids and all(map(TIME_STAMP.match, words))):
        return False
    others = other.first_words() if other.kind == "lines" else []
    sample = words[:: len(words) // 1000 + 1]
    shaped = 2 * sum(map(looks_like_id, sample)) > len(sample)
    if ids:
        # `transcribe` prints no id for a single recording.
        one_named = other.named and len(other.entries) == 1 and looks_like_id(other.entries[0].id)
        return len(words) > 1 or shaped or not one_named
    if other.named:
        # Part of a match will do, since the mismatch is then reported.
        return (shaped and len(words) > 1) or share_ids(split_ids(side), other) or _doubt(side, shaped)
    if shaped and (len(words) > 1 or words == others):
        if len(words) == 1:
            logger.warning("Took %r for an id. If it is a word, pass --no-ids.", words[0])
        return True
    if shaped or not others:
        return _doubt(side, shaped)
    several = len(set(words)) == len(words) > 1
    numbered = all(any(map(str.isdigit, word)) for word in words) and (several or words[0] in others)
    # Ids are distinct and are found on both sides. Sentences soon start with the same word twice.
    shared = several and 2 * len(set(words) & set(others)) > len(words)
    prose = len(words) < 20 and any(word.lower() in _OPENERS or _PUNCTUATED.search(word) for word in words + others)
    only_words = all(len(entry.text.split()) < 2 for entry in side.entries)
    return _doubt(side, not only_words and (numbered or (shared and not prose)))


def _doubt(side: Transcripts, in_doubt: bool) -> bool:
    """Stop if there is a doubt; otherwise the lines are plain text."""
    if in_doubt:
        entry = next(entry for entry in side.entries if entry.text.strip())
        raise DataError(
            f"{entry.place}: cannot tell whether the first word, {entry.text.split()[0]!r}, is an id. "
            "Pass --ids if each line starts with an id, or --no-ids if the lines are only text."
        )
    return False


def _pair_in_order(references: Transcripts, hypotheses: Transcripts) -> _Pairs:
    sides, entries = (references, hypotheses), references.entries
    ours, theirs = (
        [entry.text if isinstance(entry.text, Dialogue) else entry.text.strip() for entry in side.entries]
        for side in sides
    )
    filled = [[text for text in texts if text] for texts in (ours, theirs)]
    used = [max((i + 1 for i, text in enumerate(texts) if text), default=0) for texts in (ours, theirs)]
    if not any(used):
        raise DataError(f"{references.path} and {hypotheses.path} hold no text. Check the two paths.")
    if len(ours) != len(theirs) and used[0] != used[1] and len(filled[0]) == len(filled[1]):
        spoken = iter(filled[1])  # The blank lines are only spacing.
        return entries, [text and next(spoken) for text in ours]
    if max(used) <= min(len(ours), len(theirs)):
        # A blank line is an utterance in which nothing was said, or nothing was recognised.
        return entries, (theirs + [""] * len(ours))[: len(ours)]
    if min(map(len, filled)) <= 1:
        if max(map(len, filled)) > 1 and all(side.kind != "document" for side in sides):
            logger.warning("One side is a single text, so the other's lines were joined into one.")
        whole = entries[0] if len(entries) == 1 else Record("\n".join(ours), references.path)
        return [whole], ["\n".join(theirs)]
    raise DataError(
        f"{references.path} has {used[0]:,} lines of text and {hypotheses.path} has {used[1]:,}. "
        "Give each utterance a line on both sides, blank if it is empty, or start the lines with ids and "
        "pass --ids. To score a whole document, put one side on a single line."
    )
