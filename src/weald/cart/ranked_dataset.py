"""A dataset as the tree builder reads it, and the fitting of many trees to it over all threads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.cart.bags import Bags, draw_roots, make_bags, tree_seeds
from weald.cart.builder import TreeBuilder
from weald.cart.forced_splits import ForcedSplits
from weald.cart.inputs import Classes, Means
from weald.cart.node_stack import Roots
from weald.cart.params import TreeParams, impurity_of, tree_limits
from weald.cart.targets import as_classes, as_means
from weald.dataset.dataset import Dataset, indicators
from weald.dataset.ranks.features import AnyRanks, only_features, rank_features, value_ranges
from weald.dataset.sampling import first_rows
from weald.model.ensemble import Ensemble
from weald.model.origin import Origin
from weald.runtime.pointers import ones
from weald.runtime.progress import Progress
from weald.runtime.threads import thread_map
from weald.trees.buffer import TreeBuffer

_FEWEST_ROWS_A_BATCH, _MOST_ROWS_A_BATCH = 12_000, 100_000  # The GIL is taken once a batch.
_BRIEF_CELLS = 500_000  # Rows times columns tried. Below this a tree is so quick that Ctrl-C can wait.


@dataclass(frozen=True, eq=False)
class RankedDataset:
    """With folds, each tree holds one out, and grows on ranks whose features were learned without that fold."""

    dataset: Dataset
    features: Any  # The dataset's, dense or sparse as the ranks are.
    ranks: tuple[AnyRanks, ...]  # One, or one for each fold.
    targets: Means | Classes
    weights: np.ndarray
    order: np.ndarray  # The rows, grouped by class.
    n_threads: int
    all_ranks: AnyRanks  # Of the dataset itself, whatever the folds.
    fold_encodings: tuple[np.ndarray, ...] = ()  # As in `Bagging`.
    fold_features: Any = None  # Every row as the trees that hold it out see it.

    @classmethod
    def of(cls, dataset: Dataset, params: TreeParams, seed: int, n_threads: int) -> "RankedDataset":
        targets: Means | Classes
        order = np.empty(0, np.uint32)
        if len(dataset.classes_per_target) == 1:
            targets = as_classes(dataset.targets[:, 0], dataset.classes_per_target[0])
            order = _grouped_by_class(
                dataset.targets[:, 0], dataset.classes_per_target[0], by_name=params.monotonic_cst is not None
            )
        else:  # The Gini impurity of classes is the squared error of their indicators.
            targets = as_means(
                indicators(dataset.targets, dataset.classes_per_target).astype(np.float64, copy=False)
            )
        weights = ones(np.float32) if dataset.weights is None else dataset.weights.astype(np.float32)
        features, ranks = rank_features(
            dataset.features, order, seed, n_threads, exact=params.splitter == "best"
        )
        return cls(dataset, features, (ranks,), targets, weights, order, n_threads, ranks)

    @property
    def n_outputs(self) -> int:
        if isinstance(self.targets, Means):
            return self.targets.n_outputs
        return self.targets.n_classes if self.targets.n_classes > 2 else 1

    @cached_property
    def out_of_bag(self) -> Dataset:
        """The dataset as trees see the rows that are out of their bags."""
        return (
            self.dataset if self.fold_features is None else replace(self.dataset, features=self.fold_features)
        )

    def bags(self, bootstrap: Any, max_samples: Any) -> Bags:
        return make_bags(bootstrap, max_samples, self.dataset.n_rows, self.dataset.units, len(self.ranks))

    def origin(self) -> Origin:
        return self.dataset.origin(*value_ranges(self.all_ranks))

    def with_targets(self, values: np.ndarray) -> "RankedDataset":
        return replace(self, targets=as_means(values))

    def without_folds(self) -> "RankedDataset":
        return replace(self, ranks=(self.all_ranks,))

    def only(self, features: np.ndarray) -> "RankedDataset":
        """The same table, of which trees see only some features."""
        return replace(self, ranks=tuple(only_features(one, features, self.n_threads) for one in self.ranks))

    def without(self, features: np.ndarray) -> "RankedDataset":
        return self.only(np.delete(np.arange(self.dataset.n_features), features)) if len(features) else self

    def fit_tree(self, params: TreeParams, seed: int, most_rows: int = 2**63) -> Ensemble:
        """One tree, on every row or a sample."""
        n_rows = self.dataset.n_rows
        return self.fit_trees(
            params, Bags(n_rows, n_rows, min(n_rows, most_rows), replace=False), tree_seeds(seed, 0, 1)
        )

    def fit_trees(
        self,
        params: TreeParams,
        bags: Bags,
        seeds: np.ndarray,
        progress: Progress | None = None,
        *,
        forced: ForcedSplits = ForcedSplits(),  # noqa: B008
        balance: bool = False,
        variant: int = 0,
        buffer: TreeBuffer | None = None,
    ) -> Ensemble:
        """A tree for each seed. Another `variant` has the same bags, but makes other random choices.

        If `balance`, the classes weigh alike within each bag. Given a `buffer`, the trees join those in it.
        """
        limits, impurity = tree_limits(params, self.dataset), impurity_of(params, self.dataset)
        n_threads = self.n_threads if len(seeds) == 1 else 0
        builders = [
            TreeBuilder(
                self.features,
                ranks,
                self.targets,
                params,
                forced.added_to(limits, ranks),
                impurity,
                bags.most_rows,
                n_threads,
            )
            for ranks in self.ranks
        ]
        buffer = TreeBuffer(len(seeds)) if buffer is None else buffer
        first, folds = len(buffer), seeds % len(builders)

        def fit_batch(batch: np.ndarray) -> None:
            roots = draw_roots(bags, seeds[batch], self.weights, self.order, weighted=balance)
            roots.open_nodes["seed"] ^= variant
            if balance:
                self._balance(roots)
            buffer.add(first + batch, builders[folds[batch[0]]].grow(roots))
            if progress:
                progress.advance(len(batch))

        rows_a_tree = bags.most_rows if all(one.takes_batches for one in builders) else _MOST_ROWS_A_BATCH
        by_fold = (np.flatnonzero(folds == fold) for fold in range(len(builders)))
        batches = [own[batch] for own in by_fold for batch in _batches(len(own), rows_a_tree, self.n_threads)]
        try:
            thread_map(
                fit_batch, batches, self.n_threads, brief=bags.most_rows * limits.max_features < _BRIEF_CELLS
            )
        finally:
            for builder in builders:
                builder.halt()
        return Ensemble(
            buffer.trees().select(slice(first, None)), np.zeros(self.n_outputs), impurity=impurity
        )

    def _balance(self, roots: Roots) -> None:
        for start, size in roots.open_nodes[["start", "size"]].tolist():
            weights = roots.weights[start : start + size]
            factors = np.ones(size)
            for codes in self.dataset.targets[roots.ids[start : start + size]].T:
                totals = np.bincount(codes, weights)
                factors *= totals.max() / totals[codes]
            weights *= factors


def _grouped_by_class(codes: np.ndarray, n_classes: int, *, by_name: bool) -> np.ndarray:
    """Classes come as they first appear, so that renaming them changes no tree. A constraint needs them by name."""
    if not by_name:
        codes = first_rows(codes, n_classes).argsort(kind="stable").argsort().astype(np.uint16)[codes]
    return codes.astype(np.uint16, copy=False).argsort(kind="stable").astype(np.uint32)


def _batches(n_trees: int, rows_a_tree: int, n_threads: int) -> Iterator[slice]:
    """Batches that shrink toward the end, so that the threads finish together."""
    fewest, most = _FEWEST_ROWS_A_BATCH // rows_a_tree, _MOST_ROWS_A_BATCH // rows_a_tree
    start = 0
    while start < n_trees:
        size = max(1, fewest, min(most, (n_trees - start) // (2 * n_threads)))
        yield slice(start, start + size)
        start += size
