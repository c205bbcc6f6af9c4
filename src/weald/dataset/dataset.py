"""The table that every learner reads: encoded features, targets, weights, times and groups."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.dataset.duplicates import copies_in, units_of
from weald.dataset.outliers import cap_outliers, cap_weights, natural_bounds
from weald.dataset.sampling import at_rows, sample_rows, weighted_median
from weald.errors import InputError
from weald.model.link import Bounds, Link
from weald.model.origin import Origin
from weald.model.outcome import Outcome, Transform
from weald.model.row_sketch import sketch
from weald.table.encode import ColumnTypes
from weald.table.fingerprint import fingerprint
from weald.table.frames import Name
from weald.table.schema import Schema
from weald.trees.matrix import by_rows, dense, stacked

_ROWS_TO_COMPARE = 1000
_COUNTS_TIME = 0.98  # The share of pairs of rows, far apart in time, in which a clock feature moves one way.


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
class Dataset:
    """Rows of weight zero are already gone."""

    schema: Schema
    features: Any
    targets: np.ndarray  # Rows by targets: doubles on the fitted scale, or the classes' positions.
    outcome: Outcome
    weights: np.ndarray | None = None  # Multiples of `weight_unit`, mostly from 1 up. None if all are equal.
    times: np.ndarray | None = None
    groups: np.ndarray | None = None
    roles: Roles = Roles(classify=False)
    given_columns: Any = ()  # The names of X's columns, but for targets and weights.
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
    def capped_targets(self) -> np.ndarray:
        """The targets by which to compare models. This is `targets` itself unless some are outliers."""
        return self.targets if self.classes_per_target else cap_outliers(self.targets)

    @property
    def has_outliers(self) -> bool:
        return self.capped_targets is not self.targets

    @cached_property
    def capped_weights(self) -> np.ndarray | None:
        return cap_weights(self.weights)

    @property
    def sample_weights(self) -> np.ndarray | None:
        """Without the classes' weights: how often rows like each one are expected to arrive."""
        if self.class_factors is None:
            return self.capped_weights
        weights = (1 if self.weights is None else self.weights) / self.class_factors
        return None if np.ptp(weights) <= 1e-9 * weights[0] else cap_weights(weights)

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
        if self.classes_per_target:
            return None
        return natural_bounds(self.targets, self.outcome.transform, drifts=self.times is not None)

    @property
    def quantile_bounds(self) -> Bounds | None:
        """Without `time`, no quantile lies far outside the training range. Small tables get more room."""
        if self.bounds is None or self.times is not None:
            return self.bounds
        lows, highs = self.targets.min(axis=0), self.targets.max(axis=0)
        room = (0.1 + 20 / self.n_rows) * (highs - lows)
        return Bounds(tuple(self.bounds(lows - room).tolist()), tuple(self.bounds(highs + room).tolist()))

    @cached_property
    def time_features(self) -> np.ndarray:
        """The clock features, and all that are made of the time column."""
        if self.times is None:
            return self.clock_features
        slots = (
            own
            for name, own in zip(self.schema.names, self.schema.slots, strict=True)
            if str(name) == str(self.roles.time)
        )
        return np.union1d(self.clock_features, next(slots, [])).astype(np.int64)

    @property
    def n_rows(self) -> int:
        return self.features.shape[0]

    @property
    def n_features(self) -> int:
        return self.features.shape[1]

    @property
    def classes_per_target(self) -> tuple[int, ...]:
        """The number of classes of each target."""
        return tuple(map(len, self.outcome.classes))

    @property
    def plain_link(self) -> Link:
        return Link("shares", self.classes_per_target) if self.classes_per_target else Link()

    def require_one_target(self) -> None:
        if self.targets.shape[1] > 1:
            raise InputError("This model predicts one target. Fit one for each, or use a forest.")

    def take(self, rows: np.ndarray) -> "Dataset":
        return replace(
            self,
            features=by_rows(self.features)[rows],
            targets=self.targets[rows],
            weights=at_rows(self.weights, rows),
            times=at_rows(self.times, rows),
            groups=None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1],
            copies=None if self.copies is None else copies_in(at_rows(self.units, rows)),
            class_factors=at_rows(self.class_factors, rows),
        )

    def followed_by(self, other: "Dataset") -> "Dataset":
        """The rows of both, whose weights get the same mean. Times and groups are not joined."""

        def joined(own: np.ndarray | None, others: np.ndarray | None) -> np.ndarray | None:
            if own is None and others is None:
                return None
            own = np.ones(self.n_rows) if own is None else own
            others = np.ones(other.n_rows) if others is None else others
            return np.concatenate([own, others * (own.mean() / others.mean())])

        return replace(
            self,
            features=stacked([self.features, other.features]),
            targets=np.concatenate([self.targets, other.targets]),
            weights=joined(self.weights, other.weights),
            class_factors=joined(self.class_factors, other.class_factors),
            copies=None,
        )

    def origin(self, lows: np.ndarray, highs: np.ndarray) -> Origin:
        """What a model should remember of this table, given each feature's range."""
        actual, target_free = self.outcome.to_own_units(self.targets), self.schema.target_free(self.features)
        weights = self.weights if self.class_factors is None else self.sample_weights
        median = fitted_mean = None
        if self.classes_per_target:
            counts = [
                np.bincount(codes, weights, n)
                for codes, n in zip(actual.T, self.classes_per_target, strict=True)
            ]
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
            fingerprint(target_free),
            sketch(target_free, actual),
            lows,
            highs,
            self.weight_unit,
            None if self.kept is None else np.packbits(self.kept),
            self.roles.time,
            self.roles.group,
            median,
            fitted_mean,
        )


def indicators(targets: np.ndarray, classes_per_target: tuple[int, ...]) -> np.ndarray:
    """The targets as a link's output would best be: their values, or a column for each class."""
    if not classes_per_target:
        return targets
    return np.hstack(
        [codes[:, None] == np.arange(n) for codes, n in zip(targets.T, classes_per_target, strict=True)]
    )
