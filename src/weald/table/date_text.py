"""Dates as people write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.cells import Unreadable, is_present, require_read

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: at + 1 for at, name in enumerate(_MONTHS) for length in (3, 4, 9)}
_MONTH = "|".join(_MONTH_NUMBERS)
_BETWEEN = r"(?:st|nd|rd|th)?(?:[-/. ]|[,.] )"
# Three fields, then perhaps a time. It means the same to Python and to Arrow.
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<first>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH}){_BETWEEN} ?"
    rf"(?P<second>[0-9]{{1,2}}|{_MONTH}){_BETWEEN}(?P<third>[0-9]{{4}}|[0-9]{{1,2}})"
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<seconds>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?"
    r" ?(?P<half>am|pm)? ?(?P<zone>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
_LOOKS = re.compile(_DATE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?$")
_VERSION = re.compile(r"\d\.\d+\.\d\d?$|\d+\.\d\.\d\d?$")
_ORDER = re.compile(r"%([dm])[-/. ]%(?!\1)[dm][-/. ]%[yY](?: %H:%M(?::%S)?)?$")
_WHOLE_MONTHS = {
    "%Y-%m": re.compile(r"(?:19|20)\d\d-\d\d$"),
    "%b %Y": re.compile(r"[a-z]{3} \d{4}$"),
    "%B %Y": re.compile(r"[a-z]{3,9} \d{4}$"),
    "%b-%Y": re.compile(r"[a-z]{3}-\d{4}$"),
}


class Undecided(Exception):
    """Dates whose order of day and month the values do not settle. `formats` are the two candidates."""

    def __init__(self, at: int, formats: tuple[str, str], rival: int | None = None) -> None:
        self.at, self.formats, self.rival = at, formats, rival


class _Fields(NamedTuple):
    """Dates taken apart. Where `open` is set, `day` and `month` are in the order written."""

    matched: np.ndarray
    open: np.ndarray
    year: np.ndarray
    month: np.ndarray
    day: np.ndarray
    seconds: np.ndarray
    nanoseconds: np.ndarray
    zoned: np.ndarray


def looks_like_date(value: str) -> bool:
    value = value.lower()
    if _LOOKS.match(value):
        return not _VERSION.match(value)
    return any(pattern.match(value) for pattern in _WHOLE_MONTHS.values())


def read_dates(text: pa.Array, date_format: str | None, zone: str | None) -> tuple[pa.Array, str | None]:
    """Trimmed text as timestamps, and the format: the one given, or else the one that the values settle.

    A spelling that cannot be mistaken, such as 2021-04-03 or 3 Apr 2021, is read under any format.
    Where only some values give their offset from UTC, the others are on the clocks of `zone`.
    """
    if text.null_count == len(text):
        return pa.nulls(len(text), pa.timestamp("us")), date_format
    first = text[int(is_present(text).argmax())].as_py()
    order = _ORDER.match(date_format or "")
    if date_format and not order:
        return _by_format(text, date_format, zone), date_format
    if iso := _ISO.match(first):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.timestamp("us", "UTC" if iso[1] else None)), date_format
    if date_format is None and not _LOOKS.match(first.lower()):
        for candidate, pattern in _WHOLE_MONTHS.items():
            if pattern.match(first.lower()):
                with suppress(Unreadable):
                    return _by_format(text, candidate, zone), candidate
    fields = _take_apart(text)
    require_read(text, fields.matched)
    if order is None:
        date_format = _settle_order(text, fields)
    days, valid = _days(fields, day_first=(date_format or "%d").startswith("%d"))
    require_read(text, valid, f"is not a date written as {date_format}" if order else "")
    return _timestamps(days, fields, is_present(text), zone), date_format


def _by_format(text: pa.Array, date_format: str, zone: str | None) -> pa.Array:
    """Python's parser, since Arrow's takes 30 February and differs between systems."""
    moments: list[datetime | None] = []
    for value in text.to_pylist():
        try:
            moments.append(value and datetime.strptime(value, date_format))
        except (ValueError, re.error):
            moments.append(None)
    zoned = any(moment and moment.tzinfo for moment in moments)
    in_utc = [moment and moment.astimezone(UTC) for moment in moments] if zoned else moments
    dates = pa.array(in_utc, pa.timestamp("us", "UTC" if zoned else None))
    if dates.null_count == text.null_count:
        return dates
    rest = pc.if_else(dates.is_valid(), None, text)
    fields = _take_apart(rest)
    days, valid = _days(fields, day_first=True)
    require_read(rest, valid & ~fields.open, f"is not a date written as {date_format}")
    others = _timestamps(days, fields, is_present(rest), zone)
    return pc.coalesce(in_zone(dates, zone).cast(in_zone(others, zone).type), in_zone(others, zone))


def in_zone(dates: pa.Array, zone: str | None) -> pa.Array:
    """Timestamps in a zone. Those that have none are taken to be on its clocks; no zone at all means UTC."""
    if dates.type.tz == zone:
        return dates
    if dates.type.tz is None:
        return pc.assume_timezone(dates, zone, ambiguous="earliest", nonexistent="latest")
    return dates.cast(pa.timestamp(dates.type.unit, zone))


def _take_apart(text: pa.Array) -> _Fields:
    parts = pc.extract_regex(pc.ascii_lower(text), _DATE)
    matched = is_present(parts)

    def field(name: str) -> tuple[list[str], np.ndarray]:
        coded = parts.field(name).dictionary_encode(null_encoding="encode")
        return [word or "" for word in coded.dictionary.to_pylist()], coded.indices.to_numpy()

    def each(name: str, *readers: "type[int] | object") -> list[np.ndarray]:
        words, rows = field(name)
        return [np.array([reader(word) for word in words])[rows] for reader in readers]  # type: ignore[operator]

    def number(word: str) -> int:
        return _MONTH_NUMBERS.get(word) or int(word or 0)

    def offset(word: str) -> int:
        digits = word.replace(":", "").ljust(5, "0")
        return (
            int(digits[0] + "1") * (int(digits[1:3]) * 3600 + int(digits[3:]) * 60)
            if word[:1] in "-+" and word
            else 0
        )

    first, first_length, first_named = each("first", number, len, str.isalpha)
    second, second_named = each("second", number, str.isalpha)
    third, third_length = each("third", number, len)
    (hour,), (minute,), (seconds,) = (each(name, number) for name in ("hour", "minute", "seconds"))
    twelve_hour, afternoon = each("half", bool, "pm".__eq__)
    zoned, ahead = each("zone", bool, offset)
    (nanoseconds,) = each("fraction", lambda word: int(word.ljust(9, "0")))

    year_first = (first_length == 4) & ~first_named
    matched &= np.where(year_first, third_length <= 2, third_length >= 2) & ~(first_named & second_named)
    matched &= (hour <= np.where(twelve_hour, 12, 23)) & (minute < 60) & (seconds < 60)
    hour = np.where(twelve_hour, hour % 12 + 12 * afternoon, hour)
    century = np.where(third_length == 2, np.where(third < 69, 2000, 1900), 0)  # As in POSIX.
    return _Fields(
        matched=matched,
        open=matched & ~(year_first | first_named | second_named),
        year=np.where(year_first, first, third + century),
        month=np.where(first_named, first, second),
        day=np.where(year_first, third, np.where(first_named, second, first)),
        seconds=hour * 3600 + minute * 60 + seconds - ahead,
        nanoseconds=nanoseconds,
        zoned=zoned,
    )


def _days(fields: _Fields, *, day_first: bool) -> tuple[np.ndarray, np.ndarray]:
    """Days since 1970, and which of the dates exist."""
    swap = fields.open & (not day_first)
    month, day = np.where(swap, fields.day, fields.month), np.where(swap, fields.month, fields.day)
    months = ((fields.year - 1970) * 12 + month - 1).astype("M8[M]")
    start, end = (moment.astype("M8[D]").astype(np.int64) for moment in (months, months + 1))
    exists = (fields.year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return start + day - 1, fields.matched & exists


def _settle_order(text: pa.Array, fields: _Fields) -> str | None:
    telling = fields.open & (fields.day != fields.month)
    if not telling.any():
        return None
    at = int(telling.argmax())
    _, mark, _, _, year, *_ = re.split(r"(\D+)", text[at].as_py().lstrip("ADEFHIMNORSTUWYadefhimnorstuwy, "))
    mark = mark[-1] if mark[-1] in "-/." else " "
    ending = f"{mark}%{'Y' if len(year) == 4 else 'y'}"
    formats = (f"%d{mark}%m{ending}", f"%m{mark}%d{ending}")
    (_, by_day), (_, by_month) = _days(fields, day_first=True), _days(fields, day_first=False)
    require_read(text, by_day | by_month)
    only_day, only_month = by_day & ~by_month, by_month & ~by_day
    if only_day.any() and only_month.any():
        raise Undecided(int(only_day.argmax()), formats, rival=int(only_month.argmax()))
    if not (only_day.any() or only_month.any()):
        raise Undecided(at, formats)
    return formats[0] if only_day.any() else formats[1]


def _timestamps(days: np.ndarray, fields: _Fields, present: np.ndarray, zone: str | None) -> pa.Array:
    seconds = np.where(present, days * 86_400 + fields.seconds, 0)
    fine = (fields.nanoseconds % 1000).any() and np.abs(seconds).max() < 2**63 // 10**9
    ticks = seconds * 10**9 + fields.nanoseconds if fine else seconds * 10**6 + fields.nanoseconds // 1000
    dates = pa.array(ticks, pa.timestamp("ns" if fine else "us"), mask=~present)
    if not fields.zoned.any():
        return dates
    return pc.if_else(fields.zoned, in_zone(dates, "UTC"), in_zone(in_zone(dates, zone or "UTC"), "UTC"))
