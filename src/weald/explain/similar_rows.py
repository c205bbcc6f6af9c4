"""`neighbors`: the rows that a model treats most alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from weald.explain import subject
from weald.explain.kernels.proximity import NO_ROW, nearest
from weald.runtime.results import Result


@dataclass(frozen=True, repr=False, eq=False)
class Neighbors(Result):
    positions: np.ndarray
    """Rows by neighbours, the nearest first, as positions in `among`; -1 once no more rows share a leaf."""
    similarity: np.ndarray
    """The share of trees in which the two rows reach the same leaf."""
    row_labels: pd.Index
    among_labels: pd.Index

    @property
    def table(self) -> pd.DataFrame:
        """A row for each pair. Rows of a pandas frame go by their labels, and others by position."""
        rows, ranks = np.nonzero(self.positions != NO_ROW)
        pairs = {
            "rank": ranks + 1,
            "neighbor": self.among_labels[self.positions[rows, ranks]],
            "similarity": self.similarity[rows, ranks],
        }
        return pd.DataFrame(pairs).set_axis(self.row_labels[rows])

    def title(self) -> str:
        return f"The nearest of {len(self.among_labels):,} rows in tree space"

    def notes(self) -> list[str]:
        return ["Similarity is the share of trees in which both rows reach the same leaf."]


def neighbors(model: Any, X: Any, among: Any = None, *, k: int = 5) -> Neighbors:
    """For each row of `X`, the `k` rows of `among` that most often reach the same leaf as it does.

    Without `among`, they are found among the other rows of `X`.
    """
    fitted, table = subject.fitted(model, "neighbors"), subject.table_of(X)
    subject.require_count(k, "k")
    ensemble, features = fitted.ensemble, fitted.encode(table, model.n_jobs)
    trees = ensemble.only("main").trees if ensemble.averaged else ensemble.trees
    others = features if among is None else fitted.encode(subject.table_of(among), model.n_jobs)
    n_others = others.shape[0]
    positions, shared = nearest(
        trees, features, others, min(k, n_others), among is None, subject.threads_of(model)
    )
    labels = subject.row_labels(X, table.n_rows), subject.row_labels(X if among is None else among, n_others)
    return Neighbors(positions, shared / len(trees.index), *labels)
