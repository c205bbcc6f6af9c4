"""Parsing times of day and durations from text."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.cells import is_present, to_mask
from weald.table.zones import DAY

SECONDS = "seconds"  # The unit of every time of day and duration.
MINUTES_FIRST = "%M:%S"

# These patterns are for lower case, and mean the same to Python and to Arrow.
CLOCK = (
    r"(?P<hour>[0-9]{1,9}):(?P<minute>[0-5][0-9])(?::(?P<seconds>[0-5][0-9]))?"
    r"(?:[.,](?P<fraction>[0-9]{1,9}))? ?(?P<half>am|pm)?"
)
_DURATION = rf"^(?:(?P<days>-?[0-9]{{1,9}}) days?,? ?\+?)?(?:(?P<minus>-)?{CLOCK})?$"
_ISO_DURATION = (
    r"^(?P<minus>-)?p(?:(?P<days>[0-9]{1,9})d)?t(?:(?P<hour>[0-9]{1,9})h)?(?:(?P<minute>[0-9]{1,9})m)?"
    r"(?:(?P<seconds>[0-9]{1,9})(?:[.,](?P<fraction>[0-9]{1,9}))?s)?(?P<half>)$"
)
_HAS_CLOCK = re.compile(r"[0-9]:[0-9]|t[0-9]").search
_PATTERNS = [re.compile(_DURATION), re.compile(_ISO_DURATION)]


def looks_like_duration(value: str) -> bool:
    """Not "3 days" alone, which is a number with a unit."""
    return bool(_HAS_CLOCK(value := value.lower())) and any(pattern.match(value) for pattern in _PATTERNS)


def has_group(parts: pa.StructArray, name: str) -> np.ndarray:
    """Whether a pattern's group matched."""
    return pc.binary_length(parts.field(name)).fill_null(0).to_numpy() > 0


def _integers(parts: pa.StructArray, name: str, n_decimals: int = 0) -> np.ndarray:
    text = parts.field(name).cast(pa.large_string()).fill_null("")
    text = pc.ascii_rpad(text, n_decimals, "0") if n_decimals else pc.ascii_lpad(text, 1, "0")
    return text.cast(pa.int64()).to_numpy()


def clock_values(parts: pa.StructArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the groups of `CLOCK`: whole seconds, nanoseconds, and whether there is such a time."""
    hour, has_am_pm = _integers(parts, "hour"), has_group(parts, "half")
    exists = is_present(parts) & ~(has_am_pm & (hour > 12))
    if has_am_pm.any():
        hour = np.where(has_am_pm, hour % 12 + 12 * to_mask(pc.starts_with(parts.field("half"), "p")), hour)
    seconds = hour * 3600 + _integers(parts, "minute") * 60 + _integers(parts, "seconds")
    return seconds, _integers(parts, "fraction", 9), exists


def infer_clock_format(text: pa.Array) -> str | None:
    """59:30 is minutes and seconds beside 1:02:10, as in the results of a race. Otherwise hours come first."""
    past_a_day, with_seconds = "^(?:2[4-9]|[3-5][0-9]):[0-9]{2}$", ":[0-9]{2}:"
    mixed = all(pc.match_substring_regex(text, pattern).true_count for pattern in (past_a_day, with_seconds))
    return MINUTES_FIRST if mixed else None


def parse_durations(text: pa.Array, clock_format: str | None) -> pa.Array:
    """Trimmed text as seconds, or null where it is no time of day or duration."""
    text = pc.ascii_lower(text)
    seconds = _seconds(pc.extract_regex(text, _DURATION), clock_format)
    if seconds.null_count > text.null_count:
        seconds = pc.coalesce(seconds, _seconds(pc.extract_regex(text, _ISO_DURATION), None, iso=True))
    return seconds


def _seconds(parts: pa.StructArray, clock_format: str | None, *, iso: bool = False) -> pa.Array:
    seconds, nanoseconds, exists = clock_values(parts)
    days = _integers(parts, "days") * DAY
    if iso:
        exists &= has_group(parts, "hour") | has_group(parts, "minute") | has_group(parts, "seconds")
        seconds, days = seconds + days, np.zeros_like(days)
    else:  # Only seconds have a fraction, so 1:23.4 is minutes and seconds in any column.
        two_parts = ~(has_group(parts, "seconds") | has_group(parts, "half") | has_group(parts, "days"))
        minutes_first = two_parts & (has_group(parts, "fraction") | (clock_format == MINUTES_FIRST))
        seconds = np.where(minutes_first, seconds // 60, seconds)
    sign = np.where(has_group(parts, "minus"), -1, 1)
    return pa.array(((days + sign * seconds) * 1e9 + sign * nanoseconds) / 1e9, mask=~exists)
