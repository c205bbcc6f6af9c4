"""Time zones, by Python's `zoneinfo`.

Arrow's own rules stop in 2037, stop decades earlier with slim zone files, and need a system zone database.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from weald.errors import InputError

DAY = 86_400
TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Outside these years a zone keeps the offset that it has at their edge, so that an export can list every change.
FIRST_YEAR, LAST_YEAR = 1800, 2399

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"([-+])([01]\d|2[0-3]):?([0-5]\d)?")


def parse_offset(text: str) -> int | None:
    """The seconds of "+05:30", "+0530" or "+05"."""
    if not (found := _OFFSET.fullmatch(text)):
        return None
    return (int(found[2]) * 3600 + int(found[3] or 0) * 60) * (-1 if found[1] == "-" else 1)


def fixed_zone(offset: int) -> str:
    """Arrow's name for the zone that always has this offset."""
    return f"{'-' if offset < 0 else '+'}{abs(offset) // 3600:02}:{abs(offset) // 60 % 60:02}"


@lru_cache(64)
def zone_rules(zone: str) -> tzinfo:
    offset = 0 if zone == "UTC" else parse_offset(zone)
    try:
        return ZoneInfo(zone) if offset is None else timezone(timedelta(seconds=offset))
    except (KeyError, ValueError, OSError):
        raise InputError(f"The time zone {zone!r} is unknown. Use a name such as 'Europe/Paris'.") from None


@lru_cache(1024)
def _new_year(year: int) -> int:
    return (datetime(year, 1, 1, tzinfo=UTC) - _EPOCH).days * DAY


def offset_at(zone: str, unix_time: int, last_year: int = LAST_YEAR) -> int:
    """The zone's offset from UTC at one moment, in seconds."""
    moment = _EPOCH + timedelta(0, min(max(unix_time, _new_year(FIRST_YEAR)), _new_year(last_year + 1)))
    return int((moment.astimezone(zone_rules(zone)).utcoffset() or timedelta()).total_seconds())


@lru_cache(8192)
def _changes_in(zone: str, year: int) -> list[int]:
    """`zoneinfo` does not list its changes, so each is found by bisection within its day."""
    days = range(_new_year(year), _new_year(year + 1) + 1, DAY)
    changes = []
    for day in np.flatnonzero(np.diff([offset_at(zone, start) for start in days])).tolist():
        before, after, earlier = days[day], days[day + 1], offset_at(zone, days[day])
        while after - before > 1:
            middle = (before + after) // 2
            before, after = (middle, after) if offset_at(zone, middle) == earlier else (before, middle)
        changes.append(after)
    return changes


def zone_offsets(zone: str | None, first_year: int, last_year: int) -> tuple[list[int], list[int]]:
    """The Unix times in some years at which a zone's offset changes, and its offset before, between and after."""
    if zone is None:
        return [], [0]
    years = () if isinstance(zone_rules(zone), timezone) else range(first_year, last_year + 1)
    changes = [change for year in years for change in _changes_in(zone, year)]
    return changes, [offset_at(zone, start) for start in (_new_year(first_year), *changes)]


def ticks_of(dates: pa.Array) -> np.ndarray:
    """Timestamps as integers, with 0 for a missing value."""
    ticks = dates.view(pa.int64())
    return (ticks.fill_null(0) if dates.null_count else ticks).to_numpy()


def with_ticks(dates: pa.Array, ticks: np.ndarray, zone: str | None) -> pa.Array:
    """Other timestamps, in the same unit and with the same missing values."""
    missing = dates.is_null().to_numpy(zero_copy_only=False) if dates.null_count else None
    return pa.array(ticks, pa.timestamp(dates.type.unit, zone), mask=missing)


def _offsets_around(ticks: np.ndarray, unit: str, zone: str, last_year: int) -> tuple[np.ndarray, np.ndarray]:
    """`zone_offsets` in ticks, for the years that these timestamps span."""
    scale = TICKS_A_SECOND[unit]
    ends = np.array([ticks.min(initial=0), ticks.max(initial=0)]) // scale + np.array([-DAY, DAY])
    years = (ends.astype("M8[s]").astype("M8[Y]").view(np.int64) + 1970).clip(FIRST_YEAR, last_year)
    changes, offsets = zone_offsets(zone, *years.tolist())
    limit = 2**63 // scale - DAY
    return np.array(changes, np.int64).clip(-limit, limit) * scale, np.array(offsets) * scale


def local_clock(dates: pa.Array, last_year: int = LAST_YEAR) -> pa.Array:
    """Timestamps in the local time of their zone, without the zone."""
    if dates.type.tz in (None, "UTC"):
        return dates.view(pa.timestamp(dates.type.unit))
    ticks = ticks_of(dates)
    changes, offsets = _offsets_around(ticks, dates.type.unit, dates.type.tz, last_year)
    return with_ticks(dates, ticks + offsets[changes.searchsorted(ticks, "right")], None)


def in_zone(dates: pa.Array, zone: str | None, last_year: int = LAST_YEAR) -> pa.Array:
    """Timestamps in a zone. Those that have none are taken as its local time; no zone at all means UTC.

    A time that daylight saving repeats is the earlier one. A time that it skips becomes the end of the skip.
    """
    if dates.type.tz is not None or zone in (None, "UTC"):
        return dates.view(pa.timestamp(dates.type.unit, zone))
    assert zone is not None
    ticks = ticks_of(dates)
    changes, offsets = _offsets_around(ticks, dates.type.unit, zone, last_year)
    period = (changes + offsets[:-1]).searchsorted(ticks, "right")
    starts = np.append(np.iinfo(np.int64).min, changes)
    return with_ticks(dates, np.maximum(ticks - offsets[period], starts[period]), zone)
