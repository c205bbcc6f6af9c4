"""The small forests that learn, from validation rows, where a model's errors are large or skewed."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.cart.bags import Bags, make_bags
from weald.cart.params import TreeParams
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.dataset import Dataset
from weald.dataset.validation_sample import ValidationSample
from weald.model.ensemble import Ensemble
from weald.model.outcome import Outcome
from weald.table.schema import Schema
from weald.trees.storage import concatenate


def half_bags(validation: ValidationSample) -> Bags:
    units = None if validation.units is None else np.unique(validation.units, return_inverse=True)[1]
    return make_bags(False, 0.5, len(validation.targets), units)


def fit_error_forest(
    features: Any, targets: list[np.ndarray], min_leaf: int, bags: Bags, seeds: np.ndarray
) -> Ensemble:
    """A plain regression forest on one thread. The seeds are shared out among the targets, in order."""
    dataset = Dataset(Schema.of_numbers(features.shape[1]), features, targets[0][:, None], Outcome())
    params = TreeParams(splitter="sampled", max_features=0.7, min_samples_leaf=min_leaf)
    ranked = RankedDataset.of(dataset, params, 0, 1)
    parts = [
        ranked.with_targets(target[:, None]).fit_trees(params, bags, own)
        for target, own in zip(targets, np.array_split(seeds, len(targets)), strict=True)
    ]
    return replace(parts[0], trees=concatenate([part.trees for part in parts]))
