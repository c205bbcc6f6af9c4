"""Grows a forest's members: each a tree, its residual tree, and perhaps trees for a trend and for wild targets."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from weald.grow.inputs import ForcedSplit
from weald.grow.nursery import Recipe
from weald.learn.bags import Bags
from weald.learn.harm import does_harm
from weald.learn.out_of_bag import out_of_bag_raw
from weald.learn.outliers import training_range
from weald.learn.planting import Ground
from weald.learn.sampling import sample_rows
from weald.learn.settings import ForestSettings, make_recipe
from weald.learn.training import Training
from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.runtime.progress import Progress
from weald.trees.routing import add_trees
from weald.trees.shelf import Shelf
from weald.trees.storage import Trees

# A row's target reaches its neighbours' residuals with the opposite sign, so out of bag a correction looks
# worth less than it is, by about this much of its weight.
UNDERRATED_BY = 0.4
FORCED_MIN_LEAF = 2
_MOST_WEIGHT = 1.2
_ROWS_CHECKED = 20_000


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that was chosen for a forest."""

    settings: ForestSettings
    correction_leaf: object = None  # The corrections' `min_samples_leaf`, or None for a forest without them.
    correction_weight: float | None = None  # None leaves it to the out-of-bag rows.
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # Features.
    trend: Trees | None = None
    forced: tuple[ForcedSplit, ...] = ()
    forced_min_leaf: int | None = None  # If they may part off fewer rows than a leaf otherwise needs.
    # Large leaves would spread a wild target over many rows, so its excess gets a tree with leaves of one row.
    isolates_wild: bool = False

    def recipe(self, training: Training) -> Recipe:
        recipe = make_recipe(self.settings, training)
        limits = recipe.limits._replace(forced_min_leaf=self.forced_min_leaf or recipe.limits.min_leaf)
        return replace(recipe, limits=limits, forced=self.forced)

    def link(self, training: Training) -> Link:
        """Without a trend, a forest stays within the range of its training targets."""
        if training.heads:
            return training.plain_link
        return Link(bounds=training_range(training.targets) if self.trend is None else training.bounds)

    def prepared(self, ground: Ground) -> Ground:
        ground = ground.without(self.left_out)
        if self.trend is None:
            return ground
        return ground.with_targets(ground.training.targets - trend_of(self.trend, ground))


def trend_of(trend: Trees, ground: Ground) -> np.ndarray:
    values = np.zeros((ground.training.n_rows, 1))
    add_trees(trend, ground.training.features, values, ground.n_threads)
    return values


def grow_members(
    ground: Ground, plan: Plan, bags: Bags, seeds: np.ndarray
) -> tuple[Ensemble, np.ndarray | None]:
    """The members, and their out-of-bag raw scores if those were needed on the way.

    A correction grows on its tree's own bag, so a member has one set of rows that it never saw.
    """
    settings, training, link = plan.settings, ground.training, plan.link(ground.training)
    ground, trend = ground.without(plan.left_out), 0 if plan.trend is None else trend_of(plan.trend, ground)
    targets = training.tame_targets if plan.isolates_wild else training.targets
    first = ground.with_targets(targets - trend) if plan.isolates_wild or plan.trend is not None else ground
    corrects = plan.correction_leaf is not None
    n_grown = len(seeds) * (1 + corrects + plan.isolates_wild)
    shelf = Shelf(n_grown + (plan.trend is not None))

    def out_of_bag(trees: Ensemble) -> np.ndarray:
        return out_of_bag_raw(trees, bags, seeds, ground.out_of_bag.features, ground.n_threads)

    with Progress("Growing trees", n_grown, verbose=settings.verbose > 0) as progress:

        def grow_more(goals: np.ndarray, **changes: Any) -> Ensemble:
            recipe = make_recipe(replace(settings, **changes), training)
            return ground.with_targets(goals).plant(recipe, bags, seeds, progress, variant=1, shelf=shelf)

        trees = first.plant(
            plan.recipe(training), bags, seeds, progress, balance=settings.balance_bags, shelf=shelf
        )
        if not corrects:
            return trees, None
        raw = out_of_bag(trees) + trend
        corrected = out_of_bag(
            grow_more(np.nan_to_num(training.tame_targets - raw), min_samples_leaf=plan.correction_leaf)
        )
        excess = (
            out_of_bag(grow_more(training.targets - targets, min_samples_leaf=1, max_features=None))
            if plan.isolates_wild
            else 0
        )

    weight = plan.correction_weight
    if weight is None:
        rows, weights = np.flatnonzero(~np.isnan(raw[:, 0])), training.tame_weights
        weights = None if weights is None else weights[rows]
        weight = best_weight(
            training.tame_targets[rows], raw[rows], corrected[rows], weights, link, UNDERRATED_BY
        )
        if not (weight or plan.isolates_wild) and plan.trend is None:
            return trees, raw
    numbers = np.split(np.arange(n_grown), n_grown // len(seeds))
    if plan.trend is not None:
        shelf.add(np.array([n_grown]), plan.trend)
        numbers.insert(2, np.full(len(seeds), n_grown))
    members = shelf.trees().select(np.column_stack(numbers).ravel())
    members.index["weight"][1 :: len(numbers)] = weight
    return replace(trees, trees=members, trees_per_member=len(numbers)), raw + weight * corrected + excess


def best_weight(
    targets: np.ndarray,
    raw: np.ndarray,
    corrections: np.ndarray,
    weights: np.ndarray | None,
    link: Link,
    bonus: float,
) -> float:
    """The multiple of the corrections that fits the residuals best, plus `bonus`, or less if that does harm."""
    weighted = corrections if weights is None else corrections * weights[:, None]
    if not (size := np.vdot(weighted, corrections)):
        return 0.0
    best = float(np.clip(np.vdot(weighted, targets - raw) / size + bonus, 0, _MOST_WEIGHT))
    rows = sample_rows(len(targets), _ROWS_CHECKED)
    targets, raw, corrections, weights = (
        targets[rows],
        raw[rows],
        corrections[rows],
        None if weights is None else weights[rows],
    )
    for weight in (best, best / 2):
        outputs = zip(targets.T, link(raw).T, link(raw + weight * corrections).T, strict=True)
        if not any(does_harm(*output, weights) for output in outputs):
            return weight
    return 0.0
