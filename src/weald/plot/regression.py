"""A regressor's predictions against the actual values, and its residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from weald.errors import InputError
from weald.explain.labels import shown_value
from weald.plot import style
from weald.plot.inputs import regression_evaluation, rows_of
from weald.validation.evaluation import Evaluation

_MOST_DOTS = 5_000
_SQUARE = (4.8, 4.4)
_DENSITY = LinearSegmentedColormap.from_list("weald density", style.BLUES(np.linspace(0.15, 1, 8)))


def predicted_vs_actual(source: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Predictions against actual values. Perfect predictions lie on the line.

    Parameters
    ----------
    source : result or estimator
        The result of `evaluate`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    evaluation, ax = regression_evaluation(source, X, y), style.axes(ax, _SQUARE)
    scale = "log" if _uses_log_scale(evaluation) else "linear"
    _scatter_or_hexbin(ax, evaluation.actual, evaluation.predicted, scale, scale)
    limits = min(*ax.get_xlim(), *ax.get_ylim()), max(*ax.get_xlim(), *ax.get_ylim())
    ax.plot(limits, limits, color=style.INK, linewidth=1)
    ax.set(xlim=limits, ylim=limits)
    style.plain_numbers(ax.xaxis, ax.yaxis)
    scores = f"R² {evaluation['r2']:.3f}\nRMSE {shown_value(evaluation['rmse'])}"
    ax.text(0.04, 0.96, scores, transform=ax.transAxes, va="top", size=style.SMALL, color=style.INK)
    return style.label(ax, f"Predictions on {rows_of(evaluation)}", "actual", "predicted")


def residuals(source: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Residuals against predictions, with their running median. For a log target they are ratios.

    Parameters
    ----------
    source : result or estimator
        The result of `evaluate`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    evaluation, ax = regression_evaluation(source, X, y), style.axes(ax, _SQUARE)
    actual, predicted, on_logs = evaluation.actual, evaluation.predicted, _uses_log_scale(evaluation)
    errors, scale = (actual / predicted, "log") if on_logs else (actual - predicted, "linear")
    _scatter_or_hexbin(ax, predicted, errors, scale, scale)
    ax.axhline(float(on_logs), color=style.INK, linewidth=1)
    if (n_bins := min(20, len(actual) // 150)) > 2:
        bins = np.array_split(np.argsort(predicted), n_bins)
        medians = [[np.median(values[rows]) for rows in bins] for values in (predicted, errors)]
        style.legend(
            ax, ax.plot(*medians, color=style.ORANGE, linewidth=1.8), ["median"], place="upper right"
        )
    style.plain_numbers(ax.xaxis, ax.yaxis)
    if on_logs and max(errors.max(), 1 / errors.min()) < 4:
        low, high = ax.get_ylim()
        steps = (
            (0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.25)
            if high < 1.5 * low
            else (0.33, 0.5, 0.67, 0.8, 1, 1.25, 1.5, 2, 3)
        )
        ax.set_yticks([step for step in steps if low <= step <= high])
    name = "actual / predicted" if on_logs else "actual \N{MINUS SIGN} predicted"
    return style.label(ax, f"Residuals on {rows_of(evaluation)}", "predicted", name)


def diagnostics(source: Any, X: Any = None, y: Any = None, *, ax: Any = None) -> np.ndarray:
    """`predicted_vs_actual` beside `residuals`. It returns the pair of axes.

    Parameters
    ----------
    source : result or estimator
        The result of `evaluate`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    ax : Axes or pair of Axes, optional
        A single one is divided in two. By default a new figure is made.
    """
    evaluation = regression_evaluation(source, X, y)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(1, 2, figsize=(2 * _SQUARE[0], _SQUARE[1]), layout="constrained")[1]
    elif isinstance(ax, Axes) and (place := ax.get_subplotspec()):
        whole, ax = ax, place.subgridspec(1, 2).subplots()
        whole.remove()
    if np.size(ax) != 2:
        raise InputError("This figure has two pictures. Pass a pair of axes, as from pyplot.subplots(1, 2).")
    left, right = np.ravel(ax)
    return np.array([predicted_vs_actual(evaluation, ax=left), residuals(evaluation, ax=right)])


def _uses_log_scale(evaluation: Evaluation) -> bool:
    return bool(evaluation.transform and min(evaluation.actual.min(), evaluation.predicted.min()) > 0)


def _scatter_or_hexbin(ax: Axes, x: np.ndarray, y: np.ndarray, xscale: Any, yscale: Any) -> None:
    """Dots while they can be told apart, and then their density."""
    if len(x) <= _MOST_DOTS:
        ax.scatter(x, y, color=style.BLUE, **style.dots(len(x)))
        ax.set(xscale=xscale, yscale=yscale)
        return
    look = {"cmap": _DENSITY, "norm": LogNorm(), "linewidths": 0.1, "rasterized": True}
    ax.hexbin(x, y, gridsize=70, mincnt=1, xscale=xscale, yscale=yscale, **look)  # type: ignore[arg-type]
