"""One record's features, with no frame built.

Each reader has short cuts for the values that services send. Whatever it is unsure of goes through the batch
encoder as a column of one, so the rules and the errors are the same.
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
from weald.table.arithmetic import of_date, of_number
from weald.table.categories import MISSING, category_codes
from weald.table.date_text import in_century
from weald.table.encode import encode
from weald.table.features import Source
from weald.table.frames import Name, as_values
from weald.table.missing import missing_numbers, missing_seconds, missing_texts
from weald.table.schema import Column, Feature, Schema
from weald.table.stored import read_column
from weald.table.zones import offset_at

Features = Sequence[float]

_MOST_REMEMBERED, _LONGEST_REMEMBERED = 4096, 100  # Texts a column, and characters a text.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]+)?").fullmatch
_PLAIN_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ][0-2]\d(?<!24):\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+]\d\d:[0-5]\d)?)?", re.ASCII
).fullmatch
_NUMBERS = frozenset({int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_DAYS_BEFORE_1970 = date(1970, 1, 1).toordinal()


class RowEncoder:
    """Threads may share one: all that it changes is what it remembers of texts."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    @cached_property
    def _plan(self) -> tuple[Callable[[Any], Any], list[Callable[[Any], Features]], np.ndarray]:
        """What picks a record's values, the reader of each, and where the readers' features belong."""
        names, features, slots = self._schema.names, self._schema.features, self._schema.slots
        readers: list[Callable[[Any], Features]] = [
            _READERS[column.kind](column, [features[slot] for slot in own]).read
            for column, own in zip(self._schema.columns, slots, strict=True)
        ]
        pick: Any = itemgetter(*names, names[0])  # One name alone would give no tuple.
        return pick, readers, np.argsort([slot for own in slots for slot in own])

    def __call__(self, record: Any) -> np.ndarray:
        """The features, as doubles, of a mapping by name or of a sequence in the columns' order."""
        if type(record) is not dict and not hasattr(record, "keys"):
            return self._by_position(record)
        pick, readers, order = self._plan
        try:
            values = pick(record)
        except KeyError:
            values = self._by_spelling(record)
        features: list[float] = []
        for read, value in zip(readers, values, strict=False):
            features += read(value)
        return np.fromiter(features, np.float64, len(features))[order]

    def _by_spelling(self, record: Any) -> list[Any]:
        """A column named 0 in a frame is named "0" in JSON."""
        spelled = {str(key): value for key, value in record.items()}
        wanted = list(map(str, self._schema.names))
        if absent := [name for name in wanted if name not in spelled]:
            hint = suggestion(absent[0], spelled.keys() - wanted)
            more = f" and {len(absent) - 1} more" if absent[1:] else ""
            raise InputError(
                f"The record lacks {absent[0]!r}{more}, which the model was fitted on. "
                + (hint if hint.startswith("Did") else "Give None for a value that is unknown.")
            )
        return [spelled[name] for name in wanted]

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
    """One column's features. Subclasses add the short cuts."""

    def __init__(self, column: Column, features: list[Feature]) -> None:
        self.column, self.features = column, features
        # The flags of words come last, and are 0 for any value that takes a short cut.
        self.of_values = [feature for feature in features if feature.operation != "word"]
        self.no_words = (0.0,) * (len(features) - len(self.of_values))
        self.gap: Features = [nan] * len(self.of_values) + [*self.no_words]
        self.missing = {*missing_texts(column.missing_values), *missing_numbers(column.missing_values)}
        self.remembered: dict[str, Features] = {}

    def read(self, value: Any) -> Features:
        if type(value) is not str:
            gap = value is None or (type(value) is float and value != value)
            return self.gap if gap else self.of_value(value)
        features = self.remembered.get(value)
        if features is None:
            features = self.of_text(value)
            if len(self.remembered) >= _MOST_REMEMBERED:
                self.remembered = {}
            if len(value) <= _LONGEST_REMEMBERED:
                self.remembered[value] = features
        return features

    def of_text(self, text: str) -> Features:
        return self.as_batch(text)

    def of_value(self, value: Any) -> Features:
        return self.as_batch(value)

    def as_batch(self, value: Any) -> Features:
        name = self.column.name
        try:
            source = Source(self.column, read_column(self.column, _column_of_one(name, value)))
        except InputError as error:
            raise InputError(str(error).replace(f"{name!r}, row 1:", f"{name!r}:", 1)) from None
        at = 0 if source.rows is None else source.rows[0]
        return [float(source.compute(feature)[at]) for feature in self.features]


def _column_of_one(name: Name, value: Any) -> Any:
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise InputError(
            f"Column {name!r} holds a {type(value).__name__}. Give one number, text, boolean or date."
        )
    typed = isinstance(value, np.generic) and not isinstance(value, np.flexible)
    return as_values(np.array([value], None if typed else object), name)


class _Numbers(_Reader):
    def __init__(self, column: Column, features: list[Feature]) -> None:
        super().__init__(column, features)
        self.plain = [feature.is_plain for feature in self.of_values] == [True]
        self.alone = self.plain and not (self.no_words or self.missing)

    def read(self, value: Any) -> Features:
        if self.alone and type(value) is float:
            return (value,)
        if type(value) is int and -(2**63) <= value < 2**63:
            if self.alone:
                return (value,)
            features = [of_number(feature, value) for feature in self.of_values]
            return self.gap if value in self.missing else (*features, *self.no_words)
        return _Reader.read(self, value)

    def of_value(self, value: Any) -> Features:
        if type(value) is float and self.plain:
            return self.gap if value in self.missing else (value, *self.no_words)
        simple = self.alone and type(value) in _NUMBERS and type(value) is not int
        return (float(value),) if simple else self.as_batch(value)

    def of_text(self, text: str) -> Features:
        simple = self.plain and self.column.decimal == "." and _PLAIN_NUMBER(text)
        return self.of_value(float(text)) if simple else self.as_batch(text)


class _Booleans(_Reader):
    def of_value(self, value: Any) -> Features:
        if (type(value) is float or type(value) in _NUMBERS) and value in (0, 1) and not self.missing:
            return [of_number(feature, float(value)) for feature in self.features]
        return self.as_batch(value)


class _Levels(_Reader):
    def __init__(self, column: Column, features: list[Feature]) -> None:
        super().__init__(column, features)
        self.tables = [feature.by_code(len(column.categories)) for feature in features]
        self.gap = self.of_code(MISSING)

    def of_text(self, text: str) -> Features:
        code = MISSING if text.strip() in self.missing else self.column.codes.get(text)
        return self.of_code(self.code_of(text) if code is None else code)

    def of_value(self, value: Any) -> Features:
        whole = type(value) is int or (type(value) is float and value.is_integer())
        code = self.column.codes.get(str(int(value))) if whole and abs(value) < 2**63 else None
        return self.as_batch(value) if code is None or value in self.missing else self.of_code(code)

    def code_of(self, text: str) -> int:
        return int(category_codes(self.column, _column_of_one(self.column.name, text))[0])

    def of_code(self, code: int) -> Features:
        return [table.item(code) for table in self.tables]


class _Dates(_Reader):
    def of_text(self, text: str) -> Features:
        if text in self.missing:
            return self.gap
        moment: datetime | None = None
        with suppress(ValueError):
            if self.column.date_format and (self.column.date_format[:2] == "%Y" or not _PLAIN_DATE(text)):
                moment = datetime.strptime(text, self.column.date_format)
                if "%y" in self.column.date_format:
                    moment = in_century(moment, self.column.first_year)
            elif _PLAIN_DATE(text):
                moment = datetime.fromisoformat(text)
        return self.of_moment(moment, text) if moment else self.as_batch(text)

    def of_value(self, value: Any) -> Features:
        if type(value) is date:
            return self.of_moment(datetime(value.year, value.month, value.day), value)
        return self.of_moment(value, value) if isinstance(value, datetime) else self.as_batch(value)

    def of_moment(self, moment: datetime, given: Any) -> Features:
        if moment != moment:
            return self.gap
        if self.column.zone and moment.tzinfo is None:  # It may be a time that the zone's clocks skip.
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
        if self.missing and seconds in missing_seconds(column.missing_values):
            return self.gap
        fraction = (moment.microsecond * 1000 + getattr(moment, "nanosecond", 0)) / 10**9
        return (*[of_date(feature, seconds, fraction) for feature in self.of_values], *self.no_words)


_READERS: dict[str, Callable[[Column, list[Feature]], _Reader]] = {
    "number": _Numbers,
    "boolean": _Booleans,
    "category": _Levels,
    "date": _Dates,
}
