"""What a forest can do about time: do without columns that only count it, or follow a trend past its end."""

import numpy as np

from weald.learn.training import Training
from weald.trees.matrix import dense
from weald.trees.storage import TREE, Trees, allocate, pack_index

_ROWS_TO_COMPARE = 1000
_COUNTS_TIME = 0.98  # The share of pairs of rows, far apart in time, in which such a column moves one way.
_DEPTH = 9  # A staircase has 2**depth steps.


def clock_features(training: Training) -> np.ndarray:
    """The features that only rise, or only fall, with time."""
    assert training.times is not None
    sample = np.arange(0, training.n_rows, -(-training.n_rows // _ROWS_TO_COMPARE))
    values = dense(training.features[sample[training.times[sample].argsort(kind="stable")]])
    lag = max(1, len(values) // 10)
    rises, falls = (values[lag:] > values[:-lag]).sum(axis=0), (values[lag:] < values[:-lag]).sum(axis=0)
    moves = rises + falls
    return np.flatnonzero((np.maximum(rises, falls) > _COUNTS_TIME * moves) & (moves > len(values) / 20))


def time_feature(training: Training) -> int | None:
    """The feature that measures the time column, unless that is ignored or is no measure."""
    schema = training.schema
    for slot, feature in enumerate(schema.features):
        is_measure = feature.part == "elapsed" or feature.operation == "number"
        if is_measure and str(schema.names[feature.source]) == str(training.roles.time):
            return slot
    return None


def staircase(training: Training, feature: int) -> Trees | None:
    """The target's straight trend in time, as a tree: so a model that follows it is still a sum of trees.

    It runs on for as long again as the table spans, and then stays level.
    """
    times = dense(training.features[:, [feature]])[:, 0].astype(np.float64)
    first, span, n_steps = times.min(), np.ptp(times), 2**_DEPTH
    if not 0 < span < np.inf:
        return None
    along = (times - first) / span
    along_mean = np.average(along, weights=training.weights)
    weighted = (along - along_mean) * (1 if training.weights is None else training.weights)
    slope = weighted @ (training.targets[:, 0] - training.targets[0, 0]) / (weighted @ along)

    index = np.zeros(1, TREE)
    index["n_splits"], index["n_values"], index["width"], index["weight"] = n_steps - 1, n_steps, 1, 1
    tree = allocate(index, pack_index(index))
    # Numbered as a heap from 1, node k of level d parts its 2**d-th of the steps in the middle.
    heap = np.arange(1, n_steps)
    levels = 2 ** np.floor(np.log2(heap))
    children = 2 * heap[:, None] + np.arange(2)
    tree.splits["cut"] = first + 2 * span * (heap - levels + 0.5) / levels
    tree.splits["children"] = np.where(children < n_steps, children - 1, ~(children - n_steps))
    tree.splits["test"] = 2 * feature + (heap > 1)  # A gap ends at the table's last time.
    tree.values[:] = slope * (2 * (np.arange(n_steps) + 0.5) / n_steps - along_mean)
    tree.sizes[:] = np.bincount((along * n_steps / 2).astype(np.int64), minlength=n_steps)
    tree.covers[:], tree.impurities[:] = np.maximum(tree.sizes, 1e-6), 0
    return tree
