"""Chooses the settings that the user left open, by growing a few small forests."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from weald.learn.harm import does_harm
from weald.learn.jury import Jury
from weald.learn.members import Plan, trend_of
from weald.learn.out_of_bag import out_of_bag_raw
from weald.learn.planting import Ground, tree_seeds
from weald.learn.rare_effects import find_rare_effects
from weald.learn.settings import BOOTSTRAP_SHARE, ForestSettings, is_auto, make_recipe
from weald.learn.sizing import (
    FEWEST_ROWS,
    USUAL_TREES,
    WIDE,
    Verdict,
    can_correct,
    first_plan,
)
from weald.learn.training import Training, indicators
from weald.learn.trends import fit_trend, time_feature
from weald.model.ensemble import Ensemble
from weald.trees.routing import add_trees

JURY_CELLS = 60_000  # Rows times outputs.
_PILOT_ROWS = 20_000  # For each tree.
_FEWEST_PILOT_TREES, _MOST_PILOT_TREES = 12, 48
_FULL_PILOT_TREES = 4
_RARE_EFFECT_TREES, _MOST_RESIDUALS = 8, 2**25
_PILOT_SEED = 2**30  # Past any forest's own trees.
_LEAVES = (1, 3, 8, 20, 50, 120)

# A choice must lower the squared error by these shares to be worth its time, or its risk.
_WORTH_MORE_COLUMNS, _WORTH_MORE_REFINED_COLUMNS = 0.01, 0.08
_WORTH_SMALLER_LEAVES, _WORTH_SMALLER_CORRECTED_LEAVES = 0.003, 0.03
_WORTH_A_RISK_WITH_TIME = 0.08
_NOISE_OF_A_PILOT = 0.015
_COST_OF_MENDING = 0.1


def has_choices(settings: ForestSettings, training: Training) -> bool:
    open_ = any(map(is_auto, (settings.max_features, settings.min_samples_leaf, settings.n_estimators)))
    return training.n_rows >= FEWEST_ROWS and (open_ or (settings.refine and training.times is not None))


class Pilots:
    """Every pilot grows on the same bags, so that their errors differ only by their settings."""

    def __init__(self, ground: Ground, jury: Jury, asked: ForestSettings, seed: int) -> None:
        training = ground.training
        if training.tame_targets is not training.targets:
            tame = replace(training, targets=training.tame_targets)
            ground = replace(ground, training=tame).with_targets(tame.targets)
        self._ground, self._jury, self._asked, self._seed = ground, jury, asked, seed
        n_trees = np.clip(2 * (_PILOT_ROWS // training.n_rows), _FEWEST_PILOT_TREES, _MOST_PILOT_TREES)
        self._draw_bags(_PILOT_ROWS, n_trees)
        wanted = indicators(jury.tame_targets, training.heads)[:, -ground.n_outputs :].astype(np.float64)
        self._centre = np.average(wanted, axis=0, weights=jury.weights)
        self._wanted = wanted - self._centre
        self._start(first_plan(asked, training))

    def _start(self, plan: Plan) -> None:
        self.plan, (self.verdict, forest) = plan, self._judge(plan)
        self._kept = self._bags, self._seeds, forest

    def _draw_bags(self, most_rows: int, n_trees: int) -> None:
        training = self._ground.training
        share = min(BOOTSTRAP_SHARE, most_rows / training.n_rows)
        self._bags = self._ground.bags(False, share)
        self._seeds = tree_seeds(self._seed, _PILOT_SEED, _PILOT_SEED + n_trees)
        self._left_out = self._jury.left_out(self._bags, self._seeds, self._ground.n_threads)

    def choose(self) -> None:
        asked, training = self._asked, self._ground.training
        if is_auto(asked.max_features):
            start, most = self.plan.settings.max_features, training.n_features
            more = sorted({min(most, start << step) for step in range(1, 5)} - {start})
            # Corrections, and sharpening among many classes, recover most of what few columns lose.
            refined = asked.refine and training.heads != (2,)
            worth = _WORTH_MORE_REFINED_COLUMNS if refined or most >= WIDE else _WORTH_MORE_COLUMNS
            if not self._climb("max_features", more, worth, finer=True):
                self._climb("max_features", [start // 2] if start > 3 else [], _WORTH_MORE_COLUMNS)
        if is_auto(asked.min_samples_leaf):
            start = self.plan.settings.min_samples_leaf
            worth = _WORTH_SMALLER_CORRECTED_LEAVES if can_correct(asked, training) else _WORTH_SMALLER_LEAVES
            before = self.verdict.error
            self._climb("min_samples_leaf", [leaf for leaf in _LEAVES if leaf < start], worth, finer=True)
            # A gain within the noise of a pilot must not hide a real one from larger leaves.
            if 0 <= before - self.verdict.error <= _NOISE_OF_A_PILOT * before:
                larger = [leaf for leaf in _LEAVES if start < leaf <= self._largest_leaf()]
                self._climb("min_samples_leaf", larger, -_WORTH_SMALLER_LEAVES, _NOISE_OF_A_PILOT)
        if self._jury.rows is None and asked.refine:
            self._choose_for_time()
            if len(self.plan.left_out) or self.plan.trend is not None:
                self._confirm_for_time()
        self._force_rare_effects()

    def _force_rare_effects(self) -> None:
        plan, ground, training = self.plan, self._ground, self._ground.out_of_bag
        recipe, settings = make_recipe(plan.settings, training), plan.settings
        limited = settings.max_depth or settings.max_leaf_nodes or settings.min_weight_fraction_leaf
        if limited or recipe.limits.monotonic or training.n_rows * ground.n_outputs > _MOST_RESIDUALS:
            return
        bags, seeds, forest = self._kept
        forest, seeds = forest.members(0, _RARE_EFFECT_TREES), seeds[:_RARE_EFFECT_TREES]
        raw = out_of_bag_raw(forest, bags, seeds, training.features, ground.n_threads)
        targets = indicators(training.targets, training.heads)[:, -ground.n_outputs :].astype(np.float64)
        targets -= 0 if plan.trend is None else trend_of(plan.trend, ground)
        usable = np.ones(training.n_features, bool)
        usable[training.clock_features] = False
        residuals = np.nan_to_num(targets - raw)
        self.plan = replace(
            plan,
            forced=find_rare_effects(training.features, usable, targets, residuals, training.tame_weights),
        )

    def _confirm_for_time(self) -> None:
        """A wrong choice here costs dearly, and a thin sample misjudges time, so fresh full trees decide."""
        proposed, sampled, n_rows = self.plan, self.verdict, self._ground.training.n_rows
        self._draw_bags(n_rows, _FULL_PILOT_TREES if n_rows > 4 * _PILOT_ROWS else len(self._seeds))
        self._seeds = ~self._seeds
        self._start(replace(proposed, left_out=proposed.left_out[:0], trend=None))
        self._try(proposed, _WORTH_A_RISK_WITH_TIME)
        self.verdict = sampled

    def _choose_for_time(self) -> None:
        training = self._ground.training
        clocks, feature = training.clock_features, time_feature(training)
        if 0 < len(clocks) < training.n_features:
            self._try(replace(self.plan, left_out=clocks), _WORTH_A_RISK_WITH_TIME)
        if feature is None or training.targets.shape[1] > 1 or not can_correct(self._asked, training):
            return
        # A trend's tree knows nothing of monotonic constraints.
        if not make_recipe(self.plan.settings, training).limits.monotonic:
            trend = fit_trend(self._ground, self._asked.splitter, feature)
            if trend is not None:
                self._try(replace(self.plan, trend=trend), _WORTH_A_RISK_WITH_TIME)

    def _largest_leaf(self) -> float:
        """A jury may hold no row of a rare class, and would not notice leaves too large for it."""
        training = self._ground.training
        counts = np.bincount(training.targets[:, 0]) if training.heads else np.empty(0)
        return min(
            self._bags.share * training.n_rows / 20, counts[counts > 3].min(initial=training.n_rows) / 4
        )

    def _climb(
        self, name: str, values: Iterable[Any], worth: float, noise: float = 0, *, finer: bool = False
    ) -> bool:
        """Takes each value that pays, until one falls short by more than `noise`. Returns whether any did."""
        start = self.plan
        for value in values:
            settings = replace(self.plan.settings, **{name: value})
            if self._try(replace(self.plan, settings=settings), worth, finer=finer) <= worth - noise:
                break
        return self.plan is not start

    def _try(self, plan: Plan, worth: float, *, finer: bool = False) -> float:
        """Returns the share by which the plan lowers the error, and adopts it if that is above `worth`.

        A plan that clearly hurts by another score gains nothing. A `finer` one, of more columns or smaller
        leaves, is also adopted if it mends such harm.
        """
        verdict, forest = self._judge(plan)
        gain = 1 - verdict.error / self.verdict.error if self.verdict.error else -1.0
        if gain > worth and self._does_harm(
            self.verdict, verdict, by_category=plan.trend is not self.plan.trend
        ):
            gain = -1.0
        elif finer and -_COST_OF_MENDING < gain <= worth and self._does_harm(verdict, self.verdict):
            gain = 1.0
        if gain > worth:
            self.plan, self.verdict, self._kept = plan, verdict, (self._bags, self._seeds, forest)
        return gain

    def _does_harm(self, before: Verdict, after: Verdict, *, by_category: bool = False) -> bool:
        jury, training = self._jury, self._ground.training
        if training.heads:
            return False
        codes = (
            slot
            for slot, one in enumerate(training.schema.features if by_category else ())
            if one.operation == "code"
        )
        segments = [np.nan_to_num(jury.features[:, slot] + 1).astype(np.intp) for slot in codes]
        return does_harm(jury.tame_targets[:, 0], before.predicted, after.predicted, jury.weights, segments)

    def _judge(self, plan: Plan) -> tuple[Verdict, Ensemble]:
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
        pooled = (first[:, 0] * n_first + second[:, 0] * n_second) / np.maximum(n_first + n_second, 1)
        predicted = pooled + self._centre[0]
        if self._asked.refine and product(first, second) > 0:
            # Refining will stretch timid predictions, so timidity is not held against a pilot.
            stretch = np.clip(product(first + second, wanted) / 2 / product(first, second), 1, 1.5)
            first, second = first * stretch, second * stretch
        noise = product(apart, apart, n_first * n_second / np.maximum(n_first + n_second, 1))
        error = max(product(first - wanted, second - wanted), 0) + noise / USUAL_TREES
        return Verdict(error, noise, forest.n_nodes / int(forest.trees.sizes.sum()), predicted), forest
