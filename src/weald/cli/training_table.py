"""From a file to what a command trains on: a typed table, its target, and the task that this implies."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from weald.cli.batch_prediction import match_names
from weald.cli.families import estimator_of
from weald.cli.messages import note, say
from weald.cli.options import column_list
from weald.dataset.targets import are_numbered_classes
from weald.errors import InputError
from weald.io.options import ReadOptions
from weald.io.reading import nearly_typed, read_raw, read_typed
from weald.runtime.results import counted
from weald.table.arrays import as_arrow
from weald.table.cells import is_text
from weald.table.column import Column
from weald.table.conversion import convert, guess, guess_and_convert
from weald.table.frames import as_table
from weald.table.kinds import Declared


@dataclass(frozen=True)
class TrainingTable:
    table: pa.Table
    target: Column
    classify: bool
    reason: str
    """Why the task is what it is."""
    ignore: list[str]
    column_types: dict[Any, Column]
    """Each feature's type and format in the file, which the model keeps for later files."""

    def require(self, *names: str | None) -> None:
        """Refuse a misspelled column before any work is done."""
        for name in filter(None, names):
            as_table(self.table).position(name)

    def announce(self) -> None:
        say(f"Read {counted(len(self.table), 'row')} and {counted(self.table.num_columns, 'column')}.")
        say(f"{'Classification' if self.classify else 'Regression'} of {self.target.name!r}: {self.reason}.")

    def estimator(self, family: str, parameters: dict[str, Any]) -> Any:
        from_file = {"ignore": self.ignore, "column_types": self.column_types}
        for name in from_file.keys() & parameters.keys():
            raise InputError(f"Give {name} with its own option, not with --set.")
        return estimator_of(family, self.classify, parameters | {k: v for k, v in from_file.items() if v})

    def read_with_same_types(self, file: str, read_options: ReadOptions) -> pa.Table:
        """Another file with the target, read by this one's types and formats."""
        table = match_names(read_raw(file, read_options), self.table.column_names)
        try:
            as_table(table).position(self.target.name)
            known = self.column_types | {self.target.name: self.target}
            columns = {
                name: convert(known[name], values) if name in known else values
                for name, values in zip(table.column_names, table.columns, strict=True)
            }
            return with_target(pa.table(columns), str(self.target.name), file)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None


def read_training(
    file: str,
    read_options: ReadOptions,
    target: str,
    task: str | None,
    types: dict[Any, Any],
    ignore: Iterable[str] | None,
) -> TrainingTable:
    """`task` is "regression", "classification", or None to go by the target's values."""
    left = {target} | ({*(ignore or ()), *column_list(ignore, ())} - types.keys())
    table, columns, decimal = read_typed(file, read_options, types, leave=left)
    ignored = column_list(ignore, table.column_names)
    view = as_table(table)
    for name in (target, *ignored):
        view.position(name)
    if not len(table):
        raise InputError(f"{file}: The table has column names but no rows.")

    missing = read_options.missing(table.column_names).get(target, ())
    column, values = _read_target(target, table[target], types.get(target), task, decimal, missing)
    table = with_target(table.set_column(view.position(target), target, values), target, file)
    classify, reason = _choose_task(column, table[target])
    if task is not None:
        classify, reason = task == "classification", "as the options ask"
    return TrainingTable(
        table, column, classify, reason, [name for name in ignored if name != target], columns
    )


def _read_target(
    name: str,
    raw: pa.ChunkedArray,
    declared: Declared,
    task: str | None,
    decimal: str,
    missing: tuple[str, ...],
) -> tuple[Column, pa.Array]:
    column = guess(name, raw, declared or ("number" if task == "regression" else None), decimal, missing)
    if column.kind == "date":
        raise InputError(
            f"The target {name!r} holds dates. Predict a number, such as days elapsed, or a class."
        )
    if column.words and task != "classification":
        raise InputError(f"{words_in_target(column)} For classes, give --task classification.")
    if column.words:
        column = guess(name, raw, "text")
    if declared is None and is_text(raw.type):
        if task is None and (cause := nearly_typed(column, raw)):
            raise InputError(f"{cause} Name such values with --missing, or give --task classification.")
        if column.kind == "boolean" and len(guess(name, raw, "text").categories) <= 2:
            column = replace(column, kind="category")  # Predictions then say Yes and No, as the file does.
    column, values = guess_and_convert(name, raw, column)
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    return replace(column, ordered=False), as_arrow(values)


def words_in_target(column: Column) -> str:
    word = column.words[0]
    return (
        f"The target {column.name!r} has {word!r} among its numbers. --missing {word!r} leaves such rows out."
    )


def with_target(table: pa.Table, target: str, file: str) -> pa.Table:
    known = pc.invert(pc.is_null(table[target], nan_is_null=True))
    lacking = len(table) - (pc.sum(known).as_py() or 0)
    if lacking == len(table):
        raise InputError(f"No row has a value for the target {target!r}.")
    if lacking:
        note(f"Left out {counted(lacking, 'row')} of {file} with no value for {target!r}.")
    return table.filter(known) if lacking else table


def _choose_task(column: Column, values: pa.ChunkedArray) -> tuple[bool, str]:
    distinct = pc.unique(values)
    if column.kind != "number":
        if len(distinct) > max(100, len(values) // 2):
            raise InputError(
                f"The target {column.name!r} is text with {len(distinct):,} values in {len(values):,} rows, "
                "which is too few rows per class to learn from. Check --target."
            )
        return True, f"it has {counted(len(distinct), 'label')}"
    if are_numbered_classes(values.to_numpy()):
        return True, f"it has only {counted(len(distinct), 'whole number')}; --task regression overrides this"
    return False, f"it holds numbers, with {counted(len(distinct), 'distinct value')}"
