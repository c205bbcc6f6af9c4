"""Many rows' SHAP values at once."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from weald.explain.subject import has_order, require_count, rows_phrase, sample_rows
from weald.plot import style
from weald.plot.inputs import shap_of_rows
from weald.validation.arrays import is_ours

_FEWEST_DOTS, _MOST_DOTS = 256, 2_000
_MOST_VISITS = 2_000_000_000  # Rows times nodes: about a second.
_BINS = 90


def beeswarm(
    source: Any, X: Any = None, *, output: Any = None, top: int = 15, ax: Axes | None = None
) -> Axes:
    """A dot for each row and column, coloured by the row's value. `output` is by default the commonest class.

    Levels have no order to colour by, so the two at the extremes are named instead. Given a model, it explains
    a sample of 256 to 2,000 rows, the fewer the larger the model.
    """
    require_count(top, "top")
    n_nodes = source._model.ensemble.n_nodes if is_ours(source) else 1
    most = np.clip(_MOST_VISITS // n_nodes, _FEWEST_DOTS, _MOST_DOTS)
    result, rows, n_rows = shap_of_rows(source, X, lambda n_rows: sample_rows(n_rows, most, 0))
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
        ax.scatter(x, place + _heaped(np.digitize(x, edges)), color=shades(ranks), **look)
        if not has_order(cells):
            _name_extremes(ax, place, pd.Series(x).groupby(cells.to_numpy()).mean(), np.ptp(edges))
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0.9)
    bar = style.colour_bar(ax, ScalarMappable(cmap=style.LOW_TO_HIGH), "value (grey: a level or a gap)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    title = f"SHAP values of {rows_phrase(len(rows), n_rows)}"
    return style.label(ax, title, f"contribution to {result.scales[at]}")


def _heaped(bins: np.ndarray) -> np.ndarray:
    """Offsets that stack the dots of each bin about the row's line."""
    turn = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    offsets = (turn + 1) // 2 * (-1.0) ** turn
    return 0.3 * offsets / max(4, np.abs(offsets).max())


def _name_extremes(ax: Axes, place: int, means: pd.Series, span: float) -> None:
    if len(means) < 2 or np.ptp(means) < 0.08 * span:
        return
    close = np.ptp(means) < 0.4 * span
    for level, side in ((means.idxmin(), "right"), (means.idxmax(), "left")):
        look: style.Look = {
            "ha": side if close else "center",
            "va": "center",
            "size": style.SMALL - 2,
            "color": style.INK,
        }
        ax.text(means[level], place - 0.42, style.text(level, 16), **look)
