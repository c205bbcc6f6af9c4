"""Threads that work on one tree together: each stays inside one long kernel, and they meet at barriers."""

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
from weald.runtime.primitives import Plan, call_llvm, primitive

_LINE = 16  # Words between flags, so that no two share a cache line.
_SPINS = 20_000  # About ten microseconds. A longer wait may be for a thread that needs this core.

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
binding.add_symbol("weald_give_way", ctypes.cast(_give_way, ctypes.c_void_p).value)


class ThreadGroup(NamedTuple):
    """One member's view. The first flag halts the team; the others count each member's meetings."""

    member: int
    size: int
    flags: Buffer


def new_flags(size: int) -> np.ndarray:
    return np.zeros((size + 1) * _LINE, np.int64)


def halt(flags: np.ndarray) -> None:
    flags[0] = True


@primitive
def _observe(_: Pointer) -> Plan:
    return types.int64, lambda context, builder, flag: builder.load_atomic(
        address_of(context, builder, flag, 1), "acquire", 8
    )


@primitive
def _publish(*_: types.Type) -> Plan:
    return types.none, lambda context, builder, flag, word: builder.store_atomic(
        word, address_of(context, builder, flag, 1), "release", 8
    )


@primitive
def add_atomically(*_: types.Type) -> Plan:
    return types.none, lambda context, builder, total, word: builder.atomic_rmw(
        "add", address_of(context, builder, total, 1), word, "monotonic"
    )


@primitive
def _yield_core() -> Plan:
    return types.none, lambda _, builder: call_llvm(builder, "weald_give_way", ir.IntType(32))


@inner
def barrier(group: ThreadGroup) -> bool:
    """Waits until every member has come this far. False means that the team is halted, and must leave."""
    if group.size > 1:
        own = group.flags + (group.member + 1) * _LINE
        arrival, spins = own[0] + 1, 0
        _publish(own, arrival)
        for member in range(group.size):
            while _observe(group.flags + (member + 1) * _LINE) < arrival:
                spins += 1
                if spins > _SPINS:
                    if _observe(group.flags):
                        return False
                    _yield_core()
    return not _observe(group.flags)


def work_together(work: Callable[[int], Any], size: int, flags: np.ndarray, *, brief: bool) -> None:
    """Calls `work` with each member's number, all at once.

    A pool could queue one member behind another that waits for it, so each gets a new thread. Kernels
    ignore Ctrl-C, so unless the work is `brief` the calling thread only waits.
    """
    failures: list[BaseException] = []

    def take_part(member: int) -> None:
        try:
            work(member)
        except BaseException as error:
            failures.append(error)
            halt(flags)

    threads = [threading.Thread(target=take_part, args=(member,)) for member in range(brief, size)]
    try:
        for thread in threads:
            thread.start()
        if brief:
            work(0)
        for thread in threads:
            thread.join()
    except BaseException:
        halt(flags)
        raise
    if failures:
        raise failures[0]
