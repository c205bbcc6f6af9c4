"""Grows a forest's members: each a tree, a second tree that corrects it, and perhaps a trend."""

from dataclasses import dataclass, field, replace

import numpy as np

from weald.learn.bags import Bags
from weald.learn.out_of_bag import out_of_bag_raw
from weald.learn.planting import Ground
from weald.learn.settings import ForestSettings, make_recipe
from weald.model.ensemble import Ensemble
from weald.runtime.progress import Progress
from weald.trees.routing import add_trees
from weald.trees.shelf import Shelf
from weald.trees.storage import Trees

# A row's target reaches its neighbours' residuals with the opposite sign, so out of bag a correction looks
# worth less than it is, by about this much of its weight.
UNDERRATED_BY = 0.4
_MOST_WEIGHT = 1.2


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that was chosen for a forest."""

    settings: ForestSettings
    correction_leaf: object = None  # The corrections' `min_samples_leaf`, or None for a forest without them.
    correction_weight: float | None = None  # None leaves it to the out-of-bag rows.
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # Features.
    trend: Trees | None = None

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
    settings, training, ground = plan.settings, ground.training, plan.prepared(ground)
    corrects = plan.correction_leaf is not None
    n_grown = len(seeds) * (1 + corrects)
    shelf = Shelf(n_grown + (plan.trend is not None))
    with Progress("Growing trees", n_grown, verbose=settings.verbose > 0) as progress:
        recipe = make_recipe(settings, training)
        trees = ground.plant(recipe, bags, seeds, progress, balance=settings.balance_bags, shelf=shelf)
        if not corrects:
            return trees, None
        out_of_bag = out_of_bag_raw(trees, bags, seeds, training.features, ground.n_threads)
        if plan.trend is not None:
            out_of_bag += trend_of(plan.trend, ground)
        residuals = np.nan_to_num(training.targets - out_of_bag)
        recipe = make_recipe(replace(settings, min_samples_leaf=plan.correction_leaf), training)
        corrections = ground.with_targets(residuals).plant(
            recipe, bags, seeds, progress, variant=1, shelf=shelf
        )

    corrected = out_of_bag_raw(corrections, bags, seeds, training.features, ground.n_threads)
    weight = plan.correction_weight
    if weight is None:
        weight = best_weight(residuals, np.nan_to_num(corrected), training.weights, UNDERRATED_BY)
    if not weight and plan.trend is None and plan.correction_weight is None:
        return trees, out_of_bag
    numbers = [np.arange(len(seeds)), np.arange(len(seeds), n_grown)]
    if plan.trend is not None:
        shelf.add(n_grown, plan.trend)
        numbers.append(np.full(len(seeds), n_grown))
    members = shelf.trees().select(np.column_stack(numbers).ravel())
    members.index["weight"][1 :: len(numbers)] = weight
    return replace(trees, trees=members, trees_per_member=len(numbers)), out_of_bag + weight * corrected


def best_weight(
    residuals: np.ndarray, corrections: np.ndarray, weights: np.ndarray | None, bonus: float
) -> float:
    """The multiple of the corrections that fits the residuals best, plus `bonus`, kept within reason."""
    weighted = corrections if weights is None else corrections * weights[:, None]
    size = np.vdot(weighted, corrections)
    return float(np.clip(np.vdot(weighted, residuals) / size + bonus, 0, _MOST_WEIGHT)) if size else 0.0
