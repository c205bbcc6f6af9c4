"""Learns a forest, or one tree, from a training table."""

from dataclasses import dataclass, replace

import numpy as np

from weald.errors import InputError
from weald.learn.bags import Bags
from weald.learn.out_of_bag import out_of_bag_raw
from weald.learn.planting import Ground, tree_seeds
from weald.learn.settings import ForestSettings, TreeSettings, is_auto, make_bags, make_recipe
from weald.learn.training import Training
from weald.learn.voting import with_hard_votes
from weald.model.model import Bagging, Model
from weald.runtime.progress import Progress
from weald.trees.storage import concatenate


@dataclass(frozen=True, eq=False)
class Forest:
    model: Model
    settings: ForestSettings  # With nothing left to choose.
    bags: Bags
    out_of_bag: np.ndarray | None  # Raw scores of the training rows.


def learn_tree(training: Training, settings: TreeSettings, seed: int, n_threads: int) -> Model:
    recipe = make_recipe(settings, training)
    ground = Ground.of(training, settings.splitter, seed, n_threads)
    every_row = Bags(training.n_rows, training.n_rows, training.n_rows, replace=False)
    ensemble = ground.plant(recipe, every_row, tree_seeds(seed, 0, 1))
    return Model(
        training.schema,
        ensemble,
        training.plain_link,
        training.outcome,
        training.origin(*ground.ranked.ranges()),
    )


def learn_forest(
    training: Training,
    settings: ForestSettings,
    seed: int,
    n_threads: int,
    *,
    score: bool,
    earlier: Model | None = None,
) -> Forest:
    """If `score`, out-of-bag predictions are made. The members of an `earlier` forest are kept."""
    settings = replace(
        settings,
        n_estimators=100 if is_auto(settings.n_estimators) else settings.n_estimators,
        max_features=0.5 if is_auto(settings.max_features) else settings.max_features,
        min_samples_leaf=1 if is_auto(settings.min_samples_leaf) else settings.min_samples_leaf,
    )
    bags = make_bags(settings.bootstrap, settings.max_samples, training.n_rows, training.groups)
    recipe = make_recipe(settings, training)
    ground = Ground.of(training, settings.splitter, seed, n_threads)
    n_earlier = earlier.ensemble.n_members if earlier else 0
    seeds = tree_seeds(seed, n_earlier, settings.n_estimators)
    with Progress("Growing trees", len(seeds), verbose=settings.verbose > 0) as progress:
        ensemble = ground.plant(recipe, bags, seeds, progress, balance=settings.balance_bags)
    if settings.voting == "hard":
        ensemble = with_hard_votes(ensemble, training.plain_link, training.n_features)
    origin = training.origin(*ground.ranked.ranges())
    if earlier and earlier.bagging:
        if earlier.schema != training.schema or earlier.link.heads != training.heads:
            raise InputError("warm_start needs the same columns, levels and classes as the earlier fit.")
        ensemble = replace(ensemble, trees=concatenate([earlier.ensemble.trees, ensemble.trees]))
        seeds = np.concatenate([earlier.bagging.seeds, seeds])
    model = Model(
        training.schema,
        ensemble,
        training.plain_link,
        training.outcome,
        origin,
        Bagging(seeds, bags.n_draws, bags.replace),
    )
    score = (score or settings.refine) and bags.leaves_rows_out
    return Forest(
        model,
        settings,
        bags,
        out_of_bag_raw(ensemble, bags, seeds, training.features, n_threads) if score else None,
    )
