"""The models and the table that every property is tested on.

A new family joins by a line in `FAMILIES`, and a new parameter or step by the values that switch it on and off.
Each family is fitted with its defaults and with random draws from these. `WEALD_DRAWS=50` tries many more.
"""

import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import weald

TREE = {"max_depth": [None, 4, 7], "min_samples_leaf": [5, 12], "max_leaf_nodes": [None, None, 20]}
FOREST = {
    "n_estimators": [30, 50],
    "max_depth": [None, None, 8],
    "max_features": ["auto", 0.5, None],
    "min_samples_leaf": ["auto", 2, 8],
    "max_samples": ["auto", 0.7],
    "bootstrap": ["auto", True],
    "refine": [True, False],
}
BOOSTER = {
    "n_estimators": [30, 60],
    "learning_rate": [0.1, 0.2],
    "max_leaf_nodes": ["auto", 5, 12],
    "subsample": ["auto", 0.6, 1.0],
    "max_features": ["auto", 1.0],
    "l2_regularization": ["auto", 5.0],
    "max_bins": ["auto", 32],
    "early_stopping": [True, False],
}
FAMILIES = {
    "OneR": {},
    "DecisionTree": TREE,
    "RandomForest": FOREST,
    "ExtraTrees": FOREST,
    "GradientBoosting": BOOSTER,
    "Auto": {},
    "Network": {},
}
SMALL_NETWORK = {
    "layers": (16,),
    "epochs": 8,
    "batch_size": 128,
    "learning_rate": 0.03,
    "embed_numbers": False,
}
N_DRAWS = int(os.environ.get("WEALD_DRAWS", 3))


def sample(n_rows, n_classes, seed):
    """A table, its targets, and their true means or probabilities. No classes means regression."""
    random = np.random.default_rng(seed)
    x, shop, size = (
        random.normal(size=(3, n_rows)),
        random.integers(12, size=n_rows),
        random.integers(9, size=n_rows),
    )
    missing = random.random(n_rows) < 0.15
    table = pd.DataFrame(
        {
            "a": x[0].round(4),
            "b": np.where(missing, np.nan, x[1].round(4)),
            "noise": x[2].round(4),
            "size": size,
            "shop": [f"shop {chr(97 + number)}" for number in shop],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(60, size=n_rows), unit="D"),
        }
    )
    signal = (
        1.5 * (x[0] > 0.2)
        + 0.5 * x[0]
        + np.where(missing, 1, 0.5 * x[1])
        + 0.7 * np.sin(2 * shop)
        + size / 8
        - 1.5
    )
    if not n_classes:
        return table, signal + 0.7 * random.normal(size=n_rows), signal[:, None]
    shares = softmax(signal[:, None] * np.arange(n_classes), axis=1)
    return table, (shares.cumsum(axis=1) < random.random((n_rows, 1))).sum(axis=1), shares


@dataclass(eq=False)
class Case:
    """One kind of model with its parameters, its training rows, and fresh rows."""

    family: str
    n_classes: int
    draw: int | None  # None for the defaults.

    def __str__(self):
        task = f"{self.n_classes} classes" if self.n_classes else "numbers"
        return f"{self.family}, {task}, {'defaults' if self.draw is None else f'draw {self.draw}'}"

    def new(self, **more):
        settings, home = {}, weald
        if self.draw is not None:
            random = np.random.default_rng([self.draw, *self.family.encode()])
            settings = {
                name: values[random.integers(len(values))] for name, values in FAMILIES[self.family].items()
            }
        if self.family == "Network":
            pytest.importorskip("torch")
            settings, home = SMALL_NETWORK, weald.neural
        kind = getattr(home, self.family + ("Classifier" if self.n_classes else "Regressor"))
        return kind(**settings | {"random_state": 0, "n_jobs": 1} | more)

    def answers(self, model, table):
        """Rows by outputs: the prediction, or each class's probability."""
        return model.predict_proba(table) if self.n_classes else model.predict(table)[:, None]

    @cached_property
    def training(self):
        return sample(1000, self.n_classes, self.draw or 0)[:2]

    @cached_property
    def fresh(self):
        return sample(2000, self.n_classes, 1_000_000)

    @cached_property
    def model(self):
        return self.new().fit(*self.training)

    @cached_property
    def expected(self):
        return self.answers(self.model, self.fresh[0])

    @cached_property
    def reseeded(self):
        """The answers under several seeds, whose spread shows what noise is."""
        others = (self.new(random_state=seed).fit(*self.training) for seed in range(1, 5))
        return [self.expected, *(self.answers(model, self.fresh[0]) for model in others)]


CASES = [
    *(Case(family, n_classes, None) for family in FAMILIES for n_classes in (0, 2)),
    *(
        Case(family, (3, 0, 2)[draw % 3], draw)
        for family in FAMILIES
        if FAMILIES[family]
        for draw in range(N_DRAWS)
    ),
]


def pytest_generate_tests(metafunc):
    """Gives a test every case, or by the name of its argument those of one task or with a `tree_`."""
    for name, cases in {
        "case": CASES,
        "regression_case": [case for case in CASES if not case.n_classes],
        "classification_case": [case for case in CASES if case.n_classes],
        "tree_case": [case for case in CASES if case.family not in ("GradientBoosting", "Auto", "Network")],
    }.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, cases, ids=str)


@pytest.fixture
def families():
    return set(FAMILIES)
