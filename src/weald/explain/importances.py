"""`importance`: how much a model depends on each column."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from weald.errors import InputError, suggestion
from weald.explain.arguments import (
    model_of,
    position_of,
    require_count,
    rows_to_explain,
    table_of,
    threads_of,
)
from weald.explain.columns import group_columns, source_columns
from weald.explain.drop_column import refit_errors
from weald.explain.importance_scoring import ScoredRows, scored_rows
from weald.explain.labels import raw_scale, rows_phrase
from weald.explain.shap import contributions
from weald.model.model import Model
from weald.runtime.results import PlottableResult
from weald.table.frames import Name
from weald.trees.matrix import by_rows, dense

Method = Literal["permutation", "impurity", "drop", "shap"]

_MOST_ROWS = {"permutation": 20_000, "shap": 1_000}
_SHAP_CELLS = 1 << 24


@dataclass(frozen=True, repr=False, eq=False)
class Importance(PlottableResult):
    """`table` is indexed by column, the most important first. `importance["age"]` is one column's figure."""

    table: pd.DataFrame
    method: Method
    measure: str
    """What the figures are, in words."""
    rows: str = ""
    """The kind of rows used: "held-out", "out-of-bag", "training" or "partly training"."""
    n_rows: int = 0
    n_given: int = 0

    def __getitem__(self, column: Name) -> float:
        return float(self.table["importance"].iloc[position_of(column, self.table.index.tolist())])

    def title(self) -> str:
        how = {"drop": "dropping a column", "shap": "SHAP"}.get(self.method, self.method)
        rows = f", on {rows_phrase(self.n_rows, self.n_given, self.rows)}" if self.n_given else ""
        return f"Importance by {how}{rows}"

    def notes(self) -> list[str]:
        notes = [f"Importance is the {self.measure}."]
        if "spread" in self.table:
            notes.append("Spread is its standard deviation over the shuffles.")
        if self.method == "impurity":
            notes.append("It favours columns with many values. Permutation, which needs a table, does not.")
        if self.rows.endswith("training"):
            notes.append("The model saw these rows, so what it memorised counts too. Pass held-out rows.")
        return notes


def importance(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    method: Method = "permutation",
    groups: Mapping[Any, Any] | None = None,
    metric: str | None = None,
    n_repeats: int = 5,
    max_rows: int | Literal["auto"] | None = "auto",
    train: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Importance:
    """Each column's importance. The parts of a date count as one column.

    - "permutation": how much the error on `X` rises when the column is shuffled. A forest's training table is
      scored out of bag.
    - "drop": how much the error on `X` rises when the model is fitted again without the column.
    - "shap": the mean absolute SHAP value of the column on `X`.
    - "impurity": the column's share of the impurity that splits removed in training. It needs no table.

    Parameters
    ----------
    model : estimator
        A fitted weald model.
    X : table, optional
        Held-out rows, or a forest's training table.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    method : {"permutation", "drop", "shap", "impurity"}, default "permutation"
        How importance is measured.
    groups : dict, optional
        Maps a name to columns that count as one, as in `{'place': ['latitude', 'longitude']}`.
    metric : str, optional
        "r2" (the default), "rmse" or "mae". For classes: "brier" (the default), "accuracy" or "log_loss".
    n_repeats : int, default 5
        The number of times that each column is shuffled.
    max_rows : int or None, default "auto"
        The size of the random sample of rows: by default 20,000 to shuffle, and 1,000 for SHAP. None uses
        all.
    train : table, optional
        For "drop", the rows to fit on. Without it, three quarters of `X` are fitted on and the rest are
        scored.
    sample_weight : str or array, optional
        The rows' weights: a column's name or one value per row.
    random_state : int, default 0
        The seed for samples, shuffles and fits.
    """
    fitted = model_of(model, "importance")
    if method not in get_args(Method):
        raise InputError(f"There is no method {method!r}. {suggestion(method, get_args(Method))}")
    names, player_of_column = group_columns(fitted.schema, groups)
    players = player_of_column[source_columns(fitted.schema)]

    def result(figures: dict[str, Any], measure: str, *rows: Any) -> Importance:
        table = pd.DataFrame(figures, pd.Index(names, name="column"))
        return Importance(
            table.sort_values("importance", ascending=False, kind="stable"), method, measure, *rows
        )

    if method == "impurity":
        shares = np.bincount(players, fitted.ensemble.importances(len(players)), len(names))
        return result({"importance": shares}, "share of the impurity that splits removed")
    if X is None:
        raise InputError(
            f"Importance by {method} needs a table: held-out rows, or a forest's training table. "
            "Only method='impurity' needs none."
        )
    table, most = table_of(X), _MOST_ROWS.get(method) if max_rows == "auto" else max_rows
    if method == "shap":
        rows = rows_to_explain(table.n_rows, most, random_state)
        features = by_rows(fitted.encode(table.take(rows), model.n_jobs))
        sizes = _mean_sizes(fitted, features, player_of_column, threads_of(model))
        measure = f"mean size of the SHAP values of {raw_scale(fitted)}"
        return result({"importance": sizes}, measure, "", len(rows), table.n_rows)
    if method == "drop":
        members = pd.Series(fitted.schema.names, dtype=object).groupby(player_of_column).agg(list).tolist()
        errors, scored = refit_errors(model, table, y, train, sample_weight, members, metric, random_state)
        measure, n_rows = f"{scored.name} when fitted without the column", len(scored.truth)
        return result({"importance": errors[1:] - errors[0]}, measure, "held-out", n_rows, n_rows)

    require_count(n_repeats, "n_repeats")
    scoring = scored_rows(model, table, y, sample_weight, metric, most, random_state)
    rises = shuffled_errors(scoring, players, n_repeats, random_state)
    spread = rises.std(axis=1, ddof=1) if n_repeats > 1 else np.nan
    measure, n_rows = f"{scoring.measure.name} when the column is shuffled", len(scoring.measure.truth)
    return result(
        {"importance": rises.mean(axis=1), "spread": spread}, measure, scoring.rows, n_rows, scoring.n_given
    )


def shuffled_errors(scoring: ScoredRows, players: np.ndarray, n_repeats: int, seed: Any) -> np.ndarray:
    """How much each shuffle raises the error, of shape (players, repeats).

    `players` has the column, or group of columns, that each feature belongs to.
    """
    predictor, measure, link = scoring.predictor, scoring.measure, scoring.measure.model.link
    n_rows, random = len(measure.truth), np.random.default_rng(seed)
    if n_rows < 2:
        raise InputError(
            "One row cannot be shuffled. Pass more rows, or use shap_values for one row's reasons."
        )
    permutations = np.column_stack([random.permutation(n_rows) for _ in range(n_repeats)])

    def variants(rows: slice) -> np.ndarray:
        cells = dense(predictor.features[permutations[rows].ravel()])
        return cells.reshape(-1, n_repeats, len(players)).swapaxes(1, 2)

    losses = predictor.map(players, n_repeats, variants, lambda rows, raw: measure.loss(rows, link(raw)))
    before = measure.error(measure.loss(slice(None), link(predictor.raw)))
    rises = measure.error(np.sum(losses, axis=0)) - before
    return np.where(np.abs(rises) > 1e-11 * before, rises, 0.0)  # An unused column gets exactly 0.


def _mean_sizes(model: Model, features: Any, player_of_column: np.ndarray, n_threads: int) -> np.ndarray:
    n_rows, step = features.shape[0], max(128, _SHAP_CELLS // (len(player_of_column) * model.core.n_outputs))
    chunks = (features[start : start + step] for start in range(0, n_rows, step))
    sizes = (np.abs(contributions(model, rows, player_of_column, n_threads)[0]) for rows in chunks)
    return np.sum([size.mean(axis=2).sum(axis=0) for size in sizes], axis=0) / n_rows
