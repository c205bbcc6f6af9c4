"""A raw table made ready for any learner: encoded features, targets, weights, times and groups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.errors import InputError, suggestion
from weald.learn.labels import as_classes, as_numbers, columns_of, names_in, require_transformable
from weald.model.link import Link
from weald.model.model import Origin, Outcome, Transform
from weald.model.seen import sketch
from weald.table.encode import ColumnTypes, encode, learn
from weald.table.fingerprint import fingerprint
from weald.table.frames import Name, Table
from weald.table.keys import group_codes, time_key
from weald.table.missing import blank, declare_missing, missing_in_target
from weald.table.schema import Schema

MOST_ROWS = 2**31 - 1
_LIGHTEST = 1e-20  # Of the heaviest weight, so that sums of squares stay within single precision.


@dataclass(frozen=True)
class Roles:
    """What the user said about the table's columns and the target."""

    classify: bool
    time: Name | None = None
    group: Name | None = None
    ignore: Name | Iterable[Name] | None = None
    column_types: ColumnTypes | None = None
    transform: Transform | None = None
    class_weight: Any = None
    missing_values: Any = None

    @property
    def unused(self) -> list[Name]:
        """The columns that give no features."""
        names = [] if self.group is None else [self.group]
        if self.ignore is None:
            return names
        return (
            [self.ignore, *names]
            if isinstance(self.ignore, str | int | np.integer)
            else [*self.ignore, *names]
        )


@dataclass(frozen=True, eq=False)
class Training:
    """Rows of weight zero are already gone."""

    schema: Schema
    features: Any
    targets: np.ndarray  # Rows by targets: doubles on the fitted scale, or the classes' positions.
    weights: np.ndarray | None  # Multiples of `weight_unit`, mostly from 1 up. None if all are equal.
    times: np.ndarray | None
    groups: np.ndarray | None
    outcome: Outcome
    roles: Roles
    given_columns: Any  # The names of X's columns, but for targets and weights.
    weight_unit: float = 1.0
    kept: np.ndarray | None = None  # Which of the given rows these are, unless they are all.

    @property
    def n_rows(self) -> int:
        return self.features.shape[0]

    @property
    def n_features(self) -> int:
        return self.features.shape[1]

    @property
    def heads(self) -> tuple[int, ...]:
        """The number of classes of each target."""
        return tuple(map(len, self.outcome.classes))

    @property
    def plain_link(self) -> Link:
        return Link("shares", self.heads) if self.heads else Link()

    def take(self, rows: np.ndarray) -> "Training":
        weights, times, groups = (
            None if one is None else one[rows] for one in (self.weights, self.times, self.groups)
        )
        groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        features, targets = self.features[rows], self.targets[rows]
        return replace(self, features=features, targets=targets, weights=weights, times=times, groups=groups)

    def origin(self, lows: np.ndarray, highs: np.ndarray) -> Origin:
        """What a model should remember of this table, given each feature's range."""
        actual, unscored = self.outcome.to_own_units(self.targets), self.schema.unscored(self.features)
        if self.heads:
            counts = [
                np.bincount(codes, self.weights, n) for codes, n in zip(actual.T, self.heads, strict=True)
            ]
            baseline = np.concatenate(counts) / counts[0].sum()
        else:
            baseline = np.average(actual, axis=0, weights=self.weights)
        return Origin(
            self.n_rows,
            self.n_rows if self.kept is None else len(self.kept),
            baseline,
            fingerprint(unscored),
            sketch(unscored, actual),
            lows,
            highs,
            self.weight_unit,
            None if self.kept is None else np.packbits(self.kept),
            self.roles.time,
            self.roles.group,
        )


def indicators(targets: np.ndarray, heads: tuple[int, ...]) -> np.ndarray:
    """The targets as a link's output would best be: their values, or a column for each class."""
    if not heads:
        return targets
    return np.hstack([codes[:, None] == np.arange(n) for codes, n in zip(targets.T, heads, strict=True)])


def prepare(
    table: Table, y: Any, sample_weight: Any, roles: Roles, n_threads: int, schema: Schema | None = None
) -> Training:
    """Learns a schema, unless it is given one."""
    if not table.n_rows or not table.n_columns:
        table.require_cells()
    if table.n_rows > MOST_ROWS:
        raise InputError(f"The table has {table.n_rows:,} rows, and one machine takes {MOST_ROWS:,} at most.")
    y, sample_weight = table.resolve(y), table.resolve(sample_weight)
    roles = replace(
        roles, **{role: table.resolve(getattr(roles, role)) for role in ("time", "group", "ignore")}
    )
    table = declare_missing(table, roles.missing_values)
    outcome, targets = read_targets(table, y, roles)
    weights = read_weights(table, sample_weight)
    if roles.class_weight is not None:
        weights = class_weights(roles.class_weight, outcome, targets, weights) * (
            1 if weights is None else weights
        )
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
        unit = max(float(weights.min()), float(weights.max()) * _LIGHTEST)
        weights = None if weights.min() == weights.max() else np.maximum(weights / unit, _LIGHTEST)

    declared = roles.column_types.get(roles.time) if isinstance(roles.column_types, Mapping) else None  # type: ignore[arg-type]
    times = None if roles.time is None else time_key(table, roles.time, declared)
    groups = None if roles.group is None else group_codes(table, roles.group)
    table = table.without(name for name in roles.unused if str(name) not in table.set_aside)
    if schema is None:
        schema, features = learn(table, roles.column_types, n_threads)
    else:
        features = encode(schema, table, n_threads)
    return Training(
        schema, features, targets, weights, times, groups, outcome, roles, given_columns, unit, kept
    )


def read_targets(table: Table, y: Any, roles: Roles) -> tuple[Outcome, np.ndarray]:
    names, columns = columns_of(table, y, "target")
    called = names or ["y"] * len(columns)
    columns = [
        blank(one, missing_in_target(roles.missing_values, name))
        for one, name in zip(columns, called, strict=True)
    ]
    if roles.classify:
        classes, codes = zip(*map(as_classes, columns, called), strict=True)
        if isinstance(y, np.ndarray) and y.dtype.kind == "U":
            classes = tuple(labels.astype(y.dtype) for labels in classes)
        return Outcome(tuple(names), classes), np.column_stack(codes)
    numbers = list(map(as_numbers, columns, called))
    for column, name in zip(numbers, called, strict=True):
        require_transformable(column, roles.transform, name)
    outcome = Outcome(tuple(names), transform=roles.transform)
    return outcome, outcome.to_fitted_scale(
        numbers[0][:, None] if len(numbers) == 1 else np.column_stack(numbers)
    )


def read_weights(table: Table, sample_weight: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, float):
        sample_weight = np.full(table.n_rows, sample_weight)
    names, columns = columns_of(table, sample_weight, "sample_weight")
    if len(columns) > 1:
        raise InputError("sample_weight must be one number a row.")
    name = names[0] if names else "sample_weight"
    weights = as_numbers(columns[0], name)
    if n_negative := np.count_nonzero(weights < 0):
        raise InputError(
            f"Negative values in {name!r}: {n_negative:,} of the weights. Make them zero or more."
        )
    return weights


def class_weights(chosen: Any, outcome: Outcome, codes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    by_target: list[Any] = [chosen] if isinstance(chosen, str | Mapping) else list(chosen)
    if isinstance(chosen, str):
        by_target *= codes.shape[1]
    if len(by_target) != codes.shape[1]:
        raise InputError(f"For {codes.shape[1]} targets, class_weight should be a list of as many dicts.")
    factors = np.ones(len(codes))
    for wanted, classes, column in zip(by_target, outcome.classes, codes.T, strict=True):
        if isinstance(wanted, str):
            totals = np.bincount(column, weights, len(classes))
            factors *= totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)[column]
            continue
        labels = classes.tolist()
        # A fold may lack a class that has a weight, so a stranger is an error only beside a class with none.
        if (strangers := set(wanted) - set(labels)) and set(labels) - set(wanted):
            stranger = strangers.pop()
            raise InputError(
                f"class_weight names {stranger!r}, which is not a class. {suggestion(stranger, labels)}"
            )
        by_class = np.array([wanted.get(label, 1) for label in labels], np.float64)
        if not (np.isfinite(by_class) & (by_class >= 0)).all():
            raise InputError("class_weight must give each class a finite weight of zero or more.")
        factors *= by_class[column]
    return factors


def monotonic_directions(constraints: Any, training: Training) -> np.ndarray:
    """For each feature 1, 0 or -1, from a list over the given columns or a dict by name."""
    directions = np.zeros(training.n_features, np.int8)
    if constraints is None:
        return directions
    if not isinstance(constraints, Mapping):
        if np.shape(constraints) != (len(training.given_columns),):
            raise InputError(
                f"monotonic_cst has shape {np.shape(constraints)} but the input data X has "
                f"{len(training.given_columns)} features. Give one entry a column, or a dict by name."
            )
        constraints = dict(zip(training.given_columns, constraints, strict=True))
    positions = {name: at for at, name in enumerate(training.schema.names)}
    by_source = np.zeros(len(positions), np.int8)
    for name, direction in constraints.items():
        if direction not in (-1, 0, 1):
            raise InputError(
                f"monotonic_cst must be None or an array-like of -1, 0 or 1, but {name!r} has {direction}."
            )
        if name not in positions and (direction or name not in training.given_columns):
            raise InputError(
                f"monotonic_cst names {name!r}, which is not a feature. {suggestion(name, positions)}"
            )
        if direction:
            column = training.schema.columns[positions[name]]
            if column.kind == "date" or (column.kind == "levels" and not column.ordered):
                raise InputError(
                    f"monotonic_cst cannot hold for {name!r}: it needs numbers, booleans or ordered levels. "
                    "Give text its order in column_types, or turn a date into a number."
                )
            by_source[positions[name]] = direction
    if by_source.any() and training.targets.shape[1] > 1:
        raise InputError("Monotonicity constraints are not supported with multiple outputs.")
    if by_source.any() and max(training.heads, default=0) > 2:
        raise InputError("Monotonicity constraints are not supported with multiclass classification.")
    return (
        by_source
        if training.schema.is_identity
        else np.array(
            [by_source[one.source] * (one.operation != "word") for one in training.schema.features], np.int8
        )
    )
