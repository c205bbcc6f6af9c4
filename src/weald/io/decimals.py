"""The decimal mark of a column whose values, such as 1,234, would fit either."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.io.rows import origin
from weald.io.typed_cells import FROM_NUMBERS
from weald.table.cells import Unreadable, bytes_of, is_text, one_array, trimmed
from weald.table.column import Column
from weald.table.number_text import decimal_mark, looks_like_number, read_numbers

_SAMPLE_ROWS = 1000
_MARKED = "[0-9][.,][0-9]"


def file_decimal(table: pa.Table) -> str:
    """The mark that the file's other columns agree on, or a point if nothing speaks against one.

    Semicolons and a sheet's text cells are as usual with a decimal comma, so they give no default. Between commas,
    1.250 is never taken for a thousand unasked.
    """
    source = origin(table)
    needs_evidence = source in (";", "sheet")
    texts = {
        field.name: one_array(column[:_SAMPLE_ROWS])
        for field, column in zip(table.schema, table.columns, strict=True)
        if is_text(field.type) and field.metadata != FROM_NUMBERS
    }
    if not needs_evidence and not any(
        re.search(rb",[0-9]", bytes_of(text)[0].tobytes()) and _marked_numbers(text)
        for text in texts.values()
    ):
        return "."
    marks, lists, ambiguous = set(), False, {}
    for name, text in texts.items():
        if marked := _marked_numbers(text):
            mark = _clear_mark(marked) or _clear_mark(_marked_numbers(table[name]))
            if mark is None:
                ambiguous[name] = marked[0].as_py()
            elif mark == "," and _may_be_lists(text, marked):
                lists = True
            else:
                marks.add(mark)
    for name, value in ambiguous.items():
        if source == "," and "." in value:
            clear = marks != {","}
        else:
            clear = len(marks) == 1 or not (marks or lists or needs_evidence)
        if not clear:
            raise InputError(
                f"Column {name!r} holds numbers such as {value!r}, and the file does not show whether "
                "that mark stands for decimals or thousands. Give decimal=',' or decimal='.' (--decimal)."
            )
    return "," if marks == {","} and (ambiguous or source != ",") else "."


def _may_be_lists(text: pa.Array, marked: pa.Array) -> bool:
    """Choices such as 1,2 and 3 and 2,4: some stand alone, and each pair is in rising order."""
    pairs = (value.partition(",") for value in marked.to_pylist())
    rising = (a.isdigit() and b.isdigit() and b[0] != "0" and 0 < int(a) < int(b) for a, _, b in pairs)
    return len(marked) < len(text) - text.null_count and all(rising)


def check_decimal(column: Column, text: pa.ChunkedArray, low: float, high: float) -> None:
    """Refuse numbers that fit either mark, if only the other one puts them in the training range."""
    first = text.slice(0, 1).cast(pa.large_string()).to_pylist()
    with suppress(ValueError, TypeError, IndexError):  # Nearly always the first value shows that all is well.
        if column.decimal == "." and "." in first[0] and low <= float(first[0]) <= high:
            return
    marked = _marked_numbers(text.slice(0, _SAMPLE_ROWS))
    if not marked or _clear_mark(marked):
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


def _marked_numbers(text: pa.Array | pa.ChunkedArray) -> pa.Array | None:
    """The values with a point or a comma between digits, if they are numbers."""
    marked = trimmed(one_array(text.filter(pc.match_substring_regex(text, _MARKED))))
    return marked if all(map(looks_like_number, marked[:100].to_pylist())) else None


def _clear_mark(text: pa.Array | None) -> str | None:
    mark = text and decimal_mark(text, ".")
    return mark if text and mark == decimal_mark(text, ",") else None
