"""CSV and TSV as batches of text. Arrow does all the parsing; this file reports what it would let pass."""

import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from io import BufferedReader
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from weald.errors import InputError
from weald.io.dialect import Dialect, find_dialect
from weald.io.formulas import may_be_guarded, unguard
from weald.io.header import is_amount, unnamed
from weald.io.options import ReadOptions
from weald.io.rows import ORIGIN, data_rows
from weald.io.text import BLOCK_BYTES, LONGEST_ROW, TOO_LONG, TextBlocks
from weald.table.cells import bytes_of

_MOST_BYTES = 4 * LONGEST_ROW  # What Arrow asks for at a time. It gets less: see `_Feed`.
_HEAD_BYTES = 1 << 17
_HEAD_LINES = 12
_NO_QUOTES = "give quotes=False (--no-quotes) if quotes are plain text in this file"


def csv_batches(
    stream: BufferedReader, options: ReadOptions, reopen: Callable[[], BufferedReader] | None
) -> Iterator[pa.Table]:
    """Batches of text columns, with empty cells as nulls.

    A file that can be reopened is first parsed on all cores. Arrow counts no rows then, so if one is irregular,
    the file is read again in order.
    """
    text = TextBlocks(stream)
    head = text.next(_HEAD_BYTES)
    while text.lines < _HEAD_LINES and len(head) < LONGEST_ROW and (more := text.next(len(head))):
        head += more
    dialect, names, rows_above, start = find_dialect(head, options)
    feed = _Feed(head[start:], text, dialect, _block_bytes(len(names)))

    def parsed() -> Iterator[pa.Table]:
        nonlocal feed
        if reopen and stream.peek():
            try:
                yield pyarrow.csv.read_csv(
                    feed, *dialect.arrow_options(len(names), _MOST_BYTES, threads=True)
                )
                return
            except pa.ArrowInvalid:
                again = TextBlocks(reopen())
                feed = _Feed(again.next(len(head))[start:], again, dialect, LONGEST_ROW)
        yield from _in_order(feed, dialect, names, rows_above)

    def checked() -> Iterator[pa.Table]:
        n_rows, closed = rows_above, True
        for batch in parsed():
            if n_rows + len(batch) != feed.text.lines + feed.added_lines and dialect.quotes is None:
                _refuse_merged_rows(batch, dialect, names, n_rows)
            n_rows += len(batch)
            columns = batch.columns
            closed = not len(batch) or not columns[-1][-1].is_valid
            if dialect.padded:
                columns = [pc.utf8_trim_whitespace(column) for column in columns]
                columns = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
            if feed.guarded:
                columns = [unguard(column) for column in columns]
            yield pa.table(columns, names=names, metadata={ORIGIN: dialect.separator})
        if not closed:
            raise _never_closed(n_rows)

    return data_rows(checked(), names, rows_above)


def _block_bytes(width: int) -> int:
    """Wide tables get larger blocks, or the cost of each column in each block would outgrow the parsing."""
    return min(max(BLOCK_BYTES, 4096 * width), LONGEST_ROW)


class _Feed:
    """The file that Arrow reads: the rows of data, and then an empty row, which only an open quote can hide."""

    closed = False

    def __init__(self, start: bytes, text: TextBlocks, dialect: Dialect, size: int) -> None:
        self._start, self.text, self._dialect, self._size = start, text, dialect, size
        self.guarded = False
        self.added_lines = 0

    def read(self, _: int) -> bytes:
        block, self._start = self._start or self.text.next(self._size), b""
        if not self.added_lines and not self.text.stream.peek():
            block, self.added_lines = block + b"\n\n", 2
        self.guarded |= may_be_guarded(block)
        return self._dialect.without_padding(block) if self._dialect.padded else block

    def close(self) -> None:
        self.closed = True


def _in_order(feed: _Feed, dialect: Dialect, names: list[str], rows_above: int) -> Iterator[pa.Table]:
    """Every row, with lines of spaces and spare separators at a row's end allowed."""
    width, separator = len(names), dialect.separator
    named = max(place + 1 for place, name in enumerate(names) if name != unnamed(place) or not place)
    mended: deque[tuple[int, str]] = deque()
    faults: list[InputError] = []

    def on_invalid(row: Any) -> str:
        spare = row.actual_columns - width
        kept, *rest = row.text.rsplit(separator, max(spare, 0))
        if not row.text.strip(f" \t\x1a{separator}"):
            mended.append((row.number - 1, separator * (width - 1)))
        elif row.actual_columns >= named and all(cell.strip() in ("", '""') for cell in rest):
            mended.append((row.number - 1, kept + separator * -spare))
        else:
            faults.append(_ragged(row, rows_above + row.number, named, separator))
        return "error" if faults else "skip"

    n_rows = 0
    try:
        with pyarrow.csv.open_csv(feed, *dialect.arrow_options(width, _MOST_BYTES, on_invalid)) as reader:
            for batch in reader:
                table, places, texts = pa.table(batch), [], list[str]()
                while mended and (place := mended[0][0] - n_rows - len(texts)) <= len(batch):
                    places.append(place)
                    texts.append(mended.popleft()[1] + "\n")
                if texts:
                    order = np.insert(np.arange(len(batch)), places, len(batch) + np.arange(len(texts)))
                    table = pa.concat_tables([table, dialect.parse("".join(texts).encode(), width)]).take(
                        order
                    )
                n_rows += len(table)
                yield table
    except pa.ArrowInvalid as error:
        if faults:
            raise faults[0] from None
        if "straddl" not in str(error):
            raise
        raise InputError(
            f"Row {rows_above + n_rows + 1:,} {TOO_LONG} Look for a quote that is never closed."
        ) from None
    if mended:
        raise _never_closed(rows_above + mended[-1][0] + 1)


def _never_closed(number: int) -> InputError:
    return InputError(f"Row {number:,} has a quote that is never closed. Close it, or {_NO_QUOTES}.")


def _ragged(row: Any, number: int, width: int, separator: str) -> InputError:
    text, n_cells = row.text, row.actual_columns
    if text.endswith("\n"):
        return _never_closed(number)
    if len(text.splitlines()) > 1:
        remedy = f"It runs over several lines: look for a stray quote, or {_NO_QUOTES}."
    elif n_cells > width:
        remedy = f"A cell that contains {separator!r} needs quotes around it."
    else:
        remedy = "Complete the row, or delete it if it is a note."
    cells, shown = f"{n_cells} cell{'s' * (n_cells != 1)}", text[:60] + "..." * (len(text) > 60)
    return InputError(f"Row {number:,} has {cells} where the header has {width}: {shown!r}. {remedy}")


def _refuse_merged_rows(batch: pa.Table, dialect: Dialect, names: list[str], rows_above: int) -> None:
    """Two stray quotes in one column make a single cell of the rows between them, and that is valid CSV.

    Such a cell has a row's worth of separators for each line end, and numbers where rows have them.
    """
    separator, width = dialect.separator, len(names)
    for place, column in enumerate(batch.columns):
        if all(bytes_of(chunk)[0].min(initial=255) > ord("\r") for chunk in column.chunks):
            continue
        breaks = pc.count_substring_regex(column, r"[\r\n]+").fill_null(0).to_numpy()
        separators = pc.count_substring(column, separator).fill_null(0).to_numpy()
        suspects = np.flatnonzero((breaks > 0) & (separators == breaks * (width - 1)))
        for at in suspects[:100]:
            row = [other[at].as_py() or "" for other in batch.columns]
            is_prose = not dialect.padded and 2 * row[place].count(f"{separator} ") > separators[at]
            lines = re.split(r"[\r\n]+", separator * place + row[place] + separator * (width - 1 - place))
            rows = [line.split(separator) for line in lines]
            if is_prose or row[place].endswith("\n\n") or any(len(cells) != width for cells in rows):
                continue
            numeric = [other for other in range(width) if other != place and is_amount(row[other])]
            found = [bool(is_amount(cells[other])) for cells in rows for other in numeric if cells[other]]
            if 2 * sum(found) > len(found) or (not numeric and len(suspects) == np.count_nonzero(breaks)):
                message = (
                    f"Row {rows_above + at + 1:,} has a quote in column {names[place]!r} that joins {len(rows):,} "
                    f"lines which look like rows. Remove it, or {_NO_QUOTES}, or quotes=True (--quotes) if not."
                )
                if found or width > 2:
                    raise InputError(message)
                return warnings.warn(message, stacklevel=2)  # One or two columns of text show too little.
