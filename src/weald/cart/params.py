"""A tree's hyperparameters as users give them, and the limits that they come to on one table."""

from dataclasses import dataclass
from typing import Any

from weald.cart.criteria import CRITERIA
from weald.cart.inputs import Limits
from weald.cart.splitters.choice import Splitter
from weald.dataset.constraints import monotonic_directions
from weald.dataset.dataset import Dataset
from weald.dataset.params import UNLIMITED, count_features, count_rows
from weald.runtime.pointers import constant_if_false
from weald.trees.gains import Impurity


@dataclass(eq=False, kw_only=True)
class TreeParams:
    """Each means what it does in scikit-learn. Trees and forests inherit these fields as their parameters."""

    criterion: str = "squared_error"
    splitter: Splitter = "best"
    max_features: Any = None
    max_depth: int | None = None
    min_samples_split: Any = 2
    min_samples_leaf: Any = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None


def tree_limits(params: TreeParams, dataset: Dataset) -> Limits:
    criterion = CRITERIA[params.criterion]
    if criterion.check_targets:
        criterion.check_targets(dataset.targets)
    min_leaf = count_rows(params.min_samples_leaf, dataset.n_rows)
    directions = monotonic_directions(params.monotonic_cst, dataset)
    return Limits(
        max_features=count_features(params.max_features, dataset.n_features),
        max_depth=int(min(params.max_depth or UNLIMITED, UNLIMITED)),
        min_split=max(2 * min_leaf, count_rows(params.min_samples_split, dataset.n_rows)),
        min_leaf=min_leaf,
        min_leaf_share=float(params.min_weight_fraction_leaf),
        formula=criterion.formula,
        monotonic=constant_if_false(bool(directions.any())),
        directions=directions,
    )


def impurity_of(params: TreeParams, dataset: Dataset) -> Impurity:
    criterion, n_targets = CRITERIA[params.criterion], dataset.targets.shape[1]
    return Impurity(criterion.divergence, dataset.plain_link.has_one_score, criterion.unit / n_targets)
