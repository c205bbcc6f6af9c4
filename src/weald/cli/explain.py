"""`weald explain`: a model's importances, or one row's reasons."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import weald
from weald.cli import options
from weald.errors import InputError
from weald.runtime.results import counted

if TYPE_CHECKING:
    from weald.io.options import ReadOptions


class ImportanceMethod(StrEnum):
    permutation = "permutation"
    impurity = "impurity"
    drop = "drop"
    shap = "shap"


@options.reads_files
def explain(
    model: options.ModelFile,
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="Held-out rows, or a forest's training file.")
    ] = None,
    row: Annotated[
        int | None, Option(metavar="NUMBER", help="Give this row's reasons. The first row of data is 1.")
    ] = None,
    method: Annotated[
        ImportanceMethod | None,
        Option(help="By default permutation or, with no file, impurity.", show_default=False),
    ] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Also write the whole result as a table.")
    ] = None,
    types: options.DateFormats = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Show which columns a model depends on, or why it predicts what it does for one row."""
    from weald.cli.labelled_table import read_labelled
    from weald.runtime.jit import announcing_compilation

    if output:
        options.check_output(output, file, model)
    if row is not None and method:
        raise InputError("--method is for importances, and --row gives SHAP values. Leave one of them out.")
    method = method or (
        ImportanceMethod.permutation if file or row is not None else ImportanceMethod.impurity
    )
    if not file and method != ImportanceMethod.impurity:
        raise InputError("This needs rows to explain. Give a file after the model.")
    estimator, table = weald.load(model), None
    if file:
        scored = row is None and method in (ImportanceMethod.permutation, ImportanceMethod.drop)
        table = read_labelled(
            estimator.model_, file, read_options, options.column_types(types), needs_target=scored
        )
    with announcing_compilation():
        if table is None or row is None:
            found = weald.explain.importance(estimator, table, method=method.value)
            shown, whole = repr(found), found.table
        elif 1 <= row <= len(table):
            values = weald.explain.shap_values(estimator, table.slice(row - 1, 1))
            shown, whole = repr(values), values.reasons()
        else:
            raise InputError(f"--row counts from 1, and {file} has {counted(len(table), 'row')}.")
    print(shown)
    if output:
        weald.write_table(whole.rename(index=str).reset_index(), output)
