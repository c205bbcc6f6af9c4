"""One column of any supported library as a NumPy or Arrow array, in a layout that Arrow's functions accept."""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError

Values: TypeAlias = np.ndarray | pa.Array | pa.ChunkedArray
"""One column. A NumPy array always holds numbers or booleans, with NaN for a missing value."""

MOST_TEXT_BYTES = 2**31 - 1  # In one array of Arrow's `string` type.


def native_numbers(array: np.ndarray) -> np.ndarray:
    """Numbers in a type that both Arrow and the kernels know."""
    if array.dtype.kind == "f" and array.itemsize not in (4, 8):
        return array.astype(np.float32 if array.itemsize < 4 else np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_values(source: Any, name: object) -> Values:
    """A NumPy or Arrow column from a pandas series, or from either of those."""
    if type(source) is np.ndarray and source.dtype.kind in "biuf":
        return native_numbers(source)
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return plain_arrow(source)
    if not isinstance(source.dtype, np.dtype):
        return _from_extension(source.array, name)
    if isinstance(source, np.ma.MaskedArray):
        return _from_objects(
            np.where(np.ma.getmaskarray(source), np.array(None), source.data.astype(object)), name
        )
    array = source if isinstance(source, np.ndarray) else source.values
    if array.dtype.kind in "biuf":
        return native_numbers(array)
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: split column {name!r} into real and imaginary parts.")
    if array.dtype.kind in "mM":
        unit = np.datetime_data(array.dtype)[0]
        return pa.array(array if unit in ("s", "ms", "us", "ns") else array.astype(f"{array.dtype.kind}8[s]"))
    return _from_objects(array.astype(object, copy=False), name)


def _from_extension(array: Any, name: object) -> Values:
    import pandas as pd

    if isinstance(array, pd.Categorical):
        categories = array.categories
        if isinstance(categories, pd.IntervalIndex):
            categories = categories.astype(str)
        dictionary = as_arrow(as_values(categories, name))
        dictionary = dictionary.combine_chunks() if isinstance(dictionary, pa.ChunkedArray) else dictionary
        return pa.DictionaryArray.from_arrays(
            array.codes, dictionary, mask=array.codes < 0, ordered=array.ordered
        )
    if isinstance(array, pd.arrays.PeriodArray):
        return pa.array(array.to_timestamp())
    if isinstance(array, pd.arrays.SparseArray | pd.arrays.IntervalArray):
        return as_values(np.asarray(array), name)
    return plain_arrow(array.__arrow_array__() if hasattr(array, "__arrow_array__") else pa.array(array))


def _from_objects(objects: np.ndarray, name: object) -> Values:
    """Values of mixed types become text, whose type is then inferred like that of any text."""
    import pandas as pd

    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        values = pa.array(objects, from_pandas=True)
        # Arrow would drop the time of a datetime that follows a date, and read a number among dates as a date.
        mixed = pa.types.is_temporal(values.type) and len(set(map(type, objects[pd.notna(objects)]))) > 1
        if not (mixed or isinstance(values.type, pa.BaseExtensionType)):
            return plain_arrow(values)
    try:
        return pa.array(list(map(str, objects)), pa.large_string(), mask=pd.isna(objects))
    except UnicodeError:
        raise InputError(f"Column {name!r} holds broken text. Read its file in the right encoding.") from None


def plain_arrow(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Replace the layouts that few Arrow functions accept."""
    kind = values.type
    in_chunks = isinstance(values, pa.ChunkedArray) and values.num_chunks > 1
    if kind == pa.string_view() or (in_chunks and kind == pa.string() and values.nbytes >= MOST_TEXT_BYTES):
        return values.cast(pa.large_string())
    if kind == pa.binary_view():
        return values.cast(pa.large_binary())
    if in_chunks and pa.types.is_dictionary(kind):
        return _one_dictionary(values)
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return values.cast(pa.dictionary(kind.index_type, pa.large_string(), kind.ordered))
    if pa.types.is_float16(kind):
        return values.cast(pa.float32())
    return pc.run_end_decode(values) if pa.types.is_run_end_encoded(kind) else values


def _one_dictionary(values: pa.ChunkedArray) -> pa.Array:
    """Arrow cannot join dictionaries that hold nulls or outgrow their index type, and it loses their order."""
    dictionaries = [plain_arrow(chunk.dictionary) for chunk in values.chunks]
    if all(one.equals(dictionaries[0]) for one in dictionaries[1:]):
        indices = pa.concat_arrays([chunk.indices for chunk in values.chunks])
        return pa.DictionaryArray.from_arrays(indices, dictionaries[0], ordered=values.type.ordered)
    merged = pc.unique(plain_arrow(pa.chunked_array(dictionaries))).drop_null()
    places = [pc.index_in(one.cast(merged.type), merged) for one in dictionaries]
    ordered = values.type.ordered
    if ordered:
        sorter = TopologicalSorter[int](dict.fromkeys(range(len(merged)), ()))
        for earlier, later in (pair for own in places for pair in pairwise(own.drop_null().to_pylist())):
            sorter.add(later, earlier)
        try:
            order = np.array(list(sorter.static_order()), np.int32)
            merged = merged.take(order)
            places = [pa.array(order.argsort(), pa.int32()).take(own) for own in places]
        except CycleError:  # The chunks contradict each other, so there is no order.
            ordered = False
    indices = pa.concat_arrays(
        [own.take(chunk.indices) for own, chunk in zip(places, values.chunks, strict=True)]
    )
    return pa.DictionaryArray.from_arrays(indices, merged, ordered=ordered)


def take_arrow(table: Any, rows: np.ndarray) -> Any:
    """Some rows of an Arrow table, batch or column, in layouts that Arrow's own `take` refuses too."""
    if isinstance(table, pa.Array | pa.ChunkedArray):
        taken = plain_arrow(table).take(rows)
        return taken.cast(table.type) if table.type in (pa.string_view(), pa.binary_view()) else taken
    columns = [take_arrow(column, rows) for column in table.columns]
    fields = [field.with_type(column.type) for field, column in zip(table.schema, columns, strict=True)]
    return type(table).from_arrays(columns, schema=pa.schema(fields, table.schema.metadata))


def as_arrow(values: Values) -> pa.Array | pa.ChunkedArray:
    """A column in Arrow, with every missing value (NaN too) a null."""
    if isinstance(values, np.ndarray):
        return pa.array(values, from_pandas=True)
    if pa.types.is_floating(values.type) and pc.any(is_nan := pc.is_nan(values)).as_py():
        return pc.if_else(is_nan, None, values)
    return values
