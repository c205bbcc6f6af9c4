"""Writing a table, whole or batch by batch, so that a failure leaves no half of it."""

import gzip
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.io.columnar import write_feather, write_parquet
from weald.io.formulas import SIGNS, escape_formulas
from weald.io.sources import Source
from weald.runtime.atomic import check_writable, replacing
from weald.runtime.threads import thread_count, thread_map
from weald.table.cells import bytes_of, is_present, is_text, one_array
from weald.table.frames import NOTE, as_table
from weald.table.zones import TICKS_A_SECOND

Writer = Callable[[pa.Table, Iterable[pa.Table], IO[bytes]], None]

_CSV_ROWS, _FEWEST_CSV_ROWS = 1 << 16, 1 << 10
# Any separator is quoted, since a spreadsheet may split on another than ours and find a formula there.
_QUOTED = '[",;|\t\r\n]'
_MAY_NEED_CARE = np.array([re.match(f"{SIGNS}|{_QUOTED}", chr(byte)) is not None for byte in range(256)])


def write_table(table: Any, path: Source) -> None:
    """Saves `table` as Parquet, Feather, CSV or TSV (also gzipped), as the ending of `path` says.

    Parquet and Feather keep every type, and the order of categories. In CSV, text that a spreadsheet would run as
    a formula is written after an apostrophe, which `read_table` takes off. A pandas index is not written.
    """
    columns = as_table(table)
    arrays = {str(name): columns.column(name) for name in columns.names}
    write_batches([pa.table(arrays, metadata={NOTE: columns.note} if columns.note else None)], path)


def write_batches(batches: Iterable[pa.Table], path: Source) -> None:
    """Write at least one batch, each with the first one's columns. The path "-" is CSV on standard output."""
    write = _writer(path)
    if path != "-":
        check_writable(path)
    rest = iter(batches)
    first = next(rest)
    if path == "-":
        write(first, chain([first], rest), sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    with replacing(path) as draft, draft.open("wb") as file:
        alike = (
            rest if write not in (write_parquet, write_feather) else map(partial(_cast, first.schema), rest)
        )
        write(first, chain([first], alike), file)


def _cast(schema: pa.Schema, batch: pa.Table) -> pa.Table:
    """A column of JSON Lines may change its type along the way, but a column of Parquet or Feather cannot."""
    for at, field in enumerate(schema):
        try:
            batch = batch.set_column(at, field, batch[at].cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f"Column {field.name!r} holds {field.type} at first, and {batch[at].type} later. Write CSV instead."
            ) from None
    return batch


def _writer(path: Source) -> Writer:
    name = Path(path).name.lower()
    if name.endswith((".parquet", ".pq")):
        return write_parquet
    if name.endswith((".feather", ".arrow")):
        return write_feather
    ending = Path(name.removesuffix(".gz")).suffix
    if ending not in (".csv", ".tsv", ".txt", ""):
        raise InputError(
            f"Cannot write {os.fspath(path)!r}: end its name in .csv, .tsv, .csv.gz, .parquet or .feather."
        )

    def write(first: pa.Table, batches: Iterable[pa.Table], file: IO[bytes]) -> None:
        lines = _csv_lines(first.schema, batches, "\t" if ending == ".tsv" else ",")
        if not name.endswith(".gz"):
            return file.writelines(lines)
        with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
            packed.writelines(lines)

    return write


def _csv_lines(schema: pa.Schema, batches: Iterable[pa.Table], separator: str) -> Iterator[bytes]:
    """Arrow's writer quotes all text or none; people expect quotes only where they are needed."""
    yield _joined(_cells("", pa.array(schema.names, pa.string())), separator).to_pybytes() + b"\n"
    n_threads = thread_count()
    for batch in batches:
        step = min(_CSV_ROWS, max(_FEWEST_CSV_ROWS, -(-len(batch) // n_threads)))
        # Before the rows are shared out, so that a column's spelling does not depend on the threads.
        dated = pa.table(list(map(_dates_if_all_midnight, batch.columns)), names=batch.column_names)
        pieces = [dated.slice(start, step) for start in range(0, len(batch), step)]
        for first in range(0, len(pieces), n_threads):
            yield from thread_map(
                partial(_lines, separator=separator), pieces[first : first + n_threads], n_threads
            )


def _lines(piece: pa.Table, separator: str) -> pa.Buffer:
    pairs = zip(piece.column_names, piece.columns, strict=True)
    cells = [_cells(name, one_array(column)).cast(pa.large_string()) for name, column in pairs]
    between = pa.scalar(separator, pa.large_string())
    lines = pc.binary_join_element_wise(*cells, between, null_handling="replace")
    return _joined(pa.concat_arrays([lines, pa.array([""], lines.type)]), "\n")


def _joined(texts: pa.Array, separator: str) -> pa.Buffer:
    together = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    return pc.binary_join(together, pa.scalar(separator, texts.type))[0].as_buffer()


def _dates_if_all_midnight(values: Any) -> Any:
    if not pa.types.is_timestamp(values.type) or values.type.tz:
        return values
    has_times = pc.any(pc.not_equal(pc.floor_temporal(values, unit="day"), values)).as_py()
    return values if has_times else values.cast(pa.date32())


def _duration_text(values: pa.Array) -> pa.Array:
    """As hours, minutes and seconds, such as 30:15:00, which spreadsheets read too."""
    per_second = TICKS_A_SECOND[values.type.unit]
    ticks = values.cast(pa.int64()).fill_null(0).to_numpy()
    hours, rest = np.divmod(np.abs(ticks), 3600 * per_second)
    within_hour = pa.array(rest * (10**9 // per_second), pa.time64("ns"), mask=~is_present(values))
    minutes = pc.utf8_slice_codeunits(within_hour.cast(pa.string()), 2)
    minutes = pc.replace_substring_regex(minutes, r"\.?0*$", "")
    return pc.binary_join_element_wise(
        pc.if_else(ticks < 0, "-", ""), pa.array(hours).cast(pa.string()), minutes, ""
    )


def _cells(name: str, values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _cells(name, _dates_if_all_midnight(values.dictionary)).take(values.indices)
    if pa.types.is_duration(values.type):
        return _duration_text(values)
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"\.0+($|[-+Z])", r"\1")
    if "binary" in str(values.type) or pa.types.is_nested(values.type):
        raise InputError(f"Column {name!r} holds {values.type}, which CSV cannot. Use Parquet.")
    if not is_text(values.type):
        return values.cast(pa.string())
    if not _MAY_NEED_CARE.take(bytes_of(values)[0]).any():
        return values
    text = escape_formulas(values)
    needs_quotes = pc.match_substring_regex(text, _QUOTED)
    if not needs_quotes.true_count:
        return text
    quoted = pc.replace_substring_regex(
        pc.replace_substring(text, '"', '""'), "(?s)^(.*)$", r'"\1"', max_replacements=1
    )
    return pc.if_else(needs_quotes, quoted, text)
