"""Hyperparameters that several model families share, as counts on one table."""

from math import ceil, log2, sqrt
from numbers import Integral
from typing import Any

AUTO = "auto"
UNLIMITED = 2**31


def count_features(max_features: Any, n_features: int) -> int:
    if isinstance(max_features, str):
        return max(1, int({"sqrt": sqrt, "log2": log2}[max_features](n_features)))
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    return n_features if max_features is None else max(1, int(max_features * n_features))


def count_rows(count_or_share: Any, n_rows: int) -> int:
    count = count_or_share if isinstance(count_or_share, Integral) else ceil(count_or_share * n_rows)
    return int(min(count, UNLIMITED))


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == AUTO
