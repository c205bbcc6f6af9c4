"""Fits one decision tree, or OneR: the best of each column's best single split."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.cart.params import TreeParams, tree_limits
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.dataset import Dataset
from weald.dataset.steps import choose_encoder
from weald.model.ensemble import Ensemble
from weald.model.model import Model
from weald.runtime.threads import thread_map
from weald.table.schema import Schema
from weald.trees.nodes import Nodes

_CATEGORIES_NAMED = 4
_ROWS_WORTH_THREADS = 20_000


def fit_tree(dataset: Dataset, params: TreeParams, seed: int, n_threads: int) -> Model:
    ranked = _encode_and_rank(dataset, params, seed, n_threads)
    return _as_model(ranked, ranked.fit_tree(params, seed))


def fit_one_rule(dataset: Dataset, params: TreeParams, n_threads: int) -> tuple[Model, dict[str, list[Any]]]:
    """The model, and the columns of a table of scores."""
    ranked = _encode_and_rank(dataset, params, 0, n_threads)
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
    return _as_model(ranked, stumps[int(np.argmax(gains))]), scores


def _encode_and_rank(dataset: Dataset, params: TreeParams, seed: int, n_threads: int) -> RankedDataset:
    tree_limits(params, dataset)  # Bad parameters are refused before any work.
    encoder = choose_encoder(dataset, n_threads, merge_rare=False, refine=False)
    return RankedDataset.of(encoder.fit_transform(), params, seed, n_threads)


def _as_model(ranked: RankedDataset, tree: Ensemble) -> Model:
    dataset = ranked.dataset
    return Model(dataset.schema, tree, dataset.plain_link, dataset.outcome, ranked.origin())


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
