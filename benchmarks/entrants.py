"""Who runs in each race, with which settings. A library is imported only in its entrant's process."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Literal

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


def _validation_rows(table: Table) -> Settings:
    return {"times": table.train[table.time].to_numpy() if table.time else None}


@dataclass(frozen=True)
class Entrant:
    """`family` is a dotted path, to which `Regressor` or `Classifier` is added.

    `reads` names the attribute of `Table` that is its input.
    """

    family: str
    settings: Settings = field(default_factory=dict)
    for_table: Callable[[Table], Settings] = lambda table: {}
    reads: Literal["matrix", "features", "typed", "categories", "with_identifiers"] = "matrix"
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
        rows = getattr(table, self.reads)
        return rows[: table.train_rows], rows[table.train_rows :]


# The regressor's suffix, and the parameters for the seed and the threads, where they are not the usual ones.
_SPELLINGS = {
    "FastForest": ("", "seed", None),
    "DecisionTree": ("Regressor", "random_state", None),
}


@dataclass(frozen=True)
class Race:
    """An entrant named `peer+variant` is the same peer on another input. The lower error of the two counts."""

    title: str
    entrants: dict[str, Entrant]
    classes_only: bool = False


def _forests(family: str, **settings: Any) -> dict[str, Entrant]:
    return {
        OURS: Entrant(f"weald.{family}", settings | {"refine": False}, equal_work),
        "onedal": Entrant(f"sklearnex.ensemble.{family}", settings, equal_work),
        "sklearn": Entrant(f"sklearn.ensemble.{family}", settings, equal_work),
    }


def _both_typings(name: str, entrant: Entrant) -> dict[str, Entrant]:
    return {
        name: replace(entrant, reads="categories"),
        f"{name}+ids": replace(entrant, reads="with_identifiers"),
    }


def _from_raw(family: str) -> Entrant:
    return Entrant(f"weald.{family}", for_table=lambda table: {"time": table.time}, reads="features")


_FOREST = "50 trees, half the columns a split (the square root from 200), leaves of 3 or, for classes, 1"
_BOOST = {"n_estimators": 300, "learning_rate": 0.1}
# Without an L2 penalty, which XGBoost has by default, LightGBM diverges on rare classes.
_LIGHTGBM = {"reg_lambda": 1.0, "verbose": -1}
_CATBOOST = {"verbose": 0, "allow_writing_files": False}

RACES = {
    "forest": Race(
        f"Random forests at equal work: {_FOREST}",
        _forests("RandomForest")
        | {
            "fastforest": Entrant("fastforest.FastForest", for_table=fastforest_equal_work),
            "weald-raw": Entrant("weald.RandomForest", {"refine": False}, equal_work, "features"),
            "weald-1": Entrant("weald.RandomForest", {"refine": False}, equal_work, threads=1),
        },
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
                "lightgbm.LGBM", _BOOST | _LIGHTGBM | {"num_leaves": 31, "min_child_samples": 20}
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
                "typed",
            ),
            "onedal": Entrant("sklearnex.ensemble.RandomForest"),
            "sklearn": Entrant("sklearn.ensemble.RandomForest"),
            "ydf": Entrant(
                "benchmarks.peers.Yggdrasil",
                {"num_trees": 100, "winner_take_all": False, "compute_oob_performances": False},
                reads="categories",
            ),
        },
    ),
    "auto": Race(
        "Auto (weald) and the default booster (weald-boosting)",
        {OURS: _from_raw("Auto"), "weald-boosting": _from_raw("GradientBoosting")}
        | _both_typings("catboost", Entrant("benchmarks.peers.CatBoost", _CATBOOST))
        | _both_typings("lightgbm", Entrant("benchmarks.peers.LightGBM", _LIGHTGBM, _validation_rows)),
    ),
}
