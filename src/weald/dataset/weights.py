"""Reads sample weights and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from weald.dataset.targets import as_numbers, columns_of
from weald.errors import InputError, suggestion
from weald.model.outcome import Outcome
from weald.table.frames import Table


def read_weights(table: Table, sample_weight: Any) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, float):
        sample_weight = np.full(table.n_rows, sample_weight)
    names, columns = columns_of(table, sample_weight, "sample_weight")
    if len(columns) > 1:
        raise InputError("sample_weight must be one number a row.")
    name = names[0] if names else "sample_weight"
    weights = as_numbers(columns[0], name)
    if n_negative := np.count_nonzero(weights < 0):
        raise InputError(
            f"Negative values in {name!r}: {n_negative:,} of the weights. Make them zero or more."
        )
    return weights


def class_weights(chosen: Any, outcome: Outcome, codes: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    by_target: list[Any] = [chosen] if isinstance(chosen, str | Mapping) else list(chosen)
    if isinstance(chosen, str):
        by_target *= codes.shape[1]
    if len(by_target) != codes.shape[1]:
        raise InputError(f"For {codes.shape[1]} targets, class_weight should be a list of as many dicts.")
    factors = np.ones(len(codes))
    for wanted, classes, column in zip(by_target, outcome.classes, codes.T, strict=True):
        if isinstance(wanted, str):
            totals = np.bincount(column, weights, len(classes))
            factors *= totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, np.inf)[column]
            continue
        labels = classes.tolist()
        # A fold may lack a class that has a weight, so an unknown class is an error only beside a class with none.
        if (unknown := set(wanted) - set(labels)) and set(labels) - set(wanted):
            label = unknown.pop()
            raise InputError(
                f"class_weight names {label!r}, which is not a class. {suggestion(label, labels)}"
            )
        by_class = np.array([wanted.get(label, 1) for label in labels], np.float64)
        if not (np.isfinite(by_class) & (by_class >= 0)).all():
            raise InputError("class_weight must give each class a finite weight of zero or more.")
        factors *= by_class[column]
    return factors
