"""One model that picks for you."""

from typing import Any, ClassVar

import pandas as pd

from weald.automl.candidates import MemberScore, fit_auto
from weald.dataset.dataset import Dataset
from weald.estimators import parameters as allowed
from weald.estimators.base import Classifier, Regressor, parameters
from weald.estimators.parameters import RULES, Rules
from weald.estimators.structure import MadeOfTrees
from weald.estimators.uncertain import Intervals, Sets


@parameters
class Auto(MadeOfTrees):
    _rules: ClassVar[Rules] = RULES | {"time_limit": (allowed.number(0, above=True), allowed.NONE)}
    _saved_attributes = (*MadeOfTrees._saved_attributes, "_standings_")

    time_limit: float | None = None
    monotonic_cst: Any = None
    verbose: int = 0

    def _learn(self, dataset: Dataset) -> dict[str, Any]:
        model, scores = fit_auto(
            dataset, self.monotonic_cst, self.time_limit, self._seed(), self._n_threads, self.verbose > 0
        )
        return {"model_": model, "_standings_": scores}

    @property
    def members_(self) -> pd.DataFrame:
        """Each model that was tried, and then their blend: its share, and its error on the held-out rows.

        The error is RMSE on the fitted scale, or the root of the Brier score summed over the classes.
        """
        return pd.DataFrame(self._standings_, columns=MemberScore._fields).set_index("name")  # type: ignore[attr-defined]


@parameters
class AutoRegressor(Regressor, Intervals, Auto):
    """A blend of a random forest, extra trees and boosters for regression, as one sum of trees.

    The blend's weights are fitted on validation rows. It also takes the parameters of
    `weald.estimators.base.Estimator`.

    Parameters
    ----------
    time_limit : float, optional
        The seconds to aim for. The model then depends on the machine's speed.
    monotonic_cst : dict or list, optional
        Monotonic constraints by column: 1 if predictions may only rise with it, -1 if they may only fall,
        and 0 for none.
    verbose : int, default 0
        From 1, show progress.
    """


@parameters
class AutoClassifier(Classifier, Sets, Auto):
    """A blend of a random forest, extra trees and boosters for classification, as one sum of trees.

    It takes the parameters of `AutoRegressor`, with `class_weight` in place of `target_transform`.
    """
