"""The schema: what each column is, and which features are made of it. It is data; `features` applies it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeVar, get_args

import numpy as np
import pyarrow as pa

from weald.errors import InputError
from weald.table.frames import MOST_COLUMNS, Name, places_left
from weald.table.zones import FIRST_YEAR, LAST_YEAR, zone_rules

Kind = Literal["number", "boolean", "category", "date"]
Operation = Literal["number", "remainder", "code", "target_encoding", "unseen", "date", "word"]
DatePart = Literal["year", "month", "day", "weekday", "dayofyear", "week", "hour", "minute", "elapsed"]
Item = TypeVar("Item")

MOST_CATEGORIES = 2**24  # Every code is exact in float32.


class _Record:
    def __getstate__(self) -> dict[str, Any]:
        """The fields, without the lookups cached beside them."""
        return {part.name: getattr(self, part.name) for part in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Column(_Record):
    """A column's type, and how its text is spelled."""

    name: Name
    kind: Kind = "number"
    categories: tuple[str, ...] = field(default=(), repr=False)
    ordered: bool = False
    decimal: str = "."
    """The decimal mark of numbers written as text."""
    date_format: str | None = None
    """How dates are written, where that could be in doubt, as in "%d/%m/%Y". Among durations, "%M:%S"."""
    zone: str | None = None
    """The time zone on whose clocks a date's parts are read."""
    reason: str = field(default="", compare=False)
    unit: str = ""
    """What is written with each number, such as "$" or "bhp". Times and durations are in "seconds"."""
    words: tuple[str, ...] = ()
    """The words that stand among numbers or dates. Each is a missing value that a model can tell from others."""
    missing_values: tuple[str, ...] = ()
    """What the user declared to be missing."""
    first_year: int = 1969
    """A year of two digits is in the century that starts here."""
    short_years: bool = field(default=False, compare=False)
    """Whether any year was written with two digits."""
    offsets: tuple[int, ...] = ()
    """The seconds from UTC that dates in text gave. If there are any, parts are read on the local clock."""

    # The rules of models that were saved in format 1.
    whole_percents: bool = False
    """12% is 12, and not 0.12."""
    exact_match: bool = False
    """A value in another letter case, Unicode form or kind of space is an unseen category."""
    last_zone_year: int = LAST_YEAR
    """After this year the zone's clocks no longer change."""

    def to_dict(self) -> dict[str, Any]:
        return _to_record(self)

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> "Column":
        return _read_column(record)

    @cached_property
    def of_words(self) -> "Column":
        """The words, as a column of categories."""
        return Column(self.name, "category", self.words)

    @cached_property
    def local_offsets(self) -> list[int] | None:
        """The offsets at which a later date is on its local clock, or None for any, if training had many places.

        Training may have seen only summer or only winter. An offset of zero is more likely to be UTC.
        """
        if self.offsets[-1] - self.offsets[0] > 3600:
            return None
        seasons = {self.offsets[0] - 3600, self.offsets[0] + 3600} - {0} if len(self.offsets) == 1 else ()
        return sorted({*self.offsets, *seasons})

    @cached_property
    def codes(self) -> dict[str, int]:
        """Each level's code, which is its position."""
        return dict(zip(self.categories, range(len(self.categories)), strict=True))

    @cached_property
    def category_array(self) -> pa.Array:
        return pa.array(self.categories, pa.large_string())

    @cached_property
    def aliases(self) -> dict[object, dict[object, int]]:
        """Where `categories.category_codes` keeps the other forms that the levels may take."""
        return {}


@dataclass(frozen=True)
class Feature(_Record):
    """One operation on the column at position `source`. A gap stays a gap, unless said otherwise.

    number     the value minus `origin`; false is 0 and true is 1
    remainder  the value modulo `step`, never negative: the digits of a huge integer that float64 drops
    code       the category's position in `Column.categories`. A `rare` or unseen category has `unseen_code`, or
               without one is missing
    target_encoding  `encodings[code]`, `unseen_encoding` for an unseen category, and `missing_encoding`, or
               without one `unseen_encoding`, for a missing value
    unseen     1 for an unseen level, and 0 for any other or a gap. Only networks use it
    word       1 where the value is `Column.words[word]`, and 0 for any other or a missing value
    date       `part` on the clocks of `Column.zone`. Monday is weekday 0; months and days count from 1;
               "week" is ISO 8601's; "elapsed" is (seconds since 1970 on those clocks - `origin`) / `step`
    """

    source: int
    operation: Operation
    name: str
    part: DatePart | None = None
    origin: int = 0
    step: int = 1
    encodings: tuple[float, ...] = field(default=(), repr=False)
    unseen_encoding: float = 0.0
    missing_encoding: float | None = None
    rare: tuple[int, ...] = field(default=(), repr=False)
    unseen_code: int | None = None
    word: int = 0

    def __post_init__(self) -> None:
        if self.operation == "target_encoding":  # A learner may hand over NumPy's floats.
            vars(self).update(
                encodings=tuple(np.asarray(self.encodings, float).tolist()),
                unseen_encoding=float(self.unseen_encoding),
            )

    @property
    def is_plain(self) -> bool:
        """Whether it is just the column's number."""
        return self.operation == "number" and not self.origin

    def by_code(self, n_categories: int) -> np.ndarray:
        """A categorical feature's value at each code. The last two are at the codes UNSEEN and MISSING, -2 and -1."""
        if "_by_code" not in vars(self):
            if self.operation == "target_encoding":
                missing = self.unseen_encoding if self.missing_encoding is None else self.missing_encoding
                values = np.array([*self.encodings, self.unseen_encoding, missing])
            elif self.operation == "word":
                values = (np.arange(n_categories + 2) == self.word).astype(np.float64)
            elif self.operation == "unseen":
                values = np.append(np.zeros(n_categories), [1, 0])
            else:
                values = np.append(np.arange(n_categories), [np.nan, np.nan])
                values[[*self.rare, -2]] = np.nan if self.unseen_code is None else self.unseen_code
            vars(self)["_by_code"] = values
        return vars(self)["_by_code"]


class _Lazy(Sequence[Item]):
    """Items made on demand, so that the schema of a wide array costs nothing."""

    def __init__(self, make: Callable[[int], Item], length: int) -> None:
        self._make, self._length = make, length

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, at: Any) -> Any:
        chosen = range(self._length)[at]
        return tuple(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return f"<{self._length} numbers>"


def _array_column(places: Sequence[int], at: int) -> Column:
    return Column(places[at], reason="an array of numbers")


def _array_feature(places: Sequence[int], at: int) -> Feature:
    return Feature(at, "number", f"x{places[at]}")


@dataclass(frozen=True)
class Schema(_Record):
    """The columns that a model reads, and the features that it sees, in the matrix's order."""

    columns: Sequence[Column]
    features: Sequence[Feature]
    named: bool = True
    """Whether the columns had names. If not, or if a later table has none, they are matched by position."""
    unused: tuple[int, ...] = ()
    """The positions, in the table first given, of columns that were set aside."""

    @classmethod
    def of_numbers(cls, n_columns: int, unused: tuple[int, ...] = ()) -> "Schema":
        """The schema of an array whose columns are the features."""
        places = places_left(n_columns, unused)
        columns = _Lazy(partial(_array_column, places), n_columns)
        return cls(columns, _Lazy(partial(_array_feature, places), n_columns), named=False, unused=unused)

    @property
    def is_identity(self) -> bool:
        """Whether this is the schema of an array whose columns are the features."""
        return isinstance(self.features, _Lazy)

    @property
    def places(self) -> Sequence[int]:
        """Each column's position in the table first given."""
        return places_left(len(self.columns), self.unused)

    @cached_property
    def names(self) -> list[Name]:
        return list(self.places) if self.is_identity else [column.name for column in self.columns]

    @cached_property
    def slots(self) -> list[list[int]]:
        """The positions of each column's features."""
        slots: list[list[int]] = [[] for _ in range(len(self.columns))]
        for slot, feature in enumerate(self.features):
            slots[feature.source].append(slot)
        return slots

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def n_target_free(self) -> int:
        """The number of features before the encodings, which come last and depend on the target."""
        return (
            len(self.features)
            if self.is_identity
            else sum(one.operation != "target_encoding" for one in self.features)
        )

    def target_free(self, matrix: Any) -> Any:
        return matrix if matrix.shape[1] == self.n_target_free else matrix[:, : self.n_target_free]

    def lookup_tables(self) -> dict[int, np.ndarray]:
        """`Feature.by_code` of each categorical feature, by slot."""
        return {
            slot: feature.by_code(len(self.columns[feature.source].categories))
            for slot, feature in enumerate(() if self.is_identity else self.features)
            if feature.operation in ("code", "target_encoding")
        }

    def with_own_codes(self) -> "Schema":
        """Before anything is learned from the target: each category has its own code, and unseen ones the next."""
        if self.is_identity:
            return self
        features = (
            replace(one, rare=(), unseen_code=len(self.columns[one.source].categories))
            if one.operation == "code"
            else one
            for one in self.features[: self.n_target_free]
        )
        return replace(self, features=tuple(features))

    def with_features(self, extra: Iterable[Feature]) -> "Schema":
        """This schema with more features after its own."""
        added = tuple(extra)
        return replace(self, features=(*self.features, *added)) if added else self

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, without the fields that are at their defaults."""
        if self.is_identity:
            return {"numbers": len(self.columns), "unused": list(self.unused)}
        return {
            "columns": [_to_record(column) for column in self.columns],
            "features": [_to_record(feature) for feature in self.features],
            "named": self.named,
            "unused": list(self.unused),
        }

    @classmethod
    def from_dict(cls, data: Any) -> "Schema":
        """The inverse of `to_dict`. The data may come from any file, so all of it is checked."""
        _require(isinstance(data, dict) and _all_are(data.get("unused"), int), "its layout")
        unused = tuple(data["unused"])
        if "numbers" in data:
            _require(type(data["numbers"]) is int and 0 < data["numbers"] <= MOST_COLUMNS, "its width")
            _check_unused(unused, data["numbers"])
            return cls.of_numbers(data["numbers"], unused)
        _require(_all_are(data.get("columns"), dict) and _all_are(data.get("features"), dict), "its layout")
        _require(type(data.get("named")) is bool, "its layout")
        columns = tuple(map(_read_column, data["columns"]))
        _require(len({column.name for column in columns}) == len(columns), "a repeated column")
        _check_unused(unused, len(columns))
        features = tuple(_read_feature(record, columns) for record in data["features"])
        return cls(columns, features, data["named"], unused)


def _to_record(item: Column | Feature) -> dict[str, Any]:
    values = ((part, getattr(item, part.name)) for part in fields(item))
    return {p.name: list(v) if isinstance(v, tuple) else v for p, v in values if v != p.default}


# The JSON types that each field may hold; a list gives the types of a list's items.
_FIELD_TYPES: dict[str, tuple[type, ...] | list[type]] = {
    **dict.fromkeys(("kind", "decimal", "date_format", "zone", "reason", "operation", "part"), (str,)),
    **dict.fromkeys(("source", "origin", "step", "unseen_code"), (int,)),
    "name": (str, int),
    **dict.fromkeys(("ordered", "short_years", "whole_percents", "exact_match"), (bool,)),
    **dict.fromkeys(("first_year", "last_zone_year", "word"), (int,)),
    "unit": (str,),
    "words": [str],
    "missing_values": [str],
    "offsets": [int],
    "unseen_encoding": (float,),
    "missing_encoding": (float,),
    "rare": [int],
    "categories": [str],
    "encodings": [float],
}
_SOURCE_KINDS = {
    "number": ("number", "boolean"),
    "remainder": ("number",),
    "code": ("category",),
    "target_encoding": ("category",),
    "unseen": ("category",),
    "date": ("date",),
    "word": ("number", "date"),
}


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise InputError(f"The stored description of the columns is damaged ({what}). Save the model again.")


def _all_are(items: object, *types: type) -> bool:
    return isinstance(items, list) and set(map(type, items)) <= set(types)


def _check_unused(unused: tuple[int, ...], n_columns: int) -> None:
    inside = all(0 <= at < n_columns + len(unused) for at in unused)
    _require(inside and len(set(unused)) == len(unused), "its unused columns")


def _from_record(cls: Any, record: dict[str, Any]) -> Any:
    required = {part.name for part in fields(cls) if part.default is MISSING}
    _require(required <= record.keys() <= {part.name for part in fields(cls)}, f"a {cls.__name__}'s fields")
    for key, value in record.items():
        types = _FIELD_TYPES[key]
        _require(_all_are(value, *types) if isinstance(types, list) else type(value) in types, key)
    return cls(**{key: tuple(value) if isinstance(value, list) else value for key, value in record.items()})


def _read_column(record: dict[str, Any]) -> Column:
    column: Column = _from_record(Column, record)
    where = f"column {column.name!r}"
    _require(column.kind in get_args(Kind) and column.decimal in (".", ","), where)
    _require(
        len(set(column.categories)) == len(column.categories) <= MOST_CATEGORIES, f"the levels of {where}"
    )
    _require(len(set(column.words)) == len(column.words), f"the words of {where}")
    _require(not column.words or column.kind in ("number", "date"), f"the words of {where}")
    _require(0 < column.first_year <= 9900 and FIRST_YEAR <= column.last_zone_year <= LAST_YEAR, where)
    in_order = list(column.offsets) == sorted(set(column.offsets))
    _require(in_order and all(abs(offset) < 86_400 for offset in column.offsets), f"the offsets of {where}")
    if column.zone is not None:
        _require(not column.offsets, f"the time zone of {where}")
        zone_rules(column.zone)
    return column


def _read_feature(record: dict[str, Any], columns: Sequence[Column]) -> Feature:
    feature: Feature = _from_record(Feature, record)
    where = f"feature {feature.name!r}"
    _require(isinstance(feature.name, str) and 0 <= feature.source < len(columns), where)
    column = columns[feature.source]
    _require(column.kind in _SOURCE_KINDS.get(feature.operation, ()), where)
    _require(feature.part in (get_args(DatePart) if feature.operation == "date" else (None,)), where)
    _require(
        len(feature.encodings) == (len(column.categories) if feature.operation == "target_encoding" else 0),
        where,
    )
    n_categories = len(column.categories)
    _require(all(0 <= code < n_categories for code in feature.rare), where)
    _require(0 <= (feature.unseen_code or 0) <= n_categories, where)
    _require(0 <= feature.word < (len(column.words) if feature.operation == "word" else 1), where)
    _require(0 < feature.step < 2**31 and -(2**63) <= feature.origin < 2**64, where)
    return feature
