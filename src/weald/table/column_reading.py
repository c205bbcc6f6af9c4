"""Reading a column by the type that it had in training, however its values are stored now."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.table.arrays import Values, as_arrow
from weald.table.categories import MISSING, as_category_text, category_codes
from weald.table.cells import (
    PLACEHOLDERS,
    Cells,
    Unreadable,
    is_present,
    is_text,
    keeping,
    require_read,
    to_cells,
    to_mask,
    trimmed,
)
from weald.table.clock_text import SECONDS, parse_durations
from weald.table.column import Column
from weald.table.date_text import Dates, Undecided, parse_dates
from weald.table.missing import blank
from weald.table.number_text import parse_numbers, read_booleans
from weald.table.units import wrong_unit
from weald.table.zones import DAY, TICKS_A_SECOND, in_zone, local_clock, ticks_of, with_ticks

# Excel counts days. Only 1910 to 2100 and its last day, 9999-12-31, are accepted, so 2021 is not a date.
SERIAL_OF_1970, FIRST_SERIAL, LAST_SERIAL, SERIAL_OF_NEVER = 25_569, 3_654, 73_415, 2_958_465

_NOUNS = {"number": "a number", "boolean": "yes or no", "date": "a date"}


def read_column(column: Column, values: Values, first_row: int = 1) -> Cells:
    """Numbers, booleans, timestamps in the column's zone, or the codes of its categories."""
    values = blank(values, column.missing_values)
    if isinstance(values, np.ndarray) and (
        column.kind == "number" or (column.kind, values.dtype) == ("boolean", bool)
    ):
        return Cells(values)
    return read_cells(column, to_cells(column.name, values, always=column.kind == "category"), first_row)


def read_cells(column: Column, cells: Cells, first_row: int = 1) -> Cells:
    values = cells.values
    with explaining(column, cells, first_row):
        if column.kind == "category":
            return Cells(category_codes(column, values), cells.rows, as_given=values)
        if column.kind == "boolean":
            return cells.holding(_as_booleans(column, values))
        if column.kind == "date":
            if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
                return cells.holding(blank(_typed_dates(column, values), column.missing_values))
            return _read_text(column, cells, date_text(values), lambda text: _text_dates(column, text))
        if is_text(values.type):
            return _read_text(column, cells, trimmed(values), lambda text: _text_numbers(column, text))
        return cells.holding(_typed_numbers(column, values))


@contextmanager
def explaining(column: Column, cells: Cells, first_row: int = 1) -> Iterator[None]:
    """Turns what the parsers raise into errors that name the column, the row and the remedy."""
    try:
        yield
    except Unreadable as error:
        why = error.why or f"is not {_NOUNS[column.kind]}"
        why += f" written as {column.date_format}" * bool(
            column.kind == "date" and column.date_format and not error.why
        )
        raise InputError(
            f"Column {column.name!r}, row {cells.first_row(error.at) + first_row}: {cells.shown(error.at)} {why}. "
            "Correct or blank the value, or fit with it among missing_values, or with another type for this "
            "column in column_types."
        ) from None
    except Undecided as error:
        raise _undecided(column, cells, error, first_row) from None


def _undecided(column: Column, cells: Cells, error: Undecided, first_row: int) -> InputError:
    first, *second = (f"{cells.shown(at)} (row {cells.first_row(at) + first_row})" for at in error.places)
    by_day, by_month, as_text = (f"column_types={{{column.name!r}: {x!r}}}" for x in (*error.formats, "text"))
    if second:
        return InputError(
            f"Column {column.name!r} has the day first in {first} but the month first in {second[0]}. "
            f"Write its dates one way, or keep them as text with {as_text}."
        )
    return InputError(
        f"Column {column.name!r} holds dates such as {first}, and none shows whether the day or the month "
        f"comes first. Say which when reading or fitting: {by_day} if the day, {by_month} if the month, "
        "or 'text' if they are not dates."
    )


def _read_text(column: Column, cells: Cells, text: pa.Array, parse: Callable[[pa.Array], pa.Array]) -> Cells:
    """Text that `parse` leaves null is a word. Only a column that had words in training takes any word."""
    known = to_mask(pc.is_in(text, column.of_words.category_array.cast(text.type))) if column.words else None
    parsed = parse(text if known is None else keeping(text, ~known))
    if not column.words and parsed.null_count > text.null_count:
        usual = pc.is_in(pc.ascii_lower(text), pa.array(PLACEHOLDERS, text.type))
        require_read(text, is_present(parsed) | to_mask(usual))
    return with_words(column, cells, text, parsed)


def with_words(column: Column, cells: Cells, text: pa.Array, parsed: pa.Array) -> Cells:
    """The parsed values, and the code among the column's words of each text that was not parsed."""
    words = None
    if column.words:
        unread = is_present(text) & ~is_present(parsed)
        words = np.full(len(text), MISSING, np.int32)
        words[unread] = category_codes(column.of_words, text.filter(unread))
    return Cells(blank(parsed, column.missing_values), cells.rows, words)


def _text_numbers(column: Column, text: pa.Array) -> pa.Array:
    if column.unit != SECONDS:
        return parse_numbers(text, column)
    seconds = parse_durations(text, column.date_format)
    if seconds.null_count == text.null_count:
        return seconds
    others = parse_numbers(keeping(text, ~is_present(seconds)), column)
    return pc.coalesce(seconds, others.cast(pa.float64(), safe=False))


def _typed_numbers(column: Column, values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return values
    if pa.types.is_decimal(kind):  # Through text, the nearest float is found, and integers stay exact.
        return parse_numbers(values.cast(pa.string()), Column(column.name))
    is_time = pa.types.is_duration(kind) or pa.types.is_time(kind)
    if is_time and column.unit in ("", SECONDS):
        ticks = values.view(pa.int64() if kind.bit_width == 64 else pa.int32())
        return pc.divide(ticks.cast(pa.float64(), safe=False), float(TICKS_A_SECOND[kind.unit]))
    require_read(values, np.zeros(len(values), bool), wrong_unit(column.unit) if is_time else "")
    return pa.nulls(len(values), pa.float64())


def _as_booleans(column: Column, values: pa.Array) -> pa.Array:
    if pa.types.is_boolean(values.type):
        return values
    if is_text(values.type):
        return read_booleans(trimmed(values), digits=True)
    numbers = as_arrow(_typed_numbers(column, values)).cast(pa.float64(), safe=False)
    require_read(numbers, to_mask(pc.or_(pc.equal(numbers, 0), pc.equal(numbers, 1))))
    return numbers.cast(pa.bool_())


def date_text(values: pa.Array) -> pa.Array:
    """Numbers too are read as text: 20210403 may be a date in a declared format."""
    return trimmed(values if is_text(values.type) else as_category_text(as_arrow(values)))


def _typed_dates(column: Column, values: pa.Array) -> pa.Array:
    dates = values.cast(pa.timestamp("ms")) if pa.types.is_date(values.type) else values
    if not (column.offsets and dates.type.tz):
        return in_zone(dates, column.zone, column.last_zone_year)
    clock = local_clock(dates)
    offsets = (ticks_of(clock) - ticks_of(dates)) / TICKS_A_SECOND[dates.type.unit]
    return on_clocks(column, Dates(clock, offsets))


def _text_dates(column: Column, text: pa.Array) -> pa.Array:
    return on_clocks(column, with_serials(text, parse_dates(text, column.date_format, column.first_year)))


def with_serials(text: pa.Array, dates: Dates) -> Dates:
    """The dates, with Excel's serial numbers among what was not read."""
    if dates.clock.null_count == text.null_count:
        return dates
    is_serial = to_mask(pc.match_substring_regex(text, r"^[0-9]{4,7}(?:[.,][0-9]+)?$")) & ~is_present(
        dates.clock
    )
    days = pc.replace_substring(keeping(text, is_serial), ",", ".").cast(pa.float64()).fill_null(0).to_numpy()
    is_serial = ((days >= FIRST_SERIAL) & (days < LAST_SERIAL + 1)) | (days == SERIAL_OF_NEVER)
    if not is_serial.any():
        return dates
    # A day's fraction seldom gives a whole second exactly, and 08:59:59.9999 would be in the wrong hour.
    seconds = np.floor((days - SERIAL_OF_1970) * DAY + 0.5).astype(np.int64)
    serials = pa.array(seconds * 10**6, pa.timestamp("us"), mask=~is_serial)
    return dates._replace(clock=pc.coalesce(dates.clock.cast(serials.type, safe=False), serials))


def on_clocks(column: Column, dates: Dates) -> pa.Array:
    """Dates in the column's zone or, if the column has `offsets`, in their own local time."""
    clock, offsets = dates.clock, dates.offsets
    if offsets is None:
        return in_zone(clock, column.zone, column.last_zone_year)
    given = ~np.isnan(offsets)
    if column.offsets:
        if column.local_offsets is None:
            return clock
        foreign = given & ~np.isin(offsets, column.local_offsets)
        if len(column.offsets) > 1:
            require_read(
                clock, ~foreign, "is in another time zone than training's local times, so its hour is unknown"
            )
        shifts = np.where(foreign, column.offsets[0] - offsets, 0)
    else:
        shifts = np.where(given, -offsets, 0)
        clock = clock if given.all() else in_zone(clock, column.zone, column.last_zone_year)
    ticks = ticks_of(dates.clock) + shifts.astype(np.int64) * TICKS_A_SECOND[clock.type.unit]
    return with_ticks(clock, np.where(given, ticks, ticks_of(clock)), column.zone)
