"""Learns how the shape of the target's distribution varies between rows: its skew, its tails and its point masses.

Two quantile regression forests are tried on the calibration rows: one of the errors, which suits a target that the
model predicts closely, and one of the target itself, which suits zeros, counts and heavy tails. Each is kept only if
it clearly lowers the pinball loss out of bag.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.calibration.error_forest import fit_error_forest, half_bags
from weald.cart.bags import out_of_bag_bits, tree_seeds, unpack_bits
from weald.cart.out_of_bag import out_of_bag_raw
from weald.dataset.outliers import is_point_mass
from weald.dataset.sampling import sample_rows, weighted_order_statistics
from weald.dataset.validation_sample import ValidationSample
from weald.model.distribution import LocalDistribution, inputs
from weald.model.ensemble import Ensemble
from weald.model.uncertainty import Uncertainty
from weald.trees.prediction import find_leaves
from weald.trees.storage import allocate, as_bytes, concatenate, pack_index

# A point mass shows in few rows, but a difference of shape needs several leaves of 40.
_FEWEST_ROWS_FOR_MASSES, _FEWEST_ROWS = 40, 300
_MOST_FEATURES, _COMPARED_ROWS, _N_TREES = 200, 4000, 16  # These bound the time.
_TAILS = np.array([0.002, 0.01, 0.025, 0.05])
_BIN_ENDS = np.concatenate([_TAILS, np.linspace(0.1, 0.9, 17), 1 - _TAILS[::-1]])
_COMPARED_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_SIGNIFICANT, _LEAST_GAIN = (
    2.0,
    0.005,
)  # Standard errors, and the share of the loss that pays for a larger file.
_N_LEVELS = 1001
_COVERAGES = np.array([0.2, 0.35, 0.5, 0.6, 0.7, 0.75, 0.8, 0.83, 0.86, 0.88, 0.9, 0.92, 0.94, 0.96, 0.98])


def with_shape(
    plain: Uncertainty, rows: ValidationSample, predicted: np.ndarray, width: np.ndarray
) -> Uncertainty:
    """If the target drifts with time, the shape of the latest errors will not last, and only point masses count."""
    actual, n_rows = rows.targets[:, 0], len(rows.targets)
    if n_rows < _FEWEST_ROWS_FOR_MASSES or not np.ptp(actual):
        return plain
    targets = weighted_order_statistics(actual, rows.sample_weights)
    values, counts = np.unique(targets, return_counts=True)
    masses, only_masses = values[is_point_mass(counts, n_rows)], rows.drifts or n_rows < _FEWEST_ROWS
    if only_masses and not len(masses):
        return plain
    reads_features = (
        isinstance(rows.error_features, np.ndarray) and rows.error_features.shape[1] <= _MOST_FEATURES
    )
    features = inputs(rows.error_features if reads_features else None, predicted, width)
    errors = (actual - predicted) / width
    of_errors, by_errors = _local_distribution(rows, features, errors, max(40, n_rows // 50), spread_too=True)
    of_targets, by_targets = _local_distribution(
        rows, features, actual, max(15, n_rows // 150), spread_too=False
    )
    # The final model predicts a little differently from those that were validated.
    reach = np.array([predicted.min(), predicted.max()]) + actual.std() * np.array([-0.5, 0.5])

    compared = sample_rows(n_rows, _COMPARED_ROWS)
    found = predicted[compared], width[compared], by_errors[compared], by_targets[compared]
    actual = actual[compared, None]
    weights = np.ones(len(compared)) if rows.sample_weights is None else rows.sample_weights[compared]

    def losses(candidate: Uncertainty) -> np.ndarray:
        misses = actual - candidate.combine(*found, _COMPARED_QUANTILES)
        return weights * (misses * (_COMPARED_QUANTILES - (misses < 0))).sum(axis=1)

    direct: dict[str, Any] = {"of_targets": of_targets, "targets": targets, "reach": reach, "masses": masses}
    changes = [direct] if len(masses) else []
    if not only_masses:
        changes = [{"of_errors": of_errors}, *changes, direct | {"target_share": 0.5}]
        changes.append(direct | {"target_share": 1.0})
    best, least = plain, losses(plain)
    for change in changes:
        tried = losses(candidate := replace(best, **change))
        gains = least - tried
        # Exact point masses are worth having unless they cost.
        bar = -_LEAST_GAIN * least.sum() if change is direct else _LEAST_GAIN * least.sum()
        if gains.sum() > bar and (change is direct or gains.sum() > _SIGNIFICANT * np.sqrt(gains @ gains)):
            best, least = candidate, tried
    if not len(masses):
        return best
    low, high = np.hsplit(best.combine(*found, np.concatenate([1 - _COVERAGES, 1 + _COVERAGES]) / 2), 2)
    covered = np.average((low <= actual) & (actual <= high), axis=0, weights=weights)
    return replace(best, coverages=np.array([_COVERAGES, np.maximum.accumulate(covered)]))


def _local_distribution(
    rows: ValidationSample, features: np.ndarray, values: np.ndarray, min_leaf: int, *, spread_too: bool
) -> tuple[LocalDistribution, np.ndarray]:
    """The distribution, and each row's cumulative shares out of bag."""
    n_rows, sample = len(values), weighted_order_statistics(values, rows.sample_weights)
    ends = sample[(_BIN_ENDS * n_rows).astype(np.intp)]
    below, up_to = sample.searchsorted(ends), sample.searchsorted(ends, side="right")
    # A point mass gets a bin of its own.
    edges = (
        np.unique(np.concatenate([[0, n_rows], up_to, below[is_point_mass(up_to - below, n_rows)]])) / n_rows
    )
    # Equal values take random positions within their stretch of the sample, so that all are spread evenly.
    first, last = sample.searchsorted(values) / n_rows, sample.searchsorted(values, side="right") / n_rows
    positions = first + np.random.default_rng(0).random(n_rows) * (last - first)
    bins, middles = edges[1:-1].searchsorted(positions, side="right"), (first + last) / 2

    bags, seeds = half_bags(rows), tree_seeds(0, 0, _N_TREES)
    goals = [middles, np.abs(middles - 0.5)] if spread_too else [middles]
    grown = fit_error_forest(features, goals, min_leaf, bags, seeds)
    counted = ~unpack_bits(out_of_bag_bits(bags, seeds, 1), n_rows) * (
        1.0 if rows.sample_weights is None else rows.sample_weights
    )
    forest = _with_histograms(grown, features, bins, counted, edges)
    cumulative = out_of_bag_raw(forest, bags, seeds, features, 1)
    cumulative = np.where(np.isnan(cumulative), edges[1:], cumulative)

    every = np.arange(n_rows)
    start, stop = np.where(bins > 0, cumulative[every, bins - 1], 0), cumulative[every, bins]
    reached = start + (stop - start) * (positions - edges[bins]) / np.diff(edges)[bins]
    levels = np.quantile(
        weighted_order_statistics(reached, rows.sample_weights), np.linspace(0, 1, _N_LEVELS)
    )
    return LocalDistribution(forest, edges, levels.clip(0, 1), features.shape[1] > 2), cumulative


def _with_histograms(
    grown: Ensemble, features: np.ndarray, bins: np.ndarray, counted: np.ndarray, edges: np.ndarray
) -> Ensemble:
    """The trees, with each leaf holding the cumulative shares of the bins among its `counted` rows."""
    trees, n_bins = concatenate([grown.trees]), len(edges) - 1
    leaves = find_leaves(trees, features, 1).T + trees.index["first_leaf"][:, None]
    counts = np.bincount(
        (leaves * n_bins + bins).ravel(), counted.ravel(), len(trees.sizes) * n_bins
    ).reshape(-1, n_bins)
    # A trace of the whole sample's shares leaves no value impossible.
    shares = 0.995 * counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True) + 0.005 * edges[1:]
    index = trees.index.copy()
    index["width"], index["n_values"] = n_bins, (index["n_splits"] + 1) * n_bins
    wide = allocate(index, pack_index(index))
    as_bytes(wide.splits)[:], wide.values[:] = as_bytes(trees.splits), shares.ravel()
    wide.covers[:], wide.sizes[:], wide.impurities[:] = trees.covers, trees.sizes, 0
    return Ensemble(wide, np.zeros(n_bins))
