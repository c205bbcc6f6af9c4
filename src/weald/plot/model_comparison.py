"""The scores of the models in a comparison."""

from matplotlib.axes import Axes

from weald.errors import InputError
from weald.plot import style
from weald.plot.inputs import metric_name
from weald.validation.comparison import Comparison


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each model's score and interval. The best is in orange.

    Parameters
    ----------
    result : Comparison
        The result of `weald.compare`.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    if not isinstance(result, Comparison):
        raise InputError(f"This picture takes the result of compare(), but got a {type(result).__name__}.")
    table = result.table
    ax, places = style.rows_axes(ax, table.index), range(len(table))
    colours = [style.ORANGE if name == result.best else style.BLUE for name in table.index]
    ax.hlines(places, table["low"], table["high"], colors=colours, linewidth=1.4)
    ax.scatter(table[result.metric], places, color=colours, zorder=3)
    return style.label(ax, result.title(), f"{metric_name(result.metric)}, with its 95% interval")
