"""Monotonic constraints, from the user's columns to the features."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from weald.dataset.dataset import Dataset
from weald.errors import InputError, suggestion


def monotonic_directions(constraints: Any, dataset: Dataset) -> np.ndarray:
    """For each feature 1, 0 or -1, from a list over the given columns or a dict by name."""
    directions = np.zeros(dataset.n_features, np.int8)
    if constraints is None:
        return directions
    if not isinstance(constraints, Mapping):
        if np.shape(constraints) != (len(dataset.given_columns),):
            raise InputError(
                f"monotonic_cst has shape {np.shape(constraints)} but the input data X has "
                f"{len(dataset.given_columns)} features. Give one entry a column, or a dict by name."
            )
        constraints = dict(zip(dataset.given_columns, constraints, strict=True))
    positions = {name: at for at, name in enumerate(dataset.schema.names)}
    by_source = np.zeros(len(positions), np.int8)
    for name, direction in constraints.items():
        if direction not in (-1, 0, 1):
            raise InputError(
                f"monotonic_cst must be None or an array-like of -1, 0 or 1, but {name!r} has {direction}."
            )
        if name not in positions and (direction or name not in dataset.given_columns):
            raise InputError(
                f"monotonic_cst names {name!r}, which is not a feature. {suggestion(name, positions)}"
            )
        if direction:
            column = dataset.schema.columns[positions[name]]
            if column.kind == "date" or (column.kind == "category" and not column.ordered):
                raise InputError(
                    f"monotonic_cst cannot hold for {name!r}: it needs numbers, booleans or ordered categories. "
                    "Give text its order in column_types, or turn a date into a number."
                )
            by_source[positions[name]] = direction
    if by_source.any() and dataset.targets.shape[1] > 1:
        raise InputError("Monotonicity constraints are not supported with multiple outputs.")
    if by_source.any() and max(dataset.classes_per_target, default=0) > 2:
        raise InputError("Monotonicity constraints are not supported with multiclass classification.")
    return (
        by_source
        if dataset.schema.is_identity
        else np.array(
            [by_source[one.source] * (one.operation != "word") for one in dataset.schema.features], np.int8
        )
    )
