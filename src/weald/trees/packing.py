"""Trees as plain, narrow arrays for a file or a pickle, and the checks on the way back."""

from typing import Any

import numpy as np

from weald.errors import require_intact
from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, pointers
from weald.trees.storage import ARRAYS, LISTED, SPLIT, TREE, Trees, concatenate, feature_of, pack_index

_DESCRIBED = ("n_splits", "n_values", "width", "slot", "weight")
_MOST_WEIGHT = 1e100
_FLAT = [name for name in ARRAYS if name != "splits"]


def pack(trees: Trees) -> dict[str, np.ndarray]:
    """The same arrays for the same trees, wherever threads happened to put them."""
    index = trees.index.copy()
    lengths = pack_index(index)
    if (index != trees.index).any() or any(len(getattr(trees, name)) != n for name, n in lengths.items()):
        trees = concatenate([trees])
    columns = {name: index[name] for name in _DESCRIBED}
    columns |= {name: trees.splits[name] for name in SPLIT.names or ()}
    columns |= {name: getattr(trees, name) for name in _FLAT}
    return {name: _narrowed(array) for name, array in columns.items()}


def _narrowed(array: np.ndarray) -> np.ndarray:
    """In the smallest type that loses nothing."""
    if array.dtype.kind in "iu":
        low, high = int(array.min(initial=0)), int(array.max(initial=0))
        kinds = [np.min_scalar_type(min(low, ~high) if low < 0 else high)]
    else:
        kinds = [np.dtype(np.uint8), np.dtype(np.uint16), np.dtype(np.float32)]
    with np.errstate(all="ignore"):
        for kind in kinds:
            if (array[:256].astype(kind) == array[:256]).all() and (
                (narrow := array.astype(kind)) == array
            ).all():
                return np.ascontiguousarray(narrow)
    return np.ascontiguousarray(array)


def unpack(columns: Any) -> Trees:
    """The inverse of `pack`. Only sizes are checked here; `check` must follow before any prediction."""
    names = {*_DESCRIBED, *(SPLIT.names or ()), *_FLAT}
    require_intact(isinstance(columns, dict) and set(columns) == names, "the trees' arrays")
    for name, array in columns.items():
        shaped = isinstance(array, np.ndarray) and array.shape[1:] == ((2,) if name == "children" else ())
        require_intact(shaped and array.ndim > 0 and array.dtype.kind in "iuf", f"the trees' {name}")

    index, splits = np.zeros(len(columns["n_splits"]), TREE), np.empty(len(columns["threshold"]), SPLIT)
    with np.errstate(all="ignore"):
        for records, fields in ((index, _DESCRIBED), (splits, SPLIT.names or ())):
            for name in fields:
                require_intact(len(columns[name]) == len(records), f"the number of {name}")
                records[name] = columns[name]
        trees = Trees(
            index,
            splits,
            **{name: np.require(columns[name], ARRAYS[name][0], ["C", "A", "W"]) for name in _FLAT},
        )
    in_range = all(((index[name] >= 0) & (index[name] < 2**32)).all() for name in _DESCRIBED[:-1])
    require_intact(in_range and len(index) > 0, "the trees' sizes")
    for name, length in pack_index(index).items():
        require_intact(len(getattr(trees, name)) == length, f"the number of {name}")
    return trees


def check(trees: Trees, n_features: int, n_outputs: int) -> None:
    """Refuses trees that could lead a kernel outside an array, or into an endless loop."""
    index, listed = trees.index, trees.index["width"] == LISTED
    fitting = np.where(
        listed,
        index["slot"] == 0,
        (index["slot"] + index["width"] <= n_outputs)
        & (index["n_values"] == index["width"] * (index["n_splits"] + 1)),
    )
    require_intact(fitting.all() and trees.classes.max(initial=0) < n_outputs, "the trees' outputs")
    require_intact((np.abs(index["weight"]) < _MOST_WEIGHT).all(), "the trees' weights")
    finite = np.isfinite(trees.values).all() and np.isfinite(trees.covers.max())
    require_intact(finite and trees.covers.min() > 0, "the leaves' values")
    for tree in index[listed]:
        ends = trees.list_ends[tree["first_list"] :][: tree["n_splits"] + 1]
        require_intact(ends[-1] == tree["n_values"] and (ends[1:] >= ends[:-1]).all(), "a leaf's classes")
    reached = np.empty(2 * index["n_splits"].max() + 1, np.uint8)
    require_intact(_are_trees(trees, n_features, reached), "a node's children or column")


@kernel
def _are_trees(forest: Trees, n_features: int, scratch: Buffer) -> bool:
    """Whether every child is a leaf or a later split of its own tree, and has one parent."""
    trees = pointers(forest)
    for number in range(len(forest.index)):
        n_splits = trees.index[number].n_splits
        splits, reached = trees.splits + trees.index[number].first_split, pointers(scratch) + n_splits + 1
        for child in range(~n_splits, n_splits):
            reached[child] = False
        for at in range(n_splits):
            for side in range(2):
                child = splits[at].children[side]
                if (child < ~n_splits) | (child >= n_splits) | ((child >= 0) & (child <= at)) or reached[
                    child
                ]:
                    return False
                reached[child] = True
            if feature_of(splits[at].test) >= n_features or splits[at].threshold != splits[at].threshold:
                return False
    return True
