"""Features that are learned from the target, and the one way in which every model family fits them.

Each such feature comes from a `Step`. A step holds only choices that were made once, so it can be fitted again on any
subset of the rows. Early stopping and out-of-bag scores rely on that to keep validation rows new to every step.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from weald.dataset.dataset import Dataset
from weald.runtime.threads import thread_map
from weald.table.categories import MISSING
from weald.table.column import Column
from weald.table.features import Feature
from weald.table.schema import Schema
from weald.table.text_features import NormalisedTextFunction
from weald.text.ngrams import Texts
from weald.text.ridge import TfIdf, inverse_frequencies

N_CROSS_FITTING_FOLDS = 8
_ROWS_WORTH_THREADS = 20_000


class Learned(NamedTuple):
    """One feature of a fitted step."""

    slot: int | None  # The feature that it replaces, or None for a new one.
    feature: Feature | None  # None if only the column changes.
    values: np.ndarray | None  # In every row. None if they are the same as before.
    column: Column | None = None  # To replace the column of that name.


class Step(Protocol):
    @property
    def cross_fitted(self) -> bool:
        """Whether a training row's value depends on its fold. Out-of-bag rows then need their own encoding."""

    def fit(self, target: "StepTarget", fitted: np.ndarray | None) -> list[Learned]:
        """Learns from the rows marked in `fitted`, by default all. Any other row is encoded as a new one would be."""


class StepTarget:
    """What steps learn from. `dataset` has a code for every category, and no learned feature."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self._codes = dataset, dict[int, np.ndarray]()
        self._texts: dict[int, Texts] = {}
        self._tf_idf: dict[tuple[int, int], TfIdf] = {}

    @cached_property
    def weights(self) -> np.ndarray | None:
        """They add up to the effective number of rows. A later copy of a row is no new evidence."""
        weights = self.dataset.capped_weights
        if self.dataset.copies is not None:
            weights = np.ones(self.dataset.n_rows) if weights is None else weights.copy()
            weights[self.dataset.copies[0]] *= 1e-9
        return None if weights is None else weights * (weights.sum() / (weights @ weights))

    @cached_property
    def standardised(self) -> np.ndarray:
        """The first target, with mean 0 and variance 1. Two classes are told apart by the first row's, not by name."""
        values = self.dataset.capped_targets[:, 0]
        values = values == values[0] if self.dataset.classes_per_target else values
        return self.standardise(values)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        centred = values - np.average(values, weights=self.weights)
        centred /= np.abs(centred).max() or 1
        return centred / (np.sqrt(np.average(centred**2, weights=self.weights)) or 1)

    @cached_property
    def folds(self) -> np.ndarray:
        return self.draw_folds(N_CROSS_FITTING_FOLDS)

    def draw_folds(self, n_folds: int) -> np.ndarray:
        """Each row's cross-fitting fold. NumPy never changes this generator, so a saved model's can be redrawn."""
        units = self.dataset.units
        size = self.dataset.n_rows if units is None else units.max() + 1
        folds = np.random.RandomState(0).randint(n_folds, size=size)
        return folds if units is None else folds[units]

    @property
    def reads_words(self) -> bool:
        return bool(self._tf_idf)

    def column(self, slot: int) -> Column:
        schema = self.dataset.schema
        return schema.columns[schema.features[slot].source]

    def texts(self, slot: int) -> Texts:
        """A column's categories, normalised once for all the folds."""
        if slot not in self._texts:
            self._texts[slot] = Texts.of(self.column(slot).category_array)
        return self._texts[slot]

    def tf_idf(self, slot: int, kinds: int, n_buckets: int) -> TfIdf:
        if (slot, kinds) not in self._tf_idf:
            ngrams = self.texts(slot).ngrams(kinds, n_buckets)
            self._tf_idf[slot, kinds] = TfIdf.of(ngrams, inverse_frequencies(ngrams))
        return self._tf_idf[slot, kinds]

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else values * self.weights

    def n_categories(self, slot: int) -> int:
        return len(self.column(slot).categories)

    def codes(self, slot: int) -> np.ndarray:
        """A categorical feature as integers. A missing value has the code after the last category's."""
        if slot not in self._codes:
            self._codes[slot] = _as_codes(self.dataset.features[:, slot], self.n_categories(slot))
        return self._codes[slot]


class Encoded(NamedTuple):
    schema: Schema
    values: dict[int, np.ndarray]  # By slot, of the features that changed or are new.


class Encoder:
    """Some steps, and the table to fit them on."""

    def __init__(self, target: StepTarget, steps: list[Step], n_threads: int) -> None:
        self.given, self.steps, self.n_threads, self._target = target.dataset, steps, n_threads, target

    @property
    def cross_fitted(self) -> bool:
        return any(step.cross_fitted for step in self.steps)

    def fit(self, rows: np.ndarray | None = None) -> Encoded:
        """Learns from `rows` alone, by default all. Any other row is encoded as a new one would be."""
        given, fitted = self.given, None
        if not self.steps:
            return Encoded(given.schema, {})
        if rows is not None:
            fitted = np.zeros(given.n_rows, bool)
            fitted[rows] = True
        features, values = dict(enumerate(given.schema.features)), {}
        columns = {column.name: column for column in given.schema.columns}
        n_threads = self.n_threads if self._target.reads_words else threads_for(given, self.n_threads)
        for learned in thread_map(lambda step: step.fit(self._target, fitted), self.steps, n_threads):
            for slot, feature, by_row, column in learned:
                slot = len(features) if slot is None else slot
                if feature is not None:
                    features[slot] = feature
                if by_row is not None:
                    values[slot] = by_row
                if column is not None:
                    columns[column.name] = column
        schema = replace(given.schema, columns=tuple(columns.values()), features=tuple(features.values()))
        return Encoded(schema, values)

    def fit_transform(self, rows: np.ndarray | None = None) -> Dataset:
        schema, values = self.fit(rows)
        if schema is self.given.schema:
            return self.given
        return replace(self.given, schema=schema, features=with_columns(self.given.features, values))


def threads_for(dataset: Dataset, n_threads: int) -> int:
    return n_threads if dataset.n_rows > _ROWS_WORTH_THREADS else 1


def apply_encoding(schema: Schema, given: Schema, features: Any) -> Any:
    """Encodes new rows as `schema` does. They come as `given` encodes them, with a code for every category."""
    values = look_up(schema, features, schema.lookup_tables())
    for source, column in enumerate(() if schema.is_identity else schema.columns):
        if column.use_words:
            codes = _as_codes(features[:, given.slots[source][0]], MISSING)
            used, rows = np.unique(codes, return_inverse=True)
            known = given.columns[source].category_array
            texts = Texts.of(known.take(pa.array(used, mask=(used < 0) | (used >= len(known)))))
            for slot in schema.slots[source]:
                if isinstance(feature := schema.features[slot], NormalisedTextFunction):
                    values[slot] = feature.of_texts(texts)[rows]
    return with_columns(features, values)


def look_up(
    schema: Schema, features: Any, tables: dict[int, np.ndarray], folds: Any = ...
) -> dict[int, np.ndarray]:
    """The values of lookup tables, by slot. Tables can have a row for each fold, and `folds` then gives each row's."""
    values = {}
    for slot, table in tables.items():
        source = schema.features[slot].source
        codes = _as_codes(features[:, schema.slots[source][0]], MISSING)
        values[slot] = table[
            folds, np.minimum(codes, schema.columns[source].n_codes)
        ]  # Any later code is unseen.
    return values


def with_columns(features: np.ndarray, values: dict[int, np.ndarray]) -> np.ndarray:
    """A matrix with some columns replaced or added."""
    if not values:
        return features
    n_rows, n_features = features.shape
    changed = np.empty((n_rows, max(n_features, max(values) + 1)), features.dtype, order="F")
    changed[:, :n_features] = features
    for slot, column in values.items():
        changed[:, slot] = column
    return changed


def _as_codes(column: np.ndarray, missing: int) -> np.ndarray:
    return np.where(column == column, column, missing).astype(np.intp)
