"""The way into the grower from Python: picks the search, owns each thread's scratch, and finishes trees."""

import threading
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from weald.grow.buds import Roots, new_workspace
from weald.grow.exact import exact_search, tiles_can_score
from weald.grow.grower import Shapes, grow, new_shapes
from weald.grow.inputs import Classes, ForcedSplit, Limits, Means, weights_at
from weald.grow.leaves import finish
from weald.grow.pruning import Pruning, affordable_splits, grown_splits
from weald.grow.ranks import MOST_SHORT_RANKS, Ranks, arranged, most_ranks, rank_columns, rank_table
from weald.grow.sampled import sampled_search
from weald.grow.sapling import Sapling
from weald.grow.sparse import sparse_search
from weald.grow.sparse_ranks import SparseRanks, in_best_storage, rank_sparse
from weald.runtime.threads import thread_map
from weald.trees.matrix import as_matrix
from weald.trees.nodes import Impurity, Nodes
from weald.trees.storage import Trees

Splitter = Literal["sampled", "best", "random"]

_CELLS_WORTH_THREADS = 100_000  # Rows times columns a split.
_TRUNK_DEPTH = 3  # If its splits were even. Branches have up to an eighth of the rows.


@dataclass(frozen=True)
class Recipe:
    """Everything about how a tree grows, but for its rows and their targets."""

    limits: Limits
    splitter: Splitter = "sampled"
    pruning: Pruning = Pruning()  # noqa: RUF009
    impurity: Impurity = Impurity()  # noqa: RUF009
    forced: tuple[ForcedSplit, ...] = ()


@dataclass(frozen=True)
class Ranked:
    features: Any
    ranks: Ranks | SparseRanks
    merged: bool  # Some values share a rank, so a leaf that looks unsplittable may not be.

    def only(self, features: np.ndarray, n_threads: int) -> "Ranked":
        """The same ranks, of which searches see only some features."""
        wanted = np.zeros(len(self.ranks.columns), bool)
        wanted[features] = True
        remaining = self.ranks.features[wanted[self.ranks.features]]
        if isinstance(self.ranks, SparseRanks):
            return replace(self, ranks=self.ranks._replace(features=remaining, n_places=len(remaining)))
        return replace(self, ranks=arranged(self.ranks, remaining, n_threads))

    def with_columns(self, values: dict[int, np.ndarray], n_threads: int) -> "Ranked":
        """Dense ranks in which some features have other values."""
        ranks = self.ranks
        assert isinstance(ranks, Ranks)
        slots, n_rows = np.array(list(values)), ranks.n_rows
        matrix, starts = as_matrix(np.array(list(values.values())).T), np.arange(len(slots) + 1)
        limit = MOST_SHORT_RANKS if ranks.by_column.itemsize == 2 else n_rows
        new, new_columns, new_values = rank_columns(
            matrix, starts * matrix.feature_step, starts * n_rows, limit, n_threads
        )
        by_column, columns = ranks.by_column.copy(), ranks.columns.copy()
        by_column[: len(columns) * n_rows].reshape(-1, n_rows)[slots] = new[: len(slots) * n_rows].reshape(
            -1, n_rows
        )
        new_columns["first_value"] += len(ranks.values)
        columns[slots] = new_columns
        ranks = ranks._replace(
            by_column=by_column, columns=columns, values=np.concatenate([ranks.values, new_values])
        )
        return replace(self, ranks=arranged(ranks, ranks.features, n_threads))

    def as_ranks(self, forced: tuple[ForcedSplit, ...]) -> np.ndarray:
        """Forced splits as `Limits` holds them."""
        numbers = []
        for feature, threshold, missing_right in forced:
            column = self.ranks.columns[feature]
            values = self.ranks.values[column["first_value"] + 1 :][: column["n_ranks"]]
            numbers += [feature, values.searchsorted(threshold, side="right"), missing_right]
        return np.array(numbers, np.int64)

    def ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's least and greatest value."""
        columns = self.ranks.columns
        return columns["least"].copy(), self.ranks.values[columns["first_value"] + columns["n_ranks"]]


def rank(features: Any, splitter: Splitter, order: np.ndarray, seed: int, n_threads: int) -> Ranked:
    """Ranks a table once, for any number of nurseries. Roots will list their rows in `order`, unless it is empty."""
    features, sparse = in_best_storage(features)
    if sparse:
        return Ranked(features, rank_sparse(features, order, n_threads), merged=False)
    limit = features.shape[0] if splitter == "best" else most_ranks(*features.shape)
    ranks = rank_table(features, limit, seed, n_threads)
    return Ranked(features, ranks, bool(ranks.columns["merged"].any()))


class Nursery:
    """Grows batches of trees of up to `most_rows` rows each, from any thread.

    Given `n_threads`, a large, deep tree is grown as a trunk and then branches, which the threads share.
    """

    def __init__(
        self, ranked: Ranked, targets: Means | Classes, recipe: Recipe, most_rows: int, n_threads: int = 0
    ) -> None:
        if recipe.forced:
            limits = recipe.limits._replace(
                forced=ranked.as_ranks(recipe.forced), n_forced=len(recipe.forced)
            )
            recipe = replace(recipe, limits=limits)
        self._ranked, self._targets, self._recipe, self._most_rows = ranked, targets, recipe, most_rows
        cells, deep = most_rows * recipe.limits.max_features, recipe.limits.max_depth > _TRUNK_DEPTH + 2
        self._n_threads = n_threads if deep and cells >= _CELLS_WORTH_THREADS else 0
        self._noting = bool(ranked.merged or recipe.limits.monotonic or self._n_threads)
        self._pruned = recipe.pruning != Pruning()
        self._scratch = threading.local()
        self._halt = np.zeros(1, np.uint8)
        self.takes_batches = not (self._noting or self._pruned)

    def halt(self) -> None:
        """Cuts short the trees that are growing now."""
        self._halt[0] = True

    def grow(self, roots: Roots) -> Trees:
        """One tree for each root, of which there is only one unless the nursery `takes_batches`."""
        limits, max_leaves = self._recipe.limits, self._recipe.pruning.max_leaves
        if max_leaves is not None:
            return self._grow_best_first(roots, max_leaves)
        if self._pruned or limits.monotonic or self._n_threads:
            sapling = self._grow_sapling(roots, limits)
            return self._finish(self._prune(sapling)[0] if self._pruned else sapling)
        shapes, n_noted = self._grow_shapes(roots, limits)
        if n_noted and self._hides_values(shapes, n_noted).any():
            return self._finish(self._regrow_unsplit(shapes, n_noted, limits))
        return finish(shapes, len(roots.buds), self._targets, limits.logarithmic)

    def _grow_sapling(self, roots: Roots, limits: Limits) -> Sapling:
        def whole(root: Roots) -> Sapling:
            return self._regrow_unsplit(*self._grow_shapes(root, limits), limits)

        if not self._n_threads:
            return whole(roots)
        shapes, n_noted = self._grow_shapes(
            roots, limits._replace(paused_below=self._most_rows >> _TRUNK_DEPTH)
        )
        trunk, sizes = Sapling.of(shapes, 1, n_noted), shapes.noted_buds["size"][:n_noted]
        largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        buds, leaves = shapes.noted_buds[largest_first], shapes.noted_leaves[largest_first]
        starts = [Roots(buds[at : at + 1], trunk.ids, trunk.weights) for at in range(len(buds))]
        branches = thread_map(whole, starts, self._n_threads)
        if not branches:
            return trunk
        return trunk.graft(leaves, Sapling.joined(branches), np.array([len(one.splits) for one in branches]))

    def _grow_best_first(self, roots: Roots, max_leaves: int) -> Trees:
        """Grows only as deep as the best splits turn out to reach."""
        deepest, depth = min(self._recipe.limits.max_depth, max_leaves - 1), max_leaves.bit_length() + 3
        while True:
            limits = self._recipe.limits._replace(max_depth=min(depth, deepest))
            sapling, reached = self._prune(self._grow_sapling(roots, limits))
            if reached < depth or depth >= deepest:
                return self._finish(sapling)
            depth *= 3

    def _grow_shapes(self, roots: Roots, limits: Limits) -> tuple[Shapes, int]:
        scratch, n_trees, weighted = self._scratch, len(roots.buds), roots.weights.ndim > 0
        if not hasattr(scratch, "search"):
            scratch.search, scratch.n_trees = self._new_search(weighted), 0
            scratch.workspace = new_workspace(self._most_rows, scratch.search.layer_rows, weighted=weighted)
        if n_trees > scratch.n_trees:
            n_rows = min(n_trees * self._most_rows, len(roots.ids))
            scratch.shapes = new_shapes(
                n_trees, n_rows, self._recipe.limits, noting=self._noting, weighted=weighted
            )
            scratch.n_trees = n_trees
        if not self._ranked.ranks.n_places:
            limits = limits._replace(max_depth=0)
        n_noted = grow(
            scratch.search, self._targets, limits, roots, scratch.workspace, scratch.shapes, self._halt
        )
        return scratch.shapes, n_noted

    def _new_search(self, weighted: bool) -> Any:
        targets, limits, splitter = self._targets, self._recipe.limits, self._recipe.splitter
        if isinstance(self._ranked.ranks, SparseRanks):
            return sparse_search(
                self._ranked.ranks, targets, limits, at_random=splitter == "random", weighted=weighted
            )
        new = exact_search if splitter == "best" or not tiles_can_score(targets, limits) else sampled_search
        return new(self._ranked.ranks, targets, limits, at_random=splitter == "random", weighted=weighted)

    def _hides_values(self, shapes: Shapes, n_noted: int) -> np.ndarray:
        """For each noted leaf: whether it found no split, and has different values that share a rank."""
        buds, hides = shapes.noted_buds[:n_noted], np.zeros(n_noted, bool)
        ranks = self._ranked.ranks
        if isinstance(ranks, Ranks) and self._ranked.merged:
            merged = np.flatnonzero(ranks.columns["merged"])
            ids, leaves = shapes.ids[_positions(buds), None], np.repeat(np.arange(n_noted), buds["size"])
            keys = leaves[:, None] << 32 | ranks.by_column[merged * ranks.n_rows + ids]
            order = keys.argsort(axis=0)
            keys = np.take_along_axis(keys, order, axis=0)
            values = np.take_along_axis(self._ranked.features[ids, merged], order, axis=0)
            differ = (values[1:] < values[:-1]) | (values[1:] > values[:-1])
            hides[keys[1:][differ & (keys[1:] == keys[:-1])] >> 32] = True
        return hides

    def _regrow_unsplit(self, shapes: Shapes, n_noted: int, limits: Limits) -> Sapling:
        """Ranks again the rows of leaves that merged ranks may have kept from splitting, and grows them on."""
        sapling = Sapling.of(shapes, 1, n_noted)
        unsplit = self._hides_values(shapes, n_noted)
        if not unsplit.any():
            return sapling
        buds, leaves = shapes.noted_buds[:n_noted][unsplit], shapes.noted_leaves[:n_noted][unsplit]
        shoots, n_splits, limits = [], [], limits._replace(n_forced=0)
        # Each lot is small enough for every value in it to get a rank of its own.
        lots = buds["size"].cumsum() // (MOST_SHORT_RANKS // 2)
        for lot in np.split(buds, np.flatnonzero(np.diff(lots)) + 1):
            at = _positions(lot)
            lot["start"], ids = lot["size"].cumsum() - lot["size"], shapes.ids[at]
            features = self._ranked.features[ids]
            ranked = Ranked(features, rank_table(features, len(ids), 0, 1), merged=False)
            nursery = Nursery(
                ranked, self._targets.take(ids), replace(self._recipe, limits=limits, forced=()), len(ids)
            )
            roots = Roots(lot, np.arange(len(ids), dtype=np.uint32), weights_at(shapes.weights, at))
            grown, n_bounded = nursery._grow_shapes(roots, limits)
            shoot = Sapling.of(grown, len(lot), n_bounded)
            shoots.append(replace(shoot, ids=ids[shoot.ids]))
            n_splits.append(grown.n_splits)
        return sapling.graft(leaves, Sapling.joined(shoots), np.concatenate(n_splits))

    def _prune(self, sapling: Sapling) -> tuple[Sapling, int]:
        """The sapling cut back, and the depth that growth reached before costs were counted."""
        pruning, n_outputs = self._recipe.pruning, getattr(self._targets, "n_classes", 0)
        nodes = Nodes(self._finish(sapling), 0, n_outputs, self._recipe.impurity)
        kept = grown_splits(nodes, pruning)
        reached = int(nodes.depth[kept].max(initial=-1)) + 1
        if pruning.cost_of_leaf:
            kept = affordable_splits(nodes, kept, pruning.cost_of_leaf)
        return sapling.cut_back(nodes, kept), reached

    def _finish(self, sapling: Sapling) -> Trees:
        trees = finish(sapling.as_shapes(self._targets), 1, self._targets, self._recipe.limits.logarithmic)
        if self._recipe.limits.monotonic:
            trees.values.clip(*sapling.bounds.T, out=trees.values)
        return trees


def _positions(buds: np.ndarray) -> np.ndarray:
    """Where the buds' rows lie, one bud after another."""
    sizes = buds["size"]
    return np.repeat(buds["start"] - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
