"""Collects trees from several threads into one set of arrays, without ever holding them twice."""

import threading

import numpy as np

from weald.trees.storage import ARRAYS, TREE, Trees, allocate, as_bytes, concatenate, copy


class Shelf:
    """Sizes its arrays from the first batch to arrive, since the trees of a forest are much alike."""

    def __init__(self, most_trees: int) -> None:
        self._index = np.empty(most_trees, TREE)
        self._lock = threading.Lock()
        self._trees: Trees | None = None
        self._used = dict.fromkeys(ARRAYS, 0)
        self._batches: dict[int, Trees] = {}
        self._overflowed = False

    def __len__(self) -> int:
        return sum(len(batch.index) for batch in self._batches.values())

    def add(self, first_tree: int, batch: Trees) -> None:
        """Copies in a batch of trees that fill their arrays."""
        lengths = {name: len(getattr(batch, name)) for name in ARRAYS}
        with self._lock:
            if self._trees is None:
                factor = _headroom(len(batch.covers)) * len(self._index) / len(batch.index)
                self._trees = allocate(self._index, {name: int(factor * n) for name, n in lengths.items()})
            trees, starts = self._trees, self._used
            ends = {name: starts[name] + lengths[name] for name in ARRAYS}
            if any(ends[name] > len(getattr(trees, name)) for name in ARRAYS):
                self._batches[first_tree], self._overflowed = copy(batch), True
                return
            self._used = ends

        index = self._index[first_tree : first_tree + len(batch.index)]
        as_bytes(index)[:] = as_bytes(batch.index)
        for field, start in {field: starts[name] for name, (_, field) in ARRAYS.items()}.items():
            index[field] += start
        for name in ARRAYS:
            as_bytes(getattr(trees, name)[starts[name] : ends[name]])[:] = as_bytes(getattr(batch, name))
        self._batches[first_tree] = trees._replace(index=index)

    def trees(self) -> Trees:
        assert self._trees is not None
        if self._overflowed:
            return concatenate([self._batches[first] for first in sorted(self._batches)])
        arrays = {name: getattr(self._trees, name)[: self._used[name]] for name in ARRAYS}
        return Trees(self._index[: len(self)], **arrays)


def _headroom(n_leaves: int) -> float:
    """The more leaves a batch has, the better it foretells the rest. Spare room in a huge page is not free."""
    return 1.05 + min(0.25, 6 / n_leaves**0.5)
