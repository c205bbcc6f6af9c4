"""Samples of rows that are fair whatever the order of the table."""

from typing import Any

import numpy as np


def sample_rows(n_rows: int, most: int, seed: Any = 0) -> np.ndarray:
    """Up to `most` random positions, in rising order. Every k-th row would take just one of k interleaved series."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, most, replace=False, shuffle=False))


def weighted_median(values: np.ndarray, weights: np.ndarray | None) -> float:
    if weights is None:
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def weighted_order_statistics(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """As many sorted values, of equal weight, with the same distribution."""
    if weights is None:
        return np.sort(values)
    order = values.argsort()
    totals = weights[order].cumsum()
    return values[order[totals.searchsorted((np.arange(len(values)) + 0.5) * (totals[-1] / len(values)))]]


def at_rows(values: np.ndarray | None, rows: Any) -> Any:
    """Some entries of an optional array, such as the weights."""
    return None if values is None else values[rows]


def first_rows(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Where each class first occurs. An order that follows this does not depend on the classes' names."""
    firsts = np.full(n_classes, len(codes))
    firsts[codes[::-1]] = np.arange(len(codes) - 1, -1, -1)
    return firsts
