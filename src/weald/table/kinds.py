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

The encoder uses `learn_column` and `stored.read_column`, which keep repeats folded and give levels as codes.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import filterfalse, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError, suggestion
from weald.table.cells import GAP_WORDS, Cells, Unreadable, categories, fold, is_text, trimmed, whole
from weald.table.date_text import in_zone, looks_like_date
from weald.table.frames import Name, Values, as_arrow, as_values
from weald.table.levels import GAP, UNSEEN, learn_levels, level_codes, spell
from weald.table.number_text import (
    BOOLEAN_WORDS,
    decimal_mark,
    guess_numbers,
    looks_like_number,
    read_booleans,
)
from weald.table.schema import Column, Kind
from weald.table.stored import as_dates, read_cells, read_column, refusal

Declared = str | Column | Iterable[Any] | None

TYPE_NAMES: dict[str, Kind] = {"number": "number", "text": "levels", "date": "date", "boolean": "boolean"}
DECLARED = "set by column_types"
_EMPTY = "no values"


def guess(name: Name, values: Values, declared: Declared = None, decimal: str = ".") -> Column:
    return learn_column(name, as_values(values, name), declared, decimal)[0]


def convert(column: Column, values: Values, first_row: int = 1) -> pa.Array | pa.ChunkedArray:
    values = as_values(values, column.name)
    if column.kind != "levels":
        return as_arrow(read_column(column, values, first_row).expand())
    cells = fold(column.name, values, always=True)
    text = spell(cells.values)
    text = pc.if_else(pc.equal(pc.binary_length(text), 0), None, text)
    if not column.ordered:
        return cells.holding(text).expand()
    codes = level_codes(column, cells.values)
    levels = pa.concat_arrays([column.level_array.cast(text.type), pc.unique(text.filter(codes == UNSEEN))])
    indices = pc.coalesce(pa.array(codes, mask=codes < 0), pc.index_in(text, levels))
    return pa.DictionaryArray.from_arrays(cells.holding(indices).expand(), levels, ordered=True)


def guess_and_convert(
    name: Name, values: Values, declared: Declared = None, decimal: str = "."
) -> tuple[Column, pa.Array | pa.ChunkedArray]:
    column, cells = learn_column(name, as_values(values, name), declared, decimal)
    if column.kind != "levels":
        return column, as_arrow(cells.expand())
    codes, levels = pa.array(cells.values, mask=cells.values < 0), column.level_array
    if column.ordered:
        return column, pa.DictionaryArray.from_arrays(cells.holding(codes).expand(), levels, ordered=True)
    return column, cells.holding(levels.take(codes)).expand()


def learn_column(
    name: Name, values: Values, declared: Declared = None, decimal: str = "."
) -> tuple[Column, Cells]:
    """Decide a column's type and spelling, and read it by them."""
    if isinstance(declared, Column):
        return _learn_declared(replace(declared, name=name), values, spelled=True)
    if declared is not None:
        return _learn_declared(_declare(name, declared, decimal), values, spelled=False)
    if _is_empty(values):  # As levels, whatever it holds later is merely unseen.
        return Column(name, "levels", reason=_EMPTY), Cells(np.full(len(values), GAP, np.int32))
    if isinstance(values, np.ndarray):
        return _typed(name, boolean=values.dtype.kind == "b"), Cells(values)
    kind = values.type
    if pa.types.is_dictionary(kind):
        return _learn_levels(
            Column(name, "levels", ordered=kind.ordered, reason="stored as categories"), values
        )
    cells = fold(name, values)
    if is_text(cells.values.type):
        return _learn_text(name, cells, decimal)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _learn_dates(Column(name, "date", reason="stored as dates"), cells)
    column = _typed(name, boolean=pa.types.is_boolean(kind))
    if pa.types.is_temporal(kind):
        column = replace(column, reason="stored as times, taken in seconds")
    return column, read_cells(column, cells)


def _typed(name: Name, *, boolean: bool) -> Column:
    return (
        Column(name, "boolean", reason="stored as booleans")
        if boolean
        else Column(name, reason="stored as numbers")
    )


def _is_empty(values: Values) -> bool:
    if isinstance(values, np.ndarray):
        return bool(len(values) and values[0] != values[0] and np.isnan(values).all())
    return values.null_count == len(values) and not pa.types.is_dictionary(values.type)


def _first_word(text: pa.Array) -> str:
    """The first value that is not a gap. It alone rules out most types, with no scan."""
    for value in text[:8].to_pylist():
        if value is not None and value.strip().lower() not in GAP_WORDS:
            return value.strip()
    rest = trimmed(text).drop_null() if len(text) > 8 else text[:0]
    return rest[0].as_py() if len(rest) else ""


def _learn_text(name: Name, cells: Cells, decimal: str) -> tuple[Column, Cells]:
    word, tried, reason = _first_word(cells.values), "", "text"
    try:
        if word.lower() in BOOLEAN_WORDS:
            flags = read_booleans(trimmed(cells.values), digits=False)
            return Column(name, "boolean", reason="every value is yes, no, true or false"), cells.holding(
                flags
            )
        if looks_like_number(word):
            tried = "a number"
            numbers, decimal = guess_numbers(trimmed(cells.values), decimal)
            comma = decimal == "," and pa.types.is_floating(numbers.type)
            reason = "every value is a number" + (", with a decimal comma" if comma else "")
            return Column(name, decimal=decimal, reason=reason), cells.holding(numbers)
        if looks_like_date(word):
            tried = "a date"
            return _learn_dates(Column(name, "date", reason="every value is a date"), cells)
    except Unreadable as odd:
        if tried:
            reason = f"{cells.shown(odd.at)} {odd.why or 'is not ' + tried}"
    return _with_levels(Column(name, "levels", reason=reason), cells)


def mostly_typed(column: Column, words: list[str]) -> tuple[str, list[str]] | None:
    """If a few strays among some of its words made a column text: "numbers" or "dates", and those strays."""
    if words and (column.reason == "text" or column.reason.endswith(("is not a number", "is not a date"))):
        for kind, looks_like in (("numbers", looks_like_number), ("dates", looks_like_date)):
            strays = list(islice(filterfalse(looks_like, words), len(words) // 10 + 1))
            if len(strays) <= len(words) // 10:
                return kind, strays
    return None


def _learn_dates(column: Column, cells: Cells) -> tuple[Column, Cells]:
    dates, date_format = as_dates(column, cells)
    reason = column.reason + (f", written as {date_format}" if date_format != column.date_format else "")
    column = replace(column, date_format=date_format, zone=column.zone or dates.type.tz, reason=reason)
    return column, cells.holding(in_zone(dates, column.zone))


def _learn_levels(column: Column, values: Values) -> tuple[Column, Cells]:
    if column.ordered and not isinstance(values, np.ndarray) and pa.types.is_dictionary(values.type):
        return _with_levels(column, categories(values, keep_unused=True))
    return _with_levels(replace(column, ordered=False), fold(column.name, values, always=True))


def _with_levels(column: Column, cells: Cells) -> tuple[Column, Cells]:
    levels, codes = learn_levels(column.name, cells.values, in_order=column.ordered)
    return replace(column, levels=levels, reason=column.reason if levels else _EMPTY), cells.holding(codes)


def _declare(name: Name, declared: str | Iterable[Any], decimal: str) -> Column:
    """The Column that a value of `column_types` stands for."""
    if isinstance(declared, str) and declared in TYPE_NAMES:
        return Column(name, TYPE_NAMES[declared], decimal=decimal, reason=DECLARED)
    if isinstance(declared, str) and "%" in declared:
        try:
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(declared), declared)
        except (ValueError, re.error) as error:
            raise InputError(f"column_types gives {name!r} an unusable date format: {error}.") from None
        return Column(name, "date", date_format=declared, reason=DECLARED)
    if isinstance(declared, str | set | frozenset | type) or not isinstance(declared, Iterable):
        raise InputError(
            f"column_types gives {name!r} the unknown type {declared!r}. {suggestion(declared, TYPE_NAMES)} "
            "A list of levels in order, or a date format such as '%d/%m/%Y', will also do."
        )
    given = np.fromiter(declared, object)
    levels, _ = learn_levels(name, whole(as_arrow(as_values(given, name))), in_order=True)
    if not levels or len(levels) < len(given):
        raise InputError(f"column_types must list each level of {name!r} once, and none may be blank.")
    return Column(name, "levels", levels, ordered=True, reason=DECLARED)


def _learn_declared(column: Column, values: Values, *, spelled: bool) -> tuple[Column, Cells]:
    """Fill in what the declaration leaves open: the levels, the order of day and month, the decimal mark."""
    if column.kind == "levels" and not (column.ordered and column.levels):
        return _learn_levels(column, values)
    cells = fold(column.name, values, always=column.kind == "levels")
    if column.kind == "date":
        try:
            return _learn_dates(column, cells)
        except Unreadable as odd:
            raise refusal(column, cells, odd) from None
    if column.kind == "number" and is_text(cells.values.type) and not spelled:
        column = replace(column, decimal=decimal_mark(trimmed(cells.values), column.decimal))
    read = read_cells(column, cells)
    if column.kind == "levels" and (unlisted := read.values == UNSEEN).any():
        at = int(unlisted.argmax())
        nearest = suggestion(cells.values[at].as_py(), column.levels[:1000])
        raise InputError(
            f"Column {column.name!r}, row {cells.first_row(at) + 1}: {cells.shown(at)} is not among its "
            f"levels in column_types. {nearest} Or add it to the list."
        )
    return column, read
