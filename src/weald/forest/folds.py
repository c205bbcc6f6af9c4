"""Encodes and ranks a forest's table so that out-of-bag rows are new to the encoder too.

Cross-fitted features would let a tree read an out-of-bag row's target from its neighbours' values. So where there are
any, each tree holds out one fold, from its bag and from its encoding.
"""

from dataclasses import replace
from math import ceil, exp

import numpy as np

from weald.cart.bags import BOOTSTRAP_SHARE, Bags, make_bags
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.dataset import Dataset
from weald.dataset.encoder import Encoder, look_up, with_columns
from weald.dataset.params import is_auto
from weald.dataset.ranks.dense import Ranks
from weald.dataset.ranks.features import AnyRanks, with_other_values
from weald.dataset.ranks.sparse import rank_sparse
from weald.forest.params import ForestParams

_FEWEST_FOLDS, _MOST_FOLDS = 4, 32
_SPARE_ROWS = (
    1.4  # The rows outside a bag over those in a fold. At 1, all the bags of a fold would be the same.
)


def encode_and_rank(encoder: Encoder, params: ForestParams, seed: int) -> RankedDataset:
    given, n_threads = encoder.given, encoder.n_threads
    ranked = RankedDataset.of(encoder.fit_transform(), params, seed, n_threads)
    n_folds = _count_folds(params, given) if encoder.cross_fitted else 1
    if n_folds == 1:
        return ranked
    folds = Bags.of(given.n_rows, given.units, 1, n_folds, replace=False).fold_of_row()
    ranks, tables = list[AnyRanks](), []
    learned = ranked.dataset
    scores = {slot: np.empty(given.n_rows, np.float32) for slot in learned.schema.text_score_slots}
    for fold in range(n_folds):
        schema, values = encoder.fit(np.flatnonzero(folds != fold))
        tables.append(schema.lookup_tables())
        for slot, by_row in scores.items():
            np.copyto(by_row, values[slot], where=folds == fold)
        if isinstance(ranked.all_ranks, Ranks):
            ranks.append(with_other_values(ranked.all_ranks, values, n_threads))
        else:
            ranks.append(rank_sparse(with_columns(given.features, values), ranked.order, n_threads))
    by_slot = {slot: np.array([one[slot] for one in tables], np.float32) for slot in tables[0]}
    features = with_columns(
        learned.features, look_up(learned.schema, given.features, by_slot, folds) | scores
    )
    return replace(ranked, ranks=tuple(ranks), fold_encodings=tuple(by_slot.values()), fold_features=features)


def _count_folds(params: ForestParams, dataset: Dataset) -> int:
    """The fewest that leave room for a bag, or one if bags are too large for any."""
    bags = make_bags(params.bootstrap, params.max_samples, dataset.n_rows, dataset.units)
    chosen = is_auto(params.bootstrap) and is_auto(params.max_samples)
    share = BOOTSTRAP_SHARE if chosen else 1 - exp(-bags.share) if bags.replace else bags.share
    n_folds = max(_FEWEST_FOLDS, ceil(_SPARE_ROWS / max(1 - share, 1e-9)))
    return min(n_folds, bags.n_units) if n_folds <= _MOST_FOLDS else 1
