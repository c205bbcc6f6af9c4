"""Fits OneR: finds each column's best single split, and keeps the best of those."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.cart.fit import encode_and_rank, tree_model
from weald.cart.params import TreeParams
from weald.dataset.dataset import Dataset
from weald.model.model import Model
from weald.runtime.threads import thread_map
from weald.table.schema import Schema
from weald.trees.nodes import Nodes

_CATEGORIES_NAMED = 4
_ROWS_WORTH_THREADS = 20_000


def fit_one_rule(dataset: Dataset, params: TreeParams, n_threads: int) -> tuple[Model, dict[str, list[Any]]]:
    """The model, and the columns of a table of scores."""
    ranked = encode_and_rank(dataset, params, 0, n_threads)
    schema, serial = ranked.dataset.schema, replace(ranked, n_threads=1)
    stumps = thread_map(
        lambda slots: serial.only(np.array(slots)).fit_tree(replace(params, max_features=len(slots)), 0),
        schema.slots,
        n_threads if dataset.n_rows >= _ROWS_WORTH_THREADS else 1,
    )
    trees = [one.nodes(0) for one in stumps]
    gains = [float(nodes.gain[0] / nodes.cover[0]) for nodes in trees]
    before = float(trees[0].impurity[0])
    scores: dict[str, list[Any]] = {
        "column": schema.names,
        "rule": [_left_side(schema, nodes) for nodes in trees],
        "impurity": [before - gain for gain in gains],
        "gain": gains,
    }
    return tree_model(ranked, stumps[int(np.argmax(gains))]), scores


def _left_side(schema: Schema, nodes: Nodes) -> str:
    if nodes.is_leaf[0]:
        return "no split"
    feature, threshold = schema.features[nodes.feature[0]], nodes.threshold[0]
    column = schema.columns[feature.source]
    if threshold == np.inf:
        return f"{column.name} is present"
    if feature.operation != "code":
        return f"{feature.name} <= {threshold:.7g}"
    left = column.categories[: int(threshold) + 1]
    named = ", ".join(left) if len(left) <= _CATEGORIES_NAMED else f"from {left[0]} to {left[-1]}"
    return f"{column.name} is {named}"
