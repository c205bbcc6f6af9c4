"""The result of `evaluate` and `cross_validate`: predictions, and the scores computed from them."""

import numbers
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from weald.errors import InputError, suggestion
from weald.runtime.results import PlottableResult
from weald.validation import scores
from weald.validation.scores import Scores

RowKind = Literal["train", "partly train", "out-of-bag", "held-out", "unchecked"]

_MOST_CLASSES_SHOWN = 10


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(PlottableResult):
    """Scores on one set of rows. `evaluation["rmse"]` is a score; `table` adds intervals and baselines.

    For a classifier, `actual` and `predicted` are positions in `classes`. `plot()` draws the confusion matrix
    or, for regression, the predictions beside their residuals.
    """

    rows: RowKind
    """Whether these are training, out-of-bag or held-out rows."""
    actual: np.ndarray
    predicted: np.ndarray
    guess: np.ndarray
    """The baseline's prediction: the mean or the classes' shares. Cross-validation has one for each fold."""
    classes: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    positive: int | None = None
    """The position of the class that precision, recall and the curves are of; None averages over all."""
    threshold: float | None = None
    transform: str | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    folds: np.ndarray | None = None
    """After `cross_validate`, the fold that held each row out."""
    confidence: float = 0.95
    by_trees: pd.DataFrame | None = None
    """The scores after each number of trees, if they were asked for."""
    remarks: tuple[str, ...] = ()
    median: np.ndarray | None = None
    """The baseline of `mae`, in place of `guess`."""
    log_mean: np.ndarray | None = None
    """The baseline of `rmsle`: the mean of the logs, in the target's own units."""

    def __post_init__(self) -> None:
        if not (isinstance(self.confidence, numbers.Real) and 0 < self.confidence < 1):
            raise InputError(f"`confidence` must lie between 0 and 1, as 0.95 does, not {self.confidence!r}.")

    def __getitem__(self, metric: str) -> float:
        if metric not in self.scores:
            raise KeyError(f"There is no score {metric!r}. {suggestion(metric, self.scores)}")
        return self.scores[metric]

    @property
    def scores(self) -> dict[str, float]:
        return {name: figures[0] for name, figures in self._figures.items()}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each metric: its label, score and interval, and the score of the best constant."""
        table = pd.DataFrame.from_dict(self._figures, "index", columns=["score", "low", "high"])
        table.insert(0, "rows", self.rows)
        baselines = {name: found.value for name, found in self._baseline(self.guess)._estimates()}
        for guess, names in ((self.median, ["mae"]), (self.log_mean, ["rmsle", "r2_log"])):
            if guess is not None:
                baselines |= {
                    name: found.value for name, found in self._baseline(guess)._estimates() if name in names
                }
        table["baseline"] = pd.Series(baselines)
        return table.rename_axis("metric")

    @property
    def confusion(self) -> pd.DataFrame | None:
        """The confusion matrix of counts or weights. Rows are actual classes, and columns predicted ones."""
        if self.classes is None:
            return None
        n_classes = len(self.classes)
        counts = np.bincount(self.actual * n_classes + self.predicted, self.weights, n_classes**2)
        sides = (pd.Index(self.classes, name=name) for name in ("actual", "predicted"))
        return pd.DataFrame(counts.reshape(n_classes, n_classes), *sides)

    @cached_property
    def by_fold(self) -> pd.DataFrame | None:
        """After `cross_validate`, each fold's own scores."""
        if self.folds is None:
            return None
        parts = {fold + 1: self.only(self.folds == fold) for fold in np.unique(self.folds)}
        rows = {fold: {"rows": len(part.actual)} | part.scores for fold, part in parts.items()}
        return pd.DataFrame.from_dict(rows, "index").rename_axis("fold")

    def at(self, threshold: float | None = None, positive: Any = None) -> Self:
        """The same rows, scored with another threshold or another positive class.

        Parameters
        ----------
        threshold : float, optional
            The probability from which `positive` is predicted.
        positive : class, optional
            The class for precision, recall and the areas under curves.
        """
        if threshold is None and positive is None:
            return self
        if self.classes is None:
            raise InputError("`threshold` and `positive` are for classifiers, and this model is a regressor.")
        labels = self.classes.tolist()
        if positive is not None and positive not in labels:
            raise InputError(f"`positive` is {positive!r}, which is no class. {suggestion(positive, labels)}")
        at = self.positive if positive is None else labels.index(positive)
        if threshold is None:
            return replace(self, positive=at)
        if not (isinstance(threshold, numbers.Real) and 0 <= threshold <= 1):
            raise InputError(f"`threshold` must be a probability from 0 to 1, not {threshold!r}.")
        if self.probabilities is None:
            raise InputError("A `threshold` needs probabilities, and this model has no predict_proba.")
        if at is None:
            raise InputError(
                f"There are {len(labels)} classes, so say with `positive` which has the threshold."
            )
        predicted = _decide(self.probabilities, at, threshold)
        return replace(self, positive=at, threshold=threshold, predicted=predicted)

    def _estimates(self) -> Scores:
        weights = np.ones(len(self.actual)) if self.weights is None else self.weights
        if self.classes is None:
            yield from scores.of_regression(self.actual, self.predicted, weights, self.transform)
            return
        yield from scores.of_decisions(self.actual, self.predicted, weights, self.positive)
        if self.probabilities is not None:
            yield from scores.of_probabilities(self.actual, self.probabilities, weights)
            yield from scores.of_ranking(self.actual, self.probabilities, weights, self.positive)

    @cached_property
    def _figures(self) -> dict[str, tuple[float, ...]]:
        groups = None if self.groups is None else pd.factorize(self.groups)[0]
        return {
            name: (found.value, *scores.interval(found, groups, self.confidence))
            for name, found in self._estimates()
        }

    def _baseline(self, guess: np.ndarray) -> Self:
        by_row = (
            np.broadcast_to(guess, (len(self.actual), *guess.shape))
            if self.folds is None
            else guess[self.folds]
        )
        if self.classes is None:
            return replace(self, predicted=by_row)
        return replace(
            self,
            predicted=by_row.argmax(axis=-1),
            probabilities=None if self.probabilities is None else by_row,
        )

    def only(self, kept: np.ndarray) -> Self:
        """The evaluation of some of the rows.

        Parameters
        ----------
        kept : array
            A boolean mask, or the positions of the rows.
        """
        by_row = ("actual", "predicted", "probabilities", "weights", "groups", "folds")
        arrays = {name: getattr(self, name) for name in by_row}
        return replace(self, **{name: array[kept] for name, array in arrays.items() if array is not None})

    def title(self) -> str:
        folds = "" if self.folds is None else f", from {self.folds.max() + 1} folds"
        return f"Scores on {len(self.actual):,} {self.rows} rows{folds}"

    def notes(self) -> list[str]:
        whole = "" if self.groups is None else ", counting each group as one"
        notes = [
            f"low to high is a {100 * self.confidence:g}% interval{whole}. "
            "The baseline is the best constant for each score."
        ]
        if self.classes is not None:
            notes += self._notes_on_classes(self.classes.tolist())
        elif self.transform and "rmsle" not in self.scores:
            notes.append(f"There is no rmsle, since {self.transform} cannot take some of the values.")
        return [*notes, *self.remarks]

    def _notes_on_classes(self, labels: list[Any]) -> list[str]:
        if self.positive is None:
            notes = ["Precision, recall and the areas are means over the classes."]
        else:
            rule = "" if self.threshold is None else f", predicted from a probability of {self.threshold:g}"
            notes = [f"Precision, recall and the areas are those of {labels[self.positive]!r}{rule}."]
        if len(labels) <= _MOST_CLASSES_SHOWN and (confusion := self.confusion) is not None:
            for label, counts in zip(labels, confusion.to_numpy(), strict=True):
                taken = (
                    f"{count:,.10g} as {other!r}"
                    for other, count in zip(labels, counts, strict=True)
                    if count
                )
                notes += [f"Actual {label!r}, predicted: {', '.join(taken)}"] if counts.any() else []
        return notes


def _decide(probabilities: np.ndarray, positive: int, threshold: float) -> np.ndarray:
    adjusted = probabilities.copy()
    adjusted[:, positive] = np.where(probabilities[:, positive] >= threshold, np.inf, -np.inf)
    return adjusted.argmax(axis=1)
