"""How good a split is, for many candidates at once.

Every criterion sums one term over the two sides and over channels, which are classes or outputs. The term
is sum**2 / weight for squared error and Gini impurity, and sum * log(sum / weight) for Poisson deviance and
entropy. A split gains what its sides' terms exceed its node's by.
"""

from math import log

from weald.runtime.jit import inner
from weald.runtime.lanes import Lanes, exponent_and_fraction, maximum, where

# Stands in for a gain of zero. Such a split is still made, as it can uncover an interaction.
LEAST_GAIN = 1e-20
_ABSURD_GAIN = 1e38


@inner
def vector_log(x: Lanes, precise: bool) -> Lanes:
    """The logarithm, by the series of the inverse hyperbolic tangent: to 1e-7, or if `precise` to 1e-16."""
    exponent, fraction = exponent_and_fraction(x)
    ratio = (fraction - 1) / (fraction + 1)
    square = ratio * ratio
    series = square * (2 / 7)
    if precise:
        series = square * (2 / 13 + square * (2 / 15 + square * (2 / 17 + square * (2 / 19))))
        series = square * (2 / 7 + square * (2 / 9 + square * (2 / 11 + series)))
    return exponent * log(2) + ratio * (2 + square * (2 / 3 + square * (2 / 5 + series)))


@inner
def channel_term(amount: Lanes, logarithmic: bool, precise: bool) -> Lanes:
    """The part of one channel's term that does not depend on the side's weight."""
    if logarithmic:
        return amount * vector_log(maximum(amount, 1e-30), precise)
    return amount * amount


@inner
def side_score(terms: Lanes, amount: Lanes, weight: Lanes, logarithmic: bool, precise: bool) -> Lanes:
    """A side's score, from its channels' terms and amounts added up."""
    if logarithmic:
        return terms - amount * vector_log(maximum(weight, 1e-30), precise)
    return terms / weight


@inner
def allowed_gain(gain: Lanes, allowed: Lanes, counted: bool) -> Lanes:
    """Positive for every allowed candidate, and zero for the rest. `counted` sides weigh their number of rows."""
    if not counted:  # Beside far heavier rows a side's weight can round to zero, and its gain to infinity.
        gain = where(gain < _ABSURD_GAIN, gain, 0)
    return where(allowed, maximum(gain, LEAST_GAIN), 0)
