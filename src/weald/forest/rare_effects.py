"""Finds strong effects in a few rows, which a search on a sample of each node, or large leaves, would miss.

Such rows lie at one end of a feature, have one rare value of it, or lack it: a rare flag, a far tail, a placeholder
or a rare category. Every tree then starts by splitting them off.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from weald.cart.forced_splits import ForcedSplit
from weald.dataset.dataset import Dataset
from weald.dataset.sampling import sample_rows
from weald.trees.matrix import by_rows, dense

_MOST_SPLITS, _MOST_CANDIDATES = 4, 12  # Each split costs every tree a level, and each candidate a sort.
_RARE_SHARE, _FEWEST_ROWS = (
    0.005,
    6,
)  # The search finds more rows by itself, and a bag holds too few of fewer.
_WORST_ROWS, _SAMPLED_ROWS, _SAMPLED_CELLS = 256, 4096, 2**18  # These bound the time.
_LEAST_GAIN = 50.0  # In mean squared residuals: seven standard errors.

_SIDES: tuple[Any, Any] = ("left", "right")
_Region = tuple[np.ndarray, list[ForcedSplit]]  # Some rows, and the splits that part them off.


def find_rare_effects(
    dataset: Dataset, targets: np.ndarray, residuals: np.ndarray
) -> tuple[ForcedSplit, ...]:
    """`targets` and a forest's out-of-bag `residuals` are rows by outputs."""
    weights = np.ones(dataset.n_rows) if dataset.capped_weights is None else dataset.capped_weights
    weights = weights / weights.mean()
    squares = weights * np.einsum("ij,ij->i", residuals, residuals)
    weighted, most = residuals * weights[:, None], max(4 * _FEWEST_ROWS, int(_RARE_SHARE * dataset.n_rows))

    found = []
    for feature in _suspects(dataset, squares, most):
        values = dense(dataset.features[:, [feature]])[:, 0].astype(np.float64)
        for rows, splits in _rare_regions(feature, values, weighted, weights, most):
            gain = np.square(weighted[rows].sum(axis=0)).sum() / weights[rows].sum()
            # One value for all these rows must halve their error, which one outlier or a mere slope does not.
            spread = targets[rows] - np.average(targets[rows], axis=0, weights=weights[rows])
            clear = weights[rows] @ np.square(spread).sum(axis=1) < squares[rows].sum() / 2
            if clear and gain > _LEAST_GAIN * squares.mean():
                found.append((gain, rows, splits))

    forced, taken = list[ForcedSplit](), np.zeros(dataset.n_rows, bool)
    for _, rows, splits in sorted(found, key=lambda one: -one[0]):
        if taken[rows].mean() < 0.5 and len(forced) + len(splits) <= _MOST_SPLITS:
            forced += splits
            taken[rows] = True
    return tuple(forced)


def _suspects(dataset: Dataset, squares: np.ndarray, most: int) -> list[int]:
    """The features in whose rare regions the worst-predicted rows gather. Only those are read in full."""
    n_rows, n_sampled = dataset.n_rows, int(np.clip(_SAMPLED_CELLS // dataset.n_features, 64, _SAMPLED_ROWS))
    # Every row of a rare class is badly predicted, so classes need a longer list.
    n_worst = min(n_sampled, n_rows // 10 if dataset.classes_per_target else min(_WORST_ROWS, 2 * most))
    rows = by_rows(dataset.features)
    sample = np.sort(dense(rows[sample_rows(n_rows, n_sampled)]), axis=0).T
    worst = np.sort(dense(rows[np.argpartition(squares, -n_worst)[-n_worst:]]), axis=0).T
    rare, surprises = 2 * most * sample.shape[1] / n_rows, np.zeros(dataset.n_features)
    # Every later row would lie at the end of a clock feature.
    for feature in np.setdiff1d(np.arange(dataset.n_features), dataset.clock_features):
        own, usual = worst[feature], sample[feature]
        (first, after), (low, high) = (
            [one.searchsorted(own, side) for side in _SIDES] for one in (own, usual)
        )
        n_present, usually_present = own.searchsorted(np.nan), usual.searchsorted(np.nan)
        # For each value: the rows with just that value, with it or less, and with it or more.
        counts = np.concatenate([after - first, after, n_present - first])
        usually = np.concatenate([high - low, high, usually_present - low]).clip(0)
        expected = usually * n_worst / len(usual)
        surprises[feature] = np.max(
            (counts - expected) / np.sqrt(expected + 2), where=usually <= rare, initial=0
        )
    order = np.argsort(-surprises, kind="stable")[:_MOST_CANDIDATES]
    return order[surprises[order] > 3].tolist()


def _rare_regions(
    feature: int, values: np.ndarray, weighted: np.ndarray, weights: np.ndarray, most: int
) -> Iterator[_Region]:
    """A feature's missing values, each end and its single value with the largest residuals, where those are rare."""
    order = values.argsort()
    ordered, n_present = values[order], np.count_nonzero(values == values)
    if _FEWEST_ROWS <= len(values) - n_present <= most:
        yield order[n_present:], [ForcedSplit(feature, np.inf, True)]
    steps = (
        np.flatnonzero(ordered[1:n_present] > ordered[: n_present - 1]) + 1
        if n_present
        else np.empty(0, np.int64)
    )
    edges = np.concatenate([[0], steps, [n_present]])
    sums = np.vstack([np.zeros(weighted.shape[1]), weighted[order].cumsum(axis=0)])
    totals = np.append(0, weights[order].cumsum())
    for starts, stops in ((0 * steps, steps), (steps, 0 * steps + n_present), (edges[1:-2], edges[2:-1])):
        rare = (stops - starts >= _FEWEST_ROWS) & (stops - starts <= most)
        if not rare.any():
            continue
        starts, stops = starts[rare], stops[rare]
        gains = np.square(sums[stops] - sums[starts]).sum(axis=1) / np.maximum(
            totals[stops] - totals[starts], 1e-30
        )
        start, stop = starts[gains.argmax()], stops[gains.argmax()]
        # Missing values go to the side away from the region.
        sides = [(at, right) for at, right in ((start, False), (stop, True)) if 0 < at < n_present]
        yield order[start:stop], [ForcedSplit(feature, float(ordered[at - 1]), right) for at, right in sides]
