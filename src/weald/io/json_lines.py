"""JSON Lines as batches. Python's parser reads it, because Arrow's rejects mixed types and rounds long integers."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from weald.errors import InputError
from weald.io.header import check_names
from weald.io.text import BLOCK_BYTES, TextBlocks
from weald.io.typed_cells import table_of

_NOT_SPACE = re.compile(r"\S")


def json_batches(text: TextBlocks) -> Iterator[pa.Table]:
    """A key that a record lacks is a missing value. Each batch has the columns of all those before it."""
    names: list[str] = []
    lines_above = 0
    while block := text.read(BLOCK_BYTES):
        records = list(_records(block.decode(), lines_above))
        names = list(dict.fromkeys(chain(names, *records)))
        check_names(names)
        yield table_of({name: [record.get(name) for record in records] for name in names})
        lines_above = text.lines


def _records(text: str, lines_above: int) -> Iterator[dict[str, object]]:
    def refuse(cause: str) -> InputError:
        number = lines_above + text.count("\n", 0, start) + 1
        return InputError(f"Row {number:,} {cause}")

    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(record := dict(pairs)) < len(pairs):
            ((repeated, _),) = Counter(name for name, _ in pairs).most_common(1)
            raise refuse(f"has the key {repeated!r} twice. Rename one.")
        return record

    decode, end = json.JSONDecoder(object_pairs_hook=without_repeats).raw_decode, 0
    while found := _NOT_SPACE.search(text, end):
        start = found.start()
        try:
            record, end = decode(text, start)
        except (json.JSONDecodeError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise refuse("is not a whole JSON object. JSON Lines has one {...} on each line.")
        yield record
