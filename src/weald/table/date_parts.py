"""The calendar parts of a date, computed from its seconds since 1970.

Only arithmetic operators are used, so the same lines run on numbers, arrays, SQL expressions and ONNX tensors.
No operand of `//` is negative, because databases round toward zero and Python rounds down.
"""

from collections.abc import Callable
from typing import Any, Literal

from weald.table.zones import DAY

DatePart = Literal["year", "month", "day", "weekday", "dayofyear", "week", "hour", "minute", "elapsed"]

_DAYS_IN_400_YEARS, _DAYS_IN_4_YEARS = 146_097, 1461
_FIRST_YEAR = -9999  # Time is counted from its first day, a Monday that starts a cycle of 400 years.
_SECONDS_BEFORE_1970 = (25 * _DAYS_IN_400_YEARS + 719_162) * DAY


def calendar_part(part: DatePart | None, seconds: Any) -> Any:
    """Monday is weekday 0, months and days count from 1, and weeks are those of ISO 8601."""
    return CALENDAR_PARTS[part](seconds + _SECONDS_BEFORE_1970)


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


CALENDAR_PARTS: dict[DatePart | None, Callable[[Any], Any]] = {
    "year": lambda time: _year(time // DAY),
    "month": lambda time: (_fifths_since_march(time // DAY) // 153 + 2) % 12 + 1,
    "day": lambda time: _fifths_since_march(time // DAY) % 153 // 5 + 1,
    "weekday": lambda time: time // DAY % 7,
    "dayofyear": lambda time: _days_into_year(time // DAY) + 1,
    "week": lambda time: _days_into_year(time // (7 * DAY) * 7 + 3) // 7 + 1,  # The week of its Thursday.
    "hour": lambda time: time // 3600 % 24,
    "minute": lambda time: time // 60 % 60,
}
