"""Learns a model's `Uncertainty` from its errors on rows that it did not train on."""

from dataclasses import replace

import numpy as np

from weald.calibration.error_forest import fit_error_forest, half_bags
from weald.calibration.quantiles import with_shape
from weald.cart.bags import tree_seeds
from weald.cart.out_of_bag import mean_raw, out_of_bag_raw
from weald.dataset.sampling import weighted_order_statistics
from weald.dataset.validation_sample import ValidationSample
from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.model.spread import MemberPredictions
from weald.model.uncertainty import Uncertainty

MOST_CALIBRATION_ROWS = 16_000  # Coverage is then known to a quarter of a percent.
_ROWS_A_KNOT, _MOST_KNOTS = 300, 12  # The mean size of 300 errors is known to about 4%.
_FEWEST_MEMBERS_FOR_SPREAD = 3  # Out of bag, for a typical row.
_LEAST_WIDTH = 0.25  # Of the typical spread. Where all the members happen to agree, they can still be wrong.
_MOST_CELLS = 4_000_000  # Rows times trees.
_FEWEST_ROWS_FOR_DIFFICULTY, _DIFFICULTY_TREES, _WORTH_A_FOREST = (
    300,
    24,
    0.02,
)  # The last is the R² that it must reach.
_ONE_KNOT = np.zeros(1)


def calibrate(validation: ValidationSample, linked: np.ndarray) -> Uncertainty | None:
    """From held-out rows and the link's output for them. None for several targets.

    Widths follow the size of the errors at each level of the prediction and, if the rows are independent,
    wherever else their features predict it.
    """
    if validation.targets.shape[1] > 1 or not len(linked):
        return None
    kept, validation = validation.sample(MOST_CALIBRATION_ROWS)
    linked, actual = linked[kept], validation.targets[:, 0]
    if validation.bounds is None:
        errors = weighted_order_statistics(
            1 - linked[np.arange(len(actual)), actual], validation.sample_weights
        )
        return Uncertainty(errors, _ONE_KNOT, _ONE_KNOT)
    # Features come first: what they say of the errors holds for the final model too, whose predictions differ.
    predicted, residuals = linked[:, 0], validation.capped_targets[:, 0] - linked[:, 0]
    difficulty, factors = _learn_difficulty(validation, residuals)
    sizes = np.abs(residuals) / factors
    bands = np.array_split(predicted.argsort(), np.clip(len(actual) // _ROWS_A_KNOT, 1, _MOST_KNOTS))
    knots = np.array([predicted[band].mean() for band in bands])
    widths = np.array([sizes[band].mean() for band in bands])
    widths += 0.1 * widths.mean() or 1  # No width may be zero.
    plain = Uncertainty(_ONE_KNOT, knots, widths, difficulty=difficulty)
    return _with_errors(plain, validation, predicted, np.interp(predicted, knots, widths) * factors)


def calibrate_forest(
    validation: ValidationSample, ensemble: Ensemble, left_out: np.ndarray, link: Link, n_threads: int
) -> Uncertainty | None:
    """`left_out` says which of the validation rows each member never saw. Widths follow the members' spread."""
    if validation.targets.shape[1] > 1:
        return None
    counts = left_out.sum(axis=0)
    if link.classes_per_target or np.median(counts) < _FEWEST_MEMBERS_FOR_SPREAD:
        raw, scored = mean_raw(ensemble, validation.features, left_out, n_threads)[0], np.flatnonzero(counts)
        return calibrate(validation.take(scored), link(raw[scored]))

    scored = np.flatnonzero(counts > 2)
    kept, validation = validation.take(scored).sample(_MOST_CELLS // ensemble.n_trees + 1)
    actual, left_out = validation.targets[:, 0], left_out[:, scored[kept]]
    opinions = MemberPredictions.of(ensemble, validation.features, n_threads)
    predicted, spreads = opinions.pooled(left_out)
    typical_spread = np.median(spreads) + 0.1 * np.minimum(spreads, np.quantile(spreads, 0.9)).mean()
    least_width = _LEAST_WIDTH * typical_spread or np.abs(actual - predicted).mean() or 1.0

    # Only some members scored each row, and the whole forest errs less. How much less is extrapolated from
    # how much more half of them err.
    by_half, half_spreads = opinions.pooled(left_out & (left_out.cumsum(axis=0) % 2 == 1))
    typical = np.quantile(np.abs(actual - predicted) / (spreads + least_width), 0.9)
    worse = np.quantile(np.abs(actual - by_half) / (half_spreads + least_width), 0.9)
    factor = np.clip(typical / worse if worse else 1, 0.7, 1) ** (1 - left_out.mean())
    difficulty, factors = _learn_difficulty(validation, (actual - predicted) / (spreads + least_width))
    plain = Uncertainty(_ONE_KNOT, _ONE_KNOT, np.array([least_width], np.float64), True, difficulty)
    found = _with_errors(plain, validation, predicted, (spreads + least_width) * factors)
    return replace(found, errors=found.errors * factor)


def _with_errors(
    plain: Uncertainty, validation: ValidationSample, predicted: np.ndarray, width: np.ndarray
) -> Uncertainty:
    errors = weighted_order_statistics(
        (validation.targets[:, 0] - predicted) / width, validation.sample_weights
    )
    return with_shape(replace(plain, errors=errors, bounds=validation.bounds), validation, predicted, width)


def _learn_difficulty(
    validation: ValidationSample, errors: np.ndarray
) -> tuple[Ensemble | None, np.ndarray | float]:
    """A small forest that predicts the errors' size, if one can, and what it predicts out of bag.

    Trees split where the mean changes, so the model's own cannot show noise that changes by itself.
    """
    n_rows, sizes, features = len(errors), np.abs(errors), validation.error_features
    if features is None or n_rows < _FEWEST_ROWS_FOR_DIFFICULTY or not np.median(sizes):
        return None, 1.0
    # One huge error must not draw the splits, and no width may be zero.
    sizes = np.minimum(sizes, np.quantile(sizes, 0.99)) + 0.05 * np.median(sizes)
    bags, seeds = half_bags(validation), tree_seeds(0, 0, _DIFFICULTY_TREES)
    forest = fit_error_forest(features, [sizes], max(25, n_rows // 80), bags, seeds)
    expected = np.nan_to_num(out_of_bag_raw(forest, bags, seeds, features, 1)[:, 0], nan=sizes.mean())
    if np.mean((sizes - expected) ** 2) > (1 - _WORTH_A_FOREST) * sizes.var():
        return None, 1.0
    return forest, expected
