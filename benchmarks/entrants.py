"""Who runs in each race, with which settings. A library is imported only in its entrant's process."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal

import numpy as np
import pandas as pd

from benchmarks.tables import Table

THREADS = 2
OURS = "weald"

Settings = dict[str, Any]


def equal_work(table: Table) -> Settings:
    return {
        "n_estimators": 50,
        "max_features": "sqrt" if table.categories.shape[1] >= 200 else 0.5,
        "min_samples_leaf": 1 if table.classify else 3,
    }


def fastforest_equal_work(table: Table) -> Settings:
    return {"n_trees": 50, "max_features": equal_work(table)["max_features"]}


def catboost_text(table: Table) -> Settings:
    return {"cat_features": list(table.categories.select_dtypes("category"))}


@dataclass(frozen=True)
class Entrant:
    """`family` is a dotted path, to which `Regressor` or `Classifier` is added."""

    family: str
    settings: Settings = field(default_factory=dict)
    for_table: Callable[[Table], Settings] = lambda table: {}
    reads: Literal["matrix", "raw", "categories", "filled categories"] = "matrix"
    rival: bool = True
    threads: int = THREADS

    @property
    def ours(self) -> bool:
        return self.family.startswith("weald.")

    def build(self, table: Table, seed: int) -> Any:
        module, _, stem = self.family.rpartition(".")
        regressor, seed_name, threads_name = _SPELLINGS.get(stem, ("Regressor", "random_state", "n_jobs"))
        kind = getattr(import_module(module), stem + ("Classifier" if table.classify else regressor))
        common = {seed_name: seed} | ({threads_name: self.threads} if threads_name else {})
        return kind(**common | self.for_table(table) | self.settings)

    def inputs(self, table: Table) -> tuple[Any, Any]:
        if self.reads == "matrix":
            return table.X_train, table.X_test
        if self.reads == "raw":
            return table.train, table.test
        frame = table.categories
        if self.reads == "filled categories":  # CatBoost refuses a gap in text.
            frame = frame.assign(**{name: frame[name].cat.codes for name in frame.select_dtypes("category")})
        return frame.iloc[: table.train_rows], frame.iloc[table.train_rows :]


# The regressor's suffix, and the parameters for the seed and the threads, where they are not the usual ones.
_SPELLINGS = {
    "FastForest": ("", "seed", None),
    "CatBoost": ("Regressor", "random_seed", "thread_count"),
    "DecisionTree": ("Regressor", "random_state", None),
}


class YggdrasilRegressor:
    """Yggdrasil's forest behind `fit` and `predict`."""

    task = "REGRESSION"
    label = "the target"

    def __init__(self, random_state: int, n_jobs: int, **settings: Any) -> None:
        self.settings = settings | {"random_seed": random_state, "num_threads": n_jobs}

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        import ydf

        learner = ydf.RandomForestLearner(label=self.label, task=ydf.Task[self.task], **self.settings)
        self.model = learner.train(X.assign(**{self.label: y}), verbose=0)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(X, num_threads=self.settings["num_threads"])


class YggdrasilClassifier(YggdrasilRegressor):
    task = "CLASSIFICATION"

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        shares = self.predict(X)
        if shares.ndim == 1:
            shares = np.column_stack([1 - shares, shares])
        return shares[:, np.argsort([int(label) for label in self.model.label_classes()])]


@dataclass(frozen=True)
class Race:
    """The rival on a table is the fastest peer whose error is within `tolerance` of the reference's.

    Without a `reference`, errors are set against the best rival's.
    """

    title: str
    entrants: dict[str, Entrant]
    reference: str | None = None
    tolerance: float | None = None
    classes_only: bool = False


def _forests(family: str, **settings: Any) -> dict[str, Entrant]:
    return {
        OURS: Entrant(f"weald.{family}", settings | {"refine": False}, equal_work),
        "onedal": Entrant(f"sklearnex.ensemble.{family}", settings, equal_work),
        "sklearn": Entrant(f"sklearn.ensemble.{family}", settings, equal_work),
    }


def _from_raw(family: str) -> Entrant:
    return Entrant(f"weald.{family}", for_table=lambda table: {"time": table.time}, reads="raw")


_FOREST = "50 trees, half the columns a split (the square root from 200), leaves of 3 or, for classes, 1"
_BOOST = {"n_estimators": 300, "learning_rate": 0.1}
_CATBOOST = Entrant(
    "catboost.CatBoost",
    {"verbose": 0, "allow_writing_files": False},
    catboost_text,
    "filled categories",
)

RACES = {
    "forest": Race(
        f"Random forests at equal work: {_FOREST}",
        _forests("RandomForest")
        | {
            "fastforest": Entrant("fastforest.FastForest", for_table=fastforest_equal_work),
            "weald-raw": Entrant("weald.RandomForest", {"refine": False}, equal_work, "raw"),
            "weald-1": Entrant("weald.RandomForest", {"refine": False}, equal_work, threads=1),
        },
        reference="onedal",
        tolerance=0.03,
    ),
    "tree": Race(
        "One exact tree of unlimited depth",
        {OURS: Entrant("weald.DecisionTree"), "sklearn": Entrant("sklearn.tree.DecisionTree")},
    ),
    "extra": Race(f"Extra trees at equal work: {_FOREST}", _forests("ExtraTrees")),
    "entropy": Race(
        f"Entropy forests at equal work: {_FOREST}",
        _forests("RandomForest", criterion="entropy"),
        classes_only=True,
    ),
    "exact": Race(
        f"Forests with the exact search: {_FOREST}",
        {
            OURS: Entrant("weald.RandomForest", {"refine": False, "splitter": "best"}, equal_work),
            "sklearn": _forests("RandomForest")["sklearn"],
        },
    ),
    "boosting": Race(
        "Gradient boosting at equal work: 300 trees, 31 leaves, rate 0.1, 20 rows a leaf",
        {
            OURS: Entrant(
                "weald.GradientBoosting",
                _BOOST
                | {"max_leaf_nodes": 31, "max_depth": None, "min_samples_leaf": 20, "early_stopping": False}
                | {"subsample": 1.0, "max_features": 1.0},
            ),
            "lightgbm": Entrant(
                "lightgbm.LGBM", _BOOST | {"num_leaves": 31, "min_child_samples": 20, "verbose": -1}
            ),
            # XGBoost limits a leaf by its hessian, which counts rows only under squared error.
            "xgboost": Entrant(
                "xgboost.XGB",
                _BOOST | {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"},
                lambda table: {} if table.classify else {"min_child_weight": 20},
            ),
        },
    ),
    "defaults": Race(
        "Random forests at their defaults",
        {
            OURS: _from_raw("RandomForest"),
            "fastforest": Entrant(
                "fastforest.FastForest",
                {"allow_new_missing": True},
                lambda table: {"order": table.time},
                "raw",
            ),
            "onedal": Entrant("sklearnex.ensemble.RandomForest"),
            "sklearn": Entrant("sklearn.ensemble.RandomForest"),
            "ydf": Entrant(
                "benchmarks.entrants.Yggdrasil",
                {"num_trees": 100, "winner_take_all": False},
                reads="categories",
            ),
        },
    ),
    "boosting-defaults": Race(
        "Gradient boosting at its defaults",
        {OURS: _from_raw("GradientBoosting"), "catboost": _CATBOOST},
        reference="catboost",
    ),
    "auto": Race(
        "Auto and gradient boosting at their defaults",
        {
            OURS: _from_raw("Auto"),
            "catboost": _CATBOOST,
            "lightgbm": Entrant("lightgbm.LGBM", {"verbose": -1}, reads="categories", rival=False),
            "weald-boosting": _from_raw("GradientBoosting"),
            "weald-forest": _from_raw("RandomForest"),
        },
        reference="catboost",
    ),
}
