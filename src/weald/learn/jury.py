"""The rows on which a forest's choices are judged: a sample of those out of bag, or else the latest."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.learn.bags import Bags, out_of_bag_bits
from weald.learn.training import Training
from weald.model.ensemble import Ensemble
from weald.trees.matrix import by_rows
from weald.trees.routing import add_trees

_BAGS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class Jury:
    features: Any
    targets: np.ndarray  # As in `Training`.
    weights: np.ndarray | None
    rows: np.ndarray | None  # Their positions in the training table, or None if they are not in it.
    independent: bool = True  # They do not come in groups.

    @classmethod
    def of(cls, training: Training, most_rows: int, *, trained_on: bool) -> "Jury":
        """One row from each of up to `most_rows` equal stretches of a table."""
        n_rows = training.n_rows
        rows = np.arange(min(n_rows, most_rows))
        if n_rows > most_rows:
            starts, stops = rows * n_rows // most_rows, (rows + 1) * n_rows // most_rows
            rows = starts + (np.random.default_rng(0).random(most_rows) * (stops - starts)).astype(np.int64)
        weights = None if training.weights is None else training.weights[rows]
        features = training.features
        features = features.take(rows, axis=0) if _is_by_row(features) else by_rows(features)[rows]
        return cls(
            features, training.targets[rows], weights, rows if trained_on else None, training.groups is None
        )

    def left_out(self, bags: Bags, seeds: np.ndarray, n_threads: int) -> np.ndarray:
        """Members by rows: whether the member never saw the row."""
        if self.rows is None:
            return np.ones((len(seeds), len(self.targets)), bool)
        byte, bit = self.rows >> 3, (1 << (self.rows & 7)).astype(np.uint8)
        lots = (seeds[start : start + _BAGS_AT_ONCE] for start in range(0, len(seeds), _BAGS_AT_ONCE))
        return np.vstack(
            [out_of_bag_bits(bags, lot, n_threads).view(np.uint8)[:, byte] & bit > 0 for lot in lots]
        )

    def mean_raw(
        self, ensemble: Ensemble, chosen: np.ndarray, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the mean raw score of its chosen members, and how many they are."""
        sums, counts = np.zeros((len(self.targets), ensemble.n_outputs)), chosen.sum(axis=0)
        add_trees(ensemble.trees, self.features, sums, n_threads, ensemble.per_tree(_as_words(chosen)))
        return sums / np.maximum(counts, 1)[:, None] + ensemble.base, counts


def _is_by_row(features: Any) -> bool:
    return isinstance(features, np.ndarray) and features.flags.c_contiguous


def _as_words(chosen: np.ndarray) -> np.ndarray:
    words = np.zeros((len(chosen), -(-chosen.shape[1] // 64)), np.int64)
    packed = np.packbits(chosen, axis=1, bitorder="little")
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words
