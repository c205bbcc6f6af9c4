"""One sheet of an Excel workbook."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from weald.errors import InputError, suggestion
from weald.io.header import HEAD_ROWS, read_header
from weald.io.options import ReadOptions
from weald.io.rows import ORIGIN, data_rows
from weald.io.typed_cells import cell_text, table_of

MOST_CELLS = 100_000_000


def sheet_batches(file: IO[bytes], options: ReadOptions) -> Iterator[pa.Table]:
    """The sheet as one batch: a workbook cannot be read in parts."""
    try:
        rows = _rows(CalamineWorkbook.from_filelike(file), options.sheet)
    except CalamineError as error:
        if "limit" in str(error):
            raise InputError(
                f"The sheet is too large: {error}. Delete stray cells, or save it as CSV."
            ) from None
        raise InputError(f"The file is no Excel workbook, or a damaged one ({error}).") from None

    n_rows = HEAD_ROWS + max([0, *options.header_rows])
    head = [[cell_text(_plain(cell)) for cell in row] for row in rows[:n_rows]]
    names, rows_above = read_header(head, options.header_rows)
    del rows[:rows_above]
    table = table_of({name: [_plain(row[place]) for row in rows] for place, name in enumerate(names)})
    return data_rows([table.replace_schema_metadata({ORIGIN: "sheet"})], names, rows_above)


def _plain(cell: object) -> object:
    """Excel stores every number as a float. An error such as #N/A reads as it would in a CSV file."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell


def _rows(book: CalamineWorkbook, name: str | None) -> list[list]:
    if name is None:
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        filled = {
            title: sheet
            for title in visible
            if (sheet := book.get_sheet_by_name(title, load_merged_cells=False)).height
        }
        # A sheet of one column or one row beside a table is a cover or a note.
        filled = {
            title: sheet for title, sheet in filled.items() if min(sheet.height, sheet.width) > 1
        } or filled
        if len(filled) > 1:
            titles = ", ".join(map(repr, filled))
            raise InputError(f"The workbook has several sheets: {titles}. Name one with sheet= (--sheet).")
        if not filled:
            return []
        (sheet,) = filled.values()
    elif name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    else:
        raise InputError(f"The workbook has no sheet {name!r}. {suggestion(name, book.sheet_names)}")
    # calamine's own limit does not count the empty rows and columns before the first cell.
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MOST_CELLS:
        raise InputError(f"The sheet spans more than the limit of {MOST_CELLS:,} cells. Save it as CSV.")
    return sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
