"""What a whole file says about the spelling of its numbers, where one column alone does not."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.io.rows import origin
from weald.table.cells import Unreadable, trimmed, whole
from weald.table.number_text import decimal_mark, looks_like_number, read_numbers
from weald.table.schema import Column

_GLANCE = 1000
_CLEAR_LEAD = 5


def file_decimal(table: pa.Table) -> str:
    """The decimal mark to assume in a column whose values, such as 1,234, would fit either.

    It is the mark that the other columns use. If none shows one it is a point, except between semicolons or
    in a sheet's text cells, which are as much at home where the mark is a comma.
    """
    in_doubt = origin(table) in (";", "sheet")
    glances = (column.slice(0, _GLANCE).cast(pa.large_string()) for column in table.columns)
    if not in_doubt and not any(pc.any(pc.match_substring(text, ",")).as_py() for text in glances):
        return "."
    votes = {".": 0, ",": 0}
    doubtful = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if abs(votes["."] - votes[","]) >= _CLEAR_LEAD:
            break
        if marked := _marked_numbers(column.slice(0, _GLANCE)):
            if mark := _settled_mark(marked):
                votes[mark] += 1
            else:
                doubtful[name] = marked[0].as_py()
    if votes["."] == votes[","] and in_doubt:
        for name, value in doubtful.items():
            if (marked := _marked_numbers(table[name])) and not _settled_mark(marked):
                raise InputError(
                    f"Column {name!r} holds numbers such as {value!r}, and nothing in the file shows whether "
                    "that mark stands for decimals or thousands. Give decimal=',' or decimal='.' (--decimal)."
                )
    return max(votes, key=votes.__getitem__)


def check_decimal(column: Column, text: pa.ChunkedArray, low: float, high: float) -> None:
    """Refuse numbers that fit either mark, if only the other one puts them in the training range."""
    first = text.slice(0, 1).cast(pa.large_string()).to_pylist()
    with suppress(ValueError, TypeError, IndexError):  # Nearly always the first value shows that all is well.
        if column.decimal == "." and "." in first[0] and low <= float(first[0]) <= high:
            return
    marked = _marked_numbers(text.slice(0, _GLANCE))
    if not marked or not all(map(looks_like_number, marked.to_pylist())) or _settled_mark(marked):
        return
    other = "," if column.decimal == "." else "."
    try:
        as_stored, otherwise = (read_numbers(marked, mark).to_numpy() for mark in (column.decimal, other))
    except Unreadable:  # The two marks are mixed, which converting the column reports with its row.
        return
    if not ((low <= as_stored) & (as_stored <= high)).any() and low <= np.median(otherwise) <= high:
        raise InputError(
            f"Column {column.name!r} holds numbers such as {marked[0].as_py()!r}, but ran from "
            f"{low:g} to {high:g} in training. Say which mark stands for decimals: "
            f"--decimal {other} or --decimal {column.decimal}"
        )


def _marked_numbers(column: pa.ChunkedArray) -> pa.Array | None:
    column = column.cast(pa.large_string())
    marked = whole(column.filter(pc.match_substring_regex(column, "[0-9][.,][0-9]")))
    if not len(marked) or not looks_like_number(marked[0].as_py().strip()):
        return None
    return trimmed(marked)


def _settled_mark(text: pa.Array) -> str | None:
    mark = decimal_mark(text, ".")
    return mark if mark == decimal_mark(text, ",") else None
