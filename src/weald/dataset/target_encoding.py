"""The step for a categorical column: rare categories merged, and target encoding.

A category's target encoding, its *score*, is its mean target shrunk toward the table's, so that one threshold can
part any set of categories from the rest. Where categories are small the scores are cross-fitted: a training row gets
the score that its category has without the row's own fold.
"""

from dataclasses import dataclass, replace

import numpy as np

from weald.dataset.encoder import N_CROSS_FITTING_FOLDS, Learned, StepTarget
from weald.dataset.sampling import first_rows
from weald.table.categories import MISSING
from weald.table.features import CategoryCode, TargetEncoding
from weald.table.schema import Schema

_FEWEST_CATEGORIES = 4  # Any set of fewer is one or two thresholds on their codes.
_SIGNIFICANT = 3.0  # Standard errors by which the categories must differ more than chance makes them.
_FEWEST_RARE_CATEGORIES = 5  # Fewer say too little of what a new category will be like.
# Up to here a row's own target is so small a part of its score that the score needs no cross-fitting.
_MOST_CATEGORIES_A_ROW = 0.002
_POWER_ITERATIONS = 6


def categorical_slots(schema: Schema) -> list[int]:
    features = enumerate(() if schema.is_identity else schema.features)
    return [
        slot for slot, one in features if one.operation == "code" and schema.columns[one.source].categories
    ]


@dataclass(frozen=True, eq=False)
class CategoryStep:
    slot: int  # Of the column's codes.
    unseen_code: int | None  # The number of categories, if the rare ones are merged under that code.
    has_score: bool = False
    cross_fitted: bool = False
    class_values: np.ndarray | None = None  # With over two classes, the number that each one counts as.
    scores_missing: bool = True

    @classmethod
    def choose(cls, target: StepTarget, slot: int, *, merge_rare: bool, may_score: bool) -> "CategoryStep":
        """An unordered column gets a score if its categories say something about the target."""
        codes, n_categories = target.codes(slot), target.n_categories(slot)
        step = scored = cls(slot, n_categories)
        unordered = not step._is_ordered(target)
        if may_score and unordered and n_categories >= _FEWEST_CATEGORIES:
            scored = step._with_score(target)
        values = scored._values(target)
        sums = np.bincount(codes, target.weighted(values), n_categories + 1)[:-1]
        counts = np.bincount(codes, target.weights, n_categories + 1)[:-1]
        if scored.has_score and _prior_weight(codes, values, sums, counts, target.weights)[1]:
            step = scored
        if (
            merge_rare
            and unordered
            and np.count_nonzero(step._n_units(target, None) == 1) >= _FEWEST_RARE_CATEGORIES
        ):
            return step
        if not merge_rare and codes.max() < n_categories:
            return replace(step, unseen_code=None)  # With no missing value learned, it follows the most rows.
        # With no rare categories to stand for it, an unseen one is taken for the one nearest the average.
        sizes = np.maximum(counts, 1e-30)
        distances = (sums / sizes - sums.sum() / (counts.sum() or 1)) ** 2 + 1 / sizes
        return replace(step, unseen_code=int(distances.round(9).argmin()))

    @classmethod
    def like(cls, schema: Schema, target: StepTarget, slot: int) -> "CategoryStep":
        """The choices behind a fitted schema. Format 1 gave missing values no score, and always cross-fitted."""
        code = schema.features[slot]
        assert isinstance(code, CategoryCode)
        step = cls(slot, code.unseen_code)
        for score in (schema.features[at] for at in schema.slots[code.source]):
            if isinstance(score, TargetEncoding):
                step = step._with_score(target)
                if score.missing_encoding is None:
                    step = replace(step, scores_missing=False, cross_fitted=True)
        return step

    def fit(self, target: StepTarget, fitted: np.ndarray | None) -> list[Learned]:
        codes = self._fit_codes(target, fitted)
        return [codes, self._fit_scores(target, fitted)] if self.has_score else [codes]

    def _fit_codes(self, target: StepTarget, fitted: np.ndarray | None) -> Learned:
        feature, n_categories = target.dataset.schema.features[self.slot], target.n_categories(self.slot)
        assert isinstance(feature, CategoryCode)
        if self.unseen_code is None:
            return Learned(self.slot, feature, None)
        feature = replace(feature, unseen_code=self.unseen_code)
        rare = np.flatnonzero(self._n_units(target, fitted) <= (self.unseen_code == n_categories))
        if not len(rare) or self._is_ordered(
            target
        ):  # An ordered category has its place even if no row has it.
            return Learned(self.slot, feature, None)
        feature = replace(feature, rare=tuple(rare.tolist()))
        table = feature.by_code(n_categories)
        table = np.append(table[:n_categories], table[MISSING]).astype(np.float32)
        return Learned(self.slot, feature, table[target.codes(self.slot)])

    def _fit_scores(self, target: StepTarget, fitted: np.ndarray | None) -> Learned:
        codes, values, weights = target.codes(self.slot), self._values(target), target.weights
        if fitted is not None:
            weights = target.weighted(fitted.astype(np.float64))
            values = values - np.average(values, weights=weights)
        n_folds = N_CROSS_FITTING_FOLDS if self.cross_fitted else 1
        cells = codes * n_folds + target.folds if self.cross_fitted else codes
        size = (target.n_categories(self.slot) + 1) * n_folds
        fold_sums = np.bincount(cells, values if weights is None else values * weights, size).reshape(
            -1, n_folds
        )
        fold_counts = np.bincount(cells, weights, size).reshape(-1, n_folds)
        fold_sums[-1] *= self.scores_missing
        sums, counts = fold_sums.sum(axis=1), fold_counts.sum(axis=1)

        prior = _prior_weight(codes, values, sums[:-1], counts[:-1], weights)[0]
        scores = (sums / (counts + prior)).astype(np.float32)
        by_row = scores[codes]
        if self.cross_fitted:
            without_fold = (sums[:, None] - fold_sums) / (
                np.maximum(counts[:, None] - fold_counts, 0) + prior
            )
            without_fold = without_fold.astype(np.float32).ravel()[cells]
            by_row = without_fold if fitted is None else np.where(fitted, without_fold, by_row)
        code = target.dataset.schema.features[self.slot]
        feature = TargetEncoding(
            code.source, f"{code.name}.score", tuple(scores[:-1].tolist()), missing_encoding=scores.item(-1)
        )
        return Learned(None, feature, by_row)

    def _with_score(self, target: StepTarget) -> "CategoryStep":
        dataset, step = target.dataset, replace(self, has_score=True)
        if sum(dataset.classes_per_target[:1]) > 2:
            step = replace(step, class_values=_class_values(target, target.codes(self.slot)))
        n_rows = dataset.n_rows if target.weights is None else target.weights.sum()
        n_rows = n_rows if dataset.groups is None else dataset.groups.max() + 1
        # A rare class, or a heavy tail, leaves fewer rows that matter. A normal distribution's kurtosis is 3.
        kurtosis = np.average(np.square(np.square(step._values(target))), weights=target.weights)
        n_categories = target.n_categories(self.slot) * max(1, kurtosis / 3)
        return replace(step, cross_fitted=bool(n_categories > _MOST_CATEGORIES_A_ROW * n_rows))

    def _values(self, target: StepTarget) -> np.ndarray:
        """The number that each row adds to its category's mean."""
        return (
            target.standardised
            if self.class_values is None
            else self.class_values[target.dataset.targets[:, 0]]
        )

    def _is_ordered(self, target: StepTarget) -> bool:
        schema = target.dataset.schema
        return schema.columns[schema.features[self.slot].source].ordered

    def _n_units(self, target: StepTarget, fitted: np.ndarray | None) -> np.ndarray:
        """For each category: whether no row, one row (or group, or set of copies) or more has it, as 0, 1 or 2."""
        codes, units, size = target.codes(self.slot), target.dataset.units, target.n_categories(self.slot) + 1
        if fitted is not None:
            codes = np.where(fitted, codes, size - 1)
        counts = np.minimum(np.bincount(codes, minlength=size), 2)
        if units is not None:
            any_unit = np.zeros(size, units.dtype)
            any_unit[codes] = units
            counts = (counts > 0).astype(np.int64) + (np.bincount(codes, units != any_unit[codes], size) > 0)
        return counts[:-1]


def _prior_weight(
    codes: np.ndarray, values: np.ndarray, sums: np.ndarray, counts: np.ndarray, weights: np.ndarray | None
) -> tuple[float, bool]:
    """How many rows the table's mean is worth, by analysis of variance, and whether the categories differ."""
    present = codes < len(sums)
    n_rows, divisors = counts.sum(), np.where(counts > 0, counts, 1)
    if weights is None:
        n_means, squares = float(np.count_nonzero(counts)), (values * present) @ values
    else:
        n_means = (np.bincount(codes, weights**2, len(sums) + 1)[:-1] / divisors).sum()
        squares = (values * weights * present) @ values
    if not 1.001 < n_means < n_rows - 0.5:
        return 1.0, False
    explained = (sums**2 / divisors).sum()
    within = max((squares - explained) / (n_rows - n_means), 1e-6)
    between = (explained - sums.sum() ** 2 / n_rows) / (n_means - 1)
    by_chance = np.sqrt(2 / (n_means - 1) + 2 / (n_rows - n_means))
    variance_of_means = (between - within) * (n_means - 1) / (n_rows - (counts**2).sum() / n_rows)
    return within / max(variance_of_means, 1e-6), bool(between / within > 1 + _SIGNIFICANT * by_chance)


def _class_values(target: StepTarget, codes: np.ndarray) -> np.ndarray:
    """A number for each class, along which the categories differ most (correspondence analysis)."""
    classes, n_classes = target.dataset.targets[:, 0], target.dataset.classes_per_target[0]
    category_sizes = np.bincount(codes, target.weights)
    class_sizes = np.maximum(np.bincount(classes, target.weights, n_classes), 1e-30)
    # Classes start in order of size and then of first row, so that renaming them changes nothing.
    values = np.lexsort((first_rows(classes, n_classes), class_sizes)).argsort().astype(np.float64)
    for iteration in range(_POWER_ITERATIONS + 1):
        if iteration:
            by_category = np.bincount(codes, target.weighted(values[classes])) / (category_sizes + 1)
            values = np.bincount(classes, target.weighted(by_category[codes]), n_classes) / class_sizes
        values -= np.average(values, weights=class_sizes)
        values /= np.sqrt(np.average(values**2, weights=class_sizes)) or 1
    return values
