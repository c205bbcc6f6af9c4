"""A model's trees as terms: trees with one number per leaf, which is all that ONNX and SQL can hold."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from weald.errors import InputError
from weald.model.ensemble import Ensemble
from weald.trees.nodes import Nodes
from weald.trees.storage import LISTED


@dataclass(frozen=True, eq=False)
class Term:
    """What one tree adds to one output. A child is a later split, or ~i for leaf i."""

    output: int
    feature: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray

    @classmethod
    def constant(cls, output: int, value: float) -> "Term":
        none = np.empty(0, np.int64)
        return cls(output, none, none, none, none, none, np.array([value]))


def terms_of(ensemble: Ensemble, most_splits: int, engine: str) -> list[Term]:
    """The terms in the order of their sum. Refuses more than the engine takes, without making the rest."""
    terms: list[Term] = []
    n_splits = 0
    for tree in range(ensemble.n_trees):
        for term in _by_output(ensemble.nodes(tree)):
            terms.append(term)
            n_splits += len(term.threshold)
        if n_splits > most_splits:
            raise _too_large(ensemble, n_splits / (tree + 1), most_splits, engine)
    return terms


def features_used(terms: list[Term]) -> list[int]:
    return np.unique(np.concatenate([term.feature for term in terms])).tolist() if terms else []


def _by_output(nodes: Nodes) -> Iterator[Term]:
    """A branch that adds nothing to an output becomes a leaf, which removes most of a many-class tree."""
    values = np.where(nodes.is_leaf[:, None], nodes.value * nodes.weight, 0.0)
    adds = nodes.subtree_sums(values != 0) > 0
    for output in np.flatnonzero(adds[0]).tolist():
        is_split = adds[:, output] & ~nodes.is_leaf
        is_leaf = ~is_split & np.append(True, is_split[nodes.parent[1:]])
        number = np.where(is_split, is_split.cumsum() - 1, -is_leaf.cumsum())
        yield Term(
            nodes.slot + output,
            nodes.feature[is_split],
            nodes.threshold[is_split],
            nodes.missing_right[is_split],
            number[nodes.left[is_split]],
            number[nodes.right[is_split]],
            values[is_leaf, output],
        )


def _too_large(ensemble: Ensemble, splits_a_tree: float, most_splits: int, engine: str) -> InputError:
    n_members, size = ensemble.n_members, splits_a_tree * ensemble.n_trees
    widths = ensemble.trees.index["width"]
    n_terms = int(np.where(widths == LISTED, ensemble.n_outputs, widths).sum())
    fewer = int(0.9 * n_members * most_splits / size)
    enough = max(1, min(n_members, most_splits * n_members // (31 * n_terms)))
    leaves = most_splits * n_members // (enough * n_terms) + 1
    settings = [f"n_estimators={fewer}"] if fewer else []
    if leaves > 1:
        settings.append(f"n_estimators={enough} and " * (n_members > 1) + f"max_leaf_nodes={leaves}")
    remedy = f"It would fit with {', or with '.join(settings)}." if settings else "It has too many classes."
    return InputError(
        f"The model is too large for {engine}: it comes to about {size:,.0f} splits, and the limit is "
        f"{most_splits:,}. {remedy}"
    )
