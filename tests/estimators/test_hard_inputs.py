"""Kinds of input on which tabular libraries have gone wrong."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import weald

FAMILIES = ["RandomForest", "ExtraTrees", "DecisionTree", "GradientBoosting", "Auto"]


@pytest.fixture(params=FAMILIES)
def regressor(request):
    return lambda **settings: getattr(weald, request.param + "Regressor")(random_state=0, **settings)


@pytest.fixture(params=FAMILIES)
def classifier(request):
    return lambda **settings: getattr(weald, request.param + "Classifier")(random_state=0, **settings)


@pytest.fixture(scope="module")
def sales():
    return weald.sample_table(600)


@pytest.mark.parametrize(
    "pair",
    [
        [0, 1e-7],
        np.float32([0, 1e-45]),
        [1.0, np.nextafter(1, 2)],
        [1e308, 1.7e308],
        [2**62, 2**62 + 1],
        [1.0, np.nan],
        [-np.inf, np.nan],
        [np.inf, np.nan],
        [-np.inf, -1e308],
        [1e308, np.inf],
        [-np.inf, np.inf],
    ],
)
def test_any_two_distinct_values_are_told_apart(classifier, pair):
    X, y = np.tile(pair, 40)[:, None], np.tile([0, 1], 40)
    assert classifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e9), (1e30, 0)])
def test_scaled_or_shifted_targets_give_the_same_fit(regressor, sales, scale, shift):
    X, y = sales.drop(columns="price"), sales["price"].to_numpy()
    moved = (regressor().fit(X, y * scale + shift).predict(X) - shift) / scale
    np.testing.assert_allclose(moved, regressor().fit(X, y).predict(X), rtol=0.002)


def test_small_differences_are_found_beside_huge_ones():
    X = np.arange(400.0)[:, None]
    y = np.where(X[:, 0] < 200, 0, 1e12) + X[:, 0] // 10 % 2
    forest = weald.RandomForestRegressor(3, bootstrap=False, min_samples_leaf=1, refine=False).fit(X, y)
    assert (forest.predict(X) == y).all()


@pytest.mark.parametrize("n_low", [10, 90])
def test_a_gap_where_training_had_none_goes_with_most_rows(n_low):
    X = np.arange(100.0)[:, None]
    assert weald.DecisionTreeClassifier().fit(X, X[:, 0] < n_low).predict([[np.nan]])[0] == (n_low > 50)


def test_infinity_is_the_largest_or_smallest_value(regressor):
    X = np.arange(300.0)[:, None]
    model = regressor().fit(X, X[:, 0])
    assert model.predict([[-np.inf], [np.inf]]).tolist() == model.predict([[0], [299]]).tolist()


def test_an_unseen_category_is_the_same_whatever_its_spelling(regressor, sales):
    model = regressor().fit(sales, "price")
    first, last = (model.predict(sales.assign(kind=kind)) for kind in ("AAA", "zzz"))
    assert first.tolist() == last.tolist()
    assert model.unseen_counts(sales.assign(kind="AAA")) == {"kind": 600}


def test_columns_are_matched_by_name_and_the_table_is_left_alone(regressor, sales):
    before = sales.copy()
    model = regressor().fit(sales, "price")
    assert (model.predict(sales[sales.columns[::-1]].assign(extra=1)) == model.predict(sales)).all()
    assert sales.equals(before)
    with pytest.raises(weald.InputError, match="lacks 'hours'"):
        model.predict(sales.drop(columns="hours"))


def test_every_frame_library_gives_the_same_model(frame, sales):
    table = frame({name: sales[name] for name in sales})
    fit = weald.RandomForestRegressor(10, random_state=0).fit
    assert (fit(table, "price").predict(table) == fit(sales, "price").predict(sales)).all()


def test_odd_column_names_survive_saving(regressor, sales, tmp_path):
    table = sales.set_axis(['a,"b"', "[c]", "$d$", "<b>", "🌲", 5, 6, "x y", "é", "price"], axis=1)
    model = regressor().fit(table, "price")
    model.save(tmp_path / "m.weald")
    for copy in (weald.load(tmp_path / "m.weald"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict(table) == model.predict(table)).all()
        assert (copy.feature_importances_ == model.feature_importances_).all()
        assert copy.get_params() == model.get_params()
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_target_is_refused_with_the_count(regressor, sales, bad):
    with pytest.raises(weald.InputError, match=r"'price' has a missing value .* in 3 of the rows"):
        regressor().fit(sales.assign(price=np.where(sales.index < 3, bad, 1.0)), "price")


def test_rows_that_are_never_out_of_bag_are_left_out_of_the_score():
    X = np.random.default_rng(0).random((1000, 2))
    with pytest.warns(UserWarning, match="are in every bag"):
        forest = weald.RandomForestRegressor(10, oob_score=True, refine=False).fit(X, 100 + X[:, 0])
    assert np.isnan(forest.oob_prediction_).any()
    assert forest.oob_score_ > 0.95


def test_with_group_repeated_noise_scores_nothing():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(500, 4)), columns=list("abcy")).assign(who=range(500))
    table = pd.concat([table] * 4, ignore_index=True)
    table["y"] += 0.01 * random.normal(size=2000)  # Exact copies would be kept together without `group`.
    grouped = weald.RandomForestRegressor(group="who", random_state=0).fit(table, "y")
    assert (
        grouped.oob_score_ < 0.03 < 0.5 < weald.RandomForestRegressor(ignore="who").fit(table, "y").oob_score_
    )
    assert set(np.bincount(table["who"].to_numpy()[grouped.estimators_samples_[0]])) == {0, 4}
    assert len(grouped.predict(table.drop(columns="who"))) == 2000


@pytest.mark.parametrize("names", [[1, 2, 3], ["a", "b", "c"], ["z", "m", "a"], [30.0, 10.0, 20.0]])
def test_renaming_classes_changes_no_probability(classifier, sales, names):
    X, codes = sales.drop(columns="buyer"), pd.factorize(sales["buyer"])[0] % 3
    renamed, plain = classifier().fit(X, np.array(names)[codes]), classifier().fit(X, codes)
    assert renamed.classes_.tolist() == sorted(names)
    assert renamed.predict_proba(X)[:, np.argsort(np.argsort(names))] == pytest.approx(plain.predict_proba(X))


def test_a_rare_class_and_a_rare_flag_are_found():
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(50_000, 3)), np.zeros(50_000)])
    X[random.choice(50_000, 50, replace=False), 3] = 1
    rare = X[:, 0] >= np.sort(X[:, 0])[-10]
    assert (weald.RandomForestClassifier(20, random_state=0).fit(X, rare).predict(X) == rare).all()
    among_noise = np.where(rare, 2, random.integers(0, 2, 50_000))
    assert (
        weald.RandomForestClassifier(20, random_state=0).fit(X, among_noise).predict(X[rare]) == 2
    ).mean() > 0.7
    for columns in (X, X[:, 3:]):
        predicted = weald.RandomForestRegressor(20, random_state=0).fit(columns, X[:, 3]).predict(columns)
        assert np.abs(predicted - X[:, 3]).max() < 0.3


def test_degenerate_tables_give_a_constant_or_say_what_they_are(regressor, classifier, sales):
    assert set(classifier().fit(sales, ["only"] * 600).predict(sales)) == {"only"}
    assert set(regressor().fit(sales[:1], "price").predict(sales).round(6)) == {sales["price"][0]}
    assert np.ptp(regressor().fit(np.ones((300, 2)), np.arange(300)).predict(np.eye(2))) == 0
    with pytest.raises(weald.InputError, match="no feature columns"):
        regressor().fit(sales[["price"]], "price")
    with pytest.raises(weald.InputError, match="no rows"):
        regressor().fit(sales[:0], "price")


def test_a_row_of_no_weight_is_deleted_and_weights_have_no_scale(regressor, sales):
    weights = np.arange(600) % 4
    expected = regressor().fit(sales[weights > 0], "price", weights[weights > 0]).predict(sales)
    for given in (weights, weights / weights.sum(), weights * 1e12):
        np.testing.assert_allclose(regressor().fit(sales, "price", given).predict(sales), expected)


def test_any_number_of_threads_gives_the_same_bits(regressor, classifier, tmp_path):
    table = weald.sample_table(5000)
    for model, target in ((regressor(), "price"), (classifier(), "buyer")):
        files = set()
        for n_jobs in (1, 2, 8):
            model.set_params(n_jobs=n_jobs).fit(table, target).set_params(n_jobs=None).save(
                tmp_path / "m.weald"
            )
            files.add((tmp_path / "m.weald").read_bytes())
        assert len(files) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_and_many_threads_can_predict(sales):
    forest = weald.RandomForestRegressor(100, n_jobs=2, random_state=0).fit(sales, "price")
    expected = forest.predict(sales)
    with ThreadPoolExecutor(8) as pool:
        assert all((found == expected).all() for found in pool.map(forest.predict, [sales] * 16))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (pool.apply_async(forest.predict, [sales]).get(60) == expected).all()


def test_ctrl_c_stops_a_long_fit_and_keeps_the_earlier_one(request):
    # A process that a shell starts in the background ignores Ctrl-C.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    X = np.random.default_rng(0).random((400_000, 8), np.float32)
    forest = weald.RandomForestRegressor(2, max_features=4, min_samples_leaf=20, refine=False).fit(X, X[:, 0])
    pressed = []

    def press():
        pressed.append(time.monotonic())
        signal.raise_signal(signal.SIGINT)

    threading.Timer(0.3, press).start()
    with pytest.raises(KeyboardInterrupt):
        forest.set_params(n_estimators=3000).fit(X, X[:, 0])
    assert time.monotonic() - pressed[0] < 5  # It would run for a minute; a busy machine may still be slow.
    assert len(forest) == 2
