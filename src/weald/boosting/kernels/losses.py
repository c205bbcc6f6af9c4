"""The losses. Each is a class that sets the problem up, and a function of sixteen rows for kernels.

Such a function gives the loss, its slope downhill (called the gradient throughout), and its curvature.
Kernels see targets of about unit size, so single precision serves at any scale.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from weald.dataset.sampling import first_rows
from weald.model.link import Link
from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import (
    LANES,
    Lanes,
    load,
    magnitude,
    maximum,
    splat,
    store,
    where,
)
from weald.runtime.simd_math import vector_exp, vector_log

SQUARED, QUANTILE, HUBER, POISSON, LOGISTIC, SOFTMAX = range(6)


@dataclass(frozen=True, eq=False)
class Problem:
    """A model's raw score is `base` plus `unit` times the trees' sum. A kernel's starts at `start`."""

    targets: np.ndarray
    base: np.ndarray
    start: np.ndarray
    unit: float = 1.0
    loss_unit: float = 1.0
    slots: tuple[int, ...] = (0,)  # The model's output for each of the kernel's.


class Loss:
    code: ClassVar[int]
    link: Link = Link()
    max_step: ClassVar[float] = np.inf  # Of one tree, learning rate included.

    def pose(self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray) -> Problem:
        """The problem of fitting `rows` of the targets, which have these weights."""
        raise NotImplementedError

    def setting(self, problem: Problem, scores: np.ndarray, weights: np.ndarray) -> float:
        """The number that its kernel function takes, which may follow the fit."""
        return 0.0


def _around(
    centre: float, targets: np.ndarray, rows: slice | np.ndarray, power: int, factor: float = 1
) -> Problem:
    scratch = targets - centre  # One array, used again: this is the moment of greatest memory.
    unit = float(np.abs(scratch, out=scratch)[rows].mean()) or 1.0
    np.divide(np.subtract(targets, centre, out=scratch), unit, out=scratch)
    scaled = scratch.clip(-1e15, 1e15, out=scratch).astype(np.float32)
    return Problem(scaled, np.array([centre]), np.zeros(1), unit, factor * np.float64(unit) ** power)


def _quantile(values: np.ndarray, share: float, weights: np.ndarray | None) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


class SquaredError(Loss):
    code = SQUARED

    def pose(self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray) -> Problem:
        first = targets[rows][0]  # Measured from one of them, equal targets have exactly their own mean.
        return _around(first + np.average(targets[rows] - first, weights=weights), targets, rows, 2)


@inner
def _squared(target: Lanes, score: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    residual = target - score
    return residual * residual, residual, splat(1, score)


@dataclass
class Quantile(Loss):
    """The pinball loss. Its gradients choose the splits, and each leaf then takes its residuals' quantile."""

    code = QUANTILE
    share: float
    factor: float = 1.0

    def pose(self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray) -> Problem:
        return _around(_quantile(targets[rows], self.share, weights), targets, rows, 1, self.factor)

    def setting(self, problem: Problem, scores: np.ndarray, weights: np.ndarray) -> float:
        return self.share


def absolute_error() -> Loss:
    return Quantile(0.5, factor=2.0)


@inner
def _pinball(target: Lanes, score: Lanes, share: float) -> tuple[Lanes, Lanes, Lanes]:
    residual = target - score
    gradient = where(residual > 0, splat(share, score), where(residual < 0, splat(share - 1, score), 0))
    return residual * gradient, gradient, splat(1, score)


@dataclass
class Huber(Loss):
    """Squared error for the `share` of rows with the least residuals, and absolute error beyond them.

    That threshold moves during the fit, so the curves show absolute error, which means the same throughout.
    """

    code = HUBER
    share: float

    def pose(self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray) -> Problem:
        return _around(_quantile(targets[rows], 0.5, weights), targets, rows, 1)

    def setting(self, problem: Problem, scores: np.ndarray, weights: np.ndarray) -> float:
        rows = np.flatnonzero(weights > 0)
        rows = rows[:: 1 + len(rows) // 20_000]
        sizes = np.abs(problem.targets[rows] - scores[rows])
        return _quantile(sizes, self.share, weights[rows].astype(np.float64)) or float(sizes.mean()) or 1.0


@inner
def _huber(target: Lanes, score: Lanes, threshold: float) -> tuple[Lanes, Lanes, Lanes]:
    """The curvature is that of the parabola which touches the loss from above, so no step overshoots."""
    residual = target - score
    hessian = threshold / maximum(magnitude(residual), threshold)
    return magnitude(residual), residual * hessian, hessian


class Poisson(Loss):
    """The loss shown is the deviance."""

    code = POISSON
    link = Link("exp")
    max_step = 1.0

    def pose(self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray) -> Problem:
        mean = np.average(targets[rows], weights=weights) or targets.mean()
        return Problem((targets / mean).astype(np.float32), np.log([mean]), np.zeros(1), loss_unit=2 * mean)


@inner
def _poisson(target: Lanes, score: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    mean = vector_exp(score)
    return mean - target + target * (vector_log(maximum(target, 1e-30), False) - score), target - mean, mean


class LogLoss(Loss):
    """A rare class has next to no curvature, and only `max_step` keeps Newton's step sane."""

    max_step = 1.0

    def __init__(self, n_classes: int) -> None:
        self.link = Link("softmax", (n_classes,))

    @property
    def code(self) -> int:  # type: ignore[override]
        return LOGISTIC if self.link.has_one_score else SOFTMAX

    def pose(self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray) -> Problem:
        totals = np.bincount(targets[rows], weights, max(2, *self.link.classes_per_target))
        logs = np.log(np.where(totals > 0, totals, totals.sum() / (2 * len(targets))))
        if self.link.has_one_score:
            return Problem(targets.astype(np.float32), logs[1:] - logs[0], logs[1:] - logs[0])
        order, base = first_rows(targets, len(logs)).argsort(kind="stable"), logs - logs.max()
        return Problem(order.argsort().astype(np.float32)[targets], base, base[order], slots=tuple(order))


@inner
def _logistic(target: Lanes, score: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    margin = where(target > 0, score, 0 - score)
    odds = vector_exp(0 - margin)
    right = 1 / (1 + odds)
    wrong = odds * right
    return vector_log(1 + odds, False), where(target > 0, wrong, 0 - wrong), wrong * right


@inner
def _softmax(
    target: Lanes, weight: Lanes, scores: Buffer, step: int, n_classes: int, derivatives: Buffer
) -> Lanes:
    top, mass, own = load(scores), splat(0, target), splat(0, target)
    for k in range(1, n_classes):
        top = maximum(top, load(scores + k * step))
    for k in range(n_classes):
        score = load(scores + k * step) - top
        odds = vector_exp(score)
        store(derivatives + 2 * k * step, odds)
        mass, own = mass + odds, where(target == k, score, own)
    # All the classes move at once, which Friedman's factor allows for.
    scale, damped = 1 / mass, weight * (n_classes / (n_classes - 1))
    for k in range(n_classes):
        share = load(derivatives + 2 * k * step) * scale
        store(derivatives + 2 * k * step, weight * where(target == k, 1 - share, 0 - share))
        store(derivatives + (2 * k * step + LANES), damped * share * (1 - share))
    return vector_log(mass, False) - own


@inner
def differentiate(
    code: int,
    setting: float,
    target: Lanes,
    weight: Lanes,
    scores: Buffer,
    step: int,
    n_outputs: int,
    derivatives: Buffer,
) -> Lanes:
    """Gives the rows' losses. For each output, stores sixteen weighted gradients and then hessians."""
    if code == SOFTMAX:
        return _softmax(target, weight, scores, step, n_outputs, derivatives)
    score = load(scores)
    if code == SQUARED:
        loss, gradient, hessian = _squared(target, score)
    elif code == LOGISTIC:
        loss, gradient, hessian = _logistic(target, score)
    elif code == QUANTILE:
        loss, gradient, hessian = _pinball(target, score, setting)
    elif code == HUBER:
        loss, gradient, hessian = _huber(target, score, setting)
    else:
        loss, gradient, hessian = _poisson(target, score)
    store(derivatives, weight * gradient)
    store(derivatives + LANES, weight * hessian)
    return loss
