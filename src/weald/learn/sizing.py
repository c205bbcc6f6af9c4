"""A forest's plan before any pilot has flown, and its size once they have."""

from dataclasses import replace
from math import ceil, sqrt
from typing import Any, NamedTuple

import numpy as np

from weald.learn.members import FORCED_MIN_LEAF, Plan
from weald.learn.settings import BOOTSTRAP_SHARE, ForestSettings, count_rows, is_auto, make_bags
from weald.learn.training import Training

FEWEST_ROWS = 200  # On fewer, a pilot measures only noise.
WIDE = 200  # Columns. From here the time of a split grows with the columns tried.
USUAL_TREES = 100
_FEWEST_TREES, _MOST_TREES = 24, 200
_NOISE_OF_THE_FOREST = 0.01  # Trees are added until their own noise is this share of the squared error.
_MOST_NODES, _MOST_NODES_A_ROW = 11_000_000, 10
_NODES_WITH_CORRECTION = 1.35


class Verdict(NamedTuple):
    """What a pilot forest showed."""

    error: float  # The squared error of a forest of the usual size.
    noise: float  # The variance of one tree.
    nodes_a_row: float
    predicted: np.ndarray  # The first output, for each of the jury's rows.


def first_plan(asked: ForestSettings, training: Training) -> Plan:
    """What is left open set to where the search starts, which is also what a tiny table gets."""
    n_features, tiny = training.n_features, training.n_rows < FEWEST_ROWS
    tried = ceil(sqrt(n_features) if n_features >= WIDE else n_features / (2 if tiny else 3))
    usual: dict[str, Any] = {
        "max_features": min(n_features, max(2, tried)),  # With one, a split could not choose between columns.
        "min_samples_leaf": 1 if tiny or training.heads else 3,
    }
    left_open = {name: value for name, value in usual.items() if is_auto(getattr(asked, name))}
    return Plan(
        replace(asked, **left_open),
        forced_min_leaf=FORCED_MIN_LEAF if is_auto(asked.min_samples_leaf) else None,
    )


def can_correct(settings: ForestSettings, training: Training) -> bool:
    """A Poisson mean must stay positive, and a correction does not know that."""
    bags = make_bags(settings.bootstrap, settings.max_samples, training.n_rows, training.units)
    return settings.refine and not training.heads and settings.criterion != "poisson" and bags.leaves_rows_out


def sized(plan: Plan, asked: ForestSettings, training: Training, verdict: Verdict | None) -> Plan:
    """Settles the rows a tree, the number of members and their corrections, within a budget of nodes."""
    settings, n_rows = plan.settings, asked.planned_rows or training.n_rows
    leaf = count_rows(settings.min_samples_leaf, n_rows)
    if is_auto(asked.bootstrap) and is_auto(asked.max_samples) and asked.refine:
        # Where single rows are worth a leaf there is little noise to average away, and trees want more rows.
        # They get them if there will be enough trees to leave each row out of many.
        wants_rows = verdict is None or (leaf == 1 and verdict.noise > 2 * verdict.error)
        wants_rows &= n_rows * USUAL_TREES < _MOST_NODES
        if not wants_rows:
            settings = replace(settings, bootstrap=False, max_samples=BOOTSTRAP_SHARE)
    corrects = can_correct(asked, training) and n_rows >= FEWEST_ROWS // 4

    bags = make_bags(settings.bootstrap, settings.max_samples, n_rows, training.units)
    rows_a_tree = min(1, bags.share) * n_rows
    nodes_a_member = (
        (verdict.nodes_a_row if verdict else 2) * rows_a_tree * (_NODES_WITH_CORRECTION if corrects else 1)
    )
    affordable = max(_MOST_NODES, _MOST_NODES_A_ROW * n_rows) / nodes_a_member
    if is_auto(asked.n_estimators):
        noisiness = verdict.noise / verdict.error if verdict and verdict.error else 1
        wanted = noisiness / _NOISE_OF_THE_FOREST
        count = max(_FEWEST_TREES, min(affordable, np.clip(wanted, 0.8 * USUAL_TREES, _MOST_TREES)))
        settings = replace(settings, n_estimators=2 * round(count / 2))
        if affordable < _FEWEST_TREES and is_auto(asked.min_samples_leaf):
            leaf = ceil(leaf * _FEWEST_TREES / affordable)
            settings = replace(settings, min_samples_leaf=leaf)
    correction_leaf = max(leaf + 5, 2 * leaf) if is_auto(asked.min_samples_leaf) else asked.min_samples_leaf
    wild = corrects and is_auto(asked.min_samples_leaf) and training.tame_targets is not training.targets
    return replace(
        plan, settings=settings, correction_leaf=correction_leaf if corrects else None, isolates_wild=wild
    )
