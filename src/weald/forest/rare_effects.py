"""Finds strong effects in a few rows, which a search on a sample of each node, or large leaves, would miss.

Such rows lie at one end of some feature: a rare flag, a far tail, a placeholder, or a rare category at the end of
its target encoding. Every tree then starts by splitting them off.
"""

import numpy as np

from weald.cart.forced_splits import ForcedSplit
from weald.dataset.dataset import Dataset
from weald.dataset.sampling import sample_rows
from weald.trees.matrix import by_rows, dense

_MOST_SPLITS = 4
_RARE_SHARE, _FEWEST_ROWS = 0.005, 6
_WORST_ROWS, _SAMPLED_ROWS = 256, 4096
_LEAST_GAIN = 50.0  # In mean squared residuals: seven standard errors.


def find_rare_effects(
    dataset: Dataset, targets: np.ndarray, residuals: np.ndarray
) -> tuple[ForcedSplit, ...]:
    """`targets` and a forest's out-of-bag `residuals` are rows by outputs."""
    features, weights, usable = dataset.features, dataset.capped_weights, np.ones(dataset.n_features, bool)
    usable[dataset.clock_features] = False  # Every later row would lie at the end of one of these.
    n_rows, most = len(targets), max(4 * _FEWEST_ROWS, int(_RARE_SHARE * len(targets)))
    weights = np.ones(n_rows) if weights is None else weights / weights.mean()
    squares = weights * np.einsum("ij,ij->i", residuals, residuals)
    n_worst = min(_WORST_ROWS, 2 * most, n_rows)
    worst = np.argpartition(squares, -n_worst)[-n_worst:]

    # Only a feature that has several of the worst rows at one end is read in full.
    rows = by_rows(features)
    sample, of_worst = dense(rows[sample_rows(n_rows, _SAMPLED_ROWS)]), dense(rows[worst])
    edge = min(len(sample) - 1, 2 * most * len(sample) // n_rows)
    candidates = []
    for sign in (1, -1):
        end = np.partition(np.nan_to_num(sign * sample, nan=np.inf), edge, axis=0)[edge]
        counts = (sign * of_worst < end).sum(axis=0) * usable
        chosen = np.argsort(-counts, kind="stable")[: 2 * _MOST_SPLITS]
        candidates += [(feature, sign) for feature in chosen.tolist() if counts[feature] >= _FEWEST_ROWS]

    found = []
    for feature, sign in candidates:
        values = np.nan_to_num(sign * dense(features[:, [feature]])[:, 0].astype(np.float64), nan=np.inf)
        rows = np.argpartition(values, most)[: most + 1]
        rows = rows[values[rows].argsort(kind="stable")]
        gains = (
            np.square((residuals[rows] * weights[rows, None]).cumsum(axis=0)).sum(axis=1)
            / weights[rows].cumsum()
        )
        gains = gains[:-1] * (np.diff(values[rows]) > 0) * (np.arange(most) >= _FEWEST_ROWS - 1)
        size = int(gains.argmax()) + 1
        threshold, rows = values[rows[size - 1 : size + 1]].mean(), rows[:size]
        # One value for all these rows must halve their error, which one outlier or a mere slope does not.
        spread = targets[rows] - np.average(targets[rows], axis=0, weights=weights[rows])
        clear = weights[rows] @ np.square(spread).sum(axis=1) < squares[rows].sum() / 2
        if clear and gains[size - 1] > _LEAST_GAIN * squares.mean() and np.isfinite(threshold):
            found.append((gains[size - 1], ForcedSplit(feature, sign * float(threshold), sign > 0), rows))

    splits, taken = [], np.zeros(n_rows, bool)
    for _, split, rows in sorted(found, key=lambda one: -one[0]):
        if taken[rows].mean() < 0.5:
            splits.append(split)
            taken[rows] = True
    return tuple(splits[:_MOST_SPLITS])
