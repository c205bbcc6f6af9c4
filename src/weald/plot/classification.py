"""The confusion matrix, ROC curves and calibration curve of a classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import auc, roc_curve

from weald.errors import InputError
from weald.explain.labels import class_name
from weald.plot import style
from weald.plot.inputs import classification_evaluation, rows_of
from weald.validation.evaluation import Evaluation

MOST_CLASSES = 30
_MOST_ANNOTATED = 12
_MOST_CURVES = 5
_CURVE_POINTS = 1_000
_SQUARE = (4.8, 4.4)


def confusion(source: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The confusion matrix, shaded by the share of each actual class.

    Of more than 30 classes, those with the most errors are shown.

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
    evaluation = classification_evaluation(source, X, y)
    table = evaluation.confusion
    assert table is not None
    counts, n_classes = table.to_numpy(), len(table)
    shown = np.sort(np.argsort(counts.diagonal() - counts.sum(axis=1), kind="stable")[:MOST_CLASSES])
    shares = (counts / np.where(counts.any(axis=1), counts.sum(axis=1), 1)[:, None])[np.ix_(shown, shown)]
    names, crowded = style.texts(table.index[shown], 18), len(shown) > _MOST_ANNOTATED
    side = float(np.clip(3.4 + 0.25 * len(shown), 4.2, 6.4))
    ax = style.axes(ax, (side + 0.6, side), grid=None)
    ax.spines["bottom"].set_visible(False)
    # The root of a share keeps rare errors visible beside a full diagonal.
    shades = ax.imshow(shares, style.BLUES, norm=PowerNorm(0.5 if crowded else 1, 0, 1), aspect="auto")
    slanted: style.Look = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, **(slanted if max(map(len, names)) * len(names) > 55 else {}))
    ax.set_yticks(range(len(names)), names)
    ax.tick_params(labelcolor=style.INK, labelsize=style.SMALL - crowded)
    if crowded:
        bar = style.colour_bar(ax, shades, "share of the actual class")
        bar.set_ticks([0, 0.02, 0.1, 0.25, 0.5, 1], labels=["0", "2%", "10%", "25%", "50%", "100%"])
    for row, column in () if crowded else np.argwhere(counts):
        share, few = shares[row, column], len(shown) <= 5
        note = f"{counts[row, column]:,.0f}" + f"\n{share:.0%}" * few
        colour = "white" if share > 0.5 else style.INK
        ax.text(column, row, note, ha="center", va="center", size=style.NORMAL if few else 8, color=colour)
    part = f": {len(shown)} of {n_classes:,} classes" if len(shown) < n_classes else ""
    return style.label(ax, f"Confusion on {rows_of(evaluation)}{part}", "predicted", "actual")


def roc(source: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None) -> Axes:
    """The ROC curve of one class, or of each class against the rest.

    Of more than five curves, those with the smallest areas are named.

    Parameters
    ----------
    source : result or estimator
        The result of `evaluate`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    positive : class, optional
        The class to draw. By default it is the last of two classes. With more, all are drawn.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    evaluation = classification_evaluation(source, X, y, needs_probabilities=True).at(positive=positive)
    curves = []
    for name, is_class, probability in _one_vs_rest(evaluation):
        false, true, _ = roc_curve(is_class, probability, sample_weight=evaluation.weights)
        kept = np.unique(
            np.searchsorted(false + true, np.linspace(0, 2, _CURVE_POINTS)).clip(max=len(true) - 1)
        )
        curves.append((auc(false, true), name, false[kept], true[kept]))
    if len(curves) > _MOST_CURVES:
        curves.sort(key=lambda curve: curve[0])
    ax, handles = _unit_square(ax), []
    for number, (_, _, false, true) in enumerate(curves):
        if number < _MOST_CURVES:
            handles += ax.plot(false, true, color=style.colour_of(number), linewidth=1.8, zorder=3)
        else:
            ax.plot(false, true, color=style.GREY, linewidth=0.6)
    names = [f"{style.shortened(name, 20)}: area {area:.3f}" for area, name, *_ in curves[:_MOST_CURVES]]
    style.legend(ax, handles, names, place="lower right")
    return style.label(ax, f"ROC on {rows_of(evaluation)}", "false positive rate", "true positive rate")


def calibration(
    source: Any, X: Any = None, y: Any = None, *, positive: Any = None, ax: Axes | None = None
) -> Axes:
    """How often a class occurs, against its predicted probability, with 95% intervals.

    Parameters
    ----------
    source : result or estimator
        The result of `evaluate`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    positive : class, optional
        The class to draw. By default it is the last of two classes. With more, it is each row's most probable
        class.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    evaluation = classification_evaluation(source, X, y, needs_probabilities=True).at(positive=positive)
    assert evaluation.probabilities is not None
    if evaluation.positive is None:
        probability = evaluation.probabilities.max(axis=1)
        name, occurs = "the likeliest class", evaluation.probabilities.argmax(axis=1) == evaluation.actual
    else:
        name, occurs, probability = next(_one_vs_rest(evaluation))
        name = class_name(name)
    # These bins are halfway between quantile bins and bins of equal width, so both ends get detail.
    n_bins, steps = int(np.clip(len(occurs) // 40, 3, 10)), np.linspace(0, 1, 101)
    mass = (np.searchsorted(np.sort(probability), steps) / len(occurs) + steps) / 2
    bins = np.digitize(probability, np.interp(np.arange(1, n_bins) / n_bins, mass, steps))
    weights = np.ones(len(occurs)) if evaluation.weights is None else evaluation.weights
    sums = np.array([np.bincount(bins, weights * one) for one in (1, weights, probability, occurs)], float)
    sums = sums[:, sums[0] > 0]
    mean_weight, given, seen = sums[1:] / sums[0]
    n_rows = sums[0] / mean_weight  # As many rows of equal weight would be as precise.
    centre = (seen + 2 / n_rows) / (1 + 4 / n_rows)  # Agresti and Coull's interval.
    half = 1.96 * np.sqrt(centre * (1 - centre) / (n_rows + 4))

    ax = _unit_square(ax)
    ax.vlines(given, (centre - half).clip(0), (centre + half).clip(max=1), color=style.BLUE, alpha=0.35)
    ax.plot(given, seen, "o-", color=style.BLUE, linewidth=1.6, markersize=5)
    title = f"Calibration on {rows_of(evaluation)}"
    return style.label(ax, title, f"probability of {name}", "observed frequency")


def _one_vs_rest(evaluation: Evaluation) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    assert evaluation.classes is not None
    assert evaluation.probabilities is not None
    present = np.unique(evaluation.actual)
    if len(present) < 2 or evaluation.positive not in (None, *present):
        raise InputError("This picture needs rows of the class and rows of others. Use plot.confusion.")
    for at in present if evaluation.positive is None else [evaluation.positive]:
        yield evaluation.classes[at], evaluation.actual == at, evaluation.probabilities[:, at]


def _unit_square(ax: Axes | None) -> Axes:
    ax = style.axes(ax, _SQUARE)
    ax.plot([0, 1], [0, 1], color=style.GREY, linewidth=1, linestyle="--")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for side in (ax.xaxis, ax.yaxis):
        side.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax
