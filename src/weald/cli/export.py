"""`weald export`: a saved model as an ONNX file or a SQL query."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from weald.cli import options
from weald.cli.messages import note, say
from weald.errors import InputError


def export(
    model: options.ModelFile,
    output: Annotated[
        str,
        Option("--output", "-o", metavar="FILE", help="A .onnx or .sql file; - is SQL on standard output."),
    ] = "-",
    table: Annotated[str | None, Option(metavar="NAME", help="The table that the query reads.")] = None,
    dialect: Annotated[
        str | None, Option(metavar="NAME", help="duckdb (the default), postgres or sqlite.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Columns for the query to copy, such as identifiers."),
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add each class's probability to the query.")
    ] = False,
) -> None:
    """Write a model as ONNX or as a SQL query."""
    from weald.export import to_onnx, to_sql
    from weald.model.file import load_model
    from weald.runtime.atomic import replacing

    suffix = ".sql" if output == "-" else Path(output).suffix.lower()
    if suffix not in (".onnx", ".sql"):
        raise InputError(f"The output {output!r} must end in .onnx or .sql, which sets its format.")
    if output != "-":
        options.check_output(output, model)
    if suffix == ".onnx":
        if table or dialect or keep:
            raise InputError(
                "--table, --dialect and --keep are for SQL. Leave them out, or write a .sql file."
            )
        to_onnx(load_model(model), output)
    elif table is None:
        raise InputError("Give --table NAME for a SQL query, or -o model.onnx for ONNX.")
    else:
        loaded = load_model(model)
        kept = options.column_list(keep, list(map(str, loaded.schema.names)))
        query = to_sql(loaded, table, dialect or "duckdb", keep=kept, probabilities=probabilities) + ";\n"
        if output == "-":
            return _show(query)
        with replacing(output) as draft:
            draft.write_bytes(query.encode())
    note(f"Wrote {output}.")


def _show(query: str) -> None:
    """A pipe gets the exact bytes, and a terminal gets control characters escaped."""
    if sys.stdout.isatty():
        for line in query.splitlines():
            say(line)
    else:
        sys.stdout.buffer.write(query.encode())
        sys.stdout.buffer.flush()
