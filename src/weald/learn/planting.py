"""Grows many trees on one training table, over all threads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from weald.grow.buds import Roots
from weald.grow.inputs import Classes, Means
from weald.grow.nursery import Nursery, Ranked, Recipe, rank
from weald.grow.ranks import Ranks
from weald.grow.targets import as_classes, as_means
from weald.learn.bags import Bags, draw_roots
from weald.learn.settings import ForestSettings, TreeSettings, count_folds, make_bags, make_recipe
from weald.learn.target_encoding import CategoryEncoder, apply_encoding
from weald.learn.training import Roles, Training, indicators
from weald.model.ensemble import Ensemble
from weald.model.model import Origin, Outcome
from weald.runtime.pointers import ones
from weald.runtime.progress import Progress
from weald.runtime.threads import thread_map
from weald.table.schema import Schema
from weald.trees.shelf import Shelf
from weald.trees.storage import concatenate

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
    # With folds: the ranks that each one's trees grow on, whose categories were encoded without its rows;
    fold_ranks: tuple[Ranked, ...] = ()
    fold_encodings: tuple[np.ndarray, ...] = ()  # those encodings, as in `Bagging`;
    fold_features: Any = None  # and every row as its own fold's trees see it.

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

    @classmethod
    def encoded(
        cls, encoder: CategoryEncoder, settings: ForestSettings, seed: int, n_threads: int
    ) -> "Ground":
        """Cross-fitted scores would let a tree read an out-of-bag row's target from its neighbours' values.

        So where there are such scores, each tree holds out one fold, from the encoder too.
        """
        given, ground = encoder.given, cls.of(encoder.training(encoder.fit()), settings, seed, n_threads)
        n_folds = count_folds(settings, given) if encoder.is_cross_fitted else 1
        if n_folds == 1:
            return ground
        folds, ranks, tables = (
            Bags.of(given.n_rows, given.units, 1, n_folds, replace=False).fold_of_row(),
            [],
            [],
        )
        for fold in range(n_folds):
            encoded = encoder.fit(np.flatnonzero(folds != fold))
            tables.append(encoder.schema(encoded).lookup_tables())
            if isinstance(ground.ranked.ranks, Ranks):
                ranks.append(ground.ranked.with_columns(encoded.values, n_threads))
            else:
                ranks.append(
                    rank(encoder.training(encoded).features, settings.splitter, ground.order, seed, n_threads)
                )
        stacked = {slot: np.array([one[slot] for one in tables], np.float32) for slot in tables[0]}
        features = apply_encoding(ground.training.schema, given.features, stacked, folds)
        return replace(
            ground, fold_ranks=tuple(ranks), fold_encodings=tuple(stacked.values()), fold_features=features
        )

    @cached_property
    def out_of_bag(self) -> Training:
        """The table as trees see the rows that are out of their bags."""
        return (
            self.training
            if self.fold_features is None
            else replace(self.training, features=self.fold_features)
        )

    def bags(self, bootstrap: Any, max_samples: Any) -> Bags:
        training = self.training
        return make_bags(
            bootstrap, max_samples, training.n_rows, training.units, max(1, len(self.fold_ranks))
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
        ranked, *fold_ranks = (one.only(others, self.n_threads) for one in (self.ranked, *self.fold_ranks))
        return replace(self, ranked=ranked, fold_ranks=tuple(fold_ranks))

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
        n_threads = self.n_threads if len(seeds) == 1 else 0
        nurseries = [
            Nursery(ranked, self.targets, recipe, bags.most_rows, n_threads)
            for ranked in self.fold_ranks or [self.ranked]
        ]
        shelf = Shelf(len(seeds)) if shelf is None else shelf
        first, folds = len(shelf), seeds % len(nurseries)

        def grow_batch(batch: np.ndarray) -> None:
            roots = draw_roots(bags, seeds[batch], self.weights, self.order, weighted=balance)
            roots.buds["seed"] ^= variant
            if balance:
                self._balance(roots)
            shelf.add(first + batch, nurseries[folds[batch[0]]].grow(roots))
            if progress:
                progress.advance(len(roots.buds))

        rows_a_tree = bags.most_rows if all(one.takes_batches for one in nurseries) else _MOST_ROWS_A_BATCH
        by_fold = (np.flatnonzero(folds == fold) for fold in range(len(nurseries)))
        batches = [own[batch] for own in by_fold for batch in _batches(len(own), rows_a_tree, self.n_threads)]
        brief = bags.most_rows * recipe.limits.max_features < _BRIEF_CELLS
        try:
            thread_map(grow_batch, batches, self.n_threads, brief=brief)
        finally:
            for nursery in nurseries:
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


def small_forest(
    features: Any, targets: list[np.ndarray], min_leaf: int, bags: Bags, seeds: np.ndarray
) -> Ensemble:
    """A plain regression forest on one thread. The seeds are shared out among the targets, in order."""
    schema, roles = Schema.of_numbers(features.shape[1]), Roles(classify=False)
    training = Training(schema, features, targets[0][:, None], None, None, None, Outcome(), roles, ())
    settings = TreeSettings(splitter="sampled", max_features=0.7, min_samples_leaf=min_leaf)
    ground, recipe = Ground.of(training, settings, 0, 1), make_recipe(settings, training)
    parts = [
        ground.with_targets(target[:, None]).plant(recipe, bags, own)
        for target, own in zip(targets, np.array_split(seeds, len(targets)), strict=True)
    ]
    return replace(parts[0], trees=concatenate([part.trees for part in parts]))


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
