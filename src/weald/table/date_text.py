"""Parsing dates from text.

Arrow does the parsing. This file decides which formats to try, the order of day and month, and the century.
A format given in `column_types` is in Python's syntax, so Python's `strptime` reads those that Arrow cannot.
"""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.cells import Cells, bytes_of, distinct, is_present, require_read, to_mask
from weald.table.clock_text import CLOCK, clock_values, has_group
from weald.table.zones import DAY, parse_offset, ticks_of

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTH = "|".join(dict.fromkeys(name[:n] for name in _MONTH_NAMES.split() for n in (3, 4, 9)))
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_BETWEEN = r"(?:st|nd|rd|th)?(?:[-/. ]|[,.] )"
# These patterns are for lower case, and mean the same to Python and to Arrow.
_DAY = (
    rf"(?:{_WEEKDAY},? )?(?:(?P<year>[0-9]{{4}})|(?P<first>[0-9]{{1,2}}|{_MONTH})){_BETWEEN} ?"
    rf"(?P<second>[0-9]{{1,2}}|{_MONTH}){_BETWEEN}(?P<third>[0-9]{{4}}|[0-9]{{1,2}})(?:t|,? *)"
)
_TIME = rf"(?:[t ]?{CLOCK} ?(?P<zone>z|utc|gmt|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)?)?"
_USUAL = re.compile(f"{_DAY}{_TIME}$")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?$")
# Formats that say no more than which of the day and the month comes first.
_USUAL_FORMAT = re.compile(
    r"(?:%Y[-/. ]%m[-/. ]%d|(?P<order>%d[-/. ]%m|%m[-/. ]%d)[-/. ]%[yY])"
    r"(?:[T ]%[HI]:%M(?::%S(?:\.%f)?)?(?: ?%p)?(?: ?%z)?)?$"
)
_RARE_FORMATS = {
    "%Y-%m": r"(?:19|20)\d\d-\d\d",
    "%m/%Y": r"\d\d?/(?:19|20)\d\d",
    "%b %Y": rf"(?:{_MONTH}) \d{{4}}",
    "%B %Y": rf"(?:{_MONTH}) \d{{4}}",
    "%b-%Y": rf"(?:{_MONTH})-\d{{4}}",
    "%d%b%Y": rf"\d\d?(?:{_MONTH})\d{{4}}",
    "%Y年%m月%d日": r"\d{4}年\d\d?月\d\d?日",
    "%a %b %d %H:%M:%S %Y": rf"{_WEEKDAY} (?:{_MONTH}) +\d\d? [\d:]{{8}} \d{{4}}",
}
_RARE = re.compile("|".join(_RARE_FORMATS.values()))
_LIKELY_YEAR = 1995


class Undecided(Exception):
    """Dates that do not show whether the day or the month comes first.

    `places` holds one value that fits both `formats`, or else one that needs each of them. `readable` marks
    the values that fit either.
    """

    def __init__(self, places: list[int], formats: tuple[str, str], readable: np.ndarray) -> None:
        self.places, self.formats, self.readable = places, formats, readable


class Dates(NamedTuple):
    clock: pa.Array  # Timestamps as written, without a zone. Null where the text is no date.
    offsets: np.ndarray | None = None  # Seconds from UTC, and NaN where none is given.
    date_format: str | None = None
    first_year: int | None = None  # Of the century in which years of two digits were put, if there are any.


def looks_like_date(value: str) -> bool:
    return bool(_USUAL.match(value := value.lower()) or _RARE.fullmatch(value))


def full_years(years: Any, first_year: int) -> Any:
    """The years with the same last two digits, in the century from `first_year`."""
    return first_year + (years - first_year) % 100


def century_around(years: np.ndarray) -> int:
    return (int(years.min()) + int(years.max())) // 2 - 49


def _infer_century(short_years: np.ndarray) -> int:
    """The century in which the years lie closest together and, less importantly, are recent."""
    options = full_years(np.unique(short_years), np.arange(1900, 2001)[:, None])  # type: ignore[arg-type]
    low, high = options.min(axis=1), options.max(axis=1)
    return century_around(options[np.argmin(high - low + abs((low + high) / 2 - _LIKELY_YEAR) / 5)])


def parse_dates(text: pa.Array, date_format: str | None, first_year: int | None) -> Dates:
    """Trimmed text as dates. The format and the century are inferred, unless given.

    An unambiguous date, such as 2021-04-03 or 3 Apr 2021, is read under any format.
    """
    if text.null_count == len(text):
        return Dates(pa.nulls(len(text), pa.timestamp("us")), None, date_format)
    if date_format and not _USUAL_FORMAT.match(date_format):
        return _by_format(text, date_format, first_year)
    if iso := _ISO.match(text[int(is_present(text).argmax())].as_py()):
        with suppress(pa.ArrowInvalid):
            if not iso[1]:
                return Dates(text.cast(pa.timestamp("us")), None, date_format)
            if not pc.ends_with(text, iso[1]).false_count:
                clock = pc.utf8_slice_codeunits(text, 0, -len(iso[1])).cast(pa.timestamp("us"))
                return Dates(clock, np.full(len(text), float(parse_offset(iso[1]) or 0)), date_format)
    dates = _by_parts(text, date_format, first_year)
    if date_format is None and dates.clock.null_count > text.null_count:
        unread = pc.ascii_lower(text.filter(dates.clock.is_null()))
        for candidate, pattern in _RARE_FORMATS.items():
            if pc.match_substring_regex(unread, f"^{pattern}$").true_count:
                dates = min(dates, _by_format(text, candidate, None), key=lambda read: read.clock.null_count)
    return dates


def _by_format(text: pa.Array, date_format: str, first_year: int | None) -> Dates:
    def parse(value: str | None) -> datetime | None:
        with suppress(ValueError, TypeError, re.error):
            return datetime.strptime(value, date_format)  # type: ignore[arg-type]
        return None

    parsed, century = list(map(parse, text.to_pylist())), None
    if "%y" in date_format and any(parsed):
        century = first_year or _infer_century(np.array([one.year for one in parsed if one]))
        parsed = [one and in_century(one, century) for one in parsed]
    clock = pa.array([one and one.replace(tzinfo=None) for one in parsed], pa.timestamp("us"))
    others = Dates(clock)
    if clock.null_count > text.null_count:
        others = _by_parts(pc.if_else(clock.is_valid(), None, text), date_format, century or first_year)
        clock = pc.coalesce(clock.cast(others.clock.type), others.clock)
    offsets = others.offsets
    if "%z" in date_format:
        given = np.array([one.utcoffset().total_seconds() if one else np.nan for one in parsed])  # type: ignore[union-attr]
        offsets = given if offsets is None else np.fmax(given, offsets)
    return Dates(clock, offsets, date_format, century or others.first_year)


def in_century(value: datetime, first_year: int) -> datetime | None:
    with suppress(ValueError):  # 1900 had no 29 February.
        return value.replace(year=full_years(value.year, first_year))
    return None


def _by_parts(text: pa.Array, date_format: str | None, first_year: int | None) -> Dates:
    day_text, time_text = _split_day_and_time(text)
    by_day, by_month, first_year = _parse_days(day_text.values, first_year)
    date_format = date_format or _infer_order(day_text, by_day, by_month)
    usual = _USUAL_FORMAT.match(date_format or "")
    if usual and usual["order"]:
        days = by_day if usual["order"].startswith("%d") else by_month
    else:
        days = pc.if_else(pc.equal(by_day, by_month), by_day, None)
    misordered = ~is_present(days) & (is_present(by_day) | is_present(by_month))
    require_read(text, ~misordered[day_text.rows], f"is not a date written as {date_format}")
    if time_text is None:
        return Dates(days.cast(pa.timestamp("us")).take(day_text.rows), None, date_format, first_year)

    parts = pc.extract_regex(time_text.values, f"^{_TIME}$")
    seconds, nanoseconds, exists = clock_values(parts)
    exists &= (seconds < DAY) & (has_group(parts, "seconds") | ~has_group(parts, "fraction"))
    present = is_present(days)[day_text.rows] & exists[time_text.rows]
    seconds = np.where(present, ticks_of(days)[day_text.rows] + seconds[time_text.rows], 0)
    fine = (nanoseconds % 1000).any() and np.abs(seconds).max() < 2**63 // 10**9 - DAY
    ticks = seconds * 10**9 if fine else seconds * 10**6
    ticks += (nanoseconds if fine else nanoseconds // 1000)[time_text.rows]
    offsets = None
    if has_group(parts, "zone").any():
        zones = distinct(parts.field("zone"))
        known = [parse_offset(zone.decode()) or 0 if zone else np.nan for zone in zones.values.to_pylist()]
        offsets = np.array(known, float)[zones.rows][time_text.rows]
    clock = pa.array(ticks, pa.timestamp("ns" if fine else "us"), mask=~present)
    return Dates(clock, offsets, date_format, first_year)


def _split_day_and_time(text: pa.Array) -> tuple[Cells, Cells | None]:
    """The days, and the times of day if any. Each repeats far more than the whole, so little is left to parse."""
    text = pc.ascii_lower(text.fill_null(""))
    characters, bounds = bytes_of(text)
    colons = pc.find_substring(text, ":").to_numpy()
    if colons.max() < 2:
        return distinct(text.cast(pa.large_binary())), None
    starts = np.empty(2 * len(text) + 1, np.int64)
    starts[::2], starts[1::2] = bounds, np.where(colons >= 2, bounds[:-1] + colons - 2, bounds[1:])
    buffers = [None, *map(pa.py_buffer, (starts, characters))]
    pieces = pa.Array.from_buffers(pa.large_binary(), 2 * len(text), buffers)
    days, times = (distinct(pieces.take(np.arange(start, len(pieces), 2))) for start in (0, 1))
    return days, times


def _parse_days(text: pa.Array, first_year: int | None) -> tuple[pa.Array, pa.Array, int | None]:
    """The days read with the day first and with the month first, which are equal where a date is unambiguous."""
    year, first, second, third = (
        part.cast(pa.string()) for part in pc.extract_regex(text, f"^{_DAY}$").flatten()
    )
    first, second = (pc.utf8_slice_codeunits(part, 0, 3) for part in (first, second))  # "sept" as "sep".
    year_first = pc.not_equal(year, "")
    year, third = pc.if_else(year_first, year, third), pc.if_else(year_first, third, first)
    digits = pc.binary_length(year).fill_null(0).to_numpy()
    years = year.cast(pa.int64()).fill_null(0).to_numpy().copy()
    if short := (digits == 2).any():
        first_year = first_year or _infer_century(years[digits == 2])
        years[digits == 2] = full_years(years[digits == 2], first_year)
    year = pa.array(years, mask=(digits < 2) | (years == 0)).cast(pa.string())

    def parse(month: pa.Array, day: pa.Array, month_format: str) -> pa.Array:
        joined = pc.binary_join_element_wise(year, month, day, "-")
        days = pc.strptime(joined, f"%Y-{month_format}-%d", "s", error_is_null=True)
        # Some versions of Arrow take 30 February for a day in March.
        return pc.if_else(pc.equal(pc.day(days).cast(pa.string()), pc.ascii_ltrim(day, "0")), days, None)

    by_day = parse(second, third, "%m")
    by_month = pc.if_else(year_first, by_day, parse(third, second, "%m"))
    if bytes_of(text)[0].max(initial=0) >= ord("a"):
        named = pc.coalesce(parse(second, third, "%b"), parse(first, second, "%b"))
        by_day, by_month = pc.coalesce(by_day, named), pc.coalesce(by_month, named)
    return by_day, by_month, first_year if short else None


def _infer_order(text: Cells, by_day: pa.Array, by_month: pa.Array) -> str | None:
    is_day, is_month = is_present(by_day), is_present(by_month)
    only_day, only_month = is_day & ~is_month, is_month & ~is_day
    either = to_mask(pc.not_equal(by_day, by_month))
    deciding = [int(mask.argmax()) for mask in (only_day, only_month) if mask.any()]
    if not (deciding or either.any()):
        return None
    places = deciding or [int(either.argmax())]
    example: Any = re.match(_DAY, text.values[places[0]].as_py().decode())
    mark = next((mark for mark in "/-." if mark in example[0]), " ")
    ending = f"{mark}%{'Y' if len(example['third']) == 4 else 'y'}"
    formats = (f"%d{mark}%m{ending}", f"%m{mark}%d{ending}")
    if len(deciding) != 1:
        raise Undecided([text.first_row(at) for at in places], formats, (is_day | is_month)[text.rows])
    return formats[0] if only_day.any() else formats[1]
