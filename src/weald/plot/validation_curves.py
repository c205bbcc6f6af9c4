"""Validation curves: a score against the number of trees, or against any parameter."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import clone

from weald.errors import InputError, suggestion
from weald.plot import style
from weald.plot.inputs import metric_name, result_of, rows_of
from weald.table.frames import as_table
from weald.validation.arrays import features_for, is_weald_model
from weald.validation.evaluate import evaluate, require_estimator
from weald.validation.evaluation import Evaluation
from weald.validation.splitting import is_name, split


def score_by_trees(
    source: Any, X: Any = None, y: Any = None, *, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """The score of the first tree, the first two, and so on.

    Parameters
    ----------
    source : result or estimator
        The result of `evaluate(..., by_trees=True)`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    metric : str, optional
        The name of a score of `evaluate`. The default is R² or accuracy.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    if hasattr(source, "predict"):
        source = evaluate(source, X, y, by_trees=True)
    evaluation = result_of(Evaluation, evaluate, source)
    if (table := evaluation.by_trees) is None:
        raise InputError("This evaluation has no scores by trees. Make it with evaluate(..., by_trees=True).")
    metric, ax = _choose(metric, table.columns), style.axes(ax)
    ax.plot(
        table.index, table[metric], color=style.BLUE, linewidth=1.8, marker="o" if len(table) < 20 else ""
    )
    style.plain_numbers(ax.xaxis, whole=True)
    style.plain_numbers(ax.yaxis)
    return style.label(ax, f"Score by trees, on {rows_of(evaluation)}", "trees", metric_name(metric))


def score_by_parameter(
    model: Any,
    parameter: str,
    values: Iterable[Any],
    X: Any,
    y: Any,
    *,
    valid: Any = None,
    y_valid: Any = None,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Fits a copy of `model` for each value of a parameter, and draws its training and held-out scores.

    Parameters
    ----------
    model : estimator
        Any scikit-learn regressor or classifier. It is not changed.
    parameter : str
        The name of the parameter.
    values : list
        The values to try.
    X : table
        The training rows.
    y : str or array
        The target: a column's name or one value per row.
    valid : table, optional
        The rows to score on. Without it, rows are held out as by `weald.split`, with the model's `time` and
        `group`.
    y_valid : array, optional
        The target of `valid`, if `y` is not a name.
    metric : str, optional
        The name of a score of `evaluate`. The default is R² or accuracy.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    require_estimator(model)
    values, known = list(values), model.get_params()
    if parameter not in known:
        raise InputError(f"The model has no parameter {parameter!r}. {suggestion(parameter, known)}")
    if not values:
        raise InputError(f"Give at least one value of {parameter!r} to try.")
    if valid is None:
        named = [role for role in ("time", "group") if is_weald_model(model) and known[role] is not None]
        roles: dict[str, Any] = {role: as_table(X).column(known[role]) for role in named}
        X, valid = split(X, **roles)
        if not is_name(y):  # The same seed and roles choose the same rows.
            y, y_valid = (part[:, 0] for part in split(np.asarray(y).reshape(-1, 1), **roles))
    if y_valid is None and not is_name(y):
        raise InputError("Pass the targets of `valid` as `y_valid`, or give `y` as a column's name.")

    scores, table = [], as_table(X)
    features = features_for(model, X, table, y)
    targets = np.asarray(table.column(y)) if is_name(y) and not is_weald_model(model) else y
    for value in values:
        fitted = clone(model).set_params(**{parameter: value}).fit(features, targets)
        held_out = evaluate(fitted, valid, y if y_valid is None else y_valid, rows="held-out")
        metric = _choose(metric, held_out.scores)
        scores.append(
            [
                evaluate(fitted, X, y, rows="train")[metric],
                *held_out.table.loc[metric, ["score", "low", "high"]],
            ]
        )
    train, held, low, high = np.array(scores).T

    ax, numeric = style.axes(ax), all(isinstance(one, Real) and not isinstance(one, bool) for one in values)
    places = np.array(values, float) if numeric else np.arange(len(values))
    order = np.argsort(places)
    handles = [
        *ax.plot(places[order], train[order], "s--", color=style.ORANGE, linewidth=1.4, markersize=4),
        *ax.plot(places[order], held[order], "o-", color=style.BLUE, linewidth=1.8, markersize=5),
    ]
    ax.fill_between(places[order], low[order], high[order], color=style.BLUE, alpha=0.12, linewidth=0)
    ax.set_xscale("log" if places.min() > 0 and places.max() > 40 * places.min() else "linear")
    style.plain_numbers(ax.xaxis, whole=bool((places % 1 == 0).all()))
    style.plain_numbers(ax.yaxis)
    if not numeric:
        ax.set_xticks(places, [style.text(value, 14) for value in values])
    style.legend(ax, handles, ["training rows", f"{held_out.rows} rows, with interval"])
    return style.label(ax, f"Score by {parameter}", parameter, metric_name(str(metric)))


def _choose(metric: str | None, known: Iterable[str]) -> str:
    known = list(known)
    if metric is None:
        return next(name for name in ("r2_log", "r2", "accuracy") if name in known)
    if metric not in known:
        raise InputError(f"There is no score {metric!r} here. {suggestion(metric, known)}")
    return metric
