import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.metrics import mean_absolute_error, r2_score
from sklearn.model_selection import train_test_split

import weald

PLAIN = {"refine": False, "max_features": 0.5, "min_samples_leaf": 2, "random_state": 0}


@pytest.fixture(scope="module")
def table():
    return datasets.make_friedman1(600, 6, noise=1, random_state=0)


@pytest.fixture(scope="module")
def sales():
    return weald.sample_table(1500)


@pytest.mark.parametrize(
    "bags", [{}, {"bootstrap": True}, {"max_samples": 50}, {"bootstrap": False, "max_samples": 0.3}]
)
@pytest.mark.parametrize("refine", [False, True])
def test_out_of_bag_predictions_come_from_the_members_that_never_saw_the_row(table, bags, refine):
    X, y = table
    forest = weald.RandomForestRegressor(60, oob_score=True, **PLAIN | bags | {"refine": refine}).fit(X, y)
    unseen = np.array([~np.isin(np.arange(600), rows) for rows in forest.estimators_samples_]).T
    members = forest.predict_trees(X)
    assert {len(rows) for rows in forest.estimators_samples_} == {forest.max_samples_}
    np.testing.assert_allclose(members.mean(axis=1).clip(y.min(), y.max()), forest.predict(X))
    np.testing.assert_allclose(members[:, 7], forest.estimators_[7].predict(X))
    expected = np.average(members, axis=1, weights=unseen).clip(y.min(), y.max())
    np.testing.assert_allclose(forest.oob_prediction_, expected)
    assert forest.oob_score_ == pytest.approx(r2_score(y, forest.oob_prediction_))
    errors = np.sqrt(np.average((members - y[:, None]) ** 2, axis=0, weights=unseen))
    np.testing.assert_allclose(forest.oob_errors_, errors)


def test_the_score_can_be_any_function(table):
    forest = weald.RandomForestRegressor(60, oob_score=mean_absolute_error, **PLAIN).fit(*table)
    assert forest.oob_score_ == mean_absolute_error(table[1], forest.oob_prediction_)


def test_members_are_views_that_share_the_forests_arrays(table):
    forest = weald.RandomForestRegressor(5, **PLAIN).fit(*table)
    assert np.shares_memory(forest[3].model_.ensemble.trees.splits, forest.model_.ensemble.trees.splits)
    assert len(pickle.dumps(forest[3])) < len(pickle.dumps(forest)) / 2
    paths, starts = forest.decision_path(table[0])
    assert (paths[np.arange(600), starts[3] + forest.apply(table[0])[:, 3]] == 1).all()


def test_a_log_target_is_fitted_as_logs_and_predicted_in_its_own_units(sales):
    forest = weald.RandomForestRegressor(10, target_transform="log", **PLAIN).fit(sales, "price")
    logs = weald.RandomForestRegressor(10, **PLAIN).fit(sales.drop(columns="price"), np.log(sales["price"]))
    np.testing.assert_allclose(forest.predict(sales), np.exp(logs.predict(sales)))
    assert forest.score(sales) == pytest.approx(r2_score(sales["price"], forest.predict(sales)))
    with pytest.raises(weald.InputError, match=r"'price' is 0 or less in 1,500 of the rows.*log1p"):
        forest.fit(sales.assign(price=0), "price")


def test_importances_are_in_the_users_own_columns(sales):
    forest = weald.RandomForestRegressor(10, ignore=["region"], random_state=0).fit(sales, "price")
    importances = dict(zip(forest.feature_names_in_, forest.feature_importances_, strict=True))
    assert list(importances) == [name for name in sales if name != "price"]
    assert sum(importances.values()) == pytest.approx(1)
    assert importances["region"] == 0 < importances["sold"] < importances["kind"]


def test_a_warm_start_gives_the_forest_of_a_cold_one(table):
    cold = weald.RandomForestRegressor(50, oob_score=True, **PLAIN).fit(*table)
    warm = weald.RandomForestRegressor(20, warm_start=True, **PLAIN).fit(*table)
    warm.set_params(n_estimators=50, oob_score=True).fit(*table)
    assert (warm.predict(table[0]) == cold.predict(table[0])).all()
    assert warm.oob_score_ == cold.oob_score_
    with pytest.raises(weald.InputError, match="must be larger or equal"):
        warm.set_params(n_estimators=10).fit(*table)


def test_a_refined_forest_goes_on_growing_after_it_is_loaded(sales, tmp_path):
    weald.RandomForestRegressor(20, warm_start=True, random_state=0).fit(sales, "price").save(
        tmp_path / "m.weald"
    )
    forest = weald.load(tmp_path / "m.weald")
    earlier, score = forest.predict_trees(sales), forest.oob_score_
    forest.set_params(n_estimators=60).fit(sales, "price")
    assert (forest.predict_trees(sales)[:, :20] == earlier).all()
    assert score < forest.oob_score_ < score + 0.1


@pytest.mark.parametrize("n_classes", [2, 4])
def test_hard_voting_counts_each_trees_choice(table, n_classes):
    X, y = table[0], table[1].astype(int) % n_classes
    soft, hard = (
        weald.RandomForestClassifier(15, voting=voting, max_depth=3, **PLAIN).fit(X, y)
        for voting in ("soft", "hard")
    )
    votes = np.eye(n_classes)[soft.predict_trees(X).argmax(axis=2)].mean(axis=1)
    np.testing.assert_allclose(hard.predict_proba(X), votes)
    np.testing.assert_allclose(hard.feature_importances_, soft.feature_importances_)


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {True: 9}])
def test_class_weights_even_out_the_classes(table, class_weight):
    y = table[1] > np.quantile(table[1], 0.9)
    forest = weald.RandomForestClassifier(20, class_weight=class_weight, **PLAIN).fit(table[0], y)
    assert np.mean([tree.tree_.value[0, 0, 1] for tree in forest]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "DecisionTree"])
@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
@pytest.mark.parametrize("direction", [1, -1])
def test_monotonic_constraints_hold(sales, family, task, direction):
    model = getattr(weald, family + task)(monotonic_cst={"hours": direction}, random_state=0)
    model.fit(sales.drop(columns="price"), sales["price"] if task == "Regressor" else sales["price"] > 30_000)
    predict = model.predict if task == "Regressor" else lambda rows: model.predict_proba(rows)[:, 1]
    curves = np.array([predict(sales[:80].assign(hours=hours)) for hours in np.geomspace(10, 30_000, 25)])
    assert (direction * np.diff(curves, axis=0) >= -1e-9).all()
    assert direction > 0 or np.ptp(curves, axis=0).mean() > 0


def test_several_targets_at_once(sales):
    classes = weald.RandomForestClassifier(20, random_state=0).fit(sales, ["buyer", "has_cab"])
    assert [shares.shape for shares in classes.predict_proba(sales)] == [
        (1500, n) for n in classes.n_classes_
    ]
    assert classes.score(sales) > 0.5
    numbers = weald.RandomForestRegressor(20, random_state=0).fit(sales, ["price", "year_made"])
    assert numbers.predict(sales).shape == (1500, 2)
    assert numbers.score(sales) > 0.5


def test_a_thousand_classes_take_no_room_in_pure_leaves():
    y = np.arange(6000) % 1000
    forest = weald.RandomForestClassifier(3, **PLAIN | {"min_samples_leaf": 1}).fit(y[:, None] * 1.0, y)
    assert len(forest.model_.ensemble.trees.values) <= 3000
    assert forest.score(y[:, None] * 1.0, y) > 0.99


def test_a_regression_node_takes_at_most_twenty_bytes(tmp_path):
    X, y = datasets.make_friedman1(20_000, 6, noise=1, random_state=0)
    forest = weald.RandomForestRegressor(10, **PLAIN).fit(X, y)
    forest.save(tmp_path / "m.weald")
    ensemble = forest.model_.ensemble
    assert (tmp_path / "m.weald").stat().st_size < 20 * ensemble.n_nodes
    assert sum(array.nbytes for array in ensemble.trees[1:]) <= 20 * ensemble.n_nodes


def test_breast_cancer_has_about_its_published_accuracy():
    data = datasets.load_breast_cancer(return_X_y=True)
    X, X_test, y, y_test = train_test_split(*data, test_size=0.4, random_state=42)
    settings = {"criterion": "entropy", "max_depth": 10, "max_features": "sqrt", "min_samples_leaf": 1}
    forest = weald.RandomForestClassifier(1000, bootstrap=True, **PLAIN | settings).fit(X, y)
    assert forest.score(X, y) == 1
    assert forest.score(X_test, y_test) == pytest.approx(0.9781, abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_estimators": 0}, "'n_estimators'.* whole number from 1 or 'auto'. Got 0"),
        ({"max_features": 1.5}, "'max_features'.*'sqrt'"),
        ({"criterion": "absolute_error"}, "'criterion'.*'poisson'"),
        ({"bootstrap": False, "oob_score": True}, "bootstrap=True"),
        ({"bootstrap": False, "max_samples": 9999}, "at most"),
        ({"monotonic_cst": {"hour": 1}}, "Did you mean 'hours'"),
        ({"monotonic_cst": {"kind": 1}}, "'kind'.*ordered categories"),
        ({"ignore": "regio"}, "Did you mean 'region'"),
    ],
)
def test_a_bad_parameter_is_named_with_what_would_be_right(sales, settings, message):
    with pytest.raises(weald.InputError, match=message):
        weald.RandomForestRegressor(**settings).fit(sales, "price")


@pytest.mark.parametrize("y", [np.linspace(0, 1, 600), np.arange(600)])
def test_a_measurement_or_an_identifier_is_no_class(table, y):
    with pytest.raises(weald.InputError, match="Use a regressor"):
        weald.RandomForestClassifier().fit(table[0], y)


@pytest.mark.parametrize(("n_columns", "density"), [(20, 0.3), (4000, 0.01)])
def test_a_sparse_matrix_gives_the_forest_of_its_dense_form(n_columns, density):
    X = sparse.random_array((400, n_columns), density=density, rng=0)
    y = X.sum(axis=1) > X.sum() / 400
    one, other = (weald.RandomForestClassifier(10, random_state=0).fit(form, y) for form in (X, X.toarray()))
    assert (one.predict_proba(X) == other.predict_proba(X.toarray())).all()
