import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn import tree as theirs
from sklearn.model_selection import train_test_split

import weald


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 5)).astype(np.float32)
    return X, X[:, 0] + X[:, 1] ** 2 + random.normal(size=2000), random.integers(1, 1000, 2000)


def assert_same_tree(ours, other):
    for name in ("children_left", "children_right", "feature", "threshold", "n_node_samples"):
        assert getattr(ours.tree_, name).tolist() == getattr(other.tree_, name).tolist(), name
    for name in ("value", "impurity", "weighted_n_node_samples"):
        np.testing.assert_allclose(
            getattr(ours.tree_, name), getattr(other.tree_, name), rtol=1e-5, atol=1e-9
        )
    np.testing.assert_allclose(ours.feature_importances_, other.feature_importances_, atol=1e-6)


@pytest.mark.parametrize(
    ("task", "criterion", "target"),
    [
        ("Regressor", "squared_error", lambda y: y),
        ("Regressor", "squared_error", lambda y: np.column_stack([y, np.abs(y)])),
        ("Regressor", "poisson", lambda y: np.exp(y / 4)),
        ("Classifier", "gini", lambda y: np.digitize(y, [0, 1, 2])),
        ("Classifier", "entropy", lambda y: y > 1),
        ("Classifier", "log_loss", lambda y: np.column_stack([y > 1, np.digitize(y, [0, 2])])),
    ],
)
@pytest.mark.parametrize(
    "limits",
    [
        {"min_samples_leaf": 12},
        {"min_weight_fraction_leaf": 0.02},
        {"min_samples_leaf": 0.01, "min_samples_split": 0.05, "max_depth": 6},
        {"min_samples_leaf": 12, "min_impurity_decrease": 0.002},
        {"min_samples_leaf": 12, "ccp_alpha": 0.002},
    ],
)
def test_a_tree_is_scikit_learns_where_nothing_ties(table, task, criterion, target, limits):
    X, y, weights = table
    ours, other = (
        getattr(library, f"DecisionTree{task}")(criterion=criterion, **limits).fit(X, target(y), weights)
        for library in (weald, theirs)
    )
    assert_same_tree(ours, other)
    assert (ours.apply(X) == other.apply(X)).all()
    assert (ours.decision_path(X) != other.decision_path(X)).nnz == 0
    assert (ours.get_depth(), ours.get_n_leaves()) == (other.get_depth(), other.get_n_leaves())


def test_so_it_is_with_more_distinct_values_than_short_ranks():
    random = np.random.default_rng(0)
    X = np.column_stack([random.permutation(80_000) for _ in range(2)]).astype(np.float32)
    y = np.sin(X[:, 0] / 900) + random.normal(size=len(X))
    assert_same_tree(
        *(library.DecisionTreeRegressor(min_samples_leaf=30).fit(X, y) for library in (weald, theirs))
    )


@pytest.mark.parametrize("n_leaves", [2, 7, 60])
def test_best_first_growth_is_scikit_learns(table, n_leaves):
    X, y = table[0], np.exp(table[1])  # Its best splits lie down one long branch.
    ours, other = (
        library.DecisionTreeRegressor(max_leaf_nodes=n_leaves).fit(X, y) for library in (weald, theirs)
    )
    assert ours.get_n_leaves() == n_leaves
    np.testing.assert_allclose(ours.predict(X), other.predict(X))


def test_the_pruning_path_is_scikit_learns(table):
    ours, other = (
        library.DecisionTreeRegressor(min_samples_leaf=20).cost_complexity_pruning_path(*table[:2])
        for library in (weald, theirs)
    )
    np.testing.assert_allclose(ours.ccp_alphas, other.ccp_alphas, rtol=1e-6)
    np.testing.assert_allclose(ours.impurities, other.impurities, rtol=1e-6)
    assert weald.DecisionTreeRegressor(ccp_alpha=ours.ccp_alphas[-1]).fit(*table[:2]).get_n_leaves() <= 2


@pytest.mark.parametrize(
    ("depth", "published"), [(1, (64.76, 71.11)), (2, (94.29, 100)), (3, (95.24, 97.78))]
)
def test_iris_has_its_published_accuracy(depth, published):
    X, X_test, y, y_test = train_test_split(
        *datasets.load_iris(return_X_y=True), test_size=0.3, random_state=42
    )
    # Two splits tie at the second level, and the seed picks one.
    trees = [
        weald.DecisionTreeClassifier(criterion="entropy", max_depth=depth, random_state=s).fit(X, y)
        for s in range(8)
    ]
    assert published in {
        (round(100 * t.score(X, y), 2), round(100 * t.score(X_test, y_test), 2)) for t in trees
    }


def test_scikit_learn_can_draw_the_tree_and_nobody_can_change_it(table):
    tree = weald.DecisionTreeClassifier(max_depth=2).fit(table[0], table[1] > 0)
    assert theirs.export_graphviz(tree, filled=True).count("gini = ") == 7
    with pytest.raises(ValueError, match="read-only"):
        tree.tree_.threshold[0] = 1
    with pytest.raises(AttributeError):
        tree.tree_.max_depth = 1


def test_one_rule_shows_why_its_column_won(tmp_path):
    random = np.random.default_rng(0)
    people = pd.DataFrame(
        {"age": random.integers(1, 80, 400), "sex": random.choice(["female", "male"], 400), "ship": 1}
    )
    people["survived"] = random.random(400) < np.where(people["sex"] == "female", 0.75, 0.2)
    rule = weald.OneRClassifier().fit(people, "survived")
    assert rule.scores_.index.tolist() == ["sex", "age", "ship"]
    assert rule.scores_["rule"].tolist()[::2] == ["sex is female", "no split"]
    sides = [side["survived"] for _, side in people.groupby("sex")]
    left = sum(len(side) * weald.gini_impurity(side.value_counts()) for side in sides) / 400
    assert rule.scores_.loc["sex", "impurity"] == pytest.approx(left)
    assert (rule.predict(people) == (people["sex"] == "female")).all()
    rule.save(tmp_path / "rule.weald")
    assert weald.load(tmp_path / "rule.weald").scores_.equals(rule.scores_)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"min_weight_fraction_leaf": 0.01},
        {"max_leaf_nodes": 40},
        {"monotonic_cst": [1, 0, 0, 0, 0]},
        {"max_features": 2},
    ],
)
def test_a_tree_grown_in_branches_is_the_tree_grown_whole(table, settings, monkeypatch, tmp_path):
    X, y, weights = table
    whole = weald.DecisionTreeRegressor(random_state=0, **settings).fit(X, y, weights)
    monkeypatch.setattr("weald.cart.builder._CELLS_WORTH_THREADS", 0)
    files = set()
    for n_jobs in (1, 3):
        shared = weald.DecisionTreeRegressor(random_state=0, n_jobs=n_jobs, **settings).fit(X, y, weights)
        assert_same_tree(shared, whole)
        shared.set_params(n_jobs=None).save(tmp_path / "m.weald")
        files.add((tmp_path / "m.weald").read_bytes())
    assert len(files) == 1


def test_leaves_that_are_ranked_again_keep_the_least_weight_of_the_whole_tree():
    random = np.random.default_rng(0)
    X = random.normal(size=(70_000, 2))  # More values than a forest's ranks have codes.
    forest = weald.RandomForestRegressor(
        2, min_weight_fraction_leaf=0.05, min_samples_leaf=1, bootstrap=False, refine=False, random_state=0
    ).fit(X, X[:, 0] + random.normal(size=len(X)))
    assert min(member.tree_.n_node_samples.min() for member in forest) >= 0.05 * len(X)


@pytest.mark.parametrize("family", ["DecisionTree", "OneR", "RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_mixed_leaf_holds_its_class_shares_whichever_class_comes_first(family, first):
    X, y = [[0], [0], [0], [1], [1], [1]] * 30, np.array([1, 1, 0, 0, 0, 1] * 30) ^ (1 - first)
    model = getattr(weald, f"{family}Classifier")(random_state=0).fit(X, y)
    assert model.predict_proba([[0], [1]])[:, first] == pytest.approx([2 / 3, 1 / 3], abs=0.05)
