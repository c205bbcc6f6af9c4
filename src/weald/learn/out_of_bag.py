"""Scores each training row by the members that never saw it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from weald.learn.bags import Bags, out_of_bag_bits, unpack_bits
from weald.model.ensemble import Ensemble
from weald.trees.routing import add_trees

_MOST_CELLS = 2**26  # Rows times members whose bags are held at once.


def out_of_bag_raw(
    ensemble: Ensemble, bags: Bags, seeds: np.ndarray, features: Any, n_threads: int
) -> np.ndarray:
    """Rows by outputs, with NaN for a row that is in every bag."""
    sums, counts = np.zeros((bags.n_rows, ensemble.n_outputs)), np.zeros(bags.n_rows)
    for some, words in _lots(ensemble, bags, seeds, max(8, _MOST_CELLS // bags.n_rows), n_threads):
        add_trees(some.trees, features, sums, n_threads, some.per_tree(words))
        counts += unpack_bits(words, bags.n_rows).sum(axis=0, dtype=np.uint32)
    with np.errstate(invalid="ignore"):
        sums /= counts[:, None]
    return sums + ensemble.base


def out_of_bag_by_member(
    ensemble: Ensemble, bags: Bags, seeds: np.ndarray, features: Any, n_threads: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For a few members at a time: their raw scores (rows by members by outputs), and which are out of bag."""
    lot = max(1, _MOST_CELLS // (16 * bags.n_rows * ensemble.n_outputs))
    for some, words in _lots(ensemble, bags, seeds, lot, n_threads):
        yield some.raw_by_member(features, n_threads, words), unpack_bits(words, bags.n_rows).T


def _lots(
    ensemble: Ensemble, bags: Bags, seeds: np.ndarray, size: int, n_threads: int
) -> Iterator[tuple[Ensemble, np.ndarray]]:
    for start in range(0, len(seeds), size):
        yield (
            ensemble.members(start, start + size),
            out_of_bag_bits(bags, seeds[start : start + size], n_threads),
        )
