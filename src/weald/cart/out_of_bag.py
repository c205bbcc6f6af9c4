"""Out-of-bag predictions: each training row is predicted by the members whose bags left it out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from weald.cart.bags import Bags, out_of_bag_bits, unpack_bits
from weald.dataset.validation_sample import ValidationSample
from weald.model.ensemble import Ensemble
from weald.trees.prediction import add_trees

_BAGS_AT_ONCE = 64
_MOST_CELLS = 2**26  # Rows times members whose bags are held at once.


def out_of_bag_raw(
    ensemble: Ensemble, bags: Bags, seeds: np.ndarray, features: Any, n_threads: int
) -> np.ndarray:
    """Rows by outputs, with NaN for a row that is in every bag."""
    sums, counts = np.zeros((bags.n_rows, ensemble.n_outputs)), np.zeros(bags.n_rows)
    for some, words in _batches(ensemble, bags, seeds, max(8, _MOST_CELLS // bags.n_rows), n_threads):
        add_trees(some.trees, features, sums, n_threads, some.per_tree(words))
        counts += unpack_bits(words, bags.n_rows).sum(axis=0, dtype=np.uint32)
    with np.errstate(invalid="ignore"):
        sums /= counts[:, None]
    return sums + ensemble.base


def out_of_bag_by_member(
    ensemble: Ensemble, bags: Bags, seeds: np.ndarray, features: Any, n_threads: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For a few members at a time: their raw scores (rows by members by outputs), and which are out of bag."""
    size = max(1, _MOST_CELLS // (16 * bags.n_rows * ensemble.n_outputs))
    for some, words in _batches(ensemble, bags, seeds, size, n_threads):
        yield some.raw_by_member(features, n_threads, words), unpack_bits(words, bags.n_rows).T


def unseen_by_members(
    validation: ValidationSample, bags: Bags, seeds: np.ndarray, n_threads: int
) -> np.ndarray:
    """Members by validation rows: whether the member never saw the row."""
    if validation.rows is None:
        return np.ones((len(seeds), len(validation.targets)), bool)
    byte, bit = validation.rows >> 3, (1 << (validation.rows & 7)).astype(np.uint8)
    batches = (seeds[start : start + _BAGS_AT_ONCE] for start in range(0, len(seeds), _BAGS_AT_ONCE))
    return np.vstack(
        [out_of_bag_bits(bags, some, n_threads).view(np.uint8)[:, byte] & bit > 0 for some in batches]
    )


def mean_raw(
    ensemble: Ensemble, features: Any, chosen: np.ndarray, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the mean raw score of its `chosen` members (members by rows), and how many they are."""
    words = np.zeros((len(chosen), -(-chosen.shape[1] // 64)), np.int64)
    packed = np.packbits(chosen, axis=1, bitorder="little")
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    sums, counts = np.zeros((features.shape[0], ensemble.n_outputs)), chosen.sum(axis=0)
    add_trees(ensemble.trees, features, sums, n_threads, ensemble.per_tree(words))
    return sums / np.maximum(counts, 1)[:, None] + ensemble.base, counts


def _batches(
    ensemble: Ensemble, bags: Bags, seeds: np.ndarray, size: int, n_threads: int
) -> Iterator[tuple[Ensemble, np.ndarray]]:
    for start in range(0, len(seeds), size):
        yield (
            ensemble.members(start, start + size),
            out_of_bag_bits(bags, seeds[start : start + size], n_threads),
        )
