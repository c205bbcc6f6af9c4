"""The `time` and `group` columns, as arrays to sort and group by."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.table.arrays import as_arrow
from weald.table.categories import as_category_text
from weald.table.cells import dictionary_cells, is_text, one_array
from weald.table.column_reading import read_column
from weald.table.frames import Name, Table
from weald.table.kinds import Declared, learn_column


def time_key(table: Table, name: Name, declared: Declared = None) -> np.ndarray:
    """Numbers that rise with the time, from dates (also as text), numbers or ordered categories.

    `declared` is the column's entry in `column_types`. A missing time is an error, as it could be any time.
    """
    values = table.values(table.position(name))
    if declared is None and not isinstance(values, np.ndarray) and _is_unordered_category(values.type):
        values = values.cast(pa.large_string() if is_text(values.type.value_type) else values.type.value_type)
    column, cells = learn_column(name, values, declared)
    if column.kind == "category" and not column.ordered:
        raise InputError(
            f"Column {name!r} cannot give the time, since it holds no dates or numbers ({column.reason}). "
            "Correct it, or make it an ordered category."
        )
    if column.offsets:  # Local times do not give the order of events.
        cells = read_column(replace(column, offsets=(), zone="UTC"), values)
    read = cells.expand()
    times = one_array(pa.array(read, mask=read < 0) if column.kind == "category" else as_arrow(read))
    if times.null_count:
        first = pc.index(times.is_null(), True).as_py() + 1
        raise InputError(
            f"Column {name!r} gives no time for {times.null_count:,} of the rows (the first is row {first}), "
            "so they could be earlier or later than any other. Fill in their times, or drop them."
        )
    return (times.view(pa.int64()) if column.kind == "date" else times).to_numpy(zero_copy_only=False)


def group_codes(table: Table, name: Name) -> np.ndarray:
    """A code from 0 for each row's group, in order of first appearance.

    Rows with a missing value form one group, so that whatever they share cannot reach both sides of a split.
    """
    values = table.column(name)
    if pa.types.is_nested(values.type):
        raise InputError(f"Column {name!r} holds lists or records, so it cannot name groups. Give it labels.")
    if pa.types.is_dictionary(values.type):
        labels = dictionary_cells(values)
        values = as_category_text(labels.values).fill_null("").dictionary_encode().indices.take(labels.rows)
    if pa.types.is_null(values.type):
        return np.zeros(len(values), np.int32)
    coded = values.dictionary_encode(null_encoding="encode")
    # As in a text feature, "A" and "A " are one label, and a blank is missing.
    merged = as_category_text(coded.dictionary).fill_null("").dictionary_encode().indices.to_numpy()
    return merged[coded.indices.to_numpy()]


def _is_unordered_category(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) and not kind.ordered
