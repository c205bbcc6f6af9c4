"""Finds texts that share most of their words, by MinHash with locality-sensitive hashing (Broder, 1997)."""

import numpy as np

from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer
from weald.text.ngrams import WORDS, Texts

_N_HASHES, _BAND = 32, 4
_LEAST_SIMILARITY = 0.65  # Jaccard's, of words and pairs of words. One more word in five gives 0.7 or more.
_FEWEST_NGRAMS = 9  # Five words. Shorter texts recur by chance.
_N_BUCKETS = 2**20
_MULTIPLIERS = np.random.RandomState(0).randint(2**32, size=_N_HASHES, dtype=np.uint32) | np.uint32(1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def similar_pairs(texts: Texts, keys: np.ndarray) -> np.ndarray:
    """Positions of shape (2, n): enough pairs to connect the similar texts that have the same uint64 key."""
    ngrams = texts.ngrams(WORDS, _N_BUCKETS)
    signatures = np.full((len(keys), _N_HASHES), 2**32 - 1, np.uint32)
    _min_hashes(ngrams.starts, ngrams.buckets, _MULTIPLIERS, signatures)
    long = np.flatnonzero(np.diff(ngrams.starts) >= _FEWEST_NGRAMS)
    pairs = []
    for first in range(0, _N_HASHES, _BAND):
        band = keys[long]
        for hashes in signatures[long, first : first + _BAND].T:
            band = (band + hashes) * _MIXER
        order = band.argsort(kind="stable")
        at = np.flatnonzero(band[order[1:]] == band[order[:-1]])
        candidates = long[np.array([order[at], order[at + 1]])]
        similarity = (signatures[candidates[0]] == signatures[candidates[1]]).mean(axis=1)
        pairs.append(candidates[:, similarity >= _LEAST_SIMILARITY])
    return np.hstack(pairs)


@kernel
def _min_hashes(starts: Buffer, buckets: Buffer, multipliers: Buffer, signatures: Buffer) -> None:
    for text in range(len(signatures)):
        least = signatures[text]
        for at in range(starts[text], starts[text + 1]):
            bucket = np.uint32(buckets[at] + 1)
            for k in range(len(multipliers)):
                least[k] = min(least[k], np.uint32(bucket * multipliers[k]))
