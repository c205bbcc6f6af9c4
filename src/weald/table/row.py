"""The features of one record, computed without building a table. This is what makes `predict_row` fast.

Each column has a reader with fast paths for common values. Any other value goes through the batch code as a
column of one row, so the rules and the errors are the same.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property
from math import nan
from operator import itemgetter
from typing import Any

import numpy as np

from weald.errors import InputError, suggestion
from weald.table.arrays import as_values
from weald.table.categories import MISSING, category_codes
from weald.table.column import Column
from weald.table.column_reading import read_column
from weald.table.column_values import ColumnValues
from weald.table.date_text import in_century
from weald.table.encode import encode
from weald.table.features import DateFormula, Feature, Lookup, NumberFormula, TextFunction
from weald.table.frames import Name
from weald.table.missing import missing_numbers, missing_seconds, missing_texts
from weald.table.schema import Schema
from weald.table.zones import offset_at

Features = Sequence[float]

_MOST_CACHED, _LONGEST_CACHED = 4096, 100  # Texts per column, and characters per text.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]+)?").fullmatch
_PLAIN_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ][0-2]\d(?<!24):\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII
).fullmatch
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_DAYS_BEFORE_1970 = date(1970, 1, 1).toordinal()


class RowEncoder:
    """Threads may share one: its only changing state is the cache of texts."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    @cached_property
    def _plan(self) -> tuple[Callable[[Any], Any], list[Callable[[Any], Features]], np.ndarray, list[Any]]:
        """A getter of a record's values, a reader for each, the order of their results, and the combinations."""
        names, (features, by_column, combinations) = self._schema.names, self._schema.plan
        readers = [
            _reader(column, {at: features[at] for at in own})
            for column, own in zip(self._schema.columns, by_column, strict=True)
        ]
        pick: Any = itemgetter(*names, names[0])  # With only one name, it would not return a tuple.
        positions = [at for reader in readers for at in reader.features]
        order = np.zeros(len(features), np.intp)
        order[positions] = range(len(positions))
        return pick, [reader.read for reader in readers], order, combinations

    def __call__(self, record: Any) -> np.ndarray:
        """The features, as doubles, of a mapping by name or of a sequence in the columns' order."""
        if type(record) is not dict and not hasattr(record, "keys"):
            return self._by_position(record)
        pick, readers, order, combinations = self._plan
        try:
            values = pick(record)
        except KeyError:
            values = self._by_names_as_text(record)
        features: list[float] = []
        for read, value in zip(readers, values, strict=False):
            features += read(value)
        row = np.fromiter(features, np.float64, len(features))[order]
        if not combinations:
            return row
        with np.errstate(all="ignore"):
            for slot, combination, inputs in combinations:
                row[slot] = combination.compute(*row[inputs])
        return row[: len(self._schema.features)]

    def _by_names_as_text(self, record: Any) -> list[Any]:
        """A column named 0 in a frame is named "0" in JSON."""
        by_name = {str(key): value for key, value in record.items()}
        wanted = list(map(str, self._schema.names))
        if absent := [name for name in wanted if name not in by_name]:
            hint = suggestion(absent[0], by_name.keys() - wanted)
            more = f" and {len(absent) - 1} more" if absent[1:] else ""
            raise InputError(
                f"The record lacks {absent[0]!r}{more}, which the model was fitted on. "
                + (hint if hint.startswith("Did") else "Give None for a value that is unknown.")
            )
        return [by_name[name] for name in wanted]

    def _by_position(self, record: Any) -> np.ndarray:
        if not (isinstance(record, list | tuple) or (isinstance(record, np.ndarray) and record.ndim == 1)):
            raise InputError(
                f"Expected one record, as a mapping from names to values, but got a {type(record).__name__}. "
                "For a table, use predict."
            )
        schema = self._schema
        if len(record) == len(schema.columns) and not schema.is_identity:
            return self(dict(zip(schema.names, record, strict=True)))
        table = record[None] if isinstance(record, np.ndarray) else [record]
        return np.ascontiguousarray(encode(schema, table, dtype=np.float64)[0])


class _Reader:
    """Computes the features of one column. Subclasses add the fast paths."""

    def __init__(self, column: Column, features: dict[int, Feature]) -> None:
        """`features` is by position. `self.features` has them in the order of this reader's results."""
        formulas = {at: one for at, one in features.items() if isinstance(one, NumberFormula | DateFormula)}
        self.column, self.features = column, formulas | features
        self.formulas: list[Callable[..., float]] = [one.compute for one in formulas.values()]
        self.tables = [one.by_code(column.n_codes) for one in features.values() if isinstance(one, Lookup)]
        self.no_code = tuple(self.of_code(MISSING))  # The lookups' values if there is no category or word.
        self.of_missing: Features = [nan] * len(formulas) + [*self.no_code]
        self.declared = {*missing_texts(column.missing_values), *missing_numbers(column.missing_values)}
        self.cache: dict[str, Features] = {}

    def of_code(self, code: int) -> Features:
        return [table.item(code) for table in self.tables]

    def read(self, value: Any) -> Features:
        if type(value) is not str:
            is_missing = value is None or (type(value) is float and value != value)
            return self.of_missing if is_missing else self.of_value(value)
        features = self.cache.get(value)
        if features is None:
            features = self.of_text(value)
            if len(self.cache) >= _MOST_CACHED:
                self.cache = {}
            if len(value) <= _LONGEST_CACHED:
                self.cache[value] = features
        return features

    def of_text(self, text: str) -> Features:
        return self.as_batch(text)

    def of_value(self, value: Any) -> Features:
        return self.as_batch(value)

    def as_batch(self, value: Any) -> Features:
        name = self.column.name
        try:
            source = ColumnValues(self.column, read_column(self.column, _column_of_one(name, value)))
        except InputError as error:
            raise InputError(str(error).replace(f"{name!r}, row 1:", f"{name!r}:", 1)) from None
        at = 0 if source.rows is None else source.rows[0]
        return [float(source.compute(feature)[at]) for feature in self.features.values()]


def _column_of_one(name: Name, value: Any) -> Any:
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise InputError(
            f"Column {name!r} holds a {type(value).__name__}. Give one number, text, boolean or date."
        )
    typed = isinstance(value, np.generic) and not isinstance(value, np.flexible)
    return as_values(np.array([value], None if typed else object), name)


class _Numbers(_Reader):
    def __init__(self, column: Column, features: dict[int, Feature]) -> None:
        super().__init__(column, features)
        own = list(features.values())
        self.unchanged = (
            len(own) == 1 and own[0].is_plain and not self.declared
        )  # The only feature is the value.
        self.takes_floats = not any(isinstance(one, NumberFormula) and one.needs_integers for one in own)

    def read(self, value: Any) -> Features:
        if self.unchanged and type(value) is float:
            return (value,)
        if type(value) is int and -(2**63) <= value < 2**63:
            return (value,) if self.unchanged else self.of_number(value)
        return _Reader.read(self, value)

    def of_number(self, number: float) -> Features:
        if number in self.declared:
            return self.of_missing
        return (*[formula(number) for formula in self.formulas], *self.no_code)

    def of_value(self, value: Any) -> Features:
        if type(value) is float and self.takes_floats:
            return self.of_number(value)
        is_simple = (
            self.unchanged and type(value) in _NUMBERS and type(value) is not int
        )  # An int here is huge.
        return (float(value),) if is_simple else self.as_batch(value)

    def of_text(self, text: str) -> Features:
        if self.takes_floats and self.column.decimal == "." and _PLAIN_NUMBER(text):
            return (float(text),) if self.unchanged else self.of_number(float(text))
        return self.as_batch(text)


class _Booleans(_Reader):
    def of_value(self, value: Any) -> Features:
        if type(value) in _NUMBERS and value in (0, 1) and not self.declared:
            return [formula(float(value)) for formula in self.formulas]
        return self.as_batch(value)


class _Categories(_Reader):
    def of_text(self, text: str) -> Features:
        code = MISSING if text.strip() in self.declared else self.column.codes.get(text)
        return self.of_code(self.code_of(text) if code is None else code)

    def of_value(self, value: Any) -> Features:
        whole = type(value) is int or (type(value) is float and value.is_integer())
        code = self.column.codes.get(str(int(value))) if whole and abs(value) < 2**63 else None
        return self.as_batch(value) if code is None or value in self.declared else self.of_code(code)

    def code_of(self, text: str) -> int:
        return int(category_codes(self.column, _column_of_one(self.column.name, text))[0])


class _Dates(_Reader):
    def of_text(self, text: str) -> Features:
        if text in self.declared:
            return self.of_missing
        moment: datetime | None = None
        with suppress(ValueError):
            if self.column.date_format and (self.column.date_format[:2] == "%Y" or not _PLAIN_DATE(text)):
                moment = datetime.strptime(text, self.column.date_format)
                if "%y" in self.column.date_format:
                    moment = in_century(moment, self.column.first_year)
            elif _PLAIN_DATE(text):
                moment = datetime.fromisoformat(text)
        return self.of_datetime(moment, text) if moment else self.as_batch(text)

    def of_value(self, value: Any) -> Features:
        if type(value) is date:
            return self.of_datetime(datetime(value.year, value.month, value.day), value)
        return self.of_datetime(value, value) if isinstance(value, datetime) else self.as_batch(value)

    def of_datetime(self, moment: datetime, given: Any) -> Features:
        if moment != moment:
            return self.of_missing
        if self.column.zone and moment.tzinfo is None:  # Daylight saving may skip or repeat this time.
            return self.as_batch(given)
        days = moment.toordinal() - _DAYS_BEFORE_1970
        seconds = ((days * 24 + moment.hour) * 60 + moment.minute) * 60 + moment.second
        column = self.column
        if (offset := moment.utcoffset()) is not None:
            if not column.offsets:
                seconds -= int(offset.total_seconds())
                seconds += offset_at(column.zone, seconds, column.last_zone_year) if column.zone else 0
            elif column.local_offsets is not None and offset.total_seconds() not in column.local_offsets:
                return self.as_batch(given)
        if self.declared and seconds in missing_seconds(column.missing_values):
            return self.of_missing
        fraction = (moment.microsecond * 1000 + getattr(moment, "nanosecond", 0)) / 10**9
        return (*[formula(seconds, fraction) for formula in self.formulas], *self.no_code)


_READERS: dict[str, Callable[[Column, dict[int, Feature]], _Reader]] = {
    "number": _Numbers,
    "boolean": _Booleans,
    "category": _Categories,
    "date": _Dates,
}


class _Texts(_Reader):
    """A column with a `TextFunction`. It has no fast path, so only the cache saves work."""

    def __init__(self, column: Column, features: dict[int, Feature]) -> None:
        super().__init__(column, features)
        self.of_missing = self.as_batch(None)


def _reader(column: Column, features: dict[int, Feature]) -> _Reader:
    reads_text = any(isinstance(feature, TextFunction) for feature in features.values())
    return (_Texts if reads_text else _READERS[column.kind])(column, features)
