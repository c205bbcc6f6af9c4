"""Importances, and one row's reasons."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from weald import explain
from weald.explain.subject import require_count, require_position, shown_value
from weald.plot import style
from weald.plot.inputs import result_of, shap_of_rows


def importance(source: Any, X: Any = None, y: Any = None, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` columns of `explain.importance`, each with its spread."""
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


def waterfall(
    source: Any, X: Any = None, *, row: int = 0, output: Any = None, top: int = 10, ax: Axes | None = None
) -> Axes:
    """How one row's columns take its score from the average to its own. `output` is by default its class."""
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
