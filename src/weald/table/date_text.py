"""Dates as people write them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.cells import Cells, Unreadable, bytes_of, distinct, is_present, require_read

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:n]: at + 1 for at, name in enumerate(_MONTH_NAMES.split()) for n in (3, 4, 9)}
_MONTH = "|".join(_MONTH_NUMBERS)
_WEEKDAY = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_BETWEEN = r"(?:st|nd|rd|th)?(?:[-/. ]|[,.] )"
# These patterns are for lower case, and mean the same to Python and to Arrow.
_DAY = (
    rf"(?:{_WEEKDAY},? )?(?P<first>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH}){_BETWEEN} ?"
    rf"(?P<second>[0-9]{{1,2}}|{_MONTH}){_BETWEEN}(?P<third>[0-9]{{4}}|[0-9]{{1,2}})(?:t|,? *)"
)
_CLOCK = (
    r"(?:[t ]?(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<seconds>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?"
    r" ?(?P<half>am|pm)? ?(?P<zone>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?)?"
)
_USUAL = re.compile(f"{_DAY}{_CLOCK}$")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[t ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(z|[-+]\d\d:?\d\d)?)?$")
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


class Undecided(Exception):
    """Dates whose order of day and month the values do not settle.

    `places` holds one value that fits both `formats`, or else one that needs each of them.
    """

    def __init__(self, places: list[int], formats: tuple[str, str]) -> None:
        self.places, self.formats = places, formats


class _Reading(NamedTuple):
    """Each distinct day, read in one order."""

    days: np.ndarray  # Since 1970.
    exists: np.ndarray


class _Clocks(NamedTuple):
    seconds: np.ndarray  # From midnight, less any offset from UTC.
    nanoseconds: np.ndarray
    zoned: np.ndarray
    exists: np.ndarray


def looks_like_date(value: str) -> bool:
    return bool(_USUAL.match(value := value.lower()) or _RARE.fullmatch(value))


def read_dates(text: pa.Array, date_format: str | None, zone: str | None) -> tuple[pa.Array, str | None]:
    """Trimmed text as timestamps, and the format: the one given, or else the one that the values settle.

    A spelling that cannot be mistaken, such as 2021-04-03 or 3 Apr 2021, is read under any format.
    Where only some values give their offset from UTC, the others are on the clocks of `zone`.
    """
    if text.null_count == len(text):
        return pa.nulls(len(text), pa.timestamp("us")), date_format
    if date_format and not _USUAL_FORMAT.match(date_format):
        return _by_strptime(text, date_format, zone), date_format
    first = text[int(is_present(text).argmax())].as_py().lower()
    if iso := _ISO.match(first):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.timestamp("us", "UTC" if iso[1] else None)), date_format
    for candidate, pattern in _RARE_FORMATS.items():
        if date_format is None and re.fullmatch(pattern, first):
            with suppress(Unreadable):
                return _by_strptime(text, candidate, zone), candidate
    return _by_pattern(text, date_format, zone)


def in_zone(dates: pa.Array, zone: str | None) -> pa.Array:
    """Timestamps in a zone. Those that have none are taken to be on its clocks; no zone at all means UTC."""
    if dates.type.tz == zone:
        return dates
    if dates.type.tz is None:
        return pc.assume_timezone(dates, zone, ambiguous="earliest", nonexistent="latest")
    return dates.cast(pa.timestamp(dates.type.unit, zone))


def _by_strptime(text: pa.Array, date_format: str, zone: str | None) -> pa.Array:
    """Python's parser, since Arrow's takes 30 February and differs between systems."""
    moments: list[datetime | None] = []
    for at, value in enumerate(text.to_pylist()):
        try:
            moment = value and datetime.strptime(value, date_format)
            moments.append(moment.astimezone(UTC) if moment and moment.tzinfo else moment)
        except (ValueError, OverflowError, re.error):
            if not _USUAL.match(value.lower()):
                raise Unreadable(at, _not_written_as(date_format)) from None
            moments.append(None)
    dates = pa.array(moments, pa.timestamp("us", "UTC" if "%z" in date_format else None))
    if dates.null_count == text.null_count:
        return dates
    others = in_zone(_by_pattern(pc.if_else(dates.is_valid(), None, text), date_format, zone)[0], zone)
    return pc.coalesce(in_zone(dates, zone).cast(others.type), others)


def _not_written_as(date_format: str | None) -> str:
    return f"is not a date written as {date_format}" if date_format else ""


def _by_pattern(text: pa.Array, date_format: str | None, zone: str | None) -> tuple[pa.Array, str | None]:
    day_text, clock_text = _halves(text)
    by_day, by_month = _read_days(day_text.values)
    clocks = _Clocks(*(field[clock_text.rows] for field in _read_clocks(clock_text.values)))
    require_read(text, (by_day.exists | by_month.exists)[day_text.rows] & clocks.exists)
    date_format = date_format or _settle_order(day_text, by_day, by_month)
    usual = _USUAL_FORMAT.match(date_format or "")
    if usual and usual["order"]:
        days, exists = by_day if usual["order"].startswith("%d") else by_month
    else:
        days, exists = by_day.days, by_day.exists & by_month.exists & (by_day.days == by_month.days)
    require_read(text, exists[day_text.rows], _not_written_as(date_format))

    present = is_present(text)
    seconds = np.where(present, (days * 86_400)[day_text.rows] + clocks.seconds, 0)
    fine = (clocks.nanoseconds % 1000).any() and np.abs(seconds).max() < 2**63 // 10**9
    ticks = seconds * 10**9 + clocks.nanoseconds if fine else seconds * 10**6 + clocks.nanoseconds // 1000
    dates = pa.array(ticks, pa.timestamp("ns" if fine else "us"), mask=~present)
    if clocks.zoned.any():
        dates = pc.if_else(clocks.zoned, in_zone(dates, "UTC"), in_zone(in_zone(dates, zone or "UTC"), "UTC"))
    return dates, date_format


def _halves(text: pa.Array) -> tuple[Cells, Cells]:
    """The days and the times of day. Each repeats far more than the whole, so little is left to parse."""
    text = pc.ascii_lower(text.fill_null(""))
    characters, bounds = bytes_of(text)
    colons = pc.find_substring(text, ":").to_numpy()
    cuts = np.empty(2 * len(text) + 1, np.int64)
    cuts[::2], cuts[1::2] = bounds, np.where(colons >= 2, bounds[:-1] + colons - 2, bounds[1:])
    pieces = pa.Array.from_buffers(
        pa.large_binary(), 2 * len(text), [None, *map(pa.py_buffer, (cuts, characters))]
    )
    return distinct(pieces.take(np.arange(0, len(pieces), 2))), distinct(
        pieces.take(np.arange(1, len(pieces), 2))
    )


def _each(parts: pa.StructArray, name: str, reader: Callable[[str], Any]) -> np.ndarray:
    """One group of a pattern in every value, through a function that sees each distinct word once."""
    words = distinct(parts.field(name))
    return np.array([reader((word or b"").decode()) for word in words.values.to_pylist()])[words.rows]


def _number(word: str) -> int:
    return _MONTH_NUMBERS.get(word) or int(word or 0)


def _year(word: str) -> int:
    """0 if it cannot be one. Two digits are from 1969 to 2068, as in POSIX."""
    if not word.isdigit() or len(word) == 1:
        return 0
    return int(word) if len(word) == 4 else 1969 + (int(word) - 69) % 100


def _offset(word: str) -> int:
    if not word.startswith(("+", "-")):
        return 0
    hours, minutes = divmod(int(word[1:].replace(":", "").ljust(4, "0")), 100)
    return (hours * 3600 + minutes * 60) * (-1 if word[0] == "-" else 1)


def _read_days(text: pa.Array) -> tuple[_Reading, _Reading]:
    """The days read with the day first, and with the month first. They agree where there is no doubt."""
    parts = pc.extract_regex(text, f"^{_DAY}$")
    first, second, third = (_each(parts, name, _number) for name in ("first", "second", "third"))
    first_named, second_named = (_each(parts, name, str.isalpha) for name in ("first", "second"))
    year_first = (_each(parts, "first", len) == 4) & ~first_named
    year = np.where(year_first, first, _each(parts, "third", _year))
    matched = is_present(parts) & (year > 0) & ~(first_named & second_named)

    def reading(month_first: np.ndarray) -> _Reading:
        month = np.where(month_first, first, second)
        day = np.where(year_first, third, np.where(month_first, second, first))
        months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        start, end = (
            moment.astype("M8[D]").view(np.int64) for moment in (months, months + np.timedelta64(1, "M"))
        )
        return _Reading(
            start + day - 1, matched & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
        )

    return reading(first_named), reading(~(year_first | second_named))


def _read_clocks(text: pa.Array) -> _Clocks:
    parts = pc.extract_regex(text, f"^{_CLOCK}$")
    hour, minute, seconds = (_each(parts, name, _number) for name in ("hour", "minute", "seconds"))
    half = _each(parts, "half", ["", "am", "pm"].index)
    exists = is_present(parts) & (hour <= np.where(half, 12, 23)) & (minute < 60) & (seconds < 60)
    hour = np.where(half, hour % 12 + 12 * (half - 1), hour)
    nanoseconds = pc.ascii_rpad(parts.field("fraction").cast(pa.string()).fill_null(""), 9, "0").cast(
        pa.int64()
    )
    seconds = hour * 3600 + minute * 60 + seconds - _each(parts, "zone", _offset)
    return _Clocks(seconds, nanoseconds.to_numpy(), _each(parts, "zone", bool), exists)


def _settle_order(text: Cells, by_day: _Reading, by_month: _Reading) -> str | None:
    only_day, only_month = by_day.exists & ~by_month.exists, by_month.exists & ~by_day.exists
    either = by_day.exists & by_month.exists & (by_day.days != by_month.days)
    witnesses = [int(mask.argmax()) for mask in (only_day, only_month) if mask.any()]
    if not (witnesses or either.any()):
        return None
    places = witnesses or [int(either.argmax())]
    example: Any = re.match(_DAY, text.values[places[0]].as_py().decode())
    mark = next((mark for mark in "/-." if mark in example[0]), " ")
    ending = f"{mark}%{'Y' if len(example['third']) == 4 else 'y'}"
    formats = (f"%d{mark}%m{ending}", f"%m{mark}%d{ending}")
    if len(witnesses) != 1:
        raise Undecided([text.first_row(at) for at in places], formats)
    return formats[0] if only_day.any() else formats[1]
