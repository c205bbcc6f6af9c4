"""Threads that work on one tree together. Each stays inside one long kernel, and they wait at spin barriers."""

import ctypes
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import types

from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer, Pointer, address_of
from weald.runtime.primitives import Lowering, call_llvm, primitive

_LINE = 16  # Words between flags, so that no two share a cache line.
_SPINS = 20_000  # About ten microseconds. A longer wait may be for a thread that needs this core.

if sys.platform == "win32":
    _os_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _os_yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("weald_os_yield", ctypes.cast(_os_yield, ctypes.c_void_p).value)


class ThreadGroup(NamedTuple):
    """One thread's view. The first flag halts the group; the others count the barriers that each thread reached."""

    thread: int
    size: int
    flags: Buffer


def new_flags(size: int) -> np.ndarray:
    return np.zeros((size + 1) * _LINE, np.int64)


def halt(flags: np.ndarray) -> None:
    flags[0] = True


@primitive
def _load_acquire(_: Pointer) -> Lowering:
    return types.int64, lambda context, builder, flag: builder.load_atomic(
        address_of(context, builder, flag, 1), "acquire", 8
    )


@primitive
def _store_release(*_: types.Type) -> Lowering:
    return types.none, lambda context, builder, flag, word: builder.store_atomic(
        word, address_of(context, builder, flag, 1), "release", 8
    )


@primitive
def add_atomically(*_: types.Type) -> Lowering:
    return types.none, lambda context, builder, total, word: builder.atomic_rmw(
        "add", address_of(context, builder, total, 1), word, "monotonic"
    )


@primitive
def _yield_core() -> Lowering:
    return types.none, lambda _, builder: call_llvm(builder, "weald_os_yield", ir.IntType(32))


@inner
def barrier(group: ThreadGroup) -> bool:
    """Waits until every thread has come this far. False means that the group is halted, and the caller must return."""
    if group.size > 1:
        own = group.flags + (group.thread + 1) * _LINE
        arrival, spins = own[0] + 1, 0
        _store_release(own, arrival)
        for thread in range(group.size):
            while _load_acquire(group.flags + (thread + 1) * _LINE) < arrival:
                spins += 1
                if spins > _SPINS:
                    if _load_acquire(group.flags):
                        return False
                    _yield_core()
    return not _load_acquire(group.flags)


def run_in_threads(work: Callable[[int], Any], size: int, flags: np.ndarray, *, brief: bool) -> None:
    """Calls `work` with each thread's number, all at once.

    A pool could queue one call behind another that waits for it, so each gets a new thread. Kernels
    ignore Ctrl-C, so unless the work is `brief` the calling thread only waits.
    """
    failures: list[BaseException] = []

    def run_one(thread: int) -> None:
        try:
            work(thread)
        except BaseException as error:
            failures.append(error)
            halt(flags)

    workers = [threading.Thread(target=run_one, args=(thread,)) for thread in range(brief, size)]
    try:
        for worker in workers:
            worker.start()
        if brief:
            work(0)
        for worker in workers:
            worker.join()
    except BaseException:
        halt(flags)
        raise
    if failures:
        raise failures[0]
