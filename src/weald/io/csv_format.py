"""Detecting the separator and the header of a CSV file from its first rows.

Arrow detects neither a separator nor a title. So it parses the first rows with each usual separator, and the one
that gives most rows the same number of cells is taken.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.csv

from weald.io.header import HEAD_ROWS, Row, locate_header, read_header, usual_width
from weald.io.options import ReadOptions

# In order of preference: a file of tabs or semicolons may have a comma in every row, but rarely the reverse.
_SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"
_MOST_LINES_IN_CELLS = 1000


@dataclass(frozen=True)
class CsvFormat:
    separator: str
    quotes: bool | None
    padded: bool = False
    """Whether a space follows each separator."""

    def parse(self, text: bytes, width: int, on_invalid: Callable[[Any], str] | None = None) -> pa.Table:
        """Every row, even an empty one, as `width` columns of text. Rows of other widths go to `on_invalid`."""
        names = list(map(str, range(width)))
        return pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                quote_char=self.quotes is not False and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_invalid,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,  # `TextBlocks` has checked it.
                default_column_type=pa.large_string(),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def without_padding(self, text: bytes) -> bytes:
        """Drops the spaces before quoted cells, where Arrow would take the quotes for text."""
        if b' "' not in text or self.quotes is False or self.separator == " ":
            return text
        return re.sub(
            rb'(?<![^\r\n%b]) *("(?:[^"]|"")*+")' % re.escape(self.separator).encode(), rb"\1", text
        )

    def split(self, text: bytes, n_rows: int) -> list[Row]:
        """The first rows as cells. Arrow takes rows of one width, so the others are padded and parsed together."""
        others: list[Any] = []

        def cells(text: bytes, width: int) -> list[Row]:
            table = self.parse(text, width, lambda row: others.append(row) or "skip")  # type: ignore[func-returns-value]
            columns = ([cell or "" for cell in column[:n_rows].to_pylist()] for column in table.columns)
            return list(zip(*columns, strict=True))

        rows = cells(self.without_padding(text), text.splitlines()[0].count(self.separator.encode()) + 1)
        if irregular := [row for row in others if row.number <= n_rows]:
            width = max(row.actual_columns for row in irregular)
            padded = "".join(
                row.text + self.separator * (width - row.actual_columns) + "\n" for row in irregular
            )
            # Only a last row that ends inside quotes is skipped again.
            for row, found in zip(
                irregular, [*cells(padded.encode(), width), (irregular[-1].text,)], strict=False
            ):
                rows.insert(row.number - 1, found[: row.actual_columns])
        return rows[:n_rows]


def _score(rows: list[Row]) -> tuple[float, int]:
    """The share of rows, from the header on, that have the usual number of cells, and how early the header is."""
    if not any("".join(row).strip() for row in rows) or len(rows[index := locate_header(rows)]) == 1:
        return 0, 0
    widths = [len(row) for row in rows[index:] if any(row)]
    width = usual_width(rows[index:])
    return round((width > 1) * widths.count(width) / len(widths), 1) + 1, -index


def detect_format(head: bytes, options: ReadOptions) -> tuple[CsvFormat, list[str], int, int]:
    """The format of the file that opens with `head`, its columns, and the rows and the bytes above its data."""
    n_rows = HEAD_ROWS + max([0, *options.header_rows])
    lines = head.splitlines(keepends=True)[: n_rows + min(head.count(b'"'), _MOST_LINES_IN_CELLS)]
    text = b"".join(lines) or b"\n"
    declared = re.match(rb'"?sep=([ -~\t])', text)  # Excel's own way of naming it.
    given = options.separator or (declared[1].decode() if declared else "")
    candidates = given or [mark for mark in _SEPARATORS if mark.encode() in text]
    splits = {mark: CsvFormat(mark, options.quotes).split(text, n_rows) for mark in candidates}
    scores = {mark: _score(rows) for mark, rows in splits.items()}
    separator = given or max(scores, key=scores.__getitem__, default=_NO_SEPARATOR)
    # One column, unless its bare commas are no decimal marks: then the header is too short.
    if not given and scores.get(separator, (0, 0)) == (0, 0):
        separator = "," if re.match(rb'\s*[^\r\n,;\t]*[\r\n]+(?!["\d])[^\r\n,]*,', text) else _NO_SEPARATOR
    rows = splits.get(separator) or CsvFormat(separator, options.quotes).split(text, n_rows)

    names, rows_above = read_header(rows, options.header_rows)
    lines_above = sum(1 + len(re.findall(r"\r\n?|\n", " ".join(row))) for row in rows[:rows_above])
    unquoted = re.sub(rb'"[^"]*"', b'""', text[:100_000])
    padded = 2 * unquoted.count(f"{separator} ".encode()) > unquoted.count(separator.encode())
    return CsvFormat(separator, options.quotes, padded), names, rows_above, sum(map(len, lines[:lines_above]))
