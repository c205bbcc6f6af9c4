"""Quantiles, intervals and sets of classes, by conformal prediction from a stored sample of errors."""

from dataclasses import dataclass
from math import ceil, floor
from numbers import Real
from typing import Any

import numpy as np

from weald.errors import InputError, require_intact
from weald.model.ensemble import Ensemble

_MOST_CELLS = 2**22  # Rows times members held at once.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """`errors` are sorted, and come from rows that the model had not trained on.

    For classes, an error is one minus the probability of the true class. For numbers, it is the residual on
    the fitted scale divided by the row's width. That is `widths`, interpolated at the prediction between
    `knots`, plus the standard deviation of the members if `by_spread`.
    """

    errors: np.ndarray
    knots: np.ndarray
    widths: np.ndarray
    by_spread: bool = False

    def width(self, predicted: np.ndarray, spread: np.ndarray | float = 0.0) -> np.ndarray:
        return np.interp(predicted, self.knots, self.widths) + spread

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

    def check(self) -> None:
        arrays = (self.errors, self.knots, self.widths)
        sound = all(
            array.ndim == 1 and array.dtype.kind == "f" and np.isfinite(array).all() for array in arrays
        )
        require_intact(sound and len(self.knots) == len(self.widths) > 0, "its calibration")


def require_share(value: object, what: str) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{what} must be a share above 0 and below 1, such as 0.9. Got {value!r} instead.")


def mean_and_spread(ensemble: Ensemble, features: Any, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a forest's members for each row, and their standard deviation."""
    step, parts = max(64, _MOST_CELLS // ensemble.n_members), [(np.empty(0), np.empty(0))]
    for start in range(0, features.shape[0], step):
        members = ensemble.raw_by_member(features[start : start + step], n_threads)[:, :, 0]
        mean = members.mean(axis=1)
        members -= mean[:, None]
        parts.append(
            (mean, np.sqrt(np.einsum("ij,ij->i", members, members) / max(1, ensemble.n_members - 1)))
        )
    means, spreads = zip(*parts, strict=True)
    return np.concatenate(means), np.concatenate(spreads)
