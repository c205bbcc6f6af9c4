"""What a user may say about a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from weald.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """See `read_table`."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | Sequence[int] | None = None
    sheet: str | None = None
    quotes: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f"The separator must be one ASCII character, such as ';', not {mark!r}.")

    @property
    def header_rows(self) -> list[int]:
        """The rows of names, counting from 1; none if they are to be found, and [0] if the file has none."""
        rows = self.header_row
        return [] if rows is None else sorted(rows) if isinstance(rows, Sequence) else [rows]
