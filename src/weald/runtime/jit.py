"""The decorators that compile kernels, and the cache that keeps them between processes."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import overload, register_jitable

from weald.runtime.atomic import replacing

Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel's `int` and `float` are 64 bits wide. These widen to them, under the names that annotations use.
as_int = cast(Callable[[Any], int], np.int64)
as_float = cast(Callable[[Any], float], np.float64)
as_single = cast(Callable[[Any], float], np.float32)

# Makes kernels raise IndexError where they would read or write outside an array. It is slow, and for tests.
CHECKING_BOUNDS = os.environ.get("WEALD_CHECK_BOUNDS") == "1"

_PACKAGE = Path(__file__).parents[1]
_SHARED_FOLDERS = ("runtime", "trees", "dataset/ranks")
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "boundscheck": CHECKING_BOUNDS}
_INNER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True}
_pending_notice: list[str] = []


def kernel(function: Function) -> Function:
    """Compiles a function that Python calls. It releases the GIL, and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Compiles a function that only kernels call, into its callers."""
    return cast(Function, numba.njit(forceinline=True, **_INNER_OPTIONS)(function))


def anywhere(function: Function) -> Function:
    """Like `inner`, but Python can call the function too, with scalars or NumPy arrays."""
    return cast(Function, register_jitable(forceinline=True, **_INNER_OPTIONS)(function))


def generic(function: Function) -> Function:
    """Declares an inner function with a body for each kind of named tuple in its first argument.

    A body is given with `implements`, or else is the tuple's method of the same name. The choice is made
    when the caller compiles, so it costs no time to run, and only the bodies in use are compiled.
    """
    bodies: dict[type, Callable[..., Any]] = {}
    function.bodies = bodies  # type: ignore[attr-defined]
    overload(function, jit_options={"forceinline": True, **_INNER_OPTIONS}, strict=False)(
        lambda first, *_: bodies.get(first.instance_class) or getattr(first.instance_class, function.__name__)
    )
    return function


def implements(declared: Callable[..., Any], kind: type) -> Callable[[Function], Function]:
    """Gives the body of a `generic` function for one kind of first argument."""
    return lambda body: declared.bodies.setdefault(kind, body)  # type: ignore[attr-defined]


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Within this block, the first kernel that is not in the cache says so on standard error."""
    _pending_notice[:] = ["Compiling weald's kernels for this machine. This happens once."]
    try:
        yield
    finally:
        _pending_notice.clear()


@cache
def _digest(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).digest()


class _KernelCache(FunctionCache):
    """Numba's cache, keyed on every source that a kernel can inline and not just on its own file.

    Each signature has a file of its own, where Numba shares an index that concurrent processes can mix up.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = self
        self._function = function

    def _path(self, key: tuple[Any, ...]) -> Path:
        folders = [
            *(_PACKAGE / name for name in _SHARED_FOLDERS),
            Path(self._function.__code__.co_filename).parent,
        ]
        identity = repr((key, self._function.__module__, numba.__version__, sys.version, CHECKING_BOUNDS))
        digest = hashlib.sha256(b"".join(map(_digest, folders)) + identity.encode()).hexdigest()
        return Path(self.cache_path, f"{self._function.__name__}-{digest[:24]}.nbc")

    def load(self, key: tuple[Any, ...]) -> Any:
        path = self._path(key)
        if os.access(path, os.R_OK):
            return pickle.loads(path.read_bytes())
        with suppress(IndexError):
            print(_pending_notice.pop(), file=sys.stderr, flush=True)
        return None

    def save(self, key: tuple[Any, ...], data: Any) -> None:
        with suppress(OSError), replacing(self._path(key)) as temporary:
            Path(temporary).write_bytes(numba.core.serialize.dumps(data))
