"""Columns from formats in which every cell has a type of its own: sheets and JSON."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time

import pyarrow as pa

# Marks a field of text that was partly made from numbers, and so has a decimal point whatever other columns have.
FROM_NUMBERS = {b"decimal": b"."}


def cell_text(value: object) -> str:
    """A cell as it would stand in a CSV file."""
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def table_of(columns: Mapping[str, Sequence[object]]) -> pa.Table:
    """Each column in the type that its cells share, or else as text, for the rules on text to decide."""
    fields, arrays = [], []
    for name, given in columns.items():
        cells = [None if cell == "" else cell for cell in given]
        kinds = set(map(type, cells)) - {type(None)}
        arrays.append(_column_of(cells, kinds))
        fields.append(pa.field(name, arrays[-1].type, metadata=FROM_NUMBERS if float in kinds else None))
    return pa.table(arrays, schema=pa.schema(fields))


def _column_of(cells: Sequence[object], kinds: set[type]) -> pa.Array:
    if kinds == {date, datetime}:
        return pa.array([datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells])
    if kinds <= {int, float} or (len(kinds) == 1 and not kinds & {list, dict}):
        with suppress(OverflowError, pa.ArrowInvalid):  # Long whole numbers, which a float would round.
            return pa.array(cells, None if kinds else pa.string())
    return pa.array([None if cell is None else cell_text(cell) for cell in cells], pa.string())
