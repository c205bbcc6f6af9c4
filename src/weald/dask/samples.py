"""Fair samples of a partitioned table.

Every row draws a random key between 0 and 1, and a sample is the rows whose keys lie in a window of that
circle. So it takes the same share of every partition, however the rows are sorted, and windows spaced evenly
round the circle use all rows equally.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from weald.dask.schema_inference import TableSummary
from weald.dataset.dataset import Dataset
from weald.dataset.duplicates import find_copies
from weald.dataset.prepare import read_targets
from weald.dataset.targets import read_labels
from weald.errors import InputError
from weald.table.categories import as_category_text
from weald.table.encode import encode
from weald.table.frames import as_table
from weald.table.keys import time_key
from weald.table.missing import declare_missing


class Window(NamedTuple):
    start: float
    share: float

    def holds(self, keys: np.ndarray) -> np.ndarray:
        return (keys - self.start) % 1 < self.share


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Encoded rows. Raw ones never leave the worker that read them."""

    keys: np.ndarray
    features: np.ndarray
    targets: np.ndarray
    times: np.ndarray | None = None
    groups: np.ndarray | None = None  # Hashes of their labels.

    def __sizeof__(self) -> int:
        """Dask places and spills data by its size."""
        return sum(array.nbytes for array in vars(self).values() if array is not None)


def encode_partition(part: pd.DataFrame, number: int, summary: TableSummary, seed: int) -> EncodedRows | None:
    """The same keys each time, so that work lost with a worker is done again alike."""
    if not len(part):
        return None
    roles, target = summary.roles, summary.outcome.names[0]
    table = declare_missing(as_table(part), roles.missing_values)
    try:
        if summary.outcome.classes:
            codes, labels = pd.factorize(read_labels(table.values(table.position(target)), target))
            targets = summary.outcome.to_targets(labels)[codes]
        else:
            targets = read_targets(table, target, roles)[1]
        declared = dict(roles.column_types or {}) | {column.name: column for column in summary.schema.columns}
        times = None if roles.time is None else time_key(table, roles.time, declared.get(roles.time))
        features = encode(summary.schema, table)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    groups = None
    if roles.group is not None:
        labels = as_category_text(table.column(roles.group)).fill_null("")
        groups = pd.util.hash_array(labels.to_numpy(zero_copy_only=False))
    rows = EncodedRows(
        np.random.default_rng([seed, number]).random(len(part)), features, targets, times, groups
    )
    return rows if summary.class_weights is None else _take(rows, summary.class_weights[targets[:, 0]] > 0)


def within(rows: EncodedRows | None, window: Window) -> EncodedRows | None:
    return None if rows is None else _take(rows, window.holds(rows.keys))


def _take(rows: EncodedRows, chosen: np.ndarray) -> EncodedRows:
    """Through the transpose, the features stay in the order in which they are ranked fastest."""
    arrays: Any = (None if one is None else one.T.compress(chosen, axis=-1).T for one in vars(rows).values())
    return EncodedRows(*arrays)


def gather(pieces: list[EncodedRows | None], summary: TableSummary) -> tuple[Dataset, np.ndarray]:
    """One sample, as a table to learn from, and its keys."""
    present = [piece for piece in pieces if piece is not None]
    columns = ([getattr(piece, field.name) for piece in present] for field in fields(EncodedRows))
    joined: Any = (None if arrays[0] is None else np.concatenate(arrays) for arrays in columns)
    rows = EncodedRows(*joined)
    if not len(rows.keys):
        raise InputError("The table has too few rows to share between workers. Use the model's own fit.")
    weights, unit = summary.class_weights, 1.0
    if weights is not None:
        unit = float(weights[weights > 0].min())
        weights = weights[rows.targets[:, 0]] / unit
    dataset = Dataset(
        summary.schema,
        rows.features,
        rows.targets,
        summary.outcome,
        weights,
        rows.times,
        None if rows.groups is None else pd.factorize(rows.groups)[0],
        summary.roles,
        summary.given_columns,
        unit,
        copies=find_copies(summary.schema, rows.features, rows.targets) if rows.groups is None else None,
        class_factors=weights,
    )
    return dataset, rows.keys
