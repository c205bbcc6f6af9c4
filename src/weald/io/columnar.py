"""Parquet and Feather, which store their types."""

import base64
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from weald.io.header import check_names
from weald.io.rows import ORIGIN
from weald.table.arrays import as_values
from weald.table.cells import is_text, one_array
from weald.table.frames import NOTE, arrow_note

_BATCH_CELLS = 1 << 20
_FEATHER_ROWS = 1 << 16
# Parquet keeps categories only if they are text. Others go in their field's metadata, under this key.
_CATEGORIES = b"weald.categories"


def parquet_batches(file: IO[bytes]) -> Iterator[pa.Table]:
    import pyarrow.parquet

    # Spark's INT96 timestamps would overflow as nanoseconds after the year 2262.
    parquet = pyarrow.parquet.ParquetFile(
        file, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )
    schema = parquet.schema_arrow
    saved = (parquet.metadata.metadata or {}).get(b"ARROW:schema")
    fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else ()
    lost = [field for field in fields if pa.types.is_dictionary(field.type) and field.name in schema.names]
    batches = parquet.iter_batches(max(_BATCH_CELLS // max(len(schema), 1), 1024))
    for batch in map(pa.table, batches) if parquet.metadata.num_rows else [schema.empty_table()]:
        for field in lost:
            at = schema.names.index(field.name)
            batch = batch.set_column(at, field.name, _restore_categories(batch[at], field))
        yield _as_stored(batch)


def _restore_categories(values: pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    """The categories that Parquet gave back as plain values. Those whose order was not saved stay plain."""
    if pa.types.is_dictionary(values.type):
        return values
    if not (saved := (field.metadata or {}).get(_CATEGORIES)):
        return values if field.type.ordered else values.dictionary_encode()
    listed = pa.ipc.open_stream(base64.b64decode(saved)).read_all()[0].cast(values.type)
    categories = pc.unique(pa.chunked_array(listed.chunks + values.chunks)).drop_null()
    codes = one_array(pc.index_in(values, categories))
    return pa.DictionaryArray.from_arrays(codes, categories, ordered=field.type.ordered)


def feather_batches(file: IO[bytes]) -> Iterator[pa.Table]:
    feather = pa.ipc.open_file(file)
    if not feather.num_record_batches:
        yield _as_stored(feather.schema.empty_table())
    for index in range(feather.num_record_batches):
        yield _as_stored(pa.table(feather.get_batch(index)))


def _as_stored(batch: pa.Table) -> pa.Table:
    """Marks a batch as typed already. The unnamed index that pandas saves is no column of the table."""
    check_names(batch.column_names)
    columns = {}
    for name in batch.column_names:
        if not name.startswith("__index_level_"):
            values: Any = as_values(batch[name], name)
            kind = values.type
            if pa.types.is_dictionary(kind):  # Room for the categories of all batches together.
                values = values.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
            columns[name] = values
    return pa.table(columns, metadata={ORIGIN: "typed file", NOTE: arrow_note(batch)})


def write_parquet(first: pa.Table, batches: Iterable[pa.Table], file: IO[bytes]) -> None:
    import pyarrow.parquet

    schema = first.schema
    for at, field in enumerate(schema):
        if pa.types.is_dictionary(field.type) and not is_text(field.type.value_type):
            categories = pa.record_batch([one_array(first[at]).dictionary], ["categories"])
            saved = categories.schema.serialize().to_pybytes() + categories.serialize().to_pybytes()
            schema = schema.set(at, field.with_metadata({_CATEGORIES: base64.b64encode(saved)}))
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_table(batch)


def write_feather(first: pa.Table, batches: Iterable[pa.Table], file: IO[bytes]) -> None:
    if any(map(pa.types.is_dictionary, first.schema.types)):
        batches = [_gathered_on_disk(first.schema, batches)]  # The file lists each column's categories once.
    options = pa.ipc.IpcWriteOptions(compression="lz4", unify_dictionaries=True)
    with pa.ipc.new_file(file, first.schema, options=options) as writer:
        for batch in batches:
            writer.write_table(batch, max_chunksize=_FEATHER_ROWS)


def _gathered_on_disk(schema: pa.Schema, batches: Iterable[pa.Table]) -> pa.Table:
    with tempfile.TemporaryFile(buffering=0) as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_table(batch)
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()
