"""What any model made of trees tells of its structure, in the forms that scikit-learn uses."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from weald.estimators.base import Estimator
from weald.model.model import Model
from weald.runtime.threads import thread_map
from weald.table.encode import encode
from weald.table.schema import Schema
from weald.trees.nodes import Nodes
from weald.trees.prediction import find_leaves

_UNDEFINED = -2  # scikit-learn's feature and threshold at a leaf.


class MadeOfTrees(Estimator):
    @property
    def n_outputs_(self) -> int:
        return len(self._model.link.classes_per_target) or self._model.core.n_outputs

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the impurity removed. A date's parts count together, and unused columns 0.

        It favours columns with many values; `weald.explain.importance` does not.
        """
        schema = self._model.schema
        shares = self._model.ensemble.importances(len(schema.features), self._n_threads)
        if not schema.is_identity:
            shares = np.bincount([feature.source for feature in schema.features], shares, len(schema.columns))
        given = getattr(self, "feature_names_in_", None)
        if given is None and len(shares) == self.n_features_in_:
            return shares
        by_name = dict(zip(schema.names, shares, strict=True))
        return np.array(
            [by_name.get(name, 0.0) for name in (range(self.n_features_in_) if given is None else given)]
        )

    def apply(self, X: Any) -> np.ndarray:
        """The node number of each row's leaf in each member's main tree, of shape (n, n_estimators)."""
        ensemble = self._model.ensemble
        firsts = range(ensemble.n_trees)[ensemble.places("main")]
        leaves = find_leaves(
            ensemble.trees.select(firsts), self._model.encode(X, self.n_jobs), self._n_threads
        )
        nodes = thread_map(
            lambda member: ensemble.nodes(firsts[member]).node_of_leaf[leaves[:, member]],
            range(ensemble.n_members),
            ensemble.threads_for_nodes(self._n_threads),
        )
        return np.column_stack(nodes)

    def decision_path(self, X: Any) -> Any:
        """A sparse matrix of shape (n, n_nodes) that marks the nodes passed, and each member's first column in it."""
        main = self._model.ensemble.only("main")
        paths = [_paths(main.nodes(member), ends) for member, ends in enumerate(MadeOfTrees.apply(self, X).T)]
        return sparse.hstack(paths, format="csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def _member(self, kind: type[Estimator], number: int) -> Any:
        """One member as an estimator of its own, on this one's arrays."""
        model, own = self._model, self._parameters()
        member = kind(
            **{name: own[name] for name in kind()._parameters() if name in own and name != "splitter"}
        )
        link = model.link.plain
        member.__dict__.update(
            {name: vars(self)[name] for name in Estimator._saved_attributes if name in vars(self)},
            model_=Model(
                model.schema, model.ensemble.members(number, number + 1), link, model.outcome, model.origin
            ),
        )
        return member

    def __getstate__(self) -> dict[str, Any]:
        """Views are made again on demand, and would each be pickled as a copy."""
        return {
            name: value
            for name, value in super().__getstate__().items()
            if name not in ("estimators_", "tree_")
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _paths(nodes: Nodes, ends: np.ndarray) -> Any:
    starts = np.concatenate([[0], (nodes.depth[ends] + 1).cumsum()])
    passed = np.empty(starts[-1], np.int64)
    at, node = starts[:-1], ends
    while len(node):
        passed[at + nodes.depth[node]] = node
        at, node = at[node > 0], nodes.parent[node[node > 0]]
    return sparse.csr_matrix((np.ones(len(passed), np.int64), passed, starts), (len(ends), nodes.n_nodes))


class TreeView:
    """A read-only tree with the attributes of scikit-learn's `tree_`. Features are the encoded ones."""

    def __init__(self, model: Model) -> None:
        nodes, classes_per_target = model.ensemble.nodes(0), model.link.classes_per_target
        if classes_per_target:
            by_target = model.link.by_target(model.link(nodes.value))
            value = np.stack(
                [np.pad(head, ((0, 0), (0, max(classes_per_target) - head.shape[1]))) for head in by_target],
                axis=1,
            )
        else:
            value = nodes.value[:, :, None]
        attributes: dict[str, Any] = {
            "node_count": nodes.n_nodes,
            "capacity": nodes.n_nodes,
            "n_leaves": nodes.n_nodes // 2 + 1,
            "max_depth": int(nodes.depth.max()),
            "n_features": len(model.schema.features),
            "n_outputs": value.shape[1],
            "n_classes": np.array(classes_per_target or [1] * value.shape[1]),
            "max_n_classes": value.shape[2],
            "children_left": nodes.left,
            "children_right": nodes.right,
            "feature": np.where(nodes.is_leaf, _UNDEFINED, nodes.feature),
            "threshold": np.where(nodes.is_leaf, _UNDEFINED, nodes.threshold),
            "missing_go_to_left": (~nodes.missing_right & ~nodes.is_leaf).astype(np.uint8),
            "impurity": nodes.impurity,
            "n_node_samples": nodes.size,
            "weighted_n_node_samples": nodes.cover * model.origin.weight_unit,
            "value": value,
            "_nodes": nodes,
            "_trees": model.ensemble.trees.select([0]),
        }
        for array in attributes.values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False
        vars(self).update(attributes)

    def compute_node_depths(self) -> np.ndarray:
        return self._nodes.depth + 1

    def apply(self, features: Any) -> np.ndarray:
        features = encode(Schema.of_numbers(self.n_features), features)
        return self._nodes.node_of_leaf[find_leaves(self._trees, features, 1)[:, 0]]

    def decision_path(self, features: Any) -> Any:
        return _paths(self._nodes, self.apply(features))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"weald's tree_ has no attribute {name!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("tree_ is read-only.")
