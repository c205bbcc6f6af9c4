import numpy as np
import pytest

from weald.dataset.ranks.dense import rank_table


def by_column(ranks, shape):
    return ranks.by_column[: shape[0] * shape[1]].reshape(shape[::-1]).T


@pytest.mark.parametrize("n_rows", [1, 17, 300, 9000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranks_are_positions_among_the_distinct_values(n_rows, dtype):
    random = np.random.default_rng(n_rows)
    odd = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -1e-40, 1, 1 + 1e-12]
    columns = [random.normal(size=n_rows), random.integers(-3, 4, n_rows), random.choice(odd, n_rows)]
    columns += [
        1e9 + random.random(n_rows),
        1 + random.integers(n_rows, size=n_rows) * 2.0**-25,
    ]  # Close together.
    X = np.column_stack([*columns, np.full(n_rows, np.nan), np.ones(n_rows)]).astype(dtype)
    ranks = rank_table(X, 30_000, 0, 2)

    for column, found in zip(X.T, by_column(ranks, X.shape).T, strict=True):
        expected = np.searchsorted(np.unique(column[column == column]), column) + 1
        assert found.tolist() == np.where(column == column, expected, 0).tolist()
    by_row = ranks.by_row[: n_rows * ranks.n_places].reshape(n_rows, -1)
    assert (by_row == by_column(ranks, X.shape)[:, ranks.features]).all()
    assert not {5, 6} & set(ranks.features)


def test_past_the_limit_ranks_keep_their_order_and_share_the_rows():
    X = np.random.default_rng(0).normal(size=(5000, 1))
    ranks = rank_table(X, 100, 0, 1)
    in_order = by_column(ranks, X.shape)[X[:, 0].argsort(), 0]
    assert ranks.columns["merged"][0]
    assert in_order.tolist() == np.repeat(np.arange(1, 101), 50).tolist()


@pytest.mark.parametrize(
    "rare", [[-9999] * 7, [9999] * 7, [-1e6, -2e6], [1e6], [0], [5.5] * 12, [np.inf] * 2]
)
def test_past_the_limit_rare_values_that_stand_apart_share_no_rank_with_the_rest(rare):
    column = np.random.default_rng(0).random(5000)
    column = np.r_[rare, np.where(column < 0.37, column - 5, column + 5), np.nan]
    ranks = rank_table(column[:, None], 200, 0, 1)
    found = ranks.by_column[: len(column) - 1]
    assert not np.isin(found[len(rare) :], found[: len(rare)]).any()
    assert ranks.columns["n_ranks"][0] <= 200
    assert (found == 1 + np.searchsorted(ranks.values[1 : found.max() + 1], column[:-1])).all()
