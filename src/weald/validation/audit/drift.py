"""Columns whose values differ between the training and validation tables by more than chance."""

from collections.abc import Callable
from functools import partial

import numpy as np

from weald.table.column import Column
from weald.validation.audit.findings import Finding, percent
from weald.validation.audit.tables import NEW, Evidence, spell

_LEAST_CHANGE = 0.15
_FALSE_ALARMS = 0.001

Spell = Callable[[float], str]


def check(evidence: Evidence) -> list[Finding]:
    train, valid = evidence.train, evidence.valid
    if valid is None:
        return []
    # The Kolmogorov-Smirnov bound, shared out among the columns.
    spread = 1 / len(train.sample_rows) + 1 / len(valid.sample_rows)
    chance = np.sqrt(-np.log(_FALSE_ALARMS / 2 / (len(evidence.columns) + 1)) * spread / 2)
    least = max(_LEAST_CHANGE, float(chance))

    changes: list[tuple[float, Column, str]] = []

    def compare(column: Column, before: np.ndarray, after: np.ndarray, shown: Spell) -> None:
        change, words = (_of_levels if column.kind in ("category", "boolean") else _of_numbers)(
            before, after, shown
        )
        if change >= least:
            changes.append((change, column, words))

    moved = _largest_gaps(train.sorted_sample, valid.sorted_sample)[0] >= least
    for at, column in enumerate(evidence.columns):
        is_key = at in (evidence.time, evidence.group) or evidence.is_date(at)
        if not is_key and (moved[at] or column.kind == "category"):
            compare(column, train.X[:, at], valid.X[:, at], partial(evidence.spell, at))
    if valid.y is not None:
        compare(evidence.target, evidence.y, valid.y[~np.isnan(valid.y)], partial(spell, evidence.target))
    return [
        Finding("drift", "drift", (column.name,), f"{column.name!r} {words}.", _remedy(evidence, column))
        for _, column, words in sorted(changes, key=lambda change: -change[0])
    ]


def _remedy(evidence: Evidence, column: Column) -> str:
    if column is evidence.target:
        return "Trees do not follow a trend beyond their rows, so refit as new rows come."
    return "Compare the score with this column ignored."


def _in_words(what: str, before: float, after: float) -> tuple[float, str]:
    words = f"{what} in {percent(before)} of the training rows but {percent(after)} of the validation rows"
    return abs(after - before), words


def _largest_gaps(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of values: the widest gap between the two shares at or below a value, and that value."""
    both = np.fmin(np.concatenate([before, after], axis=1), np.inf)
    order = both.argsort(kind="stable")  # This merges, since both halves come sorted.
    both = np.take_along_axis(both, order, axis=1)
    gaps = np.abs(np.where(order < before.shape[1], 1 / before.shape[1], -1 / after.shape[1]).cumsum(axis=1))
    gaps[:, :-1][both[:, 1:] == both[:, :-1]] = 0
    widest = gaps.argmax(axis=1)
    return gaps[np.arange(len(gaps)), widest], both[np.arange(len(gaps)), widest]


def _of_numbers(before: np.ndarray, after: np.ndarray, shown: Spell) -> tuple[float, str]:
    blank = _in_words("is blank", np.isnan(before).mean(), np.isnan(after).mean())
    spaced = [np.sort(values)[None, :: max(1, len(values) // 2_000)] for values in (before, after)]
    cut = _largest_gaps(*spaced)[1][0]
    below = _in_words(f"is at most {shown(cut)}", np.mean(before <= cut), np.mean(after <= cut))
    return blank if blank[0] >= 0.9 * below[0] else below


def _of_levels(before: np.ndarray, after: np.ndarray, shown: Spell) -> tuple[float, str]:
    # The first two slots count the gaps and the new levels.
    slots = [np.fmax(values - NEW + 1, 0).astype(np.intp) for values in (before, after)]
    n_slots = max(2, *(some.max() for some in slots)) + 1
    counts, later_counts = (np.bincount(some, minlength=n_slots) for some in slots)
    shares, later = counts / len(before), later_counts / len(after)
    # New levels are expected as often as training rows have a level to themselves.
    unexpected = later[1] - np.count_nonzero(counts[2:] == 1) / len(before)
    options = [
        _in_words("is blank", shares[0], later[0]),
        (unexpected, f"has a level that training lacks in {percent(later[1])} of the validation rows"),
    ]
    if counts[2:].any():
        slot = 2 + int(np.abs(later - shares)[2:].argmax())
        options.append(_in_words(f"is {shown(slot - 2)}", shares[slot], later[slot]))
    return max(options)
