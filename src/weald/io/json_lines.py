"""JSON Lines as batches. Arrow parses each block; Python's reader takes those with mixed or nested values."""

import codecs
import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.json

from weald.io.blocks import BLOCK_BYTES, Read, RowError, decode, line_end, parse_blocks
from weald.io.header import check_names
from weald.io.typed_cells import column_of


def json_batches(read: Read) -> Iterator[pa.Table]:
    """A key that a record lacks is a gap. Each batch has the columns of all those before it."""
    start = read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    blocks = parse_blocks(start, read, lambda block: line_end(block, len(block)), _parse, BLOCK_BYTES)
    names: dict[str, None] = {}
    lines_above = 0
    try:
        for batch, lines in blocks:
            columns = dict(zip(batch.column_names, batch.columns, strict=True))
            names |= dict.fromkeys(columns)
            check_names(list(names))
            gaps = pa.nulls(len(batch))
            yield pa.table({name: columns.get(name, gaps) for name in names})
            lines_above += lines
    except RowError as fault:
        raise fault.below(lines_above) from None


def _parse(view: memoryview) -> tuple[pa.Table, int]:
    block = bytes(view)
    try:
        table = _parse_uniform(block)
    except pa.ArrowInvalid:
        table = None
    return _parse_mixed(block) if table is None else table, block.count(b"\n")


def _parse_uniform(block: bytes) -> pa.Table | None:
    def read(text_columns: list[str]) -> pa.Table:
        schema = pa.schema(dict.fromkeys(text_columns, pa.string()))
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        return pyarrow.json.read_json(
            pa.BufferReader(block), options, pyarrow.json.ParseOptions(explicit_schema=schema)
        )

    table = read([])
    table.validate(full=True)
    if any(map(pa.types.is_nested, table.schema.types)):
        return None
    # Arrow turns text into dates by rules of its own, and drops their zones.
    dates = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
    return read(dates).select(table.column_names) if dates else table


def _parse_mixed(block: bytes) -> pa.Table:
    decode(block)
    records = [_record(line, number) for number, line in enumerate(block.splitlines(), 1) if line.strip()]
    names = list({name: None for record in records for name in record})
    check_names(names)
    return pa.table({name: column_of([record.get(name) for record in records]) for name in names})


def _record(line: bytes, number: int) -> dict[str, object]:
    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(record := dict(pairs)) < len(pairs):
            names = [name for name, _ in pairs]
            repeated = next(name for name, key in zip(names, [*record, None], strict=False) if name != key)
            raise RowError(number, f"has the key {repeated!r} twice. Rename one.")
        return record

    try:
        record = json.loads(line, object_pairs_hook=unique)
    except (json.JSONDecodeError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise RowError(number, "is not a whole JSON object. JSON Lines has one {...} on each line.")
    return record
