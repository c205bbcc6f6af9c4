"""From stored trees and errors to answers, on cases small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pytest

import weald
from weald.model.link import Link
from weald.model.uncertainty import Uncertainty

X = np.random.default_rng(0).normal(size=(200, 3))


@pytest.fixture(scope="module")
def forest():
    settings = {"refine": False, "max_depth": 1, "max_features": 1, "min_samples_leaf": 1, "random_state": 0}
    return weald.RandomForestRegressor(20, **settings).fit(X, X[:, 0])


def test_huge_scores_still_give_probabilities():
    assert Link("softmax", (3,))(np.array([[900.0, 900.0, -900.0]])).tolist() == [[0.5, 0.5, 0]]


def test_each_member_of_a_forest_has_equal_say_in_the_importances(forest):
    roots = [tree.tree_.feature[0] for tree in forest]
    np.testing.assert_allclose(forest.feature_importances_, np.bincount(roots, minlength=3) / 20)


def test_each_stage_is_the_mean_of_the_members_so_far(forest):
    stages = np.hstack(list(forest.model_.ensemble.staged_raw(X, 1)))
    np.testing.assert_allclose(stages, forest.predict_trees(X).cumsum(axis=1) / np.arange(1, 21))


def test_a_quantile_is_the_conformal_rank_of_the_errors_times_the_rows_width(forest):
    """Of 20 errors, the 0.9 quantile is the 19th, since a new row makes 21, and the 0.1 quantile the 2nd."""
    difficulty = replace(forest.model_.ensemble, base=np.array([5.0]))
    uncertainty = Uncertainty(np.arange(1.0, 21), np.zeros(1), np.array([3.0]), difficulty=difficulty)
    found = replace(forest.model_, uncertainty=uncertainty).predict_quantiles(X, [0.1, 0.9])
    predicted = forest.predict(X)[:, None]
    np.testing.assert_allclose(found, predicted + 3 * (5 + predicted) * [2, 19])


def test_a_set_takes_in_a_class_whose_error_equals_the_conformal_rank():
    uncertainty = Uncertainty(np.arange(1, 16) / 16, np.zeros(1), np.zeros(1))
    assert uncertainty.likely_classes(np.array([[3, 4, 9]]) / 16, 0.75).tolist() == [[False, True, True]]
