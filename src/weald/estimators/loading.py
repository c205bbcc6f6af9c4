"""`load`: an estimator from its model file."""

import dataclasses
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from weald.errors import require_intact
from weald.estimators.base import Classifier, Estimator, Regressor
from weald.model.file import PathLike, read_file
from weald.model.records import from_plain
from weald.table.schema import Schema
from weald.table.schema_records import read_schema

_ENDINGS = ("Regressor", "Classifier", "Embedder")


def load(path: PathLike) -> Any:
    """The estimator that `save` wrote to `path`, in this version of weald or an earlier one.

    Nothing in the file is executed, and all of it is checked first.
    """
    model, described = read_file(path)
    described = from_plain(dict[str, Any], described, "its estimator")
    name = from_plain(str, described.get("class"), "its estimator")
    home = "weald.neural" if name.startswith(("Network", "EntityEmbedder")) else "weald"
    kind: Any = getattr(import_module(home), name, None) if name.endswith(_ENDINGS) else None
    require_intact(isinstance(kind, type) and issubclass(kind, Estimator), "its estimator")
    require_intact(not issubclass(kind, Regressor if model.outcome.classes else Classifier), "its estimator")

    parameters, attributes = (
        {
            key: _from_json(value)
            for key, value in from_plain(dict[str, Any], described.get(part), part).items()
        }
        for part in ("parameters", "attributes")
    )
    require_intact(parameters.keys() <= {field.name for field in dataclasses.fields(kind)}, "its parameters")
    require_intact(attributes.keys() <= set(kind._saved_attributes), "its attributes")
    _check_what_prediction_reads(model.schema, parameters | attributes)
    estimator = kind(**parameters)
    vars(estimator).update(attributes, model_=model)
    return estimator


def _check_what_prediction_reads(schema: Schema, stored: dict[str, Any]) -> None:
    """The other parameters are checked by the next fit."""
    names, n_given = stored.get("feature_names_in_", np.empty(0)), stored.get("n_features_in_")
    require_intact(isinstance(names, np.ndarray) and names.ndim == 1, "its columns' names")
    widest = max(len(schema.columns) + len(schema.unused), len(names))
    require_intact(isinstance(n_given, int) and 0 < n_given <= widest, "its number of columns")
    require_intact(isinstance(stored.get("n_jobs"), int | None), "n_jobs")


def _from_json(plain: Any) -> Any:
    if isinstance(plain, list):
        return [_from_json(item) for item in plain]
    if not isinstance(plain, dict):
        return plain
    match plain:
        case {"array": array}:
            return from_plain(np.ndarray, array, "an attribute")
        case {"column": schema} if columns := read_schema(schema).columns:
            return columns[0]
        case {"tuple": list(items)}:
            return tuple(_from_json(items))
        case {"pairs": list(pairs)} if all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            with suppress(TypeError):  # A key may be a tuple, but not a list.
                return {_from_json(key): _from_json(item) for key, item in pairs}
    return require_intact(False, "a parameter")
