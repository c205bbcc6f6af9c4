"""The losses of boosting. Each is one class, and `LOSSES` lists them by name.

Throughout boosting, "gradient" means the negative gradient of the loss, so a Newton step is gradient / hessian.
Kernels see targets that are scaled to about 1, so single precision is enough at any scale.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from weald.dataset.sampling import first_rows
from weald.dataset.targets import require_non_negative
from weald.model.link import Link
from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import LANES, Lanes, load, magnitude, maximum, splat, store, where
from weald.runtime.simd_math import vector_exp, vector_log

Derivatives = tuple[Lanes, Lanes, Lanes]  # The loss, its gradient and its hessian, for sixteen rows.


@dataclass(frozen=True, eq=False)
class ScaledTargets:
    """The targets as kernels see them. The model's raw score is `base` plus `unit` times the trees' sum."""

    targets: np.ndarray
    base: np.ndarray
    start: np.ndarray  # The kernels' score before the first tree.
    unit: float = 1.0
    loss_unit: float = 1.0  # Turns the kernels' loss into the loss that users see.
    slots: tuple[int, ...] = (0,)  # The model's output for each of the kernels' outputs.


@dataclass(frozen=True)
class Loss:
    alpha: float = 0.9  # The estimator's parameter.
    n_classes: int = 0

    for_classes: ClassVar[bool] = False
    max_step: ClassVar[float] = np.inf  # Of one tree, learning rate included.
    most_stages_a_call: ClassVar[int] = 50  # After this many stages at most, `parameter` is computed again.
    isolates_outliers: ClassVar[bool] = False  # Whether outliers of the target may get a tree of their own.

    @property
    def link(self) -> Link:
        return Link()

    @property
    def leaf_quantile(self) -> float | None:
        """The quantile of its residuals that a leaf takes as its value, or None for a Newton step."""
        return None

    @property
    def code(self) -> int:
        """What tells `differentiate` which loss this is."""
        return _FUNCTIONS.index(self.derivatives)

    @staticmethod
    def check_targets(targets: np.ndarray) -> None:
        """Raises InputError for targets that the loss cannot fit."""

    def scale(
        self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray
    ) -> ScaledTargets:
        """Scales all the targets, and finds the best constant score for `rows`, which have these `weights`."""
        raise NotImplementedError

    def parameter(self, scaled: ScaledTargets, scores: np.ndarray, weights: np.ndarray) -> float:
        """The number that `derivatives` takes. It may depend on the scores so far."""
        return 0.0

    @staticmethod
    def derivatives(target: Lanes, score: Lanes, parameter: float) -> Derivatives:
        """Compiled with `inner`, in SIMD."""
        raise NotImplementedError


class SquaredError(Loss):
    isolates_outliers = True

    def scale(
        self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray
    ) -> ScaledTargets:
        first = targets[rows][0]  # Measured from one of them, equal targets have exactly their own mean.
        return _centred(first + np.average(targets[rows] - first, weights=weights), targets, rows, 2)

    @staticmethod
    @inner
    def derivatives(target: Lanes, score: Lanes, parameter: float) -> Derivatives:
        residual = target - score
        return residual * residual, residual, splat(1, score)


class Quantile(Loss):
    """The pinball loss. Its gradients choose the splits, and each leaf then takes its residuals' quantile."""

    factor: ClassVar[float] = 1.0  # Of the loss that users see.

    @property
    def leaf_quantile(self) -> float:
        return self.alpha

    def scale(
        self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray
    ) -> ScaledTargets:
        return _centred(_quantile(targets[rows], self.leaf_quantile, weights), targets, rows, 1, self.factor)

    def parameter(self, scaled: ScaledTargets, scores: np.ndarray, weights: np.ndarray) -> float:
        return self.leaf_quantile

    @staticmethod
    @inner
    def derivatives(target: Lanes, score: Lanes, parameter: float) -> Derivatives:
        residual, above, below = target - score, splat(parameter, score), splat(parameter - 1, score)
        gradient = where(residual > 0, above, where(residual < 0, below, 0))
        return residual * gradient, gradient, splat(1, score)


class AbsoluteError(Quantile):
    factor = 2.0
    leaf_quantile = 0.5


class Huber(Loss):
    """Squared error for the share `alpha` of rows with the least residuals, and absolute error for the rest.

    The threshold between them moves during the fit. So the loss shown is absolute error, which does not.
    """

    most_stages_a_call = 10

    def scale(
        self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray
    ) -> ScaledTargets:
        return _centred(_quantile(targets[rows], 0.5, weights), targets, rows, 1)

    def parameter(self, scaled: ScaledTargets, scores: np.ndarray, weights: np.ndarray) -> float:
        """The threshold."""
        rows = np.flatnonzero(weights > 0)
        rows = rows[:: 1 + len(rows) // 20_000]
        sizes = np.abs(scaled.targets[rows] - scores[rows])
        return _quantile(sizes, self.alpha, weights[rows].astype(np.float64)) or float(sizes.mean()) or 1.0

    @staticmethod
    @inner
    def derivatives(target: Lanes, score: Lanes, parameter: float) -> Derivatives:
        """The hessian is that of the parabola which touches the loss from above, so no step overshoots."""
        residual = target - score
        hessian = parameter / maximum(magnitude(residual), parameter)
        return magnitude(residual), residual * hessian, hessian


class Poisson(Loss):
    """The loss shown is the deviance."""

    link = Link("exp")
    max_step = 1.0
    check_targets = staticmethod(require_non_negative)

    def scale(
        self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray
    ) -> ScaledTargets:
        mean = np.average(targets[rows], weights=weights) or targets.mean()
        return ScaledTargets(
            (targets / mean).astype(np.float32), np.log([mean]), np.zeros(1), loss_unit=2 * mean
        )

    @staticmethod
    @inner
    def derivatives(target: Lanes, score: Lanes, parameter: float) -> Derivatives:
        mean = vector_exp(score)
        loss = mean - target + target * (vector_log(maximum(target, 1e-30), False) - score)
        return loss, target - mean, mean


class LogLoss(Loss):
    """With two classes it has one score. With more it has a score for each, and `_softmax` is used."""

    for_classes = True
    max_step = 1.0  # A rare class has a hessian near zero, and so a huge Newton step.

    @property
    def link(self) -> Link:
        return Link("softmax", (self.n_classes,))

    def scale(
        self, targets: np.ndarray, weights: np.ndarray | None, rows: slice | np.ndarray
    ) -> ScaledTargets:
        totals = np.bincount(targets[rows], weights, max(2, self.n_classes))
        logs = np.log(np.where(totals > 0, totals, totals.sum() / (2 * len(targets))))
        if self.link.has_one_score:
            return ScaledTargets(targets.astype(np.float32), logs[1:] - logs[0], logs[1:] - logs[0])
        # Kernels number the classes as they first appear, so that renaming them changes no tree.
        order, base = first_rows(targets, len(logs)).argsort(kind="stable"), logs - logs.max()
        return ScaledTargets(
            order.argsort().astype(np.float32)[targets], base, base[order], slots=tuple(order)
        )

    @staticmethod
    @inner
    def derivatives(target: Lanes, score: Lanes, parameter: float) -> Derivatives:
        margin = where(target > 0, score, 0 - score)
        odds = vector_exp(0 - margin)
        right = 1 / (1 + odds)
        wrong = odds * right
        return vector_log(1 + odds, False), where(target > 0, wrong, 0 - wrong), wrong * right


LOSSES: dict[str, type[Loss]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
    "quantile": Quantile,
    "poisson": Poisson,
    "log_loss": LogLoss,
}


def loss_names(*, for_classes: bool) -> list[str]:
    return [name for name, loss in LOSSES.items() if loss.for_classes == for_classes]


def _centred(
    centre: float, targets: np.ndarray, rows: slice | np.ndarray, power: int, factor: float = 1
) -> ScaledTargets:
    """In units of the mean distance from `centre`. The loss grows as that unit to the `power`."""
    scratch = targets - centre  # One array is reused, since a fit needs most memory here.
    unit = float(np.abs(scratch, out=scratch)[rows].mean()) or 1.0
    np.divide(np.subtract(targets, centre, out=scratch), unit, out=scratch)
    scaled = scratch.clip(-1e15, 1e15, out=scratch).astype(np.float32)
    return ScaledTargets(scaled, np.array([centre]), np.zeros(1), unit, factor * np.float64(unit) ** power)


def _quantile(values: np.ndarray, share: float, weights: np.ndarray | None) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _select_by_code(code: int) -> Callable[..., Derivatives]:
    """Builds `if wanted == 0: ... elif wanted == 1: ...` over the losses from `code` on.

    Since the loss is chosen at run time, the large kernel of the stages is compiled once for all losses.
    """
    own = _FUNCTIONS[code]
    if code == len(_FUNCTIONS) - 1:
        return inner(lambda wanted, target, score, parameter: own(target, score, parameter))
    later = _select_by_code(code + 1)

    @inner
    def select(wanted: int, target: Lanes, score: Lanes, parameter: float) -> Derivatives:
        return own(target, score, parameter) if wanted == code else later(wanted, target, score, parameter)

    return select


_FUNCTIONS = list(dict.fromkeys(loss.derivatives for loss in LOSSES.values()))
_derivatives = _select_by_code(0)


@inner
def _softmax(
    target: Lanes, weight: Lanes, scores: Buffer, step: int, n_classes: int, derivatives: Buffer
) -> Lanes:
    """As `differentiate`, for the log loss of more than two classes."""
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
    code: int, parameter: float, target: Lanes, weight: Lanes, scores: Buffer, step: int, n_outputs: int,
    derivatives: Buffer,
) -> Lanes:  # fmt: skip
    """Returns the losses of sixteen rows. For each output, stores their weighted gradients and then hessians."""
    if n_outputs > 1:
        return _softmax(target, weight, scores, step, n_outputs, derivatives)
    loss, gradient, hessian = _derivatives(code, target, load(scores), parameter)
    store(derivatives, weight * gradient)
    store(derivatives + LANES, weight * hessian)
    return loss
