"""The distribution of a quantity in rows like a given one, as a quantile regression forest estimates it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.errors import require_intact
from weald.model.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class LocalDistribution:
    """A sorted sample of the quantity is divided into bins, and `forest` predicts the share of similar rows in each.

    A row's quantile is then a quantile of that one sample, at another level: the row's *position* in it.
    The forest reads a row's prediction and width, after the model's features if `reads_features`.
    """

    forest: Ensemble  # Gives the share of rows up to the end of each bin.
    edges: np.ndarray  # Where the bins start and end in the sample, from 0 to 1.
    # For evenly spaced quantiles from 0 to 1, the quantile level that gave that coverage in calibration.
    levels: np.ndarray
    reads_features: bool

    def cumulative(
        self, features: Any, predicted: np.ndarray, width: np.ndarray, n_threads: int
    ) -> np.ndarray:
        return self.forest.raw(inputs(features if self.reads_features else None, predicted, width), n_threads)

    def positions(self, cumulative: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Shape (rows, quantiles)."""
        levels = np.interp(shares, np.linspace(0, 1, len(self.levels)), self.levels)
        rows, found = np.arange(len(cumulative)), np.empty((len(cumulative), len(shares)))
        for at, level in enumerate(levels):
            bins = np.count_nonzero(cumulative[:, :-1] < level, axis=1)
            start, stop = np.where(bins > 0, cumulative[rows, bins - 1], 0), cumulative[rows, bins]
            into = ((level - start) / np.maximum(stop - start, 1e-12)).clip(1e-6, 1 - 1e-6)
            found[:, at] = self.edges[bins] + into * (self.edges[bins + 1] - self.edges[bins])
        return found

    def check(self, n_features: int) -> None:
        self.forest.check(n_features * self.reads_features + 2)
        shares = (self.edges, self.levels)
        sound = all(one.ndim == 1 and len(one) > 1 and ((one >= 0) & (one <= 1)).all() for one in shares)
        require_intact(sound and len(self.edges) == self.forest.n_outputs + 1, "its calibration")


def inputs(features: Any, predicted: np.ndarray, width: np.ndarray) -> np.ndarray:
    columns = np.column_stack([predicted, np.broadcast_to(width, predicted.shape)])
    return columns if features is None else np.hstack([features, columns])


def at_positions(sample: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return sample.take(np.nan_to_num(positions * len(sample)).astype(np.intp), mode="clip")
