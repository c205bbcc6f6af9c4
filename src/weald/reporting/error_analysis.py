"""The report's section on errors: the worst segments of rows, residuals and confused classes."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from weald import explain, plot
from weald.explain.arguments import rows_to_explain
from weald.explain.columns import typed_column
from weald.explain.labels import rows_phrase
from weald.plot.classification import MOST_CLASSES
from weald.reporting.context import ReportContext
from weald.reporting.formatting import amount, precise_percent, quoted
from weald.reporting.pictures import WIDTH, Picture, picture
from weald.table.frames import Name
from weald.validation.evaluation import Evaluation

_MOST_ROWS = 100_000
_MOST_COLUMNS = 30
_MOST_LISTED = 6
_FEWEST_ROWS = 20
_QUANTILE_BINS = 10
_STANDARD_ERRORS = 3  # Standard errors: many groups are tried, and some would stand out by chance at two.


class Segment(NamedTuple):
    excess: float  # A lower confidence bound of its error, divided by the error of all rows.
    column: Name
    rule: str
    n_rows: int
    error: str
    ratio: float


class ErrorAnalysis(NamedTuple):
    pictures: list[Picture]
    error_name: str
    segments: list[Segment]
    method: str
    confusions: list[tuple[object, object, int, str]]


def of(context: ReportContext, importance: explain.Importance) -> ErrorAnalysis:
    evaluation, rows = context.evaluation, rows_to_explain(len(context.scored), _MOST_ROWS, 0)
    actual, predicted = evaluation.actual[rows], evaluation.predicted[rows]
    if evaluation.classes is not None:
        name, errors, shown = "Error rate", (actual != predicted).astype(float), precise_percent
    elif evaluation.transform and actual.min() > 0:
        name, errors, shown = "Average relative error", np.abs(predicted / actual - 1), precise_percent
    else:
        name, errors, shown = "Average error", np.abs(predicted - actual), amount

    segments, columns, overall = [], context.columns_of(context.table), errors.mean()
    for column in importance.table.index[:_MOST_COLUMNS] if overall > 0 else ():
        cells = typed_column(context.column_types[column], columns[column].take(context.scored[rows]))
        if worst := _worst_segment(cells, errors):
            least, rule, n_rows, error = worst
            segments.append(Segment(least / overall, column, rule, n_rows, shown(error), error / overall))
    segments = sorted(
        sorted(segments, key=lambda segment: -segment.excess)[:_MOST_LISTED],
        key=lambda segment: -segment.ratio,
    )
    method = f"Over {rows_phrase(len(rows), len(context.scored))}, the figure is {shown(overall)}."
    return ErrorAnalysis(_pictures(evaluation), name, segments, method, _confusions(evaluation))


def _worst_segment(cells: pd.Series, errors: np.ndarray) -> tuple[float, str, int, float] | None:
    """The category or decile with the highest lower bound on its error, if that is above the mean error."""
    codes, values = pd.factorize(cells, sort=True)
    if cells.dtype.kind in "iufM" and len(values) > _QUANTILE_BINS:
        counts = np.bincount(codes[codes >= 0])
        bin_of_code = (counts.cumsum() - counts / 2) * _QUANTILE_BINS // counts.sum()
        codes = np.where(codes < 0, -1, bin_of_code[codes])
    groups = pd.Series(errors).groupby(codes).agg(["mean", "std", "size"])
    groups = groups[groups["size"] >= _FEWEST_ROWS]
    least = groups["mean"] - _STANDARD_ERRORS * np.maximum(groups["std"], errors.std()) / np.sqrt(
        groups["size"]
    )
    if not least.max() > errors.mean():
        return None
    members, worst = cells[codes == least.idxmax()], groups.loc[least.idxmax()]
    rule = quoted(members.iloc[0])
    if members.nunique() > 1:
        rule = f"from {quoted(members.min())} to {quoted(members.max())}"
    return least.max(), rule, int(worst["size"]), worst["mean"]


def _confusions(evaluation: Evaluation) -> list[tuple[object, object, int, str]]:
    """With many classes, the commonest pairs of an actual class and a wrongly predicted one."""
    table = evaluation.confusion
    if table is None or len(table) <= 5:
        return []
    counts = table.to_numpy() * ~np.eye(len(table), dtype=bool)
    pairs = zip(
        *np.unravel_index(np.argsort(-counts, None, "stable")[:_MOST_LISTED], counts.shape), strict=True
    )
    return [
        (
            table.index[true],
            table.index[taken],
            counts[true, taken],
            precise_percent(counts[true, taken] / table.iloc[true].sum()),
        )
        for true, taken in pairs
        if counts[true, taken]
    ]


def _pictures(evaluation: Evaluation) -> list[Picture]:
    if evaluation.classes is None:
        return [
            picture(
                "Predicted against actual",
                "A perfect prediction lies on the line.",
                partial(plot.predicted_vs_actual, evaluation),
            ),
            picture(
                "Residuals",
                "Above the line, the prediction was too low.",
                partial(plot.residuals, evaluation),
            ),
        ]
    many = len(evaluation.classes) > 8
    caption = "Each row is an actual class. Right predictions lie on the diagonal."
    if len(evaluation.classes) > MOST_CLASSES:
        caption += f" These are the {MOST_CLASSES} classes with the most errors."
    size = (WIDTH + 0.9 * many, 3.6 + 1.1 * many)
    pictures = [picture("Confusion matrix", caption, partial(plot.confusion, evaluation), size)]
    if len(np.unique(evaluation.actual)) > 1:
        caption = "On the line, what is given a 70% chance happens 70% of the time."
        size = (WIDTH, WIDTH * size[1] / size[0])
        pictures.append(
            picture(
                "Can the probabilities be believed?", caption, partial(plot.calibration, evaluation), size
            )
        )
    return pictures
