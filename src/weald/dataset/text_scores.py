"""The steps for a column of names, titles or free text.

A *text score* is the prediction of a ridge regression on the TF-IDF of a text's n-grams. It is cross-fitted: a training
row gets the score of a model that was fitted without the row's fold. All the work is done once for each distinct text.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from weald.dataset.dataset import Dataset, indicators
from weald.dataset.encoder import Learned, Step, StepTarget
from weald.dataset.sampling import first_rows, sample_rows
from weald.dataset.target_encoding import CategoryStep
from weald.runtime.simd import LANES
from weald.table.column import Column
from weald.table.features import CategoryCode
from weald.table.schema import Schema
from weald.table.text_features import FirstNumber, NormalisedTextFunction, TextLength, TextScore
from weald.text.ngrams import CHARACTERS, WHOLE, WORDS, Texts
from weald.text.ridge import TfIdf, inverse_frequencies, solve

_FULL_FIT = LANES - 1  # The lane that learns from all the rows. Each other lane leaves out a fold.
_PENALTIES = np.array([0.1, 0.3, 1, 3], np.float32)
_TRIAL_FOLDS, _TRIAL_TEXTS, _TRIAL_BYTES, _TRIAL_EPOCHS = 4, 8192, 2**20, 4
_SIGNIFICANT = 4.0  # Standard errors. Each pair of texts counts twice, so this is about 3 in truth.
_FEW_ROWS, _LEAST_RARE_SHARE = 5, 0.01  # Words add nothing where every category has many rows.
_LEAST_REPEATED_SHARE = (
    0.1  # Of the rows, for the categories of a mostly distinct column to be worth storing.
)
_SENTENCE_BYTES, _MOST_STORED_BYTES = 40, 2**21
_MOST_BYTES_FOR_CHARACTERS = 2**24  # Runs of characters cost five times as much as words.
_MOST_OUTPUTS, _TRIAL_OUTPUTS, _MOST_OTHER_FEATURES = 24, 4, 64
_FEWEST_BUCKETS, _MOST_BUCKETS, _MOST_WEIGHTS = 2**10, 2**19, 2**21
_FEWEST_EPOCHS, _MOST_EPOCHS, _VISITS = 4, 10, 10**7  # Visits of n-grams, past which epochs are fewer.
_SUFFIXES = {CHARACTERS: "characters", WHOLE: "repeats"}


class Trial(NamedTuple):
    helps: bool
    penalty: float


def try_words(target: StepTarget, slot: int) -> Trial:
    """Whether words predict the target of texts that they were not fitted on, by cross-validation on a sample."""
    column, codes = target.column(slot), target.codes(slot)
    counts = np.bincount(codes, target.weights, column.n_codes + 1)[:-1]
    if not column.use_words and counts[counts <= _FEW_ROWS].sum() < _LEAST_RARE_SHARE * counts.sum():
        return Trial(False, 1.0)
    if not len(chosen := np.flatnonzero(counts)):
        return Trial(False, 1.0)
    n_texts = min(_TRIAL_TEXTS, max(1000, int(_TRIAL_BYTES / max(column.mean_bytes, 1))))
    chosen = chosen[sample_rows(len(chosen), n_texts)]
    texts = Texts.of(column.category_array.take(chosen))
    ngrams = texts.ngrams(WORDS | CHARACTERS, min(2**16, _count_buckets(texts.n_bytes, 1)))
    vectors = TfIdf.of(ngrams, inverse_frequencies(ngrams))

    # A text is in the fold of its first row, so that a group's texts stay together.
    rows = first_rows(codes, column.n_codes + 1)[chosen]
    trains = (target.draw_folds(_TRIAL_FOLDS)[rows, None] != np.arange(LANES) % _TRIAL_FOLDS).astype(
        np.float32
    )
    contrasts = _contrasts(target.dataset)[0][:_TRIAL_OUTPUTS]
    actual, predicted = (
        np.empty((len(contrasts), len(rows))),
        np.empty((len(_PENALTIES), len(contrasts), len(rows))),
    )
    for at, contrast in enumerate(contrasts):
        values = target.weighted(_standardised(target, contrast))
        means = np.bincount(codes, values, column.n_codes + 1)[chosen] / counts[chosen]
        actual[at] = means - means.mean()
        sums = trains * actual[at, :, None]
        _, scores = solve(vectors, trains, sums, _PENALTIES.repeat(_TRIAL_FOLDS), _TRIAL_EPOCHS)
        predicted[:, at] = (scores - scores.mean(axis=0))[trains == 0].reshape(len(rows), -1).T
    best = np.square(predicted - actual).sum(axis=(1, 2)).argmin()
    helps = _agree(actual, predicted[best])
    if helps and 2 * column.n_codes > counts.sum():  # A text's first row then stands for all its rows.
        helps = _agree(
            *np.split(_beyond_other_columns(target, rows, np.vstack([actual, predicted[best]])), 2)
        )
    return Trial(helps, float(_PENALTIES[best]))


def _agree(actual: np.ndarray, predicted: np.ndarray) -> bool:
    products = (actual * predicted).sum(axis=0)
    return bool(products.sum() > _SIGNIFICANT * np.sqrt(np.square(products).sum()))


def _beyond_other_columns(target: StepTarget, rows: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Each series, less the additive effects of the plain columns. "Mrs" in a name only repeats a column of sexes."""
    dataset, n_bins = target.dataset, int(np.clip(len(rows) // 100, 2, 16))
    plain = [slot for slot in range(dataset.n_features) if not target.column(slot).has_many_texts]
    for slot in plain[:_MOST_OTHER_FEATURES]:
        values = dataset.features[rows, slot]
        edges = np.unique(values)
        edges = edges if len(edges) <= 2 * n_bins else np.sort(values)[:: -(-len(rows) // n_bins)]
        bins = edges.searchsorted(values)
        for one in series:
            one -= (np.bincount(bins, one) / np.maximum(np.bincount(bins), 1))[bins]
    return series


def text_steps(target: StepTarget, category: CategoryStep, trial: Trial | None) -> list[Step]:
    """All the steps of a categorical column. Without a `trial` it stays as categories."""
    slot, column = category.slot, target.column(category.slot)
    if trial is None:
        return [category]
    uses_words, n_bytes = bool(column.use_words or trial.helps), column.mean_bytes * column.n_codes
    counts = np.bincount(target.codes(slot), minlength=column.n_codes + 1)[:-1]
    repeats_help = category.has_score and counts[counts > 1].sum() > _LEAST_REPEATED_SHARE * counts.sum()
    is_long, is_distinct = column.mean_bytes >= _SENTENCE_BYTES, 2 * column.n_codes > counts.sum()
    is_free = (is_distinct and (is_long or (uses_words and not repeats_help))) or (
        n_bytes > _MOST_STORED_BYTES and (is_long or uses_words)
    )
    if not (uses_words or is_free):
        return [category]

    contrasts, outputs = _contrasts(target.dataset)
    kinds = [WHOLE] if is_free and repeats_help else []
    if uses_words and n_bytes > _MOST_BYTES_FOR_CHARACTERS:
        kinds += [WORDS]
    elif uses_words:
        kinds += [WORDS, CHARACTERS] if len(outputs) == 1 else [WORDS | CHARACTERS]
    n_buckets = _count_buckets(n_bytes, len(kinds) * len(outputs))
    steps: list[Step] = [] if is_free else [category]
    for kind in kinds:
        target.tf_idf(slot, kind, n_buckets)  # Now, so that threads do not each make it.
        steps += [
            TextScoreStep(slot, kind, n_buckets, trial.penalty, contrast, output, number * (len(outputs) > 1))
            for number, (contrast, output) in enumerate(zip(contrasts, outputs, strict=True), 1)
        ]
    has_number = uses_words and np.isfinite(target.texts(slot).first_numbers).mean() >= _LEAST_RARE_SHARE
    return [*steps, TextColumnStep(slot, is_free, bool(kinds), bool(has_number))]


def text_steps_like(schema: Schema, target: StepTarget, slot: int) -> list[Step]:
    """The steps behind a fitted schema's column."""
    source = schema.features[slot].source
    column, own = schema.columns[source], [schema.features[at] for at in schema.slots[source]]
    steps: list[Step] = [] if column.free_text else [CategoryStep.like(schema, target, slot)]
    contrasts, scores = _contrasts(target.dataset)[0], [one for one in own if isinstance(one, TextScore)]
    for at, score in enumerate(scores):
        contrast = contrasts[at % len(contrasts)]
        steps.append(TextScoreStep(slot, score.kinds, len(score.weights), score.penalty, contrast, 0, 0))
    if scores or column.free_text:
        has_number = any(isinstance(one, FirstNumber) for one in own)
        steps.append(TextColumnStep(slot, column.free_text, bool(scores), has_number))
    return steps


@dataclass(frozen=True, eq=False)
class TextColumnStep:
    """Marks the column, drops the categories of free text, and adds the features that need no target."""

    slot: int
    is_free: bool
    uses_words: bool
    has_number: bool
    cross_fitted = False

    def fit(self, target: StepTarget, fitted: np.ndarray | None) -> list[Learned]:
        code, codes = target.dataset.schema.features[self.slot], target.codes(self.slot)
        column: Column = replace(target.column(self.slot), use_words=self.uses_words)

        def by_row(feature: NormalisedTextFunction) -> np.ndarray:
            return np.append(feature.of_texts(target.texts(self.slot)), np.nan).astype(np.float32)[codes]

        learned = [Learned(None, None, None, column)]
        if self.is_free:
            column = replace(column, categories=(), free_text=True)
            if self.uses_words:
                length = TextLength(code.source, f"{code.name}.length")
                learned = [Learned(self.slot, length, by_row(length), column)]
            else:  # All that is left is whether the text is missing.
                present = np.where(codes < target.n_categories(self.slot), 0, np.nan).astype(np.float32)
                flag = CategoryCode(code.source, code.name, unseen_code=0)
                learned = [Learned(self.slot, flag, present, column)]
        if self.has_number:
            number = FirstNumber(code.source, f"{code.name}.number")
            learned.append(Learned(None, number, by_row(number)))
        return learned


@dataclass(frozen=True, eq=False)
class TextScoreStep:
    slot: int  # Of the column's codes.
    kinds: int
    n_buckets: int
    penalty: float
    contrast: np.ndarray  # The weight of each class or target in the number that is predicted.
    output: int  # As in `TextScore`.
    number: int  # For its name, if the column has several.
    cross_fitted = True

    def fit(self, target: StepTarget, fitted: np.ndarray | None) -> list[Learned]:
        codes, n_texts = target.codes(self.slot), target.n_categories(self.slot)
        vectors, folds = target.tf_idf(self.slot, self.kinds, self.n_buckets), target.draw_folds(_FULL_FIT)
        weights = target.weighted(np.ones(len(codes)) if fitted is None else fitted.astype(np.float64))
        values = _standardised(target, self.contrast)
        values = values - np.average(values, weights=weights)

        def by_lane(amounts: np.ndarray) -> np.ndarray:
            sums = np.bincount(codes * LANES + folds, amounts, (n_texts + 1) * LANES).reshape(-1, LANES)[:-1]
            return np.subtract(sums.sum(axis=1, keepdims=True), sums, out=sums).astype(np.float32)

        counts = by_lane(weights)
        n_epochs = int(np.clip(_VISITS // (len(vectors.buckets) + 1), _FEWEST_EPOCHS, _MOST_EPOCHS))
        penalties = np.full(LANES, self.penalty, np.float32)
        by_bucket, scores = solve(vectors, counts, by_lane(values * weights), penalties, n_epochs)
        # A fold's own offset would tell the trees the mean target of the other folds, and so of its own.
        shares = counts[:, _FULL_FIT].astype(np.float64)
        offsets = np.einsum("t,tl->l", shares, scores) / (shares.sum() or 1)
        scores -= (offsets - offsets[_FULL_FIT]).astype(np.float32)
        lanes = folds if fitted is None else np.where(fitted, folds, _FULL_FIT)
        by_row = np.where(codes < n_texts, scores[np.minimum(codes, n_texts - 1), lanes], np.float32("nan"))

        code = target.dataset.schema.features[self.slot]
        name = f"{code.name}.{_SUFFIXES.get(self.kinds, 'words')}{self.number or ''}"
        stored = by_bucket[:, _FULL_FIT].clip(-6e4, 6e4).astype(np.float16)
        feature = TextScore(code.source, name, self.kinds, vectors.idf, stored, self.penalty, self.output)
        return [Learned(None, feature, by_row)]


def _count_buckets(n_bytes: float, n_scores: int) -> int:
    """A power of two, enough to make collisions rare unless the model would be too large."""
    most = min(_MOST_BUCKETS, _MOST_WEIGHTS // max(n_scores, 1))
    return 1 << int(np.log2(np.clip(2 * n_bytes, _FEWEST_BUCKETS, most)))


def _contrasts(dataset: Dataset) -> tuple[np.ndarray, list[int]]:
    """What each score predicts, as weights on the classes or targets, and which of those it is (-1 for a mix)."""
    n_classes = dataset.classes_per_target
    width = sum(n_classes) or dataset.targets.shape[1]
    order = np.arange(width)
    if len(n_classes) == 1:  # By size and then by first row, so that renaming the classes changes nothing.
        classes = dataset.targets[:, 0]
        order = np.lexsort((first_rows(classes, width), -np.bincount(classes, minlength=width)))
        order = order[1:] if width == 2 else order
    if len(order) > _MOST_OUTPUTS:
        mixes = np.empty((_MOST_OUTPUTS, width))
        mixes[:, order] = np.random.RandomState(0).choice([-1.0, 1.0], mixes.shape)
        return mixes, [-1] * _MOST_OUTPUTS
    return np.eye(width)[order], order.tolist()


def _standardised(target: StepTarget, contrast: np.ndarray) -> np.ndarray:
    dataset = target.dataset
    if len(dataset.classes_per_target) == 1:
        return target.standardise(contrast[dataset.targets[:, 0]])
    return target.standardise(
        np.einsum("ro,o->r", indicators(dataset.capped_targets, dataset.classes_per_target), contrast)
    )
