"""Where the model errs most."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from weald import explain, plot
from weald.explain.subject import readable, rows_phrase, sample_rows
from weald.plot.classification import MOST_CLASSES
from weald.reporting.context import Study, amount, percent, quoted
from weald.reporting.pictures import WIDTH, Picture, picture
from weald.table.frames import Name
from weald.validation.evaluation import Evaluation

_MOST_ROWS = 100_000
_MOST_COLUMNS = 30
_MOST_LISTED = 6
_FEWEST_ROWS = 20
_BANDS = 10
_SURE = 3  # Standard errors: many groups are tried, and some would stand out by chance at two.


class Spot(NamedTuple):
    excess: float  # The least that its error could plausibly be, over the error of all rows.
    column: Name
    rule: str
    n_rows: int
    error: str
    ratio: float


class Mistakes(NamedTuple):
    pictures: list[Picture]
    error_name: str
    spots: list[Spot]
    method: str
    confusions: list[tuple[object, object, int, str]]


def of(study: Study, importance: explain.Importance) -> Mistakes:
    evaluation, rows = study.evaluation, sample_rows(len(study.scored), _MOST_ROWS, 0)
    actual, predicted = evaluation.actual[rows], evaluation.predicted[rows]
    if evaluation.classes is not None:
        name, errors, shown = "Wrong answers", (actual != predicted).astype(float), percent
    elif evaluation.transform and actual.min() > 0:
        name, errors, shown = "Average miss, as a share", np.abs(predicted / actual - 1), percent
    else:
        name, errors, shown = "Average miss", np.abs(predicted - actual), amount

    spots, columns, overall = [], study.columns_of(study.table), errors.mean()
    for column in importance.table.index[:_MOST_COLUMNS] if overall > 0 else ():
        cells = readable(study.column_types[column], columns[column].take(study.scored[rows]))
        if worst := _worst_group(cells, errors):
            least, rule, n_rows, error = worst
            spots.append(Spot(least / overall, column, rule, n_rows, shown(error), error / overall))
    spots = sorted(sorted(spots, key=lambda spot: -spot.excess)[:_MOST_LISTED], key=lambda spot: -spot.ratio)
    method = f"Over {rows_phrase(len(rows), len(study.scored))}, the figure is {shown(overall)}."
    return Mistakes(_pictures(evaluation), name, spots, method, _confusions(evaluation))


def _worst_group(cells: pd.Series, errors: np.ndarray) -> tuple[float, str, int, float] | None:
    """Of a column's levels or tenths, the one whose error is surely highest, if that is above the mean."""
    codes, values = pd.factorize(cells, sort=True)
    if cells.dtype.kind in "iufM" and len(values) > _BANDS:
        counts = np.bincount(codes[codes >= 0])
        band_of_code = (counts.cumsum() - counts / 2) * _BANDS // counts.sum()
        codes = np.where(codes < 0, -1, band_of_code[codes])
    groups = pd.Series(errors).groupby(codes).agg(["mean", "std", "size"])
    groups = groups[groups["size"] >= _FEWEST_ROWS]
    least = groups["mean"] - _SURE * np.maximum(groups["std"], errors.std()) / np.sqrt(groups["size"])
    if not least.max() > errors.mean():
        return None
    members, worst = cells[codes == least.idxmax()], groups.loc[least.idxmax()]
    rule = quoted(members.iloc[0])
    if members.nunique() > 1:
        rule = f"from {quoted(members.min())} to {quoted(members.max())}"
    return least.max(), rule, int(worst["size"]), worst["mean"]


def _confusions(evaluation: Evaluation) -> list[tuple[object, object, int, str]]:
    """With many classes, the commonest pairs of a true class and the one it is taken for."""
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
            percent(counts[true, taken] / table.iloc[true].sum()),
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
                "The misses",
                "Above the line, the prediction was too low.",
                partial(plot.residuals, evaluation),
            ),
        ]
    many = len(evaluation.classes) > 8
    caption = "Each row is a true answer. Right predictions lie on the diagonal."
    if len(evaluation.classes) > MOST_CLASSES:
        caption += f" These are the {MOST_CLASSES} answers with the most errors."
    size = (WIDTH + 0.9 * many, 3.6 + 1.1 * many)
    pictures = [picture("What is taken for what", caption, partial(plot.confusion, evaluation), size)]
    if len(np.unique(evaluation.actual)) > 1:
        caption = "On the line, what is given a 70% chance happens 70% of the time."
        size = (WIDTH, WIDTH * size[1] / size[0])
        pictures.append(
            picture(
                "Can the probabilities be believed?", caption, partial(plot.calibration, evaluation), size
            )
        )
    return pictures
