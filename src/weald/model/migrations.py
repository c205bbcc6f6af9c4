"""Upgrades the description in a model file of an earlier format, so that the model answers as it did.

A description is plain data: {"model": ..., "estimator": ...}, as `records.to_plain` and the estimator wrote it.
Each step changes it in place. A step may assume a sound description, and the result is checked like any other.
"""

from collections.abc import Callable
from typing import Any

Description = dict[str, Any]

# For each earlier format, the steps that lead to the next.
_STEPS: dict[int, list[Callable[[Description], None]]] = {1: []}


def upgrade(described: Description, version: int) -> None:
    """Brings a description in the format `version` to the current one."""
    for source, steps in _STEPS.items():
        if source >= version:
            for step in steps:
                step(described)
