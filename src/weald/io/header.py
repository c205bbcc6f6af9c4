"""Finding the header among the first rows of a CSV file or a sheet, and naming the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from weald.errors import InputError
from weald.io.formulas import unguard_name

MOST_COLUMNS = 100_000
HEAD_ROWS = 100

Row = Sequence[str]

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


def _filled(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row) if cell.strip()]


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells in a row; in a tie, that of the earliest row."""
    widths = Counter(len(row) for row in rows if _filled(row))
    return widths.most_common(1)[0][0] if widths else 0


def _holds_values(row: Row) -> bool:
    """Whether a row is mostly numbers. Years or wavelengths make good names, but those come in order."""
    cells = [row[place].strip() for place in _filled(row)]
    numbers = [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]
    steps = [after - before for before, after in pairwise(numbers)]
    in_order = all(step > 0 for step in steps) or all(step == -1 for step in steps)
    return 2 * len(numbers) > len(cells) and not in_order


def find_header(rows: Sequence[Row]) -> int:
    """The index of the header: the first row with any text, unless that is a title or a note.

    A row is passed over only if it is much emptier than a row of names further down.
    """
    filled = [_filled(row) for row in rows]
    occupied = [index for index, places in enumerate(filled) if places]
    if not occupied:
        cause = "The file is empty." if len(rows) < HEAD_ROWS else f"The first {HEAD_ROWS} rows are empty."
        raise InputError(f"{cause} A table needs a row of column names.")
    used = set().union(*filled) - {0}  # pandas leaves the first column, its index, unnamed.
    for rank, index in enumerate(occupied):
        row, places = rows[index], filled[index]
        # Under a title, a row that opens with a number is data whose header is too short.
        if used <= set(places) and not (rank and _NUMBER.fullmatch(row[places[0]].strip())):
            return index
        set_apart = not all(filled[index:]) and len(places) == 2
        is_comment = row[0].startswith("#")
        if not (len(places) == 1 or 2 * len(places) <= len(used) + 1 or set_apart or is_comment):
            # Group names may stand above a header that has blanks of its own.
            titles_only = all(len(filled[above]) == 1 for above in occupied[:rank])
            return index if titles_only and not _NUMBER.fullmatch(row[places[0]].strip()) else occupied[0]
    return occupied[0]


def choose_header(rows: Sequence[Row], header_row: int | None) -> int:
    """The index of the header: where the user says it is, counting from 1, or where it is found."""
    if header_row is not None:
        if not 1 <= header_row <= len(rows) or not _filled(rows[header_row - 1]):
            raise InputError(f"header_row is {header_row}, but there are no names in that row.")
        return header_row - 1
    index = find_header(rows)
    if rows[index][0].startswith('{"'):
        raise InputError(f"Row {index + 1} is JSON, but the rows above it are not. Delete those.")
    if _holds_values(rows[index]):
        raise InputError(
            f"Row {index + 1} holds numbers where column names are expected. Add a row of names, "
            f"or give header_row={index + 1} (--header-row {index + 1}) if these are the names."
        )
    return index


def unnamed(place: int) -> str:
    """The name given to a column that has none, from its index."""
    return f"Unnamed: {place}"


def column_names(header: Row, width: int) -> list[str]:
    """Names for `width` columns, without the spaces around them."""
    cells = [*header[:width], *[""] * (width - len(header))]
    names = [unguard_name(cell.strip()) or unnamed(place) for place, cell in enumerate(cells)]
    check_names(names)
    return names


def check_names(names: Sequence[str]) -> None:
    """Refuse too many columns, or two of one name."""
    if len(names) > MOST_COLUMNS:
        raise InputError(f"The table has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}.")
    places: dict[str, int] = {}
    for place, name in enumerate(names, 1):
        if places.setdefault(name, place) != place:
            raise InputError(f"Columns {places[name]} and {place} are both named {name!r}. Rename one.")
