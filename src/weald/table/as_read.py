"""What reading a file settled and its typed table no longer shows, such as whether the day came first.

It travels with the table as a note, so that a model fitted on the table reads later files as this one was read.
The note is one string of JSON: pandas copies a frame's `attrs` at every step, and writes them to Parquet.
"""

import json
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from weald.table.cells import Cells, is_text
from weald.table.frames import Table
from weald.table.kinds import DECLARED, Declared, learn_column
from weald.table.schema import Column


def note_of(columns: Iterable[Column], earlier: str = "") -> str:
    """Text is noted only if it was declared: a column that a stray word made text may yet be cleaned."""
    noted = json.loads(earlier or "{}") | {
        str(column.name): [column.kind, column.decimal, column.date_format, column.reason]
        for column in columns
        if column.kind != "levels" or column.reason == DECLARED
    }
    return json.dumps(noted) if noted else ""


def learn_as_read(table: Table, at: int, declared: Declared) -> tuple[Column, Cells]:
    """`learn_column`, with what the table's note says of the column, unless its type has since changed."""
    name, values = table.labels[at], table.values(at)
    if str(name) not in table.noted or isinstance(declared, Column):
        return learn_column(name, values, declared)
    kind, decimal, date_format, reason = table.noted[str(name)]
    if isinstance(values, pa.Array | pa.ChunkedArray) and is_text(values.type):
        if kind != "levels":
            return learn_column(name, values, declared)
        return learn_column(name, values, "text" if declared is None else declared, decimal)
    column, cells = learn_column(name, values, declared)
    if column.kind == kind:
        column = replace(
            column, decimal=decimal, date_format=column.date_format or date_format, reason=reason
        )
    return column, cells
