"""OneR: the best single split, and how every column's best split compares."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from weald.cart.one_rule import fit_one_rule
from weald.cart.params import TreeParams
from weald.dataset.dataset import Dataset
from weald.estimators.base import Classifier, Regressor, parameters
from weald.estimators.parameters import RULES, Rules
from weald.estimators.structure import MadeOfTrees
from weald.estimators.trees import FOR_CLASSES, FOR_NUMBERS, OneTree

if TYPE_CHECKING:
    import pandas as pd


@parameters
class OneR(OneTree):
    _saved_attributes = (*MadeOfTrees._saved_attributes, "_scores_")

    criterion: str = "squared_error"
    min_samples_leaf: Any = 1

    def _learn(self, dataset: Dataset) -> dict[str, Any]:
        settings = replace(self._settings(TreeParams), max_depth=1)
        model, scores = fit_one_rule(dataset, settings, self._n_threads)
        return {"model_": model, "_scores_": scores}

    @property
    def scores_(self) -> "pd.DataFrame":
        """Each column's best split, best first: its `rule`, the `impurity` that is left, and the `gain`."""
        import pandas as pd

        self._model  # noqa: B018
        table = pd.DataFrame(self._scores_).set_index("column")
        return table.iloc[np.argsort(-table["gain"].to_numpy(), kind="stable")]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        (tags.classifier_tags or tags.regressor_tags).poor_score = True
        return tags


@parameters
class OneRRegressor(OneR, Regressor):
    """A decision stump: the best single split, with a mean on each side. `scores_` compares the columns.

    It takes `criterion` and `min_samples_leaf` as `DecisionTreeRegressor` does, and the parameters of
    `weald.estimators.base.Estimator`.
    """

    _rules: ClassVar[Rules] = RULES | FOR_NUMBERS


@parameters
class OneRClassifier(OneR, Classifier):
    """A decision stump: the best single split, with class shares on each side. `scores_` compares the columns.

    It takes `criterion` and `min_samples_leaf` as `DecisionTreeClassifier` does, and the parameters of
    `weald.estimators.base.Estimator`.
    """

    _rules: ClassVar[Rules] = RULES | FOR_CLASSES

    criterion: str = "gini"
