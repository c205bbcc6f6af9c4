"""Fair samples of a partitioned table.

Every row draws a ticket between 0 and 1, and a sample is the rows whose tickets lie in a window of that
circle. So it takes the same share of every partition, however the rows are sorted, and windows spaced evenly
round the circle use all rows equally.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from weald.dask.survey import Survey
from weald.dataset.dataset import Dataset
from weald.dataset.duplicates import find_copies
from weald.dataset.prepare import read_targets
from weald.dataset.targets import read_labels
from weald.errors import InputError
from weald.table.categories import spell
from weald.table.encode import encode
from weald.table.frames import as_table
from weald.table.keys import time_key
from weald.table.missing import declare_missing


class Window(NamedTuple):
    start: float
    share: float

    def holds(self, tickets: np.ndarray) -> np.ndarray:
        return (tickets - self.start) % 1 < self.share


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows. Raw ones never leave the worker that read them."""

    tickets: np.ndarray
    features: np.ndarray
    targets: np.ndarray
    times: np.ndarray | None = None
    groups: np.ndarray | None = None  # Hashes of their labels.

    def __sizeof__(self) -> int:
        """Dask places and spills data by its size."""
        return sum(array.nbytes for array in vars(self).values() if array is not None)


def encode_partition(part: pd.DataFrame, number: int, found: Survey, seed: int) -> Rows | None:
    """The same tickets each time, so that work lost with a worker is done again alike."""
    if not len(part):
        return None
    roles, target = found.roles, found.outcome.names[0]
    table = declare_missing(as_table(part), roles.missing_values)
    try:
        if found.outcome.classes:
            codes, labels = pd.factorize(read_labels(table.values(table.position(target)), target))
            targets = found.outcome.to_targets(labels)[codes]
        else:
            targets = read_targets(table, target, roles)[1]
        declared = dict(roles.column_types or {}) | {column.name: column for column in found.schema.columns}
        times = None if roles.time is None else time_key(table, roles.time, declared.get(roles.time))
        features = encode(found.schema, table)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    groups = None
    if roles.group is not None:
        labels = spell(table.column(roles.group)).fill_null("")
        groups = pd.util.hash_array(labels.to_numpy(zero_copy_only=False))
    rows = Rows(np.random.default_rng([seed, number]).random(len(part)), features, targets, times, groups)
    return rows if found.class_weights is None else _take(rows, found.class_weights[targets[:, 0]] > 0)


def within(rows: Rows | None, window: Window) -> Rows | None:
    return None if rows is None else _take(rows, window.holds(rows.tickets))


def _take(rows: Rows, chosen: np.ndarray) -> Rows:
    """Through the transpose, the features stay in the order in which they are ranked fastest."""
    arrays: Any = (None if one is None else one.T.compress(chosen, axis=-1).T for one in vars(rows).values())
    return Rows(*arrays)


def gather(pieces: list[Rows | None], found: Survey) -> tuple[Dataset, np.ndarray]:
    """One sample, as a table to learn from, and its tickets."""
    present = [piece for piece in pieces if piece is not None]
    columns = ([getattr(piece, field.name) for piece in present] for field in fields(Rows))
    joined: Any = (None if arrays[0] is None else np.concatenate(arrays) for arrays in columns)
    rows = Rows(*joined)
    if not len(rows.tickets):
        raise InputError("The table has too few rows to share between workers. Use the model's own fit.")
    weights, unit = found.class_weights, 1.0
    if weights is not None:
        unit = float(weights[weights > 0].min())
        weights = weights[rows.targets[:, 0]] / unit
    dataset = Dataset(
        found.schema,
        rows.features,
        rows.targets,
        found.outcome,
        weights,
        rows.times,
        None if rows.groups is None else pd.factorize(rows.groups)[0],
        found.roles,
        found.given_columns,
        unit,
        copies=find_copies(found.schema, rows.features, rows.targets) if rows.groups is None else None,
        class_factors=weights,
    )
    return dataset, rows.tickets
