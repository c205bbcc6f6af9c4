"""Columns from formats in which every cell has a type of its own: sheets and JSON."""

import datetime
import json
from collections.abc import Sequence

import pyarrow as pa


def cell_text(value: object) -> str:
    """A cell as it would stand in a CSV file."""
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


def column_of(cells: Sequence[object]) -> pa.Array:
    """The cells in the type that they share, or else as text, for the rules on text to decide."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {datetime.date, datetime.datetime}:
        midnight = datetime.time()
        return pa.array(
            [datetime.datetime.combine(c, midnight) if type(c) is datetime.date else c for c in cells]
        )
    if kinds <= {int, float} or kinds in ({bool}, {str}, {datetime.date}, {datetime.datetime}):
        try:
            return pa.array(cells, None if kinds else pa.string())
        except (OverflowError, pa.ArrowInvalid):  # Whole numbers too long for any number type.
            pass
    return pa.array([None if cell is None else cell_text(cell) for cell in cells], pa.string())
