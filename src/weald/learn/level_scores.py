"""Orders the levels of text columns by the target, so that one cut can part any set of them from the rest.

A level's score is its mean target, shrunk toward the table's. A training row gets the score that its level
has without the row's own fold, so that no tree, and no out-of-bag figure, can read a row's target from it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.learn.training import Training
from weald.runtime.threads import thread_map
from weald.table.schema import Feature, Schema

_N_FOLDS = 8
_FEWEST_LEVELS = 4  # Any set of fewer is one or two cuts of their codes.
_SIGNIFICANT = 3.0  # Standard errors by which the levels must differ more than chance makes them.
_POWER_STEPS = 6
_ROWS_WORTH_THREADS = 20_000


def with_level_scores(training: Training, n_threads: int = 1) -> Training:
    """Adds a score feature for each unordered text column whose levels say something about the target."""
    schema = training.schema
    if schema.is_identity or training.targets.shape[1] > 1:
        return training
    slots = [
        slot
        for slot, feature in enumerate(schema.features)
        if feature.operation == "code"
        and not schema.columns[feature.source].ordered
        and len(schema.columns[feature.source].levels) >= _FEWEST_LEVELS
    ]
    if not slots:
        return training
    scorer = Scorer(schema, training.features, training.targets, sum(training.heads), training.groups)
    found = thread_map(scorer.score, slots, n_threads if training.n_rows > _ROWS_WORTH_THREADS else 1)
    kept = [(feature, values) for feature, values, significant in found if significant]
    if not kept:
        return training
    features = np.empty(
        (training.n_rows, training.n_features + len(kept)), training.features.dtype, order="F"
    )
    np.concatenate([training.features, *(values[:, None] for _, values in kept)], axis=1, out=features)
    return replace(training, schema=schema.with_features(feature for feature, _ in kept), features=features)


def for_new_rows(schema: Schema, features: Any) -> Any:
    """Extends features that were encoded before the schema gained its scores."""
    added = schema.features[features.shape[1] :]
    if not added:
        return features
    codes = (_codes(features[:, code_slot(schema, feature)], -1) for feature in added)
    scores = [feature.by_code(len(feature.scores))[code] for feature, code in zip(added, codes, strict=True)]
    return np.column_stack([features, *scores]).astype(features.dtype, copy=False)


def as_grown(
    schema: Schema, features: Any, targets: np.ndarray, n_classes: int, groups: np.ndarray | None
) -> Any:
    """The encoded training table with the cross-fitted scores that its trees grew on."""
    if schema.n_unscored == len(schema.features):
        return features
    scorer, features = Scorer(schema, features, targets, n_classes, groups), features.copy(order="F")
    for slot in range(schema.n_unscored, len(schema.features)):
        features[:, slot] = scorer.score(code_slot(schema, schema.features[slot]))[1]
    return features


def code_slot(schema: Schema, score: Feature) -> int:
    return next(at for at, feature in enumerate(schema.features) if feature.source == score.source)


def _codes(column: np.ndarray, gap: int) -> np.ndarray:
    return np.where(column == column, column, gap).astype(np.intp)


class Scorer:
    def __init__(
        self,
        schema: Schema,
        features: np.ndarray,
        targets: np.ndarray,
        n_classes: int,
        groups: np.ndarray | None,
    ) -> None:
        self._schema, self._features, self._targets, self._n_classes = (
            schema,
            features,
            targets[:, 0],
            n_classes,
        )
        # Two classes are told apart by the first row's, and not by their names.
        self._standard = _standardised(self._targets == self._targets[0] if n_classes else self._targets)
        # The legacy generator's stream is frozen, so the folds of a saved model can be dealt again.
        folds = np.random.RandomState(0).randint(
            _N_FOLDS, size=len(targets) if groups is None else groups.max() + 1
        )
        self._folds = folds if groups is None else folds[groups]

    def score(self, slot: int) -> tuple[Feature, np.ndarray, bool]:
        """The feature, its cross-fitted values, and whether the levels differ by more than chance."""
        code = self._schema.features[slot]
        n_levels = len(self._schema.columns[code.source].levels)
        codes = _codes(self._features[:, slot], n_levels)
        target = self._standard if self._n_classes <= 2 else self._contrast(codes)
        cells, size = codes * _N_FOLDS + self._folds, (n_levels + 1) * _N_FOLDS
        fold_sums, fold_counts = (np.bincount(cells, w, size).reshape(-1, _N_FOLDS) for w in (target, None))
        fold_sums[n_levels] = 0  # A gap, like a level never seen, is neutral.
        sums, counts = fold_sums.sum(axis=1), fold_counts.sum(axis=1)

        prior, significant = _prior_weight(sums[:-1], counts[:-1], target[codes < n_levels])
        crossed = (sums[:, None] - fold_sums) / (counts[:, None] - fold_counts + prior)
        scores = (sums / (counts + prior)).astype(np.float32)[:-1]
        feature = Feature(code.source, "score", f"{code.name}.score", scores=scores)  # type: ignore[arg-type]
        return feature, crossed.astype(np.float32).ravel()[cells], significant

    def _contrast(self, codes: np.ndarray) -> np.ndarray:
        """A number for each class, along which the levels differ most (correspondence analysis)."""
        level_sizes, class_sizes = np.bincount(codes), np.maximum(np.bincount(self._targets), 1)
        # Classes are numbered by size, so that renaming them changes nothing.
        target = _standardised(class_sizes.argsort(kind="stable").argsort()[self._targets])
        for _ in range(_POWER_STEPS):
            by_level = np.bincount(codes, target) / (level_sizes + 1)
            target = _standardised((np.bincount(self._targets, by_level[codes]) / class_sizes)[self._targets])
        return target


def _standardised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    return centred / (centred.std() or 1)


def _prior_weight(sums: np.ndarray, counts: np.ndarray, target: np.ndarray) -> tuple[float, bool]:
    """How many rows the table's mean is worth, by analysis of variance, and whether the levels differ at all."""
    n_rows, n_levels = len(target), np.count_nonzero(counts)
    if not 1 < n_levels < n_rows:
        return 1.0, False
    explained = (sums**2 / np.maximum(counts, 1)).sum()
    within = max((target @ target - explained) / (n_rows - n_levels), 1e-6)
    between = (explained - sums.sum() ** 2 / n_rows) / (n_levels - 1)
    by_chance = np.sqrt(2 / (n_levels - 1) + 2 / (n_rows - n_levels))
    variance_of_means = (between - within) * (n_levels - 1) / (n_rows - (counts**2).sum() / n_rows)
    return within / max(variance_of_means, 1e-6), bool(between / within > 1 + _SIGNIFICANT * by_chance)
