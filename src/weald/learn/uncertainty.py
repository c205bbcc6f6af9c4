"""Learns a model's `Uncertainty` from its errors on rows that it did not train on."""

import numpy as np

from weald.learn.jury import Jury
from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.model.uncertainty import Uncertainty

MOST_ROWS = 16_000  # Coverage is then known to a quarter of a percent.
_ROWS_A_KNOT, _MOST_KNOTS = 300, 12
_FEWEST_MEMBERS_FOR_SPREAD = 3  # Out of bag, for a typical row.
_ONE_KNOT = np.zeros(1)


def calibrate(linked: np.ndarray, targets: np.ndarray, link: Link) -> Uncertainty | None:
    """From held-out rows: the link's output, and the targets as in `Training`. None for several targets.

    Widths follow the size of the errors at each level of the prediction.
    """
    if targets.shape[1] > 1 or not len(targets):
        return None
    step = -(-len(targets) // MOST_ROWS)
    linked, actual = linked[::step], targets[::step, 0]
    if link.heads:
        return Uncertainty(np.sort(1 - linked[np.arange(len(actual)), actual]), _ONE_KNOT, _ONE_KNOT)
    predicted, residuals = linked[:, 0], actual - linked[:, 0]
    bands = np.array_split(predicted.argsort(), np.clip(len(actual) // _ROWS_A_KNOT, 1, _MOST_KNOTS))
    knots = np.array([predicted[band].mean() for band in bands])
    widths = np.array([np.abs(residuals[band]).mean() for band in bands])
    widths += 0.1 * widths.mean() or 1
    return Uncertainty(np.sort(residuals / np.interp(predicted, knots, widths)), knots, widths)


def calibrate_forest(
    jury: Jury, ensemble: Ensemble, left_out: np.ndarray, link: Link, n_threads: int
) -> Uncertainty | None:
    """`left_out` says which of the jury's rows each member never saw. Widths follow the members' spread."""
    if jury.targets.shape[1] > 1:
        return None
    if link.heads or np.median(left_out.sum(axis=0)) < _FEWEST_MEMBERS_FOR_SPREAD:
        raw, counts = jury.mean_raw(ensemble, left_out, n_threads)
        return calibrate(link(raw[counts > 0]), jury.targets[counts > 0], link)

    # Measured from the target, the sums of squares lose no digits.
    misses = jury.misses(ensemble, left_out, n_threads)
    residuals, spreads = _residuals_and_spreads(misses, left_out)
    least_width = 0.5 * (np.median(spreads) + 0.1 * spreads.mean()) or np.abs(residuals).mean() or 1.0
    errors = residuals / (spreads + least_width)

    # Only some members judged each row, and the whole forest errs less. How much less is extrapolated from
    # how much more half of them err.
    halved = _residuals_and_spreads(misses, left_out & (left_out.cumsum(axis=0) % 2 == 1))
    if len(halved[0]):
        typical, worse = (
            np.quantile(np.abs(e), 0.9) for e in (errors, halved[0] / (halved[1] + least_width))
        )
        errors *= np.clip(typical / worse if worse else 1, 0.7, 1) ** (1 - left_out.mean())
    return Uncertainty(np.sort(errors), _ONE_KNOT, np.array([least_width], np.float64), by_spread=True)


def _residuals_and_spreads(misses: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row with two or more chosen members. Both arguments are members by rows."""
    counts, masked = chosen.sum(axis=0), misses * chosen
    enough = counts > 1
    sums, squares, counts = (
        masked.sum(axis=0)[enough],
        np.einsum("ij,ij->j", masked, masked)[enough],
        counts[enough],
    )
    return sums / counts, np.sqrt(np.maximum(squares - sums**2 / counts, 0) / (counts - 1))
