"""Learns how to encode categorical columns: rare categories merged, and target encoding.

A category's target encoding, its score, is its mean target shrunk toward the table's, so that one threshold can
part any set of categories from the rest. Where categories are small, a training row gets the score that its
category has without the row's own fold. Validation rows have no part in any score: see `CategoryEncoder.fit`.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from weald.learn.training import Training
from weald.runtime.threads import thread_map
from weald.table.levels import GAP
from weald.table.schema import Feature, Schema

_N_FOLDS = 8
_FEWEST_CATEGORIES = 4  # Any set of fewer is one or two thresholds on their codes.
_SIGNIFICANT = 3.0  # Standard errors by which the categories must differ more than chance makes them.
_FEWEST_RARE_ROWS = 5  # Fewer say too little of what a new category will be like.
# A score holds at most this share of noise from a row's own target, and so needs no cross-fitting.
_MOST_CATEGORIES_A_ROW = 0.002
_POWER_STEPS = 6
_ROWS_WORTH_THREADS = 20_000


@dataclass(frozen=True, eq=False)
class ColumnEncoding:
    """What is decided once for a column, so that its features mean the same on any subset of the rows."""

    slot: int  # Of its codes.
    unseen_code: int | None
    has_score: bool = False
    cross_fitted: bool = False
    class_values: np.ndarray | None = None  # With over two classes, the number that each one counts as.
    scores_missing: bool = True


class Encoded(NamedTuple):
    """The features that an encoder changes or adds, by slot, and their values in every row."""

    features: dict[int, Feature]
    values: dict[int, np.ndarray]


class CategoryEncoder:
    """`given` has a code for every category, and no scores."""

    def __init__(self, given: Training, n_threads: int) -> None:
        self.given, self.columns = given, list[ColumnEncoding]()
        self._n_threads = n_threads if given.n_rows > _ROWS_WORTH_THREADS else 1
        features = () if given.schema.is_identity else given.schema.features
        self._codes = {
            slot: _codes(given.features[:, slot], self._n_categories(slot))
            for slot, feature in enumerate(features)
            if feature.operation == "code" and self._n_categories(slot)
        }
        if not self._codes:
            return
        self._weights = _counting_weights(given)
        targets = given.tame_targets[:, 0]
        # Two classes are told apart by the first row's, and not by their names.
        self._target = self._standardised(targets == targets[0] if given.heads else targets)
        # The legacy generator's stream is frozen, so the folds of a saved model can be dealt again.
        units = given.units
        folds = np.random.RandomState(0).randint(
            _N_FOLDS, size=given.n_rows if units is None else units.max() + 1
        )
        self._folds = folds if units is None else folds[units]

    def choose(self, *, merge_rare: bool, score: bool) -> "CategoryEncoder":
        """Gives a score to each unordered column whose categories say something about the target."""
        score &= self.given.targets.shape[1] == 1
        return self.using(
            thread_map(lambda slot: self._choose(slot, merge_rare, score), self._codes, self._n_threads)
        )

    def like(self, schema: Schema) -> "CategoryEncoder":
        """Makes the choices that gave an earlier model its schema."""
        scores = {one.source: one for one in schema.features[schema.n_unscored :]} if self._codes else {}
        columns = []
        for slot, codes in self._codes.items():
            column = ColumnEncoding(slot, schema.features[slot].unseen_code)
            if score := scores.get(schema.features[slot].source):
                scores_missing = score.missing_score is not None
                column = replace(self._with_score(column, codes), scores_missing=scores_missing)
                column = replace(column, cross_fitted=column.cross_fitted or not scores_missing)
            columns.append(column)
        return self.using(columns)

    def using(self, columns: list[ColumnEncoding]) -> "CategoryEncoder":
        self.columns = columns
        return self

    @property
    def is_cross_fitted(self) -> bool:
        return any(column.cross_fitted for column in self.columns)

    def fit(self, rows: np.ndarray | None = None) -> Encoded:
        """Learns from `rows` alone, by default all. Any other row is encoded as a new one would be."""
        fitted = None
        if rows is not None:
            fitted = np.zeros(self.given.n_rows, bool)
            fitted[rows] = True
        encoded, next_slot = Encoded({}, {}), self.given.n_features
        found = thread_map(lambda column: self._fit(column, fitted), self.columns, self._n_threads)
        for column, (code, score, scores) in zip(self.columns, found, strict=True):
            encoded.features[column.slot] = code
            if code.rare:
                encoded.values[column.slot] = self._look_up(code, column.slot)
            if score is not None and scores is not None:
                encoded.features[next_slot], encoded.values[next_slot] = score, scores
                next_slot += 1
        return encoded

    def training(self, encoded: Encoded) -> Training:
        """The table with these features."""
        if not encoded.features:
            return self.given
        return replace(
            self.given,
            schema=self.schema(encoded),
            features=with_columns(self.given.features, encoded.values),
        )

    def schema(self, encoded: Encoded) -> Schema:
        features = dict(enumerate(self.given.schema.features)) | encoded.features
        return replace(self.given.schema, features=tuple(features.values()))

    def _choose(self, slot: int, merge_rare: bool, score: bool) -> ColumnEncoding:
        codes, n_categories = self._codes[slot], self._n_categories(slot)
        unordered = not self.given.schema.columns[self.given.schema.features[slot].source].ordered
        column = scored = ColumnEncoding(slot, n_categories)
        if score and unordered and n_categories >= _FEWEST_CATEGORIES:
            scored = self._with_score(column, codes)
        target = self._target_of(scored)
        sums, counts = (
            np.bincount(codes, one, n_categories + 1)[:-1] for one in (self._weighed(target), self._weights)
        )
        if scored.has_score and self._prior_weight(codes, target, sums, counts, self._weights)[1]:
            column = scored
        if merge_rare and unordered and np.count_nonzero(self._n_units(slot, None) == 1) >= _FEWEST_RARE_ROWS:
            return column
        if not merge_rare and codes.max() < n_categories:
            return replace(
                column, unseen_code=None
            )  # With no missing value learned, it follows the most rows.
        # With no rare categories to stand for it, an unseen one is taken for the one nearest the average.
        distances = (sums / np.maximum(counts, 1e-30) - sums.sum() / (counts.sum() or 1)) ** 2
        return replace(column, unseen_code=int((distances + 1 / np.maximum(counts, 1e-30)).round(9).argmin()))

    def _with_score(self, column: ColumnEncoding, codes: np.ndarray) -> ColumnEncoding:
        column = replace(column, has_score=True)
        if sum(self.given.heads[:1]) > 2:
            column = replace(column, class_values=self._class_values(codes))
        # A rare class, or a heavy tail, leaves fewer rows that matter.
        kurtosis = np.average(np.square(np.square(self._target_of(column))), weights=self._weights)
        n_rows = self.given.n_rows if self._weights is None else self._weights.sum()
        n_rows = n_rows if self.given.groups is None else self.given.groups.max() + 1
        n_categories = self._n_categories(column.slot)
        return replace(
            column, cross_fitted=bool(n_categories * max(1, kurtosis / 3) > _MOST_CATEGORIES_A_ROW * n_rows)
        )

    def _fit(
        self, column: ColumnEncoding, fitted: np.ndarray | None
    ) -> tuple[Feature, Feature | None, np.ndarray | None]:
        """The code feature and, if the column has a score, that feature and its values."""
        codes, n_categories = self._codes[column.slot], self._n_categories(column.slot)
        code = self.given.schema.features[column.slot]
        if column.unseen_code is not None:
            rare = np.flatnonzero(self._n_units(column.slot, fitted) <= (column.unseen_code == n_categories))
            is_ordered = self.given.schema.columns[
                code.source
            ].ordered  # Then an absent category has its place.
            code = replace(
                code, unseen_code=column.unseen_code, rare=() if is_ordered else tuple(rare.tolist())
            )
        if not column.has_score:
            return code, None, None

        target, weights = self._target_of(column), self._weights
        if fitted is not None:
            weights = self._weighed(fitted.astype(np.float64))
            target = target - np.average(target, weights=weights)
        cells, n_folds = (codes * _N_FOLDS + self._folds, _N_FOLDS) if column.cross_fitted else (codes, 1)
        fold_sums, fold_counts = (
            np.bincount(cells, one, (n_categories + 1) * n_folds).reshape(-1, n_folds)
            for one in (target if weights is None else target * weights, weights)
        )
        fold_sums[-1] *= column.scores_missing
        sums, counts = fold_sums.sum(axis=1), fold_counts.sum(axis=1)
        prior = self._prior_weight(codes, target, sums[:-1], counts[:-1], weights)[0]
        scores = (sums / (counts + prior)).astype(np.float32)
        values = scores[codes]
        if column.cross_fitted:
            crossed = (sums[:, None] - fold_sums) / (np.maximum(counts[:, None] - fold_counts, 0) + prior)
            crossed = crossed.astype(np.float32).ravel()[cells]
            values = crossed if fitted is None else np.where(fitted, crossed, values)
        score = Feature(
            code.source, "score", f"{code.name}.score", scores=scores[:-1], missing_score=scores.item(-1)
        )  # type: ignore[arg-type]
        return code, score, values

    def _n_units(self, slot: int, fitted: np.ndarray | None) -> np.ndarray:
        """For each category: whether no row, one row (or group, or set of copies) or more has it, as 0, 1 or 2."""
        codes, units, size = self._codes[slot], self.given.units, self._n_categories(slot) + 1
        if fitted is not None:
            codes = np.where(fitted, codes, size - 1)
        counts = np.minimum(np.bincount(codes, minlength=size), 2)
        if units is not None:
            a_unit = np.zeros(size, units.dtype)
            a_unit[codes] = units
            counts = (counts > 0).astype(np.int64) + (np.bincount(codes, units != a_unit[codes], size) > 0)
        return counts[:-1]

    def _prior_weight(
        self,
        codes: np.ndarray,
        target: np.ndarray,
        sums: np.ndarray,
        counts: np.ndarray,
        weights: np.ndarray | None,
    ) -> tuple[float, bool]:
        """How many rows the table's mean is worth, by analysis of variance, and whether the categories differ."""
        present = codes < len(sums)
        n_rows, divisors = counts.sum(), np.where(counts > 0, counts, 1)
        if weights is None:
            n_means, squares = float(np.count_nonzero(counts)), (target * present) @ target
        else:
            n_means = (np.bincount(codes, weights**2, len(sums) + 1)[:-1] / divisors).sum()
            squares = (target * weights * present) @ target
        if not 1.001 < n_means < n_rows - 0.5:
            return 1.0, False
        explained = (sums**2 / divisors).sum()
        within = max((squares - explained) / (n_rows - n_means), 1e-6)
        between = (explained - sums.sum() ** 2 / n_rows) / (n_means - 1)
        by_chance = np.sqrt(2 / (n_means - 1) + 2 / (n_rows - n_means))
        variance_of_means = (between - within) * (n_means - 1) / (n_rows - (counts**2).sum() / n_rows)
        return within / max(variance_of_means, 1e-6), bool(between / within > 1 + _SIGNIFICANT * by_chance)

    def _class_values(self, codes: np.ndarray) -> np.ndarray:
        """A number for each class, along which the categories differ most (correspondence analysis)."""
        classes, n_classes = self.given.targets[:, 0], self.given.heads[0]
        category_sizes = np.bincount(codes, self._weights)
        class_sizes = np.maximum(np.bincount(classes, self._weights, n_classes), 1e-30)
        # Classes start in order of size, so that renaming them changes nothing.
        first_rows = np.zeros(n_classes, np.int64)
        first_rows[classes[::-1]] = np.arange(len(classes))[::-1]
        values = np.lexsort((first_rows, class_sizes)).argsort().astype(np.float64)
        for step in range(_POWER_STEPS + 1):
            if step:
                by_category = np.bincount(codes, self._weighed(values[classes])) / (category_sizes + 1)
                values = np.bincount(classes, self._weighed(by_category[codes]), n_classes) / class_sizes
            values -= np.average(values, weights=class_sizes)
            values /= np.sqrt(np.average(values**2, weights=class_sizes)) or 1
        return values

    def _target_of(self, column: ColumnEncoding) -> np.ndarray:
        return self._target if column.class_values is None else column.class_values[self.given.targets[:, 0]]

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        centred = values - np.average(values, weights=self._weights)
        centred /= np.abs(centred).max() or 1
        return centred / (np.sqrt(np.average(centred**2, weights=self._weights)) or 1)

    def _weighed(self, values: np.ndarray) -> np.ndarray:
        return values if self._weights is None else values * self._weights

    def _look_up(self, feature: Feature, slot: int) -> np.ndarray:
        n_categories = self._n_categories(slot)
        table = feature.by_code(n_categories)
        return np.append(table[:n_categories], table[GAP]).astype(np.float32)[self._codes[slot]]

    def _n_categories(self, slot: int) -> int:
        schema = self.given.schema
        return len(schema.columns[schema.features[slot].source].levels)


def _codes(column: np.ndarray, missing: int) -> np.ndarray:
    return np.where(column == column, column, missing).astype(np.intp)


def _counting_weights(training: Training) -> np.ndarray | None:
    """Weights that add up to the effective number of rows. A later copy of a row is no new evidence."""
    weights = training.tame_weights
    if training.copies is not None:
        weights = np.ones(training.n_rows) if weights is None else weights.copy()
        weights[training.copies[0]] *= 1e-9
    return None if weights is None else weights * (weights.sum() / (weights @ weights))


def with_unseen_codes(given: Training, n_threads: int) -> Training:
    """For an exact tree: every category keeps its code, and an unseen one gets that of the most typical."""
    encoder = CategoryEncoder(given, n_threads).choose(merge_rare=False, score=False)
    return encoder.training(encoder.fit())


def with_columns(features: np.ndarray, values: dict[int, np.ndarray]) -> np.ndarray:
    """A matrix with some columns replaced or added."""
    if not values:
        return features
    n_rows, n_features = features.shape
    changed = np.empty((n_rows, max(n_features, max(values) + 1)), features.dtype, order="F")
    changed[:, :n_features] = features
    for slot, column in values.items():
        changed[:, slot] = column
    return changed


def apply_encoding(
    schema: Schema, features: Any, tables: dict[int, np.ndarray] | None = None, folds: Any = ...
) -> Any:
    """Encodes new rows, given with a code for every category, as `schema` does.

    Other `tables` can have a row for each fold, and `folds` then gives each row's.
    """
    tables, values = schema.lookup_tables() if tables is None else tables, {}
    code_slots = {
        one.source: slot
        for slot, one in enumerate(schema.features if tables else ())
        if one.operation == "code"
    }
    for slot, table in tables.items():
        values[slot] = table[folds, _codes(features[:, code_slots[schema.features[slot].source]], GAP)]
    return with_columns(features, values)
