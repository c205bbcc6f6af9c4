"""A network that also stores cross-fitted embeddings for its own training rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from weald.errors import require_intact
from weald.neural.inputs import is_matrix
from weald.neural.network import Network


@dataclass(frozen=True, eq=False)
class CrossFittedNetwork(Network):
    """A network and, for each fold, the vectors of rare categories as trained on the other folds."""

    kind: ClassVar[str] = "folded network"

    rare: tuple[np.ndarray, ...]  # For each embedding, its rows that differ between folds.
    vectors: tuple[tuple[np.ndarray, ...], ...]  # Those rows, for each fold and embedding.
    folds: np.ndarray  # Each training row's fold.
    hashes: np.ndarray  # Of each training row's features. Empty, as `folds` is, if no category is rare.

    def folds_of(self, features: np.ndarray) -> np.ndarray:
        """Each row's fold, or -1 for a new row.

        Training rows are recognised in any order or subset. Rows with equal features are recognised only in
        the whole training table, in its original order.
        """
        hashes = row_hashes(features) if len(self.hashes) else np.zeros(len(features), np.uint64)
        if np.array_equal(hashes, self.hashes):
            return self.folds
        known = pd.Index(self.hashes)
        alone = ~known.duplicated(keep=False)
        return np.append(self.folds[alone], -1)[known[alone].get_indexer(hashes)]

    def embed(self, at: int, features: np.ndarray, folds: np.ndarray, out: np.ndarray) -> None:
        """Writes each row's vector for the categorical input at position `at`."""
        table, rare = self.members[0].tables[at], self.rare[at]
        rows = self.members[0].inputs.categoricals[at].rows(features)
        place = np.full(len(table), -1)
        place[rare] = np.arange(len(rare))
        folded = (folds >= 0) & (place[rows] >= 0)
        rows = np.where(folded, len(table) + folds.astype(np.int64) * len(rare) + place[rows], rows)
        stacked = np.vstack([table, *(fold[at] for fold in self.vectors)], dtype=out.dtype)
        stacked.T.take(rows, axis=1, out=out.T, mode="clip")

    def check(self, n_features: int) -> None:
        super().check(n_features)
        tables, folds = self.members[0].tables, self.folds
        require_intact(all(len(one) == len(tables) for one in (self.rare, *self.vectors)), "the folds")
        for at, (table, rare) in enumerate(zip(tables, self.rare, strict=True)):
            inside = rare.ndim == 1 and rare.dtype == np.int64 and ((rare >= 0) & (rare < len(table))).all()
            shaped = inside and all(is_matrix(fold[at], len(rare), table.shape[1]) for fold in self.vectors)
            require_intact(shaped, "the folds' embeddings")
        typed = folds.dtype == np.int8 and self.hashes.dtype == np.uint64 and folds.ndim == 1
        require_intact(typed and folds.shape == self.hashes.shape, "the rows' folds")
        require_intact(((folds >= 0) & (folds < len(self.vectors))).all(), "the rows' folds")


def row_hashes(features: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(features), np.uint64)
    for column in features.T:
        plain = np.where(np.isnan(column), np.nan, column.astype(np.float64) + 0.0)  # One NaN, and one zero.
        hashes = pd.util.hash_array(hashes ^ plain.view(np.uint64))
    return hashes
