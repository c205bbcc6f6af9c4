"""`weald describe`: what each column of a file is."""

from typing import Annotated

from typer import Option

from weald.cli import options


def describe(
    file: options.File,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Also write the whole summary as a table.")
    ] = None,
    types: options.Types = None,
    encoding: options.Encoding = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
) -> None:
    """Show each column's type, gaps, and levels or range."""
    import weald
    from weald.table.files.reading import read_typed

    if output:
        options.check_output(output, file)
    layout = options.layout_of(encoding, separator, decimal, header_row, sheet)
    typed = read_typed(file, layout, options.column_types(types), lenient=True)
    description = weald.describe(typed.table, typed.columns)
    print(description)
    if output:
        weald.write_table(description.table.reset_index(), output)
