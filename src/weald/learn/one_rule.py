"""Finds each column's best single split, and keeps the best of those."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.learn.bags import Bags
from weald.learn.planting import Ground, tree_seeds
from weald.learn.settings import TreeSettings, make_recipe
from weald.learn.target_encoding import with_unseen_codes
from weald.learn.training import Training
from weald.model.model import Model
from weald.runtime.threads import thread_map
from weald.table.schema import Schema
from weald.trees.nodes import Nodes

_LEVELS_NAMED = 4
_ROWS_WORTH_THREADS = 20_000


def learn_one_rule(
    training: Training, settings: TreeSettings, n_threads: int
) -> tuple[Model, dict[str, list[Any]]]:
    """The model, and the columns of a table of scores."""
    training = with_unseen_codes(training, n_threads)
    schema, recipe = training.schema, make_recipe(settings, training)
    ground = Ground.of(training, settings, 0, n_threads)
    every_row = Bags(training.n_rows, training.n_rows, training.n_rows, replace=False)

    def stump(features: list[int]) -> Any:
        alone = replace(ground, ranked=ground.ranked.only(np.array(features), 1), n_threads=1)
        limits = recipe.limits._replace(max_features=len(features))
        return alone.plant(replace(recipe, limits=limits), every_row, tree_seeds(0, 0, 1))

    stumps = thread_map(stump, schema.slots, n_threads if training.n_rows >= _ROWS_WORTH_THREADS else 1)
    trees = [one.nodes(0) for one in stumps]
    gains = [float(nodes.gain[0] / nodes.cover[0]) for nodes in trees]
    before = float(trees[0].impurity[0])
    scores: dict[str, list[Any]] = {
        "column": schema.names,
        "rule": [_left_side(schema, nodes) for nodes in trees],
        "impurity": [before - gain for gain in gains],
        "gain": gains,
    }
    best = stumps[int(np.argmax(gains))]
    return Model(schema, best, training.plain_link, training.outcome, ground.origin()), scores


def _left_side(schema: Schema, nodes: Nodes) -> str:
    if nodes.is_leaf[0]:
        return "no split"
    feature, cut = schema.features[nodes.feature[0]], nodes.cut[0]
    column = schema.columns[feature.source]
    if cut == np.inf:
        return f"{column.name} is present"
    if feature.operation != "code":
        return f"{feature.name} <= {cut:.7g}"
    levels = column.levels[: int(cut) + 1]
    named = ", ".join(levels) if len(levels) <= _LEVELS_NAMED else f"from {levels[0]} to {levels[-1]}"
    return f"{column.name} is {named}"
