"""Sixteen ridge regressions of the same texts, fitted side by side, one in each SIMD lane.

A text is the vector of its n-grams' inverse document frequencies, scaled to length one, and a constant. Each model
minimises sum(count * (prediction - target)**2) + penalty * |weights|**2 by dual coordinate descent.
The lanes differ in their counts, targets or penalties, so all the folds of cross-fitting cost one fit.
"""

from typing import NamedTuple

import numpy as np

from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, aligned_zeros, pointers
from weald.runtime.simd import LANES, load, splat, store
from weald.text.ngrams import Ngrams

_CONSTANT_SQUARED = np.float32(0.1)
_TEXTS_A_CALL = 2**16  # Python is back often enough to notice Ctrl-C.


class TfIdf(NamedTuple):
    starts: Buffer
    buckets: Buffer
    idf: Buffer
    squared_idf: Buffer
    scales: Buffer  # By text: what gives its vector a length of one.

    @classmethod
    def of(cls, ngrams: Ngrams, idf: np.ndarray) -> "TfIdf":
        squared_idf = squared(idf)
        return cls(ngrams.starts, ngrams.buckets, idf, squared_idf, unit_scales(ngrams, squared_idf))


def inverse_frequencies(ngrams: Ngrams) -> np.ndarray:
    """Each bucket's inverse document frequency, in eighths.

    An n-gram of one text counts like one of none, so a validation row's own words are like a new row's.
    """
    counts = np.zeros(ngrams.n_buckets, np.int32)
    _count_buckets(ngrams.buckets, counts)
    return np.rint(8 * (1 + np.log((1 + len(ngrams.starts)) / (1 + np.maximum(counts, 1))))).astype(np.uint8)


def squared(idf: np.ndarray) -> np.ndarray:
    return np.square(idf / np.float32(8))


def unit_scales(ngrams: Ngrams, squared_idf: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(np.maximum(sum_buckets(ngrams, squared_idf), np.float32(1)))


def solve(
    vectors: TfIdf, counts: np.ndarray, sums: np.ndarray, penalties: np.ndarray, n_epochs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Takes texts by lanes of the rows' weights, and of their weighted targets.

    Gives buckets by lanes of weights, which include the inverse document frequencies, and texts by lanes of
    predictions. Neither includes the constant.
    """
    weights = aligned_zeros((len(vectors.idf) + 1) * LANES, np.float32)
    duals, sums = np.zeros_like(counts), sums.astype(np.float32, copy=False)
    order, random = np.flatnonzero(counts.any(axis=1)), np.random.RandomState(0)
    for _ in range(n_epochs):
        random.shuffle(order)
        for start in range(0, len(order), _TEXTS_A_CALL):
            _descend(vectors, counts, sums, penalties, order[start : start + _TEXTS_A_CALL], duals, weights)
    _predict(vectors, weights, duals)
    return weights[: len(vectors.idf) * LANES].reshape(-1, LANES), duals


def sum_buckets(ngrams: Ngrams, values: np.ndarray) -> np.ndarray:
    """For each text, the sum of its buckets' values."""
    sums = np.empty(len(ngrams.starts) - 1, np.float32)
    _sum_buckets(ngrams, values, sums)
    return sums


@kernel
def _count_buckets(buckets: Buffer, counts: Buffer) -> None:
    for bucket in buckets:
        counts[bucket] += 1


@kernel
def _sum_buckets(ngrams: Ngrams, values: Buffer, sums: Buffer) -> None:
    buckets, by_bucket = pointers(ngrams.buckets), pointers(values)
    for text in range(len(sums)):
        total = np.float32(0)
        for at in range(ngrams.starts[text], ngrams.starts[text + 1]):
            total += by_bucket[buckets[at]]
        sums[text] = total


@kernel
def _descend(
    vectors: TfIdf,
    all_counts: Buffer,
    all_sums: Buffer,
    penalties: Buffer,
    order: Buffer,
    all_duals: Buffer,
    all_weights: Buffer,
) -> None:
    """The constant's weight comes after the last bucket's."""
    buckets, squared_idf, weights = (
        pointers(vectors.buckets),
        pointers(vectors.squared_idf),
        pointers(all_weights),
    )
    counts, sums, duals = pointers(all_counts), pointers(all_sums), pointers(all_duals)
    penalty, constant = load(pointers(penalties)), weights + len(vectors.squared_idf) * LANES
    for text in order:
        start, stop, scale = vectors.starts[text], vectors.starts[text + 1], vectors.scales[text]
        total = splat(0.0, weights)
        for at in range(start, stop):
            total += load(weights + np.int64(buckets[at]) * LANES)
        count, target, old = (
            load(counts + text * LANES),
            load(sums + text * LANES),
            load(duals + text * LANES),
        )
        residual = target - count * (total * scale + load(constant)) - penalty * old
        new = old + residual / (count * (np.float32(1) + _CONSTANT_SQUARED) + penalty)
        store(duals + text * LANES, new)
        store(constant, load(constant) + (new - old) * _CONSTANT_SQUARED)
        step = (new - old) * scale
        for at in range(start, stop):
            bucket = np.int64(buckets[at])
            store(weights + bucket * LANES, load(weights + bucket * LANES) + step * squared_idf[bucket])


@kernel
def _predict(vectors: TfIdf, all_weights: Buffer, predictions: Buffer) -> None:
    buckets, weights = pointers(vectors.buckets), pointers(all_weights)
    for text in range(len(vectors.scales)):
        total = splat(0.0, weights)
        for at in range(vectors.starts[text], vectors.starts[text + 1]):
            total += load(weights + np.int64(buckets[at]) * LANES)
        store(pointers(predictions) + text * LANES, total * vectors.scales[text])
