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
    """Every kind of column, each with missing values, and targets that depend on all of them."""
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


def written_table(seed):
    """Columns that need each rule for text: a table to fit on, and with another seed, later forms too."""
    random = np.random.default_rng(seed)
    n = random.integers(1, 60, (11, 240)).tolist()
    moments = pd.Timestamp("2039-01-01", tz="UTC") + pd.to_timedelta(random.integers(9000, size=240), "h")
    table = pd.DataFrame(
        {
            "area": [{1: "ask", 2: "<5", 3: None}.get(one % 9, f"{one}.5") for one in n[0]],
            "power": [f"{one}.1 bhp" for one in n[1]],
            "rate": [f"{one}.3%" for one in n[2]],
            "cost": [f"${one}" for one in n[3]],
            "took": [f"{one}:{one:02}:30.25" for one in n[4]],
            "depth": [-9999.0 if one < 9 else one for one in n[5]],
            "town": [["Café Rouge", "St Ives", "ab", "AB", "void", None][one % 6] for one in n[6]],
            "ends": ["never" if one < 9 else f"2021-03-{one % 28 + 1:02}" for one in n[7]],
            "sydney": moments.tz_convert("Australia/Sydney").astype(str),
            "delhi": moments.tz_convert("Asia/Kolkata").astype(str)[::-1],
            "zoned": (moments + pd.to_timedelta(n[8], "h")).tz_convert("America/New_York"),
        }
    )
    later = {
        "area": ["ASK", "new word", "unknown", "7"],
        "power": ["5BHP", "40", "unknown"],
        "rate": ["0.2", "30 %"],
        "cost": ["-$5", "$ 44"],
        "took": ["9:30", "-0:00:05", "90000"],
        "town": ["CAFÉ ROUGE", "cafe\u0301\u00a0rouge", "sT\u2009iVES", "Ab", "Hove"],
        "ends": ["44270", "44275.999999999", "soon", "2021-03-02"],
        "sydney": ["2039-06-14 09:00:00"],
        "delhi": ["2039-06-14T09:00:00Z", "2039-06-14 09:00:00"],
    }
    for name, values in later.items() if seed else ():
        table.loc[: 10 * len(values) - 1, name] = values * 10
    return table


@pytest.fixture(scope="session")
def written():
    """A model that splits on every feature of `written_table`, and later rows."""
    model = weald.ExtraTreesRegressor(6, random_state=0, missing_values=["void", -9999, "2021-03-02"])
    return model.fit(written_table(0), np.random.default_rng(0).normal(size=240)), written_table(1)


def sharpened(estimator):
    estimator.model_ = replace(
        estimator.model_, link=Link("shares", estimator.model_.link.classes_per_target, power=1.7, floor=0.01)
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
    """Missing values, unseen and padded categories, infinities, and numbers at and just above thresholds."""
    table = awkward_table(400, 1)[0].astype({"whole": float})
    table.loc[:7, "shop"] = ["never seen", "", "  ", " shop 1", "shop 2  ", "SHOP 3", "z", "!"]
    table.loc[10:12, "size"] = [np.inf, -np.inf, -0.0]
    table.loc[13:20, "whole"] = np.nan
    ensemble, names = model.model_.ensemble, model.model_.schema.feature_names
    for name in ("size", "count"):
        trees = map(ensemble.nodes, range(ensemble.n_trees))
        cuts = np.concatenate([nodes.threshold[nodes.feature == names.index(name)] for nodes in trees])
        if len(cuts):
            table.loc[100:249, name] = np.resize(cuts, 150)
            table.loc[250:, name] = np.nextafter(np.resize(cuts, 150), np.inf)
    return table
