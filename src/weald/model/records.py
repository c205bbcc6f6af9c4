"""Dataclasses to plain data and back, guided by their type annotations. Plain data is JSON's, plus arrays."""

import types
import typing
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any, Literal

import numpy as np

from weald.errors import InputError, require_intact
from weald.model.ensemble import Ensemble
from weald.model.model import Core
from weald.runtime.deferred import resolved
from weald.table.schema import Schema
from weald.table.schema_records import read_schema, schema_record
from weald.trees import packing
from weald.trees.storage import Trees

# The only classes that a file can name. Each is imported when it is needed.
CORES = {
    "trees": "weald.model.ensemble:Ensemble",
    "network": "weald.neural.network:Network",
    "folded network": "weald.neural.cross_fitted_network:CrossFittedNetwork",
}

_MAY_HOLD_LABELS = ("classes", "an attribute")  # Every other array is of numbers.

_hints = cache(typing.get_type_hints)


def to_plain(value: Any) -> Any:
    value = resolved(value)
    if isinstance(value, Trees):
        return packing.pack(value)
    if isinstance(value, Schema):
        return schema_record(value)
    if is_dataclass(value):
        plain = {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
        return {"kind": value.kind, **plain} if "kind" not in plain and hasattr(value, "kind") else plain
    if isinstance(value, np.ndarray) and value.dtype.kind not in "biuf":
        items = value.view(np.int64) if value.dtype.kind in "mM" else value
        return {"items": items.tolist(), "dtype": value.dtype.str if value.dtype.kind != "U" else "U"}
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def from_plain(kind: Any, plain: Any, where: str) -> Any:
    """The value of type `kind` that `plain` stands for. Any file may hold it, so all is checked."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        exact = [option for option in options if option is type(plain)]
        return from_plain((exact or options)[0], plain, where)
    if origin is Literal:
        require_intact(isinstance(plain, str) and plain in options, where)
        return plain
    if origin is tuple:
        require_intact(isinstance(plain, list), where)
        return tuple(from_plain(options[0], item, where) for item in plain)
    if origin is dict:
        require_intact(isinstance(plain, dict), where)
        return {key: from_plain(options[1], item, where) for key, item in plain.items()}
    if kind is Trees:
        return packing.unpack(plain)
    if kind is Schema:
        return read_schema(plain)
    if kind is Core:
        return _core(plain)
    if kind is Ensemble:
        require_intact(isinstance(core := _core(plain), Ensemble), where)
        return core
    if is_dataclass(kind):
        return _dataclass(kind, plain, where)
    if kind is np.ndarray and isinstance(plain, dict) and where in _MAY_HOLD_LABELS:
        return _labels(plain, where)
    require_intact(kind is Any or type(plain) is kind or (kind is float and type(plain) is int), where)
    return plain


def _dataclass(kind: Any, plain: Any, where: str) -> Any:
    known = {
        field.name: field.default is MISSING and field.default_factory is MISSING for field in fields(kind)
    }
    required = {name for name, needed in known.items() if needed}
    require_intact(isinstance(plain, dict) and required <= plain.keys() <= known.keys(), where)
    return kind(**{name: from_plain(_hints(kind)[name], item, name) for name, item in plain.items()})


def _core(plain: Any) -> Any:
    require_intact(isinstance(plain, dict) and isinstance(plain.get("kind"), str), "its kind")
    if plain["kind"] not in CORES:
        raise InputError(f"This weald does not know models of the kind {plain['kind']!r}. Upgrade weald.")
    module, name = CORES[plain["kind"]].split(":")
    rest = {key: item for key, item in plain.items() if key != "kind"}
    return _dataclass(getattr(import_module(module), name), rest, "its core")


def _labels(plain: dict[str, Any], where: str) -> np.ndarray:
    items, dtype = plain.get("items"), plain.get("dtype")
    simple = isinstance(items, list) and all(isinstance(item, str | int | float) for item in items)
    require_intact(
        simple and isinstance(dtype, str) and (dtype in ("U", "|O") or dtype[1:3] in ("M8", "m8")), where
    )
    try:
        return np.array(items, dtype)
    except (TypeError, ValueError, OverflowError):
        require_intact(False, where)
        raise
