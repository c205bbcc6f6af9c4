"""A bar chart of importances."""

from typing import Any

from matplotlib.axes import Axes

from weald import explain
from weald.explain.arguments import require_count
from weald.plot import style
from weald.plot.inputs import result_of


def importance(source: Any, X: Any = None, y: Any = None, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The most important columns as bars, each with its standard deviation.

    Parameters
    ----------
    source : result or estimator
        The result of `explain.importance`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    top : int, default 20
        The number of columns to draw.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    require_count(top, "top")
    result = result_of(explain.Importance, explain.importance, source, X, y)
    table = result.table.head(top)
    ax = style.rows_axes(ax, table.index)
    spread = table["spread"].fillna(0) if "spread" in table else None
    whiskers = {"ecolor": style.INK, "elinewidth": 1}
    ax.barh(range(len(table)), table["importance"], 0.68, xerr=spread, color=style.BLUE, error_kw=whiskers)
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    part = f" (top {top} of {len(result.table):,})" if len(result.table) > top else ""
    return style.label(ax, result.title() + part, result.measure)
