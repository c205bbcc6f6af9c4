"""From a raw table, its target and its weights to a `Dataset`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from weald.dataset.dataset import Dataset, Roles
from weald.dataset.duplicates import find_copies
from weald.dataset.sampling import at_rows
from weald.dataset.targets import as_classes, as_numbers, columns_of, names_in, require_transformable
from weald.dataset.weights import class_weights, read_weights
from weald.errors import InputError
from weald.model.outcome import Outcome
from weald.table.encode import encode, learn, with_codes_for
from weald.table.frames import Table
from weald.table.keys import group_codes, time_key
from weald.table.missing import blank, declare_missing, missing_for
from weald.table.schema import Schema

MOST_TRAINING_ROWS = 2**31 - 1
_LARGEST_TARGET = 1e100
_LIGHTEST = 1e-20  # Of the heaviest weight, so that sums of squares stay within single precision.


def prepare(
    table: Table, y: Any, sample_weight: Any, roles: Roles, n_threads: int, schema: Schema | None = None
) -> Dataset:
    """Learns a schema, unless it is given one."""
    if not table.n_rows or not table.n_columns:
        table.require_cells()
    if table.n_rows > MOST_TRAINING_ROWS:
        raise InputError(
            f"The table has {table.n_rows:,} rows, and one machine takes {MOST_TRAINING_ROWS:,} at most."
        )
    y, sample_weight = table.resolve(y), table.resolve(sample_weight)
    roles = replace(
        roles, **{role: table.resolve(getattr(roles, role)) for role in ("time", "group", "ignore")}
    )
    table = declare_missing(table, roles.missing_values)
    outcome, targets = read_targets(table, y, roles)
    weights = read_weights(table, sample_weight)
    factors = None
    if roles.class_weight is not None:
        factors = class_weights(roles.class_weight, outcome, targets, weights)
        weights = factors if weights is None else factors * weights
    table = table.without([*names_in(table, y), *names_in(table, sample_weight)])
    given_columns = table.labels

    kept, unit = None, 1.0
    if weights is not None:
        if not weights.any():
            raise InputError(
                "Every row has a weight of zero. Sample weights must contain at least one non-zero number."
            )
        if not weights.all():
            kept = weights > 0
            table, targets, weights = table.take(kept), targets[kept], weights[kept]
            factors = at_rows(factors, kept)
        unit = max(float(weights.min()), float(weights.max()) * _LIGHTEST)
        weights = None if weights.min() == weights.max() else np.maximum(weights / unit, _LIGHTEST)

    declared = roles.column_types.get(roles.time) if isinstance(roles.column_types, Mapping) else None  # type: ignore[arg-type]
    times = None if roles.time is None else time_key(table, roles.time, declared)
    groups = None if roles.group is None else group_codes(table, roles.group)
    table = table.without(name for name in roles.unused if str(name) not in table.set_aside)
    if schema is None:
        schema, features = learn(table, roles.column_types, n_threads)
    else:
        schema = with_codes_for(schema, table)
        features = encode(schema, table, n_threads)
    copies = find_copies(schema, features, targets) if groups is None else None
    return Dataset(
        *(schema, features, targets, outcome, weights, times, groups, roles, given_columns),
        weight_unit=unit,
        kept=kept,
        copies=copies,
        class_factors=factors,
    )


def read_targets(table: Table, y: Any, roles: Roles) -> tuple[Outcome, np.ndarray]:
    names, columns = columns_of(table, y, "target")
    called = names or ["y"] * len(columns)
    columns = [
        blank(one, missing_for(roles.missing_values, name)) for one, name in zip(columns, called, strict=True)
    ]
    if roles.classify:
        classes, codes = zip(*map(as_classes, columns, called), strict=True)
        if isinstance(y, np.ndarray) and y.dtype.kind == "U":
            classes = tuple(labels.astype(y.dtype) for labels in classes)
        return Outcome(tuple(names), classes), np.column_stack(codes)
    numbers = list(map(as_numbers, columns, called))
    for column, name in zip(numbers, called, strict=True):
        require_transformable(column, roles.transform, name)
        if (
            roles.transform is None
            and (size := max(-column.min(initial=0), column.max(initial=0))) > _LARGEST_TARGET
        ):
            raise InputError(
                f"{name!r} reaches {size:.3g}, and past {_LARGEST_TARGET:g} its squares cannot be added up. "
                "Divide it by a constant, or use target_transform='log'."
            )
    outcome = Outcome(tuple(names), transform=roles.transform)
    return outcome, outcome.to_fitted_scale(
        numbers[0][:, None] if len(numbers) == 1 else np.column_stack(numbers)
    )
