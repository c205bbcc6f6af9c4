"""Fits one decision tree."""

from weald.cart.params import TreeParams, tree_limits
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.dataset import Dataset
from weald.dataset.steps import choose_encoder
from weald.model.ensemble import Ensemble
from weald.model.model import Model


def fit_tree(dataset: Dataset, params: TreeParams, seed: int, n_threads: int) -> Model:
    ranked = encode_and_rank(dataset, params, seed, n_threads)
    return tree_model(ranked, ranked.fit_tree(params, seed))


def encode_and_rank(dataset: Dataset, params: TreeParams, seed: int, n_threads: int) -> RankedDataset:
    tree_limits(params, dataset)  # Bad parameters are refused before any work.
    encoder = choose_encoder(dataset, n_threads, merge_rare=False, refine=False)
    return RankedDataset.of(encoder.fit_transform(), params, seed, n_threads)


def tree_model(ranked: RankedDataset, tree: Ensemble) -> Model:
    dataset = ranked.dataset
    return Model(dataset.schema, tree, dataset.plain_link, dataset.outcome, ranked.origin())
