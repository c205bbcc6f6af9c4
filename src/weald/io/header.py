"""Finding the header among the first rows of a CSV file or a sheet, and naming the columns.

A row is judged by the rows under it. A word above numbers is a name. A number above numbers, or a word that comes
again in its column, is data.
"""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from weald.errors import InputError
from weald.io.formulas import unescape_name
from weald.table.cells import MISSING_WORDS

MOST_COLUMNS = 100_000
HEAD_ROWS = 100

Row = Sequence[str]

is_numeric = re.compile(r"\W{0,4}\d[\d\W]*((?<=\d)[eET][-+]?\d[\d\W]*Z?)?").fullmatch
"""A number, a date or a time, in any spelling."""

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_UNIT = re.compile(r"[(\[].*[)\]]")
_NO_VALUE = {*MISSING_WORDS, "unknown", "missing", "inf", "-inf", "infinity", "-infinity"}
_MOST_COMPARED = 200


class _Evidence(NamedTuple):
    """The places of a row's cells, by how they compare with their columns."""

    above_numbers: list[int]
    """Words above numbers or dates."""
    above_categories: list[int]
    """Words above text that repeats, but never says this."""
    numbers: list[int]
    repeated: list[int]
    unclear: list[int]
    blank_above_numbers: list[int]


def _compare_with_columns(rows: Sequence[Row], index: int) -> _Evidence:
    found = _Evidence([], [], [], [], [], [])
    below = [row[:_MOST_COMPARED] for row in rows[index + 1 :] if row != rows[index]]
    columns = zip_longest(rows[index][:_MOST_COMPARED], *below, fillvalue="")
    for place, (cell, *column) in enumerate(columns):
        cell = cell.strip()
        first = [value for value in map(str.strip, column[:20]) if value.lower() not in _NO_VALUE]
        # The next row may be a second header.
        numeric = bool(first) and all(map(is_numeric, first[len(first) > 3 :]))
        if cell.lower() in _NO_VALUE:
            kind = found.blank_above_numbers if numeric else []
        elif is_numeric(cell):
            kind = found.numbers if numeric else found.unclear
        elif numeric and not cell[0].isdigit():
            kind = found.above_numbers
        elif cell in map(str.strip, column):
            kind = found.repeated
        else:
            counts = Counter(filter(None, column))
            kind = found.above_categories if counts.total() >= 10 * len(counts) > 0 else found.unclear
        kind.append(place)
    return found


def _filled(row: Row) -> list[int]:
    return [place for place, cell in enumerate(row) if cell.strip()]


def _is_comment(row: Row, below: Sequence[Row]) -> bool:
    """A name may open with # too, and NumPy writes its header as a comment right above the numbers."""
    if not row[0].startswith("#"):
        return False
    return len(row) != usual_width(below) or (
        row[0][1:2] == " " and not all(map(_NUMBER.fullmatch, below[0]))
    )


def locate_header(rows: Sequence[Row]) -> int:
    """The index of the header: the first row with any text, unless that is a title, a note or group names."""
    occupied = [index for index, row in enumerate(rows) if "".join(row).strip()]
    if not occupied:
        cause = "The file is empty." if len(rows) < HEAD_ROWS else f"The first {HEAD_ROWS} rows are empty."
        raise InputError(f"{cause} A table needs a row of column names.")
    if len(_filled(rows[occupied[0]])) == max(map(len, rows)) and not rows[occupied[0]][0].startswith("#"):
        return occupied[0]
    filled = [_filled(row) for row in rows]
    used = set().union(*filled) - {0}  # pandas leaves the first column, its index, unnamed.
    surely_notes, passed = True, occupied[0]
    for index, following in pairwise([*occupied, len(rows)]):
        row, places = rows[index], filled[index]
        opens_with_number = index != occupied[0] and _NUMBER.fullmatch(row[places[0]].strip())
        if opens_with_number and not (surely_notes and _numbered_names(rows, index)):
            break  # Data, whose header is too short.
        is_note = _is_comment(row, rows[following:])
        if (used <= set(places) and not is_note) or not (
            is_note or len(places) <= 2 or 2 * len(places) <= len(used) + 1
        ):
            if surely_notes:
                return index
            evidence = _compare_with_columns(
                rows, index
            )  # Was the sparse row above a header with blanks, or group names?
            is_data = evidence.repeated or (evidence.numbers and not _numbered_names(rows, index))
            names = evidence.above_numbers or evidence.above_categories or evidence.numbers
            named_twice = len({row[place] for place in places}) < len(places)
            return index if names and not (is_data or named_twice) else passed
        set_apart = not all(filled[index : occupied[-1]]) and len(places) == 2
        is_note |= (
            places == [0] or set_apart or len(row) < max(used) or (len(places) == 1 and following > index + 1)
        )
        if surely_notes and not is_note:
            surely_notes, passed = False, index
    return passed


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of cells in a row; in a tie, that of the earliest row."""
    widths = Counter(len(row) for row in rows if any(row))
    return widths.most_common(1)[0][0] if widths else 0


def _series(row: Row) -> str | None:
    """What a row's numbers or dates are, if they are in an order that names may have."""
    cells = [cell.strip() for cell in row if is_numeric(cell.strip())]
    if not all(map(_NUMBER.fullmatch, cells)):
        return "labels" if len(cells) > 1 and not any(map(_NUMBER.fullmatch, cells)) else None
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    steps = {round(after - before, 9) for before, after in pairwise(numbers)}
    if numbers and all(number in range(1700, 2200) for number in numbers):
        return "years"
    if len(steps) == 1 and 0 not in steps and (len(numbers) > 2 or numbers in ([0, 1], [1, 2])):
        return "evenly spaced"
    return "in order" if len(numbers) > 5 and (min(steps) > 0 or max(steps) < 0) else None


def _numbered_names(rows: Sequence[Row], index: int) -> bool:
    """Years, class numbers or wavelengths make good names, unless the rows below have them too."""
    below = [row for row in rows[index + 1 : index + 6] if any(row)]
    if [*rows[index]] == ["", "0"] or (
        [*rows[index]] == ["0"] and not any(row[0].isdigit() for row in below)
    ):
        return True  # pandas's name for a lone column.
    kind = _series(rows[index])
    return kind is not None and 2 * list(map(_series, below)).count(kind) <= len(below)


def _refuse_data_as_header(rows: Sequence[Row], index: int) -> None:
    row, number = rows[index], index + 1
    if row[0].startswith('{"'):
        raise InputError(f"Row {number} is JSON, but the rows above it are not. Delete those.")
    names = {*row} - {""}
    if not any(is_numeric(name.strip()) for name in names) and all(map(names.isdisjoint, rows[number:])):
        return
    evidence = _compare_with_columns(rows, index)
    if len(evidence.above_numbers) >= max(len(evidence.numbers), 1):
        return
    if evidence.numbers and not _numbered_names(rows, index):
        held = "numbers"
    elif len(evidence.repeated) > 1 and len(evidence.repeated) >= len(evidence.above_categories):
        held = "values of its columns"
    else:
        return
    raise InputError(
        f"Row {number} holds {held} where column names are expected. Give header_row={number} "
        f"(--header-row {number}) if these are the names, or header_row=0 if the file has none."
    )


def _second_header(rows: Sequence[Row], index: int) -> str | None:
    """A sentence, if the first row under the header holds units or more names."""
    at = next((at for at in range(index + 1, len(rows) - 3) if any(rows[at])), None)
    if at is None or len(rows[at]) < 2 or rows[at] == rows[index] or any(map(_NUMBER.fullmatch, rows[at])):
        return None
    row, evidence = rows[at], _compare_with_columns(rows, at)
    words = evidence.above_numbers + evidence.above_categories
    free = [place for place in evidence.unclear if not _UNIT.fullmatch(row[place].strip())]
    lacks_numbers = evidence.above_numbers or evidence.blank_above_numbers
    said_twice = len({row[place] for place in words}) < len(words)
    several = len(words) > max(len(free), 1) and (lacks_numbers or said_twice)
    new_words = not (evidence.repeated or evidence.numbers) and (
        several or (evidence.above_numbers and not free)
    )
    # A survey lists each question's answers under it, and those words do come again.
    under_blanks = [cell for name, cell in zip(rows[index], row, strict=False) if not name]
    only_dashes = (
        row.count("-") > 2 and lacks_numbers and {*row} <= {"-", ""}
    )  # One or two may be missing values.
    if not (new_words or only_dashes or (lacks_numbers and len(under_blanks) > 1 and all(under_blanks))):
        return None
    return (
        f"Row {at + 1} looks like units or a second header, not data: {', '.join(filter(None, row))[:60]!r}. "
        f"To join it to the names, give header_row=[{index + 1}, {at + 1}] "
        f"(--header-row {index + 1} --header-row {at + 1})."
    )


def read_header(rows: Sequence[Row], given: list[int]) -> tuple[list[str], int]:
    """The columns' names, and the number of rows above the data. The `given` rows of names count from 1."""
    if given == [0]:
        return list(map(unnamed, range(max(usual_width(rows), 1)))), 0
    for number in given:
        if not 1 <= number <= len(rows) or not _filled(rows[number - 1]):
            raise InputError(f"header_row is {number}, but there are no names in that row.")
    last = given[-1] - 1 if given else locate_header(rows)
    if not given:
        _refuse_data_as_header(rows, last)
    if second := _second_header(rows, last):
        if not given:
            raise InputError(f"{second} If it is data, give header_row={last + 1}.")
        warnings.warn(second, stacklevel=2)
    notes = [" ".join(row).strip() for row in rows[:last] if _filled(row) and not row[0].startswith("sep=")]
    if notes and not given:
        more = f" and {len(notes) - 1} more" if len(notes) > 1 else ""
        warnings.warn(
            f"Row {last + 1} is the header. Passed over {notes[0][:40]!r}{more} above it.", stacklevel=2
        )

    header = _joined([rows[number - 1] for number in given or [last + 1]])
    # Either the header or the rows may have a trailing separator at the end.
    width = usual_width(rows[last + 1 :])
    extra = any("".join(row[len(header) :]).strip() for row in rows[last + 1 :] if len(row) == width)
    if extra or width <= _filled(header)[-1]:
        width = len(header)
    names = [
        unescape_name(name) or unnamed(place) for place, name in enumerate([*header, *[""] * width][:width])
    ]
    check_names(names)
    return names, last + 1


def _joined(rows: Sequence[Row]) -> list[str]:
    """One name for each column. A group's name is written once, above its first column."""
    names: list[str] = []
    groups = [""] * (len(rows) - 1)
    for *upper, name in zip_longest(*([cell.strip() for cell in row] for row in rows), fillvalue=""):
        groups = [cell or (group if name else "") for cell, group in zip(upper, groups, strict=True)]
        names.append(" ".join(filter(None, [*groups, name])))
    return names


def unnamed(place: int) -> str:
    """The name given to a column that has none, from its index."""
    return f"Unnamed: {place}"


def check_names(names: Sequence[str]) -> None:
    """Refuse too many columns, or two of one name."""
    if len(names) > MOST_COLUMNS:
        raise InputError(f"The table has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}.")
    places: dict[str, int] = {}
    for place, name in enumerate(names, 1):
        if places.setdefault(name, place) != place:
            raise InputError(f"Columns {places[name]} and {place} are both named {name!r}. Rename one.")
