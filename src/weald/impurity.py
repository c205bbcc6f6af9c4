"""Measures of impurity and information, written to be read. Each takes shares or counts of classes."""

import numpy as np
from numpy.typing import ArrayLike

from weald.errors import InputError


def information(probability: ArrayLike) -> np.ndarray:
    """The bits that one learns on seeing an event of this `probability`: 1 for a half, 3 for an eighth."""
    chance = np.asarray(probability, np.float64)
    if not ((chance >= 0) & (chance <= 1)).all():
        raise InputError("A probability must be from 0 to 1.")
    with np.errstate(divide="ignore"):
        return 0 - np.log2(chance)


def cross_entropy(actual: ArrayLike, believed: ArrayLike) -> float:
    """The mean bits that one learns from classes with the `actual` shares, having `believed` others."""
    shares, beliefs = _shares(actual), _shares(believed)
    if shares.shape != beliefs.shape:
        raise InputError(f"Both must cover the same classes, but there are {len(shares)} and {len(beliefs)}.")
    return float(shares[shares > 0] @ information(beliefs[shares > 0]))


def entropy(shares: ArrayLike) -> float:
    """The entropy, in bits, of classes with these `shares` or counts: 0 for one class, 1 for two equal ones."""
    return cross_entropy(shares, shares)


def gini_impurity(shares: ArrayLike) -> float:
    """The chance that two random rows differ in class, given the classes' `shares` or counts."""
    return float(1 - np.sum(_shares(shares) ** 2))


def _shares(counts: ArrayLike) -> np.ndarray:
    amounts = np.asarray(counts)
    numeric = amounts.ndim == 1 and amounts.dtype.kind in "iuf"
    if not (numeric and np.isfinite(amounts).all() and (amounts >= 0).all() and amounts.any()):
        raise InputError(
            "Give each class's share or count, as in [0.25, 0.75] or [1, 3]. For a column of labels, "
            "pass its value_counts()."
        )
    return amounts / amounts.sum()
