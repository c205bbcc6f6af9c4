"""The gain of each split of a stored tree. It is not stored, but computed from the leaves' values and covers.

    gain = cover(left) * D(value(left), value(node)) + cover(right) * D(value(right), value(node))

This holds for every criterion whose leaves are means. The criterion names its divergence D.
"""

from dataclasses import dataclass
from math import log
from typing import Literal, get_args

import numpy as np

from weald.runtime.jit import inner, kernel
from weald.runtime.pointers import Buffer, pointers
from weald.trees.prediction import add_leaf
from weald.trees.storage import Trees

Divergence = Literal["squared", "kullback_leibler"]
_SQUARED = get_args(Divergence).index("squared")


@dataclass(frozen=True)
class Impurity:
    """How a model's trees measured impurity. It is stored in the model file."""

    divergence: Divergence = "squared"
    two_classes: bool = False  # A leaf holds only the second class's share.
    unit: float = (
        1.0  # Turns a sum over classes or outputs, in natural logarithms, into scikit-learn's figure.
    )

    def gains(
        self, tree: Trees, leaf: np.ndarray, right: np.ndarray, cover: np.ndarray, depth: int, width: int
    ) -> np.ndarray:
        """For one tree of weight 1 and slot 0. The arrays are those of its `Nodes`."""
        gains, stack = np.zeros(len(cover)), np.empty((depth + 2, width))
        kind = get_args(Divergence).index(self.divergence)
        _find_gains(tree, leaf, right, cover, kind, self.two_classes, stack, gains)
        return gains * self.unit


@inner
def _divergence(kind: int, child: float, parent: float) -> float:
    if kind == _SQUARED:
        return (child - parent) * (child - parent)
    return child * log(child / parent) if child > 0 and parent > 0 else 0.0


@kernel
def _find_gains(
    tree: Trees, leaves: Buffer, right_children: Buffer, cover: Buffer, kind: int, two_classes: bool,
    stack: Buffer, gains: Buffer,
) -> None:  # fmt: skip
    """Works upward and keeps only one path's values, so that memory does not grow as nodes times classes."""
    trees, width, height = pointers(tree), stack.shape[1], 0
    for at in range(len(cover) - 1, -1, -1):
        top, leaf = pointers(stack) + height * width, pointers(leaves)[at]
        if leaf >= 0:
            for output in range(width):
                top[output] = 0
            add_leaf(trees, trees.index[0], leaf, top)
            height += 1
            continue
        height -= 1
        lefts, rights, gain = top + -width, top + -2 * width, 0.0
        left_cover, right_cover = cover[at + 1], cover[pointers(right_children)[at]]
        for output in range(width):
            left, right = lefts[output], rights[output]
            mean = left + (right - left) * right_cover / cover[at]
            rights[output] = mean
            for _ in range(1 + two_classes):
                gain += left_cover * _divergence(kind, left, mean)
                gain += right_cover * _divergence(kind, right, mean)
                left, right, mean = 1 - left, 1 - right, 1 - mean
        gains[at] = max(gain, 0.0)
