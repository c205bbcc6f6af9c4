"""Rows that repeat other rows, exactly or nearly, on both sides of a split or within the training table."""

from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np

from weald.model.row_sketch import copied_share
from weald.validation.audit import temporal_leakage
from weald.validation.audit.findings import Finding, percent
from weald.validation.audit.tables import Evidence, Side

_MOST_COLUMNS_HASHED = 64
_COLUMNS_LEFT_OUT = 8
_WORTH_A_CAUTION = 0.02
_WORTH_A_LEAK = 0.1

_QUERIES = 128
_MOST_ROWS_SEARCHED = 2**16
_MOST_COLUMNS_SEARCHED = 32
_PARTS = 32
_FEW_VALUES = 8

_REMEDY = "Drop the repeats, or name what they share (a customer, a session) with group= to split and to fit."


def check_copies(evidence: Evidence) -> list[Finding]:
    train, valid = evidence.train, evidence.valid
    columns = _telling_columns(evidence, _MOST_COLUMNS_HASHED)
    sides = [train] if valid is None else [train, valid]
    if not len(columns) or (valid is None and evidence.group is not None):
        return []
    labelled = all(side.y is not None for side in sides)
    hashes = [reduce(iadd, _terms(side, columns, labelled)) for side in sides]
    twinned = _twinned(*hashes)
    if twinned.any() and len(evidence.columns) > _MOST_COLUMNS_HASHED:
        columns = _telling_columns(evidence, len(evidence.columns))
        hashes = [reduce(iadd, _terms(side, columns, labelled)) for side in sides]
        twinned = _twinned(*hashes)
    if not twinned.any():
        return []

    count, share = int(twinned.sum()), float(twinned.mean())
    leaks = valid is not None and _beyond_chance(twinned, _twinned(hashes[0]))
    if not leaks:
        rife = share >= _WORTH_A_LEAK or _fills_a_class(evidence, sides[-1], twinned)
        if (share < _WORTH_A_CAUTION and not rife) or _match_by_chance(sides, columns, hashes, twinned):
            return []
        leaks = rife and not temporal_leakage.in_order(evidence)

    what = "the same values" + (" and target" if labelled else "")
    left_out = sorted(set(range(len(evidence.columns))).difference(columns.tolist()))
    but = (
        f" (but for {', '.join(repr(evidence.columns[at].name) for at in left_out[:3])})" if left_out else ""
    )
    if valid is None:
        message = f"{count:,} rows ({percent(share)}) have {what} as another row{but}."
    else:
        message = f"{count:,} validation rows ({percent(share)}) have {what} as a training row{but}."
    score = "out-of-bag score" if valid is None else "score"
    message += f" Unless new rows will repeat old ones as often, that flatters the {score}."
    return [Finding("leak" if leaks else "caution", "rows", (), message, _REMEDY)]


def _beyond_chance(in_valid: np.ndarray, in_train: np.ndarray) -> bool:
    """Whether validation rows have twins clearly more often than training rows have among themselves."""
    excess = copied_share(int(in_valid.sum()), len(in_valid), int(in_train.sum()), len(in_train))
    return bool(excess > min(_WORTH_A_CAUTION, 2 * in_train.mean()))


def _match_by_chance(
    sides: list[Side], columns: np.ndarray, hashes: list[np.ndarray], twinned: np.ndarray
) -> bool:
    """Copies match in every column or in few. Where rows merely coincide, many match in all but one."""
    possible_rows = np.log(sides[0].distinct_in_sample[columns]).sum()
    if possible_rows < np.log(20 * len(np.unique_counts(hashes[0]).values)):
        return True
    nearly = twinned.copy()
    for terms in zip(*(_terms(side, columns[:_COLUMNS_LEFT_OUT], False) for side in sides), strict=True):
        nearly |= _twinned(*(whole - term for whole, term in zip(hashes, terms, strict=True)))
        if nearly.mean() - twinned.mean() > 0.5 * twinned.mean() * (1 - twinned.mean()):
            return True
    return False


def check_near_copies(evidence: Evidence) -> list[Finding]:
    """Rows with a neighbour that is far nearer than their others, and that alone knows their target."""
    train, asked = evidence.train, evidence.valid or evidence.train
    columns = _telling_columns(evidence, _MOST_COLUMNS_SEARCHED)
    # Flags and levels put rows into far-apart clusters, in which ordinary neighbours would pass for copies.
    measured = np.array([evidence.columns[at].kind != "category" for at in columns], bool)
    columns = columns[measured & (train.distinct_in_sample[columns] > _FEW_VALUES)]
    if asked.y is None or len(train.X) < 2 * _PARTS or len(columns) < 2:
        return []
    if temporal_leakage.in_order(evidence) or (evidence.valid is None and evidence.group is not None):
        return []
    searched = train.rows(_MOST_ROWS_SEARCHED)
    searched = searched[: len(searched) // _PARTS * _PARTS]
    queries = searched[:_QUERIES] if asked is train else asked.rows(_QUERIES)
    queries = queries[np.isfinite(asked.y[queries])]
    if len(queries) < 10:
        return []
    points, asking = _scaled(evidence, columns, (train, searched), (asked, queries))

    # The nearest row in each part: the least of these is the nearest of all, and the middle one is ordinary.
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
    twinned = distances[:, 0] < 0.25 * distances[:, _PARTS // 2]
    if twinned.sum() < max(10, 0.4 * len(queries)):
        return []

    near_y = evidence.comparable(evidence.y[np.take_along_axis(rows, order, axis=1)[twinned].astype(int)])
    unlike = evidence.unlike(near_y, evidence.comparable(asked.y[queries[twinned]])[:, None])
    ordinary = unlike[:, _PARTS // 3 : _PARTS // 2].mean()
    chance = evidence.unlike_by_chance(evidence.comparable(evidence.y[searched]))
    if unlike[:, 0].mean() > 0.3 * ordinary or ordinary < 0.25 * chance or ordinary * twinned.sum() < 8:
        return []
    rows_named, place, score = (
        ("rows", "", "out-of-bag score") if asked is train else ("validation rows", " in training", "score")
    )
    message = (
        f"About {twinned.mean():.0%} of the {rows_named} have a near copy{place} with much the same target, "
        f"as when one entity is recorded several times. The {score} rewards remembering those entities."
    )
    return [Finding("leak", "entities", (), message, _REMEDY)]


def _telling_columns(evidence: Evidence, most: int) -> np.ndarray:
    """The most varied columns first, without those that merely number the rows, which would hide copies."""
    train, valid = evidence.train, evidence.valid

    def numbers_rows(at: int) -> bool:
        sample = train.sorted_sample[at]
        if train.distinct_in_sample[at] < len(sample) or evidence.is_date(at) or at == evidence.time:
            return False
        if (sample != np.floor(sample)).any():
            return False
        every = np.sort(train.X[:, at] if valid is None else np.append(train.X[:, at], valid.X[:, at]))
        return not (every[1:] == every[:-1]).any()

    varied = np.argsort(-train.distinct_in_sample, kind="stable")[:most]
    return np.array([at for at in varied if not numbers_rows(at)], int)


def _terms(side: Side, columns: np.ndarray, with_target: bool) -> Iterator[np.ndarray]:
    """A hash of each cell. A row's hash is their sum, so a column can be taken out again."""
    for at in [*columns.tolist(), *([-1] if with_target else [])]:
        values = side.X[:, at] if at >= 0 else side.y
        assert values is not None
        bits = np.add(np.fmin(values, np.inf), 0, dtype=np.float64).view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(pow(0x9E3779B97F4A7C15, at + 2, 2**64))
        yield bits


def _twinned(train: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """Which validation rows are in training or, lacking those, which training rows occur twice."""
    known = np.sort(train)
    if valid is None:
        known, valid = known[1:][known[1:] == known[:-1]], train
    if not len(known):
        return np.zeros(len(valid), bool)
    return known.take(np.searchsorted(known, valid), mode="clip") == valid


def _fills_a_class(evidence: Evidence, side: Side, twinned: np.ndarray) -> bool:
    """Whether most rows of some class are copies, as after oversampling."""
    if not evidence.classify or side.y is None:
        return False
    _, codes, sizes = np.unique(side.y, return_inverse=True, return_counts=True)
    return bool(((np.bincount(codes, twinned) > sizes / 2) & (sizes >= 10)).any())


def _scaled(evidence: Evidence, columns: np.ndarray, *chosen: tuple[Side, np.ndarray]) -> list[np.ndarray]:
    """Rows as points, with each column's bulk spread from 0 to 1 and its gaps just beyond."""
    sample = np.nan_to_num(evidence.train.sorted_sample[columns], posinf=0, neginf=0)
    low, high = np.quantile(sample, [0.02, 0.98], axis=1)
    span = np.where(high > low, high - low, 1)
    points = [(side.X[np.ix_(rows, columns)] - low) / span for side, rows in chosen]
    return [np.fmin(np.maximum(some, -0.5), 1.5).astype(np.float32) for some in points]
