"""What reading a file settled and its typed table no longer shows, such as a unit or whether the day came first.

It travels with the table as a note, so that a model fitted on the table reads later files as this one was read.
The note is one string of JSON: pandas copies a frame's `attrs` at every step, and writes them to Parquet.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.table.arrays import Values, as_arrow
from weald.table.categories import UNSEEN, as_category_text
from weald.table.cells import Cells, is_text, one_array, to_cells
from weald.table.clock_text import SECONDS
from weald.table.column import Column
from weald.table.conversion import typed_values
from weald.table.date_text import full_years
from weald.table.frames import Name, Table
from weald.table.inference import infer_text
from weald.table.kinds import DECLARED, Declared, learn_column
from weald.table.schema_records import read_column_record, to_record
from weald.table.units import PERCENT, unit_fits, wrong_unit
from weald.table.zones import fixed_zone, ticks_of, with_ticks


def note_of(columns: Iterable[Column], earlier: str = "") -> str:
    """Text is noted as such only if it was declared: a column that stray words made text may yet be cleaned."""
    noted = json.loads(earlier or "{}")
    for column in columns:
        if column.kind != "category" or column.reason == DECLARED:
            noted[str(column.name)] = to_record(replace(column, categories=(), ordered=False)) | {
                "kind": column.kind
            }
        elif column.missing_values:
            noted[str(column.name)] = {"missing_values": column.missing_values}
    return json.dumps(noted) if noted else ""


def noting_words(table: Table) -> Table:
    """The table with a note of the words among its numbers and dates, so that all its parts are typed alike.

    Otherwise a word that only held-out rows have would be an error.
    """
    found = []
    for at, name in enumerate(table.labels if table.matrix is None else ()):
        with suppress(InputError):  # The column may be one that is ignored or declared.
            if str(name) not in table.noted and _holds_text(values := table.values(at)):
                found.append(infer_text(Column(name), to_cells(name, values))[0])
    noted = copy(table)
    vars(noted).pop("noted", None)
    noted.note = note_of((column for column in found if column.words), table.note)
    return noted


def _noted(table: Table, name: Name) -> Column | None:
    record = table.noted.get(str(name), {})
    return read_column_record(record | {"name": name}) if "kind" in record else None


def _holds_text(values: Values) -> bool:
    return not isinstance(values, np.ndarray) and is_text(values.type)


def learn_as_read(table: Table, at: int, declared: Declared) -> tuple[Column, Cells]:
    """`learn_column`, with what the table's note says of the column, unless its type has since changed."""
    name, values = table.labels[at], table.values(at)
    missing = tuple(table.noted.get(str(name), {}).get("missing_values", ()))
    noted = _noted(table, name)
    if noted is None or isinstance(declared, Column):
        return learn_column(name, values, declared, missing=missing)
    if _holds_text(values):
        if declared is None and (noted.words or noted.offsets):
            with suppress(InputError):  # Some of the rows may not show the type as the whole file did.
                column, cells = learn_column(name, values, noted, missing=missing)
                if cells.words is None or UNSEEN not in cells.words:
                    return column, cells
        as_text = declared is None and noted.kind == "category"
        return learn_column(
            name,
            values,
            {None: "text", False: "category", True: "words"}[noted.use_words] if as_text else declared,
            noted.decimal,
            missing,
        )
    column, cells = learn_column(name, values, declared, missing=missing)
    if column.kind != noted.kind:
        return column, cells
    if noted.offsets and column.zone == fixed_zone(noted.offsets[0]):
        return learn_column(name, values, noted)
    spelling = {"decimal": noted.decimal, "date_format": column.date_format or noted.date_format}
    return replace(column, **spelling, unit=column.unit or noted.unit, reason=noted.reason), cells  # type: ignore[arg-type]


def values_for(column: Column, table: Table, at: int) -> Values:
    """A later table's column as the model would have read it from the file's text."""
    values = table.values(at)
    if not table.note or _holds_text(values) or not (noted := _noted(table, table.labels[at])):
        return values
    if column.kind == "category" and noted.kind == "number" and noted.unit:
        return _as_categories(column, noted, values)
    if column.kind == noted.kind == "number":
        if not unit_fits(noted.unit, column.unit) and (column.unit or noted.unit != SECONDS):
            raise InputError(
                f"Column {column.name!r} was read in {noted.unit!r}, so it {wrong_unit(column.unit)}. Convert "
                f"its values in the file, or convert them here and clear the frame's attrs."
            )
        if column.whole_percents and noted.unit == PERCENT:
            return np.round(one_array(as_arrow(values)).to_numpy(zero_copy_only=False) * 100.0, 10)
    if column.kind == noted.kind == "date" and noted.short_years and noted.first_year != column.first_year:
        return _in_century(one_array(as_arrow(values)), noted.first_year, column.first_year)
    return values


def _as_categories(column: Column, noted: Column, values: Values) -> Values:
    """74.2, read from "74.2 bhp", is that category in a column that was fitted as text."""
    numbers = one_array(as_arrow(values))
    if not (pa.types.is_integer(numbers.type) or pa.types.is_floating(numbers.type)):
        return values
    known = [level for level in column.categories if noted.unit in level or ":" in level]
    try:
        meanings = typed_values(replace(noted, words=("",)), pa.array(known, pa.string()))
    except InputError:
        return values
    found = pc.index_in(*(one.cast(pa.float64(), safe=False) for one in (numbers, meanings)), skip_nulls=True)
    return pc.coalesce(pa.array(known, pa.string()).take(found), as_category_text(numbers))


def _in_century(dates: pa.Array, first_read: int, first_year: int) -> pa.Array:
    """Dates that were put in the century from `first_read`, in that from `first_year`."""
    if not pa.types.is_timestamp(dates.type):
        return dates
    moments = ticks_of(dates).view(f"M8[{dates.type.unit}]")
    months = moments.astype("M8[M]")
    years = months.view(np.int64) // 12 + 1970
    shifts = np.where(full_years(years, first_read) == years, full_years(years, first_year) - years, 0)
    moved = months + (12 * shifts).astype("m8[M]") + (moments - months)
    return with_ticks(dates, moved.view(np.int64), dates.type.tz)
