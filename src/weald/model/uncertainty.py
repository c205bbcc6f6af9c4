"""Quantiles, intervals and sets of classes, by conformal prediction from a stored sample of errors."""

from dataclasses import dataclass
from math import ceil, floor
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from weald.errors import InputError, require_intact
from weald.model.ensemble import Ensemble
from weald.runtime.threads import thread_map
from weald.trees.routing import find_leaves

_MOST_CELLS = 2**20  # Rows times members held at once.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`errors` are sorted, and come from rows that the model had not trained on.

    For classes, an error is one minus the probability of the true class. For numbers, it is the residual on
    the fitted scale divided by the row's width. That is `widths`, interpolated at the prediction between
    `knots`, plus the spread of a forest's `Opinions` if `by_spread`, times what
    `difficulty` predicts if there is one.
    """

    errors: np.ndarray
    knots: np.ndarray
    widths: np.ndarray
    by_spread: bool = False
    difficulty: Ensemble | None = None

    def width(
        self, features: Any, predicted: np.ndarray, spread: np.ndarray | float, n_threads: int
    ) -> np.ndarray:
        width = np.interp(predicted, self.knots, self.widths) + spread
        return width if self.difficulty is None else width * self.difficulty.raw(features, n_threads)[:, 0]

    def error_quantiles(self, quantiles: Any) -> np.ndarray:
        """Each rounded outward from the median, which makes the coverage hold for a finite sample."""
        shares, n = np.atleast_1d(quantiles).tolist(), len(self.errors)
        if np.ndim(shares) != 1 or not shares:
            raise InputError("quantiles must be a number or a list of numbers, such as [0.1, 0.5, 0.9].")
        for share in shares:
            require_share(share, "Each quantile")
            self._require_rows(min(share, 1 - share), f"The {share:g} quantile")
        ranks = [
            ceil((n + 1) * q - _ROUNDING) if q >= 0.5 else floor((n + 1) * q + _ROUNDING) for q in shares
        ]
        return self.errors[np.array(ranks) - 1]

    def tails(self, coverage: float) -> list[float]:
        require_share(coverage, "coverage")
        self._require_rows((1 - coverage) / 2, f"A coverage of {coverage:g}")
        return [(1 - coverage) / 2, (1 + coverage) / 2]

    def likely_classes(self, probabilities: np.ndarray, coverage: float) -> np.ndarray:
        require_share(coverage, "coverage")
        self._require_rows(1 - coverage, f"A coverage of {coverage:g}")
        worst = self.errors[ceil((len(self.errors) + 1) * coverage - _ROUNDING) - 1]
        return 1 - probabilities <= worst + _ROUNDING

    def _require_rows(self, tail: float, what: str) -> None:
        if len(self.errors) < (needed := ceil(1 / tail - 1 - 1e-6)):
            raise InputError(
                f"{what} needs at least {needed:,} rows to calibrate on, and this model had "
                f"{len(self.errors):,}. Ask for less, or train on more rows."
            )

    def check(self, n_features: int) -> None:
        if self.difficulty is not None:
            self.difficulty.check(n_features)
        arrays = (self.errors, self.knots, self.widths)
        sound = all(
            array.ndim == 1 and array.dtype.kind == "f" and np.isfinite(array).all() for array in arrays
        )
        require_intact(sound and len(self.knots) == len(self.widths) > 0, "its calibration")


def require_share(value: object, what: str) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{what} must be a share above 0 and below 1, such as 0.9. Got {value!r} instead.")


class Opinions(NamedTuple):
    """Members by rows: each member's prediction, and the standard deviation within the leaf that it ends at."""

    predictions: np.ndarray
    scatters: np.ndarray

    @classmethod
    def of(cls, forest: Ensemble, features: Any, n_threads: int) -> "Opinions":
        trees, size = forest.trees, forest.trees_per_member
        leaves = find_leaves(trees, features, n_threads).T
        values = trees.values[leaves + trees.index["first_value"][:, None]] * trees.index["weight"][:, None]
        predictions = values.reshape(forest.n_members, size, -1).sum(axis=1) + forest.base
        # A correction's leaves hold what the first tree could not explain, and that is the noise.
        last_grown = slice(min(1, size - 1), None, size)
        impurities = trees.impurities[leaves[last_grown] + trees.index["first_leaf"][last_grown, None]]
        variances = (
            2 * predictions * impurities if forest.impurity.logarithmic else impurities
        )  # Poisson deviance.
        return cls(predictions, np.sqrt(np.clip(variances, 0, np.finfo(variances.dtype).max)))

    def pooled(self, chosen: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the chosen members' mean, and their spread: how far they differ, and how noisy it is there."""
        counts = np.broadcast_to(chosen, self.predictions.shape).sum(axis=0)
        mean = self.predictions.sum(axis=0, where=chosen) / np.maximum(counts, 1)
        variance = np.square(self.predictions - mean).sum(axis=0, where=chosen) / np.maximum(counts - 1, 1)
        scatter = self.scatters.sum(axis=0, where=chosen, dtype=np.float64) / np.maximum(counts, 1)
        return mean, np.sqrt(variance + scatter**2)


def mean_and_spread(forest: Ensemble, features: Any, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    step = max(64, _MOST_CELLS // forest.n_trees)

    def pool(start: int) -> tuple[np.ndarray, np.ndarray]:
        return Opinions.of(forest, features[start : start + step], 1).pooled()

    step = min(step, max(64, -(-features.shape[0] // n_threads)))
    means, spreads = zip(
        (np.empty(0),) * 2, *thread_map(pool, range(0, features.shape[0], step), n_threads), strict=True
    )
    return np.concatenate(means), np.concatenate(spreads)
