"""Single decision trees."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch, Tags

from weald.cart.criteria import criterion_names
from weald.cart.fit import fit_tree
from weald.cart.params import TreeParams
from weald.cart.pruning import pruning_path
from weald.dataset.dataset import Dataset
from weald.dataset.params import count_features
from weald.estimators.base import Classifier, Regressor, parameters
from weald.estimators.parameters import RULES, Rules, one_of
from weald.estimators.structure import MadeOfTrees, TreeView

# Friedman's improvement is a constant times that of squared error, so both choose the same splits.
FOR_NUMBERS: Rules = {"criterion": (one_of(*criterion_names(for_classes=False)),)}
FOR_CLASSES: Rules = {"criterion": (one_of(*criterion_names(for_classes=True)),)}


@parameters
class Grown(MadeOfTrees, TreeParams):
    """What single trees and forests share."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class OneTree(MadeOfTrees):
    @cached_property
    def tree_(self) -> TreeView:
        """The nodes, as read-only arrays under scikit-learn's names."""
        return TreeView(self._model)

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(self._model.ensemble.nodes(0).depth.max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return int(self._model.ensemble.trees.index["n_splits"][0]) + 1

    def apply(self, X: Any) -> np.ndarray:
        """The node number of each row's leaf."""
        return super().apply(X)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """A sparse matrix of shape (n, n_nodes) that marks the nodes which each row passes."""
        return super().decision_path(X)[0]


@parameters
class DecisionTree(OneTree, Grown):
    _saved_attributes = (*MadeOfTrees._saved_attributes, "max_features_")

    def _learn(self, dataset: Dataset) -> dict[str, Any]:
        model = fit_tree(dataset, self._settings(TreeParams), self._seed(), self._n_threads)
        return {"model_": model, "max_features_": count_features(self.max_features, dataset.n_features)}

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The values of `ccp_alpha` at which the tree shrinks (`ccp_alphas`), and its leaves' `impurities`.

        `y` and `sample_weight` are as in `fit`.
        """
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(full.model_.ensemble.nodes(0))
        return Bunch(ccp_alphas=alphas, impurities=impurities)


@parameters
class DecisionTreeRegressor(Regressor, DecisionTree):
    """One exact CART tree for regression on a raw table.

    It also takes the parameters of `weald.estimators.base.Estimator`.

    Parameters
    ----------
    criterion : {"squared_error", "friedman_mse", "poisson"}, default "squared_error"
        The impurity that splits minimise. The first two choose the same splits.
    splitter : {"best", "random"}, default "best"
        Try every threshold of a feature, or one at random.
    max_features : int, float, "sqrt" or "log2", optional
        How many features a split tries: a count, a share, or that function of their number. By default all.
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split : int or float, default 2
        The fewest rows in a node that may split, as a count or a share.
    min_samples_leaf : int or float, default 1
        The fewest rows in a leaf, as a count or a share.
    min_weight_fraction_leaf : float, default 0
        The least share of the whole weight in a leaf.
    max_leaf_nodes : int, optional
        The most leaves. The splits that gain most come first.
    min_impurity_decrease : float, default 0
        The least that a split must lower the tree's impurity by.
    ccp_alpha : float, default 0
        The penalty per leaf in cost-complexity pruning. `cost_complexity_pruning_path` gives values to try.
    monotonic_cst : dict or list, optional
        Monotonic constraints by column: 1 if predictions may only rise with it, -1 if they may only fall,
        and 0 for none.

    Attributes
    ----------
    max_features_ : int
        `max_features` as a count.
    """

    _rules: ClassVar[Rules] = RULES | FOR_NUMBERS


@parameters
class DecisionTreeClassifier(Classifier, DecisionTree):
    """One exact CART tree for classification on a raw table.

    It takes the parameters of `DecisionTreeRegressor`, with `class_weight` in place of `target_transform`.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default "gini"
        The impurity that splits minimise. The last two are the same, and are measured in bits.
    """

    _rules: ClassVar[Rules] = RULES | FOR_CLASSES

    criterion: str = "gini"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
