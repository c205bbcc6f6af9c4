"""`weald describe`: what each column of a file is."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from weald.cli import options
from weald.cli.messages import in_options

if TYPE_CHECKING:
    from weald.io.options import ReadOptions


@options.reads_files
def describe(
    file: options.File,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Also write the whole summary as a table.")
    ] = None,
    types: options.Types = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Show each column's type, missing values, and categories or range."""
    import weald
    from weald.io.reading import read_typed

    if output:
        options.check_output(output, file)
    typed = read_typed(file, read_options, options.column_types(types), lenient=True)
    description = weald.describe(typed.table, typed.columns)
    print(in_options(str(description)))
    if output:
        weald.write_table(description.table.reset_index(), output)
