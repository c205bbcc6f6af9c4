from itertools import combinations
from math import factorial

import numpy as np
import pytest
from scipy import sparse

import weald
from weald.explain import shap_values


def expected_score(nodes, features, known, node=0):
    if nodes.is_leaf[node]:
        return nodes.value[node]
    feature, children = nodes.feature[node], (nodes.left[node], nodes.right[node])
    if known[feature]:
        value = float(features[feature])
        right = nodes.missing_right[node] if np.isnan(value) else value > nodes.threshold[node]
        return expected_score(nodes, features, known, children[int(right)])
    below = (nodes.cover[child] * expected_score(nodes, features, known, child) for child in children)
    return sum(below) / nodes.cover[node]


def by_definition(model, row):
    ensemble, features = model.ensemble, model.encode(row)[0]
    sources, n = np.array([one.source for one in model.schema.features]), len(model.schema.columns)
    trees = [ensemble.nodes(tree) for tree in range(ensemble.n_trees)]
    worth = {}
    for coalition in (some for size in range(n + 1) for some in combinations(range(n), size)):
        worth[coalition] = score = ensemble.base.copy()
        for nodes in trees:
            found = expected_score(nodes, features, np.isin(sources, coalition))
            score[nodes.slot : nodes.slot + nodes.width] += ensemble.scale * nodes.weight * found
    values = np.zeros((n, ensemble.n_outputs))
    for coalition, score in worth.items():
        for column in set(range(n)) - set(coalition):
            share = factorial(len(coalition)) * factorial(n - len(coalition) - 1) / factorial(n)
            values[column] += share * (worth[tuple(sorted((*coalition, column)))] - score)
    return values, worth[()]


@pytest.mark.parametrize("target", ["price", "buyer", "has_cab"])
def test_values_are_the_shapley_values_of_the_columns(auctions, target):
    table = auctions[["sold", "kind", "hours", "condition", "year_made", target]]
    kind = weald.RandomForestRegressor if target == "price" else weald.RandomForestClassifier
    model = kind(2, max_depth=7, random_state=0).fit(table[::5], target)
    rows = table.iloc[[3, 700, int(table["hours"].isna().argmax())]]
    found = shap_values(model, rows)
    for at in range(3):
        values, base = by_definition(model.model_, rows.iloc[[at]])
        np.testing.assert_allclose(found.values[at].reshape(values.shape), values, rtol=1e-9, atol=1e-9)
        np.testing.assert_allclose(found.base_values[at], base.squeeze(), rtol=1e-9)


@pytest.mark.parametrize("n_rows", [1, 17, 300])
def test_values_add_up_to_the_raw_score(model, later, n_rows):
    found = shap_values(model, later[:n_rows])
    sums = (found.values.sum(axis=1) + found.base_values).reshape(n_rows, -1)
    np.testing.assert_allclose(sums, model.model_.raw(later[:n_rows]), atol=1e-12)


def test_values_add_up_in_a_tree_over_a_hundred_deep():
    random = np.random.default_rng(0)
    X, y = (random.random((1000, 300)) < 0.01) * random.random((1000, 300)), random.integers(2, size=1000)
    tree = weald.DecisionTreeClassifier(random_state=0).fit(X, y)
    assert tree.get_depth() > 100
    found = shap_values(tree, X[:100])
    np.testing.assert_allclose(
        found.values.sum(1) + found.base_values, tree.predict_proba(X[:100])[:, 1], atol=1e-11
    )
    np.testing.assert_array_equal(shap_values(tree, sparse.csr_array(X[:100])).values, found.values)


def test_more_classes_than_bits_in_a_word():
    X = np.random.default_rng(0).random((600, 3))
    tree = weald.DecisionTreeClassifier(min_samples_leaf=3).fit(
        X, (X[:, 0] * 10).astype(int) * 10 + X[:, 1] // 0.1
    )
    found = shap_values(tree, X[:20])
    np.testing.assert_allclose(
        found.values.sum(1) + found.base_values, tree.predict_proba(X[:20]), atol=1e-12
    )


def test_a_constant_model_gives_no_column_credit():
    found = shap_values(weald.DecisionTreeRegressor().fit(np.eye(3), [5, 5, 5]), np.eye(3))
    assert not found.values.any()
    assert found.base_values.tolist() == [5, 5, 5]


def test_threads_and_saving_change_no_bit(prices, later, tmp_path):
    prices.save(tmp_path / "m.weald")
    loaded = weald.load(tmp_path / "m.weald")
    one, many = (shap_values(loaded.set_params(n_jobs=n), later).values for n in (1, 3))
    np.testing.assert_array_equal(one, many)
    np.testing.assert_array_equal(one, shap_values(prices, later).values)


def test_the_result_speaks_in_the_users_terms(prices, buyers, later):
    found = shap_values(prices, later, groups={"wear": ["hours", "condition"]})
    assert found.scale == "log(price)"
    assert found.columns == ["sold", "kind", "make", "region", "year_made", "wear", "has_cab"]
    assert found.reasons(4).loc["kind", "value"] == later["kind"][4]
    assert f"of {buyers.predict(later[:1])[0]}" in repr(shap_values(buyers, later.iloc[0]))
    assert shap_values(buyers, later[:5]).table["kind"].columns.tolist() == buyers.classes_.tolist()


def test_converting_for_the_shap_library(buyers, later):
    pytest.importorskip("shap")
    explanation = shap_values(buyers, later[:5]).to_shap()
    assert explanation[:, "kind", "dealer"].values.shape == (5,)


def test_a_model_without_trees_is_refused(prices, opaque, later):
    with pytest.raises(weald.InputError, match="made of trees"):
        shap_values(opaque(prices), later)
