"""A line that shows long work advancing, in a terminal or a notebook but never in a log."""

import sys
import threading
import time
from types import TracebackType
from typing import Self

_QUIET_SECONDS = 1.5
_SECONDS_BETWEEN_UPDATES = 0.2
_BAR_WIDTH = 24


class Progress:
    """Counts steps from any thread. If `verbose`, it reports from the start, and into logs too."""

    def __init__(self, task: str, total: int, *, verbose: bool = False) -> None:
        self._task, self._total, self._verbose = task, max(total, 1), verbose
        self._started = time.monotonic()
        self._next_update = self._started + (0 if verbose else _QUIET_SECONDS)
        self._done = self._shown_width = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def advance(self, steps: int = 1, note: str = "") -> None:
        with self._lock:
            self._done += steps
            now = time.monotonic()
            if now < self._next_update and not (self._verbose and self._done >= self._total):
                return
            self._next_update = now + _SECONDS_BETWEEN_UPDATES
            filled = _BAR_WIDTH * min(self._done, self._total) // self._total
            bar = "#" * filled + "-" * (_BAR_WIDTH - filled)
            line = f"{self._task} [{bar}] {self._done:,}/{self._total:,}, {now - self._started:.1f} s {note}".rstrip()
            if not self._verbose:
                self._rewrite(line)
            else:
                print(line, file=sys.stderr, flush=True)

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        with self._lock:
            self._next_update = float("inf")
            if self._shown_width:
                self._rewrite("")

    def _rewrite(self, line: str) -> None:
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        stream = sys.stdout if in_notebook else sys.stderr
        if in_notebook or (stream is not None and stream.isatty()):
            print(f"\r{line:<{self._shown_width}}", end="" if line else "\r", file=stream, flush=True)
            self._shown_width = len(line)
