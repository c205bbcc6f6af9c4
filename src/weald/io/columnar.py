"""Parquet and Feather, which store their types."""

import base64
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from weald.io.header import check_names
from weald.io.rows import ORIGIN
from weald.table.cells import is_text, whole
from weald.table.frames import NOTE, arrow_note, as_values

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
    check_names(schema.names)
    saved = (parquet.metadata.metadata or {}).get(b"ARROW:schema")
    fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved))) if saved else ()
    lost = [field for field in fields if pa.types.is_dictionary(field.type) and field.name in schema.names]
    batches = parquet.iter_batches(max(_BATCH_CELLS // max(len(schema), 1), 1024))
    for batch in map(pa.table, batches) if parquet.metadata.num_rows else [schema.empty_table()]:
        for field in lost:
            batch = batch.set_column(
                schema.get_field_index(field.name), field.name, _restore(batch[field.name], field)
            )
        yield _as_stored(batch)


def _restore(values: pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    """The categories that Parquet gave back as plain values. Those whose order was not saved stay plain."""
    if pa.types.is_dictionary(values.type):
        return values
    if saved := (field.metadata or {}).get(_CATEGORIES):
        categories = pa.ipc.open_stream(base64.b64decode(saved)).read_all()[0]
        return _recode(values, whole(categories).cast(values.type), field.type.ordered)
    return values if field.type.ordered else values.dictionary_encode()


def _recode(values: pa.ChunkedArray, first: pa.Array, ordered: bool) -> pa.DictionaryArray:
    """The values as categories: the `first` ones, in their order, and then any others."""
    values = whole(values.cast(first.type))
    categories = pc.unique(pa.concat_arrays([first, pc.unique(values)])).drop_null()
    return pa.DictionaryArray.from_arrays(pc.index_in(values, categories), categories, ordered=ordered)


def feather_batches(file: IO[bytes]) -> Iterator[pa.Table]:
    feather = pa.ipc.open_file(file)
    check_names(feather.schema.names)
    if not feather.num_record_batches:
        yield _as_stored(feather.schema.empty_table())
    for index in range(feather.num_record_batches):
        yield _as_stored(pa.table(feather.get_batch(index)))


def _as_stored(batch: pa.Table) -> pa.Table:
    """Marks a batch as typed already. The unnamed index that pandas saves is no column of the table."""
    columns = {}
    for name in batch.column_names:
        if not name.startswith("__index_level_"):
            values: Any = as_values(batch[name], name)
            if pa.types.is_dictionary(
                kind := values.type
            ):  # Room for the categories of all batches together.
                values = values.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered))
            columns[name] = values
    return pa.table(columns, metadata={ORIGIN: "typed file", NOTE: arrow_note(batch)})


def write_parquet(first: pa.Table, batches: Iterable[pa.Table], file: IO[bytes]) -> None:
    import pyarrow.parquet

    schema = first.schema
    for at, field in enumerate(schema):
        if pa.types.is_dictionary(field.type) and not is_text(field.type.value_type):
            categories = pa.record_batch([whole(first[at]).dictionary], ["categories"])
            saved = categories.schema.serialize().to_pybytes() + categories.serialize().to_pybytes()
            schema = schema.set(at, field.with_metadata({_CATEGORIES: base64.b64encode(saved)}))
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_table(batch)


def write_feather(first: pa.Table, batches: Iterable[pa.Table], file: IO[bytes]) -> None:
    if any(map(pa.types.is_dictionary, first.schema.types)):
        batches = _with_shared_categories(first.schema, batches)
    with pa.ipc.new_file(file, first.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        for batch in batches:
            writer.write_table(batch, max_chunksize=_FEATHER_ROWS)


def _with_shared_categories(schema: pa.Schema, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """A Feather file lists a column's categories once, so the batches wait on disk until all are known."""
    known = {
        field.name: pa.array([], field.type.value_type)
        for field in schema
        if pa.types.is_dictionary(field.type)
    }
    with tempfile.TemporaryFile() as waiting:
        with pa.ipc.new_stream(waiting, schema) as writer:
            for batch in batches:
                writer.write_table(batch)
                for name, categories in known.items():
                    more = [chunk.dictionary for chunk in batch[name].chunks]
                    known[name] = pc.unique(pa.concat_arrays([categories, *more]))
        waiting.seek(0)
        for batch in map(pa.table, pa.ipc.open_stream(waiting)):
            columns = [
                _recode(batch[field.name], known[field.name], field.type.ordered)
                if field.name in known
                else batch[field.name]
                for field in schema
            ]
            yield pa.table(columns, schema=schema)
