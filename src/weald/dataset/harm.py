"""Whether a step that lowers the squared error clearly hurts by another score."""

from collections.abc import Sequence

import numpy as np

from weald.dataset.sampling import weighted_median

_MEDIAN_MARGIN, _SEGMENT_MARGIN = 0.1, 0.25  # By which an error may grow.
_STANDARD_ERRORS = 3.0  # Several comparisons are made, so each must be clear.
_N_BANDS = 5
_LEAST_SHARE = 0.02  # Of the rows. Among many small segments, some are worse by chance.


def does_harm(
    actual: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    weights: np.ndarray | None,
    segments: Sequence[np.ndarray] = (),
) -> bool:
    """Compares two predictions of validation rows: by median error, by relative error and in the worst segment.

    The segments are the fifths of the prediction, and the codes in each of `segments`.
    """
    old, new = np.abs(before - actual), np.abs(after - actual)
    weights = np.ones(len(actual)) if weights is None else weights
    if _median_is_worse(old, new, weights) or (
        actual.min() > 0 and _median_is_worse(old / actual, new / actual, weights)
    ):
        return True
    middle = (before + after) / 2
    bands = np.quantile(middle, np.arange(1, _N_BANDS) / _N_BANDS).searchsorted(middle)
    return any(_a_segment_is_worse(old, new, weights, codes) for codes in (bands, *segments))


def _median_is_worse(old: np.ndarray, new: np.ndarray, weights: np.ndarray) -> bool:
    """Clearly more than half of the new errors pass the old median and its margin."""
    bar = (1 + _MEDIAN_MARGIN) * weighted_median(old, weights)
    crossings = weights * ((new > bar).astype(np.float64) - (old > bar))
    excess = weights @ (new > bar) - weights.sum() / 2
    return bool(excess > 0 and crossings.sum() > _STANDARD_ERRORS * np.sqrt(crossings @ crossings))


def _a_segment_is_worse(old: np.ndarray, new: np.ndarray, weights: np.ndarray, codes: np.ndarray) -> bool:
    growth = weights * (new - (1 + _SEGMENT_MARGIN) * old)
    worse = np.bincount(codes, growth) > _STANDARD_ERRORS * np.sqrt(np.bincount(codes, growth**2))
    return bool(weights @ worse[codes] > _LEAST_SHARE * weights.sum())
