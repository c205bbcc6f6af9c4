"""`rules`: a tree, or one row's path through it, as text."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from weald.explain import subject
from weald.explain.split_text import GAPS_NOTE, Questions
from weald.runtime.results import counted, printable
from weald.table.encode import match_columns
from weald.table.frames import Table
from weald.trees.nodes import NONE
from weald.trees.prediction import find_leaves

_MOST_LINES = 200


class Text(str):
    """Text that a prompt or a notebook shows as it reads."""

    def __repr__(self) -> str:
        return str(self)


def rules(model: Any, X: Any = None, *, row: int = 0, tree: int = 0, max_depth: int | None = None) -> str:
    """One of a model's trees or, given `X`, the path through it of the row at position `row`.

    Without `max_depth`, a large tree is shown as deep as 200 lines allow.
    """
    questions = Questions(subject.fitted(model, "rules"), tree)
    if X is None:
        lines = _whole_tree(questions, max_depth)
    else:
        table = subject.table_of(X)
        lines = _path(questions, table.take([subject.require_position(row, table.n_rows, "row")]))
    return Text("\n".join(map(printable, [questions.heading(), *lines])))


def _summary(questions: Questions, node: int) -> str:
    return f"{questions.verdict_at(node)}, from {counted(questions.nodes.size[node], 'row')}"


def _rule(questions: Questions, node: int) -> str:
    parent = questions.nodes.parent[node]
    answer = questions.answers_at(parent)[int(questions.nodes.right[parent] == node)]
    return f"{questions.name_at(parent)} {answer}"


def _whole_tree(questions: Questions, max_depth: int | None) -> Iterator[str]:
    nodes = questions.nodes
    if max_depth is None:
        max_depth = int(
            sorted(nodes.depth)[_MOST_LINES] - 1 if nodes.n_nodes > _MOST_LINES else nodes.n_nodes
        )
    subject.require_count(max_depth, "max_depth", 0)
    yield f"all rows: {_summary(questions, 0)}"
    for node in (nodes.depth <= max_depth).nonzero()[0][1:]:
        cut_off = " ..." if nodes.depth[node] == max_depth and not nodes.is_leaf[node] else ""
        yield f"{'|  ' * nodes.depth[node]}{_rule(questions, node)}: {_summary(questions, node)}{cut_off}"
    if nodes.depth.max() > max_depth:
        yield f"The tree is {nodes.depth.max()} deep, and is cut off at max_depth={max_depth}."
    yield GAPS_NOTE


def _path(questions: Questions, row: Table) -> Iterator[str]:
    model, nodes = questions.model, questions.nodes
    leaf = find_leaves(model.ensemble.trees.select([questions.tree]), model.encode(row, 1), 1)[0, 0]
    path = [nodes.node_of_leaf[leaf]]
    while (parent := nodes.parent[path[-1]]) != NONE:
        path.append(parent)
    places = dict(zip(model.schema.names, match_columns(model.schema, row), strict=True))
    yield f"all rows: {_summary(questions, 0)}"
    for node in reversed(path[:-1]):
        parent = nodes.parent[node]
        column = questions.column_at(parent)
        value = subject.readable(column, row.values(places[column.name])).iloc[0]
        if questions.asks_for_word(parent):
            rule = _rule(questions, node)
        elif pd.isna(value):
            rule = f"{questions.name_at(parent)} is missing"
        else:
            rule = f"{_rule(questions, node).removesuffix(' or missing')} (here {subject.shown_value(value)})"
        yield f"{rule}: {_summary(questions, node)}"
