"""The one set of rules that types a column, whether it comes from a file or sits in a frame.

For file readers, which hold Arrow text (chunked or not) or typed arrays:

    guess(name, values, declared=None, decimal=".")     -> Column
    convert(column, values, first_row=1)                -> Arrow array, by a Column already known
    guess_and_convert(name, values, declared, decimal)  -> both, parsing once

`declared` is a value of `column_types`. `decimal` is the mark to assume where the values (1,234) leave it
open. A dictionary array counts as the user's categories, so pass plain text for it to be guessed. Converted
numbers are int64 (uint64 if need be) or float64, booleans are bool, dates are timestamps, and levels are
trimmed text, or an ordered dictionary where they have an order; no level is ever blanked. The Column holds
the spelling, so pass it on in `column_types` when fitting on the converted table.

The encoder uses `learn_column` and `read_column`, which keep repeated values folded and give levels as codes.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError, suggestion
from weald.runtime.results import printable
from weald.table.cells import (
    GAP_WORDS,
    Cells,
    Unreadable,
    categories,
    distinct,
    is_text,
    require_read,
    to_mask,
    trimmed,
    whole,
)
from weald.table.date_text import Undecided, in_zone, looks_like_date, read_dates
from weald.table.frames import Name, Values, as_arrow, as_values
from weald.table.levels import UNSEEN, learn_levels, level_codes, spell
from weald.table.number_text import (
    BOOLEAN_WORDS,
    decimal_mark,
    guess_numbers,
    looks_like_number,
    read_booleans,
    read_numbers,
)
from weald.table.schema import MOST_LEVELS, Column, Kind

Declared = str | Column | Iterable[Any] | None

TYPE_NAMES: dict[str, Kind] = {"number": "number", "text": "levels", "date": "date", "boolean": "boolean"}
_NOUNS = {"number": "a number", "boolean": "yes or no", "date": "a date", "levels": "a level"}
_DECLARED = "set by column_types"
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_GLANCE = 1024


def guess(name: Name, values: Values, declared: Declared = None, decimal: str = ".") -> Column:
    return learn_column(name, as_values(values, name), declared, decimal)[0]


def convert(column: Column, values: Values, first_row: int = 1) -> pa.Array | pa.ChunkedArray:
    values = as_values(values, column.name)
    if column.kind != "levels":
        return as_arrow(read_column(column, values, first_row).expand())
    cells = _fold(column.name, values, levels=True)
    text = spell(cells.values)
    text = pc.if_else(pc.equal(pc.binary_length(text), 0), None, text)
    if not column.ordered:
        return Cells(text, cells.rows).expand()
    codes = level_codes(column, cells.values)
    unseen = pc.unique(text.filter(codes == UNSEEN))
    levels = pa.concat_arrays([pa.array(column.levels, text.type), unseen])
    indices = pc.coalesce(pa.array(codes, mask=codes < 0), pc.index_in(text, levels))
    return pa.DictionaryArray.from_arrays(Cells(indices, cells.rows).expand(), levels, ordered=True)


def guess_and_convert(
    name: Name, values: Values, declared: Declared = None, decimal: str = "."
) -> tuple[Column, pa.Array | pa.ChunkedArray]:
    column, cells = learn_column(name, as_values(values, name), declared, decimal)
    if column.kind != "levels":
        return column, as_arrow(cells.expand())
    codes = Cells(pa.array(cells.values, mask=cells.values < 0), cells.rows).expand()
    levels = pa.array(column.levels, pa.large_string())
    return column, pa.DictionaryArray.from_arrays(
        codes, levels, ordered=True
    ) if column.ordered else levels.take(codes)


def learn_column(
    name: Name, values: Values, declared: Declared = None, decimal: str = "."
) -> tuple[Column, Cells]:
    """Decide a column's type and spelling, and read it by them."""
    if declared is not None:
        return _learn_declared(
            _declare(name, declared, decimal), values, spelled=isinstance(declared, Column)
        )
    if isinstance(values, np.ndarray):
        if values.dtype.kind == "b":
            return Column(name, "boolean", reason="stored as booleans"), Cells(values)
        if not (len(values) and values[0] != values[0] and np.isnan(values).all()):
            return Column(name, reason="stored as numbers"), Cells(values)
        values = pa.nulls(len(values))
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _learn_levels(
            Column(name, "levels", ordered=kind.ordered, reason="stored as categories"), values
        )
    if values.null_count == len(values):
        # As levels, whatever it holds later is merely unseen.
        return Column(name, "levels", reason="no values"), Cells(np.full(len(values), -1, np.int32))
    cells = _fold(name, values)
    if is_text(cells.values.type):
        return _learn_text(name, cells, decimal)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        column = Column(name, "date", zone=getattr(kind, "tz", None), reason="stored as dates")
    elif pa.types.is_boolean(kind):
        column = Column(name, "boolean", reason="stored as booleans")
    else:
        column = Column(
            name, reason="times, in seconds" if pa.types.is_temporal(kind) else "stored as numbers"
        )
    return column, _read(column, cells)


def read_column(column: Column, values: Values, first_row: int = 1) -> Cells:
    """A column by its stored type: numbers, booleans, timestamps in its zone, or the codes of its levels."""
    if isinstance(values, np.ndarray) and (
        column.kind == "number" or (column.kind == "boolean" and values.dtype.kind == "b")
    ):
        return Cells(values)
    return _read(column, _fold(column.name, values, levels=column.kind == "levels"), first_row)


def _fold(name: Name, values: Values, *, levels: bool = False) -> Cells:
    """Any column as cells, with repeats folded where that saves work."""
    if isinstance(values, np.ndarray) or levels:
        values = as_arrow(values)
    kind = values.type
    if pa.types.is_dictionary(kind):
        return categories(values)
    if pa.types.is_null(kind):
        values = values.cast(pa.string())
    elif pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or "binary" in str(kind):
        try:
            values = values.cast(pa.large_string())
        except pa.ArrowException:
            raise InputError(
                f"Column {name!r} holds {printable(kind, 60)}, not numbers, text, booleans or dates. "
                "Split it into plain columns, or ignore it."
            ) from None
    if levels or (is_text(values.type) and _repeats(values)):
        return distinct(values)
    return Cells(whole(values))


def _repeats(text: pa.Array | pa.ChunkedArray) -> bool:
    """Whether enough of the text repeats, at a glance, to repay hashing it."""
    if len(text) < 16 * _GLANCE:
        return len(text) > 1
    return len(pc.unique(text.slice(len(text) // 2, _GLANCE))) < 0.97 * _GLANCE


def _first_word(text: pa.Array) -> str | None:
    """The first value that is not a gap. It alone rules out most types, with no scan."""
    for value in text[:8].to_pylist():
        if value is not None and value.strip().lower() not in GAP_WORDS:
            return value.strip()
    rest = trimmed(text).drop_null() if len(text) > 8 else ()
    return rest[0].as_py() if len(rest) else None


def _learn_text(name: Name, cells: Cells, decimal: str) -> tuple[Column, Cells]:
    word, reason = _first_word(cells.values) or "", "text"
    try:
        if word.lower() in BOOLEAN_WORDS:
            flags = read_booleans(trimmed(cells.values), digits=False)
            return Column(name, "boolean", reason="every value is yes, no, true or false"), Cells(
                flags, cells.rows
            )
        if looks_like_number(word):
            reason = "is not a number"
            numbers, decimal = guess_numbers(trimmed(cells.values), decimal)
            reason = "every value is a number" + (", with a decimal comma" if decimal == "," else "")
            return Column(name, decimal=decimal, reason=reason), Cells(numbers, cells.rows)
        if looks_like_date(word):
            reason = "is not a date"
            return _learn_dates(Column(name, "date", reason="every value is a date"), cells)
    except Unreadable as odd:
        if reason != "text":
            reason = f"{_shown(cells, odd.at)} {odd.why or reason}"
    return _with_levels(Column(name, "levels", reason=reason), cells)


def _learn_dates(column: Column, cells: Cells) -> tuple[Column, Cells]:
    dates, date_format = _text_as_dates(column, cells)
    reason = column.reason + (f", written as {date_format}" if date_format else "")
    column = replace(column, date_format=date_format, zone=column.zone or dates.type.tz, reason=reason)
    return column, Cells(in_zone(dates, column.zone), cells.rows)


def _learn_levels(column: Column, values: Values) -> tuple[Column, Cells]:
    in_order = column.ordered and not isinstance(values, np.ndarray) and pa.types.is_dictionary(values.type)
    cells = categories(values, keep_unused=True) if in_order else _fold(column.name, values, levels=True)
    return _with_levels(column, cells, in_order=in_order)


def _with_levels(column: Column, cells: Cells, *, in_order: bool = False) -> tuple[Column, Cells]:
    levels, codes = learn_levels(cells.values, in_order=in_order)
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"Column {column.name!r} has over {MOST_LEVELS:,} levels, which is the limit. Ignore it."
        )
    return replace(column, levels=levels, reason=column.reason if levels else "no values"), Cells(
        codes, cells.rows
    )


def _declare(name: Name, declared: Declared, decimal: str) -> Column:
    """The Column that a value of `column_types` stands for."""
    if isinstance(declared, Column):
        return replace(declared, name=name)
    if isinstance(declared, str) and declared in TYPE_NAMES:
        return Column(name, TYPE_NAMES[declared], decimal=decimal, reason=_DECLARED)
    if isinstance(declared, str) and "%" in declared:
        try:
            datetime.strptime(datetime.now().astimezone().strftime(declared), declared)
        except Exception as error:
            raise InputError(
                f"column_types gives {name!r} a date format that cannot be used: {error}."
            ) from None
        return Column(name, "date", date_format=declared, reason=_DECLARED)
    if isinstance(declared, str | set | frozenset) or not isinstance(declared, Iterable):
        raise InputError(
            f"column_types gives {name!r} the type {declared!r}. {suggestion(declared, TYPE_NAMES)} "
            "A list of levels in order, or a date format such as '%d/%m/%Y', will also do."
        )
    given = np.fromiter(declared, object)
    levels, _ = learn_levels(whole(as_arrow(as_values(given, name))), in_order=True)
    if not levels or len(levels) < len(given):
        raise InputError(f"column_types must list each level of {name!r} once, and none may be blank.")
    return Column(name, "levels", levels, ordered=True, reason=_DECLARED)


def _learn_declared(column: Column, values: Values, *, spelled: bool) -> tuple[Column, Cells]:
    if column.kind == "levels" and not (column.ordered and column.levels):
        return _learn_levels(column, values)
    cells = _fold(column.name, values, levels=column.kind == "levels")
    text = is_text(cells.values.type)
    try:
        if column.kind == "date" and text:
            return _learn_dates(column, cells)
    except Unreadable as odd:
        raise _refusal(column, cells, odd, 1) from None
    if column.kind == "date":
        column = replace(column, zone=column.zone or getattr(cells.values.type, "tz", None))
    elif column.kind == "number" and text and not spelled:
        column = replace(column, decimal=decimal_mark(trimmed(cells.values), column.decimal))
    read = _read(column, cells)
    if column.kind == "levels" and (unlisted := read.values == UNSEEN).any():
        at = int(unlisted.argmax())
        raise InputError(
            f"Column {column.name!r}, row {cells.first_row(at) + 1}: {_shown(cells, at)} is not among the levels "
            f"in column_types. {suggestion(cells.values[at].as_py(), column.levels[:1000])} Or add it to the list."
        )
    return column, read


def _read(column: Column, cells: Cells, first_row: int = 1) -> Cells:
    try:
        if column.kind == "levels":
            return Cells(level_codes(column, cells.values), cells.rows)
        if column.kind == "date":
            return Cells(in_zone(_as_dates(column, cells, first_row), column.zone), cells.rows)
        if column.kind == "boolean":
            return Cells(_as_booleans(cells.values), cells.rows)
        return Cells(_as_numbers(cells.values, column.decimal), cells.rows)
    except Unreadable as odd:
        raise _refusal(column, cells, odd, first_row) from None


def _as_numbers(values: pa.Array, decimal: str) -> pa.Array:
    kind = values.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return values
    if is_text(kind):
        return read_numbers(trimmed(values), decimal)
    if pa.types.is_decimal(kind):  # Through text, the nearest float is found, and integers stay exact.
        return read_numbers(values.cast(pa.string()), ".")
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        ticks = values.view(pa.int64() if kind.bit_width == 64 else pa.int32())
        return pc.divide(ticks.cast(pa.float64(), safe=False), _TICKS[kind.unit])
    require_read(values, np.zeros(len(values), bool))
    return pa.nulls(len(values), pa.float64())


def _as_booleans(values: pa.Array) -> pa.Array:
    if pa.types.is_boolean(values.type):
        return values
    if is_text(values.type):
        return read_booleans(trimmed(values), digits=True)
    numbers = as_arrow(_as_numbers(values, ".")).cast(pa.float64(), safe=False)
    require_read(numbers, to_mask(pc.or_(pc.equal(numbers, 0), pc.equal(numbers, 1))))
    return numbers.cast(pa.bool_())


def _as_dates(column: Column, cells: Cells, first_row: int) -> pa.Array:
    values = cells.values
    if pa.types.is_timestamp(values.type):
        return values
    if pa.types.is_date(values.type):
        return values.cast(pa.timestamp("ms"))
    return _text_as_dates(column, Cells(spell(as_arrow(values)), cells.rows), first_row)[0]


def _text_as_dates(column: Column, cells: Cells, first_row: int = 1) -> tuple[pa.Array, str | None]:
    try:
        return read_dates(trimmed(cells.values), column.date_format, column.zone)
    except Undecided as doubt:

        def place(at: int) -> str:
            return f"{_shown(cells, at)} (row {cells.first_row(at) + first_row})"

        if doubt.rival is not None:
            raise InputError(
                f"Column {column.name!r} has the day first in {place(doubt.at)} but the month first in "
                f"{place(doubt.rival)}. Write its dates one way, or keep them as text with "
                f"column_types={{{column.name!r}: 'text'}}."
            ) from None
        by_day, by_month = (f"column_types={{{column.name!r}: {choice!r}}}" for choice in doubt.formats)
        raise InputError(
            f"Column {column.name!r} holds dates such as {place(doubt.at)}, and none shows whether the day or the "
            f"month comes first. Say which when reading or fitting: {by_day} for the day, or {by_month}."
        ) from None


def _shown(cells: Cells, at: int) -> str:
    value = cells.values[at].as_py()
    return repr(value if len(value) <= 40 else value[:37] + "...") if isinstance(value, str) else str(value)


def _refusal(column: Column, cells: Cells, odd: Unreadable, first_row: int) -> InputError:
    return InputError(
        f"Column {column.name!r}, row {cells.first_row(odd.at) + first_row}: {_shown(cells, odd.at)} "
        f"{odd.why or f'is not {_NOUNS[column.kind]}'}. Correct or blank the value, or fit with another type "
        "for this column in column_types."
    )
