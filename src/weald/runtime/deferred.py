"""A value that is costly and seldom needed, computed on first use."""

from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute

    def get(self) -> Value:
        """Two threads may both compute the value, which is the same."""
        if (compute := self._compute) is not None:
            self._value = compute()
            self._compute = None  # Frees what it refers to.
        return self._value


def resolved(value: Value | Deferred[Value]) -> Value:
    return value.get() if isinstance(value, Deferred) else value
