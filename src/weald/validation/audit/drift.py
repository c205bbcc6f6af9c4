"""Columns whose values differ between the training and validation tables by more than chance."""

from collections.abc import Callable
from functools import partial

import numpy as np

from weald.runtime.results import percent
from weald.table.column import Column
from weald.validation.audit.findings import Finding
from weald.validation.audit.tables import NEW, AuditTables, value_text

_LEAST_CHANGE = 0.15
_FALSE_ALARMS = 0.001

Formatter = Callable[[float], str]


def check(tables: AuditTables) -> list[Finding]:
    train, valid = tables.train, tables.valid
    if valid is None:
        return []
    # The Kolmogorov-Smirnov bound, with Bonferroni's correction for the number of columns.
    spread = 1 / len(train.sampled_rows) + 1 / len(valid.sampled_rows)
    chance = np.sqrt(-np.log(_FALSE_ALARMS / 2 / (len(tables.columns) + 1)) * spread / 2)
    least = max(_LEAST_CHANGE, float(chance))

    changes: list[tuple[float, Column, str]] = []

    def compare(column: Column, before: np.ndarray, after: np.ndarray, shown: Formatter) -> None:
        change, words = (_of_categories if column.kind in ("category", "boolean") else _of_numbers)(
            before, after, shown
        )
        if change >= least:
            changes.append((change, column, words))

    moved = _ks_statistics(train.sorted_sample, valid.sorted_sample)[0] >= least
    for at, column in enumerate(tables.columns):
        is_key = at in (tables.time, tables.group) or tables.is_date(at)
        if not is_key and (moved[at] or column.kind == "category"):
            compare(column, train.X[:, at], valid.X[:, at], partial(tables.value_text, at))
    if valid.y is not None:
        compare(tables.target, tables.y, valid.y[~np.isnan(valid.y)], partial(value_text, tables.target))
    return [
        Finding("drift", "drift", (column.name,), f"{column.name!r} {words}.", _remedy(tables, column))
        for _, column, words in sorted(changes, key=lambda change: -change[0])
    ]


def _remedy(tables: AuditTables, column: Column) -> str:
    if column is tables.target:
        return "Trees do not follow a trend beyond their rows, so refit as new rows come."
    return "Compare the score with this column ignored."


def _in_words(what: str, before: float, after: float) -> tuple[float, str]:
    words = f"{what} in {percent(before)} of the training rows but {percent(after)} of the validation rows"
    return abs(after - before), words


def _ks_statistics(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of sorted values: the Kolmogorov-Smirnov statistic, and the value at which it occurs."""
    both = np.fmin(np.concatenate([before, after], axis=1), np.inf)
    order = both.argsort(kind="stable")  # This merges, since both halves come sorted.
    both = np.take_along_axis(both, order, axis=1)
    distances = np.abs(
        np.where(order < before.shape[1], 1 / before.shape[1], -1 / after.shape[1]).cumsum(axis=1)
    )
    distances[:, :-1][both[:, 1:] == both[:, :-1]] = 0
    widest = distances.argmax(axis=1)
    return distances[np.arange(len(distances)), widest], both[np.arange(len(distances)), widest]


def _of_numbers(before: np.ndarray, after: np.ndarray, shown: Formatter) -> tuple[float, str]:
    blank = _in_words("is missing", np.isnan(before).mean(), np.isnan(after).mean())
    spaced = [np.sort(values)[None, :: max(1, len(values) // 2_000)] for values in (before, after)]
    threshold = _ks_statistics(*spaced)[1][0]
    below = _in_words(
        f"is at most {shown(threshold)}", np.mean(before <= threshold), np.mean(after <= threshold)
    )
    return blank if blank[0] >= 0.9 * below[0] else below


def _of_categories(before: np.ndarray, after: np.ndarray, shown: Formatter) -> tuple[float, str]:
    # The first two slots count the missing values and the unseen categories.
    slots = [np.fmax(values - NEW + 1, 0).astype(np.intp) for values in (before, after)]
    n_slots = max(2, *(some.max() for some in slots)) + 1
    counts, later_counts = (np.bincount(some, minlength=n_slots) for some in slots)
    shares, later = counts / len(before), later_counts / len(after)
    # Unseen categories are expected as often as categories with one training row (the Good-Turing estimate).
    unexpected = later[1] - np.count_nonzero(counts[2:] == 1) / len(before)
    options = [
        _in_words("is missing", shares[0], later[0]),
        (unexpected, f"has an unseen category in {percent(later[1])} of the validation rows"),
    ]
    if counts[2:].any():
        slot = 2 + int(np.abs(later - shares)[2:].argmax())
        options.append(_in_words(f"is {shown(slot - 2)}", shares[slot], later[slot]))
    return max(options)
