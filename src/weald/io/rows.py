"""Telling rows of data from the other rows that people leave in a sheet: empty ones, units and totals."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.io.blocks import RowError

# The key, in a batch's metadata, for where it came from: a CSV separator, "sheet", or "typed file".
ORIGIN = b"origin"

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_UNIT = re.compile(r"[-–—]|[(\[].*[)\]]")  # noqa: RUF001
_AMOUNT = re.compile(r"\W{0,3}\d[\d\W]*")
_WORD_FOR_GAP = re.compile(r"[?.]|--|#?n/?a|nan|null|none|unknown|missing", re.IGNORECASE)


def origin(batch: pa.Table) -> str:
    return (batch.schema.metadata or {}).get(ORIGIN, b"").decode()


def data_rows(blocks: Iterable[pa.Table], names: Sequence[str], rows_above: int) -> Iterator[pa.Table]:
    """The blocks without their empty rows; a table with no rows still gives one batch, for its names.

    With a single column, an empty row between two values is a gap, and stays.
    """
    last_batch, last_row, skipped, first_skipped = None, rows_above, 0, 0
    try:
        for block in blocks:
            filled = _filled_rows(block)
            if len(filled):
                empty_above = rows_above - last_row
                empty = empty_above + filled[-1] + 1 - len(filled)
                if len(names) == 1:
                    gaps = pa.table([pa.nulls(empty_above, block.schema.types[0])], schema=block.schema)
                    batch = pa.concat_tables([gaps, block.slice(0, filled[-1] + 1)])
                else:
                    batch = block if len(filled) == len(block) else block.take(filled)
                    if empty and not skipped:
                        after_gap = 0 if empty_above else int(np.argmax(filled != np.arange(len(filled))))
                        first_skipped = last_row + 1 + after_gap
                    skipped += empty
                if last_batch is None:
                    _refuse_units(batch, rows_above + filled[0] + 1)
                last_batch, last_row = batch, rows_above + filled[-1] + 1
                yield batch
            rows_above += len(block)
    except RowError as fault:
        raise fault.below(rows_above) from None

    if last_batch is None:
        yield pa.table([pa.array([], pa.string())] * len(names), names=names)
    else:
        _refuse_totals(last_batch, last_row)
    if skipped:
        rows = f"row {first_skipped:,}" + (f" and {skipped - 1:,} more" if skipped > 1 else "")
        warnings.warn(f"Skipped empty rows inside the table: {rows}.", stacklevel=2)


def _filled_rows(block: pa.Table) -> Sequence[int]:
    if any(column.null_count == 0 for column in block.columns):
        return range(len(block))
    return np.flatnonzero(reduce(pc.or_, map(pc.is_valid, block.columns))).tolist()


def _cell(batch: pa.Table, row: int, place: int) -> str:
    value = batch.column(place)[row].as_py()
    return "" if value is None else str(value).strip()


def _refuse_units(batch: pa.Table, number: int) -> None:
    """A first row with nothing but words above columns of numbers, and dashes or brackets elsewhere."""
    below = range(1, min(len(batch), 20))
    units: list[str] = []
    dashes: list[str] = []
    for place in range(batch.num_columns):
        if not (cell := _cell(batch, 0, place)):
            continue
        values = [value for row in below if (value := _cell(batch, row, place))]
        above_numbers = len(values) > 2 and all(map(_AMOUNT.fullmatch, values))
        if cell[0].isdigit() or _AMOUNT.fullmatch(cell) or not (above_numbers or _UNIT.fullmatch(cell)):
            return
        if above_numbers and "inf" not in cell.lower() and not _WORD_FOR_GAP.fullmatch(cell):
            (dashes if cell == "-" else units).append(f"{cell!r} in column {batch.column_names[place]!r}")
    units += dashes[2:]  # A dash or two may be gaps.
    if units and batch.num_columns > 1:
        raise InputError(
            f"Row {number} looks like units or a second header, not data: it has {units[0]}, above numbers. "
            "Delete the row, or join it to the names."
        )


def _refuse_totals(batch: pa.Table, number: int) -> None:
    """A last row whose only word is 'Total', under a column where no other row says so."""
    cells = {
        place: cell for place in range(batch.num_columns) if (cell := _cell(batch, len(batch) - 1, place))
    }
    words = [place for place, cell in cells.items() if not _AMOUNT.fullmatch(cell)]
    if len(batch) > 2 and len(cells) > 1 and words == [min(cells)] and _TOTAL.fullmatch(cells[words[0]]):
        labels = batch.column(words[0]).to_pylist()
        if labels.count(labels[-1]) == 1:
            raise InputError(
                f"Row {number:,} looks like totals, not data: it opens with {cells[words[0]]!r}. "
                "Delete the row or, if it is data, move it up."
            )
