"""Typed Arrow columns for file readers: `guess` a column's type, `convert` by a known type, or both at once.

Numbers become int64, uint64 or float64, and dates become timestamps. Categories become trimmed text, or an
ordered dictionary if they have an order. Nothing is lost: a column with words among its numbers, or with
several UTC offsets, stays text. The parameters are those of `kinds.learn_column`.
"""

import pyarrow as pa
import pyarrow.compute as pc

from weald.table.arrays import Values, as_arrow, as_values
from weald.table.categories import UNSEEN, as_category_text, category_codes
from weald.table.cells import Cells, to_cells
from weald.table.column import Column
from weald.table.column_reading import read_column
from weald.table.frames import Name
from weald.table.inference import infer_text
from weald.table.kinds import EMPTY, Declared, is_empty, learn_column
from weald.table.missing import blank
from weald.table.zones import fixed_zone, in_zone


def guess(
    name: Name, values: Values, declared: Declared = None, decimal: str = ".", missing: tuple[str, ...] = ()
) -> Column:
    return learn_column(name, as_values(values, name), declared, decimal, missing)[0]


def convert(column: Column, values: Values, first_row: int = 1) -> pa.Array | pa.ChunkedArray:
    values = as_values(values, column.name)
    if column.kind == "category":
        return typed_values(column, values)
    return _without_loss(column, values, read_column(column, values, first_row))


def _without_loss(column: Column, values: Values, cells: Cells) -> pa.Array | pa.ChunkedArray:
    if column.words or column.offsets[1:]:
        return as_arrow(blank(values, column.missing_values))
    read = as_arrow(cells.expand())
    return in_zone(read, fixed_zone(column.offsets[0])) if column.offsets else read


def typed_values(column: Column, values: Values) -> pa.Array | pa.ChunkedArray:
    """The values as a model reads them. Words among numbers or dates are missing."""
    values = as_values(values, column.name)
    if column.kind != "category":
        return as_arrow(read_column(column, values).expand())
    cells = to_cells(column.name, blank(values, column.missing_values), always=True)
    text = as_category_text(cells.values).cast(pa.large_string())  # Repeated, short texts may pass 2 GB.
    text = pc.if_else(pc.equal(pc.binary_length(text), 0), None, text)
    if not column.ordered:
        return cells.holding(text).expand()
    codes = category_codes(column, cells.values)
    dictionary = pa.concat_arrays(
        [column.category_array.cast(text.type), pc.unique(text.filter(codes == UNSEEN))]
    )
    indices = pc.coalesce(pa.array(codes, mask=codes < 0), pc.index_in(text, dictionary))
    return pa.DictionaryArray.from_arrays(cells.holding(indices).expand(), dictionary, ordered=True)


def guess_and_convert(
    name: Name, values: Values, declared: Declared = None, decimal: str = ".", missing: tuple[str, ...] = ()
) -> tuple[Column, pa.Array | pa.ChunkedArray]:
    values = as_values(values, name)
    column, cells = learn_column(name, values, declared, decimal, missing)
    if column.kind != "category":
        return column, _without_loss(column, values, cells)
    codes, dictionary = pa.array(cells.values, mask=cells.values < 0), column.category_array
    if column.ordered:
        return column, pa.DictionaryArray.from_arrays(cells.holding(codes).expand(), dictionary, ordered=True)
    return column, cells.holding(dictionary.take(codes)).expand()


def convert_unless_text(name: Name, text: Values, decimal: str) -> tuple[Column, pa.Array | None]:
    """`guess_and_convert` for text. It skips the values and categories of a text column, which saves time."""
    if is_empty(text):
        return Column(name, "category", reason=EMPTY), None
    column, cells = infer_text(Column(name, decimal=decimal), to_cells(name, text))
    return column, None if cells is None else _without_loss(column, text, cells)
