"""A schema as plain data for the model file, and back. Any file may hold the data, so all of it is checked."""

import types
import typing
from collections.abc import Sequence
from dataclasses import MISSING, fields
from functools import cache
from typing import Any, Literal

import numpy as np

from weald.errors import InputError
from weald.table.column import MOST_CATEGORIES, Column
from weald.table.features import OPERATIONS, Combination, Feature
from weald.table.frames import MOST_COLUMNS
from weald.table.schema import Schema
from weald.table.zones import FIRST_YEAR, LAST_YEAR, zone_rules

Record = dict[str, Any]

_annotations = cache(typing.get_type_hints)


def schema_record(schema: Schema) -> Record:
    if schema.is_identity:
        return {"numbers": len(schema.columns), "unused": list(schema.unused)}
    return {
        "columns": list(map(to_record, schema.columns)),
        "features": list(map(to_record, schema.features)),
        "named": schema.named,
        "unused": list(schema.unused),
    }


def to_record(item: Column | Feature) -> Record:
    """The fields that are not at their defaults."""
    record: Record = {"operation": item.operation} if isinstance(item, Feature) else {}
    for field in fields(item):
        value = getattr(item, field.name)
        if isinstance(value, np.ndarray) or value != field.default:
            record[field.name] = list(value) if isinstance(value, tuple) else value
    if isinstance(item, Combination):
        record["inputs"] = list(map(to_record, item.inputs))
    return record


def read_schema(data: Any) -> Schema:
    _require(isinstance(data, dict) and _is_list_of(data.get("unused"), int), "its layout")
    unused = tuple(data["unused"])
    if "numbers" in data:
        _require(type(data["numbers"]) is int and 0 < data["numbers"] <= MOST_COLUMNS, "its width")
        _check_unused(unused, data["numbers"])
        return Schema.of_numbers(data["numbers"], unused)
    _require(_is_list_of(data.get("columns"), dict) and _is_list_of(data.get("features"), dict), "its layout")
    _require(type(data.get("named")) is bool, "its layout")
    columns = tuple(map(read_column_record, data["columns"]))
    _require(len({column.name for column in columns}) == len(columns), "a repeated column")
    _check_unused(unused, len(columns))
    features = tuple(_read_feature(record, columns) for record in data["features"])
    return Schema(columns, features, data["named"], unused)


def read_column_record(record: Record) -> Column:
    column: Column = _from_record(Column, record)
    where = f"column {column.name!r}"
    _require(column.decimal in (".", ","), where)
    n_categories = len(column.categories)
    _require(len(set(column.categories)) == n_categories <= MOST_CATEGORIES, f"the categories of {where}")
    _require(len(set(column.words)) == len(column.words), f"the words of {where}")
    _require(not column.words or column.kind in ("number", "date"), f"the words of {where}")
    _require(0 < column.first_year <= 9900 and FIRST_YEAR <= column.last_zone_year <= LAST_YEAR, where)
    in_order = list(column.offsets) == sorted(set(column.offsets))
    _require(in_order and all(abs(offset) < 86_400 for offset in column.offsets), f"the offsets of {where}")
    if column.zone is not None:
        _require(not column.offsets, f"the time zone of {where}")
        zone_rules(column.zone)
    return column


def _read_feature(record: Record, columns: Sequence[Column], *, is_input: bool = False) -> Feature:
    record = dict(record)
    operation, where = record.pop("operation", None), f"feature {record.get('name')!r}"
    _require(isinstance(operation, str), where)
    if operation not in OPERATIONS:
        raise InputError(f"This weald does not know the feature operation {operation!r}. Upgrade weald.")
    cls, inputs = OPERATIONS[operation], {}
    if issubclass(cls, Combination):
        records = record.pop("inputs", None)
        _require(not is_input and _is_list_of(records, dict) and len(records) > 0, where)
        inputs["inputs"] = tuple(_read_feature(one, columns, is_input=True) for one in records)
    feature: Feature = _from_record(cls, record, **inputs)
    _require(0 <= feature.source < len(columns) and feature.source == feature.sources[0], where)
    column = columns[feature.source]
    _require(column.kind in feature.column_kinds and feature.is_valid(column), where)
    return feature


def _from_record(cls: Any, record: Record, **checked: Any) -> Any:
    """A dataclass from a record whose values must have the types that its fields are annotated with."""
    stored = [field for field in fields(cls) if field.init and field.name not in checked]
    required = {field.name for field in stored if field.default is MISSING}
    _require(required <= record.keys() <= {field.name for field in stored}, f"a {cls.__name__}'s fields")
    for key, value in record.items():
        _require(_has_type(value, _annotations(cls)[key]), key)
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}
    return cls(**values, **checked)


def _has_type(value: Any, annotation: Any) -> bool:
    origin, options = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(_has_type(value, option) for option in options)
    if origin is Literal:
        return type(value) is str and value in options
    return _is_list_of(value, options[0]) if origin is tuple else type(value) is annotation


def _is_list_of(items: object, item_type: type) -> bool:
    return isinstance(items, list) and set(map(type, items)) <= {item_type}


def _check_unused(unused: tuple[int, ...], n_columns: int) -> None:
    inside = all(0 <= at < n_columns + len(unused) for at in unused)
    _require(inside and len(set(unused)) == len(unused), "its unused columns")


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise InputError(f"The stored description of the columns is damaged ({what}). Save the model again.")
