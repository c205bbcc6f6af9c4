"""From a table to the matrix that models read: learn a schema once, then apply it."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from weald.errors import InputError, UnseenCategoriesWarning, suggestion
from weald.runtime.threads import thread_map
from weald.table.as_read import learn_as_read, values_for
from weald.table.categories import UNSEEN
from weald.table.column import Column
from weald.table.column_reading import read_column
from weald.table.column_values import ColumnValues
from weald.table.default_features import EXACT_IN_FLOAT64, default_features, integer_bound
from weald.table.features import CategoryCode, Feature, Number, WordFlag
from weald.table.frames import Name, Table, as_table
from weald.table.kinds import Declared, learn_column
from weald.table.schema import Schema

ColumnTypes = Mapping[Name, Declared]
_Computed = tuple[
    np.ndarray, np.ndarray | None
]  # A feature's distinct values, and each row's position in them.

_EXACT_IN_FLOAT32 = 2**24
_ROWS_WORTH_THREADS = 8_000
_SHORT_TABLE_ROWS = 512
_BLOCK = 2**16
_FEWEST_TO_WARN, _SHARE_TO_WARN = 5, 0.2


def learn(
    table: Any,
    column_types: ColumnTypes | None = None,
    n_threads: int = 1,
    *,
    dtype: Any = None,
    spare: int = 0,
) -> tuple[Schema, Any]:
    """The table's schema, and its matrix as `encode` would give it."""
    table = as_table(table)
    table.require_cells()
    declared = declared_types(table, column_types)
    unused = tuple(sorted(table.set_aside.values()))
    if table.matrix is not None and not (declared or spare or table.note):
        matrix, exact = _as_floats(table.matrix, dtype)
        if exact or not isinstance(matrix, np.ndarray):
            return Schema.of_numbers(table.n_columns, unused), matrix

    def learn_one(at: int) -> tuple[Column, list[Feature], list[_Computed]]:
        name = table.labels[at]
        typed = ColumnValues(*learn_as_read(table, at, declared.get(at)))
        features = default_features(typed, at, str(name) if table.named else f"x{name}")
        return typed.column, features, [(typed.compute(feature), typed.rows) for feature in features]

    n_threads = n_threads if table.n_rows >= _ROWS_WORTH_THREADS else 1
    columns, features, computed = zip(*thread_map(learn_one, range(table.n_columns), n_threads), strict=True)
    schema = Schema(
        columns, _with_unique_names([one for some in features for one in some]), table.named, unused
    )
    return schema, _assemble(
        [one for some in computed for one in some], table.n_rows, n_threads, dtype, spare
    )


def encode(
    schema: Schema,
    table: Any,
    n_threads: int = 1,
    first_row: int = 1,
    *,
    dtype: Any = None,
    spare: int = 0,
    unseen: Counter[Name] | None = None,
) -> Any:
    """Rows by features, with NaN for missing values: float32 if that holds every value exactly, else float64.

    An array of floats is returned as it is, and a sparse matrix stays sparse. An error counts rows from
    `first_row`. Given a `dtype`, the matrix is always a new one of that type. It ends with `spare`
    unwritten columns, in which a caller can add features without a copy. Rows with unseen categories are added to
    `unseen`, by column.
    """
    table = as_table(table)
    positions = match_columns(schema, table)
    if schema.is_identity and table.matrix is not None and not spare:
        chosen = table.matrix if len(positions) == table.n_columns else table.matrix[:, positions]
        return _as_floats(chosen, dtype)[0]
    features, slots, combinations = schema.plan
    computed: list[Any] = [None] * len(features)

    def encode_one(at: int) -> None:
        column, own = schema.columns[at], slots[at]
        values = values_for(column, table, positions[at])
        if (
            type(values) is np.ndarray
            and column.kind == "number"
            and not column.missing_values
            and len(own) == 1
            and features[own[0]].is_plain
        ):
            computed[own[0]] = values, None
            return
        cells = read_column(column, values, first_row)
        typed = ColumnValues(column, cells)
        for slot in own:
            computed[slot] = typed.compute(features[slot]), typed.rows
        codes = cells.values if column.kind == "category" else cells.words
        if (
            unseen is not None
            and codes is not None
            and not column.free_text
            and (new := codes == UNSEEN).any()
        ):
            unseen[column.name] += int(np.count_nonzero(cells.holding(new).expand()))

    n_threads = n_threads if table.n_rows >= _ROWS_WORTH_THREADS else 1
    thread_map(encode_one, (at for at, own in enumerate(slots) if own), n_threads)
    for slot, combination, inputs in combinations:
        with np.errstate(all="ignore"):
            computed[slot] = combination.compute(*map(_by_row, computed[inputs])), None
    return _assemble(computed[: len(schema.features)], table.n_rows, n_threads, dtype, spare)


def with_codes_for(schema: Schema, table: Table) -> Schema:
    """`Schema.with_own_codes`, in which every text of a table has a code if its words are used."""
    if schema.is_identity:
        return schema
    columns, features = list(schema.columns), list(schema.features)
    for at, position in enumerate(match_columns(schema, table)):
        if (column := columns[at]).use_words:
            values = values_for(column, table, position)
            texts = learn_column(column.name, values, "text", missing=column.missing_values)[0].categories
            new = tuple(text for text in texts if text not in column.codes)
            columns[at] = replace(column, categories=column.categories + new, free_text=False)
            features[schema.slots[at][0]] = CategoryCode(at, str(column.name))
    return replace(schema, columns=tuple(columns), features=tuple(features)).with_own_codes()


def _by_row(computed: _Computed) -> np.ndarray:
    values, rows = computed
    return np.asarray(values if rows is None else values[rows], np.float64)


def unseen_counts(schema: Schema, table: Any) -> dict[Name, int]:
    """For each column that has any, the number of rows whose category was never seen in training."""
    counts: Counter[Name] = Counter()
    coded = tuple(feature for feature in schema.features if isinstance(feature, CategoryCode | WordFlag))
    encode(replace(schema, features=coded), table, unseen=counts)
    return dict(+counts)


def warn_of_unseen(schema: Schema, unseen: Counter[Name], n_rows: int, n_training_rows: int) -> None:
    """Warns of columns that are far more often unseen than their number of categories in training explains."""
    found = []
    for name, count in unseen.most_common():
        if count < _FEWEST_TO_WARN:
            break
        column = schema.columns[schema.names.index(name)]
        if (
            not column.use_words
            and count / n_rows > _SHARE_TO_WARN + len(column.categories) / n_training_rows
        ):
            found.append(f"{name!r} ({count / n_rows:.0%} of the rows)")
    if found:
        more = f" and {len(found) - 3} more" if found[3:] else ""
        warnings.warn(
            f"Many values were not seen in training, and tell the model nothing, in {', '.join(found[:3])}{more}. "
            "Check that they are spelled as in training.",
            UnseenCategoriesWarning,
            stacklevel=6,
        )


def declared_types(table: Table, column_types: ColumnTypes | None) -> dict[int, Declared]:
    """`column_types` by position. It may name columns that `Table.without` has since set aside."""
    if column_types is None:
        return {}
    if not isinstance(column_types, Mapping):
        raise InputError("column_types must map names to types, as in column_types={'zip': 'text'}.")
    return {
        table.position(name): kind for name, kind in column_types.items() if str(name) not in table.set_aside
    }


def match_columns(schema: Schema, table: Table) -> Sequence[int]:
    """The position in the table of each of the schema's columns."""
    n_columns = len(schema.columns)
    if schema.named and table.named:
        found = [table.find(column.name) for column in schema.columns]
        absent = [column.name for column, at in zip(schema.columns, found, strict=True) if at is None]
        if absent:
            spare = set(table.labels).difference(schema.names)
            listed = ", ".join(map(repr, absent[:8])) + (f" and {len(absent) - 8} more" if absent[8:] else "")
            hint = suggestion(absent[0], spare)
            remedy = (
                hint if hint.startswith("Did") else "Add what is missing, blank if the values are unknown."
            )
            raise InputError(f"The table lacks {listed}, which the model was fitted on. {remedy}")
        return [at for at in found if at is not None]
    if table.n_columns == n_columns:
        return range(n_columns)
    if table.n_columns == n_columns + len(schema.unused):
        return schema.places
    expected = n_columns if schema.named else n_columns + len(schema.unused)
    raise InputError(
        f"X has {table.n_columns} features, but weald is expecting {expected} features as input. "
        "Columns without names are matched by position."
    )


def _with_unique_names(features: list[Feature]) -> tuple[Feature, ...]:
    """A column may already be called "sold.year": the derived feature then gets another name."""
    if len({feature.name for feature in features}) < len(features):
        taken: set[str] = set()
        for at in sorted(
            range(len(features)), key=lambda at: not isinstance(features[at], Number | CategoryCode)
        ):
            while features[at].name in taken:
                features[at] = replace(features[at], name=features[at].name + "_")
            taken.add(features[at].name)
    return tuple(features)


def _as_floats(matrix: Any, dtype: Any) -> tuple[Any, bool]:
    """A dense or sparse matrix of numbers as floats, and whether those are exact."""
    if matrix.dtype in (np.float32, np.float64):
        return (matrix if dtype is None else matrix.astype(dtype)), True
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    span = EXACT_IN_FLOAT64 if values.dtype.kind == "f" else integer_bound(values)
    dtype = dtype or (np.float32 if span <= _EXACT_IN_FLOAT32 else np.float64)
    return matrix.astype(dtype), span <= EXACT_IN_FLOAT64


def _fits_float32(values: np.ndarray) -> bool:
    if values.dtype == np.float32 or (
        values.dtype.kind != "f" and integer_bound(values) <= _EXACT_IN_FLOAT32
    ):
        return True
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        with np.errstate(over="ignore"):
            changed = np.count_nonzero(block.astype(np.float32) != block)
        if changed and changed > np.count_nonzero(block != block):
            return False
    return True


def _assemble(computed: list[_Computed], n_rows: int, n_threads: int, dtype: Any, spare: int) -> np.ndarray:
    if (
        dtype is None and n_rows <= _SHORT_TABLE_ROWS and not spare
    ):  # One check of a short matrix is faster than one per column.
        doubles = _assemble(computed, n_rows, n_threads, np.float64, spare)
        return doubles.astype(np.float32) if _fits_float32(doubles.ravel("K")) else doubles
    dtype = dtype or (np.float32 if all(_fits_float32(values) for values, _ in computed) else np.float64)
    matrix = np.empty((n_rows, len(computed) + spare), dtype, order="F")

    def fill(slot: int) -> None:
        values, rows = computed[slot]
        if rows is None:
            matrix[:, slot] = values
        else:  # The default mode would write to a buffer first.
            values.astype(matrix.dtype, copy=False).take(rows, out=matrix[:, slot], mode="clip")

    thread_map(fill, range(len(computed)), n_threads)
    return matrix
