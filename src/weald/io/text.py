"""A stream of UTF-8 in blocks of whole lines."""

import codecs
from io import BufferedReader

import numpy as np

from weald.errors import InputError

BLOCK_BYTES = 2 << 20
LONGEST_ROW = 16 << 20
TOO_LONG = "is longer than the limit."


class TextBlocks:
    """Arrow needs each row within two blocks, and does not say where a file stops being UTF-8."""

    def __init__(self, stream: BufferedReader) -> None:
        self.stream = stream
        self.lines = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")()

    def next(self, size: int) -> bytes:
        """At least `size` bytes, up to the end of a line, or what is left."""
        block = self.stream.read(size)
        rest = self.stream.readline(LONGEST_ROW if b"\n" in block or b"\r" not in block else 0)
        block += rest
        try:
            if not block.isascii():
                self._decoder.decode(block, final=not self.stream.peek())
        except UnicodeDecodeError as error:
            raise InputError(
                f"Line {self.lines + len((block[: error.start] + b'?').splitlines()):,} is not UTF-8 text. "
                "Name the file's encoding with encoding= (--encoding); Excel's is often cp1252."
            ) from None
        self.lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) or block.count(b"\r")
        if len(rest) == LONGEST_ROW:
            raise InputError(f"Line {self.lines + 1:,} {TOO_LONG} A row may have {LONGEST_ROW >> 20} MB.")
        return block
