"""A stream of UTF-8 in blocks of whole lines."""

from io import BufferedReader
from itertools import islice

import numpy as np

from weald.errors import InputError

BLOCK_BYTES = 4 << 20
LONGEST_ROW = 16 << 20
TOO_LONG = f"is longer than the limit of {LONGEST_ROW >> 20} MB."


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) or text.count(b"\r")


class TextBlocks:
    """Checks the text too, since Arrow does not say where a file stops being UTF-8."""

    def __init__(self, stream: BufferedReader) -> None:
        self._stream = stream
        self.lines = 0

    def next(self, size: int) -> bytes:
        """At least `size` bytes, up to the end of a line, or what is left."""
        block = self._stream.read(size)
        if b"\n" in block or b"\r" not in block[:-1]:
            rest = self._stream.readline(LONGEST_ROW)
        else:  # Lines end in a bare CR, which `readline` does not know.
            rest = b"".join(islice(iter(lambda: self._stream.read(1).strip(b"\r"), b""), LONGEST_ROW)) + b"\r"
        block += rest
        if len(rest) >= LONGEST_ROW:
            raise InputError(f"Line {self.lines + count_lines(block) + 1:,} {TOO_LONG}")
        try:
            if not block.isascii():
                block.decode()
        except UnicodeDecodeError as error:
            raise InputError(
                f"Line {self.lines + count_lines(block[: error.start]) + 1:,} is not UTF-8 text. "
                "Name the file's encoding with encoding= (--encoding); Excel's is often cp1252."
            ) from None
        self.lines += count_lines(block)
        return block
