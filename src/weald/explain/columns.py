"""The user's columns: their typed values, their groups, and the features that come from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from weald.errors import InputError
from weald.explain.arguments import position_of
from weald.table.column import Column
from weald.table.conversion import typed_values
from weald.table.encode import match_columns
from weald.table.frames import Name, Table
from weald.table.schema import Schema
from weald.trees.matrix import dense


def source_columns(schema: Schema) -> np.ndarray:
    """For each feature, the position of the column that it comes from."""
    if schema.is_identity:
        return np.arange(len(schema.features))
    return np.array([feature.source for feature in schema.features], np.int64)


def group_columns(schema: Schema, groups: Mapping[Any, Any] | None) -> tuple[list[Name], np.ndarray]:
    """The names of the groups and of the ungrouped columns, and each column's position among them."""
    names = schema.names
    if groups is None:
        return names, np.arange(len(names))
    if not isinstance(groups, Mapping):
        raise InputError("`groups` must map a name to columns, as in {'place': ['latitude', 'longitude']}.")
    group_of: dict[int, Name] = {}
    for group, members in groups.items():
        for member in [members] if isinstance(members, str | int) else members:
            if group_of.setdefault(position_of(member, names), group) != group:
                raise InputError(f"Column {member!r} is in two groups. Keep it in one.")
    if clashes := set(groups) & {name for at, name in enumerate(names) if at not in group_of}:
        raise InputError(f"The group {clashes.pop()!r} has the name of a column outside it. Rename it.")
    codes, labels = pd.factorize(pd.Series([group_of.get(*pair) for pair in enumerate(names)], dtype=object))
    return labels.tolist(), codes.astype(np.int64)


def typed_column(column: Column, values: Any) -> pd.Series:
    """A column as the model reads it: numbers, booleans, dates or categories."""
    cells = typed_values(column, values).to_pandas().rename(column.name)
    return cells.astype("boolean") if column.kind == "boolean" and cells.hasnans else cells


def typed_frame(schema: Schema, table: Table) -> pd.DataFrame:
    positions = list(match_columns(schema, table))
    if schema.is_identity and table.matrix is not None:
        return pd.DataFrame(dense(table.matrix[:, positions]), columns=schema.names)
    pairs = zip(schema.columns, positions, strict=True)
    return pd.DataFrame({column.name: typed_column(column, table.values(at)) for column, at in pairs})


def has_order(column: pd.Series) -> bool:
    return column.dtype.kind in "biufM" or getattr(column.dtype, "ordered", False)
