"""CSV and TSV as batches of text. Arrow does all the parsing; this file reports what it would let pass."""

import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.io.csv_format import CsvFormat, detect_format
from weald.io.formulas import may_hold_formulas, unescape_formulas
from weald.io.header import is_numeric, unnamed
from weald.io.options import ReadOptions
from weald.io.rows import ORIGIN, data_rows, trim_spaces
from weald.io.text import BLOCK_BYTES, LONGEST_ROW, TOO_LONG, TextBlocks, count_lines
from weald.table.cells import bytes_of

_HEAD_BYTES = 1 << 17
_HEAD_LINES = 12
_NO_QUOTES = "give quotes=False (--no-quotes) if quotes are plain text in this file"


class _Block(NamedTuple):
    rows: pa.Table
    unfinished: bytes = b""
    """The text of a last row that is still inside quotes."""
    has_multiline_cells: bool = False
    ragged: Any = None
    """The first row with too many or too few cells."""


def csv_batches(text: TextBlocks, options: ReadOptions) -> Iterator[pa.Table]:
    """Batches of text columns, with empty cells as nulls."""
    head = text.read(_HEAD_BYTES)
    while text.lines < _HEAD_LINES and len(head) < LONGEST_ROW and (more := text.read(len(head))):
        head += more
    csv, names, rows_above, start = detect_format(head, options)
    blocks = chain([head[start:]], iter(partial(text.read, _block_bytes(len(names))), b""))
    return data_rows(_batches(blocks, csv, names, rows_above), names, rows_above)


def _block_bytes(width: int) -> int:
    """Wide tables get larger blocks, or the cost of each column in each block would outgrow the parsing."""
    return min(max(BLOCK_BYTES, 4096 * width), LONGEST_ROW)


def _batches(blocks: Iterator[bytes], csv: CsvFormat, names: list[str], n_rows: int) -> Iterator[pa.Table]:
    """Threads parse blocks as if each began a row. One that began inside quotes is parsed again.

    Arrow's own readers either use one core or lose the rows' numbers, and accept a quote that is never closed.
    """
    parse = partial(_parse, csv=csv, names=names)
    unfinished = b""
    for text, block in _parse_ahead(parse, blocks):
        if unfinished:
            block = parse(unfinished + text)
        if block.ragged:
            raise _ragged(block.ragged, n_rows + block.ragged.number, len(names), csv.separator)
        if block.has_multiline_cells and csv.quotes is None:
            _refuse_merged_rows(block.rows, csv, n_rows)
        yield block.rows
        n_rows, unfinished = n_rows + len(block.rows), block.unfinished
        if len(unfinished) > LONGEST_ROW:
            raise InputError(f"Row {n_rows + 1:,} {TOO_LONG} Look for a quote that is never closed.")
    if unfinished:
        raise InputError(f"Row {n_rows + 1:,} has a quote that is never closed. Close it, or {_NO_QUOTES}.")


def _parse_ahead(parse: Callable[[bytes], _Block], blocks: Iterator[bytes]) -> Iterator[tuple[bytes, _Block]]:
    """Each block with its result, in order, while threads work a few blocks ahead."""
    first, n_threads = next(blocks), min(pa.cpu_count(), 16)
    yield first, parse(first)
    with ThreadPoolExecutor(n_threads, thread_name_prefix="weald-read") as pool:
        started = ((text, pool.submit(parse, text)) for text in blocks)
        waiting = deque(islice(started, 2 * n_threads))
        while waiting:
            waiting.extend(islice(started, 1))
            text, future = waiting.popleft()
            yield text, future.result()


def _parse(text: bytes, csv: CsvFormat, names: list[str]) -> _Block:
    """Every row, even an empty one. Lines of spaces, and trailing separators at a row's end, are allowed."""
    width, separator = len(names), csv.separator
    # This line closes any open quote and has too many cells, so Arrow hands it back with the row that it ends.
    last_line = f'\x1e"{separator * width}'
    repaired: dict[int, str] = {}
    invalid: list[Any] = []

    def on_invalid(row: Any) -> str:
        extra = row.actual_columns - width
        kept, *rest = row.text.rsplit(separator, max(extra, 0))
        lacks_named = any(names[place] != unnamed(place) for place in range(row.actual_columns, width))
        if not row.text.strip(f" \t\x1a{separator}"):
            repaired[row.number] = separator * (width - 1)
        elif not (lacks_named or row.text.endswith(last_line)) and all(
            cell.strip() in ("", '""') for cell in rest
        ):
            repaired[row.number] = kept + separator * -extra
        else:
            invalid.append(row)
        return "skip"

    text = csv.without_padding(text) if csv.padded else text
    line_end = b"" if text[-1:] in b"\r\n" else b"\n"
    table = csv.parse(b"".join([text, line_end, last_line.encode()]), width, on_invalid)
    if len(invalid) > 1:
        return _Block(table, ragged=invalid[0])
    if repaired:
        more = csv.parse("".join(row + "\n" for row in repaired.values()).encode(), width)
        places = np.array(list(repaired)) - np.arange(1, len(more) + 1)
        order = np.insert(np.arange(len(table)), places, len(table) + np.arange(len(more)))
        table = pa.concat_tables([table, more]).take(order)
    columns = table.columns
    if csv.padded:
        columns = list(map(trim_spaces, columns))
    if may_hold_formulas(text):
        columns = [unescape_formulas(column) for column in columns]
    return _Block(
        pa.table(columns, names=names, metadata={ORIGIN: separator}),
        unfinished=invalid[0].text.removesuffix(last_line).encode(),
        has_multiline_cells=b'"' in text and count_lines(text) + len(line_end) != len(table),
    )


def _ragged(row: Any, number: int, width: int, separator: str) -> InputError:
    text, n_cells = row.text, row.actual_columns
    if len(text.splitlines()) > 1:
        remedy = f"It runs over several lines: look for a stray quote, or {_NO_QUOTES}."
    elif n_cells > width:
        remedy = f"A cell that contains {separator!r} needs quotes around it."
    else:
        remedy = "Complete the row, or delete it if it is a note."
    cells, shown = f"{n_cells} cell{'s' * (n_cells != 1)}", text[:60] + "..." * (len(text) > 60)
    return InputError(f"Row {number:,} has {cells} where the header has {width}: {shown!r}. {remedy}")


def _refuse_merged_rows(batch: pa.Table, csv: CsvFormat, rows_above: int) -> None:
    """Two stray quotes in one column make a single cell of the rows between them, and that is valid CSV.

    Such a cell has a row's worth of separators for each line end, and numbers where rows have them.
    """
    separator, names, width = csv.separator, batch.column_names, batch.num_columns
    for place, column in enumerate(batch.columns):
        if all(bytes_of(chunk)[0].min(initial=255) > ord("\r") for chunk in column.chunks):
            continue
        breaks = pc.count_substring_regex(column, r"[\r\n]+").fill_null(0).to_numpy()
        separators = pc.count_substring(column, separator).fill_null(0).to_numpy()
        suspects = np.flatnonzero((breaks > 0) & (separators == breaks * (width - 1)))
        for at in suspects[:100]:
            row = [other[at].as_py() or "" for other in batch.columns]
            is_sentence = not csv.padded and 2 * row[place].count(f"{separator} ") > separators[at]
            lines = re.split(r"[\r\n]+", separator * place + row[place] + separator * (width - 1 - place))
            rows = [line.split(separator) for line in lines]
            if is_sentence or any(len(cells) != width for cells in rows):
                continue
            numeric = [other for other in range(width) if other != place and is_numeric(row[other])]
            found = [bool(is_numeric(cells[other])) for cells in rows for other in numeric if cells[other]]
            if 2 * sum(found) > len(found) or (not numeric and len(suspects) == np.count_nonzero(breaks)):
                message = (
                    f"Row {rows_above + at + 1:,} has a quote in column {names[place]!r} that joins {len(rows):,} "
                    f"lines which look like rows. Remove it, or {_NO_QUOTES}, or quotes=True (--quotes) if not."
                )
                if found or width > 2:
                    raise InputError(message)
                return warnings.warn(message, stacklevel=2)  # One or two columns of text show too little.
