"""The rows on which a forest's choices are judged: a sample of those out of bag, or else the latest."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.learn.bags import Bags, out_of_bag_bits
from weald.learn.sampling import sample_rows
from weald.learn.settings import make_bags
from weald.learn.target_encoding import with_columns
from weald.learn.training import Training
from weald.model.ensemble import Ensemble
from weald.model.link import Bounds
from weald.trees.matrix import by_rows
from weald.trees.routing import add_trees

_BAGS_AT_ONCE = 64
_BY_ROW = ("features", "targets", "tame_targets", "weights", "sample_weights", "rows", "units")


@dataclass(frozen=True, eq=False)
class Jury:
    """Its arrays are as in `Training`."""

    features: Any
    targets: np.ndarray
    tame_targets: np.ndarray
    weights: np.ndarray | None
    sample_weights: np.ndarray | None
    rows: np.ndarray | None  # Their positions in the training table, or None if they are not in it.
    units: np.ndarray | None  # As in `Training`, but some codes may be unused.
    independent: bool  # They do not come in groups.
    drifts: bool  # They have an order in time.
    bounds: Bounds | None
    clock_features: np.ndarray

    @classmethod
    def of(
        cls, training: Training, rows: np.ndarray, features: Any = None, *, trained_on: bool = False
    ) -> "Jury":
        """Some rows of a table. `features` are theirs, if they are not to be the table's."""
        if features is None:
            whole = training.features
            features = whole.take(rows, axis=0) if _is_by_row(whole) else by_rows(whole)[rows]
        weights, sample_weights, units = (
            None if one is None else one[rows]
            for one in (training.tame_weights, training.sample_weights, training.units)
        )
        targets, tame_targets = training.targets[rows], training.tame_targets[rows]
        return cls(
            *(features, targets, tame_targets, weights, sample_weights, rows if trained_on else None, units),
            independent=training.groups is None,
            drifts=training.times is not None,
            bounds=training.bounds,
            clock_features=training.clock_features,
        )

    def take(self, rows: np.ndarray) -> "Jury":
        arrays: dict[str, Any] = {
            name: one[rows] for name in _BY_ROW if (one := getattr(self, name)) is not None
        }
        return replace(self, **arrays)

    @cached_property
    def lasting_features(self) -> Any:
        """What the size of errors may be learned from: nothing in groups, and no feature that only counts time."""
        if not self.independent or not isinstance(self.features, np.ndarray):
            return self.features if self.independent else None
        return with_columns(self.features, dict.fromkeys(self.clock_features.tolist(), np.zeros(1)))

    @cached_property
    def halves(self) -> Bags:
        """Bags for a small forest of these rows."""
        units = None if self.units is None else np.unique(self.units, return_inverse=True)[1]
        return make_bags(False, 0.5, len(self.targets), units)

    def sample(self, most: int) -> tuple[np.ndarray, "Jury"]:
        rows = sample_rows(len(self.targets), most)
        return rows, self if len(rows) == len(self.targets) else self.take(rows)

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
