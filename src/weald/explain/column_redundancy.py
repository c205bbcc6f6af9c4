"""`redundancy`: columns that hold the same information."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from weald.errors import InputError
from weald.explain.arguments import model_of, rows_to_explain, table_of
from weald.explain.columns import has_order, typed_column, typed_frame
from weald.explain.labels import rows_phrase
from weald.runtime.results import PlottableResult
from weald.table.conversion import guess
from weald.table.frames import Name

MOST_COLUMNS = 5_000

_PAIRS_SHOWN = 10
# With fewer rows than this beyond one per category, what a column explains cannot be measured.
_FEWEST_REPEATS = 20


@dataclass(frozen=True, repr=False, eq=False)
class Redundancy(PlottableResult):
    similarity: pd.DataFrame
    """For each pair of columns: 0 if they are unrelated, up to 1 if one determines the other."""
    threshold: float
    n_rows: int
    n_given: int

    @cached_property
    def linkage(self) -> np.ndarray:
        """SciPy's average linkage, on one minus the similarity."""
        return hierarchy.linkage(squareform(1 - self.similarity.to_numpy(), checks=False), "average")

    @property
    def groups(self) -> dict[str, list[Name]]:
        """The sets of columns that reach `threshold`, in the form that `importance` takes as `groups`."""
        clusters = hierarchy.fcluster(self.linkage, 1 - self.threshold + 1e-12, "distance")
        sets = self.similarity.columns.to_series().groupby(clusters, sort=False).agg(list)
        return {" + ".join(map(str, names)): names for names in sets if len(names) > 1}

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every pair, the most alike first."""
        first, second = np.triu_indices(len(self.similarity), 1)
        names, figures = self.similarity.columns, self.similarity.to_numpy()[first, second]
        pairs = pd.DataFrame({"column": names[first], "other": names[second], "similarity": figures})
        return pairs.sort_values("similarity", ascending=False, kind="stable", ignore_index=True)

    def title(self) -> str:
        return f"The columns most alike, on {rows_phrase(self.n_rows, self.n_given)}"

    def shown(self) -> pd.DataFrame:
        return self.table.head(max(_PAIRS_SHOWN, int((self.table["similarity"] >= self.threshold).sum())))

    def notes(self) -> list[str]:
        return [f"These columns are redundant: {name}" for name in self.groups] or [
            f"No columns reach a similarity of {self.threshold:g}."
        ]


def redundancy(
    model: Any, X: Any = None, *, threshold: float = 0.9, max_rows: int | None = 10_000, random_state: Any = 0
) -> Redundancy:
    """How well columns predict each other.

    For two ordered columns, the similarity is the absolute value of Spearman's correlation. With a
    categorical column, it is the square root of the adjusted R² of one column given the other.

    Parameters
    ----------
    model : estimator or table
        A fitted weald model, whose columns are compared. `redundancy(table)` compares all of a table's
        columns.
    X : table, optional
        The rows to measure on, if a model is given.
    threshold : float, default 0.9
        The similarity from which columns form one of the result's `groups`.
    max_rows : int or None, default 10000
        The size of the random sample of rows. None uses all.
    random_state : int, default 0
        The seed for that sample.
    """
    if not 0 <= threshold <= 1:
        raise InputError(f"`threshold` is a similarity from 0 to 1, not {threshold!r}.")
    if X is None and hasattr(model, "predict"):
        raise InputError("Redundancy is measured on rows. Pass a table after the model.")
    table = table_of(model if X is None else X)
    schema = None if X is None else model_of(model, "redundancy").schema
    if not 2 <= (n_columns := len(schema.columns) if schema else table.n_columns) <= MOST_COLUMNS:
        raise InputError(f"Redundancy takes from 2 to {MOST_COLUMNS:,} columns, and there are {n_columns:,}.")
    sample = table.take(rows_to_explain(table.n_rows, max_rows, random_state))
    if schema:
        frame = typed_frame(schema, sample)
    else:
        columns = ((name, sample.values(at)) for at, name in enumerate(sample.labels))
        frame = pd.DataFrame({name: typed_column(guess(name, cells), cells) for name, cells in columns})
    return redundancy_of(frame, threshold, table.n_rows)


def redundancy_of(frame: pd.DataFrame, threshold: float, n_given: int) -> Redundancy:
    """The result for `frame`, which is a typed sample of a table with `n_given` rows."""
    similarity = pd.DataFrame(_similarity(frame), frame.columns, frame.columns)
    return Redundancy(similarity, threshold, len(frame), n_given)


def _similarity(frame: pd.DataFrame) -> np.ndarray:
    is_ordered = np.array([has_order(column) for _, column in frame.items()])
    ordered, categorical = np.flatnonzero(is_ordered), np.flatnonzero(~is_ordered)
    ranks = frame.iloc[:, ordered].rank().to_numpy(np.float64, na_value=np.nan)
    ranks = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)  # Missing is the middle rank.
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-300)
    explained = np.eye(frame.shape[1])
    explained[np.ix_(ordered, ordered)] = (ranks.T @ ranks) ** 2
    if len(categorical):
        codes = [pd.factorize(frame.iloc[:, at], use_na_sentinel=False)[0] for at in categorical]
        explained[np.ix_(categorical, [*ordered, *categorical])] = _explained_by_categories(codes, ranks)
    np.fill_diagonal(explained, 1)
    return np.sqrt(np.clip(np.maximum(explained, explained.T), 0, 1))


def _explained_by_categories(codes: list[np.ndarray], ranks: np.ndarray) -> np.ndarray:
    """For each categorical column, its adjusted R² for each ranked column and then each categorical one."""
    n_rows = len(ranks)
    indicators = [sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), column))) for column in codes]
    every = sparse.hstack(indicators, format="csr")
    owner = np.repeat(np.arange(len(codes)), [one.shape[1] for one in indicators])
    by_chance = np.bincount(owner, every.sum(axis=0) ** 2) / n_rows
    explained = np.zeros((len(codes), ranks.shape[1] + len(codes)))
    for row, one in zip(explained, indicators, strict=True):
        if (repeats := n_rows - one.shape[1]) < min(_FEWEST_REPEATS, n_rows / 2):
            continue
        scaled = (sparse.diags_array(one.sum(axis=0) ** -0.5) @ one.T).tocsr()
        within = np.bincount(owner, (scaled @ every).power(2).sum(axis=0))
        of_categories = (within - by_chance) / np.maximum(n_rows - by_chance, 1)
        shares = np.concatenate([((scaled @ ranks) ** 2).sum(axis=0), of_categories])
        row[:] = 1 - (1 - shares) * (n_rows - 1) / repeats
    return explained
