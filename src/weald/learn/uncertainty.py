"""Learns a model's `Uncertainty` from its errors on rows that it did not train on."""

from typing import Any

import numpy as np

from weald.learn.bags import Bags
from weald.learn.jury import Jury
from weald.learn.out_of_bag import out_of_bag_raw
from weald.learn.planting import Ground, tree_seeds
from weald.learn.settings import TreeSettings, make_recipe
from weald.learn.training import Roles, Training
from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.model.model import Outcome
from weald.model.uncertainty import Opinions, Uncertainty
from weald.table.schema import Schema
from weald.trees.matrix import by_rows

MOST_ROWS = 16_000  # Coverage is then known to a quarter of a percent.
_ROWS_A_KNOT, _MOST_KNOTS = 300, 12
_FEWEST_MEMBERS_FOR_SPREAD = 3  # Out of bag, for a typical row.
_LEAST_WIDTH = 0.25  # Of the typical spread.
_MOST_CELLS = 4_000_000  # Rows times trees.
_FEWEST_ROWS_FOR_DIFFICULTY, _DIFFICULTY_TREES, _WORTH_A_FOREST = 300, 24, 0.02
_ONE_KNOT = np.zeros(1)


def calibrate(
    linked: np.ndarray, targets: np.ndarray, link: Link, features: Any = None
) -> Uncertainty | None:
    """From held-out rows: the link's output, and the targets as in `Training`. None for several targets.

    Widths follow the size of the errors at each level of the prediction and, if the rows are independent
    and their `features` given, wherever else those foretell it.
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
    errors = residuals / np.interp(predicted, knots, widths)
    difficulty, errors = (
        (None, errors) if features is None else _learn_difficulty(by_rows(features)[::step], errors)
    )
    return Uncertainty(np.sort(errors), knots, widths, difficulty=difficulty)


def features_for_widths(training: Training, features: Any, rows: np.ndarray) -> Any:
    """What `calibrate` may learn widths from: nothing for classes or groups, and never the level scores."""
    if training.heads or training.groups is not None:
        return None
    return training.schema.unscored(by_rows(features)[rows])


def calibrate_forest(
    jury: Jury,
    ensemble: Ensemble,
    left_out: np.ndarray,
    link: Link,
    n_threads: int,
) -> Uncertainty | None:
    """`left_out` says which of the jury's rows each member never saw. Widths follow the members' spread."""
    if jury.targets.shape[1] > 1:
        return None
    if link.heads:
        raw, counts = jury.mean_raw(ensemble, left_out, n_threads)
        return calibrate(link(raw[counts > 0]), jury.targets[counts > 0], link)

    step = -(-len(jury.targets) * ensemble.n_trees // _MOST_CELLS)
    actual, left_out = jury.targets[::step, 0], left_out[:, ::step]
    opinions, counts = Opinions.of(ensemble, jury.features[::step], n_threads), left_out.sum(axis=0)
    predicted, spreads = opinions.pooled(left_out)
    if np.median(counts) < _FEWEST_MEMBERS_FOR_SPREAD:
        return calibrate(predicted[counts > 0, None], actual[counts > 0, None], link)
    least_width = (
        _LEAST_WIDTH * (np.median(spreads) + 0.1 * spreads.mean()) or np.abs(actual - predicted).mean() or 1.0
    )
    errors = ((actual - predicted) / (spreads + least_width))[counts > 1]

    # Only some members judged each row, and the whole forest errs less. How much less is extrapolated from
    # how much more half of them err.
    predicted, spreads = opinions.pooled(left_out & (left_out.cumsum(axis=0) % 2 == 1))
    halved = ((actual - predicted) / (spreads + least_width))[counts > 2]
    typical, worse = (np.quantile(np.abs(some), 0.9) for some in (errors, halved))
    errors *= np.clip(typical / worse if worse else 1, 0.7, 1) ** (1 - left_out.mean())
    features = jury.features[::step][counts > 1]
    difficulty, errors = _learn_difficulty(features, errors) if jury.independent else (None, errors)
    return Uncertainty(np.sort(errors), _ONE_KNOT, np.array([least_width], np.float64), True, difficulty)


def _learn_difficulty(features: Any, errors: np.ndarray) -> tuple[Ensemble | None, np.ndarray]:
    """A small forest that foretells the errors' size, if one can, and the errors divided by that.

    Trees split where the mean changes, so the model's own cannot show noise that changes by itself.
    """
    n_rows, sizes = len(errors), np.abs(errors)
    if n_rows < _FEWEST_ROWS_FOR_DIFFICULTY or not np.median(sizes):
        return None, errors
    sizes = np.minimum(sizes, np.quantile(sizes, 0.99)) + 0.05 * np.median(sizes)
    schema = Schema.of_numbers(features.shape[1])
    training = Training(
        schema, features, sizes[:, None], None, None, None, Outcome(), Roles(classify=False), ()
    )
    settings = TreeSettings(splitter="sampled", max_features=0.7, min_samples_leaf=max(25, n_rows // 80))
    bags, seeds = Bags(n_rows, n_rows, n_rows // 2, replace=False), tree_seeds(0, 0, _DIFFICULTY_TREES)
    forest = Ground.of(training, settings, 0, 1).plant(make_recipe(settings, training), bags, seeds)
    foretold = np.nan_to_num(out_of_bag_raw(forest, bags, seeds, features, 1)[:, 0], nan=sizes.mean())
    if np.mean((sizes - foretold) ** 2) > (1 - _WORTH_A_FOREST) * sizes.var():
        return None, errors
    return forest, errors / foretold
