"""How good a split is, for many candidates at once.

Every criterion sums one term over the two sides and over channels, which are classes or outputs. The term
is sum**2 / weight for squared error and Gini impurity, and sum * log(sum / weight) for Poisson deviance and
entropy. A split gains what its sides' terms exceed its node's by.
"""

from weald.runtime.jit import inner
from weald.runtime.simd import Lanes, maximum, where
from weald.runtime.simd_math import vector_log

# Stands in for a gain of zero. Such a split is still made, as it can uncover an interaction.
LEAST_GAIN = 1e-20
_ABSURD_GAIN = 1e38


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
