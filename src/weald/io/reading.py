"""A whole file as one typed table."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from weald.errors import InputError
from weald.io.decimals import file_decimal
from weald.io.header import unnamed
from weald.io.packing import Packer
from weald.io.rows import origin
from weald.io.sources import ReadOptions, Source, raw_batches
from weald.runtime.threads import thread_map
from weald.table.as_read import note_of
from weald.table.cells import is_text, trimmed, whole
from weald.table.encode import ColumnTypes, declared_types
from weald.table.frames import NOTE, Name, arrow_note, as_table
from weald.table.kinds import guess_and_convert, mostly_typed
from weald.table.schema import Column

if TYPE_CHECKING:
    import pandas as pd

_GLANCE = 200


class TypedTable(NamedTuple):
    table: pa.Table
    columns: dict[Name, Column]
    """The type and spelling of each column that was read from text or declared, for `column_types`."""
    decimal: str


def read_raw(source: Source, options: ReadOptions) -> pa.Table:
    """The whole file with its text still text."""
    return _without_spare_columns(_stack(list(raw_batches(source, options))))


def _without_spare_columns(table: pa.Table) -> pa.Table:
    """Leaves out columns with neither a name nor a value."""
    spare = [
        name
        for place, name in enumerate(table.column_names)
        if name == unnamed(place) and table.column(place).null_count == len(table)
    ]
    return table.drop_columns(spare) if spare else table


def _stack(batches: list[pa.Table]) -> pa.Table:
    """One table. In JSON Lines, batches may differ: values of several types meet as text."""
    if all(batch.schema.equals(batches[0].schema) for batch in batches):
        return pa.concat_tables(batches)
    columns = {}
    for name in batches[-1].column_names:
        parts = [batch[name] if name in batch.schema.names else pa.nulls(len(batch)) for batch in batches]
        kinds = {part.type for part in parts if part.null_count < len(part)}
        if kinds == {pa.int64(), pa.float64()}:
            kinds = {pa.float64()}
        kind = kinds.pop() if len(kinds) == 1 else pa.string()
        chunks = [
            pa.nulls(len(p), kind) if p.null_count == len(p) else whole(p).cast(kind, safe=False)
            for p in parts
        ]
        columns[name] = pa.chunked_array(chunks)
    return pa.table(columns)


def read_typed(
    source: Source,
    options: ReadOptions,
    column_types: ColumnTypes | None = None,
    *,
    leave: Collection[str] = (),
    lenient: bool = False,
) -> TypedTable:
    """The file with its text typed by the rules of `weald.table.kinds`. Parquet and Feather keep their types.

    The columns to `leave` stay raw, and so, if `lenient`, do those whose type the values leave in doubt.
    """
    packer = Packer(skip={*leave, *map(str, column_types or ())})
    raw = _without_spare_columns(_stack(list(map(packer.pack, raw_batches(source, options)))))
    declared = declared_types(as_table(raw), column_types)
    left = {at for at, name in enumerate(raw.column_names) if name in leave}
    guessed = set()
    if origin(raw) != "typed file":
        texts = (
            at for at, kind in enumerate(raw.schema.types) if is_text(kind) or pa.types.is_dictionary(kind)
        )
        guessed = set(texts) - declared.keys()
    mark = options.decimal or file_decimal(raw.select(sorted(guessed)))
    names, arrays, note = raw.column_names, raw.columns, arrow_note(raw)
    del raw  # Each column's text is freed as soon as it is converted.

    def convert(place: int) -> Column | None:
        name = names[place]
        try:
            if place in guessed:
                column, arrays[place] = packer.unpack(name, arrays[place], mark)
            else:
                column, arrays[place] = guess_and_convert(name, arrays[place], declared[place], mark)
        except InputError:
            if not (lenient and place in guessed):
                raise
            arrays[place] = arrays[place].cast(pa.large_string())
            return None
        return column if column.ordered else replace(column, levels=())

    places = sorted((guessed | declared.keys()) - left)
    columns: dict[Name, Column] = {}
    for place, column in zip(places, thread_map(convert, places, pa.cpu_count()), strict=True):
        if column is not None:
            columns[names[place]] = column
            if place in guessed and (cause := nearly_typed(column, arrays[place])):
                remedy = "Correct or blank such values, or give the column the type 'text'."
                warnings.warn(f"{cause} {remedy}", stacklevel=3)
    metadata = {NOTE: note_of(columns.values(), note)}
    return TypedTable(pa.table(arrays, names=names, metadata=metadata), columns, mark)


def nearly_typed(column: Column, text: pa.ChunkedArray) -> str | None:
    """A sentence, if a stray word has turned a column of numbers or dates into text."""
    if column.kind != "levels":
        return None
    found = mostly_typed(
        column, trimmed(whole(text.slice(0, _GLANCE)).cast(pa.string())).drop_null().to_pylist()
    )
    if found is None:
        return None
    kind, strays = found
    cause = f"it also holds {strays[0][:40]!r}" if strays else column.reason
    return f"Column {column.name!r} is mostly {kind} but reads as text: {cause}."


def _to_pandas(table: pa.Table) -> "pd.DataFrame":
    """Gaps would turn booleans into objects, and long integers into floats that merge them."""
    import pandas as pd

    pa.default_memory_pool().release_unused()  # What the reading threads freed is of no use to this one.
    frame = table.to_pandas(date_as_object=False)
    nullable = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for name, column in zip(table.column_names, table.columns, strict=True):
        has_gaps = column.null_count and column.type in nullable
        if has_gaps and (column.type == pa.bool_() or frame[name].abs().max() >= 2**53):
            frame[name] = column.to_pandas(types_mapper=nullable.get)
    if note := arrow_note(table):
        frame.attrs[NOTE] = note
    return frame


def read_table(
    path: Source,
    *,
    column_types: ColumnTypes | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
) -> "pd.DataFrame":
    """Read CSV, TSV or JSON Lines (also gzipped), Parquet, Feather or xlsx as a typed pandas frame.

    The format, the separator, the header's place and each column's type are found from the contents. The
    frame's `attrs` keep the order of day and month and the decimal mark, for a model fitted on it.

    Parameters
    ----------
    path
        The file, or "-" for standard input.
    column_types
        By column: "number", "text", "date", "boolean", a date format such as "%d/%m/%Y", or a list of levels
        in their order.
    encoding
        The encoding of a text file that is not UTF-8.
    separator
        The character between cells.
    decimal
        "." or ",", for columns whose values (1,234) would fit either.
    header_row
        The row that holds the column names, counting from 1.
    sheet
        The sheet to read from a workbook that has several.
    """
    options = ReadOptions(encoding, separator, decimal, header_row, sheet)
    return _to_pandas(read_typed(path, options, column_types).table)
