from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import weald
from weald.model.link import Link

TEXTS = [
    "it's",
    'a "b"',
    "back\\slash",
    "'; DROP TABLE t; --",
    "é🌲",
    "two\r\nlines",
    "NA",
    "a",
    "A",
    "%s {0} ?",
]
ODD_NAME = 'the "odd"; name\' 🌲'


def awkward_table(rows, seed):
    """Every kind of column, each with gaps, and targets that depend on all of them."""
    random = np.random.default_rng(seed)
    moments = pd.to_datetime(random.integers(-2 * 10**11, 2 * 10**12, (2, rows)).ravel(), unit="ms")
    table = pd.DataFrame(
        {
            "size": random.normal(size=rows) * 10.0 ** random.integers(-9, 9, rows),
            "count": random.integers(-20, 20, rows).astype(float),
            ODD_NAME: random.choice(TEXTS, rows),
            "shop": [f"shop {n}" for n in random.integers(60, size=rows)],
            "grade": pd.Categorical(random.integers(1, 6, rows)),
            "zip": random.choice(["007", "010", "120"], rows),
            "paid": random.choice(["Yes", "No"], rows),
            "day": moments[:rows].normalize(),
            "moment": moments[rows:].tz_localize("UTC").tz_convert("America/New_York"),
        }
    )
    table = table.mask(random.random(table.shape) < 0.1)
    table["flag"], table["whole"] = random.random(rows) < 0.5, random.integers(100, size=rows)
    signal = sum(np.sin(pd.factorize(table[name], sort=True)[0]) for name in table)
    return table, signal


@pytest.fixture(scope="session")
def awkward():
    return awkward_table


def sharpened(estimator):
    estimator.model_ = replace(
        estimator.model_, link=Link("shares", estimator.model_.link.heads, power=1.7, floor=0.01)
    )
    return estimator


def three(y):
    return np.array(["it's low", "mid", "top"])[np.digitize(y, [-1, 1])]


FEW = {"n_estimators": 3, "random_state": 0}
MODELS = {
    "forest": lambda X, y: weald.RandomForestRegressor(**FEW, target_transform="log").fit(X, np.exp(y)),
    "log1p": lambda X, y: weald.ExtraTreesRegressor(**FEW, target_transform="log1p").fit(X, y * 1e-13),
    "two targets": lambda X, y: weald.RandomForestRegressor(**FEW).fit(X, np.c_[y, y * y]),
    "two classes": lambda X, y: weald.RandomForestClassifier(**FEW).fit(X, y > 0),
    "three classes": lambda X, y: sharpened(weald.RandomForestClassifier(**FEW).fit(X, three(y))),
    "two labels": lambda X, y: weald.DecisionTreeClassifier(max_depth=5).fit(X, np.c_[y > 0, y // 3 + 5]),
    "one class": lambda X, y: weald.DecisionTreeClassifier().fit(X, np.full(len(y), 7)),
    "poisson booster": lambda X, y: weald.GradientBoostingRegressor(**FEW, loss="poisson").fit(X, y * y),
    "binary booster": lambda X, y: weald.GradientBoostingClassifier(**FEW).fit(X, (y > 0).astype(int)),
    "softmax booster": lambda X, y: weald.GradientBoostingClassifier(**FEW).fit(X, three(y)),
}


@pytest.fixture(scope="session", params=MODELS)
def model(request):
    return MODELS[request.param](*awkward_table(300, 0))


@pytest.fixture
def new_rows(model):
    """Gaps, unseen and padded levels, infinities, and numbers at and just above the model's cuts."""
    table = awkward_table(400, 1)[0].astype({"whole": float})
    table.loc[:7, "shop"] = ["never seen", "", "  ", " shop 1", "shop 2  ", "SHOP 3", "z", "!"]
    table.loc[10:12, "size"] = [np.inf, -np.inf, -0.0]
    table.loc[13:20, "whole"] = np.nan
    ensemble, names = model.model_.ensemble, model.model_.schema.feature_names
    for name in ("size", "count"):
        trees = map(ensemble.nodes, range(ensemble.n_trees))
        cuts = np.concatenate([nodes.cut[nodes.feature == names.index(name)] for nodes in trees])
        if len(cuts):
            table.loc[100:249, name] = np.resize(cuts, 150)
            table.loc[250:, name] = np.nextafter(np.resize(cuts, 150), np.inf)
    return table
