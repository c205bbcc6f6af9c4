"""A whole file as one typed table."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.io.decimals import file_decimal
from weald.io.header import unnamed
from weald.io.options import ReadOptions
from weald.io.rows import origin, trim_spaces
from weald.io.sources import Source, raw_batches
from weald.io.typed_cells import FROM_NUMBERS
from weald.runtime.threads import thread_map
from weald.table.as_read import note_of
from weald.table.cells import MISSING_WORDS, bytes_of, is_text, one_array, trimmed
from weald.table.column import Column
from weald.table.conversion import convert_unless_text, guess_and_convert
from weald.table.encode import ColumnTypes, declared_types
from weald.table.frames import NOTE, Name, arrow_note, as_table
from weald.table.kinds import mostly_typed
from weald.table.missing import MissingValues, blank

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_ROWS = 2000


class TypedTable(NamedTuple):
    table: pa.Table
    columns: dict[Name, Column]
    """The type and spelling of each column that was read from text or declared, for `column_types`."""
    decimal: str


def read_raw(source: Source, options: ReadOptions) -> pa.Table:
    """The whole file, not yet typed. Declared missing values are blank. Columns with no name or value are left out."""
    table = _concatenate(list(raw_batches(source, options)))
    for name, words in options.missing(table.column_names).items():
        at = table.schema.get_field_index(name)
        table = table.set_column(at, table.field(at), blank(table[at], words))
    names = enumerate(table.column_names)
    empty = [name for at, name in names if name == unnamed(at) and table[at].null_count == len(table)]
    return table.drop_columns(empty) if empty else table


def _concatenate(batches: list[pa.Table]) -> pa.Table:
    """One table. In JSON Lines a column's type may differ between batches; such a column becomes text."""
    if all(batch.schema.equals(batches[0].schema) for batch in batches):
        return pa.concat_tables(batches)
    fields = []
    for name in batches[-1].column_names:
        parts = [batch[name] for batch in batches if name in batch.schema.names]
        types = {part.type for part in parts if part.null_count < len(part)}
        metadata = FROM_NUMBERS if pa.float64() in types else None
        fields.append(pa.field(name, types.pop() if len(types) == 1 else pa.string(), metadata=metadata))
    alike = [batch.cast(pa.schema(fields[: batch.num_columns])) for batch in batches]
    return pa.concat_tables(alike, promote_options="default")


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
    raw = read_raw(source, options)
    declared = declared_types(as_table(raw), column_types) if column_types else {}
    left = {at for at, name in enumerate(raw.column_names) if name in leave}
    guessed = set()
    if origin(raw) != "typed file":
        guessed = {at for at, kind in enumerate(raw.schema.types) if is_text(kind)} - declared.keys()
    mark = options.decimal or file_decimal(raw.select(sorted(guessed)))
    marks = ["." if field.metadata == FROM_NUMBERS else mark for field in raw.schema]
    names, arrays, note = raw.column_names, raw.columns, arrow_note(raw)
    n_threads = pa.cpu_count() if len(raw) > _SAMPLE_ROWS else 1
    del raw  # Each column's text is freed as soon as it is converted.

    def convert(place: int) -> Column | None:
        name = names[place]
        try:
            if place in guessed:
                column, arrays[place] = _infer(name, arrays[place], marks[place])
            else:
                column, arrays[place] = guess_and_convert(name, arrays[place], declared[place], marks[place])
        except InputError:
            if not (lenient and place in guessed):
                raise
            return None
        return replace(column, categories=()) if column.categories and not column.ordered else column

    places = sorted((guessed | declared.keys()) - left)
    columns: dict[Name, Column] = {}
    missing = options.missing(names)
    for place, column in zip(places, thread_map(convert, places, n_threads), strict=True):
        if column is not None:
            if words := missing.pop(names[place], ()):  # Now by value: -999.9 may be written -999.90.
                column, arrays[place] = replace(column, missing_values=words), blank(arrays[place], words)
            columns[names[place]] = column
            if place in guessed and (cause := nearly_typed(column, arrays[place])):
                remedy = (
                    "Name such values in missing_values, correct them, or give the column the type 'text'."
                )
                warnings.warn(f"{cause} {remedy}", stacklevel=3)
    # Columns that came with a type have only their missing values to be noted.
    others = (Column(name, "category", missing_values=words) for name, words in missing.items())
    metadata = {NOTE: note_of([*columns.values(), *others], note)}
    return TypedTable(pa.table(arrays, names=names, metadata=metadata), columns, mark)


def _infer(name: str, text: pa.ChunkedArray, decimal: str) -> tuple[Column, pa.Array | pa.ChunkedArray]:
    """A column's type and values. Without a digit it is booleans or text, and one other word rules out booleans."""
    if len(text) > _SAMPLE_ROWS and not any(map(_has_digits, text.chunks)):
        sample = trimmed(one_array(text[:_SAMPLE_ROWS]))
        column = convert_unless_text(name, sample, decimal)[0]
        if column.reason == "text":
            return column, trim_spaces(text)
    column, values = convert_unless_text(name, text, decimal)
    return column, trim_spaces(text) if values is None else values


def _has_digits(text: pa.Array) -> bool:
    return bool((bytes_of(text)[0] - ord("0")).min(initial=10) <= 9)  # Smaller bytes wrap around.


def nearly_typed(column: Column, text: pa.ChunkedArray) -> str | None:
    """A sentence, if a few words have turned a column of numbers or dates into text."""
    if column.kind != "category" or not _has_digits(one_array(text[:100])):
        return None
    first = text[:100].to_pylist()
    found = mostly_typed(column, [word for word in first if word and word.lower() not in MISSING_WORDS])
    if found is None:
        return None
    kind, words = found
    cause = f"it also holds {words[0][:40]!r}" if words else column.reason
    return f"Column {column.name!r} is mostly {kind} but reads as text: {cause}."


def _to_pandas(table: pa.Table) -> "pd.DataFrame":
    """Missing values would turn booleans into objects, and long integers into floats that merge them."""
    import pandas as pd

    is_long = len(table) > _SAMPLE_ROWS
    if is_long:  # What the reading threads freed is of no use to this one.
        pa.default_memory_pool().release_unused()
    frame = table.to_pandas(date_as_object=False, use_threads=is_long)
    nullable = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for name, column in zip(table.column_names, table.columns, strict=True):
        has_missing = column.null_count and column.type in nullable
        if has_missing and (column.type == pa.bool_() or (pc.max(pc.abs(column)).as_py() or 0) >= 2**53):
            frame[name] = column.to_pandas(types_mapper=nullable.get)
    if note := arrow_note(table):
        frame.attrs[NOTE] = note
    return frame


def read_table(
    path: Source,
    *,
    column_types: ColumnTypes | None = None,
    missing_values: MissingValues = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | Sequence[int] | None = None,
    sheet: str | None = None,
    quotes: bool | None = None,
) -> "pd.DataFrame":
    """Read CSV, TSV or JSON Lines (also compressed), Parquet, Feather or xlsx as a typed pandas frame.

    The format, the separator, the header's place and each column's type are found from the contents. The
    frame's `attrs` keep the order of day and month and the decimal mark, for a model fitted on it.

    Parameters
    ----------
    path
        The file, or "-" for standard input.
    column_types
        By column: "number", "text", "date", "boolean", a date format such as "%d/%m/%Y", or a list of categories
        in their order.
    missing_values
        Words, numbers or dates that stand for a missing value, such as `["unknown", -9999]`, or a dict of them by
        column. A model fitted on the frame keeps them.
    encoding
        The encoding of a text file that is not UTF-8.
    separator
        The character between cells.
    decimal
        "." or ",", for columns whose values (1,234) would fit either.
    header_row
        The row that holds the column names, counting from 1. The names in several rows are joined. 0 says that
        the file has no header.
    sheet
        The sheet to read from a workbook that has several.
    quotes
        False if quotes are plain text in a CSV or TSV file. True if quoted cells may hold lines that look like rows.
    """
    options = ReadOptions(encoding, separator, decimal, header_row, sheet, quotes, (missing_values,))
    typed = read_typed(path, options, column_types)
    for column in typed.columns.values():
        if column.words:
            warnings.warn(
                f"Column {column.name!r} has words among its {column.kind}s, such as {column.words[0]!r}, so the "
                f"frame holds it as text. A model reads both. For plain {column.kind}s, give missing_values.",
                stacklevel=2,
            )
    return _to_pandas(typed.table)
