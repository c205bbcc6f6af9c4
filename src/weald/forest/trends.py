"""What a forest can do about time: follow each series' trend past the end of the table."""

from dataclasses import replace

import numpy as np

from weald.cart.params import TreeParams
from weald.cart.ranked_dataset import RankedDataset
from weald.cart.splitters.choice import Splitter
from weald.dataset.dataset import Dataset
from weald.model.ensemble import Ensemble
from weald.trees.matrix import dense
from weald.trees.nodes import Nodes
from weald.trees.prediction import find_leaves
from weald.trees.storage import SPLIT, TREE, Trees, allocate, pack_index, pack_test

_MOST_ROWS = 100_000  # For each of the two trees that find the series.
_MEAN_LEAF, _SLOPE_LEAF, _SLOPE_DEPTH = 25, 40, 6  # Enough rows for a mean and for a slope; up to 64 series.
_DIFFERENT_SLOPES = 25.0  # The F statistic of a split: five standard errors, since it is the best of many.
_SIGNIFICANT = 3.0  # Standard errors of a slope.
_MOST_STEPS, _FEWEST_STEPS, _STEPS_IN_ALL = (
    512,
    64,
    1024,
)  # Every member holds the trend, so it must stay small.


def _time_feature(dataset: Dataset) -> int | None:
    """The feature that measures the time column, unless that is ignored or is no measure."""
    schema = dataset.schema
    for slot, feature in enumerate(schema.features):
        is_measure = feature.part == "elapsed" or feature.operation == "number"
        if is_measure and str(schema.names[feature.source]) == str(dataset.roles.time):
            return slot
    return None


def fit_trend(ranked: RankedDataset, splitter: Splitter) -> Trees | None:
    """A straight trend in time for each series, as a tree: so a model that follows it is still a sum of trees.

    The tree first parts the rows whose slopes clearly differ, and then climbs each part's slope in steps. A trend
    runs on for as long again as the table spans, and then stays level. Gives None if nothing has a clear slope.
    """
    dataset, feature = ranked.dataset, _time_feature(ranked.dataset)
    if feature is None or dataset.targets.shape[1] > 1:
        return None
    times = dense(dataset.features[:, [feature]])[:, 0].astype(np.float64)
    first, span = times.min(), np.ptp(times)
    if not 0 < span < np.inf:
        return None
    along, weights = (times - first) / span, dataset.capped_weights
    weights = np.ones(dataset.n_rows) if weights is None else weights
    ranked = ranked.without_folds().without(dataset.time_features)

    def grow(targets: np.ndarray, params: TreeParams) -> tuple[Ensemble, np.ndarray]:
        tree = ranked.with_targets(targets[:, None]).fit_tree(
            replace(params, splitter=splitter), 0, _MOST_ROWS
        )
        return tree, find_leaves(tree.trees, dataset.features, ranked.n_threads)[:, 0]

    def mean_by(leaves: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(leaves, weights * values) / np.maximum(np.bincount(leaves, weights), 1e-300)

    # Measured within leaves of like rows, a slope is not mistaken for a change in the mix of series.
    targets = dataset.capped_targets[:, 0]
    _, alike = grow(targets, TreeParams(min_samples_leaf=_MEAN_LEAF))
    rise, run = (one - mean_by(alike, one)[alike] for one in (targets, along))
    tree, leaves = grow(rise * run, TreeParams(min_samples_leaf=_SLOPE_LEAF, max_depth=_SLOPE_DEPTH))
    nodes = tree.nodes(0)
    ends = _series_ends(nodes, float(nodes.cover[0] / nodes.size[0]))
    series = ends[nodes.node_of_leaf][leaves]

    spread = np.maximum(mean_by(series, run**2), 1e-12)
    slopes = mean_by(series, rise * run) / spread
    scatter = np.bincount(series, (weights * run * (rise - slopes[series] * run)) ** 2)
    slopes *= np.abs(slopes) * spread * np.bincount(series, weights) > _SIGNIFICANT * np.sqrt(scatter)
    if not slopes.any():
        return None
    trend = _as_tree(nodes, ends, slopes, mean_by(series, along), feature, first, span)
    reached = find_leaves(trend, dataset.features, ranked.n_threads)[:, 0]
    trend.sizes[:] = np.bincount(reached, minlength=len(trend.sizes))
    trend.covers[:], trend.impurities[:] = np.maximum(trend.sizes, 1e-6), 0
    return trend


def _series_ends(nodes: Nodes, row_weight: float) -> np.ndarray:
    """For each node, itself or its highest ancestor that makes no split between clearly different slopes."""
    ends = np.arange(nodes.n_nodes)
    clear = nodes.gain > _DIFFERENT_SLOPES * row_weight * nodes.impurity
    for node, parent in enumerate(nodes.parent.tolist()):
        if node and (ends[parent] != parent or not clear[parent]):
            ends[node] = ends[parent]
    return ends


def _as_tree(
    nodes: Nodes,
    ends: np.ndarray,
    slopes: np.ndarray,
    middles: np.ndarray,
    feature: int,
    first: float,
    span: float,
) -> Trees:
    n_steps = int(np.clip(_STEPS_IN_ALL // np.count_nonzero(slopes), _FEWEST_STEPS, _MOST_STEPS))
    splits: list[tuple[float, list[int], int]] = []
    values: list[float] = []

    def leaf(value: float) -> int:
        values.append(value)
        return ~(len(values) - 1)

    def steps(node: int, start: int, stop: int) -> int:
        if stop - start == 1:
            return leaf(slopes[node] * ((start + stop) / n_steps - middles[node]))
        number, middle, children = len(splits), (start + stop) // 2, list[int]()
        # A missing time ends at the table's last.
        test = pack_test(feature, stop - start < n_steps)
        splits.append((first + 2 * span * middle / n_steps, children, test))
        children += [steps(node, start, middle), steps(node, middle, stop)]
        return number

    def branch(node: int) -> int:
        if nodes.is_leaf[node] or ends[nodes.left[node]] == node:
            return steps(node, 0, n_steps) if node < len(slopes) and slopes[node] else leaf(0.0)
        number, children = len(splits), list[int]()
        test = pack_test(nodes.feature[node], nodes.missing_right[node])
        splits.append((nodes.threshold[node], children, test))
        children += [branch(nodes.left[node]), branch(nodes.right[node])]
        return number

    branch(0)
    index = np.zeros(1, TREE)
    index["n_splits"], index["n_values"], index["width"], index["weight"] = len(splits), len(values), 1, 1
    tree = allocate(index, pack_index(index))
    tree.splits[:], tree.values[:] = np.array(splits, SPLIT), values
    return tree
