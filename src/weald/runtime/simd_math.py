"""Elementary functions of SIMD vectors."""

from math import log

import numpy as np

from weald.runtime.jit import inner
from weald.runtime.simd import Lanes, convert, exponent_and_fraction, maximum, minimum, reinterpret, rounded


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
def vector_exp(x: Lanes) -> Lanes:
    """To 3e-6 of its value. Beyond 40 either way it is constant, so that products stay within range."""
    x = minimum(maximum(x, -40), 40)
    twos = rounded(x * (1 / log(2)))
    rest = x - twos * log(2)
    series = 1 + rest * (1 + rest * (1 / 2 + rest * (1 / 6 + rest * (1 / 24 + rest * (1 / 120)))))
    return series * reinterpret((convert(twos, np.int32) + 127) * (1 << 23))
