"""Chooses the settings that the user left open, by growing a few small forests."""

from collections.abc import Iterable
from dataclasses import replace
from math import ceil, sqrt
from typing import Any, NamedTuple

import numpy as np

from weald.learn.jury import Jury
from weald.learn.members import Plan
from weald.learn.planting import Ground, tree_seeds
from weald.learn.settings import ForestSettings, bags_of, count_rows, is_auto, make_bags, make_recipe
from weald.learn.training import Training, indicators
from weald.learn.trends import clock_features, staircase, time_feature
from weald.trees.routing import add_trees

FEWEST_ROWS = 200  # On fewer, a pilot measures only noise.
JURY_CELLS = 60_000  # Rows times outputs.
_PILOT_ROWS = 20_000  # For each tree.
_FEWEST_PILOT_TREES, _MOST_PILOT_TREES = 12, 48
_PILOT_SEED = 2**30  # Past any forest's own trees.
_LEAVES = (1, 3, 8, 20, 50, 120)
_WIDE = 200  # Columns. From here the time of a split grows with the columns tried.

# A choice must lower the squared error by these shares to be worth its time, or its risk.
_WORTH_MORE_COLUMNS, _WORTH_MORE_REFINED_COLUMNS = 0.01, 0.08
_WORTH_SMALLER_LEAVES, _WORTH_SMALLER_CORRECTED_LEAVES = 0.003, 0.03
_WORTH_FEWER_CLOCKS, _WORTH_A_TREND = 0.03, 0.08

_BOOTSTRAP_SHARE = 0.632
_NOISE_OF_THE_FOREST = 0.01  # Trees are added until their own noise is this share of the squared error.
_FEWEST_TREES, _USUAL_TREES, _MOST_TREES = 24, 100, 200
_MOST_NODES, _MOST_NODES_A_ROW = 11_000_000, 10


class Verdict(NamedTuple):
    error: float  # The squared error of a forest of endless trees.
    noise: float  # What one tree adds to it.
    nodes_a_row: float


def first_plan(settings: ForestSettings, training: Training) -> Plan:
    """What is left open set to where the search starts, which is also what a tiny table gets."""
    n_features = training.n_features
    usual: dict[str, Any] = {
        "max_features": ceil(sqrt(n_features) if n_features >= _WIDE else n_features / 3),
        "min_samples_leaf": 1 if training.n_rows < FEWEST_ROWS or len(training.outcome.classes) else 3,
    }
    if training.n_rows < FEWEST_ROWS:
        usual["max_features"] = ceil(n_features / 2) if n_features < _WIDE else usual["max_features"]
    return Plan(
        replace(
            settings, **{name: value for name, value in usual.items() if is_auto(getattr(settings, name))}
        )
    )


def has_choices(settings: ForestSettings, training: Training) -> bool:
    open_ = any(map(is_auto, (settings.max_features, settings.min_samples_leaf, settings.n_estimators)))
    return training.n_rows >= FEWEST_ROWS and (open_ or (settings.refine and training.times is not None))


class Pilots:
    """Every pilot grows on the same bags, so that their errors differ only by their settings."""

    def __init__(self, ground: Ground, jury: Jury, asked: ForestSettings, seed: int) -> None:
        self._ground, self._jury, self._asked, training = ground, jury, asked, ground.training
        n_units = training.n_rows if training.groups is None else int(training.groups.max()) + 1
        share = min(_BOOTSTRAP_SHARE, _PILOT_ROWS / training.n_rows)
        self._bags = bags_of(training.n_rows, training.groups, max(1, int(share * n_units)), replace=False)
        n_trees = np.clip(2 * (_PILOT_ROWS // training.n_rows), _FEWEST_PILOT_TREES, _MOST_PILOT_TREES)
        self._seeds = tree_seeds(seed, _PILOT_SEED, _PILOT_SEED + n_trees)
        self._left_out = jury.left_out(self._bags, self._seeds, ground.n_threads)
        wanted = indicators(jury.targets, training.heads)[:, -ground.n_outputs :].astype(np.float64)
        self._centre = np.average(wanted, axis=0, weights=jury.weights)
        self._wanted = wanted - self._centre
        self.plan = first_plan(asked, training)
        self.verdict = self._judge(self.plan)

    def choose(self) -> None:
        asked, training = self._asked, self._ground.training
        if self._jury.rows is None and asked.refine:
            self._choose_for_time()
        if is_auto(asked.max_features):
            start, most = self.plan.settings.max_features, training.n_features
            more = sorted({min(most, start << step) for step in range(1, 5)} - {start})
            # Corrections, and sharpening among many classes, recover most of what few columns lose.
            refined = asked.refine and training.heads != (2,)
            worth = _WORTH_MORE_REFINED_COLUMNS if refined or most >= _WIDE else _WORTH_MORE_COLUMNS
            if not self._climb("max_features", more, worth):
                self._climb("max_features", [start // 2] if start > 3 else [], _WORTH_MORE_COLUMNS)
        if is_auto(asked.min_samples_leaf):
            start = self.plan.settings.min_samples_leaf
            worth = _WORTH_SMALLER_CORRECTED_LEAVES if can_correct(asked, training) else _WORTH_SMALLER_LEAVES
            if not self._climb("min_samples_leaf", [leaf for leaf in _LEAVES if leaf < start], worth):
                larger = [leaf for leaf in _LEAVES if start < leaf <= self._bags.most_rows / 20]
                self._climb("min_samples_leaf", larger, -_WORTH_SMALLER_LEAVES)

    def _choose_for_time(self) -> None:
        training = self._ground.training
        clocks, feature = clock_features(training), time_feature(training)
        if 0 < len(clocks) < training.n_features:
            self._try(replace(self.plan, left_out=clocks), _WORTH_FEWER_CLOCKS)
        unconstrained = (
            feature is not None and not make_recipe(self.plan.settings, training).limits.directions[feature]
        )
        if (
            feature is not None
            and unconstrained
            and can_correct(self._asked, training)
            and training.targets.shape[1] == 1
        ):
            self._try(replace(self.plan, trend=staircase(training, feature)), _WORTH_A_TREND)

    def _climb(self, name: str, values: Iterable[Any], worth: float) -> bool:
        """Takes each value in turn for as long as that pays. Returns whether any did."""
        start = self.plan
        for value in values:
            if not self._try(
                replace(self.plan, settings=replace(self.plan.settings, **{name: value})), worth
            ):
                break
        return self.plan is not start

    def _try(self, plan: Plan, worth: float) -> bool:
        verdict = self._judge(plan)
        if verdict.error < (1 - worth) * self.verdict.error:
            self.plan, self.verdict = plan, verdict
        return self.plan is plan

    def _judge(self, plan: Plan) -> Verdict:
        """Two halves of a forest have independent noise, so the product of their errors is free of it."""
        ground, jury, half = self._ground, self._jury, len(self._seeds) // 2
        recipe = make_recipe(plan.settings, ground.training)
        forest = plan.prepared(ground).plant(recipe, self._bags, self._seeds)
        (first, n_first), (second, n_second) = (
            jury.mean_raw(
                forest.members(start, start + half), self._left_out[start : start + half], ground.n_threads
            )
            for start in (0, half)
        )
        for raw in (first, second):
            raw -= self._centre
            if plan.trend is not None:
                add_trees(plan.trend, jury.features, raw, ground.n_threads)
        weights = (n_first * n_second > 0) * (1.0 if jury.weights is None else jury.weights)
        weights /= weights.sum() or 1

        def product(a: np.ndarray, b: np.ndarray, factors: np.ndarray | float = 1.0) -> float:
            return float(np.einsum("ij,ij->i", a, b) @ (weights * factors))

        wanted, apart = self._wanted, first - second
        if self._asked.refine and product(first, second) > 0:
            # Refining will stretch timid predictions, so timidity is not held against a pilot.
            stretch = np.clip(product(first + second, wanted) / 2 / product(first, second), 1, 1.5)
            first, second = first * stretch, second * stretch
        noise = product(apart, apart, n_first * n_second / np.maximum(n_first + n_second, 1))
        error = max(product(first - wanted, second - wanted), 0) + noise / _USUAL_TREES
        return Verdict(error, noise, forest.n_nodes / int(forest.trees.sizes.sum()))


def can_correct(settings: ForestSettings, training: Training) -> bool:
    """A Poisson mean must stay positive, and a correction does not know that."""
    bags = make_bags(settings.bootstrap, settings.max_samples, training.n_rows, training.groups)
    return settings.refine and not training.heads and settings.criterion != "poisson" and bags.leaves_rows_out


def sized(plan: Plan, asked: ForestSettings, training: Training, verdict: Verdict | None) -> Plan:
    """Settles the rows a tree, the number of members and their corrections, within a budget of nodes."""
    settings, n_rows = plan.settings, asked.planned_rows or training.n_rows
    leaf = count_rows(settings.min_samples_leaf, n_rows)
    if is_auto(asked.bootstrap) and is_auto(asked.max_samples) and asked.refine:
        # Where single rows are worth a leaf there is little noise to average away, and trees want more rows.
        # They get them if there will be enough trees to leave each row out of many.
        wants_rows = verdict is None or (leaf == 1 and verdict.noise > 2 * verdict.error)
        wants_rows &= n_rows * _USUAL_TREES < _MOST_NODES
        settings = (
            settings if wants_rows else replace(settings, bootstrap=False, max_samples=_BOOTSTRAP_SHARE)
        )
    corrects = can_correct(asked, training) and n_rows >= FEWEST_ROWS // 4

    bags = make_bags(settings.bootstrap, settings.max_samples, n_rows, training.groups)
    rows_a_tree = min(1, bags.n_draws / bags.n_units) * n_rows
    nodes_a_member = (verdict.nodes_a_row if verdict else 2) * rows_a_tree * (1.35 if corrects else 1)
    affordable = max(_MOST_NODES, _MOST_NODES_A_ROW * n_rows) / nodes_a_member
    if is_auto(asked.n_estimators):
        wanted = (
            verdict.noise / verdict.error / _NOISE_OF_THE_FOREST
            if verdict and verdict.error
            else _USUAL_TREES
        )
        count = max(_FEWEST_TREES, min(affordable, np.clip(wanted, 0.8 * _USUAL_TREES, _MOST_TREES)))
        settings = replace(settings, n_estimators=2 * round(count / 2))
        if affordable < _FEWEST_TREES and is_auto(asked.min_samples_leaf):
            leaf = ceil(leaf * _FEWEST_TREES / affordable)
            settings = replace(settings, min_samples_leaf=leaf)
    correction_leaf = max(leaf + 5, 2 * leaf) if is_auto(asked.min_samples_leaf) else asked.min_samples_leaf
    return replace(plan, settings=settings, correction_leaf=correction_leaf if corrects else None)
