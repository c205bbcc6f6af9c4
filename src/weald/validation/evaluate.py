"""`evaluate`: a fitted model's scores, labelled as training, out-of-bag or held-out scores."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from weald.errors import InputError
from weald.model.row_sketch import NEARLY_ALL, training_share
from weald.table.frames import Table, as_table
from weald.table.keys import group_codes
from weald.validation import arrays, scores
from weald.validation.evaluation import Evaluation, RowKind
from weald.validation.splitting import column_of


def evaluate(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    rows: RowKind | None = None,
    threshold: float | None = None,
    positive: Any = None,
    group: Any = None,
    sample_weight: Any = None,
    confidence: float = 0.95,
    by_trees: bool = False,
) -> Evaluation:
    """A fitted model's scores on `X` or, without it, its out-of-bag scores.

    Parameters
    ----------
    model : estimator
        Any fitted scikit-learn regressor or classifier with one target.
    X : table, optional
        The rows to score.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    rows : {"train", "held-out", "out-of-bag"}, optional
        A weald model recognises its training rows, and labels the scores itself. For another model the label
        is "unchecked" unless this is given. "out-of-bag" scores a forest's training table out of bag, which
        is needed after `load`.
    threshold : float, optional
        The probability from which `positive` is predicted. By default the most probable class is predicted.
    positive : class, optional
        The class for precision, recall and the areas under curves. By default it is the last of two classes.
        With more classes, these scores are means over all.
    group : str or array, optional
        The intervals count each group as one observation. The default is the model's `group`.
    sample_weight : str or array, optional
        The rows' weights: a column's name or one value per row.
    confidence : float, default 0.95
        The confidence level of the intervals.
    by_trees : bool, default False
        Also score the first tree, the first two, and so on.
    """
    _require_usable(model, rows)
    fitted = model.model_ if arrays.is_weald_model(model) else None
    classes = np.asarray(model.classes_) if is_classifier(model) else None
    table = None if X is None else model._scored_table(X) if arrays.is_weald_model(model) else as_table(X)

    if table is None or rows == "out-of-bag":
        if by_trees:
            raise InputError("by_trees=True needs rows to predict: pass a validation table as `X`.")
        table, evaluation = _out_of_bag(model, X, y, table, classes)
    else:
        evaluation = _on_table(model, X, y, table, classes, rows)

    if group is None and fitted and (own := fitted.origin.group) is not None:
        group = _groups_of_bags(model) if X is None else own if table.find(own) is not None else None
    evaluation = replace(
        evaluation,
        positive=1 if classes is not None and len(classes) == 2 else None,
        weights=arrays.read_weights(table, sample_weight),
        groups=None if group is None else group_codes(*column_of(table, group, "group")),
        confidence=confidence,
    )
    if not fitted:
        constants = arrays.best_constants(
            evaluation.actual, evaluation.classes, evaluation.weights, evaluation.transform
        )
        evaluation = replace(evaluation, **constants)
    if evaluation.rows == "out-of-bag":
        evaluation = _without_unscored(evaluation)
    if by_trees:
        stages = _by_trees(model, arrays.features_for(model, X, table, y), evaluation)
        evaluation = replace(evaluation, by_trees=stages)
    return evaluation.at(threshold, positive)


def require_estimator(model: Any) -> None:
    is_estimator = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
    if not (is_estimator and (is_classifier(model) or is_regressor(model))):
        raise InputError(f"Expected a regressor or a classifier first, but got a {type(model).__name__}.")


def _require_usable(model: Any, rows: RowKind | None) -> None:
    require_estimator(model)
    check_is_fitted(model)
    if arrays.is_weald_model(model):
        arrays.require_one_target(
            len(model.model_.link.classes_per_target or model.model_.origin.baseline) == 1
        )
    arrays.require_one_target(getattr(model, "n_outputs_", 1) == 1)
    if rows not in (None, "train", "held-out", "out-of-bag"):
        raise InputError(f"`rows` must be 'train', 'held-out' or 'out-of-bag', not {rows!r}.")


def _on_table(
    model: Any, X: Any, y: Any, table: Table, classes: np.ndarray | None, claimed: RowKind | None
) -> Evaluation:
    table.require_cells()
    fitted = model.model_ if arrays.is_weald_model(model) else None
    if y is None and (not fitted or fitted.target is None):
        raise InputError(
            "The model does not know its target's name. Pass `y`: a column's name, or the values."
        )
    actual, classes = _actual(*column_of(table, fitted.target if fitted and y is None else y, "y"), classes)
    predicted, probabilities = arrays.predictions(model, arrays.features_for(model, X, table, y), classes)
    evaluation = Evaluation(claimed or "unchecked", actual, predicted, np.empty(0), classes, probabilities)
    if not fitted:
        remark = (
            "Whether this model was fitted on these rows is unknown: say rows='held-out' or rows='train'."
        )
        last = model[-1] if isinstance(model, Pipeline) else None
        transform = (
            last.model_.outcome.transform if last is not None and arrays.is_weald_model(last) else None
        )
        return replace(evaluation, transform=transform, remarks=() if claimed else (remark,))

    features, outcome = fitted.encode(table), fitted.outcome
    with np.errstate(divide="ignore", invalid="ignore"):  # Training hashed them after the same round trip.
        share = training_share(
            fitted.row_sketch, features, outcome.to_own_units(outcome.to_fitted_scale(actual))
        )
    if share >= NEARLY_ALL or claimed == "train" or fitted.training_rows(features) is not None:
        remark = "The model was fitted on these rows, so it will do worse on new ones."
        return _as_fitted(evaluation, fitted, "train", remark)
    if share:
        some = f"about {share:.0%}" if share >= 0.01 else "under 1%"
        remark = f"The model was fitted on {some} of these rows, so the scores are too good."
        return _as_fitted(evaluation, fitted, "partly train", remark)
    return _as_fitted(evaluation, fitted, "held-out")


def _out_of_bag(
    model: Any, X: Any, y: Any, table: Table | None, classes: np.ndarray | None
) -> tuple[Table, Evaluation]:
    if not hasattr(model, "out_of_bag"):
        raise InputError(
            f"{type(model).__name__} gives no out-of-bag rows here. Pass held-out rows as `X`, or use "
            "weald.cross_validate."
        )
    values, predicted = model.out_of_bag(X, y)
    target_table = arrays.as_column(values)
    actual, classes = _actual(target_table, "y", classes)
    if classes is None:
        evaluation = Evaluation("out-of-bag", actual, predicted, np.empty(0))
    else:
        evaluation = Evaluation(
            "out-of-bag", actual, predicted.argmax(axis=1), np.empty(0), classes, predicted
        )
    schema = model.model_.schema
    dates = [] if schema.is_identity else [column.name for column in schema.columns if column.kind == "date"]
    remarks = [
        f"An out-of-bag score does not test forecasts. For that, hold out the latest rows by {name!r}."
        for name in dates
    ]
    if table is None:
        table = Table(len(actual), [], named=True)
    return table, _as_fitted(evaluation, model.model_, "out-of-bag", *remarks[:1])


def _groups_of_bags(forest: Any) -> np.ndarray:
    """The training rows' groups. Rows that had no weight are never scored, so any group will do for them."""
    origin = forest.model_.origin
    groups, kept = np.zeros(origin.n_given, np.int64), origin.kept_rows()
    groups[slice(None) if kept is None else kept] = forest._groups_
    return groups


def _actual(table: Table, name: Any, classes: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    if classes is None:
        return arrays.read_numbers(table, name), None
    return arrays.read_classes(table, name, classes)


def _as_fitted(evaluation: Evaluation, fitted: Any, rows: RowKind, *remarks: str) -> Evaluation:
    """Adds the label of the rows, and the baselines that a weald model stored in training."""
    guess = np.asarray(fitted.baseline, np.float64)
    if evaluation.classes is None:
        # A model of format 1 remembers only its mean, so the others come from these rows.
        guess, origin = guess.reshape(()), fitted.origin
        constants: dict[str, Any] = {
            "median": np.asarray(origin.median),
            "log_mean": np.asarray(origin.fitted_mean),
        }
        if origin.median is None:
            constants = arrays.best_constants(evaluation.actual, None, None, fitted.transform)
        evaluation = replace(evaluation, **constants)
    elif n_new := len(evaluation.classes) - len(guess):
        guess = np.pad(guess, (0, n_new))
        remarks += (
            f"{n_new:,} of the classes here never occurred in training, so their rows count as errors.",
        )
    return replace(evaluation, rows=rows, guess=guess, transform=fitted.transform, remarks=remarks)


def _without_unscored(evaluation: Evaluation) -> Evaluation:
    shown = evaluation.predicted if evaluation.probabilities is None else evaluation.probabilities[:, 0]
    unscored = np.isnan(shown)
    if unscored.all():
        raise InputError("No row was out of any tree's bag. Grow more trees, or pass held-out rows as `X`.")
    if not unscored.any():
        return evaluation
    remark = f"{unscored.sum():,} rows were in every tree's bag, and are left out."
    return replace(evaluation.only(~unscored), remarks=(*evaluation.remarks, remark))


def _by_trees(model: Any, X: Any, evaluation: Evaluation) -> pd.DataFrame:
    """The scores that need no sort, so that a thousand stages stay cheap."""
    actual, classes = evaluation.actual, evaluation.classes
    weights = np.ones(len(actual)) if evaluation.weights is None else evaluation.weights
    stages = getattr(model, "staged_predict" if classes is None else "staged_predict_proba", None)
    if stages is None:
        raise InputError(f"{type(model).__name__} does not predict tree by tree, so leave out by_trees.")

    def score(stage: np.ndarray) -> dict[str, float]:
        if classes is None:
            found = scores.of_regression(actual, stage, weights, evaluation.transform)
            return {name: estimate.value for name, estimate in found}
        stage = np.pad(stage, [(0, 0), (0, len(classes) - stage.shape[1])])
        accuracy = {"accuracy": np.average(stage.argmax(axis=1) == actual, weights=weights)}
        return accuracy | {
            name: found.value for name, found in scores.of_probabilities(actual, stage, weights)
        }

    table = pd.DataFrame(map(score, stages(X)))
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="trees"))
