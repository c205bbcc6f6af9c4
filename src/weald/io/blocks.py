"""Cutting a stream of text into blocks of whole rows, and parsing several at once in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

from weald.errors import InputError

LONGEST_ROW = 16 << 20
TOO_LONG = f"is longer than the limit of {LONGEST_ROW >> 20} MB."
BLOCK_BYTES = 4 << 20

Read = Callable[[int], bytes]
Result = TypeVar("Result")


class RowError(InputError):
    """A fault in a row, counted from the start of its block until the rows above are known."""

    def __init__(self, row: int, fault: str) -> None:
        super().__init__(row, fault)
        self.row, self.fault = row, fault

    def below(self, rows_above: int) -> InputError:
        return InputError(f"Row {rows_above + self.row:,} {self.fault}")


def decode(block: bytes, count_rows: Callable[[bytes], int] = lambda text: len(text.splitlines())) -> str:
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        remedy = "Name the file's encoding with encoding= (--encoding); Excel's is often cp1252."
        raise RowError(count_rows(block[: error.start] + b"?"), f"is not UTF-8 text. {remedy}") from None


def line_end(text: bytes, stop: int) -> int:
    """The end of the last whole line before `stop`, or 0. A final CR may be half of a CRLF."""
    return text.rfind(b"\n", 0, stop) + 1 or text.rfind(b"\r", 0, min(stop, len(text) - 1)) + 1


def parse_blocks(
    start: bytes,
    read: Read,
    rows_end: Callable[[bytes], int],
    parse: Callable[[memoryview], Result],
    size: int,
) -> Iterator[Result]:
    """`parse` on `start` and the rest of the stream, in blocks that end where `rows_end` says a row does.

    The results come in order, while threads work a few blocks ahead of the consumer.
    """
    threads = min(pa.cpu_count(), 16)
    started: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, thread_name_prefix="weald-read") as pool:
        pending = start
        while len(pending) <= LONGEST_ROW and (more := read(max(size, len(pending)))):
            pending += more
            if end := rows_end(pending):
                started.append(pool.submit(parse, memoryview(pending)[:end]))
                pending = pending[end:]
            if len(started) > 2 * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    if len(pending) > LONGEST_ROW:
        raise RowError(1, f"{TOO_LONG} Look for a quote that is never closed.")
    if pending:
        yield parse(memoryview(pending))
