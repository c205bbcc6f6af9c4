"""Scores with intervals.

Each score comes with every row's influence: how far the score would move, to first order, with that row
counted once more. Summed within groups and squared, the influences give the score's variance (the delta
method). So an interval costs one more pass over the rows, needs no resampling, and honours groups.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit


class Estimate(NamedTuple):
    value: float
    influence: np.ndarray
    scale: Literal["share", "size", "explained"] = "share"
    """A "share" is in [0, 1], as accuracy is. A "size" is positive, as RMSE is. "explained" is like R²."""
    n_rows: float = np.inf
    """The number of rows in a share's denominator. It sets the interval when the variance is zero."""


Scores = Iterator[tuple[str, Estimate]]
LOGS: dict[str | None, Callable[[np.ndarray], np.ndarray]] = {"log": np.log, "log1p": np.log1p}


def of_regression(
    actual: np.ndarray, predicted: np.ndarray, weights: np.ndarray, transform: str | None
) -> Scores:
    yield from _of_squares(actual, predicted, weights, "rmse", "r2")
    yield "mae", _ratio(weights * np.abs(predicted - actual), weights)._replace(scale="size")
    if transform in LOGS:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = LOGS[transform](actual), LOGS[transform](predicted)
        if np.isfinite(logs).all():
            yield from _of_squares(*logs, weights, "rmsle", "r2_log")


def of_decisions(
    actual: np.ndarray, decided: np.ndarray, weights: np.ndarray, positive: int | None
) -> Scores:
    """Precision and recall are those of the `positive` class or, without one, means over the classes."""
    hits = weights * (actual == decided)
    yield "accuracy", _ratio(hits, weights)
    balanced = _mean_by_class(hits, weights, actual, np.bincount(actual, weights) > 0)
    yield "balanced_accuracy", balanced
    if positive is None:
        yield "precision", _mean_by_class(hits, weights, decided, np.bincount(actual, weights) > 0)
        yield "recall", balanced
    else:
        yield "precision", _ratio(hits * (decided == positive), weights * (decided == positive))
        yield "recall", _ratio(hits * (actual == positive), weights * (actual == positive))


def of_probabilities(actual: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> Scores:
    """As in scikit-learn, the Brier score is summed over the classes, and halved if there are two."""
    given = probabilities[np.arange(len(actual)), actual]
    losses = -np.log(np.maximum(given, np.finfo(np.float64).eps))
    yield "log_loss", _ratio(weights * losses, weights)._replace(scale="size")
    squares = np.maximum(0, np.einsum("ij,ij->i", probabilities, probabilities) - 2 * given + 1)
    halving = 2 if probabilities.shape[1] == 2 else 1
    yield "brier", _ratio(weights * squares / halving, weights)._replace(scale="size")


def of_ranking(
    actual: np.ndarray, probabilities: np.ndarray, weights: np.ndarray, positive: int | None
) -> Scores:
    """The areas under the curves of the `positive` class, or their means, each class against the rest."""
    present = np.flatnonzero(np.bincount(actual, weights))
    judged = [at for at in present if positive in (None, at)] if len(present) > 1 else []
    totals = [Estimate(0.0, np.zeros(len(actual)), n_rows=0) for _ in range(2)]
    for at in judged:
        totals = [
            Estimate(
                total.value + area.value / len(judged),
                total.influence + area.influence / len(judged),
                n_rows=total.n_rows + area.n_rows,
            )
            for total, area in zip(totals, _areas(actual == at, probabilities[:, at], weights), strict=True)
        ]
    for name, total in zip(("roc_auc", "pr_auc"), totals, strict=True):
        yield name, total if judged else total._replace(value=np.nan)


def interval(estimate: Estimate, groups: np.ndarray | None, confidence: float) -> tuple[float, float]:
    """`groups` are codes from 0 with none unused."""
    value = estimate.value
    moves = estimate.influence if groups is None else np.bincount(groups, estimate.influence)
    n_units = len(moves)
    if n_units < 2 or np.isnan(value):
        return np.nan, np.nan
    variance = float(np.einsum("i,i", moves, moves)) * n_units / (n_units - 1)
    reach = float(stdtrit(n_units - 1, (1 + confidence) / 2))
    if estimate.scale == "share":
        # Wilson's interval, for as many independent rows as would give this variance.
        spread = max(0.0, value * (1 - value))
        n_rows = spread / variance if variance > 1e-20 and spread else min(estimate.n_rows, n_units)
        pull = reach**2 / n_rows
        half = np.sqrt(pull * spread + pull**2 / 4)
        centre = value + pull / 2
        return max(0.0, (centre - half) / (1 + pull)), min(1.0, (centre + half) / (1 + pull))
    size = value if estimate.scale == "size" else 1 - value
    factor = float(np.exp(min(reach * np.sqrt(variance) / size, 700))) if size > 0 else 1.0
    return (
        (size / factor, size * factor) if estimate.scale == "size" else (1 - size * factor, 1 - size / factor)
    )


def _ratio(above: np.ndarray, below: np.ndarray) -> Estimate:
    total = below.sum()
    if not total:
        return Estimate(np.nan, below)
    value = float(above.sum() / total)
    return Estimate(value, (above - value * below) / total, n_rows=int(np.count_nonzero(below)))


def _of_squares(
    actual: np.ndarray, predicted: np.ndarray, weights: np.ndarray, root_name: str, explained_name: str
) -> Scores:
    squares = weights * (predicted - actual) ** 2
    mean = _ratio(squares, weights)
    root = float(np.sqrt(mean.value))
    yield root_name, Estimate(root, mean.influence / (2 * root or 1), "size")
    centred = actual - actual[0]  # Exactly zero for a constant target, whose mean may have a rounding error.
    left = _ratio(squares, weights * (centred - np.average(centred, weights=weights)) ** 2)
    yield explained_name, Estimate(1 - left.value, -left.influence, "explained")


def _mean_by_class(
    hits: np.ndarray, weights: np.ndarray, classes: np.ndarray, counted: np.ndarray
) -> Estimate:
    """The mean, over the `counted` classes, of the share of hits among each one's rows; 0 if it has none."""
    totals = np.bincount(classes, weights, len(counted))
    scale = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
    shares = np.bincount(classes, hits, len(counted)) * scale
    part = np.pad(counted, (0, len(totals) - len(counted))) / counted.sum()
    influence = (hits - shares[classes] * weights) * (scale * part)[classes]
    n_rows = counted.sum() ** 2 / np.sum(1 / np.bincount(classes).clip(1)[totals[: classes.max() + 1] > 0])
    return Estimate(float(shares @ part), influence, n_rows=n_rows)


def _areas(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[Estimate, Estimate]:
    """ROC AUC and average precision from one sort. Equal scores share a rank, the highest first."""
    rank = np.unique(-scores, return_inverse=True)[1]
    positives = np.bincount(rank, weights * is_positive)
    negatives = np.bincount(rank, weights * ~is_positive)
    found, false_positives = positives.cumsum(), negatives.cumsum()
    n_positive, n_negative = found[-1], false_positives[-1]
    n_rows = int(min(np.count_nonzero(is_positive), np.count_nonzero(~is_positive)))

    def estimate(value: float, of_negative: np.ndarray, of_positive: np.ndarray) -> Estimate:
        influence = np.concatenate([of_negative, of_positive])[rank + is_positive * len(positives)]
        return Estimate(value, weights * influence, n_rows=n_rows)

    negatives_below = 1 - (false_positives - negatives / 2) / n_negative
    positives_above = (found - positives / 2) / n_positive
    roc = float(np.sum(positives * negatives_below) / n_positive)

    flagged = found + false_positives
    flagged[flagged == 0] = 1  # The highest scores may be those of rows with no weight.
    precision = found / flagged
    average = float(np.sum(positives * precision) / n_positive)
    # A row also moves the precision at its own rank and at every lower one.
    pull = positives / flagged / n_positive
    raises, lowers = (np.cumsum((pull * share)[::-1])[::-1] for share in (1 - precision, precision))
    return (
        estimate(roc, (positives_above - roc) / n_negative, (negatives_below - roc) / n_positive),
        estimate(average, -lowers, (precision - average) / n_positive + raises),
    )
