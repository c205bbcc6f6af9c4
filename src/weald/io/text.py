"""A text file as blocks of whole lines in UTF-8."""

from typing import TextIO

import numpy as np

from weald.errors import InputError

BLOCK_BYTES = 4 << 20
LONGEST_ROW = 16 << 20
TOO_LONG = f"is longer than the limit of {LONGEST_ROW >> 20} MB."


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) or text.count(b"\r")


class TextBlocks:
    """The file must be opened with errors="surrogateescape", so that an error can name the line of a bad byte."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.lines = 0

    def read(self, size: int) -> bytes:
        """At least `size` characters, up to the end of a line, or what is left."""
        text, rest = self._file.read(size), self._file.readline(LONGEST_ROW)
        text = (text + rest).removeprefix("\ufeff")
        if len(rest) == LONGEST_ROW:
            raise InputError(f"Line {self._line_at(text, -LONGEST_ROW):,} {TOO_LONG}")
        try:
            block = text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"Line {self._line_at(text, error.start):,} is not {self._file.encoding} text. "
                "Name the file's encoding with encoding= (--encoding); Excel's is often cp1252."
            ) from None
        self.lines += count_lines(block)
        return block

    def _line_at(self, text: str, position: int) -> int:
        return self.lines + count_lines(text[:position].encode(errors="replace")) + 1
