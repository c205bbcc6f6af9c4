"""`trust`: how much a forest's trees disagree on each row, and which values are out of range."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from weald.errors import InputError
from weald.explain.arguments import model_of, row_labels, table_of, threads_of
from weald.model.ensemble import Ensemble
from weald.model.model import Model
from weald.runtime.results import Result
from weald.table.categories import UNSEEN
from weald.table.column_reading import read_column
from weald.table.encode import match_columns
from weald.table.frames import Name, Table
from weald.trees.matrix import by_rows, dense

_CHUNK_CELLS = 1 << 22


@dataclass(frozen=True, repr=False, eq=False)
class Trust(Result):
    """`table` has each row's `prediction`, the trees' `disagreement`, and the columns `outside` training."""

    table: pd.DataFrame
    outside: pd.DataFrame
    """True where a value is outside the training data. It has only the columns with such a value."""
    measure: str

    def title(self) -> str:
        count = int(self.outside.any(axis=1).sum())
        return f"{count:,} of {len(self.table):,} rows have values outside the training data"

    def shown(self) -> pd.DataFrame:
        table = self.table.dropna(axis="columns", how="all")
        return table.assign(outside=[", ".join(map(str, names)) for names in table["outside"]])

    def notes(self) -> list[str]:
        return [
            self.measure,
            "Outside means a number or date beyond the training range, or an unseen category.",
        ]


def trust(model: Any, X: Any) -> Trust:
    """For each row: how much a forest's trees disagree, and which values are outside the training data.

    Parameters
    ----------
    model : estimator
        A fitted weald model. It must have one target.
    X : table
        The rows to check.
    """
    fitted, table = model_of(model, "trust"), table_of(X)
    if len(fitted.link.classes_per_target) > 1 or (
        not fitted.link.classes_per_target and fitted.core.n_outputs > 1
    ):
        raise InputError("The model predicts several targets. `trust` takes a model of one.")
    features, n_threads = fitted.encode(table, model.n_jobs), threads_of(model)
    raw, core = fitted.core.raw(features, n_threads), fitted.core
    if isinstance(core, Ensemble) and core.averaged and core.n_members > 1:
        disagreement = _disagreement(fitted, by_rows(features), raw, n_threads)
        what = (
            "share of trees that vote for another class"
            if fitted.link.classes_per_target
            else "trees' standard deviation"
        )
        measure = f"Disagreement is the {what}."
    else:
        disagreement, measure = np.full(len(raw), np.nan), "Only a forest has trees that can disagree."
    labels = row_labels(X, table.n_rows)
    outside = pd.DataFrame(_outside(fitted, table, features), labels)
    names: list[tuple[Name, ...]] = [()] * table.n_rows
    for name, flags in outside.items():
        for row in np.flatnonzero(flags).tolist():
            names[row] += (name,)
    figures = {"prediction": fitted.answers(raw), "disagreement": disagreement, "outside": names}
    return Trust(pd.DataFrame(figures, labels), outside, measure)


def _disagreement(model: Model, features: Any, raw: np.ndarray, n_threads: int) -> np.ndarray:
    ensemble, link, found = model.ensemble, model.link.plain, np.empty(len(raw))
    step = max(256, _CHUNK_CELLS // (ensemble.n_members * ensemble.n_outputs))
    for rows in (slice(start, start + step) for start in range(0, len(raw), step)):
        members = ensemble.raw_by_member(features[rows], n_threads)
        if link.classes_per_target:
            found[rows] = (
                link(members).argmax(axis=2) != model.link(raw[rows]).argmax(axis=1)[:, None]
            ).mean(axis=1)
        else:
            found[rows] = model.answers(members).std(axis=1)
    return found


def _outside(model: Model, table: Table, features: Any) -> dict[Name, np.ndarray]:
    schema, origin, flags = model.schema, model.origin, {}
    features = features if isinstance(features, np.ndarray) else features.tocsc()
    positions = match_columns(schema, table)
    for at, (feature, low, high) in enumerate(zip(schema.features, origin.lows, origin.highs, strict=False)):
        column = schema.columns[feature.source]
        if feature.operation == "code":
            found = read_column(column, table.values(positions[feature.source])).expand() == UNSEEN
        elif feature.operation == "number" or feature.part == "elapsed":
            values = dense(features[:, at : at + 1]).ravel()
            found = ~np.isnan(values) & ~((values >= low) & (values <= high))
        else:
            continue
        if found.any():
            flags[column.name] = found
    return flags
