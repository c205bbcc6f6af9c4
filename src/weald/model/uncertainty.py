"""Quantiles, intervals and sets of classes, by conformal prediction from a stored sample of errors."""

from dataclasses import dataclass
from math import ceil
from numbers import Real
from typing import Any

import numpy as np

from weald.errors import InputError, require_intact
from weald.model.distribution import LocalDistribution, at_positions
from weald.model.ensemble import Ensemble
from weald.model.link import Bounds
from weald.runtime.threads import thread_map

_ROWS_AT_ONCE = 8192
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`errors` are sorted, and come from rows that the model had not trained on.

    For classes, an error is one minus the probability of the true class. For numbers, it is the residual on
    the fitted scale divided by the row's width. That is `widths`, interpolated at the prediction between
    `knots`, plus a forest's spread (`spread.py`) if `by_spread`, times what `difficulty` predicts if there is one.

    A quantile is the prediction plus the width times a quantile of the errors: of all of them or, with
    `of_errors`, of those in rows like this one. `of_targets` gives a second estimate, from the sorted `targets`
    of similar rows, for predictions within `reach`. Its weight is `target_share`, or 1 where it is one of the point
    `masses`: target values that many rows have exactly, such as 0.
    """

    errors: np.ndarray
    knots: np.ndarray
    widths: np.ndarray
    by_spread: bool = False
    difficulty: Ensemble | None = None
    bounds: Bounds | None = None
    of_errors: LocalDistribution | None = None
    of_targets: LocalDistribution | None = None
    targets: np.ndarray | None = None
    reach: np.ndarray | None = None
    masses: np.ndarray | None = None
    target_share: float = 0.0
    # With point masses, shape (2, n): nominal coverages, and the coverage that each had in calibration.
    coverages: np.ndarray | None = None

    def width(
        self, features: Any, predicted: np.ndarray, spread: np.ndarray | float, n_threads: int
    ) -> np.ndarray:
        width = np.interp(predicted, self.knots, self.widths) + spread
        return width if self.difficulty is None else width * self.difficulty.raw(features, n_threads)[:, 0]

    def checked_quantiles(self, quantiles: Any) -> np.ndarray:
        shares = np.atleast_1d(quantiles).tolist()
        if np.ndim(shares) != 1 or not shares:
            raise InputError("quantiles must be a number or a list of numbers, such as [0.1, 0.5, 0.9].")
        for share in shares:
            require_share(share, "Each quantile")
            self._require_rows(min(share, 1 - share), f"The {share:g} quantile")
        return np.array(shares)

    def quantiles(
        self,
        features: Any,
        predicted: np.ndarray,
        spread: np.ndarray | float,
        shares: np.ndarray,
        n_threads: int,
    ) -> np.ndarray:
        """Shape (rows, quantiles), on the fitted scale."""
        width = self.width(features, predicted, spread, n_threads)
        found = np.empty((len(predicted), len(shares)))

        def fill(start: int) -> None:
            rows = slice(start, start + _ROWS_AT_ONCE)
            by_errors, by_targets = (
                part and part.cumulative(features[rows], predicted[rows], width[rows], 1)
                for part in (self.of_errors, self.of_targets)
            )
            found[rows] = self.combine(predicted[rows], width[rows], by_errors, by_targets, shares)

        thread_map(fill, range(0, len(predicted), _ROWS_AT_ONCE), n_threads)
        return found

    def combine(
        self, predicted: np.ndarray, width: np.ndarray, by_errors: Any, by_targets: Any, shares: np.ndarray
    ) -> np.ndarray:
        """The quantiles, given the cumulative shares that `of_errors` and `of_targets` predict."""
        if self.of_errors is None:
            # Rounding outward from the median makes the coverage hold for a finite sample.
            ranks = (len(self.errors) + 1) * shares
            ranks = np.where(shares >= 0.5, np.ceil(ranks - _ROUNDING), np.floor(ranks + _ROUNDING))
            errors = self.errors.take(ranks.astype(np.intp) - 1, mode="clip")
        else:
            errors = at_positions(self.errors, self.of_errors.positions(by_errors, shares))
        values = predicted[:, None] + width[:, None] * errors
        if self.of_targets is not None:
            assert self.targets is not None
            assert self.reach is not None
            direct = at_positions(self.targets, self.of_targets.positions(by_targets, shares))
            within = ((self.reach[0] <= predicted) & (predicted <= self.reach[1]))[:, None]
            values = np.where(within, values + self.target_share * (direct - values), values)
            # A quantile stays between the masses that the second estimate lies between, so that none cross.
            masses = np.concatenate([[-np.inf], [] if self.masses is None else self.masses, [np.inf]])
            low = masses[masses.searchsorted(direct, side="right") - 1]
            high = masses[masses.searchsorted(direct)]
            values = np.where(within, values.clip(low, high), values)
        return values if self.bounds is None else self.bounds(values)

    def tails(self, coverage: float) -> list[float]:
        require_share(coverage, "coverage")
        self._require_rows((1 - coverage) / 2, f"A coverage of {coverage:g}")
        if self.coverages is not None:
            # A bound on a point mass covers all the rows at that value, so the interval can be narrower. A margin
            # is kept: with exact overall coverage, the rows away from the mass would be covered too seldom.
            wanted = np.interp(
                coverage + (1 - coverage) / 7,
                self.coverages[1],
                self.coverages[0],
                left=coverage,
                right=coverage,
            )
            coverage = float(np.clip(wanted, max(2 * coverage - 1, coverage / 2), coverage))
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
        for part in (self.of_errors, self.of_targets):
            if part is not None:
                part.check(n_features)
        if self.bounds is not None:
            self.bounds.check(1)
        if self.of_targets is not None:
            lengths = [
                len(one) if one is not None and one.ndim == 1 else -1
                for one in (self.targets, self.reach, self.masses)
            ]
            require_intact(
                lengths[0] > 0 and lengths[1] == 2 and lengths[2] >= 0 <= self.target_share <= 1,
                "its calibration",
            )
        if (table := self.coverages) is not None:
            require_intact(
                table.ndim == 2 and len(table) == 2 and table.size > 0 and np.isfinite(table).all(),
                "its calibration",
            )


def require_share(value: object, what: str) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{what} must be a share above 0 and below 1, such as 0.9. Got {value!r} instead.")
