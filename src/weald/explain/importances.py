"""`importance`: how much a model leans on each column."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd
from sklearn.base import clone

from weald.dataset.splits import hold_out
from weald.dataset.targets import names_in
from weald.errors import InputError, suggestion
from weald.explain import subject
from weald.explain.importance_scoring import Measure, Trial, targets_of, trial_of
from weald.explain.shap import contributions
from weald.model.model import Model
from weald.runtime.results import Result
from weald.table.frames import Name, Table
from weald.table.keys import group_codes, time_key
from weald.trees.matrix import by_rows, dense

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Method = Literal["permutation", "impurity", "drop", "shap"]

_MOST_ROWS = {"permutation": 20_000, "shap": 1_000}
_SHAP_CELLS = 1 << 24


@dataclass(frozen=True, repr=False, eq=False)
class Importance(Result):
    """`table` is indexed by column, the most important first. `importance["age"]` is one column's figure."""

    table: pd.DataFrame
    method: Method
    measure: str
    """What the figures are, in words."""
    rows: str = ""
    """What the rows are to the model: "held-out", "out-of-bag", "training" or "partly training"."""
    n_rows: int = 0
    n_given: int = 0

    def __getitem__(self, column: Name) -> float:
        return float(self.table["importance"].iloc[subject.position_of(column, self.table.index.tolist())])

    def plot(self, **options: Any) -> "Axes":
        from weald import plot

        return plot.importance(self, **options)

    def title(self) -> str:
        how = {"drop": "dropping a column", "shap": "SHAP"}.get(self.method, self.method)
        rows = f", on {subject.rows_phrase(self.n_rows, self.n_given, self.rows)}" if self.n_given else ""
        return f"Importance by {how}{rows}"

    def notes(self) -> list[str]:
        notes = [f"Importance is the {self.measure}."]
        if "spread" in self.table:
            notes.append("Spread is its standard deviation over the shuffles.")
        if self.method == "impurity":
            notes.append("It flatters columns with many values. Permutation, which needs a table, does not.")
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
    """Each column's importance. A date's parts count as one column, as do the columns of each of `groups`.

    - "permutation": how much worse the model does on `X` with the column shuffled, over `n_repeats` shuffles.
      A forest's training table is scored out of bag.
    - "drop": how much worse on `X` a model is that was fitted on `train` without the column. With no
      `train`, a quarter of `X` is held out and the rest is fitted on.
    - "shap": the mean size of the column's SHAP values on `X`.
    - "impurity": the column's share of what the splits gained in training. It needs no table.

    `y` is values or a column's name, by default the fitted target's. `metric` is "r2", "rmse" or "mae", or
    for classes "brier", "accuracy" or "log_loss". By default at most 20,000 rows are shuffled, and 1,000
    given SHAP values; `max_rows=None` uses all.
    """
    fitted = subject.fitted(model, "importance")
    if method not in get_args(Method):
        raise InputError(f"There is no method {method!r}. {suggestion(method, get_args(Method))}")
    names, player_of_column = subject.grouped(fitted.schema, groups)
    players = player_of_column[subject.sources(fitted.schema)]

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
    table, most = subject.table_of(X), _MOST_ROWS.get(method) if max_rows == "auto" else max_rows
    if method == "shap":
        rows = subject.sample_rows(table.n_rows, most, random_state)
        features = by_rows(fitted.encode(table.take(rows), model.n_jobs))
        sizes = _mean_sizes(fitted, features, player_of_column, subject.threads_of(model))
        measure = f"mean size of the SHAP values of {subject.raw_scale(fitted)}"
        return result({"importance": sizes}, measure, "", len(rows), table.n_rows)
    if method == "drop":
        members = pd.Series(fitted.schema.names, dtype=object).groupby(player_of_column).agg(list).tolist()
        errors, scored = _refit_errors(model, table, y, train, sample_weight, members, metric, random_state)
        measure, n_rows = f"{scored.name} when fitted without the column", len(scored.truth)
        return result({"importance": errors[1:] - errors[0]}, measure, "held-out", n_rows, n_rows)

    subject.require_count(n_repeats, "n_repeats")
    trial = trial_of(model, table, y, sample_weight, metric, most, random_state)
    rises = shuffled_errors(trial, players, n_repeats, random_state)
    spread = rises.std(axis=1, ddof=1) if n_repeats > 1 else np.nan
    measure, n_rows = f"{trial.measure.name} when the column is shuffled", len(trial.measure.truth)
    return result(
        {"importance": rises.mean(axis=1), "spread": spread}, measure, trial.rows, n_rows, trial.n_given
    )


def shuffled_errors(trial: Trial, players: np.ndarray, n_repeats: int, seed: Any) -> np.ndarray:
    """Players by repeats: by how much each shuffle raises the error."""
    what_if, measure, link = trial.what_if, trial.measure, trial.measure.model.link
    n_rows, random = len(measure.truth), np.random.default_rng(seed)
    if n_rows < 2:
        raise InputError(
            "One row cannot be shuffled. Pass more rows, or use shap_values for one row's reasons."
        )
    donors = np.column_stack([random.permutation(n_rows) for _ in range(n_repeats)])

    def variants(rows: slice) -> np.ndarray:
        cells = dense(what_if.features[donors[rows].ravel()])
        return cells.reshape(-1, n_repeats, len(players)).swapaxes(1, 2)

    losses = what_if.map(players, n_repeats, variants, lambda rows, raw: measure.loss(rows, link(raw)))
    before = measure.error(measure.loss(slice(None), link(what_if.raw)))
    rises = measure.error(np.sum(losses, axis=0)) - before
    return np.where(np.abs(rises) > 1e-11 * before, rises, 0.0)  # Rounding gives an unused column no worth.


def _mean_sizes(model: Model, features: Any, player_of_column: np.ndarray, n_threads: int) -> np.ndarray:
    n_rows, step = features.shape[0], max(128, _SHAP_CELLS // (len(player_of_column) * model.core.n_outputs))
    chunks = (features[start : start + step] for start in range(0, n_rows, step))
    sizes = (np.abs(contributions(model, rows, player_of_column, n_threads)[0]) for rows in chunks)
    return np.sum([size.mean(axis=2).sum(axis=0) for size in sizes], axis=0) / n_rows


def _refit_errors(
    estimator: Any,
    valid: Table,
    y: Any,
    train: Any,
    sample_weight: Any,
    members: list[list[Name]],
    metric: str | None,
    seed: Any,
) -> tuple[np.ndarray, Measure]:
    """The held-out error of a fit on every column, and then of one without each list of `members`."""
    model, random = estimator._model, np.random.default_rng(seed)
    actual, targets, weights = targets_of(estimator, valid, y, sample_weight)
    fitting: tuple[Any, ...]
    if train is None:
        origin = model.origin
        times = None if origin.time is None else time_key(valid, origin.time)
        units = None if origin.group is None else group_codes(valid, origin.group)
        fit_on, held = hold_out(valid.n_rows, -(-valid.n_rows // 4), times=times, groups=units, seed=random)
        fitting = valid.take(fit_on), actual[fit_on], None if weights is None else weights[fit_on]
        valid, targets, weights = valid.take(held), targets[held], None if weights is None else weights[held]
    elif any(given is not None and not names_in(valid, given) for given in (y, sample_weight)):
        raise InputError("With `train`, give `y` and `sample_weight` as names of columns in both tables.")
    else:
        fitting = subject.table_of(train), *estimator._actual(train, y, sample_weight)
    measure, shared_seed = Measure.of(model, metric, targets, weights), int(random.integers(2**31))
    ignored = [name for name in fitting[0].labels if name not in set(model.schema.names)]

    def error(dropped: list[Name]) -> float:
        if len(dropped) == len(model.schema.columns):
            guess = (
                model.origin.baseline
                if model.link.classes_per_target
                else model.outcome.to_targets(fitting[1]).mean(0)
            )
            return float(measure.error(measure.loss(slice(None), guess[None])))
        copy = clone(estimator).set_params(ignore=[*ignored, *dropped], random_state=shared_seed)
        refit = copy.fit(*fitting).model_
        predicted = refit.link(refit.raw(valid, estimator.n_jobs))
        if refit.link.classes_per_target != model.link.classes_per_target:
            raise InputError(
                "A class is too rare to be in the rows fitted on. Pass the training table as `train`."
            )
        return float(measure.error(measure.loss(slice(None), predicted)))

    return np.array([error(dropped) for dropped in [[], *members]]), measure
