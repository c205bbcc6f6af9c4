"""The features of numbers and dates as arithmetic on one value.

Only operators are used, so arrays, Python's numbers, SQL and ONNX tensors all follow these lines. No
operand of `//` is negative, since databases round toward zero and Python rounds down.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.schema import DatePart, Feature

DAY = 86_400
_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1461
_FIRST_YEAR = -9999  # Time is counted from its first day, a Monday that starts a cycle of 400 years.
_SECONDS_BEFORE_1970 = (25 * _DAYS_IN_400_YEARS + 719_162) * DAY
_ZONES_FROM, _ZONES_UNTIL = np.array(["1800", "2400"], "M8[s]").view(np.int64).tolist()


def of_number(feature: Feature, value: Any) -> Any:
    if feature.operation == "remainder":
        return (value % feature.step + feature.step) % feature.step
    return value - feature.origin if feature.origin else value


def of_date(feature: Feature, seconds: Any, fraction: Any) -> Any:
    """`seconds` are whole, since 1970 on the column's clocks."""
    if feature.part == "elapsed":
        return (seconds - feature.origin + fraction) / feature.step
    return CALENDAR[feature.part](seconds + _SECONDS_BEFORE_1970)


def _quarters_into_century(days: Any) -> Any:
    """Quarter days, in which every year is equally long (the method of Neri and Schneider)."""
    return (days * 4 + 3) % _DAYS_IN_400_YEARS // 4 * 4 + 3


def _year(days: Any) -> Any:
    centuries = (days * 4 + 3) // _DAYS_IN_400_YEARS
    return centuries * 100 + _quarters_into_century(days) // _DAYS_IN_4_YEARS + _FIRST_YEAR


def _days_into_year(days: Any) -> Any:
    return _quarters_into_century(days) % _DAYS_IN_4_YEARS // 4


def _fifths_since_march(days: Any) -> Any:
    """Fifths of a day. From March on, with the leap day last, every month has 153 of them."""
    return _days_into_year(days + 306) * 5 + 2


CALENDAR: dict[DatePart | None, Callable[[Any], Any]] = {
    "year": lambda time: _year(time // DAY),
    "month": lambda time: (_fifths_since_march(time // DAY) // 153 + 2) % 12 + 1,
    "day": lambda time: _fifths_since_march(time // DAY) % 153 // 5 + 1,
    "weekday": lambda time: time // DAY % 7,
    "dayofyear": lambda time: _days_into_year(time // DAY) + 1,
    "week": lambda time: _days_into_year(time // (7 * DAY) * 7 + 3) // 7 + 1,  # That of its Thursday.
    "hour": lambda time: time // 3600 % 24,
    "minute": lambda time: time // 60 % 60,
}


@lru_cache(64)
def zone_offsets(zone: str | None) -> tuple[list[int], list[int]]:
    """The Unix times at which a zone's clocks change, and its offset in seconds before, between and after.

    They are read off Arrow, so they are the ones that a batch gets, whatever another engine believes.
    """
    if zone is None:
        return [], [0]

    def offset(times: np.ndarray) -> np.ndarray:
        return pc.local_timestamp(pa.array(times, pa.timestamp("s", zone))).to_numpy().view(np.int64) - times

    days = np.arange(_ZONES_FROM, _ZONES_UNTIL, DAY)
    offsets = offset(days)
    changing = np.flatnonzero(np.diff(offsets))
    before, after = days[changing], days[changing + 1]
    for _ in range(DAY.bit_length()):
        middle = (before + after) // 2
        changed = offset(middle) != offsets[changing]
        before, after = np.where(changed, before, middle), np.where(changed, middle, after)
    return after.tolist(), [int(offsets[0]), *offsets[changing + 1].tolist()]
