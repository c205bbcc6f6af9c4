"""The features that a column gets before anything is learned from the target."""

import numpy as np

from weald.table.column_values import ColumnValues
from weald.table.date_parts import CALENDAR_PARTS, calendar_part
from weald.table.features import CategoryCode, DateFeature, Feature, Number, Remainder, WordFlag
from weald.table.inference import FEW_WORDS
from weald.table.zones import DAY

EXACT_IN_FLOAT64 = 2**53
_REMAINDER_STEP = 4096  # More than the distance between adjacent floats anywhere in the 64-bit integers.


def default_features(values: ColumnValues, source: int, name: str) -> list[Feature]:
    """`source` is the column's position in the schema."""
    if values.column.kind == "category":
        return [CategoryCode(source, name)]
    of_values = _date_features if values.column.kind == "date" else _number_features
    return of_values(values.values, source, name) + _word_flags(values, source, name)


def _number_features(numbers: np.ndarray, source: int, name: str) -> list[Feature]:
    """One feature, unless float64 would merge different integers."""
    number = Number(source, name)
    if numbers.dtype.kind not in "iu" or integer_bound(numbers) <= EXACT_IN_FLOAT64:
        return [number]
    exact = np.unique(numbers)
    if np.diff(exact.astype(np.float64)).all():
        return [number]
    if int(exact[-1]) - int(exact[0]) <= EXACT_IN_FLOAT64:
        return [Number(source, name, origin=int(exact[0]))]
    return [number, Remainder(source, f"{name}.remainder", _REMAINDER_STEP)]


def _date_features(seconds: np.ndarray, source: int, name: str) -> list[Feature]:
    """Each calendar part that varies, and the time since the first date."""
    varying = [part for part in CALENDAR_PARTS if np.ptp(calendar_part(part, seconds))]
    features: list[Feature] = [DateFeature(source, f"{name}.{part}", part) for part in varying]
    origin = int(seconds.min())
    # The largest unit in which the time is a whole number, which is then most often exact in float32.
    step = next(step for step in (DAY, 3600, 60, 1) if not ((seconds - origin) % step).any())
    return [*features, DateFeature(source, f"{name}.elapsed", "elapsed", origin, step)]


def _word_flags(values: ColumnValues, source: int, name: str) -> list[Feature]:
    """A flag for each of the most frequent words. Any other word is only a missing value."""
    words = values.column.words
    by_count = np.arange(len(words))
    if len(words) > FEW_WORDS and values.words is not None:
        codes = values.words if values.rows is None else values.words[values.rows]
        by_count = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(words)), kind="stable")
    return [WordFlag(source, f"{name}={words[code]}", code) for code in sorted(by_count[:FEW_WORDS].tolist())]


def integer_bound(integers: np.ndarray) -> int:
    """An upper bound on the absolute values: from the type if that is narrow, and exact otherwise."""
    if integers.itemsize <= 2 or not integers.size:
        return 2**16
    return max(-int(integers.min()), int(integers.max()))
