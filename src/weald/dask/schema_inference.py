"""Learns one schema and one list of classes from all the partitions of a frame."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat

from weald.dataset.dataset import Roles
from weald.dataset.prepare import prepare
from weald.dataset.targets import MOST_CLASSES, read_labels
from weald.dataset.weights import class_weights
from weald.errors import InputError
from weald.model.outcome import Outcome
from weald.table.categories import MISSING
from weald.table.column import Column
from weald.table.column_reading import read_column
from weald.table.encode import declared_types, learn
from weald.table.frames import Name, as_table
from weald.table.kinds import learn_column
from weald.table.missing import blank, missing_for
from weald.table.schema import Schema

MOST_CATEGORIES = 2_000_000  # Every worker holds every category.
_SAMPLE_ROWS = 20_000
_FAN_IN = 16

_Distinct = dict[Name, pd.Series]


@dataclass(frozen=True, eq=False)
class TableSummary:
    """What every worker must agree on before it encodes a row."""

    n_rows: int
    schema: Schema
    outcome: Outcome
    roles: Roles
    given_columns: list[Name]
    class_weights: np.ndarray | None = None


def require_frame(frame: Any) -> None:
    if not isinstance(frame, dd.DataFrame):
        raise InputError(
            f"Expected a Dask frame, but got a {type(frame).__name__}. A table in memory goes to the model's "
            "own fit and predict, or through dask.dataframe.from_pandas."
        )


def summarise(frame: dd.DataFrame, target: Name, roles: Roles) -> TableSummary:
    """A sample of every partition proposes each column's type, and all rows then confirm or correct it."""
    if not (n_rows := len(frame)):
        raise InputError("The table has no rows.")
    parts = frame.to_delayed()
    share = min(0.25, _SAMPLE_ROWS / n_rows)
    sample = _reduce(_stack, [dask.delayed(_sample_of)(part, share) for part in parts]).persist()
    summary: TableSummary = dask.delayed(_propose)(sample, n_rows, target, shared(roles)).compute()

    # Numbers, booleans and dates that are stored as such need no second look.
    stored = {name: column.dtype.kind for name, column in frame._meta.items()}
    unsure = [c for c in summary.schema.columns if c.kind == "category" or stored[c.name] not in "biufM"]
    missing = missing_for(roles.missing_values, target)
    counts = [dask.delayed(_count_classes)(part, target, missing) for part in parts] if roles.classify else []
    while unsure or counts:
        columns = shared(unsure)
        distinct = _reduce(_merge, [dask.delayed(_unexplained)(part, columns) for part in parts])
        schema, counted = dask.compute(
            dask.delayed(_revise)(shared(summary), sample, distinct), counts and _reduce(_add_counts, counts)
        )
        # A column that turns out to be text has yet to give its categories.
        was_text = {column.name for column in summary.schema.columns if column.kind == "category"}
        unsure = [
            column for column in schema.columns if column.kind == "category" and column.name not in was_text
        ]
        summary, counts = replace(_with_classes(summary, *counted) if counts else summary, schema=schema), []
    return summary


def shared(value: Any) -> Any:
    """One task for a value that many share, which Dask does not search for other tasks."""
    return dask.delayed(value, traverse=False)


def _reduce(join: Callable[..., Any], items: list[Any]) -> Any:
    while len(items) > 1:
        items = [
            dask.delayed(join)(*items[start : start + _FAN_IN]) for start in range(0, len(items), _FAN_IN)
        ]
    return items[0]


def _sample_of(part: pd.DataFrame, share: float) -> pd.DataFrame:
    count = min(len(part), max(ceil(share * len(part)), 8))
    return part.iloc[np.sort(np.random.default_rng(0).choice(len(part), count, replace=False))]


def _stack(*pieces: Any) -> Any:
    """Unlike pandas's own, this keeps categories that differ between partitions as categories."""
    return concat([piece for piece in pieces if len(piece)] or [pieces[0]])


def _propose(sample: pd.DataFrame, n_rows: int, target: Name, roles: Roles) -> TableSummary:
    try:
        dataset = prepare(as_table(sample), target, None, replace(roles, class_weight=None), 1)
    except InputError as error:
        raise InputError(f"In a sample of {len(sample):,} rows: {error}") from None
    return TableSummary(n_rows, dataset.schema, dataset.outcome, roles, list(dataset.given_columns))


def _unexplained(part: pd.DataFrame, columns: list[Column]) -> _Distinct:
    """The distinct values of each column that is text, and the values that the type proposed does not explain."""
    table = as_table(part)
    found = {}
    for column in columns:
        at = table.position(column.name)
        if (rows := _unread_rows(column, table.values(at))).any():
            found[column.name] = part.iloc[rows, at]
    return _merge(found)


def _unread_rows(column: Column, values: Any) -> np.ndarray:
    with suppress(InputError):
        if column.kind == "boolean":
            read_column(column, values)
            return np.zeros(len(values), bool)
        if column.kind != "category":
            # A column that has words takes any other, so each is found and none is an error.
            cells = read_column(replace(column, words=column.words or ("",)), values)
            words = np.full(len(cells.values), MISSING) if cells.words is None else cells.words
            return cells.holding(words != MISSING).expand()
    return np.ones(len(values), bool)


def _merge(*parts: _Distinct) -> _Distinct:
    merged = {}
    for name in {name for part in parts for name in part}:
        values = _stack(*(part[name] for part in parts if name in part))
        merged[name] = values.drop_duplicates().reset_index(drop=True)
        if len(merged[name]) > MOST_CATEGORIES:
            raise InputError(
                f"Column {name!r} has over {MOST_CATEGORIES:,} categories, the limit on a cluster. Ignore it."
            )
    return merged


def _revise(summary: TableSummary, sample: pd.DataFrame, distinct: _Distinct) -> Schema:
    table, columns = as_table(sample), list(summary.schema.columns)
    declared = declared_types(table, summary.roles.column_types)
    for at, name in enumerate(summary.schema.names):
        if name in distinct:
            place = table.position(name)
            values = as_table(_stack(sample.iloc[:, place], distinct[name]).to_frame()).values(0)
            missing = columns[at].missing_values
            columns[at] = learn_column(name, values, declared.get(place), missing=missing)[0]
    used = table.without(set(table.labels).difference(summary.schema.names))
    features = learn(used, {column.name: column for column in columns})[0].features
    return replace(summary.schema, columns=tuple(columns), features=features)


def _count_classes(
    part: pd.DataFrame, target: Name, missing: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray] | None:
    table = as_table(part)
    if not table.n_rows:
        return None
    codes, labels = pd.factorize(read_labels(blank(table.values(table.position(target)), missing), target))
    return _add_counts((labels, np.bincount(codes)))


def _add_counts(*parts: Any) -> tuple[np.ndarray, np.ndarray] | None:
    if not any(parts):
        return None
    labels, counts = map(np.concatenate, zip(*filter(None, parts), strict=True))
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"The target has over {MOST_CLASSES:,} classes, which is the limit. Use a regressor."
        )
    return classes, np.bincount(codes, counts)


def _with_classes(summary: TableSummary, classes: np.ndarray, counts: np.ndarray) -> TableSummary:
    outcome, chosen = replace(summary.outcome, classes=(classes,)), summary.roles.class_weight
    weights = (
        None if chosen is None else class_weights(chosen, outcome, np.arange(len(classes))[:, None], counts)
    )
    if weights is not None and not weights.any():
        raise InputError("class_weight gives every class a weight of zero.")
    return replace(summary, outcome=outcome, class_weights=weights)
