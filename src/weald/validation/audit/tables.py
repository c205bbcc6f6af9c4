"""The training and validation tables as the checks read them: encoded as numbers, with a random sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from weald.errors import InputError
from weald.runtime.results import printable
from weald.runtime.threads import thread_count
from weald.table import categories
from weald.table.arrays import as_arrow
from weald.table.cells import one_array, to_mask
from weald.table.column import Column
from weald.table.encode import ColumnTypes, encode, learn, match_columns
from weald.table.features import Feature
from weald.table.frames import Name, Table, as_table
from weald.table.keys import time_key
from weald.table.schema import Schema

NEW = -1

_MOST_INTEGER_CLASSES = 20
_SAMPLE_CELLS = 2**18
_SAMPLE_ROWS = (200, 2_000)


@dataclass(frozen=True)
class EncodedTable:
    """`X` has one column for each of the table's. A missing value is NaN, and an unseen category is NEW."""

    table: Table
    X: np.ndarray
    y: np.ndarray | None

    def rows(self, most: int) -> np.ndarray:
        """Random rows in random order, so that no check is fooled by how the table was sorted."""
        return np.random.default_rng(0).choice(len(self.X), min(most, len(self.X)), replace=False)

    @cached_property
    def sampled_rows(self) -> np.ndarray:
        return self.rows(int(np.clip(_SAMPLE_CELLS // self.X.shape[1], *_SAMPLE_ROWS)))

    @cached_property
    def sample(self) -> np.ndarray:
        """Shape (columns, rows)."""
        return np.ascontiguousarray(self.X[self.sampled_rows].T)

    @cached_property
    def sorted_sample(self) -> np.ndarray:
        return np.sort(self.sample)

    @cached_property
    def distinct_in_sample(self) -> np.ndarray:
        return 1 + np.count_nonzero(self.sorted_sample[:, 1:] > self.sorted_sample[:, :-1], axis=1)


@dataclass(frozen=True)
class AuditTables:
    train: EncodedTable
    valid: EncodedTable | None
    columns: list[Column]
    features: list[Feature]
    target: Column
    time: int | None
    """The position in `columns` of the time column. `group` is that of the group column."""
    group: int | None

    @cached_property
    def y(self) -> np.ndarray:
        assert self.train.y is not None
        return self.train.y

    @cached_property
    def _sampled_targets(self) -> np.ndarray:
        return np.sort(self.y[self.train.rows(4_096)])

    @cached_property
    def classify(self) -> bool:
        values = np.unique(self._sampled_targets)
        few = len(values) <= _MOST_INTEGER_CLASSES and (values == np.floor(values)).all()
        return self.target.kind == "category" or bool(few)

    def comparable(self, y: np.ndarray) -> np.ndarray:
        """Classes as they are, and measurements as ranks, so that no outlier decides a finding."""
        if self.classify:
            return y
        known = np.unique(self._sampled_targets)
        return np.interp(y, known, np.searchsorted(self._sampled_targets, known))

    def dissimilarity(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """How far apart `comparable` targets are."""
        return first != second if self.classify else (first - second) ** 2

    def chance_dissimilarity(self, y: np.ndarray) -> float:
        """The mean of `dissimilarity` over all pairs."""
        if self.classify:
            return 1 - float(np.sum((np.unique_counts(y).counts / len(y)) ** 2))
        return 2 * float(y.var())

    def is_date(self, at: int) -> bool:
        return self.columns[at].kind == "date"

    def value_text(self, at: int, value: float) -> str:
        """A number of `X` as the user's table has it."""
        if self.is_date(at):
            seconds = self.features[at].origin + round(float(value) * self.features[at].step)
            return str(np.datetime64(seconds, "s")).replace("T", " ").removesuffix(" 00:00:00")
        return value_text(self.columns[at], float(value) + self.features[at].origin)


def value_text(column: Column, value: float) -> str:
    if np.isnan(value):
        return "missing"
    if column.kind == "category":
        return repr(printable(column.categories[int(value)], 40))
    if column.kind == "boolean":
        return str(bool(value))
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e18 else f"{value:.4g}"


def _encode_marking_unseen(schema: Schema, table: Table) -> np.ndarray:
    """Without a fitted model, unseen categories and missing values are both NaN. Here they must differ."""
    X, positions = encode(schema, table, thread_count()), match_columns(schema, table)
    for slot, feature in enumerate(schema.features):
        if feature.operation == "code" and len(rows := np.flatnonzero(np.isnan(X[:, slot]))):
            words = categories.as_category_text(
                one_array(as_arrow(table.values(positions[feature.source]).take(rows)))
            )
            X[rows[to_mask(pc.not_equal(words, ""))], slot] = NEW
    return X


def encode_tables(
    train: Any,
    valid: Any,
    target: Name,
    time: Name | None,
    group: Name | None,
    ignored: list[Name],
    column_types: ColumnTypes | None,
) -> AuditTables:
    train = as_table(train)
    if train.matrix is not None and not isinstance(train.matrix, np.ndarray):
        raise InputError("audit needs a frame or a dense array, but the table is a sparse matrix.")
    target = train.resolve(target)
    if not isinstance(target, str | int | np.integer):
        raise InputError("`target` must be the name of a column of the training table.")
    target_types = {name: kind for name, kind in (column_types or {}).items() if name == target}
    target = train.labels[train.position(target)]
    others = [name for name in train.labels if name != target]
    target_schema, y = learn(train.without(others), target_types)
    labelled = np.isfinite(y[:, -1])
    if not labelled.any():
        raise InputError(f"The target {target!r} has no values in the training table.")

    inputs = train.without([target, *(name for name in ignored if name not in (time, group))])
    schema, X = learn(inputs, column_types, thread_count())
    # A date gives several features, and the elapsed time alone determines the others.
    slots = [
        slot
        for slot, feature in enumerate(schema.features)
        if feature.part in (None, "elapsed") and feature.operation not in ("remainder", "word")
    ]
    kept = slice(None) if len(slots) == X.shape[1] else slots

    def side(table: Table, X: np.ndarray, y: np.ndarray | None) -> EncodedTable:
        if time is not None:
            time_key(table, time, schema.columns[inputs.position(time)])  # Raises if these are not times.
        return EncodedTable(table, X[:, kept], None if y is None else y[:, -1].astype(np.float64))

    other = None
    if valid is not None:
        valid = as_table(valid)
        if not valid.n_rows:
            raise InputError(
                "The validation table has no rows. Leave it out to audit the training table alone."
            )
        has_target = valid.find(target) is not None if valid.named else valid.n_columns == train.n_columns
        y_valid = encode(target_schema, valid) if has_target else None
        has_target = y_valid is not None and not np.isnan(y_valid).all()
        other = side(valid, _encode_marking_unseen(schema, valid), y_valid if has_target else None)
    if not labelled.all():
        train, X, y = train.take(labelled), X[labelled], y[labelled]
    return AuditTables(
        side(train, X, y),
        other,
        list(schema.columns),
        [schema.features[slot] for slot in slots],
        target_schema.columns[0],
        None if time is None else inputs.position(time),
        None if group is None else inputs.position(group),
    )
