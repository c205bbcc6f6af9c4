"""Training rows that are later than validation rows."""

import numpy as np

from weald.validation.audit.findings import Finding, percent
from weald.validation.audit.tables import Evidence

_STRETCHES = 20


def check(evidence: Evidence) -> list[Finding]:
    if evidence.valid is None:
        dates = _time_columns(evidence) if evidence.time is None else []
        return [_no_forecast(evidence, dates[0], "an out-of-bag score")] if dates else []
    if evidence.time is None and in_order(evidence):
        return []
    cut_by_time = [
        at for at in _time_columns(evidence) if at == evidence.time or _cut_by_time(*_times(evidence, at))
    ]
    if cut_by_time:
        return _check_order(evidence, cut_by_time[0])
    return [_no_forecast(evidence, at, "this validation score") for at in _time_columns(evidence)[:1]]


def in_order(evidence: Evidence) -> bool:
    """Whether the score is a forecast: of later validation rows or, lacking them, because `time` is given."""
    if evidence.valid is None:
        return evidence.time is not None
    times = (_times(evidence, at) for at in _time_columns(evidence))
    return any(train.min() < train.max() <= valid.min() for train, valid in times)


def _time_columns(evidence: Evidence) -> list[int]:
    if evidence.time is not None:
        return [evidence.time]
    return [
        at
        for at in range(len(evidence.columns))
        if evidence.is_date(at)
        and evidence.train.distinct_in_sample[at] > 1
        and not (evidence.valid and np.isnan(evidence.valid.X[:, at]).all())
    ]


def _times(evidence: Evidence, at: int) -> tuple[np.ndarray, np.ndarray]:
    assert evidence.valid is not None
    train, valid = evidence.train.X[:, at], evidence.valid.X[:, at]
    return train[~np.isnan(train)], valid[~np.isnan(valid)]


def _cut_by_time(train: np.ndarray, valid: np.ndarray) -> bool:
    """Whether most validation rows lie in stretches of time that hold next to no training rows.

    Under a random split, a stretch with a twentieth of the one has about a twentieth of the other.
    """
    n_stretches = min(_STRETCHES, len(valid) - 1, len(train) // 10)
    if n_stretches < 4:
        return False
    train, edges = np.sort(train), np.quantile(valid, np.linspace(0, 1, n_stretches + 1), method="nearest")
    inside = np.searchsorted(train, edges[1:], "right") - np.searchsorted(train, edges[:-1], "left")
    return bool(np.mean(inside < 0.1 * len(train) / n_stretches) >= 0.7)


def _check_order(evidence: Evidence, at: int) -> list[Finding]:
    train, valid = _times(evidence, at)
    name, first = evidence.columns[at].name, valid.min()
    remedy = f"Hold out the latest rows: weald.split(table, time={name!r})."
    if n_later := np.count_nonzero(train > first):
        message = (
            f"{n_later:,} training rows ({percent(n_later / len(train))}) are later than the first "
            f"validation row: {name!r} runs to {evidence.spell(at, train.max())} in training, but validation "
            f"starts at {evidence.spell(at, first)}. The model sees the future of rows that it is scored on."
        )
        return [Finding("leak", "time", (name,), message, remedy)]
    if n_same := np.count_nonzero(train == first):
        share = float(np.mean(valid == first))
        message = (
            f"{name!r} is {evidence.spell(at, first)} in {n_same:,} training rows and in {percent(share)} of "
            "the validation rows, so for those the score is no forecast."
        )
        return [Finding("leak" if share > 0.25 else "caution", "time", (name,), message, remedy)]
    return []


def _no_forecast(evidence: Evidence, at: int, score: str) -> Finding:
    name = evidence.columns[at].name
    return Finding(
        "caution",
        "time",
        (name,),
        f"{name!r} holds dates, and {score} comes from rows of the same period as the training rows, so it "
        "is no forecast.",
        f"If the model is to predict later rows, split and fit with time={name!r}.",
    )
