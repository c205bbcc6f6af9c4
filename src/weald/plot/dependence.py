"""Partial dependence: curves for numbers and dates, dots for categories, and a heatmap for two columns."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter

from weald import explain
from weald.explain.arguments import position_of, require_count, rows_to_explain
from weald.explain.columns import has_order
from weald.explain.labels import shown_value
from weald.plot import style
from weald.plot.inputs import result_of

_MOST_OUTPUTS = 5
_MOST_TICKS = 16


def partial_dependence(
    source: Any,
    X: Any = None,
    columns: Any = None,
    y: Any = None,
    *,
    output: Any = None,
    curves: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """The average prediction, some rows' own curves (ICE), and the target's observed means.

    The dot of an observed mean is larger where it has more rows.

    Parameters
    ----------
    source : result or estimator
        The result of `explain.partial_dependence`, or a fitted model.
    X : table, optional
        The rows, if `source` is a model.
    columns : str or list, optional
        One column or two, if `source` is a model.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    output : class or target, optional
        The class or target to draw. By default they are those that the column changes most.
    curves : int, default 40
        The number of rows whose own curves are drawn.
    ax : Axes, optional
        The axes to draw on. By default a new figure is made.
    """
    require_count(curves, "curves", 0)
    result = result_of(explain.PartialDependence, explain.partial_dependence, source, X, columns, y)
    averages = result.average.reshape(-1, len(result.outputs))
    chosen = np.sort(
        np.argsort(-np.ptp(averages, axis=0), kind="stable")[: _MOST_OUTPUTS if len(result.grid) == 1 else 1]
    )
    if output is not None:
        chosen = np.array([position_of(output, result.outputs, "There is no class or target")])
    measure = result.measures[chosen[0]] if len(chosen) == 1 else result.measure
    if len(result.grid) == 2:
        return _heatmap(result, averages[:, chosen[0]], measure, ax)

    points = result.grid[0]
    if points.dtype.kind in "iufM" and points.count() > 2:
        ax, turn = style.axes(ax), slice(None)
        places, joined, name = _place_on_axis(points, ax)
        style.label(ax, x=name, y=measure)
    else:
        order = (
            np.arange(len(points))
            if has_order(points)
            else np.argsort(-averages[:, chosen[0]], kind="stable")
        )
        ax = style.label(style.rows_axes(ax, map(shown_value, points.iloc[order]), width=24), x=measure)
        places, joined, turn = np.argsort(order).astype(float), np.empty(0, int), slice(None, None, -1)

    handles: list[Any] = []
    names = [result.outputs[at] for at in chosen]
    for number, at in enumerate(chosen):
        look: style.Look = {"color": style.colour_of(number), "zorder": 3}
        alone = np.setdiff1d(np.arange(len(points)), joined)
        (dots,) = ax.plot(*(places[alone], averages[alone, at])[turn], "o", markersize=6, **look)
        handles += (
            ax.plot(places[joined], averages[joined, at], linewidth=2.2, **look) if len(joined) else [dots]
        )
    if len(chosen) == 1:
        names = ["prediction, all else equal"]
        observed = result.observed.reshape(len(points), -1)[:, chosen[0]]
        if np.isfinite(observed).any():
            sizes = 8 + 34 * result.counts / result.counts.max()
            look = {"facecolors": "none", "edgecolors": style.ORANGE, "linewidths": 1.1, "zorder": 4}
            across, up = (places, observed)[turn]
            handles.append(ax.scatter(across, up, sizes, **look))
            names.append("raw average")
        if curves and len(joined):
            own = result.individual.reshape(-1, len(points), len(result.outputs))[:, joined, chosen[0]]
            handles.append(_draw_curves(ax, places[joined], own[rows_to_explain(len(own), curves, 0)]))
            names.append("single rows")
    if measure.startswith("probability"):
        (ax.xaxis if turn.step else ax.yaxis).set_major_formatter(
            FuncFormatter(lambda x, _: f"{100 * x:.4g}%")
        )
    style.legend(ax, handles, names, "beside" if len(chosen) > 1 else "best")
    ax.set_title(style.text(f"Partial dependence on {points.name}", 60), **style.TITLE)
    return ax


def _place_on_axis(points: pd.Series, ax: Axes) -> tuple[np.ndarray, np.ndarray, str]:
    """Each point's place, the points that a curve joins, and the axis's name. Missing is set apart."""
    is_date, name = points.dtype.kind == "M", str(points.name)
    places = np.array(dates.date2num(points.dt.tz_localize(None)) if is_date else points, float)
    joined = np.argsort(places, kind="stable")[: points.count()]
    style.plain_numbers(ax.xaxis, whole=bool((places[joined] == places[joined].round()).all()))
    style.plain_numbers(ax.yaxis)
    # Matplotlib's dates end with the years 1 and 9999, so an axis could have no margin there.
    if _is_bunched(places[joined]) or (is_date and not points.dt.year.dropna().between(1000, 3000).all()):
        places[joined], name = np.arange(len(joined)), f"{name} (not to scale)"
        ticks = np.unique(np.linspace(0, len(joined) - 1, 3 if is_date else 6).round().astype(int))
        ax.set_xticks(ticks, [shown_value(points.iloc[at]) for at in joined[ticks]])
    elif is_date:
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    low, high = places[joined[[0, -1]]]
    if points.hasnans:
        ax.set_xlim(low - 0.04 * (high - low), high)
        kept = [tick for tick in ax.get_xticks() if low - 0.04 * (high - low) <= tick <= high]
        names = ax.xaxis.get_major_formatter().format_ticks(kept)
        places[points.isna()] = apart = high + 0.2 * (high - low)
        ax.set_xticks([*kept, apart], [*names, "missing"])
        ax.set_xlim(right=apart + 0.08 * (high - low))
    return places, joined, name


def _is_bunched(ordered: np.ndarray) -> bool:
    """Whether a long tail, or a code such as the year 1000, would squeeze most points into a corner."""
    if not np.isfinite(ordered).all():
        return True
    most = 2 * len(ordered) // 3
    return len(ordered) > 5 and (ordered[most:] - ordered[:-most]).min() < np.ptp(ordered) / 5


def _draw_curves(ax: Axes, x: np.ndarray, curves: np.ndarray) -> LineCollection:
    """The axis leaves out the most extreme curves, which would make the average look flat."""
    lines = LineCollection(
        [np.column_stack([x, y]) for y in curves], color=style.GREY, linewidth=0.6, alpha=0.5
    )
    ax.add_collection(lines, autolim=False)
    ax.update_datalim([(x[0], height) for height in np.quantile(curves, [0.05, 0.95])])
    ax.autoscale_view()
    return lines


def _heatmap(result: explain.PartialDependence, averages: np.ndarray, measure: str, ax: Axes | None) -> Axes:
    ax, (across, up) = style.axes(ax, (style.WIDTH, 4.8), grid=None), result.grid
    shades = ax.imshow(averages.reshape(len(across), len(up)).T, style.BLUES, origin="lower", aspect="auto")
    _tick_points(ax.xaxis, across, rotation=45, ha="right", rotation_mode="anchor")
    _tick_points(ax.yaxis, up)
    style.plain_numbers(style.colour_bar(ax, shades, measure).ax.yaxis)
    return style.label(ax, "Partial dependence on two columns", across.name, up.name)


def _tick_points(side: Axis, points: pd.Series, **look: Any) -> None:
    step = -(-len(points) // _MOST_TICKS) if points.dtype.kind in "iufM" else 1
    places = range(len(points) - 1, -1, -step)
    side.set_ticks(places, style.texts((shown_value(points.iloc[at]) for at in places), 18), **look)
