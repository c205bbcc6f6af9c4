"""Random forests and extra trees."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from weald.cart.bags import Bags, rows_drawn
from weald.cart.splitters.choice import Splitter
from weald.dataset.dataset import Dataset, Roles
from weald.dataset.params import AUTO, count_features, is_auto
from weald.errors import InputError
from weald.estimators import parameters as allowed
from weald.estimators.base import Classifier, Estimator, Regressor, Staged, StagedClassifier, parameters
from weald.estimators.parameters import RULES, Rules
from weald.estimators.trees import (
    FOR_CLASSES,
    FOR_NUMBERS,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    Grown,
)
from weald.estimators.uncertain import Intervals, Sets
from weald.forest.fit import fit_forest
from weald.forest.out_of_bag_scores import OutOfBagRows, bags_of_model, out_of_bag_rows
from weald.forest.params import ForestParams, SharedForestParams
from weald.forest.warm_start import choices, continued, extend_forest
from weald.model.model import Model
from weald.table.schema import Schema

_FOREST_RULES: Rules = RULES | {
    **{name: (*RULES[name], allowed.AUTO) for name in ("n_estimators", "max_features", "min_samples_leaf")},
    "splitter": (allowed.one_of("sampled", "best", "random"),),
    "bootstrap": (allowed.FLAG, allowed.AUTO),
    "max_samples": (allowed.whole(1), allowed.number(0, above=True, share=True), allowed.NONE, allowed.AUTO),
    "oob_score": (allowed.FLAG, allowed.Allowed("a function", callable), allowed.AUTO),
    "refine": (allowed.FLAG,),
    "voting": (allowed.one_of("soft", "hard"),),
    "class_weight": (allowed.one_of("balanced_subsample"), *RULES["class_weight"]),
}
_CHOSEN = ("n_estimators_", "max_features_", "min_samples_leaf_", "max_samples_", "choices_")


@parameters
class Forest(SharedForestParams, Staged, Grown):
    _member_kind: ClassVar[type[Estimator]]
    _saved_attributes = (*Estimator._saved_attributes, *_CHOSEN, "oob_score_", "oob_errors_")

    oob_score: Any = AUTO
    warm_start: bool = False

    def _roles(self) -> Roles:
        roles = super()._roles()
        return replace(roles, class_weight=None) if self._balances_bags else roles

    @property
    def _balances_bags(self) -> bool:
        chosen = getattr(self, "class_weight", None)
        return isinstance(chosen, str) and chosen == "balanced_subsample"

    @property
    def _asks_for_score(self) -> bool:
        return not is_auto(self.oob_score) and bool(self.oob_score)

    def _forest_params(self) -> ForestParams:
        return self._settings(ForestParams, balance_bags=self._balances_bags)

    def _kept_schema(self) -> Schema | None:
        continues = self.warm_start and self.__sklearn_is_fitted__()
        return self.model_.schema if continues else None

    def _learn(self, dataset: Dataset) -> dict[str, Any]:
        settings, score = self._forest_params(), self._asks_for_score
        if score and not settings.bootstrap and settings.max_samples in (None, AUTO):
            raise InputError("Out of bag estimation only available if bootstrap=True, or with max_samples.")
        if self._kept_schema() is None:
            forest = fit_forest(dataset, settings, self._seed(), self._n_threads, score=score)
        else:
            params = self._params_to_continue(settings)
            forest = extend_forest(self._model, params, dataset, self._seed(), self._n_threads, score=score)

        model, bags, grown = forest.model, forest.bags, forest.dataset
        fitted = self._chosen(model, forest.params, bags) | {"_bags_": bags, "_groups_": grown.groups}
        if forest.out_of_bag is not None:
            seen = OutOfBagRows(model, bags, grown.features, grown.targets, grown.weights)
            fitted |= self._out_of_bag_attributes(seen, forest.out_of_bag)
        elif score:
            warnings.warn("No row is known to be out of bag, so there is no out-of-bag score.", stacklevel=4)
            fitted["oob_score_"] = np.nan
        return fitted

    @staticmethod
    def _chosen(model: Model, params: ForestParams, bags: Bags) -> dict[str, Any]:
        return {
            "model_": model,
            "n_estimators_": model.ensemble.n_members,
            "max_features_": count_features(params.max_features, len(model.schema.features)),
            "min_samples_leaf_": params.min_samples_leaf,
            "max_samples_": round(bags.n_draws * bags.n_rows / bags.n_units),
            "choices_": choices(params, model),
        }

    def _params_to_continue(self, asked: ForestParams) -> ForestParams:
        wanted = self.n_estimators_ if is_auto(asked.n_estimators) else asked.n_estimators
        if wanted < self.n_estimators_:
            raise InputError(
                f"n_estimators={wanted} must be larger or equal to len(estimators_)={self.n_estimators_} "
                "when warm_start==True."
            )
        if wanted == self.n_estimators_:
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=5)
        return continued(replace(asked, n_estimators=wanted), self.choices_, self.model_)

    def _out_of_bag_attributes(self, seen: OutOfBagRows, raw: np.ndarray) -> dict[str, Any]:
        actual, predicted = seen.actual(), seen.predicted(raw)
        fitted: dict[str, Any] = {"_out_of_bag_": (actual, predicted)}
        if self.oob_score is not False:
            fitted["oob_decision_function_" if seen.model.link.classes_per_target else "oob_prediction_"] = (
                predicted
            )
            fitted["oob_score_"] = seen.score(raw, self.oob_score if callable(self.oob_score) else None)
        if self._asks_for_score:
            fitted["oob_errors_"] = seen.member_errors(self._n_threads)
            if n_unscored := int(np.isnan(raw[:, 0]).sum()):
                warnings.warn(
                    f"Some inputs do not have OOB scores: {n_unscored:,} rows are in every bag, so they are NaN "
                    "and left out of the score. More trees would score them.",
                    stacklevel=5,
                )
        return fitted

    def out_of_bag(self, X: Any = None, y: Any = None) -> tuple[np.ndarray, Any]:
        """The training rows' targets, and their out-of-bag predictions or probabilities.

        A row that is in every bag, or has no weight, has NaN. After `load`, or if the fit made no such
        predictions, pass the training table as `X`, and `y` unless the target is a column of it.
        """
        if X is None:
            if not hasattr(self, "_out_of_bag_"):
                self._model  # noqa: B018
                raise InputError("The model holds no out-of-bag predictions. Pass its training table.")
            return self._out_of_bag_
        seen = out_of_bag_rows(self._model, X, self._actual(X, y)[0], self._n_threads)
        return seen.actual(), seen.predicted(seen.raw(self._n_threads))

    @cached_property
    def estimators_(self) -> list[Any]:
        """The members, as read-only tree estimators that share the forest's arrays."""
        members = [
            self._member(self._member_kind, number) for number in range(self._model.ensemble.n_members)
        ]
        for number, member in enumerate(members):
            member.max_features, member.min_samples_leaf = self.max_features_, self.min_samples_leaf_
            if hasattr(self, "oob_errors_"):
                member.oob_error_ = float(self.oob_errors_[number])
        return members

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The row positions in each member's bag."""
        model = self._model
        if not hasattr(self, "_bags_") and model.origin.group is not None:
            raise AttributeError(
                "A model file does not hold the rows' groups, so their bags cannot be drawn again."
            )
        bags, kept = getattr(self, "_bags_", None) or bags_of_model(model, None), model.origin.kept_rows()
        drawn = [rows_drawn(bags, seed) for seed in model.bagging.seeds]  # type: ignore[union-attr]
        return drawn if kept is None else [kept[rows] for rows in drawn]

    def predict_trees(self, X: Any) -> np.ndarray:
        """Each member's prediction, of shape (n, n_estimators). For classes, a last axis holds probabilities."""
        model = self._model
        raw = model.ensemble.raw_by_member(model.encode(X, self.n_jobs), self._n_threads)
        return (
            model.link.plain(raw)
            if model.link.classes_per_target
            else replace(model, link=model.link.plain).answers(raw)
        )

    def __len__(self) -> int:
        return self._model.ensemble.n_members

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, number: int) -> Any:
        return self.estimators_[number]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


@parameters
class ForestRegressor(Regressor, Intervals, Forest):
    _rules: ClassVar[Rules] = _FOREST_RULES | FOR_NUMBERS
    _member_kind = DecisionTreeRegressor


@parameters
class ForestClassifier(Classifier, Sets, StagedClassifier, Forest):
    _rules: ClassVar[Rules] = _FOREST_RULES | FOR_CLASSES
    _member_kind = DecisionTreeClassifier

    criterion: str = "gini"
    voting: str = "soft"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class _RandomThresholds(Forest):
    def _forest_params(self) -> ForestParams:
        """Random thresholds make the trees differ, so they get every row unless something needs rows left out."""
        settings = super()._forest_params()
        every_row = (
            is_auto(self.bootstrap)
            and is_auto(self.max_samples)
            and not (self.refine or self._asks_for_score)
        )
        return replace(settings, bootstrap=False) if every_row else settings


@parameters
class RandomForestRegressor(ForestRegressor):
    """A random forest for regression on a raw table.

    A hyperparameter left at "auto" is tuned while fitting. It also takes the tree parameters of
    `DecisionTreeRegressor`, such as `max_depth`, and those of `weald.estimators.base.Estimator`, such as `time`.

    Parameters
    ----------
    n_estimators : int, default "auto"
        The number of members. A member is a tree and, in a refined regressor, its residual tree.
    max_features : int, float, "sqrt", "log2" or None, default "auto"
        How many features a split tries: a count, a share, that function of their number, or all.
    min_samples_leaf : int or float, default "auto"
        The fewest rows in a leaf, as a count or a share.
    bootstrap : bool, default "auto"
        Whether a tree's rows are drawn with replacement. By default they are only if `max_samples` is set.
        False without `max_samples` gives every tree every row.
    max_samples : int, float or None, default "auto"
        Rows per tree: a count, a share, or with None as many as the table has.
    splitter : {"sampled", "best", "random"}, default "sampled"
        The thresholds that a split tries in each feature: some, scored on a sample of a large node's rows;
        all, scored on every row; or one at random.
    refine : bool, default True
        Add target encoding, residual trees and temperature scaling, each where it helps. False gives the plain
        mean of the trees.
    oob_score : bool or callable, default "auto"
        Whether to score the training rows out of bag, which by default a refined forest does. A function
        of the targets and the predictions replaces R² or accuracy.
    warm_start : bool, default False
        Keep the earlier fit's members, and add more up to `n_estimators`.
    verbose : int, default 0
        From 1, show progress.

    Attributes
    ----------
    n_estimators_, max_features_, min_samples_leaf_, max_samples_ : int
        The hyperparameters that were used.
    choices_ : dict
        Everything that tuning chose:

        - `n_estimators`, `max_features`, `min_samples_leaf`, `bootstrap`, `max_samples`: the hyperparameters.
        - `scored_columns`: the columns with target encoding.
        - `correction_weight`, `correction_leaf`: the residual trees' weight and `min_samples_leaf`, or 0 and
          None without them.
        - `probability_power`: the exponent of temperature scaling, or 1 without it.
        - `isolates_outliers`: whether outliers of the target have trees of their own.
        - `forced_splits`: the splits that start every tree, as (feature, threshold, whether missing values
          go right).
        - `features_left_out`, `follows_trend`: with `time`, the features that were dropped because they only
          count time, and whether a linear trend was fitted.
    oob_score_ : float
        The out-of-bag R², or accuracy for classes.
    oob_prediction_ : ndarray
        The out-of-bag predictions. A row that is in every bag has NaN.
    oob_errors_ : ndarray
        With `oob_score=True`, each member's error on its out-of-bag rows.

    Examples
    --------
    >>> train, valid = weald.split(weald.sample_table(), time="sold")
    >>> forest = weald.RandomForestRegressor(time="sold", target_transform="log").fit(train, "price")
    >>> prices = forest.predict(valid)
    """


@parameters
class RandomForestClassifier(ForestClassifier):
    """A random forest for classification on a raw table.

    It has the parameters and attributes of `RandomForestRegressor`, except `target_transform`.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default "gini"
        The impurity that splits minimise.
    voting : {"soft", "hard"}, default "soft"
        Average the trees' probabilities, or give each tree one vote.
    class_weight : "balanced", "balanced_subsample" or dict, optional
        A factor on the weight of each class's rows. "balanced_subsample" balances each tree's own rows.

    Attributes
    ----------
    oob_decision_function_ : ndarray
        The out-of-bag probabilities, in place of `oob_prediction_`.
    """


@parameters
class ExtraTreesRegressor(ForestRegressor, _RandomThresholds):
    """Extremely randomized trees for regression: a split tries one random threshold per feature.

    It has the parameters and attributes of `RandomForestRegressor`, with `splitter="random"`.
    """

    splitter: Splitter = "random"


@parameters
class ExtraTreesClassifier(ForestClassifier, _RandomThresholds):
    """Extremely randomized trees for classification: a split tries one random threshold per feature.

    It has the parameters and attributes of `RandomForestClassifier`, with `splitter="random"`.
    """

    splitter: Splitter = "random"
