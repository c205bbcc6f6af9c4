"""Fits and scores one model for `compare`, whether it is weald's or another library's."""

import pickle
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
from numba.core.event import install_timer
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline

from weald.dataset.dataset import Roles
from weald.dataset.targets import read_labels, require_transformable
from weald.estimators.auto import AutoClassifier, AutoRegressor
from weald.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from weald.estimators.encoder import TableEncoder
from weald.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from weald.estimators.one_rule import OneRClassifier, OneRRegressor
from weald.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from weald.model.outcome import TRANSFORMS
from weald.neural import EntityEmbedder
from weald.table.frames import as_table
from weald.table.keys import group_codes
from weald.validation import arrays
from weald.validation.comparison import ComparedModel
from weald.validation.evaluate import evaluate
from weald.validation.splitting import column_of, is_name, take_rows

BUILT_IN_MODELS = {
    "mean": (DummyRegressor, DummyClassifier),
    "one rule": (OneRRegressor, OneRClassifier),
    "tree": (DecisionTreeRegressor, DecisionTreeClassifier),
    "forest": (RandomForestRegressor, RandomForestClassifier),
    "extra trees": (ExtraTreesRegressor, ExtraTreesClassifier),
    "boosting": (GradientBoostingRegressor, GradientBoostingClassifier),
    "auto": (AutoRegressor, AutoClassifier),
}


@dataclass(frozen=True)
class Part:
    """The training rows or the held-out rows."""

    X: Any
    y: Any  # A column's name or one value per row, and so are the weights.
    weights: Any

    def take(self, rows: np.ndarray) -> "Part":
        parts = (
            one if one is None or is_name(one) else take_rows(one, rows) for one in (self.y, self.weights)
        )
        return Part(take_rows(self.X, rows), *parts)


def fit_and_score(
    model: Any, train: Part, held: Part, classify: bool, shared: dict[str, Any]
) -> ComparedModel:
    """Fits and scores one model. The time that a first call takes to compile is left out."""
    compiling: list[float] = []
    start = perf_counter()
    with install_timer("numba:compiler_lock", compiling.append):
        if arrays.is_weald_model(model):
            unset = [name for name, value in model.get_params().items() if value is None and name in shared]
            model.set_params(**{name: shared[name] for name in unset}).fit(train.X, train.y, train.weights)
        else:
            model = _fit_external(model, train, classify, shared)
        if isinstance(model, EntityEmbedder):
            model = _with_forest(model, train, classify, shared)
    seconds = perf_counter() - start - sum(compiling)

    table, group = as_table(held.X), shared["group"]
    rows = held.X if arrays.is_weald_model(model) else _features(held, shared)
    evaluation = evaluate(
        model,
        rows,
        targets_of_part(held, classify),
        rows="held-out",
        group=None if group is None or table.find(group) is None else group_codes(table, group),
        sample_weight=arrays.read_weights(table, held.weights),
    )
    evaluation = replace(evaluation, transform=shared["target_transform"])
    return ComparedModel(
        model, evaluation, seconds, len(pickle.dumps(model.model_ if arrays.is_weald_model(model) else model))
    )


def _with_forest(embedder: EntityEmbedder, train: Part, classify: bool, shared: dict[str, Any]) -> Pipeline:
    forest = BUILT_IN_MODELS["forest"][classify](n_jobs=shared["n_jobs"], random_state=shared["random_state"])
    if not classify:
        forest.set_params(target_transform=shared["target_transform"])
    weights = arrays.read_weights(as_table(train.X), train.weights)
    forest.fit(embedder.transform(train.X), targets_of_part(train, classify), weights)
    return Pipeline([("embedder", embedder), ("forest", forest)])


def _fit_external(model: Any, train: Part, classify: bool, shared: dict[str, Any]) -> Any:
    """A model with a pipeline of its own reads the raw table. Any other gets weald's encoding."""
    X, y = _features(train, shared), targets_of_part(train, classify)
    weights = arrays.read_weights(as_table(train.X), train.weights)
    reads_raw = any(isinstance(part, Pipeline) for part in (model, *model.get_params().values()))
    encodes = not reads_raw and not hasattr(X, "tocsr")
    fills = not model.__sklearn_tags__().input_tags.allow_nan
    if transform := shared["target_transform"]:
        require_transformable(y, transform, train.y if is_name(train.y) else "y")
    if transform and not (isinstance(model, DummyRegressor) and model.strategy == "constant"):
        func, inverse = TRANSFORMS[transform]
        model = TransformedTargetRegressor(model, func=func, inverse_func=inverse, check_inverse=False)
    if encodes:
        columns = as_table(X)
        types = {
            name: kind
            for name, kind in (shared["column_types"] or {}).items()
            if columns.find(name) is not None
        }
        encoder = TableEncoder(types, fill_gaps=fills, n_jobs=shared["n_jobs"])
        X = encoder.fit_transform(X)
    model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    return Pipeline([("encoder", encoder), ("model", model)]) if encodes else model


def _features(side: Part, shared: dict[str, Any]) -> Any:
    """The table without the target, weights, group and ignored columns, which are not features."""
    unused = Roles(classify=False, group=shared["group"], ignore=shared["ignore"]).unused
    names = {name for name in (side.y, side.weights, *unused) if is_name(name)}
    X, table = side.X, as_table(side.X)
    # From the right, since an array's columns are known by their positions.
    for name in sorted((name for name in names if table.find(name) is not None), key=table.position)[::-1]:
        X = arrays.features_for(None, X, as_table(X), name)
    return X


def targets_of_part(side: Part, classify: bool) -> np.ndarray:
    source, name = column_of(as_table(side.X), side.y, "y")
    return (
        read_labels(source.values(source.position(name)), name)
        if classify
        else arrays.read_numbers(source, name)
    )
