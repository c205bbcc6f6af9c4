"""An estimator in a model file: its class's name, its parameters and a few fitted figures."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from weald.model.file import PathLike, save_model
from weald.model.model import Model
from weald.model.records import to_plain
from weald.table.column import Column
from weald.table.schema import Schema
from weald.table.schema_records import schema_record


def save_estimator(estimator: Any, model: Model, path: PathLike) -> None:
    kind: Any = next(cls for cls in type(estimator).__mro__ if cls.__module__.startswith("weald."))
    attributes = {name: vars(estimator)[name] for name in kind._saved_attributes if name in vars(estimator)}
    described = {
        "class": kind.__name__,
        "parameters": {field.name: _to_json(getattr(estimator, field.name)) for field in fields(kind)},
        "attributes": {name: _to_json(value) for name, value in attributes.items()},
    }
    save_model(model, path, described)


def _to_json(value: Any) -> Any:
    """A function or a random generator cannot be stored: the first becomes True, and the second None."""
    if isinstance(value, np.ndarray):
        return {"array": to_plain(value)}
    if isinstance(value, Column):
        return {"column": schema_record(Schema((value,), (), True, ()))}
    if isinstance(value, Mapping):
        return {"pairs": [[_to_json(key), _to_json(item)] for key, item in value.items()]}
    if isinstance(value, np.generic):
        return _to_json(value.item())
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Iterable):
        items = [_to_json(item) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return True if callable(value) else str(value)
