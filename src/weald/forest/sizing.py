"""A forest's hyperparameters before tuning, and its size after: rows per tree and number of members."""

from dataclasses import replace
from math import ceil, sqrt
from typing import Any, NamedTuple

import numpy as np

from weald.cart.bags import BOOTSTRAP_SHARE, make_bags
from weald.cart.criteria import CRITERIA
from weald.cart.forced_splits import ForcedSplits
from weald.dataset.dataset import Dataset
from weald.dataset.params import count_rows, is_auto
from weald.forest.params import FORCED_MIN_LEAF, ForestParams

FEWEST_ROWS_TO_TUNE = 200  # On fewer, tuning measures only noise.
_FEWEST_ROWS_FOR_RESIDUALS = 50
WIDE = 200  # Features. From here the time of a split grows with the features tried.
USUAL_TREES = 100
_FEWEST_TREES, _FEWEST_IF_AFFORDABLE, _MOST_TREES = 24, 80, 200
_NOISE_OF_THE_FOREST = 0.01  # Trees are added until their own noise is this share of the squared error.
_MOST_NODES, _MOST_NODES_A_ROW = 11_000_000, 10  # Whichever is more. The first makes a file of about 170 MB.
_NODES_WITH_RESIDUAL_TREE = 1.35  # Over those of the main tree alone.


class TuningScore(NamedTuple):
    """What a trial forest showed on the validation rows."""

    error: float  # The squared error of a forest of the usual size.
    noise: float  # The variance of one tree.
    nodes_a_row: float
    predicted: np.ndarray  # The first output.


def starting_params(asked: ForestParams, dataset: Dataset) -> ForestParams:
    """Where tuning starts, and what a forest gets untuned: on a tiny table, or in `Auto` when time is short."""
    n_features, tiny = dataset.n_features, dataset.n_rows < FEWEST_ROWS_TO_TUNE
    tried = ceil(sqrt(n_features) if n_features >= WIDE else n_features / (2 if tiny else 3))
    usual: dict[str, Any] = {
        "max_features": min(
            n_features, max(2, tried)
        ),  # With one, a split could not choose between features.
        "min_samples_leaf": 1 if tiny or dataset.classes_per_target else 3,
    }
    left_open = {name: value for name, value in usual.items() if is_auto(getattr(asked, name))}
    forced = ForcedSplits(min_leaf=FORCED_MIN_LEAF if is_auto(asked.min_samples_leaf) else None)
    return replace(asked, **left_open, forced=forced)


def takes_residual_trees(params: ForestParams, dataset: Dataset) -> bool:
    """A Poisson mean must stay positive, and a residual tree does not know that."""
    bags = make_bags(params.bootstrap, params.max_samples, dataset.n_rows, dataset.units)
    return (
        params.refine
        and not dataset.classes_per_target
        and CRITERIA[params.criterion].check_targets is None  # Residuals may be any numbers.
        and bags.leaves_rows_out
    )


def sized(
    params: ForestParams, asked: ForestParams, dataset: Dataset, score: TuningScore | None
) -> ForestParams:
    """Sets the rows per tree, the number of members and the trees that each has, within a budget of nodes."""
    n_rows = asked.planned_rows or dataset.n_rows
    leaf, chooses_leaf = count_rows(params.min_samples_leaf, n_rows), is_auto(asked.min_samples_leaf)
    if is_auto(asked.bootstrap) and is_auto(asked.max_samples) and asked.refine:
        # Where single rows are worth a leaf there is little noise to average away, and trees want more rows.
        # They get them if there will be enough trees to leave each row out of many.
        wants_rows = score is None or (leaf == 1 and score.noise > 2 * score.error)
        if not (wants_rows and n_rows * USUAL_TREES < _MOST_NODES):
            params = replace(params, bootstrap=False, max_samples=BOOTSTRAP_SHARE)
    has_residuals = takes_residual_trees(asked, dataset) and n_rows >= _FEWEST_ROWS_FOR_RESIDUALS

    if is_auto(asked.n_estimators):
        rows_a_tree = (
            min(1, make_bags(params.bootstrap, params.max_samples, n_rows, dataset.units).share) * n_rows
        )
        nodes_a_member = (score.nodes_a_row if score else 2) * rows_a_tree
        nodes_a_member *= _NODES_WITH_RESIDUAL_TREE if has_residuals else 1
        affordable = max(_MOST_NODES, _MOST_NODES_A_ROW * n_rows) / nodes_a_member
        wanted = (score.noise / score.error if score and score.error else 1) / _NOISE_OF_THE_FOREST
        count = max(_FEWEST_TREES, min(affordable, np.clip(wanted, _FEWEST_IF_AFFORDABLE, _MOST_TREES)))
        params = replace(params, n_estimators=2 * round(count / 2))
        if affordable < _FEWEST_TREES and chooses_leaf:
            leaf = ceil(leaf * _FEWEST_TREES / affordable)
            params = replace(params, min_samples_leaf=leaf)
    if not has_residuals:
        return params
    # Residuals are mostly noise, so their trees get larger leaves.
    residual_leaf = max(leaf + 5, 2 * leaf) if chooses_leaf else asked.min_samples_leaf
    return replace(
        params, residual_leaf=residual_leaf, isolates_outliers=chooses_leaf and dataset.has_outliers
    )
