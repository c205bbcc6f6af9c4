import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import weald
from weald import GradientBoostingClassifier, GradientBoostingRegressor, InputError


@pytest.fixture(scope="module")
def sales():
    random = np.random.default_rng(0)
    n = 2400
    table = pd.DataFrame(
        {
            "size": np.where(random.random(n) < 0.1, np.nan, random.uniform(1, 5, n)),
            "age": random.uniform(0, 3, n),
            "town": random.choice([f"town {number}" for number in range(40)], n),
            "sold": pd.date_range("2020-01-01", periods=n, freq="6h"),
        }
    )
    by_town = table["town"].map(dict(zip(sorted(set(table["town"])), random.normal(size=40), strict=True)))
    table["price"] = 10 + table["size"].fillna(6) - table["age"] + by_town + random.normal(0, 0.5, n)
    return table[:1600], table[1600:].assign(sold=table["sold"][:800].to_numpy())


def quick(kind=GradientBoostingRegressor, **parameters):
    return kind(**{"n_estimators": 60, "learning_rate": 0.2, "random_state": 0} | parameters)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson"])
def test_fit_a_raw_table_with_each_loss(sales, loss):
    assert quick(loss=loss).fit(sales[0], "price").score(sales[1]) > 0.85


@pytest.mark.parametrize("alpha", [0.25, 0.8])
def test_a_quantile_has_its_share_of_new_rows_below_it(sales, alpha):
    model = quick(loss="quantile", alpha=alpha, min_samples_leaf=40).fit(sales[0], "price")
    assert (sales[1]["price"] < model.predict(sales[1])).mean() == pytest.approx(alpha, abs=0.08)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_wild_targets(sales, loss):
    wild = sales[0].assign(price=np.where(np.arange(1600) % 100, sales[0]["price"], 1e5))
    model = quick(loss=loss, min_samples_leaf=20).fit(wild, "price")
    assert np.median(abs(model.predict(sales[1]) - sales[1]["price"])) < 0.6


def test_a_negative_count_is_refused_with_the_number_of_such_rows():
    with pytest.raises(InputError, match="2 of the rows"):
        quick(loss="poisson").fit(np.arange(5.0)[:, None], [1, -1, 3, -2, 0])


def test_early_stopping_keeps_the_best_stage_and_then_fits_every_row(sales):
    model = GradientBoostingRegressor(random_state=0, subsample=1.0).fit(sales[0], "price")
    assert model.n_estimators_ == model.validation_loss_.argmin() + 1 < len(model.validation_loss_) < 2000
    assert model.model_.ensemble.nodes(0).size[0] == 1600
    stages = [np.mean((stage - sales[0]["price"]) ** 2) for stage in model.staged_predict(sales[0])]
    assert len(stages) == len(model.train_loss_) == model.n_estimators_
    assert (np.diff(model.train_loss_) < 0).all()


def test_stop_on_your_own_rows_which_are_never_trained_on(sales):
    train, valid = sales
    model = quick(n_estimators=500, subsample=1.0).fit(train, "price", X_val=valid)
    errors = [np.mean((stage - valid["price"]) ** 2) for stage in model.staged_predict(valid)]
    np.testing.assert_allclose(model.validation_loss_[: model.n_estimators_], errors, rtol=1e-4)
    assert model.n_estimators_ < 500
    assert model.model_.ensemble.nodes(0).size[0] == len(train)


def test_validation_rows_with_a_new_class_or_no_targets_are_refused():
    X, y = np.arange(8.0)[:, None], list("abababab")
    with pytest.raises(InputError, match="'c' was not seen"):
        quick(GradientBoostingClassifier).fit(X, y, X_val=X[:2], y_val=["a", "c"])
    with pytest.raises(InputError, match="Pass y_val"):
        quick(GradientBoostingClassifier).fit(X, y, X_val=X[:2])


def test_repeated_entities_of_pure_noise_stop_at_once_if_they_are_grouped():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(200, 4)).repeat(4, axis=0), columns=list("abcy"))
    table["entity"], table["y"] = np.arange(800) // 4, table["y"] + 0.01 * random.normal(size=800)
    assert quick(group="entity").fit(table, "y").n_estimators_ < 5
    assert quick(ignore="entity").fit(table, "y").n_estimators_ > 50


def test_with_time_the_fit_stops_on_the_latest_rows():
    x = np.random.default_rng(0).normal(size=700)
    table = pd.DataFrame({"x": x, "day": np.arange(700), "y": np.where(np.arange(700) < 600, x, -x)})
    assert quick(time="day").fit(table, "y").n_estimators_ == 1
    assert quick().fit(table, "y").n_estimators_ > 10


def test_thousands_of_levels_of_pure_noise_are_not_learned():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": [f"u{n}" for n in random.integers(0, 2000, 8000)], "y": random.normal(size=8000)}
    )
    assert GradientBoostingRegressor(random_state=0).fit(table[:6000], "y").score(table[6000:]) > -0.01


@pytest.mark.parametrize("loss", ["squared_error", "quantile", "poisson"])
def test_monotonic_constraints_hold_for_every_row(sales, loss):
    model = quick(loss=loss, monotonic_cst={"size": 1, "age": -1}).fit(sales[0], "price")
    for name, direction in (("size", 1), ("age", -1)):
        curves = [model.predict(sales[1][:50].assign(**{name: value})) for value in np.linspace(0, 5, 30)]
        assert (direction * np.diff(curves, axis=0) >= 0).all()
        assert np.ptp(curves, axis=0).min() > 0.5


def test_limits_on_trees_are_kept(sales):
    def shapes(**limits):
        ensemble = (
            quick(n_estimators=5, early_stopping=False, **limits).fit(sales[0], "price").model_.ensemble
        )
        assert ensemble.n_members == 5
        return [ensemble.nodes(tree) for tree in range(5)]

    assert {nodes.is_leaf.sum() for nodes in shapes(max_leaf_nodes=5)} == {5}
    assert {nodes.depth.max() for nodes in shapes(max_depth=7)} == {7}
    assert min(nodes.size.min() for nodes in shapes(min_samples_leaf=90, max_leaf_nodes=None)) >= 90
    assert all(700 < nodes.size[0] < 900 for nodes in shapes(subsample=0.5))
    assert len({nodes.feature[0] for nodes in shapes(max_features=1, learning_rate=1e-3)}) > 1


@pytest.mark.parametrize("rate", [0.1, 1.0])
def test_rare_classes_are_found_and_never_make_the_fit_diverge(rate):
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    y = (X[:, 0] > 0).astype(int)
    y[np.argsort(X[:, 1])[:10]], y[0] = 2, 3  # The last class cannot be on both sides of any split.
    model = quick(GradientBoostingClassifier, learning_rate=rate, min_samples_leaf=5, max_bins=4000).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert model.train_loss_[-1] < 0.02
    assert (model.predict(X[y == 2]) == 2).mean() >= 0.8


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e9), (1e30, 0)])
def test_scaled_or_shifted_targets_give_the_same_fit(scale, shift):
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = np.round(64 * (X[:, 0] + X[:, 1] ** 2)) / 64
    moved = quick().fit(X, y * scale + shift).predict(X)
    np.testing.assert_allclose((moved - shift) / scale, quick().fit(X, y).predict(X), atol=1e-3)


def test_tiny_and_constant_tables_fit():
    assert GradientBoostingRegressor().fit([[1.0]], [3.0]).predict([[5.0]]).tolist() == [3.0]
    assert (GradientBoostingRegressor().fit(np.eye(50), [0.1] * 50).predict(np.eye(50)) == 0.1).all()
    assert GradientBoostingClassifier().fit(np.eye(50), ["a"] * 50).predict_proba(np.eye(50)).shape == (50, 1)
    assert GradientBoostingClassifier().fit([[0], [1e-7]], [0, 1]).predict([[0], [1e-7]]).tolist() == [0, 1]


def test_present_is_split_from_missing_even_beside_infinity():
    X = np.tile([np.nan, -np.inf, 1.0], 30)[:, None]
    assert quick(GradientBoostingClassifier).fit(X, np.arange(90) % 3).score(X, np.arange(90) % 3) == 1


def test_a_sparse_matrix_gives_the_fit_of_its_dense_form():
    X = sparse.random_array((400, 60), density=0.1, rng=0)
    y = X @ np.arange(60.0)
    assert (quick().fit(X, y).predict(X) == quick().fit(X.toarray(), y).predict(X.toarray())).all()


def test_a_saved_booster_predicts_the_same_and_keeps_its_curves(sales, tmp_path):
    table = sales[0].assign(price=pd.qcut(sales[0]["price"], 3, labels=["low", "middle", "high"]))
    model = quick(GradientBoostingClassifier).fit(table, "price")
    model.save(tmp_path / "model.weald")
    for copy in (weald.load(tmp_path / "model.weald"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict_proba(sales[1]) == list(model.staged_predict_proba(sales[1]))[-1]).all()
        assert (copy.validation_loss_ == model.validation_loss_).all()
