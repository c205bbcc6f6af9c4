import numpy as np
import pytest

import weald
from weald.explain import neighbors


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_neighbors_share_the_most_leaves(auctions, later, n_jobs):
    model = weald.RandomForestRegressor(10, min_samples_leaf=5, n_jobs=n_jobs).fit(auctions, "price")
    for X, among in ((later, auctions), (later, None)):
        shared = (model.apply(X)[:, None] == model.apply(X if among is None else among)).mean(axis=2)
        if among is None:
            np.fill_diagonal(shared, 0)
        order = np.argsort(-shared, axis=1, kind="stable")[:, :4]
        found = neighbors(model, X, among, k=4)
        np.testing.assert_allclose(found.similarity, np.take_along_axis(shared, order, 1))
        np.testing.assert_array_equal(found.positions, np.where(found.similarity > 0, order, -1))


def test_neighbors_go_by_the_frames_labels(prices, auctions):
    named = auctions.set_axis([f"lot {n}" for n in range(len(auctions))])
    assert neighbors(prices, named.iloc[[7]], named).table.loc["lot 7", "neighbor"].iloc[0] == "lot 7"
