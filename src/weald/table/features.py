"""Which features a column gives, and the value of each. `Feature` defines the operations in words."""

import numpy as np
import pyarrow as pa

from weald.table.arithmetic import CALENDAR, of_date
from weald.table.cells import Cells, distinct, is_present
from weald.table.frames import Values
from weald.table.inference import FEW_WORDS
from weald.table.schema import Column, Feature
from weald.table.zones import DAY, TICKS_A_SECOND, local_clock

EXACT_IN_FLOAT64 = 2**53
_REMAINDER_STEP = 4096  # Wider than the gap between neighbouring floats anywhere in 64-bit integers.


class Source:
    """A typed column in NumPy, from which features are computed. Row i has entry `rows[i]` of each."""

    def __init__(self, column: Column, cells: Cells) -> None:
        self.column = column
        if column.kind == "date" and cells.rows is None and cells.words is None and len(cells.values) > 256:
            cells = distinct(cells.values)
        self.rows, self.words = cells.rows, cells.words
        self.gaps: np.ndarray | None = None
        self.values = self._clock(cells.values) if column.kind == "date" else self._numbers(cells.values)

    def _numbers(self, values: Values) -> np.ndarray:
        if isinstance(values, np.ndarray):
            return values
        if values.null_count == len(values):
            self.gaps = np.ones(len(values), bool)
            return np.zeros(len(values), np.int64)
        if values.null_count and not pa.types.is_floating(values.type):
            self.gaps = ~is_present(values)
            values = values.fill_null(values[int(self.gaps.argmin())])
        return values.to_numpy(zero_copy_only=False)

    def _clock(self, dates: pa.Array) -> np.ndarray:
        """Whole seconds since 1970 on the column's clocks."""
        ticks = self._numbers(local_clock(dates, self.column.last_zone_year).view(pa.int64()))
        seconds, rest = np.divmod(ticks, TICKS_A_SECOND[dates.type.unit])
        self.fraction = rest / TICKS_A_SECOND[dates.type.unit]
        return seconds

    def features(self, position: int, name: str) -> list[Feature]:
        """The features worth making of this column, which is at `position` in the schema."""
        if self.column.kind == "category":
            return [Feature(position, "code", name)]
        of_values = self._date_features if self.column.kind == "date" else self._number_features
        return of_values(position, name) + self._word_features(position, name)

    def _word_features(self, position: int, name: str) -> list[Feature]:
        """A flag for each of the commonest words. The others are only missing values."""
        words = self.column.words
        chosen = np.arange(len(words))
        if len(words) > FEW_WORDS and self.words is not None:
            codes = self.words if self.rows is None else self.words[self.rows]
            chosen = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(words)), kind="stable")
        codes = sorted(chosen[:FEW_WORDS].tolist())
        return [Feature(position, "word", f"{name}={words[code]}", word=code) for code in codes]

    def _number_features(self, position: int, name: str) -> list[Feature]:
        number = Feature(position, "number", name)
        if self.values.dtype.kind not in "iu" or integer_span(self.values) <= EXACT_IN_FLOAT64:
            return [number]
        exact = np.unique(self.values)
        if np.diff(exact.astype(np.float64)).all():
            return [number]
        if int(exact[-1]) - int(exact[0]) <= EXACT_IN_FLOAT64:
            return [Feature(position, "number", name, origin=int(exact[0]))]
        return [number, Feature(position, "remainder", f"{name}.remainder", step=_REMAINDER_STEP)]

    def _date_features(self, position: int, name: str) -> list[Feature]:
        # Gaps hold a copy of a real date here, so they make no part vary.
        calendar = [Feature(position, "date", f"{name}.{part}", part) for part in CALENDAR]
        parts = [part for part in calendar if np.ptp(of_date(part, self.values, 0))]
        origin = int(self.values.min())
        # The coarsest unit that keeps the count whole, and so most often exact in float32.
        step = next(step for step in (DAY, 3600, 60, 1) if not ((self.values - origin) % step).any())
        return [*parts, Feature(position, "date", f"{name}.elapsed", "elapsed", origin, step)]

    def compute(self, feature: Feature) -> np.ndarray:
        """A feature's value for each entry, in any type of number that holds it."""
        values = self.values
        if self.column.kind == "category":
            return feature.by_code(len(self.column.categories))[values]
        if feature.operation == "word":
            return np.zeros(len(values), bool) if self.words is None else self.words == feature.word
        if feature.operation == "remainder":
            with np.errstate(invalid="ignore"):
                values = (values if values.itemsize == 8 else values.astype(np.float64)) % feature.step
        elif feature.operation == "date":
            values = of_date(feature, values, self.fraction)
        elif feature.origin:
            values = _minus(values, feature.origin)
        return values if self.gaps is None else np.where(self.gaps, np.nan, values)


def integer_span(integers: np.ndarray) -> int:
    """A bound on the size of the integers: from their type if that is narrow, and exact otherwise."""
    if integers.itemsize <= 2 or not integers.size:
        return 2**16
    return max(-int(integers.min()), int(integers.max()))


def _minus(values: np.ndarray, origin: int) -> np.ndarray:
    """The difference, exact wherever float64 can hold it: the halves of each integer are subtracted apart."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        high, low = values >> 32, values & 0xFFFFFFFF
    else:
        high, low = values.astype(np.float64) / 2**32, np.zeros(len(values))
    return (high - float(origin >> 32)) * 2**32 + (low - float(origin & 0xFFFFFFFF))
