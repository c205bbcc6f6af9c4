"""The schema: the columns that a model reads, and the features that it makes of them. `encode.py` applies it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from weald.table.column import Column
from weald.table.features import CategoryCode, Combination, Feature, Number, TargetEncoding
from weald.table.frames import Name, places_left
from weald.table.text_features import TextScore

Item = TypeVar("Item")


class FeaturePlan(NamedTuple):
    """The order in which features are computed: first column by column, and then the combinations."""

    features: Sequence[Feature]  # The schema's, and after them the inputs of its combinations.
    by_column: list[list[int]]  # For each column, the positions of the features that read it alone.
    combinations: list[tuple[int, Combination, slice]]  # Each with its position and those of its inputs.


class _Lazy(Sequence[Item]):
    """A sequence whose items are made on demand, so that the schema of a wide array costs nothing."""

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
    return Number(at, f"x{places[at]}")


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads, and its features in the order of the matrix's columns."""

    columns: Sequence[Column]
    features: Sequence[Feature]
    named: bool = True
    """Whether the columns had names. If not, or if a later table has none, they are matched by position."""
    unused: tuple[int, ...] = ()
    """The positions, in the table first given, of columns that were set aside."""

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fields, without the cached lookups."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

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
        """For each column, the positions (slots) in the matrix of the features whose `source` it is."""
        slots: list[list[int]] = [[] for _ in range(len(self.columns))]
        for slot, feature in enumerate(self.features):
            slots[feature.source].append(slot)
        return slots

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def plan(self) -> FeaturePlan:
        features, combinations = list(self.features), []
        for slot, feature in enumerate(self.features):
            if isinstance(feature, Combination):
                combinations.append(
                    (slot, feature, slice(len(features), len(features) + len(feature.inputs)))
                )
                features += feature.inputs
        by_column: list[list[int]] = [[] for _ in range(len(self.columns))]
        for at, feature in enumerate(features):
            if not isinstance(feature, Combination):
                by_column[feature.source].append(at)
        return FeaturePlan(features, by_column, combinations)

    @cached_property
    def n_target_free(self) -> int:
        """The number of features that do not depend on the target. They come before those that do."""
        return len(self.features) if self.is_identity else sum(not one.uses_target for one in self.features)

    def target_free(self, matrix: Any) -> Any:
        """The matrix without the features that depend on the target."""
        return matrix if matrix.shape[1] == self.n_target_free else matrix[:, : self.n_target_free]

    def lookup_tables(self) -> dict[int, np.ndarray]:
        """The lookup table of each category code and target encoding, by slot."""
        return {
            slot: feature.by_code(self.columns[feature.source].n_codes)
            for slot, feature in enumerate(() if self.is_identity else self.features)
            if isinstance(feature, CategoryCode | TargetEncoding)
        }

    @cached_property
    def text_score_slots(self) -> list[int]:
        features = enumerate(() if self.is_identity else self.features)
        return [slot for slot, feature in features if isinstance(feature, TextScore)]

    def with_own_codes(self) -> "Schema":
        """The schema with nothing learned from the target: no categories merged, and a new code for unseen ones."""
        if self.is_identity:
            return self
        features = (
            replace(one, rare=(), unseen_code=self.columns[one.source].n_codes)
            if isinstance(one, CategoryCode)
            else one
            for one in self.features[: self.n_target_free]
        )
        return replace(self, features=tuple(features))

    def with_features(self, extra: Iterable[Feature]) -> "Schema":
        """This schema with more features after its own."""
        added = tuple(extra)
        return replace(self, features=(*self.features, *added)) if added else self
