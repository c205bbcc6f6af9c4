"""The text kernels against slow, obvious code."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from weald.text import near_copies
from weald.text.ngrams import CHARACTERS, MOST_CHARACTERS, WHOLE, WORDS, Texts, split_words
from weald.text.ridge import TfIdf, inverse_frequencies, solve

TEXTS = [
    "Not good, not GOOD!",
    "Straße ﬁn 42x",
    "東京タワー 2024",
    "",
    "a",
    "good not",
    "é " * MOST_CHARACTERS,
]


def buckets_of(texts, kinds, n_buckets=2**22):
    starts, buckets, _ = Texts.of(pa.array(texts)).ngrams(kinds, n_buckets)
    return [buckets[start:stop].tolist() for start, stop in pairwise(starts)]


def test_texts_share_the_buckets_of_the_ngrams_that_they_share():
    def words(text):
        return {*split_words(text), *pairwise(split_words(text))}

    def runs(text):
        padded = [f" {word} " for word in split_words(text)]
        return {
            word[at : at + size] for word in padded for size in (3, 4) for at in range(len(word) - size + 1)
        }

    for kinds, slow in ((WORDS, words), (CHARACTERS, runs)):
        found = buckets_of(TEXTS, kinds)
        assert list(map(len, found)) == [len(slow(text)) for text in TEXTS]
        shared = [len(set(one) & set(other)) for one in found for other in found]
        assert shared == [len(slow(one) & slow(other)) for one in TEXTS for other in TEXTS]


def test_the_hash_never_changes():
    """Saved models depend on it."""
    assert buckets_of(["Añ 京"], WORDS | CHARACTERS | WHOLE, 2**19) == [
        [13526, 380739, 511527, 36922, 334602, 90371, 167343, 227362]
    ]


def test_first_numbers():
    numbers = Texts.of(pa.array(["Rioja 2019, 75 cl", "none", None, "x0"])).first_numbers
    np.testing.assert_array_equal(numbers, [2019, np.nan, np.nan, 0])


def test_each_lane_solves_its_own_ridge_regression():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefgh"), 4)) for _ in range(40)]
    ngrams = Texts.of(pa.array(texts)).ngrams(WORDS, 256)
    vectors = TfIdf.of(ngrams, inverse_frequencies(ngrams))
    counts, targets = rng.integers(3, size=(40, 16)).astype(np.float32), rng.normal(size=(40, 16))
    penalties = np.linspace(0.5, 3, 16, dtype=np.float32)
    _, predicted = solve(vectors, counts, counts * targets, penalties, 200)

    dense = np.zeros((40, 256))
    for row, buckets in enumerate(buckets_of(texts, WORDS, 256)):
        dense[row, buckets] = vectors.idf[buckets]
    dense = np.column_stack([dense / np.linalg.norm(dense, axis=1, keepdims=True), np.full(40, 0.1**0.5)])
    for lane in range(16):
        weighted = dense.T * counts[:, lane]
        weights = np.linalg.solve(
            weighted @ dense + penalties[lane] * np.eye(257), weighted @ targets[:, lane]
        )
        np.testing.assert_allclose(predicted[:, lane], dense[:, :-1] @ weights[:-1], atol=1e-4)


def test_min_hashes_match_a_slow_version():
    texts = Texts.of(pa.array(["one two three", "", "four five one six"]))
    ngrams, signatures = texts.ngrams(WORDS, 2**20), np.full((3, 32), 2**32 - 1, np.uint32)
    near_copies._min_hashes(ngrams.starts, ngrams.buckets, near_copies._MULTIPLIERS, signatures)
    for text, signature in enumerate(signatures):
        buckets = ngrams.buckets[ngrams.starts[text] : ngrams.starts[text + 1]].tolist()
        assert signature.tolist() == [
            min(((one + 1) * factor % 2**32 for one in buckets), default=2**32 - 1)
            for factor in near_copies._MULTIPLIERS.tolist()
        ]
