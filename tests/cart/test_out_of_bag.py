import numpy as np

import weald
from weald.cart import out_of_bag


def test_members_taken_a_few_at_a_time_give_the_same_out_of_bag_predictions(monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 3))
    forest = weald.RandomForestRegressor(50, refine=False, oob_score=True, random_state=0)
    expected = forest.fit(X, X[:, 0]).oob_prediction_
    monkeypatch.setattr(out_of_bag, "_MOST_CELLS", 1)
    np.testing.assert_allclose(forest.fit(X, X[:, 0]).oob_prediction_, expected)
