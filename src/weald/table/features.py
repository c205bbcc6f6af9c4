"""Feature operations: each class is one way to make a feature (a column of the model's matrix) from a table.

An operation is written once, here. Its base class says what it reads, and so how batches (`column_values.py`),
single rows (`row.py`) and exports (`export/program.py`) run it. Its dataclass fields are what the model file
stores. Unless an operation says otherwise, a missing value gives a missing value (NaN).
"""

from dataclasses import dataclass, field, fields
from math import nan
from typing import Any, ClassVar, get_args

import numpy as np
import pyarrow as pa

from weald.table.column import Column, Kind
from weald.table.date_parts import CALENDAR_PARTS, DatePart, calendar_part

OPERATIONS: dict[str, type["Feature"]] = {}
"""Every class that sets `operation`, by that name."""


@dataclass(frozen=True)
class Feature:
    source: int  # The position of its column in `Schema.columns`.
    name: str

    # Explanations read these of any feature, to show a threshold in the column's own terms. They are stored
    # only by the operations that declare them again.
    part: DatePart | None = field(default=None, init=False, repr=False)
    origin: int = field(default=0, init=False, repr=False)
    step: int = field(default=1, init=False, repr=False)

    operation: ClassVar[str]  # Its name in the model file.
    column_kinds: ClassVar[tuple[Kind, ...]]  # The kinds of column that it can read.
    uses_target: ClassVar[bool] = False  # Whether its fields are learned from the target.
    export_remedy: ClassVar[str] = "Fit again with the column ignored."  # Advice, if an exporter refuses it.

    def __init_subclass__(cls) -> None:
        if "operation" in vars(cls):
            OPERATIONS[cls.operation] = cls

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fields, without any cached lookups."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @property
    def sources(self) -> tuple[int, ...]:
        """The positions of all the columns that it reads."""
        return (self.source,)

    @property
    def is_plain(self) -> bool:
        """Whether it is the column's number, unchanged."""
        return False

    def is_valid(self, column: Column) -> bool:
        """Whether the fields, as read from a file, suit the column. Their types are already checked."""
        return True


# What an operation can read.


class NumberFormula(Feature):
    """Reads a number, or a boolean as 0 or 1."""

    column_kinds: ClassVar[tuple[Kind, ...]] = ("number", "boolean")

    @property
    def needs_integers(self) -> bool:
        """Whether it must read 64-bit integers exactly, and not as floats."""
        return False

    def compute(self, value: Any) -> Any:
        """Use only `+ - * / // %` and `null_if`: the value may be a number, an array, SQL or an ONNX tensor.

        The operands of `//` and `%` must be whole and not negative, because SQL rounds towards zero.
        """
        raise NotImplementedError

    def compute_array(self, values: np.ndarray) -> np.ndarray:
        """`compute` for an array of any numeric type."""
        return self.compute(values.astype(np.float64))


class DateFormula(Feature):
    """Reads a date as seconds since 1970 in the column's local time."""

    column_kinds = ("date",)

    def compute(self, seconds: Any, fraction: Any) -> Any:
        """`seconds` is an integer, and `fraction` the rest. The rules of `NumberFormula.compute` apply."""
        raise NotImplementedError


class Lookup(Feature):
    """Reads the code of a category or, in a column of numbers or dates, of a word."""

    column_kinds: ClassVar[tuple[Kind, ...]] = ("category",)

    def make_table(self, n_codes: int) -> np.ndarray:
        """The value for each code, and then for UNSEEN and MISSING, so that their codes -2 and -1 index it."""
        raise NotImplementedError

    def by_code(self, n_codes: int) -> np.ndarray:
        """`make_table`, cached."""
        if "_table" not in vars(self):
            vars(self)["_table"] = self.make_table(n_codes)
        return vars(self)["_table"]


class TextFunction(Feature):
    """Reads the text itself, whether or not it is a known category. No exporter can compute one."""

    column_kinds = ("category",)

    def compute(self, texts: pa.Array) -> np.ndarray:
        """A number for each text. The texts are trimmed and mostly distinct. A missing one is null."""
        raise NotImplementedError


@dataclass(frozen=True)
class Combination(Feature):
    """Reads several columns, through one-column features that need not be in the schema themselves.

    `source` is the column of the first input.
    """

    inputs: tuple[Feature, ...]

    column_kinds = get_args(Kind)

    @property
    def sources(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(one.source for one in self.inputs))

    def compute(self, *values: Any) -> Any:
        """Takes each input's value, as float64. The rules of `NumberFormula.compute` apply."""
        raise NotImplementedError


def null_if(value: Any, missing: float) -> Any:
    """The value, made missing where it equals `missing`. Use it to guard a division by zero."""
    if isinstance(value, np.ndarray):
        return np.where(value == missing, nan, value)
    if isinstance(value, int | float):
        return nan if value == missing else value
    return value.null_if(missing)


# The operations.


@dataclass(frozen=True)
class Number(NumberFormula):
    """The value minus `origin`. An origin brings huge integers into the range where float64 is exact."""

    operation = "number"

    origin: int = 0

    @property
    def is_plain(self) -> bool:
        return not self.origin

    @property
    def needs_integers(self) -> bool:
        return bool(self.origin)

    def is_valid(self, column: Column) -> bool:
        return _is_origin(self.origin)

    def compute(self, value: Any) -> Any:
        return value - self.origin if self.origin else value

    def compute_array(self, values: np.ndarray) -> np.ndarray:
        """The high and low halves are subtracted separately, which neither overflows nor rounds."""
        if not self.origin:
            return values
        if values.dtype.kind in "iu" and values.itemsize == 8:
            high, low = values >> 32, values & 0xFFFFFFFF
        else:
            high, low = values.astype(np.float64) / 2**32, np.zeros(len(values))
        return (high - float(self.origin >> 32)) * 2**32 + (low - float(self.origin & 0xFFFFFFFF))


@dataclass(frozen=True)
class Remainder(NumberFormula):
    """The value modulo `step`, never negative: the last digits of a huge integer, which float64 drops."""

    operation = "remainder"
    column_kinds = ("number",)

    step: int = 1

    @property
    def needs_integers(self) -> bool:
        return True

    def is_valid(self, column: Column) -> bool:
        return _is_step(self.step)

    def compute(self, value: Any) -> Any:
        return (value % self.step + self.step) % self.step  # SQL's % keeps the sign of the value.

    def compute_array(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (values if values.itemsize == 8 else values.astype(np.float64)) % self.step


@dataclass(frozen=True)
class DateFeature(DateFormula):
    """A calendar part of a date or, for the part "elapsed", (seconds - `origin`) / `step`."""

    operation = "date"

    part: DatePart | None = None
    origin: int = 0
    step: int = 1

    def is_valid(self, column: Column) -> bool:
        return self.part in (*CALENDAR_PARTS, "elapsed") and _is_origin(self.origin) and _is_step(self.step)

    def compute(self, seconds: Any, fraction: Any) -> Any:
        if self.part == "elapsed":
            return (seconds - self.origin + fraction) / self.step
        return calendar_part(self.part, seconds)


@dataclass(frozen=True)
class CategoryCode(Lookup):
    """The category's position in `Column.categories`.

    The `rare` categories and unseen ones all get `unseen_code`. If that is None, they are missing.
    """

    operation = "code"

    rare: tuple[int, ...] = field(default=(), repr=False)
    unseen_code: int | None = None

    def is_valid(self, column: Column) -> bool:
        n_codes = len(column.categories)
        return all(0 <= code < n_codes for code in self.rare) and 0 <= (self.unseen_code or 0) <= n_codes

    def make_table(self, n_codes: int) -> np.ndarray:
        table = np.append(np.arange(n_codes), [nan, nan])
        table[[*self.rare, n_codes]] = nan if self.unseen_code is None else self.unseen_code
        return table


@dataclass(frozen=True)
class TargetEncoding(Lookup):
    """A number learned from the target for each category."""

    operation = "target_encoding"
    uses_target = True

    encodings: tuple[float, ...] = field(default=(), repr=False)
    unseen_encoding: float = 0.0
    missing_encoding: float | None = None  # If None, a missing value is encoded like an unseen category.

    def is_valid(self, column: Column) -> bool:
        return len(self.encodings) == len(column.categories)

    def make_table(self, n_codes: int) -> np.ndarray:
        missing = self.unseen_encoding if self.missing_encoding is None else self.missing_encoding
        return np.array([*self.encodings, self.unseen_encoding, missing])


@dataclass(frozen=True)
class UnseenFlag(Lookup):
    """1 for a category that training did not have, and 0 for any other or a missing value. Networks use it."""

    operation = "unseen"

    def make_table(self, n_codes: int) -> np.ndarray:
        return np.append(np.zeros(n_codes), [1, 0])


@dataclass(frozen=True)
class WordFlag(Lookup):
    """1 where the cell holds `Column.words[word]`, and 0 for any other or a missing value."""

    operation = "word"
    column_kinds = ("number", "date")

    word: int = 0

    def is_valid(self, column: Column) -> bool:
        return 0 <= self.word < len(column.words)

    def make_table(self, n_codes: int) -> np.ndarray:
        return (np.arange(n_codes + 2) == self.word).astype(np.float64)


def _is_origin(origin: int) -> bool:
    return -(2**63) <= origin < 2**64


def _is_step(step: int) -> bool:
    return 0 < step < 2**31
