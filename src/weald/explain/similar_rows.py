"""`neighbors`: the rows that most often reach the same leaves as a given row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from weald.explain.arguments import model_of, require_count, row_labels, table_of, threads_of
from weald.explain.kernels.proximity import NO_ROW, nearest
from weald.runtime.results import Result


@dataclass(frozen=True, repr=False, eq=False)
class Neighbors(Result):
    positions: np.ndarray
    """Positions in `among`, of shape (rows, k), the nearest first. It is -1 if no more rows share a leaf."""
    similarity: np.ndarray
    """The share of trees in which the two rows reach the same leaf."""
    row_labels: pd.Index
    among_labels: pd.Index

    @property
    def table(self) -> pd.DataFrame:
        """A row for each pair. Rows of a pandas frame are named by label, and others by position."""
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
    """For each row of `X`, the `k` rows that most often reach the same leaf as it does.

    Parameters
    ----------
    model : estimator
        A fitted weald model. It must be made of trees.
    X : table
        The rows whose neighbours are wanted.
    among : table, optional
        The rows to search. By default they are the other rows of `X`.
    k : int, default 5
        The number of neighbours for each row.
    """
    fitted, table = model_of(model, "neighbors"), table_of(X)
    require_count(k, "k")
    ensemble, features = fitted.ensemble, fitted.encode(table, model.n_jobs)
    trees = ensemble.only("main").trees if ensemble.averaged else ensemble.trees
    others = features if among is None else fitted.encode(table_of(among), model.n_jobs)
    n_others = others.shape[0]
    positions, shared = nearest(trees, features, others, min(k, n_others), among is None, threads_of(model))
    labels = row_labels(X, table.n_rows), row_labels(X if among is None else among, n_others)
    return Neighbors(positions, shared / len(trees.index), *labels)
