"""CSV and TSV as batches of text. Arrow parses each block; Python's reader takes the untidy ones."""

import codecs
import io
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from weald.errors import InputError
from weald.io.blocks import (
    BLOCK_BYTES,
    LONGEST_ROW,
    TOO_LONG,
    Read,
    RowError,
    decode,
    line_end,
    parse_blocks,
)
from weald.io.dialect import Dialect, find_dialect, split_rows
from weald.io.formulas import may_be_guarded, unguard
from weald.io.header import unnamed
from weald.io.rows import ORIGIN, data_rows

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 12
_QUOTE = ord('"')


def csv_batches(read: Read, separator: str | None, header_row: int | None) -> Iterator[pa.Table]:
    """Batches of text columns from a stream of UTF-8, with empty cells as nulls."""
    head, whole_lines = _head(read)
    try:
        dialect = find_dialect(decode(head[:whole_lines]), separator, header_row)
    except RowError as fault:
        raise fault.below(0) from None
    blocks = parse_blocks(
        head[dialect.header_bytes :],
        read,
        partial(_rows_end, dialect=dialect),
        partial(_parse, dialect=dialect),
        # Wide tables get larger blocks, or the cost of each column in each block would outgrow the parsing.
        size=min(max(BLOCK_BYTES, 4096 * len(dialect.names)), LONGEST_ROW),
    )
    return data_rows(blocks, dialect.names, dialect.header_rows)


def _head(read: Read) -> tuple[bytes, int]:
    """Enough of the stream to show its dialect, and how much of that is whole lines."""
    head = read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    while more := read(max(len(head), 1)):
        head += more
        if max(head.count(b"\n"), head.count(b"\r")) >= _HEAD_LINES or len(head) > LONGEST_ROW:
            if not (end := line_end(head, len(head))):
                raise InputError(f"Row 1 {TOO_LONG} Is this file a table?")
            return head, end
    return head, len(head)


def _open_quote(block: bytes, stop: int, dialect: Dialect) -> int:
    """Where the quoted cell that is still open at `stop` begins, or -1.

    A run of an odd number of quotes opens or closes a cell if it stands where a cell may start. Anywhere else
    it closes one or is plain text (12' 4"), so no cell is open after it and the search back ends there.
    """
    cell_starts = b"\r\n" + dialect.separator.encode()
    toggles = []
    while (last := block.rfind(b'"', 0, stop)) >= 0:
        stop = last
        while stop and block[stop - 1] == _QUOTE:
            stop -= 1
        if (last - stop) % 2 == 0:
            before = stop
            while dialect.padded and before and block[before - 1] == ord(" "):
                before -= 1
            if before and block[before - 1] not in cell_starts:
                break
            toggles.append(stop)
    return toggles[0] if len(toggles) % 2 else -1


def _rows_end(block: bytes, dialect: Dialect) -> int:
    """The end of the last whole row: a line end outside quotes."""
    end = line_end(block, len(block))
    while (quote := _open_quote(block, end, dialect)) >= 0:
        end = line_end(block, quote)
    return end


def _parse(block: memoryview, dialect: Dialect) -> pa.Table:
    """One row for each row of the block, the empty ones too, so that rows keep their numbers."""
    source = block.obj
    assert isinstance(source, bytes)
    if (quote := _open_quote(source, len(block), dialect)) >= 0:
        raise RowError(
            len(_rows(source[: quote + 1], dialect)),
            "has a quote that is never closed. Was the file cut short?",
        )

    if dialect.padded and b'"' in source:  # Arrow takes a quote after a space for text.
        table = _parse_untidy(block, dialect)
    else:
        try:
            table = _parse_tidy(block, dialect)
        except pa.ArrowInvalid:
            table = _parse_untidy(block, dialect)

    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    if dialect.padded:
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
        columns = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
    if may_be_guarded(source):
        columns = [unguard(column) for column in columns]
    return pa.table(columns, names=dialect.names, metadata={ORIGIN: dialect.separator})


def _parse_tidy(block: memoryview, dialect: Dialect) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.py_buffer(block),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=dialect.names),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(dialect.names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )


def _parse_untidy(block: memoryview, dialect: Dialect) -> pa.Table:
    """Allows lines of spaces and spare separators at a row's end, and gives the place of any other fault."""
    width = len(dialect.names)
    named = max(place + 1 for place, name in enumerate(dialect.names) if name != unnamed(place) or not place)
    rows = []
    for number, row in enumerate(_rows(bytes(block), dialect), 1):
        if len(row) != width:
            if "".join(row if len(row) < named else row[width:]).strip():
                raise RowError(number, _ragged(row, named, dialect))
            row = [*row, *[""] * width][:width] if "".join(row).strip() else [""] * width
        rows.append(row)
    columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip(*rows, strict=True)]
    return pa.table(columns, names=dialect.names)


def _rows(block: bytes, dialect: Dialect) -> list[list[str]]:
    text = decode(block, count_rows=lambda start: len(_rows(start, dialect)))
    return list(split_rows(io.StringIO(text, newline=""), dialect.separator, dialect.padded))


def _ragged(row: list[str], width: int, dialect: Dialect) -> str:
    text = dialect.separator.join(row)
    remedy = (
        f"A cell that contains {dialect.separator!r} needs quotes around it."
        if len(row) > width
        else "Complete the row, or delete it if it is a note."
    )
    cells = f"{len(row)} cell{'s' * (len(row) != 1)}"
    return f"has {cells} where the header has {width}: {text[:60] + '...' * (len(text) > 60)!r}. {remedy}"
