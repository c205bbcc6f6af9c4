"""What the grower is given, and what its parts pass to each other.

Features reach the grower as ranks (see `dataset.ranks`), so a threshold here is a rank too.
"""

from typing import Any, NamedTuple

import numpy as np

from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer, is_ones, ones
from weald.runtime.simd import LANES, PADDING, convert, lane_numbers, load, splat, total, where


class Limits(NamedTuple):
    """A tree's parameters as the kernels read them."""

    max_features: int
    max_depth: int
    min_split: int
    min_leaf: int
    min_leaf_share: float  # Of the tree's whole weight.
    formula: Any  # The criterion's; see `criteria`.
    monotonic: bool
    directions: Buffer  # For each feature: 1 if the prediction must rise with it, -1 if fall, else 0.
    deferred_below: int = 0  # Nodes with fewer rows stay leaves for now, and other threads grow them.
    # Each `ForcedSplit` as three numbers, with a rank for its threshold.
    forced: Buffer = np.empty(0, np.int64)
    n_forced: int = 0
    forced_min_leaf: int = 1


class Means(NamedTuple):
    """Targets whose leaves are means: one output a row, or several."""

    keys: Buffer  # The first output, centred and scaled, in single precision.
    values: Buffer  # Rows by outputs.
    n_outputs: int
    scale: float

    def take(self, rows: np.ndarray) -> "Means":
        values = self.values.reshape(-1, self.n_outputs)[rows].ravel()
        return self._replace(keys=self.keys[rows], values=values)


class Classes(NamedTuple):
    """Class numbers. Every node keeps its rows grouped by class; the rows of one class are a "run"."""

    keys: Buffer
    n_classes: int

    def take(self, rows: np.ndarray) -> "Classes":
        return self._replace(keys=self.keys[rows])


class NodeRows(NamedTuple):
    """The rows of a node. Weights and targets (`keys`) move with them, so that a search reads memory in order."""

    ids: Buffer
    weights: Buffer
    keys: Buffer


class Node(NamedTuple):
    rows: NodeRows
    size: int
    is_root: bool
    min_leaf_weight: float
    stream: Buffer  # The state of the random number generator.


class NodeSplit(NamedTuple):
    """Rows whose rank in `feature` is above `threshold` go right."""

    gain: float
    feature: int
    threshold: int
    missing_right: bool


NO_SPLIT = NodeSplit(0.0, -1, 0, False)


def padded(count: int, dtype: type | np.dtype) -> np.ndarray:
    return np.zeros(count + PADDING, dtype)


def room_for_weights(count: int, dtype: type, *, weighted: bool) -> np.ndarray:
    return padded(count, dtype) if weighted else ones(dtype)


def weights_at(weights: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    return weights[rows] if weights.ndim else weights


def empty_rows(count: int, *, weighted: bool) -> NodeRows:
    """Zeros, because SIMD loads also use the old row numbers that lie past a node's end."""
    return NodeRows(
        padded(count, np.uint32),
        room_for_weights(count, np.float32, weighted=weighted),
        padded(count, np.float32),
    )


@inner
def rows_from(rows: NodeRows, start: int) -> NodeRows:
    return NodeRows(rows.ids + start, rows.weights + start, rows.keys + start)


@inner
def total_weight(weights: Buffer, size: int) -> float:
    if is_ones(weights):
        return float(size)
    sums = splat(0, convert(load(weights), np.float64))
    for start in range(0, size, LANES):
        sums += where(lane_numbers() < size - start, convert(load(weights + start), sums), 0)
    return total(sums)
