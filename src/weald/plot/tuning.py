"""A score against the number of trees, any parameter, or the kind of model."""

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
from weald.validation.arrays import features_for, is_ours
from weald.validation.comparison import Comparison
from weald.validation.evaluate import evaluate, require_estimator
from weald.validation.evaluation import Evaluation
from weald.validation.splitting import is_name, split


def score_by_trees(
    source: Any, X: Any = None, y: Any = None, *, metric: str | None = None, ax: Axes | None = None
) -> Axes:
    """The score of the first tree, the first two, and so on: R² or accuracy, unless `metric` names another.

    Takes a model and a table, or the result of `evaluate(..., by_trees=True)`.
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
    """Fits a copy of `model` on `X` for each value, and draws its scores on those rows and on `valid`.

    Without `valid`, rows are held out as `weald.split` would, by the model's `time` and `group`.
    """
    require_estimator(model)
    values, known = list(values), model.get_params()
    if parameter not in known:
        raise InputError(f"The model has no parameter {parameter!r}. {suggestion(parameter, known)}")
    if not values:
        raise InputError(f"Give at least one value of {parameter!r} to try.")
    if valid is None:
        named = [role for role in ("time", "group") if is_ours(model) and known[role] is not None]
        roles: dict[str, Any] = {role: as_table(X).column(known[role]) for role in named}
        X, valid = split(X, **roles)
        if not is_name(y):  # The same seed and roles choose the same rows.
            y, y_valid = (part[:, 0] for part in split(np.asarray(y).reshape(-1, 1), **roles))
    if y_valid is None and not is_name(y):
        raise InputError("Pass the targets of `valid` as `y_valid`, or give `y` as a column's name.")

    scores, table = [], as_table(X)
    features = features_for(model, X, table, y)
    targets = np.asarray(table.column(y)) if is_name(y) and not is_ours(model) else y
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


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each model's score and interval, from `weald.compare`. The best is in orange."""
    if not isinstance(result, Comparison):
        raise InputError(f"This picture takes the result of compare(), but got a {type(result).__name__}.")
    table = result.table
    ax, places = style.rows_axes(ax, table.index), range(len(table))
    colours = [style.ORANGE if name == result.best else style.BLUE for name in table.index]
    ax.hlines(places, table["low"], table["high"], colors=colours, linewidth=1.4)
    ax.scatter(table[result.metric], places, color=colours, zorder=3)
    return style.label(ax, result.title(), f"{metric_name(result.metric)}, with its 95% interval")


def _choose(metric: str | None, known: Iterable[str]) -> str:
    known = list(known)
    if metric is None:
        return next(name for name in ("r2_log", "r2", "accuracy") if name in known)
    if metric not in known:
        raise InputError(f"There is no score {metric!r} here. {suggestion(metric, known)}")
    return metric
