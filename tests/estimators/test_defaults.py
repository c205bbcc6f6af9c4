"""What a forest does for a user who sets nothing."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import brier_score_loss

import weald


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_refining_beats_the_plain_forest():
    X, y = datasets.make_friedman1(4000, 10, noise=1, random_state=0)
    refined, plain = (
        weald.RandomForestRegressor(refine=refine, random_state=0).fit(X[:2000], y[:2000])
        for refine in (True, False)
    )
    assert rmse(refined, X[2000:], y[2000:]) < 0.9 * rmse(plain, X[2000:], y[2000:])
    assert refined.predict_trees(X).shape[1] == len(refined.estimators_) == refined.n_estimators_
    assert plain.choices_["correction_weight"] == 0 < refined.choices_["correction_weight"]


def test_noisy_tables_get_larger_leaves_and_what_the_user_set_stays():
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 8))
    clean, noisy = X[:, 0] * X[:, 1], X[:, 0] + 4 * random.normal(size=4000)
    leaves = [weald.RandomForestRegressor(random_state=0).fit(X, y).min_samples_leaf_ for y in (clean, noisy)]
    assert leaves[0] <= 3 < leaves[1]
    chosen = weald.RandomForestRegressor(7, max_features=2, min_samples_leaf=9, max_samples=500).fit(X, clean)
    assert (len(chosen), chosen.max_features_, chosen.max_samples_) == (7, 2, 500)
    assert chosen.model_.ensemble.trees.sizes.min() >= 9


def levels_table(effect):
    random = np.random.default_rng(0)
    shop = random.integers(0, 1500, 12_000)
    y = effect * random.normal(size=1500)[shop] + random.normal(size=12_000)
    return pd.DataFrame(
        {"shop": shop.astype(str).astype(object) + "x", "other": random.normal(size=12_000), "y": y}
    )


def test_many_levels_are_ordered_by_the_target_without_flattering_the_score(tmp_path):
    train, test = weald.split(levels_table(effect=1), size=0.3)
    forest = weald.RandomForestRegressor(random_state=0).fit(train, "y")
    assert forest.choices_["scored_columns"] == ["shop"]
    assert forest.score(test) > 0.35
    assert forest.oob_score_ < forest.score(test) + 0.02
    forest.save(tmp_path / "m.weald")
    np.testing.assert_allclose(weald.load(tmp_path / "m.weald").out_of_bag(train)[1], forest.oob_prediction_)


def test_pure_noise_with_thousands_of_levels_scores_nothing():
    assert (
        -0.05 < weald.RandomForestRegressor(random_state=0).fit(levels_table(effect=0), "y").oob_score_ < 0.02
    )


def test_probabilities_are_sharpened_without_changing_a_class():
    X, y = datasets.load_digits(return_X_y=True)
    forest = weald.RandomForestClassifier(random_state=0).fit(X[::2], y[::2])
    votes, shares = forest.predict_trees(X[1::2]).mean(axis=1), forest.predict_proba(X[1::2])
    assert brier_score_loss(y[1::2], shares) < 0.6 * brier_score_loss(y[1::2], votes)
    assert (votes.argmax(axis=1) == shares.argmax(axis=1)).all()


def test_with_time_a_steady_trend_is_followed_into_the_future():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1500), "x": random.normal(size=1500)})
    table["y"] = np.arange(1500) / 50 + table["x"] + 0.3 * random.normal(size=1500)
    train, test = table[:1200].sample(frac=1, random_state=0), table[1200:]
    timed, untimed = (
        weald.RandomForestRegressor(time=t, random_state=0).fit(train, "y") for t in ("day", None)
    )
    assert timed.choices_["follows_trend"]
    assert rmse(timed, test, test["y"]) < 0.5 < 3 < rmse(untimed, test, test["y"])
    np.testing.assert_allclose(timed.predict_trees(test).mean(axis=1), timed.predict(test))


@pytest.mark.parametrize("y", [[1, 2, 3, 4, 4], [7, 7, 7, 7, 7]])
@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
@pytest.mark.parametrize("time", [None, 0])
def test_tiny_tables_and_constant_targets_still_fit(y, task, time):
    X = np.arange(5.0)[:, None]
    predicted = getattr(weald, f"RandomForest{task}")(time=time, random_state=0).fit(X, y).predict(X)
    np.testing.assert_allclose(predicted, y, atol=0.5)


@pytest.fixture(scope="module")
def uneven():
    """Noise that grows with the second column."""
    random = np.random.default_rng(0)
    X = random.random((12_000, 4))
    return X, 5 + 3 * X[:, 0] + (0.05 + X[:, 1]) * random.normal(size=12_000)


@pytest.mark.parametrize("settings", [{}, {"refine": False}, {"target_transform": "log"}, {"time": 3}])
def test_intervals_cover_what_they_promise_and_widen_with_the_noise(uneven, settings, tmp_path):
    X, y = uneven
    forest = weald.RandomForestRegressor(random_state=0, **settings).fit(X[:6000], y[:6000])
    low, high = forest.predict_interval(X[6000:]).T
    assert np.mean((low <= y[6000:]) & (y[6000:] <= high)) == pytest.approx(0.9, abs=0.025)
    assert (high - low)[X[6000:, 1] > 0.8].mean() > 3 * (high - low)[X[6000:, 1] < 0.2].mean()

    forest.save(tmp_path / "m.weald")
    quantiles = weald.load(tmp_path / "m.weald").predict_quantiles(X[6000:], [0.05, 0.5, 0.95])
    np.testing.assert_allclose(quantiles[:, ::2].T, [low, high])
    # With time, 900 rows calibrate the median, and this is three standard errors.
    assert np.mean(y[6000:] < quantiles[:, 1]) == pytest.approx(
        0.5, abs=0.055 if "time" in settings else 0.04
    )


def test_sets_cover_what_they_promise(uneven):
    X, y = uneven[0], np.digitize(uneven[1], [5.5, 6.5, 7.5])
    sets = weald.RandomForestClassifier(random_state=0).fit(X[:6000], y[:6000]).predict_set(X[6000:], 0.8)
    assert sets[np.arange(6000), y[6000:]].mean() == pytest.approx(0.8, abs=0.025)


def test_a_coverage_that_the_rows_cannot_support_says_how_many_it_needs(uneven):
    X, y = (values[:100] for values in uneven)
    with pytest.raises(weald.InputError, match="at least 199 rows"):
        weald.RandomForestRegressor().fit(X, y).predict_interval(X, 0.99)
    with pytest.raises(weald.InputError, match=r"such as 0\.9"):
        weald.RandomForestRegressor().fit(X, y).predict_interval(X, 90)
    with pytest.raises(weald.InputError, match="not calibrated"):
        weald.RandomForestRegressor(bootstrap=False).fit(X, y).predict_interval(X)
