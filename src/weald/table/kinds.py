"""The one set of rules that types a column, whether it comes from a file or sits in a frame.

For file readers, which hold Arrow text (chunked or not) or typed arrays:

    guess(name, values, declared=None, decimal=".", missing=())  -> Column
    convert(column, values, first_row=1)                         -> Arrow array, by a Column already known
    guess_and_convert(name, values, declared, decimal, missing)  -> both, parsing once

`declared` is a value of `column_types`. `decimal` is the mark to assume where the values (1,234) leave it
open. A dictionary array counts as the user's categories, so pass plain text for it to be guessed. Converted
numbers are int64 (uint64 if need be) or float64, booleans are bool, dates are timestamps, and categories are
trimmed text, or an ordered dictionary where they have an order. Converting loses nothing: where no Arrow type
holds a column's words, or its several offsets from UTC, it stays text. The Column holds the spelling, so pass
it on in `column_types` when fitting on the converted table.

The encoder uses `learn_column` and `stored.read_column`, which keep repeats folded and give categories as codes.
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
from weald.table.categories import MISSING, UNSEEN, category_codes, learn_categories, spell
from weald.table.cells import Cells, categories, fold, is_text, trimmed, whole
from weald.table.clock_text import SECONDS
from weald.table.column import Column, Kind
from weald.table.date_text import looks_like_date, parse_dates
from weald.table.frames import Name, Values, as_arrow, as_values
from weald.table.inference import century_of, infer_declared_number, infer_text, learn_dates
from weald.table.missing import blank
from weald.table.number_text import looks_like_number
from weald.table.stored import date_text, explaining, read_cells, read_column, with_serials
from weald.table.zones import fixed_zone, in_zone

Declared = str | Column | Iterable[Any] | None

TYPE_NAMES: dict[str, Kind] = {"number": "number", "text": "category", "date": "date", "boolean": "boolean"}
DECLARED = "set by column_types"
_EMPTY = "no values"


def guess(
    name: Name, values: Values, declared: Declared = None, decimal: str = ".", missing: tuple[str, ...] = ()
) -> Column:
    return learn_column(name, as_values(values, name), declared, decimal, missing)[0]


def convert(column: Column, values: Values, first_row: int = 1) -> pa.Array | pa.ChunkedArray:
    values = as_values(values, column.name)
    if column.kind == "category":
        return typed_values(column, values)
    return _without_loss(column, values, read_column(column, values, first_row))


def _without_loss(column: Column, values: Values, cells: Cells) -> pa.Array | pa.ChunkedArray:
    if column.words or column.offsets[1:]:
        return as_arrow(blank(values, column.missing_values))
    read = as_arrow(cells.expand())
    return in_zone(read, fixed_zone(column.offsets[0])) if column.offsets else read


def typed_values(column: Column, values: Values) -> pa.Array | pa.ChunkedArray:
    """The values as a model reads them. Words among numbers or dates are missing."""
    values = as_values(values, column.name)
    if column.kind != "category":
        return as_arrow(read_column(column, values).expand())
    cells = fold(column.name, blank(values, column.missing_values), always=True)
    text = spell(cells.values).cast(pa.large_string())  # Repeated, short texts may pass 2 GB.
    text = pc.if_else(pc.equal(pc.binary_length(text), 0), None, text)
    if not column.ordered:
        return cells.holding(text).expand()
    codes = category_codes(column, cells.values)
    levels = pa.concat_arrays(
        [column.category_array.cast(text.type), pc.unique(text.filter(codes == UNSEEN))]
    )
    indices = pc.coalesce(pa.array(codes, mask=codes < 0), pc.index_in(text, levels))
    return pa.DictionaryArray.from_arrays(cells.holding(indices).expand(), levels, ordered=True)


def guess_and_convert(
    name: Name, values: Values, declared: Declared = None, decimal: str = ".", missing: tuple[str, ...] = ()
) -> tuple[Column, pa.Array | pa.ChunkedArray]:
    values = as_values(values, name)
    column, cells = learn_column(name, values, declared, decimal, missing)
    if column.kind != "category":
        return column, _without_loss(column, values, cells)
    codes, levels = pa.array(cells.values, mask=cells.values < 0), column.category_array
    if column.ordered:
        return column, pa.DictionaryArray.from_arrays(cells.holding(codes).expand(), levels, ordered=True)
    return column, cells.holding(levels.take(codes)).expand()


def convert_unless_text(name: Name, text: Values, decimal: str) -> tuple[Column, pa.Array | None]:
    """`guess_and_convert` for text. Categories give no values and are not listed, which saves most of the time."""
    if _is_empty(text):
        return Column(name, "category", reason=_EMPTY), None
    column, cells = infer_text(Column(name, decimal=decimal), fold(name, text))
    return column, None if cells is None else _without_loss(column, text, cells)


def learn_column(
    name: Name, values: Values, declared: Declared = None, decimal: str = ".", missing: tuple[str, ...] = ()
) -> tuple[Column, Cells]:
    """Decide a column's type and spelling, and read it by them."""
    if isinstance(declared, Column):
        missing = tuple(sorted({*missing, *declared.missing_values}))
        return _learn_spelled(replace(declared, name=name, missing_values=missing), blank(values, missing))
    values = blank(values, missing)
    if declared is not None:
        return _learn_declared(replace(_declare(name, declared, decimal), missing_values=missing), values)

    def typed(kind: Kind, reason: str, **details: Any) -> Column:
        return Column(name, kind, reason=reason, missing_values=missing, **details)

    if _is_empty(values):  # As categories, whatever it holds later is merely unseen.
        return typed("category", _EMPTY), Cells(np.full(len(values), MISSING, np.int32))
    if isinstance(values, np.ndarray):
        kind: Kind = "boolean" if values.dtype.kind == "b" else "number"
        return typed(kind, f"stored as {kind}s"), Cells(values)
    stored = values.type
    if pa.types.is_dictionary(stored):
        return _learn_categories(typed("category", "stored as categories", ordered=stored.ordered), values)
    cells = fold(name, values)
    if is_text(cells.values.type):
        column, read = infer_text(typed("number", "", decimal=decimal), cells)
        return _with_levels(column, cells) if read is None else (column, read)
    if _is_date(stored):
        return _learn_typed_dates(typed("date", "stored as dates"), cells)
    if pa.types.is_temporal(stored):
        column = typed("number", "stored as times, taken in seconds", unit=SECONDS)
    else:
        kind = "boolean" if pa.types.is_boolean(stored) else "number"
        column = typed(kind, f"stored as {kind}s")
    return column, read_cells(column, cells)


def _is_date(stored: pa.DataType) -> bool:
    return pa.types.is_timestamp(stored) or pa.types.is_date(stored)


def _is_empty(values: Values) -> bool:
    if isinstance(values, np.ndarray):
        return bool(len(values) and values[0] != values[0] and np.isnan(values).all())
    return values.null_count == len(values) and not pa.types.is_dictionary(values.type)


def mostly_typed(column: Column, words: list[str]) -> tuple[str, list[str]] | None:
    """If too many strays among some of its values made a column text: "numbers" or "dates", and those strays."""
    if words and (column.reason == "text" or column.reason.endswith(("is not a number", "is not a date"))):
        for kind, looks_like in (("numbers", looks_like_number), ("dates", looks_like_date)):
            strays = list(islice(filterfalse(looks_like, words), len(words) // 10 + 1))
            if len(strays) <= len(words) // 10:
                return kind, strays
    return None


def _learn_typed_dates(column: Column, cells: Cells) -> tuple[Column, Cells]:
    column = replace(column, zone=getattr(cells.values.type, "tz", None))
    read = read_cells(column, cells)
    return replace(column, first_year=century_of(read.values)), read


def _learn_categories(column: Column, values: Values) -> tuple[Column, Cells]:
    if column.ordered and not isinstance(values, np.ndarray) and pa.types.is_dictionary(values.type):
        return _with_levels(column, categories(values, keep_unused=True))
    return _with_levels(replace(column, ordered=False), fold(column.name, values, always=True))


def _with_levels(column: Column, cells: Cells) -> tuple[Column, Cells]:
    levels, codes = learn_categories(column.name, cells.values, in_order=column.ordered)
    column = replace(column, categories=levels, reason=column.reason if levels else _EMPTY)
    return column, Cells(codes, cells.rows, as_given=cells.values)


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
    levels, _ = learn_categories(name, whole(as_arrow(as_values(given, name))), in_order=True)
    if not levels or len(levels) < len(given):
        raise InputError(f"column_types must list each level of {name!r} once, and none may be blank.")
    return Column(name, "category", levels, ordered=True, reason=DECLARED)


def _learn_declared(column: Column, values: Values) -> tuple[Column, Cells]:
    """Fill in what a type's name leaves open: the decimal mark and unit, or how dates are written."""
    if column.kind not in ("number", "date"):
        return _learn_spelled(column, values)
    cells = fold(column.name, values)
    stored = cells.values.type
    with explaining(column, cells):
        if column.kind == "date" and _is_date(stored):
            return _learn_typed_dates(column, cells)
        if column.kind == "date":
            text = date_text(cells.values)
            dates = with_serials(text, parse_dates(text, column.date_format, None))
            column, read = learn_dates(column, dates)
            if read.null_count == text.null_count:
                return column, cells.holding(blank(read, column.missing_values))
        elif is_text(stored):
            column = infer_declared_number(column, trimmed(cells.values))
        elif pa.types.is_duration(stored) or pa.types.is_time(stored):
            column = replace(column, unit=SECONDS)
    return column, read_cells(column, cells)


def _learn_spelled(column: Column, values: Values) -> tuple[Column, Cells]:
    """Read by a whole Column, learning only its categories and any zone or date format that it lacks."""
    if column.kind == "category" and not (column.ordered and column.categories):
        return _learn_categories(column, values)
    cells = fold(column.name, values, always=column.kind == "category")
    if column.kind == "date" and _is_date(cells.values.type):
        if not (column.zone or column.offsets):
            column = replace(column, zone=getattr(cells.values.type, "tz", None))
    elif column.kind == "date" and not column.date_format:
        with explaining(column, cells):
            dates = parse_dates(date_text(cells.values), None, column.first_year)
        column = replace(column, date_format=dates.date_format)
    read = read_cells(column, cells)
    if column.kind == "category" and (unlisted := read.values == UNSEEN).any():
        at = int(unlisted.argmax())
        nearest = suggestion(cells.values[at].as_py(), column.categories[:1000])
        raise InputError(
            f"Column {column.name!r}, row {cells.first_row(at) + 1}: {cells.shown(at)} is not among its "
            f"levels in column_types. {nearest} Or add it to the list."
        )
    return column, read
