"""Target leakage: columns that reveal the target, such as those filled in after the outcome is known."""

import numpy as np

from weald.runtime.results import percent
from weald.validation.audit.findings import Finding, Kind
from weald.validation.audit.tables import AuditTables

_ROWS_TO_CONFIRM = 50_000
_MOST_CONFIRMED = 20
_FEWEST_ERRORS = 15
_MOST_COLUMNS_SUMMED = 64
_MOST_TERMS = 4


def check_columns(tables: AuditTables) -> list[Finding]:
    train = tables.train
    # Rare classes get an equal part of the sample, so that a column which reveals only them is found.
    rows = _balanced_rows(tables, len(train.sampled_rows)) if tables.classify else train.sampled_rows
    screened = _skill(tables, np.ascontiguousarray(train.X[rows].T), rows)
    # A target that follows a trend can be predicted from dates, and that is not a leak.
    skipped = {tables.time, tables.group}
    suspects = [
        at
        for at in np.argsort(-screened, kind="stable")[: np.count_nonzero(screened > 0.8)].tolist()
        if at not in skipped and (tables.classify or not tables.is_date(at))
    ][:_MOST_CONFIRMED]
    if not suspects:
        return []
    rows = train.rows(_ROWS_TO_CONFIRM)
    skills = _skill(tables, np.ascontiguousarray(train.X[np.ix_(rows, suspects)].T), rows)
    if tables.classify:
        # On a small table a column with no leak can come close by luck, so allow three standard errors.
        errors_of_guessing = tables.chance_dissimilarity(tables.y[rows]) * len(rows)
        margins = 3 * np.sqrt(2 * np.abs(1 - skills) / errors_of_guessing)
        notable, leaking = skills >= 0.9, skills - margins >= 0.9
    else:
        notable, leaking = skills >= 0.95, skills >= 0.98
    return [
        _finding(tables, suspects[at], skills[at], "leak" if leaking[at] else "caution")
        for at in np.flatnonzero(notable)
    ]


def check_sums(tables: AuditTables) -> list[Finding]:
    """A target that is a weighted sum of a few columns, like a total beside its parts."""
    train = tables.train
    numeric = np.array([column.kind == "number" for column in tables.columns])
    usable = np.flatnonzero(numeric & np.isfinite(train.sample).all(axis=1) & (train.distinct_in_sample > 2))
    usable = usable[np.argsort(-train.distinct_in_sample[usable], kind="stable")][:_MOST_COLUMNS_SUMMED]
    y = tables.y[train.sampled_rows]
    if tables.classify or len(usable) < 2 or len(y) < len(usable) + 20:
        return []
    X = train.sample[np.sort(usable)].T.astype(np.float64)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    weights = np.linalg.lstsq(X.T @ X, X.T @ y)[0]
    terms = np.sort(usable)[np.abs(weights) > 1e-3]
    if np.std(X @ weights - y) > 1e-4 or not 2 <= len(terms) <= _MOST_TERMS:
        return []
    names = tuple(tables.columns[at].name for at in terms)
    message = f"{tables.target.name!r} is exactly a weighted sum of {', '.join(map(repr, names))}."
    remedy = "Ignore those that are not known at the moment of predicting; if all are, no model is needed."
    return [Finding("leak", "giveaway", names, message, remedy)]


def _finding(tables: AuditTables, at: int, skill: float, kind: Kind) -> Finding:
    name = tables.columns[at].name
    message = (
        f"{name!r} alone {'reveals' if kind == 'leak' else 'nearly reveals'} {tables.target.name!r}: "
        f"it removes {percent(skill)} of the error of guessing."
    )
    remedy = f"Unless it is known at the moment of predicting, fit with ignore=[{name!r}]."
    return Finding(kind, "giveaway", (name,), message, remedy)


def _balanced_rows(tables: AuditTables, size: int) -> np.ndarray:
    rows = tables.train.rows(_ROWS_TO_CONFIRM)
    _, codes, counts = np.unique(tables.y[rows], return_inverse=True, return_counts=True)
    return rows[np.random.default_rng(0).random(len(rows)) * counts[codes] < max(size / len(counts), 4)]


def _skill(tables: AuditTables, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each column: with the rows sorted by it, how well each row's target predicts the next one's.

    0 is chance and 1 is perfect. This needs no model, and works for categories, curves and missing values.
    """
    y = tables.comparable(tables.y[rows])
    # Even a perfect column has one error where each class ends and the next begins.
    unavoidable = len(np.unique(y)) - 1 if tables.classify else 0
    by_chance = tables.chance_dissimilarity(y) * (len(y) - 1) - unavoidable
    if len(y) < 2 * _FEWEST_ERRORS or by_chance < _FEWEST_ERRORS:
        return np.zeros(len(columns))
    in_order = y[np.argsort(np.fmin(columns, np.inf))]
    return 1 - (tables.dissimilarity(in_order[:, 1:], in_order[:, :-1]).sum(axis=1) - unavoidable) / by_chance
