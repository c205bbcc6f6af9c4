"""Every search against a slow and obvious one, and every grown tree against a recount of its rows."""

import numpy as np
import pytest
from scipy import sparse

import weald
from weald.cart.criteria import CRITERIA
from weald.dataset.ranks import sparse as sparse_ranks


@pytest.fixture(autouse=True)
def small_matrices_stay_sparse(monkeypatch):
    monkeypatch.setattr(sparse_ranks, "_CELLS_AT_ONCE", 8)


IMPURITY = {
    "squared_error": lambda y, w: np.average((y - np.average(y, weights=w)) ** 2, weights=w),
    "poisson": lambda y, w: np.average(y * np.log(y / np.average(y, weights=w)), weights=w),
    "gini": lambda y, w: weald.gini_impurity(np.bincount(y, w)),
    "entropy": lambda y, w: weald.entropy(np.bincount(y, w)),
}


def test_every_criterion_has_a_slow_version():
    assert {CRITERIA[name] for name in IMPURITY} == set(CRITERIA.values())


def random_table(seed, criterion, n_rows):
    random = np.random.default_rng(seed)
    X = np.column_stack(
        [
            random.normal(size=n_rows),
            random.integers(-2, 3, n_rows),
            np.where(random.random(n_rows) < 0.3, np.nan, random.integers(0, 40, n_rows)),
            np.where(random.random(n_rows) < 0.8, 0, random.normal(size=n_rows)),
        ]
    )
    signal = np.nan_to_num(X[:, seed % 4], nan=30) + random.normal(size=n_rows)
    y = np.digitize(signal, [0, 1, 20]) if CRITERIA[criterion].for_classes else np.exp(signal / 20)
    return X, y, random.integers(1, 5, n_rows)


def kind(family, criterion):
    return getattr(weald, family + ("Classifier" if CRITERIA[criterion].for_classes else "Regressor"))


def least_impurity(X, y, w, criterion, min_leaf):
    """Over every column, every threshold and both sides for missing values."""
    best = IMPURITY[criterion](y, w) * w.sum()
    for column in X.T:
        for threshold in np.unique(column[column == column]):
            for right in (column > threshold, ~(column <= threshold)):
                if min(right.sum(), (~right).sum()) >= min_leaf:
                    best = min(
                        best, sum(IMPURITY[criterion](y[s], w[s]) * w[s].sum() for s in (right, ~right))
                    )
    return best


def assert_matches_a_recount(tree, X, y, w, criterion, min_leaf):
    passed, nodes = tree.decision_path(X).toarray().astype(bool).T, tree.tree_
    assert nodes.n_node_samples.tolist() == passed.sum(axis=1).tolist()
    assert nodes.n_node_samples.min() >= min_leaf
    np.testing.assert_allclose(nodes.weighted_n_node_samples, passed @ w, rtol=1e-6)
    for node, rows in enumerate(passed):
        if criterion in ("gini", "entropy"):
            expected = [w[rows & (y == label)].sum() / w[rows].sum() for label in tree.classes_]
        else:
            expected = [np.average(y[rows], weights=w[rows])]
        np.testing.assert_allclose(nodes.value[node, 0], expected, rtol=1e-6, atol=1e-12)
        assert nodes.impurity[node] == pytest.approx(
            IMPURITY[criterion](y[rows], w[rows]), rel=1e-4, abs=1e-9
        )


@pytest.mark.parametrize("criterion", IMPURITY)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(("seed", "n_rows"), list(enumerate([5, 9, 20, 24, 25, 60, 90, 150])))
def test_the_exact_search_finds_the_best_split(criterion, store, seed, n_rows):
    X, y, w = random_table(seed, criterion, n_rows)
    min_leaf = 1 + seed % 3
    tree = kind("DecisionTree", criterion)(criterion=criterion, max_depth=1, min_samples_leaf=min_leaf)
    nodes = tree.fit(store(X), y, w).tree_
    found = (nodes.impurity * nodes.weighted_n_node_samples)[nodes.children_left < 0].sum()
    assert found == pytest.approx(least_impurity(X, y, w, criterion, min_leaf), rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
@pytest.mark.parametrize(("n_rows", "share"), [(4, 0.999), (300, 0.8), (1500, 0.8)])
def test_the_sampled_search_gains_nearly_what_the_best_split_does(criterion, n_rows, share):
    for seed in range(3):
        X, y, w = random_table(seed, criterion, n_rows)
        gains = []
        for splitter in ("sampled", "best"):
            settings = {"max_depth": 1, "max_features": None, "min_samples_leaf": 1, "bootstrap": False}
            forest = kind("RandomForest", criterion)(
                5, criterion=criterion, splitter=splitter, refine=False, random_state=0, **settings
            )
            gains.append(
                np.mean([forest.fit(X, y, w).model_.ensemble.nodes(tree).gain[0] for tree in range(5)])
            )
        assert share * gains[1] <= gains[0] <= gains[1] * (1 + 1e-6)


@pytest.mark.parametrize("criterion", IMPURITY)
@pytest.mark.parametrize("splitter", ["sampled", "best", "random"])
@pytest.mark.parametrize(("n_rows", "min_leaf"), [(70, 1), (1500, 40)])
def test_every_node_matches_a_recount_of_its_rows(criterion, splitter, n_rows, min_leaf):
    X, y, w = random_table(2, criterion, n_rows)
    settings = {"criterion": criterion, "splitter": splitter, "min_samples_leaf": min_leaf, "max_features": 2}
    forest = kind("RandomForest", criterion)(1, bootstrap=False, refine=False, random_state=0, **settings)
    assert_matches_a_recount(forest.fit(X, y, w)[0], X, y, w, criterion, min_leaf)


def test_a_bootstrap_counts_each_row_as_often_as_it_was_drawn():
    X, y, w = random_table(0, "squared_error", 200)
    forest = weald.RandomForestRegressor(2, bootstrap=True, min_samples_leaf=4, refine=False).fit(X, y, w)
    rows, counts = np.unique(forest.estimators_samples_[1], return_counts=True)
    assert counts.sum() == 200
    assert_matches_a_recount(forest[1], X[rows], y[rows], w[rows] * counts, "squared_error", 4)


def test_six_rows_with_two_missing_values_match_a_recount():
    X, y = np.array([[np.nan], [2], [np.nan], [4], [5], [6]]), np.arange(6.0)
    assert_matches_a_recount(weald.DecisionTreeRegressor().fit(X, y), X, y, np.ones(6), "squared_error", 1)


def test_a_sparse_tree_matches_a_recount_and_the_dense_tree():
    random = np.random.default_rng(0)
    X = np.where(random.random((400, 60)) < 0.1, random.normal(size=(400, 60)), 0)
    y, w = X.sum(axis=1) + random.normal(size=400), random.integers(1, 4, 400)
    tree = weald.DecisionTreeRegressor(min_samples_leaf=3).fit(sparse.csc_matrix(X), y, w)
    assert_matches_a_recount(tree, sparse.csr_array(X), y, w, "squared_error", 3)
    np.testing.assert_allclose(
        tree.predict(X), weald.DecisionTreeRegressor(min_samples_leaf=3).fit(X, y, w).predict(X)
    )


def test_values_that_shared_a_rank_are_still_told_apart():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(70_000, 1)), random.normal(size=70_000)
    settings = {"bootstrap": False, "refine": False, "min_samples_leaf": 1, "max_features": 1}
    assert (weald.RandomForestRegressor(1, **settings).fit(X, y).predict(X) == y).all()
    assert weald.RandomForestRegressor(1, max_depth=17, **settings).fit(X, y)[0].get_depth() == 17


@pytest.mark.parametrize("splitter", ["sampled", "best"])
def test_a_node_that_saw_no_missing_value_sends_one_with_most_of_its_rows(splitter):
    X, y, _ = random_table(2, "squared_error", 400)
    X[::40, 0] = np.nan
    settings = {"splitter": splitter, "bootstrap": False, "refine": False, "min_samples_leaf": 1}
    tree = weald.RandomForestRegressor(1, random_state=0, **settings).fit(X, y)[0]
    nodes, passed = tree.tree_, tree.decision_path(X).toarray().astype(bool).T
    splits = [
        at
        for at in np.flatnonzero(nodes.feature >= 0)
        if not np.isnan(X[passed[at], nodes.feature[at]]).any()
    ]
    left, right = (nodes.n_node_samples[side[splits]] for side in (nodes.children_left, nodes.children_right))
    assert len(splits) > 100
    assert (nodes.missing_go_to_left[splits] == (left > right)).all()


def root_gain(task, splitter, X, y):
    settings = {
        "max_depth": 1,
        "max_features": None,
        "min_samples_leaf": 1,
        "bootstrap": False,
        "refine": False,
    }
    forest = getattr(weald, "RandomForest" + task)(20, splitter=splitter, random_state=0, **settings).fit(
        X, y
    )
    return np.mean([forest.model_.ensemble.nodes(tree).gain[0] for tree in range(20)])


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_sample_of_a_large_node_is_fair_when_the_rows_are_sorted(task, direction):
    random = np.random.default_rng(0)
    x = np.sort(random.random(10_000))[::direction]
    X, y = x[:, None], 1 * (random.random(10_000) < np.where(x > 0.6, 0.8, 0.2))
    assert root_gain(task, "sampled", X, y) > 0.9 * root_gain(task, "best", X, y)


def test_a_rare_class_is_weighted_back_after_it_is_sampled_more():
    """The best threshold for the true shares lies far out, and for equal shares in the middle."""
    random = np.random.default_rng(0)
    x = random.random(20_000)
    X, y = x[:, None], 1 * (random.random(20_000) < np.select([x > 0.98, x > 0.6], [0.6, 0.05], 0))
    assert root_gain("Classifier", "sampled", X, y) > 0.8 * root_gain("Classifier", "best", X, y)


@pytest.mark.parametrize("splitter", ["sampled", "best"])
@pytest.mark.parametrize("max_features", [4, 12, 30])
def test_a_split_tries_as_many_columns_as_it_is_told(splitter, max_features):
    """The one column that matters wins whenever it is tried."""
    X = np.random.default_rng(0).normal(size=(200, 48))
    settings = {"max_depth": 1, "min_samples_leaf": 1, "bootstrap": False, "refine": False, "random_state": 0}
    forest = weald.RandomForestRegressor(600, splitter=splitter, max_features=max_features, **settings)
    share = np.mean([tree.tree_.feature[0] == 7 for tree in forest.fit(X, X[:, 7])])
    assert share == pytest.approx(max_features / 48, abs=0.06)  # Three standard errors.


@pytest.mark.parametrize("seed", range(3))
def test_leaves_on_both_sides_have_their_least_share_of_the_weight(seed):
    X, y, w = random_table(seed, "squared_error", 300)
    nodes = weald.DecisionTreeRegressor(min_weight_fraction_leaf=0.06).fit(X, y, w).tree_
    assert nodes.weighted_n_node_samples.min() >= 0.06 * w.sum()


@pytest.mark.parametrize("missing_effect", [3, -3])
def test_a_sparse_tree_with_missing_values_is_the_dense_tree(missing_effect):
    random = np.random.default_rng(0)
    X = np.where(random.random((600, 12)) < 0.3, random.normal(size=(600, 12)), 0)
    X[random.random(X.shape) < 0.1] = np.nan
    y = np.nan_to_num(X, nan=missing_effect).sum(axis=1) + random.normal(size=600)
    tree = weald.DecisionTreeRegressor(min_samples_leaf=10, random_state=0)
    expected = tree.fit(X, y).predict(X)
    np.testing.assert_allclose(tree.fit(sparse.csr_array(X), y).predict(X), expected)
    assert_matches_a_recount(tree, X, y, np.ones(600), "squared_error", 10)


def test_large_sparse_nodes_that_read_by_column_split_their_own_rows_best():
    """Only with few columns a split does a large node pick its rows out of each column."""
    random = np.random.default_rng(0)
    X = np.where(random.random((500, 10)) < 0.3, random.integers(-3, 4, (500, 10)), 0.0)
    X[random.random(X.shape) < 0.15] = np.nan
    y, w = np.nan_to_num(X, nan=4).sum(axis=1) + random.normal(size=500), np.ones(500)
    tree = weald.DecisionTreeRegressor(max_features=1, max_depth=4, random_state=0).fit(
        sparse.csr_array(X), y
    )
    nodes, passed = tree.tree_, tree.decision_path(X).toarray().astype(bool).T
    impurities = nodes.impurity * nodes.n_node_samples
    for at in np.flatnonzero(nodes.feature >= 0):
        rows = passed[at]
        best = least_impurity(X[rows][:, [nodes.feature[at]]], y[rows], w[rows], "squared_error", 1)
        assert impurities[[nodes.children_left[at], nodes.children_right[at]]].sum() == pytest.approx(
            best, rel=1e-5
        )
