import numpy as np
import pytest

import weald
from weald.automl.blending import Blend, choose_blend, join
from weald.model.link import Link


def blend_of(errors, weights=None):
    """Members by rows of errors, on targets of zero."""
    return choose_blend(
        [Link()] * len(errors), errors[:, :, None], np.zeros(errors.shape[1]), weights, np.ones(1)
    )


@pytest.mark.parametrize("heavy", [0, 1])
def test_the_member_that_is_right_on_the_heavy_rows_has_most_say(heavy):
    half = np.arange(2000) % 2
    errors = np.random.default_rng(0).normal(size=(2, 2000)) * (1 + (half != np.c_[[0, 1]]))
    shares = blend_of(errors, np.where(half == heavy, 100.0, 1.0)).shares
    assert shares[heavy] == pytest.approx(0.8, abs=0.05)  # Inverse to variances of 1 and 4.


@pytest.mark.parametrize("best", range(3))
def test_a_member_far_ahead_of_the_others_is_used_alone(best):
    errors = np.random.default_rng(0).normal(size=(3, 2000)) * np.where(np.arange(3) == best, 1, 30)[:, None]
    assert blend_of(errors).weights.tolist() == np.eye(3)[best].tolist()


def test_joined_members_predict_their_weighted_sum():
    X = np.random.default_rng(0).normal(size=(300, 3))
    families = (weald.GradientBoostingRegressor, weald.RandomForestRegressor)
    models = [family(n_estimators=5, random_state=0).fit(X, X[:, 0] + 50).model_ for family in families]
    weights = np.array([0.3, 0.7])
    joined = join(models, Blend(weights, np.array([2.0]), Link(), weights))
    np.testing.assert_allclose(joined.raw(X), 2 + 0.3 * models[0].raw(X) + 0.7 * models[1].raw(X))
