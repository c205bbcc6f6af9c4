"""Reading a column by the type that was decided for it, in whatever form its values now arrive."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.table.cells import TICKS_A_SECOND, Cells, Unreadable, fold, is_text, require_read, to_mask, trimmed
from weald.table.date_text import Undecided, in_zone, read_dates
from weald.table.frames import Values, as_arrow
from weald.table.levels import level_codes, spell
from weald.table.number_text import read_booleans, read_numbers
from weald.table.schema import Column

_NOUNS = {"number": "a number", "boolean": "yes or no", "date": "a date"}


def read_column(column: Column, values: Values, first_row: int = 1) -> Cells:
    """Numbers, booleans, timestamps in the column's zone, or the codes of its levels."""
    if isinstance(values, np.ndarray) and (
        column.kind == "number" or (column.kind, values.dtype) == ("boolean", bool)
    ):
        return Cells(values)
    return read_cells(column, fold(column.name, values, always=column.kind == "levels"), first_row)


def read_cells(column: Column, cells: Cells, first_row: int = 1) -> Cells:
    try:
        if column.kind == "levels":
            return cells.holding(level_codes(column, cells.values))
        if column.kind == "date":
            return cells.holding(in_zone(as_dates(column, cells, first_row)[0], column.zone))
        if column.kind == "boolean":
            return cells.holding(_as_booleans(cells.values))
        return cells.holding(_as_numbers(cells.values, column.decimal))
    except Unreadable as odd:
        raise refusal(column, cells, odd, first_row) from None


def refusal(column: Column, cells: Cells, odd: Unreadable, first_row: int = 1) -> InputError:
    why = odd.why or f"is not {_NOUNS[column.kind]}"
    return InputError(
        f"Column {column.name!r}, row {cells.first_row(odd.at) + first_row}: {cells.shown(odd.at)} {why}. "
        "Correct or blank the value, or fit with another type for this column in column_types."
    )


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
        return pc.divide(ticks.cast(pa.float64(), safe=False), float(TICKS_A_SECOND[kind.unit]))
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


def as_dates(column: Column, cells: Cells, first_row: int = 1) -> tuple[pa.Array, str | None]:
    """Timestamps, and the column's date format or, where it has none, the one that the values settle."""
    values = cells.values
    if pa.types.is_timestamp(values.type):
        return values, column.date_format
    if pa.types.is_date(values.type):
        return values.cast(pa.timestamp("ms")), column.date_format
    try:
        text = values if is_text(values.type) else spell(as_arrow(values))
        return read_dates(trimmed(text), column.date_format, column.zone)
    except Undecided as doubt:
        first, *rival = (f"{cells.shown(at)} (row {cells.first_row(at) + first_row})" for at in doubt.places)
        by_day, by_month, as_text = (
            f"column_types={{{column.name!r}: {x!r}}}" for x in (*doubt.formats, "text")
        )
    if rival:
        raise InputError(
            f"Column {column.name!r} has the day first in {first} but the month first in {rival[0]}. "
            f"Write its dates one way, or keep them as text with {as_text}."
        )
    raise InputError(
        f"Column {column.name!r} holds dates such as {first}, and none shows whether the day or the month "
        f"comes first. Say which when reading or fitting: {by_day} if the day, {by_month} if the month, "
        "or 'text' if they are not dates."
    )
