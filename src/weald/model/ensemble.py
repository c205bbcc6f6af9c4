"""A base plus weighted trees: the core of every forest, single tree, booster and blend."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from weald.errors import require_intact
from weald.runtime.threads import thread_map
from weald.trees import packing
from weald.trees.gains import Impurity
from weald.trees.nodes import NONE, Nodes
from weald.trees.prediction import add_trees
from weald.trees.row_prediction import sum_trees
from weald.trees.small_tree_prediction import add_small_trees
from weald.trees.storage import Trees

_NODES_WORTH_THREADS, _MEMBERS_AT_ONCE = 5_000, 64

TreeRole = Literal["main", "residual", "trend", "outlier"]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The raw score is `base` plus `scale` times the weighted sum of the trees.

    A member is `trees_per_member` consecutive trees: a booster's stage, or a forest's trees
    with the `roles` that are listed. A forest's members are `averaged`.
    """

    kind: ClassVar[str] = "trees"

    trees: Trees
    base: np.ndarray
    averaged: bool = True
    trees_per_member: int = 1
    impurity: Impurity = Impurity()  # noqa: RUF009
    grown_importances: np.ndarray | None = None  # Kept where the leaves were changed after growing.
    roles: tuple[TreeRole, ...] = ()  # Of each tree in a member. Empty if a member's trees are all alike.

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    @property
    def n_trees(self) -> int:
        return len(self.trees.index)

    @property
    def n_members(self) -> int:
        return self.n_trees // self.trees_per_member

    @property
    def n_nodes(self) -> int:
        return int(2 * self.trees.index["n_splits"].sum()) + self.n_trees

    @property
    def scale(self) -> float:
        return 1 / self.n_members if self.averaged else 1.0

    def nodes(self, tree: int) -> Nodes:
        return Nodes(self.trees, tree, self.n_outputs, self.impurity)

    def threads_for_nodes(self, n_threads: int) -> int:
        """Listing small trees is mostly Python, in which threads only wait for each other."""
        return n_threads if self.n_nodes > _NODES_WORTH_THREADS * self.n_trees else 1

    def members(self, start: int, stop: int) -> "Ensemble":
        """Some of the members, sharing this ensemble's arrays."""
        trees = self.trees.select(slice(start * self.trees_per_member, stop * self.trees_per_member))
        return replace(self, trees=trees, grown_importances=None)

    def places(self, role: TreeRole) -> slice:
        """Where each member's tree of this role is. Without roles, a member's first tree is its main one."""
        return slice((self.roles or ("main",)).index(role), None, self.trees_per_member)

    def only(self, role: TreeRole) -> "Ensemble":
        """Members of one tree each, sharing this ensemble's arrays."""
        return replace(self, trees=self.trees.select(self.places(role)), trees_per_member=1, roles=())

    def with_weight(self, role: TreeRole, weight: float) -> "Ensemble":
        trees = self.trees._replace(index=self.trees.index.copy())
        trees.index["weight"][self.places(role)] = weight
        return replace(self, trees=trees)

    def raw(self, features: Any, n_threads: int) -> np.ndarray:
        """Shape (rows, outputs)."""
        sums = np.zeros((features.shape[0], self.n_outputs))
        (add_trees if self.averaged else add_small_trees)(self.trees, features, sums, n_threads)
        return self._from_sums(sums, self.n_members)

    def raw_row(self, features: np.ndarray) -> np.ndarray:
        return self._from_sums(sum_trees(self.trees, features, self.n_outputs), self.n_members)

    def staged_raw(self, features: Any, n_threads: int) -> Iterator[np.ndarray]:
        """The raw score of the first member, of the first two, and so on."""
        sums = np.zeros((features.shape[0], self.n_outputs))
        for member in range(self.n_members):
            add_trees(self.members(member, member + 1).trees, features, sums, n_threads)
            yield self._from_sums(sums.copy(), member + 1)

    def raw_by_member(self, features: Any, n_threads: int, wanted: np.ndarray | None = None) -> np.ndarray:
        """Each member alone, with shape (rows, members, outputs). `wanted` has a row of bits for each member."""
        trees = self.trees._replace(index=self.trees.index.copy())
        trees.index["slot"] += np.arange(self.n_trees) // self.trees_per_member * self.n_outputs
        sums = np.zeros((features.shape[0], self.n_members * self.n_outputs))
        add_trees(trees, features, sums, n_threads, self.per_tree(wanted))
        return self._from_sums(sums.reshape(-1, self.n_members, self.n_outputs), 1)

    def per_tree(self, by_member: np.ndarray | None) -> np.ndarray | None:
        return None if by_member is None else by_member.repeat(self.trees_per_member, axis=0)

    def _from_sums(self, sums: np.ndarray, n_members: int) -> np.ndarray:
        if self.averaged:
            sums /= n_members
        sums += self.base
        return sums

    def importances(self, n_features: int, n_threads: int = 1) -> np.ndarray:
        """Each feature's share of the impurity that splits removed.

        As in scikit-learn, a forest's members have equal weight, and a booster's trees are weighted by their gain.
        """
        if self.grown_importances is not None:
            return self.grown_importances

        def of_member(member: int) -> np.ndarray:
            trees = range(member * self.trees_per_member, (member + 1) * self.trees_per_member)
            gains = np.sum([_gains_by_feature(self.nodes(tree), n_features) for tree in trees], axis=0)
            return gains / (gains.sum() or 1) if self.averaged else gains

        shares = np.zeros(n_features)
        for first in range(0, self.n_members, _MEMBERS_AT_ONCE):
            members = range(first, min(first + _MEMBERS_AT_ONCE, self.n_members))
            shares += np.sum(thread_map(of_member, members, self.threads_for_nodes(n_threads)), axis=0)
        return shares / (shares.sum() or 1)

    def check(self, n_features: int) -> None:
        require_intact(self.base.ndim == 1 and np.isfinite(self.base).all(), "the base")
        require_intact(self.trees_per_member > 0 and not self.n_trees % self.trees_per_member, "the members")
        require_intact(
            len(self.roles) in (0, self.trees_per_member) and self.roles[:1] in ((), ("main",)), "the members"
        )
        importances = self.grown_importances
        require_intact(importances is None or importances.shape == (n_features,), "the importances")
        packing.check(self.trees, n_features, self.n_outputs)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "trees": packing.pack(self.trees)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, trees=packing.unpack(state["trees"]))


def _gains_by_feature(nodes: Nodes, n_features: int) -> np.ndarray:
    return np.bincount(nodes.feature - NONE, nodes.gain, n_features + 1)[1:] * nodes.weight**2
