"""What `compare` gives back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from weald.errors import suggestion
from weald.runtime.results import Result
from weald.validation.evaluation import Evaluation

_ERRORS = ("rmse", "rmsle", "mae", "log_loss", "brier")


@dataclass(frozen=True, eq=False)
class Rung:
    model: Any
    """Fitted on the training side of the split."""
    evaluation: Evaluation
    fit_seconds: float
    size_bytes: int


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Several models' scores on the same held-out rows. `comparison["forest"]` is one `Rung`."""

    rungs: dict[str, Rung]
    metric: str
    split: str
    """How the held-out rows were chosen, in words."""

    def __getitem__(self, name: str) -> Rung:
        if name not in self.rungs:
            raise KeyError(f"There is no model {name!r}. {suggestion(name, self.rungs)}")
        return self.rungs[name]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each model. One that cannot give the metric, for want of probabilities, has NaN."""
        rows = {
            name: [
                *rung.evaluation.table.reindex([self.metric]).iloc[0][["score", "low", "high"]],
                rung.fit_seconds,
                rung.size_bytes,
            ]
            for name, rung in self.rungs.items()
        }
        columns = [self.metric, "low", "high", "fit_seconds", "size_bytes"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("model")

    @property
    def best(self) -> str | None:
        """The name of the model with the best score, or of the first such."""
        scores = self.table[self.metric].dropna() * (1 if self.metric in _ERRORS else -1)
        return str(scores.idxmin()) if len(scores) else None

    def plot(self, **options: Any) -> Any:
        from weald import plot

        return plot.comparison(self, **options)

    def shown(self) -> pd.DataFrame:
        table = self.table.round({"fit_seconds": 3})
        return table.assign(size_bytes=table["size_bytes"] / 1000).rename(columns={"size_bytes": "size_kB"})

    def title(self) -> str:
        return (
            f"Models on {len(self[next(iter(self.rungs))].evaluation.actual):,} held-out rows, {self.split}"
        )

    def notes(self) -> list[str]:
        notes = [
            f"{'Lower' if self.metric in _ERRORS else 'Higher'} is better; low to high is a 95% interval."
        ]
        if (best := self.best) is not None:
            low, high = self.table.loc[best, ["low", "high"]]
            close = self.table.index[self.table[self.metric].between(low, high)].drop(best, errors="ignore")
            rivals = f" Within its interval: {', '.join(close)}." if len(close) else ""
            notes.append(f"Best: {best}.{rivals}")
        return notes
