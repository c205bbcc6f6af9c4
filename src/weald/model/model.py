"""A fitted model: a schema encodes a table, a core (trees or a network) scores it, and a link gives predictions."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from weald.errors import InputError, require_intact
from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.model.origin import Bagging, Origin
from weald.model.outcome import Outcome, Transform
from weald.model.spread import mean_and_spread
from weald.model.uncertainty import Uncertainty
from weald.runtime.deferred import Deferred, resolved
from weald.runtime.threads import thread_count
from weald.table.encode import encode, warn_of_unseen
from weald.table.fingerprint import fingerprint
from weald.table.frames import Name
from weald.table.row import RowEncoder
from weald.table.schema import Schema
from weald.trees.matrix import by_rows


class Core(Protocol):
    """A dataclass that turns a matrix of features into raw scores. `model.records` lists the kinds."""

    kind: ClassVar[str]

    @property
    def n_outputs(self) -> int: ...
    def raw(self, features: Any, n_threads: int) -> np.ndarray: ...
    def check(self, n_features: int) -> None: ...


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
        targets = zip(
            self.outcome.classes, self.link.by_target(self.link(self._raw_row(record))), strict=True
        )
        return _one_or_all([dict(zip(c.tolist(), shares[0].tolist(), strict=True)) for c, shares in targets])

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
        """Values in the target's own units, or classes. A single target has no axis of its own."""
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
        n_features, sizes = len(self.schema.features), self.link.classes_per_target
        self.core.check(n_features)
        self.link.check(self.core.n_outputs)
        require_intact(
            [labels.shape for labels in self.outcome.classes] == [(n,) for n in sizes], "the classes"
        )
        require_intact(
            len(self.outcome.names) in (0, len(sizes) or self.core.n_outputs), "the targets' names"
        )
        self.origin.check(self.schema, sum(sizes), self.core.n_outputs)
        if (uncertainty := resolved(self.uncertainty)) is not None:
            uncertainty.check(n_features)
            if uncertainty.by_spread:
                require_intact((self.ensemble.trees.index["width"] == 1).all(), "its calibration")
        if self.bagging is not None:
            self.bagging.check(self.schema, self.origin.n_rows, self.ensemble.n_members)


def _one_or_all(items: Any) -> Any:
    return items[0] if len(items) == 1 else items
