"""A column held as its distinct values, so that each is parsed once however many rows repeat it."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.runtime.results import printable
from weald.table.arrays import Values, as_arrow, plain_arrow
from weald.table.frames import Name

# Among numbers, dates and booleans these are missing values, in any letter case. In text only a blank is.
MISSING_WORDS = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none", "\\n"),
    *("?", "-", "--", ".", "\u2013", "\u2014"),
)
# In training these are words like any other. In prediction they are missing values, even if training had none.
PLACEHOLDERS = (
    *("unknown", "unk", "missing", "not available", "not applicable", "not known", "n.a.", "n/d", "tbd"),
    *("*", "**", "***", "??", "???", "..", "...", "---", "#div/0!", "#value!", "#num!", "#ref!", "#null!"),
)

_LONGEST_MISSING_WORD = max(len(word.encode()) for word in MISSING_WORDS)
_SAMPLE_ROWS = 1024
_BARE_NUMBER = re.compile(rb"-?[0-9]*\.?[0-9]+").fullmatch


class Cells(NamedTuple):
    """Row i holds `values[rows[i]]`, or `values[i]` where `rows` is None. Values may repeat or go unused."""

    values: pa.Array  # Or a NumPy array, for codes and for numbers that came as one.
    rows: np.ndarray | None = None
    words: np.ndarray | None = None  # Among numbers or dates: the code of each value in `Column.words`.
    as_given: pa.Array | None = None  # If `values` are category codes: the values that they were found from.

    def expand(self) -> pa.Array:
        return self.values if self.rows is None else self.values.take(self.rows)

    def holding(self, values: Values) -> "Cells":
        """The same rows, with each value replaced."""
        return Cells(values, self.rows)

    def first_row(self, at: int) -> int:
        """The first row that holds `values[at]`."""
        return at if self.rows is None else int(np.argmax(self.rows == at))

    def shown(self, at: int) -> str:
        """`values[at]`, for a message."""
        value = self.values[at].as_py()
        if not isinstance(value, str):
            return str(value)
        return repr(value if len(value) <= 40 else value[:37] + "...")


class Unreadable(Exception):
    """The value at position `at` is not of the type asked for."""

    def __init__(self, at: int, why: str = "") -> None:
        self.at, self.why = at, why


def to_cells(name: Name, values: Values, *, always: bool = False) -> Cells:
    """Any column as cells. Repeated values are stored once: `always`, or else where that saves time."""
    if always or isinstance(values, np.ndarray):
        values = as_arrow(values)
    kind = values.type
    if pa.types.is_dictionary(kind):
        return dictionary_cells(values)
    if not (is_text(kind) or pa.types.is_primitive(kind) or pa.types.is_decimal(kind)) or kind == pa.null():
        try:
            values = values.cast(pa.large_string())
        except pa.ArrowException:
            raise InputError(
                f"Column {name!r} holds {printable(kind, 60)}, not numbers, text, booleans or dates. "
                "Split it into plain columns, or ignore it."
            ) from None
    worth_it = always or (is_text(values.type) and not are_bare_numbers(values) and _repeats(values))
    return distinct(values) if worth_it else Cells(one_array(values))


def are_bare_numbers(text: pa.Array | pa.ChunkedArray) -> bool:
    """Whether the text seems to be digits, signs and points alone, which parse faster than they hash."""
    first = text.chunk(0) if isinstance(text, pa.ChunkedArray) and text.num_chunks else one_array(text)
    characters, bounds = bytes_of(first)
    if not len(characters) or characters.min() < ord("-") or characters.max() > ord("9"):
        return False
    return _BARE_NUMBER(characters[: bounds[bounds.searchsorted(1)]].tobytes()) is not None


def _repeats(text: pa.Array | pa.ChunkedArray) -> bool:
    """Whether a sample of the text repeats enough for hashing it to save time."""
    if len(text) < 16 * _SAMPLE_ROWS:
        return len(text) > 1
    counts = pc.value_counts(text.slice(len(text) // 2, _SAMPLE_ROWS)).field("counts").to_numpy()
    rare = counts[counts <= 8]  # One common value, such as a missing value, says nothing about the others.
    return bool(rare.sum() < _SAMPLE_ROWS / 4 or len(rare) < 0.97 * rare.sum())


def distinct(values: pa.Array | pa.ChunkedArray) -> Cells:
    coded = pc.dictionary_encode(values, null_encoding="encode")
    if isinstance(coded, pa.ChunkedArray) and coded.num_chunks > 1:  # The chunks share one dictionary.
        return Cells(
            coded.chunk(0).dictionary, np.concatenate([one.indices.to_numpy() for one in coded.chunks])
        )
    coded = one_array(coded)
    return Cells(coded.dictionary, coded.indices.to_numpy())


def dictionary_cells(values: pa.Array | pa.ChunkedArray, *, keep_unused: bool = False) -> Cells:
    """A dictionary array as cells. Categories that no row holds become nulls, unless kept."""
    coded = one_array(values)
    dictionary = pa.concat_arrays([as_arrow(coded.dictionary), pa.nulls(1, coded.dictionary.type)])
    indices = coded.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(dictionary) - 1)
    rows = indices.to_numpy().astype(np.intp)
    if not keep_unused:
        used = np.zeros(len(dictionary), bool)
        used[rows] = True
        if not used[:-1].all():
            dictionary = pc.if_else(used, dictionary, None)
    return Cells(dictionary, rows)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_large_string(kind) or pa.types.is_string(kind)


def one_array(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, with no copy where there is one chunk."""
    if isinstance(values, pa.Array):
        return values
    if values.num_chunks == 1:
        return values.chunk(0)
    if not values.num_chunks:  # Older PyArrow cannot combine no chunks of a dictionary.
        return pa.nulls(0, values.type)
    values = plain_arrow(values)
    return values if isinstance(values, pa.Array) else values.combine_chunks()


def to_mask(flags: pa.Array) -> np.ndarray:
    """Arrow booleans in NumPy, with a null as false."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def is_present(values: pa.Array) -> np.ndarray:
    return to_mask(values.is_valid()) if values.null_count else np.ones(len(values), bool)


def bytes_of(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """All the values' bytes, which are far quicker to search than the values, and the bounds of each."""
    _, offsets, data = text.buffers()
    if data is None or not len(text):
        return np.empty(0, np.uint8), np.zeros(len(text) + 1, np.int32)
    bounds = np.frombuffer(offsets, np.int32 if text.type in (pa.string(), pa.binary()) else np.int64)
    bounds = bounds[text.offset : text.offset + len(text) + 1]
    return np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0] if bounds[0] else bounds


def trimmed(text: pa.Array) -> pa.Array:
    """Text without spaces at its ends or words that mean "missing", to be read as another type."""
    characters, bounds = bytes_of(text)
    if _all_end_in_digits(text, characters, bounds):
        return text
    if text.null_count or characters.view(np.int8).min(initial=127) <= ord(" "):  # Non-ASCII is negative.
        text = pc.utf8_trim_whitespace(text)
        characters, bounds = bytes_of(text)
    short = np.flatnonzero(np.diff(bounds) <= _LONGEST_MISSING_WORD)
    found = pc.is_in(pc.ascii_lower(text.take(short)), pa.array(MISSING_WORDS, text.type))
    if not found.true_count:
        return text
    is_missing = np.zeros(len(text), bool)
    is_missing[short] = to_mask(found)
    return keeping(text, ~is_missing)


def keeping(values: pa.Array, kept: np.ndarray) -> pa.Array:
    """The values, with the others null. `if_else` would leave their bytes behind."""
    return values if kept.all() else values.take(pa.array(np.arange(len(values)), mask=~kept))


def _all_end_in_digits(text: pa.Array, characters: np.ndarray, bounds: np.ndarray) -> bool:
    """Whether there are no spaces or letters, and no value is empty or only punctuation."""
    if not len(characters) or characters.min() <= ord(" ") or characters.max() > ord("9"):
        return False
    if np.count_nonzero(bounds[1:] == bounds[:-1]) != text.null_count:
        return False
    return bool(characters.take(bounds[1:] - 1).min() >= ord("0"))


def require_read(text: pa.Array, read: np.ndarray, why: str = "") -> None:
    """Raise at the first value that is neither missing nor among those `read`."""
    unread = is_present(text) & ~read
    if unread.any():
        raise Unreadable(int(unread.argmax()), why)
