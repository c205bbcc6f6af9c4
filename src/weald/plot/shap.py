"""SHAP values: a beeswarm of many rows, and a waterfall of one."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from weald.explain.arguments import require_count, require_position, rows_to_explain
from weald.explain.columns import has_order
from weald.explain.labels import rows_phrase, shown_value
from weald.plot import style
from weald.plot.inputs import shap_of_rows
from weald.validation.arrays import is_weald_model

_FEWEST_DOTS, _MOST_DOTS = 256, 2_000
_MOST_VISITS = 2_000_000_000  # Rows times nodes: about a second.
_BINS = 90


def beeswarm(
    source: Any, X: Any = None, *, output: Any = None, top: int = 15, ax: Axes | None = None
) -> Axes:
    """A dot for each row and column, placed by its SHAP value and coloured by the row's value.

    Categories have no order to colour by, so the two most extreme are named. Given a model, it explains a
    sample of 256 to 2,000 rows, with fewer for a larger model.

    Parameters
    ----------
    source : result or estimator
        The result of `explain.shap_values`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    output : class or target, optional
        The class or target to explain. By default it is the class that is predicted most often.
    top : int, default 15
        The number of columns to draw.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    require_count(top, "top")
    n_nodes = source._model.ensemble.n_nodes if is_weald_model(source) else 1
    most = np.clip(_MOST_VISITS // n_nodes, _FEWEST_DOTS, _MOST_DOTS)
    result, rows, n_rows = shap_of_rows(source, X, lambda n_rows: rows_to_explain(n_rows, most, 0))
    at = result.output_at(output)
    values = result.of_output(at)[0]
    columns = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:top]
    ax = style.rows_axes(ax, result.data.columns[columns], row_height=0.42)
    values = values[rows]
    edges = np.linspace(values[:, columns].min(), values[:, columns].max(), _BINS)
    shades = style.LOW_TO_HIGH.with_extremes(bad=style.MUTED)
    for place, column in enumerate(columns):
        cells, x = result.data.iloc[rows, column], values[:, column]
        ranks = (
            cells.rank(pct=True).to_numpy(float, na_value=np.nan)
            if has_order(cells)
            else np.full(len(x), np.nan)
        )
        ranks = (ranks - np.fmin.reduce(ranks)) / (np.fmax.reduce(ranks) - np.fmin.reduce(ranks) or 1)
        look: style.Look = style.dots(4 * len(x)) | {"alpha": 0.75}
        ax.scatter(x, place + _swarm_offsets(np.digitize(x, edges)), color=shades(ranks), **look)
        if not has_order(cells):
            _name_extremes(ax, place, pd.Series(x).groupby(cells.to_numpy()).mean(), np.ptp(edges))
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0.9)
    bar = style.colour_bar(ax, ScalarMappable(cmap=style.LOW_TO_HIGH), "value (grey: category or missing)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    title = f"SHAP values of {rows_phrase(len(rows), n_rows)}"
    return style.label(ax, title, f"contribution to {result.scales[at]}")


def _swarm_offsets(bins: np.ndarray) -> np.ndarray:
    """Offsets that stack the dots of each bin about the row's line."""
    turn = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    offsets = (turn + 1) // 2 * (-1.0) ** turn
    return 0.3 * offsets / max(4, np.abs(offsets).max())


def _name_extremes(ax: Axes, place: int, means: pd.Series, span: float) -> None:
    if len(means) < 2 or np.ptp(means) < 0.08 * span:
        return
    close = np.ptp(means) < 0.4 * span
    for category, side in ((means.idxmin(), "right"), (means.idxmax(), "left")):
        look: style.Look = {
            "ha": side if close else "center",
            "va": "center",
            "size": style.SMALL - 2,
            "color": style.INK,
        }
        ax.text(means[category], place - 0.42, style.text(category, 16), **look)


def waterfall(
    source: Any, X: Any = None, *, row: int = 0, output: Any = None, top: int = 10, ax: Axes | None = None
) -> Axes:
    """How each column moves one row's score from the average to its own value.

    Parameters
    ----------
    source : result or estimator
        The result of `explain.shap_values`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    row : int, default 0
        The position of the row.
    output : class or target, optional
        The class or target to explain. By default it is the row's predicted class.
    top : int, default 10
        The number of columns to name. The others are summed.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    require_count(top, "top")
    result, (row,), _ = shap_of_rows(source, X, lambda n_rows: [require_position(row, n_rows, "row")])
    at, reasons = result.output_at(output, row), result.reasons(row, output)
    n_named = len(reasons) if len(reasons) <= top + 1 else top
    names = [
        f"{style.shortened(name, 22)} = {style.shortened(value, 16)}" if value else name
        for name, value in reasons["value"][:n_named].items()
    ]
    steps = reasons["contribution"].to_numpy()
    if n_named < len(steps):
        names.append(f"{len(steps) - n_named:,} other columns")
        steps = np.append(steps[:n_named], steps[n_named:].sum())
    ends = result.of_output(at)[1] + np.cumsum([0, *steps])

    ax = style.rows_axes(ax, ["average", *names, "this row"], width=42)
    places = np.arange(1, len(steps) + 1)
    ax.use_sticky_edges = False
    ax.barh(places, steps, 0.62, left=ends[:-1], color=np.where(steps > 0, style.ORANGE, style.BLUE))
    ax.vlines(
        ends, np.arange(len(ends)), np.arange(len(ends)) + 1, color=style.GREY, linewidth=0.8, zorder=0.9
    )
    ax.plot(ends[[0, -1]], [0, len(ends)], "o", color=style.INK, markersize=5)
    notes = [shown_value(ends[0]), *map(_signed, steps), shown_value(ends[-1])]
    rightmost = [ends[0], *np.maximum(ends[:-1], ends[1:]), ends[-1]]
    for place, (note, x) in enumerate(zip(notes, rightmost, strict=True)):
        ax.annotate(
            note,
            (x, place),
            (6, 0),
            textcoords="offset points",
            va="center",
            size=style.SMALL,
            color=style.INK,
        )
    span = np.ptp(ends) or 1
    ax.set_xlim(ends.min() - 0.05 * span, ends.max() + 0.25 * span)
    predicted = ", ".join(map(shown_value, np.ravel(result.predictions[row])))
    return style.label(ax, f"Why row {result.data.index[row]} is predicted {predicted}", result.scales[at])


def _signed(number: float) -> str:
    shown = f"{number:+,.0f}" if 100 <= abs(number) < 1e15 else f"{number:+.2g}"
    return shown.replace("-", "\N{MINUS SIGN}")
