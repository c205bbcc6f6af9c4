"""The report's section on importance and partial dependence."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from weald import explain, plot
from weald.explain.arguments import rows_to_explain
from weald.explain.column_redundancy import redundancy_of
from weald.explain.columns import typed_column
from weald.explain.labels import output_names, raw_scale, rows_phrase
from weald.reporting.context import ReportContext
from weald.reporting.formatting import amount, precise_percent, quoted
from weald.reporting.pictures import WIDTH, Picture, picture
from weald.table.frames import Name

_MOST_BARS = 12
_MOST_PICTURES = 6
_MOST_CATEGORIES = 10
_MOST_COMPARED = 50
_LEAST_COVERED = 0.1  # The share of rows that the categories in a picture must hold.
_WORTH_A_PICTURE = 0.02  # Of the greatest importance.


class Bar(NamedTuple):
    name: Name
    width: float
    figure: str


class Words(NamedTuple):
    column: Name
    output: str
    raising: list[str]
    lowering: list[str]


class Explanations(NamedTuple):
    summary: str
    bars: list[Bar]
    method: str
    redundant: list[str]
    pictures: list[Picture]
    picture_method: str
    words: list[Words]


def importance_of(context: ReportContext) -> explain.Importance:
    most = int(
        np.clip(2e7 // (len(context.model.schema.columns) * context.model.core.n_outputs), 1_000, 10_000)
    )
    return explain.importance(context.estimator, context.table, context.y, max_rows=most)


def of(context: ReportContext, importance: explain.Importance) -> Explanations:
    table = importance.table
    figures, top = table["importance"], table["importance"].iloc[0]
    digits = int(np.clip(2 - np.log10(top), 2, 8)) + 1 if top > 0 else 3
    bars = [
        Bar(name, 100 * max(0, figure) / top if top > 0 else 0, f"{round(figure, digits) + 0:.{digits}f}")
        for name, figure in figures.head(_MOST_BARS).items()
    ]
    rows = rows_phrase(importance.n_rows, importance.n_given, importance.rows)
    method = f"Each bar is the {importance.measure}, on {rows}."
    if len(table) > _MOST_BARS:
        method += f" These are the top {_MOST_BARS} of {len(table):,} columns."

    important = table.index[(figures > _WORTH_A_PICTURE * top) & (figures > table["spread"])][:_MOST_PICTURES]
    summary = (
        f"The model depends most on {_listed(important[:3])}."
        if len(important)
        else "No column clearly helps."
    )
    effects = [_dependence(context, name) for name in important]
    scattered = [one.columns[0] for one in effects if one.counts.sum() < _LEAST_COVERED * one.n_given]
    effects = [one for one in effects if one.columns[0] not in scattered]
    legend = _picture_method(effects)
    if scattered:
        legend += f" There are too many different values of {_listed(scattered)} for a picture."
    return Explanations(
        summary,
        bars,
        method,
        _redundant_sets(context, table.index),
        list(map(_picture, effects)),
        legend,
        [one for name in context.estimator.text_columns_ for one in _words(context, name)],
    )


def _words(context: ReportContext, name: Name) -> list[Words]:
    found = []
    for at, output in enumerate(output_names(context.model)[:_MOST_PICTURES]):
        weights = explain.strongest_words(context.estimator, context.table, name, output=output)["weight"]
        raising, lowering = weights.index[weights > 0].tolist(), weights.index[weights < 0].tolist()
        if raising or lowering:
            found.append(Words(name, raw_scale(context.model, at), raising, lowering[::-1]))
    return found


def _listed(names: Any) -> str:
    *first, last = map(str, names)
    return f"{', '.join(first)} and {last}" if first else last


def _redundant_sets(context: ReportContext, ranked: Any) -> list[str]:
    """The sets of redundant columns that include one of the bars."""
    if len(ranked) < 2:
        return []
    columns, rows = context.columns_of(context.table), rows_to_explain(context.table.n_rows, 5_000, 0)
    compared = {
        name: typed_column(context.column_types[name], columns[name].take(rows))
        for name in ranked[:_MOST_COMPARED]
    }
    groups = redundancy_of(pd.DataFrame(compared), 0.95, context.table.n_rows).groups.values()
    return [_listed(names) for names in groups if names[0] in ranked[:_MOST_BARS]]


def _dependence(context: ReportContext, name: Name) -> explain.PartialDependence:
    n_points = _MOST_CATEGORIES if context.column_types[name].kind == "category" else 24
    return explain.partial_dependence(
        context.estimator, context.table, name, context.y, grid=n_points, max_rows=1_000
    )


def _picture(effect: explain.PartialDependence) -> Picture:
    points, averages = effect.grid[0], effect.average.reshape(len(effect.counts), -1)
    at = int(np.ptp(averages, axis=0).argmax())
    shown = precise_percent if effect.measure.startswith("probability") else amount
    low, high = (int(end(averages[:, at])) for end in (np.argmin, np.argmax))
    caption = (
        f"All else equal, the predicted {effect.measures[at]} is lowest ({shown(averages[low, at])}) where "
        f"{points.name} is {quoted(points.iloc[low])}, and highest ({shown(averages[high, at])}) where it is "
        f"{quoted(points.iloc[high])}."
    )
    if (n_others := effect.n_given - effect.counts.sum()) > 0:
        caption += f" Rarer values, in {precise_percent(n_others / effect.n_given)} of rows, are not shown."

    def draw(ax: Axes) -> Axes:
        plot.partial_dependence(effect, curves=0, ax=ax)
        if len(effect.outputs) == 1:
            ax.get_legend().remove()  # type: ignore[union-attr]
        return ax

    return picture(str(points.name), caption, draw, (WIDTH, 2.9))


def _picture_method(effects: list[explain.PartialDependence]) -> str:
    if not effects:
        return ""
    rows = rows_phrase(len(effects[0].individual), effects[0].n_given)
    if len(effects[0].outputs) > 1:
        what = "Each picture shows the classes that its column changes most: their average probability"
        return f"{what} when every row is given one value, over {rows}. This does not prove cause."
    return (
        f"Blue is the average prediction when every row is given one value, over {rows}. Orange rings are "
        "the true averages of the rows that have that value; where the two differ, other columns matter too. "
        "Neither proves cause."
    )
