"""Python threads over kernels that release the GIL."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256
_POLL_SECONDS = 0.1


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # Unlike os.cpu_count, it honours affinity and container quotas.

    return cpu_count()


def thread_count(n_jobs: int | None = None) -> int:
    """Threads for `n_jobs`: None or -1 is every core that the process may use, -2 is all but one."""
    if n_jobs is None:
        n_jobs = -1
    return min(MOST_THREADS, n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs))


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits its parent's pool but none of the threads."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="weald")


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], n_threads: int, *, brief: bool = True
) -> list[Result]:
    """`work` on every item, with the results in the items' order.

    Kernels ignore Ctrl-C, so unless each item is `brief` the calling thread only waits. Otherwise it
    takes its share, which saves waking one thread.
    """
    todo = list(items)
    n_threads = min(n_threads, len(todo))
    if n_threads <= 1 and brief:
        return [work(item) for item in todo]

    results: list[Any] = [None] * len(todo)
    indices = iter(range(len(todo)))
    stopped = threading.Event()

    def drain() -> None:
        try:
            for index in indices:
                if stopped.is_set():
                    break
                results[index] = work(todo[index])
        except BaseException:
            stopped.set()
            raise

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(n_threads - brief)]
    try:
        if brief:
            drain()
        for helper in helpers:
            if not (brief and helper.cancel()):
                # A plain wait sleeps through Ctrl-C on Windows, and wherever another thread takes the signal.
                while wait([helper], _POLL_SECONDS).not_done:
                    pass
                helper.result()
    finally:
        stopped.set()
    return results
