"""Telling rows of data from the other rows that people leave in a table: empty ones, headers, totals and notes."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.io.header import is_numeric, unnamed
from weald.table.cells import bytes_of, is_text, keeping, one_array

# The key, in a batch's metadata, for where it came from: a CSV separator, "sheet", or "typed file".
ORIGIN = b"origin"

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.IGNORECASE)


def origin(batch: pa.Table) -> str:
    return (batch.schema.metadata or {}).get(ORIGIN, b"").decode()


def trim_spaces(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without spaces at its ends. A value of spaces alone becomes missing."""
    chunks = []
    for chunk in text.chunks:
        characters, bounds = bytes_of(chunk)
        signed = characters.view(np.int8)  # Bytes past ASCII are negative, so they count as possible spaces.
        ends = (signed.take(bounds - shift, mode="clip") for shift in (0, 1))
        if signed.min(initial=127) <= ord(" ") and any(end.min() <= ord(" ") for end in ends):
            chunk = pc.utf8_trim_whitespace(chunk)
            chunk = keeping(chunk, np.diff(bytes_of(chunk)[1]) > 0)
        chunks.append(chunk)
    return pa.chunked_array(chunks, text.type)


def data_rows(batches: Iterable[pa.Table], names: Sequence[str], rows_above: int) -> Iterator[pa.Table]:
    """The batches without their empty rows and repeated headers. A table with no rows still gives one batch.

    With a single column, an empty row between two values is a missing value, and stays.
    """
    last_batch, last_row, n_skipped, first_skipped, set_apart = None, rows_above, 0, 0, False
    for batch in batches:
        kept = np.flatnonzero(_holds_data(batch, names))
        if len(kept):
            numbers = np.concatenate([[last_row], rows_above + 1 + kept])
            skipped = np.diff(numbers) - 1
            if len(names) == 1:
                missing = pa.table(
                    [pa.nulls(rows_above - last_row, batch.schema.types[0])], schema=batch.schema
                )
                last_batch = pa.concat_tables([missing, batch.slice(0, kept[-1] + 1)])
            else:
                last_batch = batch.slice(0, len(kept)) if kept[-1] < len(kept) else batch.take(kept)
                first_skipped = first_skipped if n_skipped else numbers[np.argmax(skipped > 0)] + 1
                n_skipped += skipped.sum()
                set_apart = bool(skipped[-3:].any())
            last_row = numbers[-1]
            yield last_batch
        rows_above += len(batch)

    if last_batch is None:
        yield pa.table([pa.array([], pa.string())] * len(names), names=names)
    else:
        _refuse_footer(last_batch, last_row, set_apart)
    if n_skipped:
        rows = f"row {first_skipped:,}" + (f" and {n_skipped - 1:,} more" if n_skipped > 1 else "")
        warnings.warn(f"Skipped rows that are empty or repeat the header: {rows}.", stacklevel=2)


def _holds_data(batch: pa.Table, names: Sequence[str]) -> np.ndarray:
    columns = batch.columns
    fullest = min(columns, key=lambda column: column.null_count)
    kept = fullest.is_valid().to_numpy()
    if len(empty := np.flatnonzero(~kept)):
        span = slice(empty[0], empty[-1] + 1)
        kept[span] = reduce(pc.or_, (column[span].is_valid() for column in columns)).to_numpy()
    # Files that were joined end to end each bring their header, perhaps after a byte-order mark.
    named = [
        (column, name)
        for place, (column, name) in enumerate(zip(columns, names, strict=True))
        if name != unnamed(place)
    ]
    if len(named) > 1 and is_text(named[-1][0].type):
        repeats = pc.indices_nonzero(one_array(pc.equal(*named[-1])))
        for column, name in named[:-1] if len(repeats) else ():
            cells = pc.utf8_trim(column.take(repeats).cast(pa.large_string()), ' "\ufeff')
            repeats = repeats.filter(one_array(pc.equal(cells, name)))
        kept[repeats.to_numpy()] = False
    return kept


def _refuse_footer(batch: pa.Table, number: int, set_apart: bool) -> None:
    """A last row whose only word is 'Total', or a lone note under an empty row."""
    last = (str(column[-1].as_py()).strip() if column[-1].is_valid else "" for column in batch.columns)
    cells = {place: cell for place, cell in enumerate(last) if cell}
    words = [place for place, cell in cells.items() if not is_numeric(cell)]
    if len(batch) < 3 or not words or words != [min(cells)]:
        return
    word, column = cells[words[0]], batch.column(words[0])
    is_total = len(cells) > 1 and _TOTAL.fullmatch(word)
    is_note = len(cells) == 1 and set_apart and " " in word
    if (is_total or is_note) and pc.sum(pc.equal(column, column[-1])).as_py() == 1:
        raise InputError(
            f"Row {number:,} looks like {'totals' if is_total else 'a note'}, not data: it opens with "
            f"{word[:60]!r}. Delete the row or, if it is data, move it up."
        )
