"""Rows that are nearly the same as other rows, found by a nearest-neighbour search."""

import numpy as np

from weald.validation.audit import temporal_leakage
from weald.validation.audit.duplicate_rows import REMEDY, varied_columns
from weald.validation.audit.findings import Finding
from weald.validation.audit.tables import AuditTables, EncodedTable

_QUERIES = 128
_MOST_ROWS_SEARCHED = 2**16
_MOST_COLUMNS_SEARCHED = 32
_PARTS = 32
_FEW_VALUES = 8


def check(tables: AuditTables) -> list[Finding]:
    """Finds rows whose nearest neighbour is far nearer than the others, and alone has a similar target."""
    train, asked = tables.train, tables.valid or tables.train
    columns = varied_columns(tables, _MOST_COLUMNS_SEARCHED)
    # Flags and categories put rows into far-apart clusters, in which ordinary neighbours look like duplicates.
    measured = np.array([tables.columns[at].kind != "category" for at in columns], bool)
    columns = columns[measured & (train.distinct_in_sample[columns] > _FEW_VALUES)]
    if asked.y is None or len(train.X) < 2 * _PARTS or len(columns) < 2:
        return []
    if temporal_leakage.is_forecast(tables) or (tables.valid is None and tables.group is not None):
        return []
    searched = train.rows(_MOST_ROWS_SEARCHED)
    searched = searched[: len(searched) // _PARTS * _PARTS]
    queries = searched[:_QUERIES] if asked is train else asked.rows(_QUERIES)
    queries = queries[np.isfinite(asked.y[queries])]
    if len(queries) < 10:
        return []
    points, asking = _scaled(tables, columns, (train, searched), (asked, queries))

    # The nearest row in each part: the least of these is the nearest of all, and the median is a typical one.
    rows, distances = np.empty((2, len(queries), _PARTS))
    each = np.arange(len(queries))
    for part in range(_PARTS):
        some = points[part::_PARTS]
        squares = (-2 * asking) @ some.T
        squares += np.einsum("ij,ij->i", some, some)
        if asked is train:
            squares[each[part::_PARTS], each[part::_PARTS] // _PARTS] = np.inf
        nearest = squares.argmin(axis=1)
        rows[:, part] = searched[part::_PARTS][nearest]
        distances[:, part] = np.linalg.norm(asking - some[nearest], axis=1)
        distances[np.isinf(squares[each, nearest]), part] = np.inf
    order = distances.argsort(axis=1)
    distances = np.take_along_axis(distances, order, axis=1)
    duplicated = distances[:, 0] < 0.25 * distances[:, _PARTS // 2]
    if duplicated.sum() < max(10, 0.4 * len(queries)):
        return []

    near_y = tables.comparable(tables.y[np.take_along_axis(rows, order, axis=1)[duplicated].astype(int)])
    dissimilarity = tables.dissimilarity(near_y, tables.comparable(asked.y[queries[duplicated]])[:, None])
    ordinary = dissimilarity[:, _PARTS // 3 : _PARTS // 2].mean()
    chance = tables.chance_dissimilarity(tables.comparable(tables.y[searched]))
    if (
        dissimilarity[:, 0].mean() > 0.3 * ordinary
        or ordinary < 0.25 * chance
        or ordinary * duplicated.sum() < 8
    ):
        return []
    rows_named, place, score = (
        ("rows", "", "out-of-bag score") if asked is train else ("validation rows", " in training", "score")
    )
    message = (
        f"About {duplicated.mean():.0%} of the {rows_named} have a near copy{place} with much the same target, "
        f"as when one customer is recorded several times. The {score} rewards memorising them."
    )
    return [Finding("leak", "entities", (), message, REMEDY)]


def _scaled(
    tables: AuditTables, columns: np.ndarray, *chosen: tuple[EncodedTable, np.ndarray]
) -> list[np.ndarray]:
    """Rows as points. Most of each column is scaled to [0, 1], and a missing value becomes 1.5."""
    sample = np.nan_to_num(tables.train.sorted_sample[columns], posinf=0, neginf=0)
    low, high = np.quantile(sample, [0.02, 0.98], axis=1)
    span = np.where(high > low, high - low, 1)
    points = [(side.X[np.ix_(rows, columns)] - low) / span for side, rows in chosen]
    return [np.fmin(np.maximum(some, -0.5), 1.5).astype(np.float32) for some in points]
