"""A typed column as NumPy arrays, from which a batch's features are computed."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.arrays import Values
from weald.table.categories import MISSING, as_category_text
from weald.table.cells import Cells, distinct, is_present
from weald.table.column import Column
from weald.table.features import DateFormula, Feature, Lookup, NumberFormula, TextFunction
from weald.table.text_features import NormalisedTextFunction
from weald.table.zones import TICKS_A_SECOND, local_clock
from weald.text.ngrams import Texts

_MIN_DATES_TO_DEDUPLICATE = 257


class ColumnValues:
    """As in `Cells`, row i has the value at `rows[i]`, so a repeated value is computed once."""

    def __init__(self, column: Column, cells: Cells) -> None:
        self.column = column
        is_date = column.kind == "date"
        if is_date and cells.rows is None and cells.words is None:
            cells = distinct(cells.values) if len(cells.values) >= _MIN_DATES_TO_DEDUPLICATE else cells
        self.rows, self.words, self._as_given = cells.rows, cells.words, cells.as_given
        self._is_missing: np.ndarray | None = None
        self.values = self._seconds(cells.values) if is_date else self._numbers(cells.values)

    def _numbers(self, values: Values) -> np.ndarray:
        """Integers have no NaN, so a missing one holds a copy of a real value, and `_is_missing` marks it."""
        if isinstance(values, np.ndarray):
            return values
        if values.null_count == len(values):
            self._is_missing = np.ones(len(values), bool)
            return np.zeros(len(values), np.int64)
        if values.null_count and not pa.types.is_floating(values.type):
            self._is_missing = ~is_present(values)
            values = values.fill_null(values[int(self._is_missing.argmin())])
        return values.to_numpy(zero_copy_only=False)

    def _seconds(self, dates: pa.Array) -> np.ndarray:
        """Whole seconds since 1970 in the column's local time."""
        ticks = self._numbers(local_clock(dates, self.column.last_zone_year).view(pa.int64()))
        seconds, rest = np.divmod(ticks, TICKS_A_SECOND[dates.type.unit])
        self._fraction = rest / TICKS_A_SECOND[dates.type.unit]
        return seconds

    @cached_property
    def _texts(self) -> pa.Array:
        texts = as_category_text(self._as_given).cast(pa.large_string())
        return pc.if_else(self.values == MISSING, None, texts)

    @cached_property
    def _normalised(self) -> Texts:
        return Texts.of(self._texts)

    def compute(self, feature: Feature) -> np.ndarray:
        """The feature for each of `values`, in any numeric type that holds it."""
        if isinstance(feature, Lookup):
            codes = self.values if self.column.kind == "category" else self.words
            table = feature.by_code(self.column.n_codes)
            return np.full(len(self.values), table[MISSING]) if codes is None else table[codes]
        if isinstance(feature, NumberFormula):
            values = feature.compute_array(self.values)
        elif isinstance(feature, DateFormula):
            values = feature.compute(self.values, self._fraction)
        elif isinstance(feature, NormalisedTextFunction):
            return feature.of_texts(self._normalised)
        else:
            assert isinstance(feature, TextFunction)
            return feature.compute(self._texts)
        return values if self._is_missing is None else np.where(self._is_missing, np.nan, values)
