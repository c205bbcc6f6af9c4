"""Temporal leakage: training rows that are later than validation rows."""

import numpy as np

from weald.runtime.results import percent
from weald.validation.audit.findings import Finding
from weald.validation.audit.tables import AuditTables

_PERIODS = 20


def check(tables: AuditTables) -> list[Finding]:
    if tables.valid is None:
        dates = _time_columns(tables) if tables.time is None else []
        return [_no_forecast(tables, dates[0], "an out-of-bag score")] if dates else []
    if tables.time is None and is_forecast(tables):
        return []
    split_by_time = [
        at for at in _time_columns(tables) if at == tables.time or _is_split_by_time(*_times(tables, at))
    ]
    if split_by_time:
        return _check_order(tables, split_by_time[0])
    return [_no_forecast(tables, at, "this validation score") for at in _time_columns(tables)[:1]]


def is_forecast(tables: AuditTables) -> bool:
    """Whether the validation rows are later than the training rows or, without them, `time` is given."""
    if tables.valid is None:
        return tables.time is not None
    times = (_times(tables, at) for at in _time_columns(tables))
    return any(train.min() < train.max() <= valid.min() for train, valid in times)


def _time_columns(tables: AuditTables) -> list[int]:
    if tables.time is not None:
        return [tables.time]
    return [
        at
        for at in range(len(tables.columns))
        if tables.is_date(at)
        and tables.train.distinct_in_sample[at] > 1
        and not (tables.valid and np.isnan(tables.valid.X[:, at]).all())
    ]


def _times(tables: AuditTables, at: int) -> tuple[np.ndarray, np.ndarray]:
    assert tables.valid is not None
    train, valid = tables.train.X[:, at], tables.valid.X[:, at]
    return train[~np.isnan(train)], valid[~np.isnan(valid)]


def _is_split_by_time(train: np.ndarray, valid: np.ndarray) -> bool:
    """Whether most validation rows lie in periods that have almost no training rows.

    After a random split, a period with 5% of the validation rows has about 5% of the training rows too.
    """
    n_periods = min(_PERIODS, len(valid) - 1, len(train) // 10)
    if n_periods < 4:
        return False
    train, edges = np.sort(train), np.quantile(valid, np.linspace(0, 1, n_periods + 1), method="nearest")
    inside = np.searchsorted(train, edges[1:], "right") - np.searchsorted(train, edges[:-1], "left")
    return bool(np.mean(inside < 0.1 * len(train) / n_periods) >= 0.7)


def _check_order(tables: AuditTables, at: int) -> list[Finding]:
    train, valid = _times(tables, at)
    name, first = tables.columns[at].name, valid.min()
    remedy = f"Hold out the latest rows: weald.split(table, time={name!r})."
    if n_later := np.count_nonzero(train > first):
        message = (
            f"{n_later:,} training rows ({percent(n_later / len(train))}) are later than the first "
            f"validation row: {name!r} runs to {tables.value_text(at, train.max())} in training, but validation "
            f"starts at {tables.value_text(at, first)}. The model sees the future of rows that it is scored on."
        )
        return [Finding("leak", "time", (name,), message, remedy)]
    if n_same := np.count_nonzero(train == first):
        share = float(np.mean(valid == first))
        message = (
            f"{name!r} is {tables.value_text(at, first)} in {n_same:,} training rows and in {percent(share)} of "
            "the validation rows, so for those the score does not test a forecast."
        )
        return [Finding("leak" if share > 0.25 else "caution", "time", (name,), message, remedy)]
    return []


def _no_forecast(tables: AuditTables, at: int, score: str) -> Finding:
    name = tables.columns[at].name
    return Finding(
        "caution",
        "time",
        (name,),
        f"{name!r} holds dates, and {score} comes from rows of the same period as the training rows, so it "
        "does not test a forecast.",
        f"If the model is to predict later rows, split and fit with time={name!r}.",
    )
