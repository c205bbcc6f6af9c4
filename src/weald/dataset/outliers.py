"""Limits on targets and weights: the target's natural bounds, and caps on the few rows that would decide all."""

import numpy as np

from weald.model.link import Bounds

_FEWEST_ROWS = 50  # With fewer, the rest of the rows do not show what is usual.
_TAIL_SHARE, _OUTLIER_SPANS = (
    0.005,
    5,
)  # That is 26 standard deviations past the tail of a normal distribution.
_CLUSTER_SHARE, _CLUSTER_RATIO = 0.02, 20  # More rows than this are a segment, which tuning should see.
_HEAVY_SHARE = 0.05  # More heavy rows than this are the table, and the light ones are meant to count little.
_FEWEST_EFFECTIVE_ROWS = 200  # Ten in each tail of a 90% interval.
_POINT_MASS_SHARE, _FEWEST_POINT_MASS_ROWS = 0.01, 5


def cap_outliers(targets: np.ndarray) -> np.ndarray:
    """Moves values that lie far beyond all the rest to the end of their range. Else gives the same array."""
    if len(targets) < _FEWEST_ROWS:
        return targets
    ranges = np.array([_usual_range(column) for column in targets.T]).T
    return targets if np.isinf(ranges).all() else targets.clip(*ranges)


def _usual_range(values: np.ndarray) -> tuple[float, float]:
    """The least and greatest value that is no outlier, or an infinity on a side with no outliers."""
    n_tail, n_cluster = max(3, int(_TAIL_SHARE * len(values))), max(3, int(_CLUSTER_SHARE * len(values)))
    parted = np.partition(values, [n_cluster, len(values) - 1 - n_cluster])
    lowest, highest = np.sort(parted[: n_cluster + 1]), -np.sort(-parted[-1 - n_cluster :])
    span, ends = highest[n_tail] - lowest[n_tail], []
    for tail, other, sign in ((lowest, highest[-1], -1), (highest, lowest[-1], 1)):
        # An outlier lies far past the tail, or among a few values far past the next one.
        distances = sign * (tail - other)
        far = (distances[:-1] > distances[n_tail] + _OUTLIER_SPANS * span) & (span > 0)
        far |= (distances[:-1] > _CLUSTER_RATIO * distances[1:]) & (distances[1:] > 0)
        ends.append(tail[np.flatnonzero(far)[-1] + 1] if far.any() else sign * np.inf)
    return ends[0], ends[1]


def cap_weights(weights: np.ndarray | None) -> np.ndarray | None:
    """Caps each of the few heaviest rows at the weight of all the others together."""
    if weights is None or len(weights) < _FEWEST_ROWS:
        return weights
    n_light = len(weights) - int(_HEAVY_SHARE * len(weights))
    return np.minimum(weights, np.partition(weights, n_light)[:n_light].sum())


def cap_for_quantiles(weights: np.ndarray | None) -> np.ndarray | None:
    """Caps the heaviest weights until enough rows count for a tail's quantile to be more than noise."""
    if weights is None or not len(weights):
        return None
    for share in (1, 0.99, 0.97, 0.95):
        capped = np.minimum(weights, np.quantile(weights, share))
        if capped.sum() ** 2 / (capped @ capped) >= min(_FEWEST_EFFECTIVE_ROWS, len(weights) / 5):
            break
    return capped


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
