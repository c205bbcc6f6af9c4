"""`rules`: a tree, or one row's path through it, as text."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from weald.explain.arguments import model_of, require_count, require_position, table_of
from weald.explain.columns import typed_column
from weald.explain.labels import shown_value
from weald.explain.split_text import MISSING_NOTE, SplitText
from weald.runtime.results import counted, printable
from weald.table.categories import UNSEEN
from weald.table.column_reading import read_column
from weald.table.encode import match_columns
from weald.table.frames import Table
from weald.trees.nodes import NONE
from weald.trees.prediction import find_leaves

_MOST_LINES = 200


class RuleText(str):
    """A string that the Python prompt and notebooks show without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


def rules(model: Any, X: Any = None, *, row: int = 0, tree: int = 0, max_depth: int | None = None) -> str:
    """One of a model's trees as text or, given `X`, one row's path through it.

    Parameters
    ----------
    model : estimator
        A fitted weald model.
    X : table, optional
        The table that holds the row. Without it, the whole tree is shown.
    row : int, default 0
        The position of the row in `X`.
    tree : int, default 0
        The position of the tree in the model.
    max_depth : int, optional
        The depth to show. By default it is the greatest that fits in 200 lines.
    """
    splits = SplitText(model_of(model, "rules"), tree)
    if X is None:
        lines = _whole_tree(splits, max_depth)
    else:
        table = table_of(X)
        lines = _path(splits, table.take([require_position(row, table.n_rows, "row")]))
    return RuleText("\n".join(map(printable, [splits.heading(), *lines])))


def _summary(splits: SplitText, node: int) -> str:
    return f"{splits.prediction_at(node)}, from {counted(splits.nodes.size[node], 'row')}"


def _rule(splits: SplitText, node: int) -> str:
    parent = splits.nodes.parent[node]
    condition = splits.conditions_at(parent)[int(splits.nodes.right[parent] == node)]
    return f"{splits.name_at(parent)} {condition}"


def _whole_tree(splits: SplitText, max_depth: int | None) -> Iterator[str]:
    nodes = splits.nodes
    if max_depth is None:
        max_depth = int(
            sorted(nodes.depth)[_MOST_LINES] - 1 if nodes.n_nodes > _MOST_LINES else nodes.n_nodes
        )
    require_count(max_depth, "max_depth", 0)
    yield f"all rows: {_summary(splits, 0)}"
    for node in (nodes.depth <= max_depth).nonzero()[0][1:]:
        cut_off = " ..." if nodes.depth[node] == max_depth and not nodes.is_leaf[node] else ""
        yield f"{'|  ' * nodes.depth[node]}{_rule(splits, node)}: {_summary(splits, node)}{cut_off}"
    if nodes.depth.max() > max_depth:
        yield f"The tree is {nodes.depth.max()} deep, and is cut off at max_depth={max_depth}."
    yield MISSING_NOTE


def _path(splits: SplitText, row: Table) -> Iterator[str]:
    model, nodes = splits.model, splits.nodes
    leaf = find_leaves(model.ensemble.trees.select([splits.tree]), model.encode(row, 1), 1)[0, 0]
    path = [nodes.node_of_leaf[leaf]]
    while (parent := nodes.parent[path[-1]]) != NONE:
        path.append(parent)
    places = dict(zip(model.schema.names, match_columns(model.schema, row), strict=True))
    yield f"all rows: {_summary(splits, 0)}"
    for node in reversed(path[:-1]):
        parent = nodes.parent[node]
        column = splits.column_at(parent)
        cell = row.values(places[column.name])
        value = typed_column(column, cell).iloc[0]
        if splits.is_word_split(parent):
            rule = _rule(splits, node)
        elif column.kind == "category" and read_column(column, cell).expand()[0] == UNSEEN:
            rule = f"{splits.name_at(parent)} is an unseen category"
        elif pd.isna(value):
            rule = f"{splits.name_at(parent)} is missing"
        else:
            rule = f"{_rule(splits, node).removesuffix(' or missing')} (here {shown_value(value)})"
        yield f"{rule}: {_summary(splits, node)}"
