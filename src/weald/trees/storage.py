"""The one layout in which every model keeps its trees.

Only splits are stored as nodes. A child is the number of a later split of the same tree or, when negative,
the complement (~) of a leaf's number. A row goes right when its value is above the threshold, and a missing value
goes to the side that the split names. The leaves' data is in separate arrays, which finding a leaf never reads.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from weald.runtime.jit import anywhere
from weald.runtime.pointers import Buffer

SPLIT = np.dtype(
    [
        ("threshold", np.float64),
        ("children", np.int32, 2),
        (
            "test",
            np.uint32,
        ),  # The feature and the side for missing values. Only the functions below know how.
    ]
)


@anywhere
def pack_test(feature: Any, missing_right: Any) -> Any:
    return 2 * feature + missing_right


@anywhere
def feature_of(test: Any) -> Any:
    return test >> 1


@anywhere
def missing_right_of(test: Any) -> Any:
    """1 if missing values go right, and otherwise 0."""
    return test & 1


# A leaf holds `width` values, which add to the outputs from `slot` on. At this width it holds a list
# instead, with a value for each class present, so that memory does not grow as leaves times classes.
LISTED = 0

TREE = np.dtype(
    [
        ("n_splits", np.int64),  # A tree has one leaf more.
        ("n_values", np.int64),
        ("width", np.int64),
        ("slot", np.int64),
        ("weight", np.float64),
        ("first_split", np.int64),
        ("first_leaf", np.int64),
        ("first_value", np.int64),
        ("first_list", np.int64),
        ("first_class", np.int64),
    ]
)


class Trees(NamedTuple):
    """Any number of trees in shared arrays. `index` says where each one lies, in whatever order."""

    index: Buffer  # type: ignore[assignment]
    splits: Buffer
    covers: Buffer  # Each leaf's training weight,
    sizes: Buffer  # its number of distinct training rows,
    impurities: Buffer  # and its impurity.
    values: Buffer
    list_ends: Buffer  # For listed leaves: where each one's values end,
    classes: Buffer  # and the output to which each value adds.

    def select(self, which: slice | ArrayLike) -> "Trees":
        """Some of the trees, sharing these arrays."""
        return self._replace(index=np.ascontiguousarray(self.index[which]))


# For each array but the index: its type, and the field of the index that points into it.
ARRAYS: dict[str, tuple[np.dtype, str]] = {
    "splits": (SPLIT, "first_split"),
    "covers": (np.dtype(np.float32), "first_leaf"),
    "sizes": (np.dtype(np.uint32), "first_leaf"),
    "impurities": (np.dtype(np.float32), "first_leaf"),
    "values": (np.dtype(np.float64), "first_value"),
    "list_ends": (np.dtype(np.uint32), "first_list"),
    "classes": (np.dtype(np.uint16), "first_class"),
}


def extents(index: np.ndarray) -> dict[str, np.ndarray]:
    """How many elements each tree has, by the field that says where they start."""
    n_leaves, listed = index["n_splits"] + 1, index["width"] == LISTED
    return {
        "first_split": index["n_splits"],
        "first_leaf": n_leaves,
        "first_value": index["n_values"],
        "first_list": n_leaves * listed,
        "first_class": index["n_values"] * listed,
    }


def pack_index(index: np.ndarray) -> dict[str, int]:
    """Points the index at trees laid end to end, and returns the length that each array then needs."""
    lengths = {}
    for field, extent in extents(index).items():
        ends = extent.cumsum()
        index[field] = ends - extent
        lengths[field] = int(ends[-1]) if len(ends) else 0
    return {name: lengths[field] for name, (_, field) in ARRAYS.items()}


def allocate(index: np.ndarray, lengths: dict[str, int]) -> Trees:
    """All in one block, which NumPy backs with huge pages where several small ones would fault page by page."""
    sizes = {name: lengths[name] * dtype.itemsize for name, (dtype, _) in ARRAYS.items()}
    block, arrays = np.empty(sum(sizes.values()) + 8 * len(sizes), np.uint8), {}
    for name, size in sizes.items():
        arrays[name], block = block[:size].view(ARRAYS[name][0]), block[size + -size % 8 :]
    return Trees(index, **arrays)


def copy(trees: Trees) -> Trees:
    return Trees(*(as_bytes(array).copy().view(array.dtype) for array in trees))


def part(trees: Trees, name: str, tree: int) -> np.ndarray:
    """One tree's part of the array called `name`."""
    entry, field = trees.index[tree : tree + 1], ARRAYS[name][1]
    return getattr(trees, name)[entry[field][0] :][: extents(entry)[field][0]]


def concatenate(groups: Sequence[Trees]) -> Trees:
    """A copy of all the groups' trees, in order and end to end."""
    index = np.concatenate([group.index for group in groups])
    joined = allocate(index, pack_index(index))
    for name, (_, field) in ARRAYS.items():
        pieces = [
            as_bytes(getattr(group, name)[start : start + extent])
            for group in groups
            for start, extent in zip(
                group.index[field].tolist(), extents(group.index)[field].tolist(), strict=True
            )
        ]
        if pieces:
            np.concatenate(pieces, out=as_bytes(getattr(joined, name)))
    return joined


def as_bytes(array: np.ndarray) -> np.ndarray:
    """NumPy copies records field by field while it holds the GIL; their bytes it copies at full speed."""
    return array.view(np.uint8)
