"""Collects trees from several threads into one set of arrays, without ever holding them twice."""

import threading

import numpy as np

from weald.trees.storage import ARRAYS, TREE, Trees, allocate, as_bytes, concatenate, copy


class TreeBuffer:
    """Sizes its arrays from the first batch to arrive, since the trees of a forest are much alike."""

    def __init__(self, most_trees: int) -> None:
        self._index = np.empty(most_trees, TREE)
        self._lock = threading.Lock()
        self._trees: Trees | None = None
        self._used = dict.fromkeys(ARRAYS, 0)
        self._batches: list[tuple[np.ndarray, Trees]] = []
        self._overflowed = False

    def __len__(self) -> int:
        return sum(len(places) for places, _ in self._batches)

    def add(self, places: np.ndarray, batch: Trees) -> None:
        """Copies in a batch of trees that fill their arrays, to be the trees at `places`."""
        lengths = {name: len(getattr(batch, name)) for name in ARRAYS}
        with self._lock:
            if self._trees is None:
                factor = _headroom(len(batch.covers)) * len(self._index) / len(batch.index)
                self._trees = allocate(self._index, {name: int(factor * n) for name, n in lengths.items()})
            trees, starts = self._trees, self._used
            ends = {name: starts[name] + lengths[name] for name in ARRAYS}
            if any(ends[name] > len(getattr(trees, name)) for name in ARRAYS):
                self._batches.append((places, copy(batch)))
                self._overflowed = True
                return
            self._used = ends

        index = as_bytes(batch.index).copy().view(TREE)
        for field, start in {field: starts[name] for name, (_, field) in ARRAYS.items()}.items():
            index[field] += start
        for name in ARRAYS:
            as_bytes(getattr(trees, name)[starts[name] : ends[name]])[:] = as_bytes(getattr(batch, name))
        self._index[places] = index
        self._batches.append((places, trees._replace(index=index)))

    def trees(self) -> Trees:
        assert self._trees is not None
        if self._overflowed:
            places, batches = zip(*self._batches, strict=True)
            return concatenate(batches).select(np.concatenate(places).argsort())
        arrays = {name: getattr(self._trees, name)[: self._used[name]] for name in ARRAYS}
        return Trees(self._index[: len(self)], **arrays)


def _headroom(n_leaves: int) -> float:
    """The more leaves a batch has, the better it predicts the rest. Spare room in a huge page is not free."""
    return 1.05 + min(0.25, 6 / n_leaves**0.5)
