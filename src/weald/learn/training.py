"""A raw table made ready for any learner: encoded features, targets, weights, times and groups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.errors import InputError, suggestion
from weald.learn.duplicates import copies_in, find_copies, units_of
from weald.learn.labels import as_classes, as_numbers, columns_of, names_in, require_transformable
from weald.learn.outliers import natural_bounds, without_dominant_weights, without_wild_values
from weald.learn.sampling import sample_rows, weighted_median
from weald.model.link import Bounds, Link
from weald.model.model import Origin, Outcome, Transform
from weald.model.seen import sketch
from weald.table.encode import ColumnTypes, encode, learn
from weald.table.fingerprint import fingerprint
from weald.table.frames import Name, Table
from weald.table.keys import group_codes, time_key
from weald.table.missing import blank, declare_missing, missing_for
from weald.table.schema import Schema
from weald.trees.matrix import by_rows, dense

MOST_ROWS = 2**31 - 1
_ROWS_TO_COMPARE = 1000
_COUNTS_TIME = 0.98  # The share of pairs of rows, far apart in time, in which a clock feature moves one way.
_LARGEST_TARGET = 1e100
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
    copies: np.ndarray | None = None  # As `find_copies` gives them. Groups take their place.
    class_factors: np.ndarray | None = None  # The part of each row's weight that is its class's.

    @cached_property
    def units(self) -> np.ndarray | None:
        """A code from 0 that rows share if no bag or split may part them: a group, or a row and its copies."""
        return self.groups if self.copies is None else units_of(self.copies, self.n_rows)

    @property
    def split_keys(self) -> dict[str, Any]:
        """For `hold_out` and `folds`. Copies share their time, so a split by time keeps them together anyway."""
        return {"times": self.times, "groups": self.units if self.times is None else self.groups}

    @cached_property
    def tame_targets(self) -> np.ndarray:
        """The targets by which to compare models. This is `targets` itself unless some are wild."""
        return self.targets if self.heads else without_wild_values(self.targets)

    @cached_property
    def tame_weights(self) -> np.ndarray | None:
        return without_dominant_weights(self.weights)

    @property
    def sample_weights(self) -> np.ndarray | None:
        """Without the classes' weights: how often rows like each one are expected to arrive."""
        if self.class_factors is None:
            return self.tame_weights
        weights = (1 if self.weights is None else self.weights) / self.class_factors
        return None if np.ptp(weights) <= 1e-9 * weights[0] else without_dominant_weights(weights)

    @cached_property
    def clock_features(self) -> np.ndarray:
        """The features that only rise, or only fall, with time. Later rows lie outside their range."""
        if self.times is None:
            return np.empty(0, np.int64)
        sample = sample_rows(self.n_rows, _ROWS_TO_COMPARE)
        values = dense(by_rows(self.features)[sample[self.times[sample].argsort(kind="stable")]])
        lag = max(1, len(values) // 10)
        rises, falls = (values[lag:] > values[:-lag]).sum(axis=0), (values[lag:] < values[:-lag]).sum(axis=0)
        moves = rises + falls
        return np.flatnonzero((np.maximum(rises, falls) > _COUNTS_TIME * moves) & (moves > len(values) / 20))

    @cached_property
    def bounds(self) -> Bounds | None:
        if self.heads:
            return None
        return natural_bounds(self.targets, self.outcome.transform, drifts=self.times is not None)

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
        weights, times, groups, factors = (
            None if one is None else one[rows]
            for one in (self.weights, self.times, self.groups, self.class_factors)
        )
        groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        return replace(
            self,
            features=by_rows(self.features)[rows],
            targets=self.targets[rows],
            weights=weights,
            times=times,
            groups=groups,
            copies=None if self.copies is None else copies_in(self.units[rows]),  # type: ignore[index]
            class_factors=factors,
        )

    def origin(self, lows: np.ndarray, highs: np.ndarray) -> Origin:
        """What a model should remember of this table, given each feature's range."""
        actual, unscored = self.outcome.to_own_units(self.targets), self.schema.unscored(self.features)
        weights, median, fitted_mean = (
            self.weights if self.class_factors is None else self.sample_weights,
            None,
            None,
        )
        if self.heads:
            counts = [np.bincount(codes, weights, n) for codes, n in zip(actual.T, self.heads, strict=True)]
            baseline = np.concatenate(counts) / counts[0].sum()
        else:
            baseline = np.average(actual, axis=0, weights=weights)
            if len(baseline) == 1:
                median = weighted_median(actual[:, 0], weights)
                fitted_mean = float(
                    self.outcome.to_own_units(np.average(self.targets[:, 0], weights=weights))
                )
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
            median,
            fitted_mean,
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
            factors = None if factors is None else factors[kept]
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
    copies = find_copies(features, targets) if groups is None else None
    return Training(
        schema,
        features,
        targets,
        weights,
        times,
        groups,
        outcome,
        roles,
        given_columns,
        unit,
        kept,
        copies,
        factors,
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
