"""A matrix of features as ranks, dense or sparse, and views of those ranks."""

from typing import Any

import numpy as np

from weald.dataset.ranks.columns import MOST_SHORT_RANKS, rank_columns
from weald.dataset.ranks.dense import Ranks, arranged, most_ranks, rank_table
from weald.dataset.ranks.sparse import SparseRanks, in_best_storage, rank_sparse
from weald.runtime.simd import PADDING
from weald.trees.matrix import as_matrix

AnyRanks = Ranks | SparseRanks


def rank_features(
    features: Any, order: np.ndarray, seed: int, n_threads: int, *, exact: bool
) -> tuple[Any, AnyRanks]:
    """The features in the storage that suits them, and their ranks. Unless `exact`, close values may share one.

    Trees will list their rows in `order`, unless it is empty.
    """
    features, is_sparse = in_best_storage(features)
    if is_sparse:
        return features, rank_sparse(features, order, n_threads)
    return features, rank_table(
        features, features.shape[0] if exact else most_ranks(*features.shape), seed, n_threads
    )


def only_features(ranks: AnyRanks, features: np.ndarray, n_threads: int) -> AnyRanks:
    """The same ranks, of which searches see only some features."""
    wanted = np.zeros(len(ranks.columns), bool)
    wanted[features] = True
    remaining = ranks.features[wanted[ranks.features]]
    if isinstance(ranks, SparseRanks):
        return ranks._replace(features=remaining, n_places=len(remaining))
    return arranged(ranks, remaining, n_threads)


def with_other_values(ranks: Ranks, values: dict[int, np.ndarray], n_threads: int) -> Ranks:
    """Ranks some features again, and copies the rest."""
    slots, n_rows = list(values), ranks.n_rows
    matrix, starts = as_matrix(np.array(list(values.values())).T), np.arange(len(slots) + 1)
    limit = MOST_SHORT_RANKS if ranks.by_column.itemsize == 2 else n_rows
    new, new_columns, new_values = rank_columns(
        matrix, starts * matrix.feature_step, starts * n_rows, limit, n_threads
    )
    by_column, columns = ranks.by_column.copy(), ranks.columns.copy()
    by_column[:-PADDING].reshape(-1, n_rows)[slots] = new[:-PADDING].reshape(-1, n_rows)
    new_columns["first_value"] += len(ranks.values)
    columns[slots] = new_columns
    ranks = ranks._replace(
        by_column=by_column, columns=columns, values=np.concatenate([ranks.values, new_values])
    )
    return arranged(ranks, ranks.features, n_threads)


def rank_at(ranks: AnyRanks, feature: int, threshold: float) -> int:
    """The highest rank whose values are at most the threshold."""
    column = ranks.columns[feature]
    return int(
        ranks.values[column["first_value"] + 1 :][: column["n_ranks"]].searchsorted(threshold, side="right")
    )


def value_ranges(ranks: AnyRanks) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's least and greatest value."""
    columns = ranks.columns
    return columns["least"].copy(), ranks.values[columns["first_value"] + columns["n_ranks"]]
