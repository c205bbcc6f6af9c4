"""`compare`: a ladder of models, from the mean to a blend, on one honest split."""

import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from time import perf_counter
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numba.core.event import install_timer
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from weald.dataset.dataset import Roles
from weald.dataset.targets import are_numbered_classes, as_classes, read_labels, require_transformable
from weald.errors import InputError, suggestion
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
from weald.model.outcome import TRANSFORMS, Transform
from weald.neural import EntityEmbedder, NetworkClassifier, NetworkRegressor
from weald.runtime.progress import Progress
from weald.table.conversion import guess
from weald.table.encode import ColumnTypes
from weald.table.frames import Name, Table, as_table
from weald.table.keys import group_codes, time_key
from weald.validation import arrays
from weald.validation.comparison import Comparison, Rung
from weald.validation.evaluate import evaluate, require_estimator
from weald.validation.splitting import column_of, is_name, split, take_rows

_LADDER = {
    "mean": (DummyRegressor, DummyClassifier),
    "one rule": (OneRRegressor, OneRClassifier),
    "tree": (DecisionTreeRegressor, DecisionTreeClassifier),
    "forest": (RandomForestRegressor, RandomForestClassifier),
    "extra trees": (ExtraTreesRegressor, ExtraTreesClassifier),
    "boosting": (GradientBoostingRegressor, GradientBoostingClassifier),
    "auto": (AutoRegressor, AutoClassifier),
}


@dataclass(frozen=True)
class _Side:
    X: Any
    y: Any  # A name or values, and so are the weights.
    weights: Any

    def take(self, rows: np.ndarray) -> "_Side":
        parts = (
            one if one is None or is_name(one) else take_rows(one, rows) for one in (self.y, self.weights)
        )
        return _Side(take_rows(self.X, rows), *parts)


def compare(
    X: Any,
    y: Any,
    models: Any = (),
    *,
    valid: Any = None,
    size: float = 0.2,
    task: Literal["regression", "classification"] | None = None,
    metric: str | None = None,
    sample_weight: Any = None,
    time: Name | None = None,
    group: Name | None = None,
    ignore: Any = None,
    column_types: ColumnTypes | None = None,
    target_transform: Transform | None = None,
    time_limit: float | None = None,
    networks: bool = False,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Comparison:
    """Fit the mean, one rule, a tree, a forest, extra trees, a booster and `Auto`, and score them alike.

    `y` and `sample_weight` are each a column's name or one value a row. The rows are held out as by `split`,
    unless `valid` is a table of them. `models` are further scikit-learn estimators, as a list or a dict by
    name. `metric` is any score of `evaluate`; the default is rmse, rmsle under a transform, or brier.
    `time_limit` is Auto's. `networks` adds a network and a forest on its embeddings, which need PyTorch.
    The other arguments are the estimators'.
    """
    table = as_table(X)
    table.require_cells()
    extras = _named(models)
    classify = _is_classification(table, y, "regression" if target_transform and not task else task, extras)
    if classify and target_transform:
        raise InputError("target_transform is for regression. Leave it out, or leave out `task`.")
    shared = {"time": time, "group": group, "ignore": ignore, "column_types": column_types}
    shared |= {"target_transform": target_transform, "time_limit": time_limit}
    shared |= {"n_jobs": n_jobs, "random_state": random_state}
    train, held, how = _sides(_Side(X, y, sample_weight), valid, size, classify, shared)

    ladder = {name: kinds[classify]() for name, kinds in _LADDER.items()}
    if networks:
        import_module("weald.neural.fit")  # Without PyTorch, this says so before anything is fitted.
        ladder["network"] = NetworkClassifier() if classify else NetworkRegressor()
        ladder["forest on embeddings"] = EntityEmbedder(task="classification" if classify else "regression")
    metric = metric or ("brier" if classify else "rmsle" if target_transform else "rmse")
    for name, model in extras.items():
        if name in ladder:
            raise InputError(f"{name!r} is the name of one of compare's own models. Choose another.")
        if sample_weight is not None and not has_fit_parameter(model, "sample_weight"):
            raise InputError(f"{name} takes no sample_weight, so it cannot be compared on weighted rows.")

    rungs, constants = {}, _best_constants(train, classify, target_transform)
    if not classify:
        best = {"mae": "median", "rmsle": "log_mean", "r2_log": "log_mean"}.get(metric, "guess")
        ladder["mean"] = DummyRegressor(
            strategy="constant", constant=constants.get(best, constants["guess"]).item()
        )
    with Progress("Comparing models", len(ladder) + len(extras)) as progress:
        for name, model in (ladder | extras).items():
            rung = _climb(clone(model), train, held, classify, shared)
            if (classes := rung.evaluation.classes) is not None:  # The held-out rows may have further ones.
                constants["guess"] = np.pad(constants["guess"], (0, len(classes) - len(constants["guess"])))
            rungs[name] = replace(rung, evaluation=replace(rung.evaluation, **constants))
            if metric not in (known := rungs["mean"].evaluation.scores):
                raise InputError(f"There is no score {metric!r} here. {suggestion(metric, known)}")
            progress.advance(note=name)
    return Comparison(rungs, metric, how)


def _best_constants(train: _Side, classify: bool, transform: str | None) -> dict[str, Any]:
    """From the training rows, so that every model has the baselines that `evaluate` gives weald's own."""
    actual, classes = _targets(train, classify), None
    if classify:
        classes, actual = np.unique(actual, return_inverse=True)
    return arrays.best_constants(
        actual, classes, arrays.read_weights(as_table(train.X), train.weights), transform
    )


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        named = {}
        for model in models if isinstance(models, Iterable) and not hasattr(models, "fit") else [models]:
            name = type(model).__name__
            named[f"{name} {len(named) + 1}" if name in named else name] = model
    for model in named.values():
        require_estimator(model)
    return named


def _is_classification(table: Table, y: Any, task: str | None, extras: dict[str, Any]) -> bool:
    """As `task` says, or else as the user's own models do, or else for text and a few whole numbers."""
    if task not in (None, "regression", "classification"):
        raise InputError(f"`task` must be 'regression' or 'classification', not {task!r}.")
    wanted = {*map(is_classifier, extras.values()), *([task == "classification"] if task else [])}
    if len(wanted) > 1:
        raise InputError("The models and the task mix regression with classification. Compare one kind.")
    if wanted:
        return wanted.pop()
    source, name = column_of(table, y, "y")
    column = source.column(name)
    if guess(name, column).kind != "number" or pa.types.is_dictionary(column.type):
        return True
    return are_numbered_classes(arrays.read_numbers(source, name))


def _sides(
    given: _Side, valid: Any, size: float, classify: bool, shared: dict[str, Any]
) -> tuple[_Side, _Side, str]:
    if valid is not None:
        if not is_name(given.y):
            raise InputError("With `valid`, give `y` as the name of a column that both tables have.")
        weighted = is_name(given.weights) and as_table(valid).find(given.weights) is not None
        return given, _Side(valid, given.y, given.weights if weighted else None), "as given"
    table, time, group = as_table(given.X), shared["time"], shared["group"]
    arrays.read_weights(table, given.weights)
    source, name = column_of(table, given.y, "y")
    rows = np.arange(table.n_rows)[:, None]
    sides = split(
        rows,
        size=size,
        time=None if time is None else time_key(table, time, (shared["column_types"] or {}).get(time)),
        group=None if group is None else group_codes(table, group),
        stratify=as_classes(source.values(source.position(name)), name)[1]
        if classify and time is None
        else None,
        random_state=shared["random_state"],
    )
    how = "drawn at random" if time is None else f"the latest by {time!r}"
    how += "" if group is None else f", in whole groups of {group!r}"
    return given.take(sides[0][:, 0]), given.take(sides[1][:, 0]), how


def _climb(model: Any, train: _Side, held: _Side, classify: bool, shared: dict[str, Any]) -> Rung:
    """Fits and scores one model. The time that a first call takes to compile is left out."""
    compiling: list[float] = []
    start = perf_counter()
    with install_timer("numba:compiler_lock", compiling.append):
        if arrays.is_ours(model):
            unset = [name for name, value in model.get_params().items() if value is None and name in shared]
            model.set_params(**{name: shared[name] for name in unset}).fit(train.X, train.y, train.weights)
        else:
            model = _fit_foreign(model, train, classify, shared)
        if isinstance(model, EntityEmbedder):
            model = _with_forest(model, train, classify, shared)
    seconds = perf_counter() - start - sum(compiling)

    table, group = as_table(held.X), shared["group"]
    rows = held.X if arrays.is_ours(model) else _features(held, shared)
    evaluation = evaluate(
        model,
        rows,
        _targets(held, classify),
        rows="held-out",
        group=None if group is None or table.find(group) is None else group_codes(table, group),
        sample_weight=arrays.read_weights(table, held.weights),
    )
    evaluation = replace(evaluation, transform=shared["target_transform"])
    return Rung(
        model, evaluation, seconds, len(pickle.dumps(model.model_ if arrays.is_ours(model) else model))
    )


def _with_forest(embedder: EntityEmbedder, train: _Side, classify: bool, shared: dict[str, Any]) -> Pipeline:
    forest = _LADDER["forest"][classify](n_jobs=shared["n_jobs"], random_state=shared["random_state"])
    if not classify:
        forest.set_params(target_transform=shared["target_transform"])
    weights = arrays.read_weights(as_table(train.X), train.weights)
    forest.fit(embedder.transform(train.X), _targets(train, classify), weights)
    return Pipeline([("embedder", embedder), ("forest", forest)])


def _fit_foreign(model: Any, train: _Side, classify: bool, shared: dict[str, Any]) -> Any:
    """A model with a pipeline of its own reads the raw table. Any other gets weald's encoding."""
    X, y = _features(train, shared), _targets(train, classify)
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


def _features(side: _Side, shared: dict[str, Any]) -> Any:
    """The table without the columns that weald's estimators would set aside by themselves."""
    unused = Roles(classify=False, group=shared["group"], ignore=shared["ignore"]).unused
    names = {name for name in (side.y, side.weights, *unused) if is_name(name)}
    X, table = side.X, as_table(side.X)
    # From the right, since an array's columns are known by their positions.
    for name in sorted((name for name in names if table.find(name) is not None), key=table.position)[::-1]:
        X = arrays.features_for(None, X, as_table(X), name)
    return X


def _targets(side: _Side, classify: bool) -> np.ndarray:
    source, name = column_of(as_table(side.X), side.y, "y")
    return (
        read_labels(source.values(source.position(name)), name)
        if classify
        else arrays.read_numbers(source, name)
    )
