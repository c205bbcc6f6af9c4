"""A column held as its distinct values, so that each is parsed once however many rows repeat it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.frames import Values

# Among numbers, dates and booleans these are gaps, in any case. Among text only a blank is.
GAP_WORDS = (
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "nat",
    "null",
    "none",
    "?",
    "-",
    "--",
    ".",
    "\u2013",
    "\u2014",
)


class Cells(NamedTuple):
    """Row i holds `values[rows[i]]`, or `values[i]` where `rows` is None. Values may repeat or go unused."""

    values: Values
    rows: np.ndarray | None = None

    def expand(self) -> Values:
        return self.values if self.rows is None else self.values.take(self.rows)

    def first_row(self, at: int) -> int:
        """The first row that holds `values[at]`."""
        return at if self.rows is None else int(np.argmax(self.rows == at))


class Unreadable(Exception):
    """The value at position `at` is not of the type asked for."""

    def __init__(self, at: int, why: str = "") -> None:
        self.at, self.why = at, why


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_large_string(kind) or pa.types.is_string(kind)


def whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, with no copy where there is one chunk."""
    if isinstance(values, pa.Array):
        return values
    return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()


def distinct(values: pa.Array | pa.ChunkedArray) -> Cells:
    coded = whole(pc.dictionary_encode(values, null_encoding="encode"))
    return Cells(coded.dictionary, coded.indices.to_numpy())


def categories(values: pa.Array | pa.ChunkedArray, *, keep_unused: bool = False) -> Cells:
    """A dictionary array as cells. Categories that no row holds become nulls, unless kept."""
    coded = whole(values)
    levels = pa.concat_arrays([coded.dictionary, pa.nulls(1, coded.dictionary.type)])
    indices = coded.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(levels) - 1)
    rows = indices.to_numpy().astype(np.intp)
    if not keep_unused:
        used = np.zeros(len(levels), bool)
        used[rows] = True
        if not used[:-1].all():
            levels = pc.if_else(used, levels, None)
    return Cells(levels, rows)


def to_mask(flags: pa.Array) -> np.ndarray:
    """Arrow booleans in NumPy, with a null as false."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def is_present(values: pa.Array) -> np.ndarray:
    return to_mask(values.is_valid()) if values.null_count else np.ones(len(values), bool)


def trimmed(text: pa.Array) -> pa.Array:
    """Text without spaces at its ends or words that stand for a gap, to be read as another type."""
    text = pc.utf8_trim_whitespace(text)
    gaps = pc.is_in(pc.ascii_lower(text), pa.array(GAP_WORDS, text.type))
    return pc.if_else(gaps, None, text) if gaps.true_count else text


def require_read(text: pa.Array, read: np.ndarray, why: str = "") -> None:
    """Raise at the first value that is neither a gap nor among those `read`."""
    unread = is_present(text) & ~read
    if unread.any():
        raise Unreadable(int(unread.argmax()), why)
