"""Deciding a column's type: from `column_types`, from how the values are stored, or by inference from text.

The same rules apply to files and frames. `declared` is the column's entry in `column_types`. `decimal` is the
decimal mark to assume if the values (such as 1,234) are ambiguous. An Arrow dictionary is always categorical.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from itertools import filterfalse, islice
from typing import Any

import numpy as np
import pyarrow as pa

from weald.errors import InputError, suggestion
from weald.table.arrays import Values, as_arrow, as_values
from weald.table.categories import MISSING, UNSEEN, learn_categories
from weald.table.cells import Cells, dictionary_cells, is_text, one_array, to_cells, trimmed
from weald.table.clock_text import SECONDS
from weald.table.column import Column, Kind
from weald.table.column_reading import date_text, explaining, read_cells, with_serials
from weald.table.date_text import looks_like_date, parse_dates
from weald.table.frames import Name
from weald.table.inference import century_of, infer_declared_number, infer_text, learn_dates
from weald.table.missing import blank
from weald.table.number_text import looks_like_number

Declared = str | Column | Iterable[Any] | None

TYPE_NAMES: dict[str, Kind] = {
    "number": "number",
    "text": "category",
    "category": "category",
    "words": "category",
    "date": "date",
    "boolean": "boolean",
}
USES_WORDS = {"category": False, "words": True}
DECLARED = "set by column_types"
EMPTY = "no values"


def learn_column(
    name: Name, values: Values, declared: Declared = None, decimal: str = ".", missing: tuple[str, ...] = ()
) -> tuple[Column, Cells]:
    """Decides a column's type and text format, and reads its values by them."""
    if isinstance(declared, Column):
        missing = tuple(sorted({*missing, *declared.missing_values}))
        return _learn_from_column(
            replace(declared, name=name, missing_values=missing), blank(values, missing)
        )
    values = blank(values, missing)
    if declared is not None:
        return _learn_declared(replace(_declare(name, declared, decimal), missing_values=missing), values)

    def typed(kind: Kind, reason: str, **details: Any) -> Column:
        return Column(name, kind, reason=reason, missing_values=missing, **details)

    if is_empty(values):  # If it is categorical, any later value is only unseen, and never an error.
        return typed("category", EMPTY), Cells(np.full(len(values), MISSING, np.int32))
    if isinstance(values, np.ndarray):
        kind: Kind = "boolean" if values.dtype.kind == "b" else "number"
        return typed(kind, f"stored as {kind}s"), Cells(values)
    stored = values.type
    if pa.types.is_dictionary(stored):
        return _learn_categories(typed("category", "stored as categories", ordered=stored.ordered), values)
    cells = to_cells(name, values)
    if is_text(cells.values.type):
        column, read = infer_text(typed("number", "", decimal=decimal), cells)
        return _with_categories(column, cells) if read is None else (column, read)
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


def is_empty(values: Values) -> bool:
    if isinstance(values, np.ndarray):
        return bool(len(values) and values[0] != values[0] and np.isnan(values).all())
    return values.null_count == len(values) and not pa.types.is_dictionary(values.type)


def mostly_typed(column: Column, words: list[str]) -> tuple[str, list[str]] | None:
    """For a text column whose `words` are nearly all numbers or dates: that noun, and the other words."""
    if words and (column.reason == "text" or column.reason.endswith(("is not a number", "is not a date"))):
        for kind, looks_like in (("numbers", looks_like_number), ("dates", looks_like_date)):
            others = list(islice(filterfalse(looks_like, words), len(words) // 10 + 1))
            if len(others) <= len(words) // 10:
                return kind, others
    return None


def _learn_typed_dates(column: Column, cells: Cells) -> tuple[Column, Cells]:
    column = replace(column, zone=getattr(cells.values.type, "tz", None))
    read = read_cells(column, cells)
    return replace(column, first_year=century_of(read.values)), read


def _learn_categories(column: Column, values: Values) -> tuple[Column, Cells]:
    if column.ordered and not isinstance(values, np.ndarray) and pa.types.is_dictionary(values.type):
        return _with_categories(column, dictionary_cells(values, keep_unused=True))
    return _with_categories(replace(column, ordered=False), to_cells(column.name, values, always=True))


def _with_categories(column: Column, cells: Cells) -> tuple[Column, Cells]:
    found, codes = learn_categories(column.name, cells.values, in_order=column.ordered)
    column = replace(column, categories=found, reason=column.reason if found else EMPTY)
    return column, Cells(codes, cells.rows, as_given=cells.values)


def _declare(name: Name, declared: str | Iterable[Any], decimal: str) -> Column:
    """The Column that a value of `column_types` stands for."""
    if isinstance(declared, str) and declared in TYPE_NAMES:
        return Column(
            name, TYPE_NAMES[declared], decimal=decimal, reason=DECLARED, use_words=USES_WORDS.get(declared)
        )
    if isinstance(declared, str) and "%" in declared:
        try:
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(declared), declared)
        except (ValueError, re.error) as error:
            raise InputError(f"column_types gives {name!r} an unusable date format: {error}.") from None
        return Column(name, "date", date_format=declared, reason=DECLARED)
    if isinstance(declared, str | set | frozenset | type) or not isinstance(declared, Iterable):
        raise InputError(
            f"column_types gives {name!r} the unknown type {declared!r}. {suggestion(declared, TYPE_NAMES)} "
            "A list of categories in order, or a date format such as '%d/%m/%Y', will also do."
        )
    given = np.fromiter(declared, object)
    listed, _ = learn_categories(name, one_array(as_arrow(as_values(given, name))), in_order=True)
    if not listed or len(listed) < len(given):
        raise InputError(f"column_types must list each category of {name!r} once, and none may be blank.")
    return Column(name, "category", listed, ordered=True, reason=DECLARED)


def _learn_declared(column: Column, values: Values) -> tuple[Column, Cells]:
    """Fill in what a type's name leaves open: the decimal mark and unit, or how dates are written."""
    if column.kind not in ("number", "date"):
        return _learn_from_column(column, values)
    cells = to_cells(column.name, values)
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


def _learn_from_column(column: Column, values: Values) -> tuple[Column, Cells]:
    """Reads by a given Column, and learns only its categories and any zone or date format that it lacks."""
    if column.kind == "category" and not (column.ordered and column.categories):
        return _learn_categories(column, values)
    cells = to_cells(column.name, values, always=column.kind == "category")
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
            f"categories in column_types. {nearest} Or add it to the list."
        )
    return column, read
