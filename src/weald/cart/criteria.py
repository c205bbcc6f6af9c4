"""The split criteria. `CRITERIA` lists them by name, and each has a formula that the kernels compile in.

A channel is a class or an output. Its amount in some rows is the class's weight, or the weighted sum of the
output. A formula scores some rows from their weight and amounts, and a split's gain is

    score(left) + score(right) - score(node).

A criterion that is no function of such sums (absolute error, a survival test) needs a kind of targets and a
search of its own; see `splitters.interface`. It is still listed here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np

from weald.cart.inputs import Classes, Means, NodeRows
from weald.dataset.targets import require_non_negative
from weald.runtime.jit import generic
from weald.runtime.pointers import Buffer
from weald.runtime.simd import Lanes, maximum, minimum
from weald.runtime.simd_math import vector_log
from weald.trees.gains import Divergence


class Quadratic(NamedTuple):
    """Squared error and Gini impurity: the score is the sum over channels of amount**2 / weight."""

    def is_quadratic(self) -> bool:
        return True

    def channel_term(self, amount: Lanes, precise: bool) -> Lanes:
        return amount * amount

    def side_score(self, terms: Lanes, amount: Lanes, weight: Lanes, precise: bool) -> Lanes:
        return terms / weight

    def valid_splits(self, allowed: Lanes, left_amount: Lanes, amount: float) -> Lanes:
        return allowed

    def class_impurity(self, share: float) -> float:
        return share * (1 - share)

    def output_impurity(
        self, values: Buffer, step: int, rows: NodeRows, size: int, mean: float, squared_error: float
    ) -> float:
        return squared_error


class Logarithmic(NamedTuple):
    """Poisson deviance and entropy: the score is the sum over channels of amount * log(amount / weight)."""

    def is_quadratic(self) -> bool:
        return False

    def channel_term(self, amount: Lanes, precise: bool) -> Lanes:
        return amount * vector_log(maximum(amount, 1e-30), precise)

    def side_score(self, terms: Lanes, amount: Lanes, weight: Lanes, precise: bool) -> Lanes:
        return terms - amount * vector_log(maximum(weight, 1e-30), precise)

    def valid_splits(self, allowed: Lanes, left_amount: Lanes, amount: float) -> Lanes:
        """A Poisson mean of zero has no logarithm."""
        return allowed & (minimum(left_amount, amount - left_amount) > 1e-14 * amount)

    def class_impurity(self, share: float) -> float:
        return -share * log(share)

    def output_impurity(
        self, values: Buffer, step: int, rows: NodeRows, size: int, mean: float, squared_error: float
    ) -> float:
        deviance = 0.0
        for i in range(size):
            target = values[rows.ids[i] * step]
            deviance += rows.weights[i] * target * log(target / mean) if target > 0 else 0.0
        return deviance


Formula = Quadratic | Logarithmic


@dataclass(frozen=True, eq=False)
class Criterion:
    formula: Formula
    divergence: Divergence  # From which a stored tree computes the gains of its nodes.
    for_classes: bool
    # The targets that the SIMD search can score. It scores `Means` by squared error whatever the formula, so
    # list them only for a quadratic one. The histogram search scores any targets.
    simd_targets: tuple[type, ...]
    unit: float = 1.0  # The factor by which impurities are reported.
    # None if any numbers will do. Only then does a forest get residual, trend and outlier trees.
    check_targets: Callable[[np.ndarray], None] | None = None


_SQUARED_ERROR = Criterion(Quadratic(), "squared", for_classes=False, simd_targets=(Means, Classes))
_ENTROPY = Criterion(
    Logarithmic(), "kullback_leibler", for_classes=True, simd_targets=(Classes,), unit=1 / log(2)
)

CRITERIA = {
    "squared_error": _SQUARED_ERROR,
    "friedman_mse": _SQUARED_ERROR,
    "poisson": Criterion(
        Logarithmic(),
        "kullback_leibler",
        for_classes=False,
        simd_targets=(),
        check_targets=require_non_negative,
    ),
    "gini": Criterion(Quadratic(), "squared", for_classes=True, simd_targets=(Means, Classes)),
    "entropy": _ENTROPY,
    "log_loss": _ENTROPY,
}


def criterion_names(*, for_classes: bool) -> list[str]:
    return [name for name, criterion in CRITERIA.items() if criterion.for_classes == for_classes]


# What kernels ask of a formula. Each function calls the formula's method of the same name.


@generic
def is_quadratic(formula: Formula) -> bool:
    """If so, searches may subtract a constant from the targets, and score two classes as one output."""
    raise NotImplementedError


@generic
def channel_term(formula: Formula, amount: Lanes, precise: bool) -> Lanes:
    """The part of one channel's score that does not depend on the weight."""
    raise NotImplementedError


@generic
def side_score(formula: Formula, terms: Lanes, amount: Lanes, weight: Lanes, precise: bool) -> Lanes:
    """The score of one side of a split, from the sums of its channels' terms and amounts."""
    raise NotImplementedError


@generic
def valid_splits(formula: Formula, allowed: Lanes, left_amount: Lanes, amount: float) -> Lanes:
    """The mask `allowed`, without the splits for which the formula is not defined."""
    raise NotImplementedError


@generic
def class_impurity(formula: Formula, share: float) -> float:
    """What a class with this share of a leaf's weight adds to the leaf's impurity."""
    raise NotImplementedError


@generic
def output_impurity(
    formula: Formula, values: Buffer, step: int, rows: NodeRows, size: int, mean: float, squared_error: float
) -> float:
    """What an output adds to a leaf's impurity, times the leaf's weight.

    The leaf's i-th row has the target `values[rows.ids[i] * step]`.
    """
    raise NotImplementedError
