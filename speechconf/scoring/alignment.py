"""One hypothesis lined up with its reference."""

from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Literal, NamedTuple

import regex
from rapidfuzz.distance import Editops, Levenshtein

from speechconf.errors import DataError
from speechconf.text.normalize import UNSPACED, Normalization, normalize_many

Unit = Literal["word", "character", "mixed"]
# A unit of the reference and the hypothesis's in its place. One is empty for an insertion or a deletion.
Column = tuple[str, str]

# Aligning two unrelated texts takes quadratic time. This is 100 hours of speech in words, 18 in characters.
MAX_UNITS = 1_000_000
# About 40 seconds of speech: short enough to read, and too long for most errors to spill into the next.
_PASSAGE_UNITS = {"word": 100, "mixed": 100, "character": 500}
# Arrays pay for many short texts.
_LEAST_FOR_ARRAYS, _LONGEST_FOR_ARRAYS = 32, 5000

_UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
_MIXED_UNIT = regex.compile(f"[{UNSPACED}]|[^ {UNSPACED}]+")
_OPTIONAL_SPACE = regex.compile(f"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")


class Tally(NamedTuple):
    """The `errors` in some `words` of reference."""

    errors: int
    words: int

    @property
    def rate(self) -> float:
        return self.errors / max(self.words, 1)


class Alignment(NamedTuple):
    """Two normalised texts, the reference's `length` in `unit`s, and the edits that make it the hypothesis."""

    reference: str
    hypothesis: str
    unit: Unit
    length: int
    edits: Editops

    @classmethod
    def of(cls, reference: str, hypothesis: str, *, cer: bool) -> "Alignment":
        both = reference + hypothesis
        unit: Unit = "character" if cer else "mixed" if _has_unspaced(both) else "word"
        ref: Sequence[Hashable] = _split(reference, unit)
        hyp: Sequence[Hashable] = ref if hypothesis == reference else _split(hypothesis, unit)
        if (longest := max(len(ref), len(hyp))) > MAX_UNITS:
            raise DataError(
                f"A transcript has {longest:,} {'characters' if cer else 'words'}, and at most "
                f"{MAX_UNITS:,} can be aligned in one piece. Split it into utterances."
            )
        if longest > 5000 and not (cer and both.isascii()):
            # RapidFuzz is twice as fast on codes under 256, so the commonest units get those.
            codes = {each: code for code, (each, _) in enumerate(Counter(chain(ref, hyp)).most_common())}
            ref, hyp = [codes[each] for each in ref], [codes[each] for each in hyp]
        # The hint starts with a narrow band that widens as needed, so that few errors take little time.
        return cls(reference, hypothesis, unit, len(ref), Levenshtein.editops(ref, hyp, score_hint=64))

    def passage_tallies(self) -> list[Tally]:
        """A long transcript is cut into passages of equal length, of which the last takes the remainder."""
        size = _PASSAGE_UNITS[self.unit]
        if (last := self.length // size - 1) <= 0:
            return [Tally(len(self.edits), self.length)]
        errors = [0] * (last + 1)
        for edit in self.edits:
            errors[min(edit.src_pos // size, last)] += 1
        return [Tally(count, size + (index == last) * (self.length % size)) for index, count in enumerate(errors)]

    def passages(self) -> list[list[Column]]:
        """The columns of each of `passage_tallies`."""
        ref, hyp = _split(self.reference, self.unit), _split(self.hypothesis, self.unit)
        size = _PASSAGE_UNITS[self.unit]
        passages: list[list[Column]] = [[] for _ in range(max(self.length // size, 1))]
        for tag, start, end, hyp_start, hyp_end in self.edits.as_opcodes().as_list():
            for step in range(max(end - start, hyp_end - hyp_start)):
                position = start if tag == "insert" else start + step
                passages[min(position // size, len(passages) - 1)].append(
                    ("" if tag == "insert" else ref[position], "" if tag == "delete" else hyp[hyp_start + step])
                )
        return passages

    def mistakes(self) -> list[Column]:
        ref, hyp = _split(self.reference, self.unit), _split(self.hypothesis, self.unit)
        return [
            ("" if edit.tag == "insert" else ref[edit.src_pos], "" if edit.tag == "delete" else hyp[edit.dest_pos])
            for edit in self.edits
        ]


class Batch(NamedTuple):
    """Many alignments, field by field. An object for each would take a good part of the time."""

    references: Sequence[str] = ()
    hypotheses: Sequence[str] = ()
    units: Sequence[Unit] = ()
    lengths: Sequence[int] = ()
    edits: Sequence[Editops] = ()

    @classmethod
    def of(cls, alignments: Iterable[Alignment]) -> "Batch":
        return cls(*zip(*alignments, strict=True))

    def alignments(self) -> Iterator[Alignment]:
        return map(Alignment, *self)


def align_batch(references: list[str], hypotheses: list[str], normalize: Normalization, cer: bool) -> Batch:
    texts, count = normalize_many(references + hypotheses, normalize), len(references)
    if cer:
        texts = [" ".join(text.split()) for text in texts]
    refs, hyps, whole = texts[:count], texts[count:], " \n ".join(texts)
    if cer or count < _LEAST_FOR_ARRAYS or max(map(len, texts)) > _LONGEST_FOR_ARRAYS or _has_unspaced(whole):
        return Batch.of(Alignment.of(ref, hyp, cer=cer) for ref, hyp in zip(refs, hyps, strict=True))
    words = _hashed_words(whole)
    ours, theirs = words[:count], words[count:]
    return Batch(refs, hyps, ["word"] * count, list(map(len, ours)), list(map(Levenshtein.editops, ours, theirs)))


def _hashed_words(lines: str) -> "list[array[int]]":
    """The words of each line as 64-bit hashes. RapidFuzz compares those anyway, and a string a word costs far more.

    A line break must have a space on each side.
    """
    import numpy as np

    content = f" {lines} \n{' ' * 8}".encode(errors="surrogatepass")
    in_word = np.frombuffer(content, np.uint8) != ord(" ")
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    starts, sizes = edges[::2], edges[1::2] - edges[::2]
    eight_bytes_at = np.ndarray(len(content) - 7, "<u8", content, strides=1)
    # A word of under eight bytes is its own bytes and size. A longer one is mixed in, eight bytes at a time.
    hashes = eight_bytes_at[starts] << (64 - 8 * np.minimum(sizes, 7)).view(np.uint64)
    hashes ^= sizes.view(np.uint64)
    breaks = np.flatnonzero(hashes == ord("\n") << 56 | 1).tolist()
    done = 7
    longer = np.flatnonzero(sizes > done)
    while len(longer):
        mixed = hashes[longer] * 0x9E3779B97F4A7C15
        mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15
        hashes[longer] = mixed + eight_bytes_at[starts[longer] + np.minimum(done, sizes[longer] - 8)]
        done += 8
        longer = longer[sizes[longer] > done]
    flat = array("Q", hashes.tobytes())
    return [flat[before + 1 : end] for before, end in pairwise([-1, *breaks])]


def _has_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_UNSPACED_CHARACTER.search(text))


def _split(text: str, unit: Unit) -> Sequence[str]:
    if text.isascii() or unit == "word":
        return text if unit == "character" else text.split()
    return _OPTIONAL_SPACE.sub("", text) if unit == "character" else _MIXED_UNIT.findall(text)
