"""A fitted model: a schema, a core that scores encoded rows, a link, and what it predicts."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from weald.errors import InputError, require_intact, suggestion
from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.model.row_sketch import is_sketch
from weald.model.uncertainty import Uncertainty, mean_and_spread
from weald.runtime.deferred import Deferred, resolved
from weald.runtime.threads import thread_count
from weald.table.encode import encode, warn_of_unseen
from weald.table.fingerprint import fingerprint
from weald.table.frames import Name
from weald.table.row import RowEncoder
from weald.table.schema import Schema
from weald.trees.matrix import by_rows

Transform = Literal["log", "log1p"]
TRANSFORMS = {"log": (np.log, np.exp), "log1p": (np.log1p, np.expm1)}


class Core(Protocol):
    """A dataclass that turns a matrix of features into raw scores. `model.records` lists the kinds."""

    kind: ClassVar[str]

    @property
    def n_outputs(self) -> int: ...
    def raw(self, features: Any, n_threads: int) -> np.ndarray: ...
    def check(self, n_features: int) -> None: ...


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a model predicts. `names` and `classes` have an entry for each target, or are empty."""

    names: tuple[Name, ...] = ()
    classes: tuple[np.ndarray, ...] = ()
    transform: Transform | None = None

    def to_fitted_scale(self, values: np.ndarray) -> np.ndarray:
        return TRANSFORMS[self.transform][0](values) if self.transform else values

    def to_own_units(self, values: np.ndarray) -> np.ndarray:
        return TRANSFORMS[self.transform][1](values) if self.transform else values

    def labels(self, codes: list[np.ndarray]) -> np.ndarray:
        """The classes at some positions, given for each target."""
        labels = [classes[at] for classes, at in zip(self.classes, codes, strict=True)]
        if len({column.dtype.kind for column in labels}) > 1:
            labels = [column.astype(object) for column in labels]
        return labels[0] if len(labels) == 1 else np.stack(labels, axis=-1)

    def to_targets(self, actual: np.ndarray) -> np.ndarray:
        """Rows by targets, as learners see them: on the fitted scale, or as positions among the classes."""
        actual = actual.reshape(len(actual), -1)
        if not self.classes:
            return self.to_fitted_scale(actual)
        codes = []
        for classes, labels in zip(self.classes, actual.T, strict=True):
            positions = {label: at for at, label in enumerate(classes.tolist())}
            try:
                codes.append([positions[label] for label in labels.tolist()])
            except KeyError as error:
                raise InputError(
                    f"The class {error} was not seen in training. {suggestion(error, positions)}"
                ) from None
        return np.array(codes, np.int64).T


@dataclass(frozen=True, eq=False)
class Origin:
    """What a model remembers of its training table."""

    n_rows: int
    n_given: int  # With the rows that had no weight.
    baseline: np.ndarray  # The mean in the target's own units, or the classes' shares.
    fingerprint: str
    row_sketch: np.ndarray
    lows: np.ndarray  # Each feature's least and greatest value.
    highs: np.ndarray
    weight_unit: float = 1.0  # The sample weight that a cover of one stands for.
    kept: np.ndarray | None = None  # Packed bits for the rows that had weight, if some had none.
    time: Name | None = None
    group: Name | None = None
    median: float | None = None  # Of a lone target, in its own units.
    fitted_mean: float | None = None  # Its mean on the fitted scale, turned back into its own units.

    def kept_rows(self) -> np.ndarray | None:
        return None if self.kept is None else np.flatnonzero(np.unpackbits(self.kept))


@dataclass(frozen=True, eq=False)
class Bagging:
    """Enough to draw each member's bag again, `n_draws` of the training rows or groups, and to score it out of bag."""

    seeds: np.ndarray
    n_draws: int
    replace: bool
    copies: np.ndarray | None = None  # Each later copy of a row, and below it the row that it repeats.
    # If each member holds out a fold: for every learned categorical feature, folds by codes of its values.
    fold_encodings: tuple[np.ndarray, ...] = ()

    @property
    def n_folds(self) -> int:
        return len(self.fold_encodings[0]) if self.fold_encodings else 1


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    core: Core
    link: Link
    outcome: Outcome
    origin: Origin
    bagging: Bagging | None = None
    uncertainty: Uncertainty | Deferred[Uncertainty | None] | None = None

    @property
    def ensemble(self) -> Ensemble:
        if not isinstance(self.core, Ensemble):
            raise InputError(f"This needs a model made of trees, not a {self.core.kind}.")
        return self.core

    @property
    def target(self) -> Name | None:
        return self.outcome.names[0] if len(self.outcome.names) == 1 else None

    @property
    def classes(self) -> Any:
        """An array, a list of them for several targets, or None for regression."""
        return _one_or_all(list(self.outcome.classes)) if self.outcome.classes else None

    @property
    def transform(self) -> Transform | None:
        return self.outcome.transform

    @property
    def baseline(self) -> Any:
        return self.origin.baseline if self.outcome.classes else _one_or_all(self.origin.baseline)

    @property
    def row_sketch(self) -> np.ndarray:
        return self.origin.row_sketch

    def encode(self, table: Any, n_jobs: int | None = None) -> Any:
        return encode(self.schema, table, thread_count(n_jobs))

    def raw(self, table: Any, n_jobs: int | None = None) -> np.ndarray:
        return self.core.raw(self._encode_to_predict(table, n_jobs), thread_count(n_jobs))

    def _encode_to_predict(self, table: Any, n_jobs: int | None) -> Any:
        unseen: Counter[Name] = Counter()
        features = encode(self.schema, table, thread_count(n_jobs), unseen=unseen)
        if unseen:
            warn_of_unseen(self.schema, unseen, features.shape[0], self.origin.n_rows)
        return features

    def predict(self, table: Any, n_jobs: int | None = None) -> np.ndarray:
        return self.answers(self.raw(table, n_jobs))

    def predict_proba(self, table: Any, n_jobs: int | None = None) -> Any:
        if not self.outcome.classes:
            raise InputError("This model predicts numbers, so it has no probabilities. Use predict.")
        return self.probabilities(self.raw(table, n_jobs))

    def predict_row(self, record: Any) -> Any:
        """What `predict` gives for one record, as a Python number or label, or a list for several targets."""
        return self.answers(self._raw_row(record)).tolist()[0]

    def predict_proba_row(self, record: Any) -> Any:
        """A dict from each class to its probability, or a list of them for several targets."""
        if not self.outcome.classes:
            raise InputError("This model predicts numbers, so it has no probabilities. Use predict_row.")
        heads = zip(self.outcome.classes, self.link.by_target(self.link(self._raw_row(record))), strict=True)
        return _one_or_all([dict(zip(c.tolist(), shares[0].tolist(), strict=True)) for c, shares in heads])

    def _raw_row(self, record: Any) -> np.ndarray:
        row, core = self._encode_row(record), self.core
        return core.raw_row(row)[None] if isinstance(core, Ensemble) else core.raw(row[None], 1)

    @cached_property
    def _encode_row(self) -> RowEncoder:
        return RowEncoder(self.schema)

    def __getstate__(self) -> dict[str, Any]:
        return {name: resolved(value) for name, value in vars(self).items() if name != "_encode_row"}

    def predict_quantiles(self, table: Any, quantiles: Any, n_jobs: int | None = None) -> np.ndarray:
        return self.quantiles(self._encode_to_predict(table, n_jobs), quantiles, thread_count(n_jobs))

    def quantiles(self, features: Any, quantiles: Any, n_threads: int) -> np.ndarray:
        uncertainty, features = self.calibration(for_classes=False), by_rows(features)
        shares = uncertainty.checked_quantiles(quantiles)
        if uncertainty.by_spread:
            predicted, spread = mean_and_spread(self.ensemble, features, n_threads)
        else:
            predicted, spread = self.link(self.core.raw(features, n_threads))[:, 0], np.zeros(1)
        values = uncertainty.quantiles(features, predicted, spread, shares, n_threads)
        values = self.outcome.to_own_units(np.maximum(values, 0) if self.link.kind == "exp" else values)
        return values if np.ndim(quantiles) else values[:, 0]

    def predict_interval(self, table: Any, coverage: float = 0.9, n_jobs: int | None = None) -> np.ndarray:
        return self.predict_quantiles(table, self.calibration(for_classes=False).tails(coverage), n_jobs)

    def predict_set(self, table: Any, coverage: float = 0.9, n_jobs: int | None = None) -> np.ndarray:
        return self.calibration(for_classes=True).likely_classes(self.predict_proba(table, n_jobs), coverage)

    def calibration(self, *, for_classes: bool) -> Uncertainty:
        if for_classes != bool(self.outcome.classes):
            wanted = "predict_interval" if for_classes else "predict_set"
            raise InputError(f"This model predicts {'numbers' if for_classes else 'classes'}. Use {wanted}.")
        if (uncertainty := resolved(self.uncertainty)) is None:
            raise InputError(
                "This model is not calibrated. That takes one target, and rows that its trees did not see: "
                "a forest whose bags leave rows out, or boosting with early stopping."
            )
        return uncertainty

    def answers(self, raw: np.ndarray) -> np.ndarray:
        """Values in the target's own units, or classes. A lone target has no axis of its own."""
        linked = self.link(raw)
        if not self.outcome.classes:
            return self.outcome.to_own_units(linked[..., 0] if linked.shape[-1] == 1 else linked)
        return self.outcome.labels([shares.argmax(axis=-1) for shares in self.link.by_target(linked)])

    def probabilities(self, raw: np.ndarray) -> Any:
        return _one_or_all(self.link.by_target(self.link(raw)))

    def is_training_table(self, table: Any) -> bool:
        return self.training_rows(self.encode(table)) is not None

    def training_rows(self, features: Any) -> Any:
        """The rows that were trained on, if these are the features of the training table, and else None."""
        kept = self.origin.kept_rows()
        if features.shape[0] != self.origin.n_given:
            return None
        features = features if kept is None else features[kept]
        return features if fingerprint(self.schema.target_free(features)) == self.origin.fingerprint else None

    def check(self) -> None:
        """Refuses a model whose parts do not fit each other."""
        n_features, origin = len(self.schema.features), self.origin
        self.core.check(n_features)
        self.link.check(self.core.n_outputs)
        require_intact(
            tuple(labels.shape for labels in self.outcome.classes)
            == tuple((n,) for n in self.link.classes_per_target),
            "the classes",
        )
        ranged = (
            origin.lows.ndim == 1
            and origin.lows.shape == origin.highs.shape
            and self.schema.n_target_free <= len(origin.lows) <= n_features
        )
        require_intact(ranged and 0 < origin.n_rows < 2**31 and origin.baseline.ndim == 1, "its origin")
        shares, n_targets = origin.baseline, len(self.link.classes_per_target) or self.core.n_outputs
        plausible = (
            len(shares) == (sum(self.link.classes_per_target) or n_targets) and not np.isnan(shares).any()
        )
        require_intact(
            plausible and (not self.link.classes_per_target or shares.min() >= 0 < shares.sum()),
            "its baseline",
        )
        require_intact(len(self.outcome.names) in (0, n_targets), "the targets' names")
        require_intact(is_sketch(origin.row_sketch, n_features), "its sketch of the training rows")
        require_intact(origin.kept is None or origin.kept.dtype == np.uint8, "its rows")
        kept = origin.kept_rows()
        counted = origin.n_given == origin.n_rows if kept is None else len(kept) == origin.n_rows
        require_intact(counted and (kept is None or kept[-1] < origin.n_given), "its rows")
        if (uncertainty := resolved(self.uncertainty)) is not None:
            uncertainty.check(n_features)
            if uncertainty.by_spread:
                require_intact((self.ensemble.trees.index["width"] == 1).all(), "its calibration")
        if self.bagging is not None:
            seeds = self.bagging.seeds
            require_intact(seeds.dtype == np.int64 and seeds.shape == (self.ensemble.n_members,), "the seeds")
            most_draws = origin.n_rows * (MOST_DRAWS_A_ROW if self.bagging.replace else 1)
            require_intact(0 < self.bagging.n_draws <= most_draws, "the bags")
            copies, tables = self.bagging.copies, self.bagging.fold_encodings
            if copies is not None:
                paired = copies.dtype == np.int32 and copies.ndim == 2 and len(copies) == 2
                ordered = paired and (copies[1] >= 0).all() and (copies[1] < copies[0]).all()
                require_intact(
                    ordered and (copies < origin.n_rows).all() and not np.isin(*copies).any(), "the bags"
                )
            if tables:
                n_folds = len(tables[0]) if tables[0].ndim else 0
                shapes = [(n_folds, len(table)) for table in self.schema.lookup_tables().values()]
                require_intact(n_folds > 1 and [table.shape for table in tables] == shapes, "the folds")


MOST_DRAWS_A_ROW = 1000  # So that a row's count in a bag fits in 16 bits.


def _one_or_all(items: Any) -> Any:
    return items[0] if len(items) == 1 else items
