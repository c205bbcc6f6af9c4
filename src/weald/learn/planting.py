"""Grows many trees on one training table, over all threads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from weald.grow.buds import Roots
from weald.grow.inputs import Classes, Means
from weald.grow.nursery import Nursery, Ranked, Recipe, rank
from weald.grow.targets import as_classes, as_means
from weald.learn.bags import Bags, draw_roots
from weald.learn.settings import TreeSettings
from weald.learn.training import Training, indicators
from weald.model.ensemble import Ensemble
from weald.model.model import Origin
from weald.runtime.pointers import ones
from weald.runtime.progress import Progress
from weald.runtime.threads import thread_map
from weald.trees.shelf import Shelf

# A batch of small trees is one call into the grower, and so holds the GIL once.
_FEWEST_ROWS_A_BATCH, _MOST_ROWS_A_BATCH = 12_000, 100_000
_BRIEF_CELLS = 500_000  # Rows of a tree times columns a split: the calling thread is soon back for Ctrl-C.


@dataclass(frozen=True, eq=False)
class Ground:
    """A training table in the grower's terms."""

    training: Training
    ranked: Ranked
    targets: Means | Classes
    weights: np.ndarray
    order: np.ndarray  # The rows, grouped by class.
    n_threads: int

    @classmethod
    def of(cls, training: Training, settings: TreeSettings, seed: int, n_threads: int) -> "Ground":
        targets: Means | Classes
        order = np.empty(0, np.uint32)
        if len(training.heads) == 1:
            targets = as_classes(training.targets[:, 0], training.heads[0])
            order = _grouped_by_class(
                training.targets[:, 0], training.heads[0], by_name=settings.monotonic_cst is not None
            )
        else:  # The Gini impurity of classes is the squared error of their indicators.
            targets = as_means(indicators(training.targets, training.heads).astype(np.float64, copy=False))
        weights = ones(np.float32) if training.weights is None else training.weights.astype(np.float32)
        return cls(
            training,
            rank(training.features, settings.splitter, order, seed, n_threads),
            targets,
            weights,
            order,
            n_threads,
        )

    @property
    def n_outputs(self) -> int:
        if isinstance(self.targets, Means):
            return self.targets.n_outputs
        return self.targets.n_classes if self.targets.n_classes > 2 else 1

    def with_targets(self, values: np.ndarray) -> "Ground":
        return replace(self, targets=as_means(values))

    def without(self, features: np.ndarray) -> "Ground":
        if not len(features):
            return self
        others = np.delete(np.arange(self.training.n_features), features)
        return replace(self, ranked=self.ranked.only(others, self.n_threads))

    def origin(self) -> Origin:
        return self.training.origin(*self.ranked.ranges())

    def plant(
        self,
        recipe: Recipe,
        bags: Bags,
        seeds: np.ndarray,
        progress: Progress | None = None,
        *,
        balance: bool = False,
        variant: int = 0,
        shelf: Shelf | None = None,
    ) -> Ensemble:
        """A tree for each seed. Another `variant` has the same bags, but makes other random choices.

        If `balance`, the classes weigh alike within each bag. Given a `shelf`, the trees join those on it.
        """
        nursery = Nursery(
            self.ranked, self.targets, recipe, bags.most_rows, self.n_threads if len(seeds) == 1 else 0
        )
        shelf = Shelf(len(seeds)) if shelf is None else shelf
        first = len(shelf)

        def grow_batch(batch: slice) -> None:
            roots = draw_roots(bags, seeds[batch], self.weights, self.order, weighted=balance)
            roots.buds["seed"] ^= variant
            if balance:
                self._balance(roots)
            shelf.add(first + batch.start, nursery.grow(roots))
            if progress:
                progress.advance(len(roots.buds))

        batches = _batches(
            len(seeds), bags.most_rows if nursery.takes_batches else _MOST_ROWS_A_BATCH, self.n_threads
        )
        brief = bags.most_rows * recipe.limits.max_features < _BRIEF_CELLS
        try:
            thread_map(grow_batch, batches, self.n_threads, brief=brief)
        finally:
            nursery.halt()
        return Ensemble(
            shelf.trees().select(slice(first, None)), np.zeros(self.n_outputs), impurity=recipe.impurity
        )

    def _balance(self, roots: Roots) -> None:
        for start, size in roots.buds[["start", "size"]].tolist():
            weights = roots.weights[start : start + size]
            factors = np.ones(size)
            for codes in self.training.targets[roots.ids[start : start + size]].T:
                totals = np.bincount(codes, weights)
                factors *= totals.max() / totals[codes]
            weights *= factors


def _grouped_by_class(codes: np.ndarray, n_classes: int, *, by_name: bool) -> np.ndarray:
    """Classes come as they first appear, so that renaming them changes no tree. A constraint needs them by name."""
    if not by_name:
        first_rows = np.zeros(n_classes, np.int64)
        first_rows[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
        codes = first_rows.argsort(kind="stable").argsort().astype(np.uint16)[codes]
    return codes.astype(np.uint16, copy=False).argsort(kind="stable").astype(np.uint32)


def _batches(n_trees: int, rows_a_tree: int, n_threads: int) -> Iterator[slice]:
    """Batches that shrink toward the end, so that the threads finish together."""
    fewest, most = _FEWEST_ROWS_A_BATCH // rows_a_tree, _MOST_ROWS_A_BATCH // rows_a_tree
    start = 0
    while start < n_trees:
        size = max(1, fewest, min(most, (n_trees - start) // (2 * n_threads)))
        yield slice(start, start + size)
        start += size


def tree_seeds(seed: int, start: int, stop: int) -> np.ndarray:
    return (seed << 31) + np.arange(start, stop, dtype=np.int64)
