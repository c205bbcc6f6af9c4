"""The dialect of a CSV file, from its first rows: the separator, the header and the columns."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from weald.errors import InputError
from weald.io.blocks import LONGEST_ROW
from weald.io.header import HEAD_ROWS, Row, choose_header, column_names, find_header, usual_width

# In order of preference: a file of tabs or semicolons may have a comma in every row, but rarely the reverse.
_SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Dialect:
    separator: str
    padded: bool
    """Whether a space follows each separator."""
    names: list[str]
    header_rows: int
    """The rows above the data, the header included."""
    header_bytes: int


def split_rows(lines: io.StringIO, separator: str, padded: bool) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_ROW))
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded and separator != " ")


def _first_rows(text: str, separator: str, count: int) -> list[Row]:
    return list(islice(split_rows(io.StringIO(text, newline=""), separator, padded=True), count))


def _find_separator(text: str) -> str:
    if declared := re.match(r'"?sep=([ -~\t])', text):  # Excel's own way of naming it.
        return declared[1]
    best, best_merit = _NO_SEPARATOR, (0.0, -HEAD_ROWS)
    for separator in _SEPARATORS:
        rows = _first_rows(text, separator, HEAD_ROWS) if separator in text else []
        if not any(cell.strip() for row in rows for cell in row):
            continue
        index = find_header(rows)
        if len(rows[index]) > 1:
            table = [row for row in rows[index:] if "".join(row).strip()]
            width = usual_width(table)
            agreeing = sum(len(row) == width > 1 for row in table) / len(table)
            if (merit := (round(agreeing, 1), -index)) > best_merit:
                best, best_merit = separator, merit
    if best == _NO_SEPARATOR and re.match(r'\s*[^\r\n,;\t]*[\r\n]+(?!["\d])[^\r\n,]*,', text):
        return ","  # A header that is too short, more likely than one column with bare commas.
    return best


def find_dialect(head: str, separator: str | None, header_row: int | None) -> Dialect:
    """The dialect of the file that opens with `head`, which ends at the end of a line."""
    if separator is None:
        separator = _find_separator(head)
    elif len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(f"The separator must be one ASCII character, such as ';', not {separator!r}.")

    rows = _first_rows(head, separator, HEAD_ROWS + max(header_row or 0, 0))
    index = choose_header(rows, header_row)
    header = rows[index]
    # Either the header or the rows may have a spare separator at the end.
    width = usual_width(rows[index + 1 :])
    named = max(place + 1 for place, cell in enumerate(header) if cell.strip())
    spare_cells = (row[len(header) :] for row in rows[index + 1 :] if len(row) == width)
    if width < named or any(cell.strip() for cells in spare_cells for cell in cells):
        width = len(header)

    lines = io.StringIO(head, newline="")
    for _ in islice(split_rows(lines, separator, padded=True), index + 1):
        pass
    above_data = head[: lines.tell()]
    unquoted = re.sub(r'"[^"]*"', '""', head[:100_000])
    padded = 2 * unquoted.count(f"{separator} ") > unquoted.count(separator)
    return Dialect(separator, padded, column_names(header, width), index + 1, len(above_data.encode()))
