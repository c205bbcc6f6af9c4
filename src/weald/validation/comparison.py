"""The result of `compare`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from weald.errors import suggestion
from weald.runtime.results import PlottableResult
from weald.validation.evaluation import Evaluation

_ERRORS = ("rmse", "rmsle", "mae", "log_loss", "brier")


@dataclass(frozen=True, eq=False)
class ComparedModel:
    model: Any
    """Fitted on the training side of the split."""
    evaluation: Evaluation
    fit_seconds: float
    size_bytes: int


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(PlottableResult):
    """Several models' scores on the same held-out rows. `comparison["forest"]` is one model's entry."""

    models: dict[str, ComparedModel]
    metric: str
    split: str
    """How the held-out rows were chosen, in words."""

    def __getitem__(self, name: str) -> ComparedModel:
        if name not in self.models:
            raise KeyError(f"There is no model {name!r}. {suggestion(name, self.models)}")
        return self.models[name]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each model. It has NaN if the metric needs probabilities and the model has none."""
        rows = {
            name: [
                *compared.evaluation.table.reindex([self.metric]).iloc[0][["score", "low", "high"]],
                compared.fit_seconds,
                compared.size_bytes,
            ]
            for name, compared in self.models.items()
        }
        columns = [self.metric, "low", "high", "fit_seconds", "size_bytes"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("model")

    @property
    def best(self) -> str | None:
        """The name of the model with the best score, or of the first such."""
        scores = self.table[self.metric].dropna() * (1 if self.metric in _ERRORS else -1)
        return str(scores.idxmin()) if len(scores) else None

    def shown(self) -> pd.DataFrame:
        table = self.table.round({"fit_seconds": 3})
        return table.assign(size_bytes=table["size_bytes"] / 1000).rename(columns={"size_bytes": "size_kB"})

    def title(self) -> str:
        return (
            f"Models on {len(self[next(iter(self.models))].evaluation.actual):,} held-out rows, {self.split}"
        )

    def notes(self) -> list[str]:
        notes = [
            f"{'Lower' if self.metric in _ERRORS else 'Higher'} is better; low to high is a 95% interval."
        ]
        if self.metric in ("mae", "rmsle", "r2_log"):
            constant = "median" if self.metric == "mae" else "mean of the logs"
            notes.append(f"The row 'mean' predicts the {constant}, the best constant for this score.")
        if (best := self.best) is not None:
            low, high = self.table.loc[best, ["low", "high"]]
            close = self.table.index[self.table[self.metric].between(low, high)].drop(best, errors="ignore")
            rivals = f" Within its interval: {', '.join(close)}." if len(close) else ""
            notes.append(f"Best: {best}.{rivals}")
        return notes
