import numpy as np
import pytest
from scipy import sparse

from weald.model.row_sketch import sketch, training_share


def rows(n_rows, n_columns, seed, categories=1000):
    random = np.random.default_rng(seed)
    matrix = random.integers(categories, size=(n_rows, n_columns)).astype(np.float32)
    matrix[matrix == 1] = np.nan
    return matrix, random.integers(2, size=n_rows)


@pytest.mark.parametrize("shape", [(5, 3), (500, 100), (100_000, 4)])
def test_training_rows_are_noticed_in_any_order_or_subset(shape):
    matrix, target = rows(*shape, seed=0)
    seen = sketch(matrix, target)
    some = np.random.default_rng(0).permutation(len(target))[:40]
    assert seen.nbytes < 132_000
    assert training_share(seen, np.asfortranarray(matrix[some], np.float64), target[some] * 1.0) == 1
    assert training_share(seen, *rows(*shape, seed=1)) == 0


def test_a_table_that_is_partly_training_rows_gives_their_share():
    matrix, target = rows(2000, 5, seed=0)
    assert training_share(sketch(matrix[:1000], target[:1000]), matrix[900:], target[900:]) == 100 / 1100


@pytest.mark.parametrize("categories", [2, 4, 8, 20])
def test_rows_that_match_by_chance_are_still_held_out(categories):
    seen = sketch(*rows(3000, 4, 0, categories))
    assert [training_share(seen, *rows(1000, 4, seed, categories)) for seed in range(1, 11)] == [0] * 10


def test_training_rows_are_noticed_among_chance_matches():
    matrix, target = rows(3000, 4, 0, categories=8)
    assert training_share(sketch(matrix, target), matrix[:200], target[:200]) == 1


def test_sparse_and_dense_rows_are_the_same_rows():
    matrix = sparse.random_array((300, 80), density=0.3, format="csc", rng=0)
    target = np.zeros(300)
    assert training_share(sketch(matrix, target), matrix.toarray()[:50], target[:50]) == 1
