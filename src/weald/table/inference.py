"""Type inference for text: whether a column holds booleans, numbers, durations, dates or categories."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.cells import MISSING_WORDS, Cells, Unreadable, is_present, keeping, trimmed
from weald.table.clock_text import SECONDS, infer_clock_format, looks_like_duration, parse_durations
from weald.table.column import Column
from weald.table.column_reading import explaining, on_clocks, with_words
from weald.table.date_text import Dates, Undecided, century_around, looks_like_date, parse_dates
from weald.table.number_text import BOOLEAN_WORDS, infer_numbers, looks_like_number, read_booleans
from weald.table.units import PERCENT
from weald.table.zones import TICKS_A_SECOND, ticks_of

# A column of numbers or dates may hold this many different words, or one for each 100 different values.
FEW_WORDS = 16
_MOST_WORDS, _SAMPLE = 256, 4096
_VALUES_PER_WORD = 4  # At least: 2, 3, 4 and "5 or more" are categories.
_YEARS_1900_TO_2100 = (-2_208_988_800, 4_102_444_800)


class _Type(NamedTuple):
    noun: str
    looks_like: Callable[[str], bool]
    parse: Callable[[Column, pa.Array], tuple[Column, pa.Array]]  # Null where the text does not fit.


def most_words(n_values: int) -> int:
    """How many different words are allowed among this many different numbers or dates."""
    return min(n_values // _VALUES_PER_WORD, max(FEW_WORDS, n_values // 100), _MOST_WORDS)


def infer_text(column: Column, cells: Cells) -> tuple[Column, Cells | None]:
    """The column with its type, and its values. For categories, only the reason is filled in."""
    likely, reason = _likely_type(cells.values)
    if likely is not None:
        text = trimmed(cells.values)
        with explaining(column, cells):
            try:
                typed, values = _parse(likely, column, text)
                return typed, with_words(typed, cells, text, values)
            except Unreadable as error:
                reason = f"{cells.shown(error.at)} {error.why or 'is not ' + likely.noun}"
    return replace(column, kind="category", decimal=".", reason=reason), None


def _likely_type(text: pa.Array) -> tuple[_Type | None, str]:
    """The type that the first values look like, or else the reason for none. Most text then needs no parse."""
    most, start = most_words(len(text)), 0
    words: dict[str, None] = {}
    votes: Counter[_Type] = Counter()
    while start < len(text) and len(words) <= most:
        stop = 24 + 8 * start
        # Past the first few, Arrow removes repeats and missing values, of which there may be millions.
        some = pc.unique(text[start:stop]) if start else text[:stop]
        for value in map(str.strip, filter(None, some.to_pylist())):
            if value.lower() in MISSING_WORDS or value in words:
                continue
            if (found := next((one for one in _TYPES if one.looks_like(value)), None)) is None:
                words[value] = None
                if len(words) > most:
                    break
            else:
                votes[found] += 1
                if votes[found] >= 3 + _VALUES_PER_WORD * len(words):
                    return found, ""
        start = stop
    for found, count in votes.most_common(1):
        if len(words) <= most and count >= _VALUES_PER_WORD * len(words):
            return found, ""
        if count >= len(words):
            return None, f"{next(iter(words))[:40]!r} is not {found.noun}"
    return None, "text"


def _parse(kind: _Type, column: Column, text: pa.Array) -> tuple[Column, pa.Array]:
    if len(text) > 8 * _SAMPLE:  # Addresses look like numbers with a unit, until many are seen together.
        places = np.arange(0, len(text), len(text) // _SAMPLE)
        sample = text.take(places)
        unread = np.zeros(len(sample), bool)
        with suppress(Undecided, Unreadable):  # The whole column decides these.
            unread = is_present(sample) & ~is_present(kind.parse(column, sample)[1])
        if len(pc.unique(sample.filter(unread))) > _MOST_WORDS:
            raise Unreadable(int(places[unread.argmax()]))
    try:
        column, values = kind.parse(column, text)
    except Undecided as error:  # No error, if the column does not hold dates in either order.
        _with_words(column, text, keeping(text, error.readable))
        raise
    return _with_words(column, text, values), values


def _with_words(column: Column, text: pa.Array, values: pa.Array) -> Column:
    if values.null_count == text.null_count:
        return column
    unread = is_present(text) & ~is_present(values)
    words = pc.unique(text.filter(unread))
    # The first values nearly always suffice, which saves counting them all.
    if not any(len(words) <= most_words(pc.count_distinct(some).as_py()) for some in (values[:4096], values)):
        raise Unreadable(int(unread.argmax()))
    listed = tuple(sorted(words.to_pylist()))
    more = f" and {len(listed) - 1} more" if listed[1:] else ""
    return replace(column, words=listed, reason=f"{column.reason}, but for {listed[0][:40]!r}{more}")


def _booleans(column: Column, text: pa.Array) -> tuple[Column, pa.Array]:
    flags = read_booleans(text, digits=False)
    return replace(column, kind="boolean", decimal=".", reason="every value is yes, no, true or false"), flags


def _numbers(column: Column, text: pa.Array) -> tuple[Column, pa.Array]:
    values, decimal, unit = infer_numbers(text, column.decimal)
    reason = "every value is " + (
        "a percentage" if unit == PERCENT else f"a number in {unit}" if unit else "a number"
    )
    reason += ", with a decimal comma" * (decimal == "," and pa.types.is_floating(values.type))
    return replace(column, decimal=decimal, unit=unit, reason=reason), values


def _durations(column: Column, text: pa.Array) -> tuple[Column, pa.Array]:
    clock_format, reason = infer_clock_format(text), "every value is a time, taken in seconds"
    column = replace(column, unit=SECONDS, date_format=clock_format, reason=reason)
    return column, parse_durations(text, clock_format)


def _dates(column: Column, text: pa.Array) -> tuple[Column, pa.Array]:
    column = replace(column, kind="date", decimal=".", reason="every value is a date")
    return learn_dates(column, parse_dates(text, None, None))


_DURATION = _Type("a time", looks_like_duration, _durations)
_TYPES = (
    _Type("yes or no", lambda value: value.lower() in BOOLEAN_WORDS, _booleans),
    _Type("a number", looks_like_number, _numbers),
    _Type("a date", looks_like_date, _dates),
    _DURATION,
)


def infer_declared_number(column: Column, text: pa.Array) -> Column:
    """The decimal mark and the unit of trimmed text that the user has declared to be numbers."""
    if _likely_type(text)[0] is _DURATION:
        return replace(column, unit=SECONDS, date_format=infer_clock_format(text))
    _, decimal, unit = infer_numbers(text, column.decimal, declared=True)
    return replace(column, decimal=decimal, unit=unit)


def learn_dates(column: Column, dates: Dates) -> tuple[Column, pa.Array]:
    """The column with the format, century and offsets of these dates, and the dates as it reads them."""
    offsets: tuple[int, ...] = ()
    if dates.offsets is not None:
        given = dates.offsets[is_present(dates.clock) & ~np.isnan(dates.offsets)]
        offsets = tuple(sorted(map(int, pc.unique(given).to_pylist())))
    column = replace(
        column,
        date_format=dates.date_format,
        first_year=dates.first_year or century_of(dates.clock),
        short_years=dates.first_year is not None,
        zone="UTC" if offsets == (0,) else None,
        offsets=() if offsets == (0,) else offsets,
        reason=column.reason
        + f", written as {dates.date_format}" * (dates.date_format != column.date_format),
    )
    return column, on_clocks(column, dates)


def century_of(dates: pa.Array) -> int:
    """The century for later years of two digits: the one centred on these dates, ignoring any like 9999-12-31."""
    seconds = ticks_of(dates.drop_null() if dates.null_count else dates)
    low, high = (limit * TICKS_A_SECOND[dates.type.unit] for limit in _YEARS_1900_TO_2100)
    if len(seconds) and not low <= seconds.min() <= seconds.max() <= high:
        seconds = seconds[(seconds >= low) & (seconds <= high)]
    if not len(seconds):
        return Column.first_year
    ends = np.array([seconds.min(), seconds.max()], f"M8[{dates.type.unit}]")
    return century_around(ends.astype("M8[Y]").view(np.int64) + 1970)
