"""Seeded tables of awkward shapes under random settings: what must hold of any forest."""

import os

import numpy as np
import pytest
from scipy import sparse

import weald

SETTINGS = {
    "splitter": ["sampled", "sampled", "best", "random"],
    "max_features": ["auto", 1, 0.5, None, "sqrt"],
    "min_samples_leaf": ["auto", 1, 2, 7, 0.2],
    "max_depth": [None, None, 1, 4],
    "max_leaf_nodes": [None, None, None, 2, 9],
    "ccp_alpha": [0.0, 0.0, 0.0, 0.01],
    "min_weight_fraction_leaf": [0.0, 0.0, 0.0, 0.1],
    "bootstrap": ["auto", True, False],
    "max_samples": ["auto", "auto", 0.3, 1],
    "refine": [True, False],
    "n_jobs": [1, 3],
}


def random_case(seed):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    n_rows, n_columns = pick([1, 2, 9, 17, 33, 65, 130, 260, 450, 2300]), pick([1, 2, 5, 9, 16, 17, 40, 120])
    X = random.normal(size=(n_rows, n_columns)).round(pick([0, 1, 9]))
    X[random.random(X.shape) < pick([0, 0, 0.6, 0.98])] = 0
    X[random.random(X.shape) < pick([0, 0, 0.01, 0.5])] = pick([np.nan, np.nan, np.inf])
    signal = np.nan_to_num(X[:, 0], posinf=3) + random.normal(size=n_rows) * pick([0, 1])
    settings = {name: pick(options) for name, options in SETTINGS.items()}
    if pick([True, False]):
        y = np.digitize(signal, np.linspace(-2, 2, pick([1, 2, 11])))
        model = weald.RandomForestClassifier(
            4, criterion=pick(["gini", "entropy"]), random_state=seed, **settings
        )
    else:
        y = pick([signal, np.exp(4 * signal), (signal > 2) * 1.0])
        model = weald.RandomForestRegressor(4, random_state=seed, **settings)
    weights = pick([None, None, random.integers(1, 4, n_rows), 10.0 ** random.uniform(-12, 12, n_rows)])
    return model, pick([X, X, np.asfortranarray(X), sparse.csr_array(X)]), y, weights


@pytest.mark.parametrize("seed", range(int(os.environ.get("WEALD_RANDOM_TABLES", 120))))
def test_any_forest_is_sound(seed, tmp_path):
    model, X, y, weights = random_case(seed)
    model.fit(X, y, weights)
    assert np.isfinite(model.model_.raw(X)).all()

    for member, drawn in zip(model.estimators_, model.estimators_samples_, strict=True):
        nodes = member.tree_
        reached = np.bincount(member.apply(X)[np.unique(drawn)], minlength=nodes.node_count)
        leaves = nodes.children_left < 0
        assert (reached[leaves] == nodes.n_node_samples[leaves]).all()
        least = model.min_samples_leaf_
        assert nodes.node_count == 1 or reached[leaves].min() >= (least * len(y) if least < 1 else least)
        assert nodes.max_depth <= (model.max_depth or np.inf)
        assert leaves.sum() <= (model.max_leaf_nodes or np.inf)

    model.save(tmp_path / "m.weald")
    again = weald.load(tmp_path / "m.weald").set_params(n_jobs=2).fit(X, y, weights)
    assert (again.model_.raw(X) == model.model_.raw(X)).all()
