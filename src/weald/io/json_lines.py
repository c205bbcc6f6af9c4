"""JSON Lines as batches. Arrow has no column of mixed or nested values, so such blocks are read cell by cell."""

import json
from collections import Counter
from collections.abc import Iterator
from io import BufferedReader

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from weald.errors import InputError
from weald.io.header import check_names
from weald.io.text import BLOCK_BYTES, TextBlocks
from weald.io.typed_cells import table_of


def json_batches(stream: BufferedReader) -> Iterator[pa.Table]:
    """A key that a record lacks is a missing value. Each batch has the columns of all those before it."""
    text, lines_above = TextBlocks(stream), 0
    names: dict[str, None] = {}
    while block := text.next(2 * BLOCK_BYTES):
        batch = _uniform(block) or _mixed(block, lines_above)
        names |= dict.fromkeys(batch.column_names)
        check_names(list(names))
        for name in names.keys() - batch.column_names:
            batch = batch.append_column(name, pa.nulls(len(batch)))
        yield batch.select(list(names))
        lines_above = text.lines


def _uniform(block: bytes) -> pa.Table | None:
    try:
        table = pyarrow.json.read_json(pa.BufferReader(block))
    except pa.ArrowInvalid:
        return None
    for column in table.columns:  # Arrow rounds long integers to floats.
        rounded = (
            pa.types.is_floating(column.type) and pc.any(pc.greater_equal(pc.abs(column), 2.0**53)).as_py()
        )
        if rounded or pa.types.is_nested(column.type):
            return None
    # Arrow turns text into dates by rules of its own, and drops their zones.
    if dates := {field.name: pa.string() for field in table.schema if pa.types.is_timestamp(field.type)}:
        as_text = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dates))
        return pyarrow.json.read_json(pa.BufferReader(block), None, as_text).select(table.column_names)
    return table


def _mixed(block: bytes, lines_above: int) -> pa.Table:
    lines = enumerate(block.splitlines(), lines_above + 1)
    records = [_record(line, number) for number, line in lines if line.strip()]
    names = list({name: None for record in records for name in record})
    check_names(names)
    return table_of({name: [record.get(name) for record in records] for name in names})


def _record(line: bytes, number: int) -> dict[str, object]:
    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(record := dict(pairs)) < len(pairs):
            ((repeated, _),) = Counter(name for name, _ in pairs).most_common(1)
            raise InputError(f"Row {number:,} has the key {repeated!r} twice. Rename one.")
        return record

    try:
        record = json.loads(line, object_pairs_hook=unique)
    except (json.JSONDecodeError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(
            f"Row {number:,} is not a whole JSON object. JSON Lines has one {{...}} on each line."
        )
    return record
