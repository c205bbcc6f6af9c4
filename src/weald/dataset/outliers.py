"""Limits on targets and weights: the target's natural bounds, and caps on the few rows that would decide all."""

import numpy as np

from weald.model.link import Bounds

_FEWEST_ROWS = 50
_TAIL_SHARE = 0.005
_OUTLIER_SPANS = 5  # 26 standard deviations past the tail of a normal distribution.
_POINT_MASS_SHARE, _FEWEST_POINT_MASS_ROWS = 0.01, 5


def cap_outliers(targets: np.ndarray) -> np.ndarray:
    """Moves values that lie far beyond all the rest to the end of their range. Else gives the same array."""
    if len(targets) < _FEWEST_ROWS:
        return targets
    n_tail = max(3, int(_TAIL_SHARE * len(targets)))
    low, high = np.partition(targets, [n_tail, len(targets) - 1 - n_tail], axis=0)[[n_tail, -1 - n_tail]]
    reach = np.where(high > low, _OUTLIER_SPANS * (high - low), np.inf)
    wild = (targets < low - reach) | (targets > high + reach)
    return np.where(wild, targets.clip(low, high), targets) if wild.any() else targets


def cap_weights(weights: np.ndarray | None) -> np.ndarray | None:
    """Caps each of the few heaviest rows at the weight of all the others together."""
    if weights is None or len(weights) < _FEWEST_ROWS:
        return weights
    n_light = len(weights) - max(1, int(_TAIL_SHARE * len(weights)))
    return np.minimum(weights, np.partition(weights, n_light)[:n_light].sum())


def is_point_mass(counts: np.ndarray, n_rows: int) -> np.ndarray:
    return counts >= max(_FEWEST_POINT_MASS_ROWS, _POINT_MASS_SHARE * n_rows)


def training_range(targets: np.ndarray) -> Bounds:
    return Bounds(tuple(targets.min(axis=0).tolist()), tuple(targets.max(axis=0).tolist()))


def natural_bounds(targets: np.ndarray, transform: str | None, *, drifts: bool) -> Bounds:
    """Zero for a target that never crosses it, and one for a share. Targets are on the fitted scale.

    Unless the target `drifts` with time, a least or greatest value that many rows have is a bound too.
    """
    least, greatest = targets.min(axis=0), targets.max(axis=0)
    keeps_sign = transform != "log"  # Zero stays zero under log1p, and a log gives only positive values.
    lows = np.where(keeps_sign & (least >= 0), 0, -np.inf)
    highs = np.where(keeps_sign & (greatest <= 0), 0, np.inf)
    if not drifts:
        highs = np.where((transform is None) & (least >= 0) & (greatest <= 1), np.minimum(highs, 1), highs)
        lows = np.where(is_point_mass((targets == least).sum(axis=0), len(targets)), least, lows)
        highs = np.where(is_point_mass((targets == greatest).sum(axis=0), len(targets)), greatest, highs)
    return Bounds(tuple(lows.tolist()), tuple(highs.tolist()))
