"""Columns that give the target away, as those do that are filled in only once the outcome is known."""

import numpy as np

from weald.validation.audit.findings import Finding, Kind, percent
from weald.validation.audit.tables import Evidence

_ROWS_TO_CONFIRM = 50_000
_MOST_CONFIRMED = 20
_FEWEST_TELLING_ROWS = 15
_MOST_COLUMNS_SUMMED = 64
_MOST_TERMS = 4


def check_columns(evidence: Evidence) -> list[Finding]:
    train = evidence.train
    # Rare classes get an equal part of the sample, so that a column which gives only them away is seen.
    rows = _balanced_rows(evidence, len(train.sample_rows)) if evidence.classify else train.sample_rows
    screened = _skill(evidence, np.ascontiguousarray(train.X[rows].T), rows)
    # A target that follows a trend is told by its dates, and that is no leak.
    skipped = {evidence.time, evidence.group}
    suspects = [
        at
        for at in np.argsort(-screened, kind="stable")[: np.count_nonzero(screened > 0.8)].tolist()
        if at not in skipped and (evidence.classify or not evidence.is_date(at))
    ][:_MOST_CONFIRMED]
    if not suspects:
        return []
    rows = train.rows(_ROWS_TO_CONFIRM)
    skills = _skill(evidence, np.ascontiguousarray(train.X[np.ix_(rows, suspects)].T), rows)
    if evidence.classify:
        # On a small table an honest column can come close by luck, so allow three standard errors.
        errors_of_guessing = evidence.unlike_by_chance(evidence.y[rows]) * len(rows)
        margins = 3 * np.sqrt(2 * np.abs(1 - skills) / errors_of_guessing)
        notable, leaking = skills >= 0.9, skills - margins >= 0.9
    else:
        notable, leaking = skills >= 0.95, skills >= 0.98
    return [
        _finding(evidence, suspects[at], skills[at], "leak" if leaking[at] else "caution")
        for at in np.flatnonzero(notable)
    ]


def check_sums(evidence: Evidence) -> list[Finding]:
    """A target that is a weighted sum of a few columns, like a total beside its parts."""
    train = evidence.train
    numeric = np.array([column.kind == "number" for column in evidence.columns])
    usable = np.flatnonzero(numeric & np.isfinite(train.sample).all(axis=1) & (train.distinct_in_sample > 2))
    usable = usable[np.argsort(-train.distinct_in_sample[usable], kind="stable")][:_MOST_COLUMNS_SUMMED]
    y = evidence.y[train.sample_rows]
    if evidence.classify or len(usable) < 2 or len(y) < len(usable) + 20:
        return []
    X = train.sample[np.sort(usable)].T.astype(np.float64)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    weights = np.linalg.lstsq(X.T @ X, X.T @ y)[0]
    terms = np.sort(usable)[np.abs(weights) > 1e-3]
    if np.std(X @ weights - y) > 1e-4 or not 2 <= len(terms) <= _MOST_TERMS:
        return []
    names = tuple(evidence.columns[at].name for at in terms)
    message = f"{evidence.target.name!r} is exactly a weighted sum of {', '.join(map(repr, names))}."
    remedy = "Ignore those that are not known at the moment of predicting; if all are, no model is needed."
    return [Finding("leak", "giveaway", names, message, remedy)]


def _finding(evidence: Evidence, at: int, skill: float, kind: Kind) -> Finding:
    name = evidence.columns[at].name
    message = (
        f"{name!r} alone {'gives away' if kind == 'leak' else 'nearly gives away'} {evidence.target.name!r}: "
        f"it removes {percent(skill)} of the error of guessing."
    )
    remedy = f"Unless it is known at the moment of predicting, fit with ignore=[{name!r}]."
    return Finding(kind, "giveaway", (name,), message, remedy)


def _balanced_rows(evidence: Evidence, size: int) -> np.ndarray:
    rows = evidence.train.rows(_ROWS_TO_CONFIRM)
    _, codes, counts = np.unique(evidence.y[rows], return_inverse=True, return_counts=True)
    return rows[np.random.default_rng(0).random(len(rows)) * counts[codes] < max(size / len(counts), 4)]


def _skill(evidence: Evidence, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each column, how much better than chance a row's target is told by the next row in its order.

    This needs no model and assumes no shape: it sees levels, curves and telling gaps alike.
    """
    y = evidence.comparable(evidence.y[rows])
    # Even a perfect column changes its answer once from each class to the next.
    unavoidable = len(np.unique(y)) - 1 if evidence.classify else 0
    by_chance = evidence.unlike_by_chance(y) * (len(y) - 1) - unavoidable
    if len(y) < 2 * _FEWEST_TELLING_ROWS or by_chance < _FEWEST_TELLING_ROWS:
        return np.zeros(len(columns))
    in_order = y[np.argsort(np.fmin(columns, np.inf))]
    return 1 - (evidence.unlike(in_order[:, 1:], in_order[:, :-1]).sum(axis=1) - unavoidable) / by_chance
