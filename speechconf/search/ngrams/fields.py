"""Splits a block of text at white space with no Python object for each field, which is most of the cost of reading."""

from contextlib import suppress

import numpy as np

_NUMBER_BYTES = 64
_MASKS = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Fields:
    """Fields are numbered in order. `line_ends` has how many there are up to the end of each line."""

    def __init__(self, text: bytes) -> None:
        self._text = b" " + text + b"\n" + b" " * _NUMBER_BYTES
        characters = np.frombuffer(self._text, np.uint8)
        spaces = (characters == ord(" ")) | (characters - ord("\t") < len(b"\t\n\v\f\r"))
        edges = np.flatnonzero(spaces[:-1] != spaces[1:]) + 1
        self._starts, self._lengths = edges[::2], edges[1::2] - edges[::2]
        self.line_ends = np.searchsorted(self._starts, np.flatnonzero(characters == ord("\n")))
        # The eight bytes that start at each place.
        self._eights = np.ndarray(len(characters) - 7, "<u8", self._text, strides=(1,))

    def __getitem__(self, field: int) -> bytes:
        return self._text[(start := self._starts[field]) : start + self._lengths[field]]

    def hashes(self, fields: np.ndarray) -> np.ndarray:
        hashes, rows, offset = np.zeros(len(fields), np.uint64), np.arange(len(fields)), 0
        while len(rows):
            mixed = hashes[rows] ^ self._eight(fields, offset)
            for _ in range(2):  # After one round, the next bytes could undo a change in the last of these.
                mixed *= _ODD_MULTIPLIER
                mixed ^= mixed >> 32
            hashes[rows] = mixed
            longer = self._lengths[fields] > (offset := offset + 8)
            rows, fields = rows[longer], fields[longer]
        return hashes

    def numbers(self, fields: np.ndarray) -> np.ndarray:
        """NaN stands for what is not a number."""
        if (longest := self._lengths[fields].max(initial=1)) <= _NUMBER_BYTES:
            columns = [self._eight(fields, offset) for offset in range(0, longest, 8)]
            with suppress(ValueError):
                return np.stack(columns, 1).view(f"S{8 * len(columns)}")[:, 0].astype(np.float64)
        if len(fields) == 1:
            return np.array([np.nan])
        return np.concatenate([self.numbers(half) for half in np.array_split(fields, 2)])

    def _eight(self, fields: np.ndarray, offset: int) -> np.ndarray:
        """Eight bytes of each field, with zeros past its end."""
        return self._eights[self._starts[fields] + offset] & _MASKS.take(self._lengths[fields] - offset, mode="clip")
