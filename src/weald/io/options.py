"""What a user may say about a file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from weald.errors import InputError, suggestion
from weald.table.missing import missing_for


@dataclass(frozen=True)
class ReadOptions:
    """See `read_table`."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | Sequence[int] | None = None
    sheet: str | None = None
    quotes: bool | None = None
    missing_values: tuple[Any, ...] = ()
    """Values of `missing_values=`: the command line gives a list for all columns and a mapping by column."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f"The separator must be one ASCII character, such as ';', not {mark!r}.")

    def missing(self, names: Collection[str]) -> dict[str, tuple[str, ...]]:
        """What is declared missing in each of a file's columns that has any."""
        for given in self.missing_values:
            for name in given if isinstance(given, Mapping) else ():
                if str(name) not in names:
                    raise InputError(f"missing_values names no column {name!r}. {suggestion(name, names)}")
        found = {
            name: {word for given in self.missing_values for word in missing_for(given, name)}
            for name in names
        }
        return {name: tuple(sorted(words)) for name, words in found.items() if words}

    @property
    def header_rows(self) -> list[int]:
        """The rows of names, counting from 1; none if they are to be found, and [0] if the file has none."""
        rows = self.header_row
        return [] if rows is None else sorted(rows) if isinstance(rows, Sequence) else [rows]
