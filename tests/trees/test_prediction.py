import numpy as np
import pytest
from scipy import sparse

import weald
from weald.trees.buffer import TreeBuffer
from weald.trees.storage import concatenate


def walk(nodes, row):
    node = 0
    while not nodes.is_leaf[node]:
        value = row[nodes.feature[node]]
        right = nodes.missing_right[node] if np.isnan(value) else value > nodes.threshold[node]
        node = nodes.right[node] if right else nodes.left[node]
    return node


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    X = random.integers(0, 9, (1300, 5)).astype(np.float64)
    X[random.random(X.shape) < 0.1] = np.nan
    y = np.nansum(X, axis=1).astype(int) % 4
    return weald.RandomForestClassifier(6, refine=False, random_state=0).fit(X[:600], y[:600]), X[600:] + 0.5


def test_rows_reach_the_leaves_of_a_plain_walk(fitted):
    forest, X = fitted
    trees = [forest.model_.ensemble.nodes(tree) for tree in range(6)]
    ends = np.array([[walk(nodes, row) for nodes in trees] for row in X])
    assert (forest.apply(X) == ends).all()
    expected = np.mean([nodes.value[at] for nodes, at in zip(trees, ends.T, strict=True)], axis=0)
    np.testing.assert_allclose(forest.predict_proba(X), expected)


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, np.float32, sparse.csr_array, sparse.coo_matrix, lambda X: X.repeat(2, 1)[:, ::2]],
)
def test_any_layout_predicts_the_same(fitted, layout):
    forest, X = fitted
    assert (forest.predict_proba(layout(X)) == forest.predict_proba(X)).all()
    assert (forest.predict_proba(X[::-1])[::-1] == forest.predict_proba(X)).all()
    assert forest.predict_proba(X[:0]).shape == (0, 4)


def test_a_buffer_that_guessed_too_small_loses_no_tree(fitted):
    forest, X = fitted
    stump = weald.DecisionTreeClassifier(max_depth=1).fit(X, np.arange(len(X)) % 4).model_.ensemble.trees
    grown, buffer = forest.model_.ensemble.trees, TreeBuffer(7)
    buffer.add(np.array([6]), concatenate([stump]))
    buffer.add(np.arange(6), concatenate([grown]))
    assert all(
        a.tobytes() == b.tobytes()
        for a, b in zip(concatenate([buffer.trees()]), concatenate([grown, stump]), strict=True)
    )
