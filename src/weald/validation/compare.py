"""`compare`: every family of model, from a constant to a blend, scored on the same held-out rows."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.utils.validation import has_fit_parameter

from weald.dataset.targets import are_numbered_classes, as_classes
from weald.errors import InputError, suggestion
from weald.model.outcome import Transform
from weald.neural import EntityEmbedder, NetworkClassifier, NetworkRegressor
from weald.runtime.progress import Progress
from weald.table.conversion import guess
from weald.table.encode import ColumnTypes
from weald.table.frames import Name, Table, as_table
from weald.table.keys import group_codes, time_key
from weald.validation import arrays
from weald.validation.compared_fits import BUILT_IN_MODELS, Part, fit_and_score, targets_of_part
from weald.validation.comparison import Comparison
from weald.validation.evaluate import require_estimator
from weald.validation.splitting import column_of, is_name, split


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
    """Fit a constant, one rule, a tree, a forest, extra trees, a booster and `Auto`, and score them all.

    Parameters
    ----------
    X : table
        The rows to fit on and, without `valid`, to hold out from.
    y : str or array
        The target: a column's name or one value per row.
    models : list or dict, optional
        More scikit-learn estimators to compare. A dict gives them names.
    valid : table, optional
        The rows to score on. Without it, rows are held out as by `split`.
    size : float or int, default 0.2
        The share or number of rows to hold out.
    task : {"regression", "classification"}, optional
        By default it follows `models`. Without those, text and a few whole numbers are classes.
    metric : str, optional
        Any score of `evaluate`. The default is "rmse", "rmsle" with a transform, or "brier" for classes.
    sample_weight : str or array, optional
        The rows' weights: a column's name or one value per row.
    time : str, optional
        A column of times. The latest rows are held out.
    group : str, optional
        A column of groups. Each group stays on one side of the split.
    ignore : list, optional
        Columns that no model uses.
    column_types : dict, optional
        Types by column, as for an estimator.
    target_transform : {"log", "log1p"}, optional
        The transform of the target, for every model.
    time_limit : float, optional
        The seconds that `Auto` may take.
    networks : bool, default False
        Add a network, and a forest on its embeddings. These need PyTorch.
    n_jobs : int, optional
        The number of threads for each fit.
    random_state : int, default 0
        The seed for the split and the fits.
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
    train, held, how = _split_parts(Part(X, y, sample_weight), valid, size, classify, shared)

    built_in = {name: kinds[classify]() for name, kinds in BUILT_IN_MODELS.items()}
    if networks:
        import_module("weald.neural.fit")  # If PyTorch is absent, this fails before anything is fitted.
        built_in["network"] = NetworkClassifier() if classify else NetworkRegressor()
        built_in["forest on embeddings"] = EntityEmbedder(task="classification" if classify else "regression")
    metric = metric or ("brier" if classify else "rmsle" if target_transform else "rmse")
    for name, model in extras.items():
        if name in built_in:
            raise InputError(f"{name!r} is the name of one of compare's own models. Choose another.")
        if sample_weight is not None and not has_fit_parameter(model, "sample_weight"):
            raise InputError(f"{name} takes no sample_weight, so it cannot be compared on weighted rows.")

    results, constants = {}, _best_constants(train, classify, target_transform)
    if not classify:
        best = {"mae": "median", "rmsle": "log_mean", "r2_log": "log_mean"}.get(metric, "guess")
        built_in["mean"] = DummyRegressor(
            strategy="constant", constant=constants.get(best, constants["guess"]).item()
        )
    with Progress("Comparing models", len(built_in) + len(extras)) as progress:
        for name, model in (built_in | extras).items():
            compared = fit_and_score(clone(model), train, held, classify, shared)
            if (classes := compared.evaluation.classes) is not None:  # Held-out rows may have new classes.
                constants["guess"] = np.pad(constants["guess"], (0, len(classes) - len(constants["guess"])))
            results[name] = replace(compared, evaluation=replace(compared.evaluation, **constants))
            if metric not in (known := results["mean"].evaluation.scores):
                raise InputError(f"There is no score {metric!r} here. {suggestion(metric, known)}")
            progress.advance(note=name)
    return Comparison(results, metric, how)


def _best_constants(train: Part, classify: bool, transform: str | None) -> dict[str, Any]:
    """From the training rows, so that every model has the baselines that `evaluate` gives weald's own."""
    actual, classes = targets_of_part(train, classify), None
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
    """`task` decides, or else the user's own models. Otherwise text and a few whole numbers are classes."""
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


def _split_parts(
    given: Part, valid: Any, size: float, classify: bool, shared: dict[str, Any]
) -> tuple[Part, Part, str]:
    if valid is not None:
        if not is_name(given.y):
            raise InputError("With `valid`, give `y` as the name of a column that both tables have.")
        weighted = is_name(given.weights) and as_table(valid).find(given.weights) is not None
        return given, Part(valid, given.y, given.weights if weighted else None), "as given"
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
