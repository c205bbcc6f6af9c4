"""Exact duplicates of rows, on both sides of a split or within the training table."""

from collections.abc import Iterator
from functools import reduce
from operator import iadd

import numpy as np

from weald.model.row_sketch import copied_share
from weald.runtime.results import percent
from weald.validation.audit import temporal_leakage
from weald.validation.audit.findings import Finding
from weald.validation.audit.tables import AuditTables, EncodedTable

_MOST_COLUMNS_HASHED = 64
_COLUMNS_LEFT_OUT = 8
_CAUTION_SHARE = 0.02
_LEAK_SHARE = 0.1


REMEDY = "Drop the repeats, or name what they share (a customer, a session) with group= to split and to fit."


def check(tables: AuditTables) -> list[Finding]:
    train, valid = tables.train, tables.valid
    columns = varied_columns(tables, _MOST_COLUMNS_HASHED)
    sides = [train] if valid is None else [train, valid]
    if not len(columns) or (valid is None and tables.group is not None):
        return []
    labelled = all(side.y is not None for side in sides)
    hashes = [reduce(iadd, _cell_hashes(side, columns, labelled)) for side in sides]
    duplicated = _is_duplicate(*hashes)
    if duplicated.any() and len(tables.columns) > _MOST_COLUMNS_HASHED:
        columns = varied_columns(tables, len(tables.columns))
        hashes = [reduce(iadd, _cell_hashes(side, columns, labelled)) for side in sides]
        duplicated = _is_duplicate(*hashes)
    if not duplicated.any():
        return []

    count, share = int(duplicated.sum()), float(duplicated.mean())
    leaks = valid is not None and _beyond_chance(duplicated, _is_duplicate(hashes[0]))
    if not leaks:
        widespread = share >= _LEAK_SHARE or _fills_a_class(tables, sides[-1], duplicated)
        if (share < _CAUTION_SHARE and not widespread) or _match_by_chance(
            sides, columns, hashes, duplicated
        ):
            return []
        leaks = widespread and not temporal_leakage.is_forecast(tables)

    what = "the same values" + (" and target" if labelled else "")
    left_out = sorted(set(range(len(tables.columns))).difference(columns.tolist()))
    but = (
        f" (except for {', '.join(repr(tables.columns[at].name) for at in left_out[:3])})" if left_out else ""
    )
    if valid is None:
        message = f"{count:,} rows ({percent(share)}) have {what} as another row{but}."
    else:
        message = f"{count:,} validation rows ({percent(share)}) have {what} as a training row{but}."
    score = "out-of-bag score" if valid is None else "score"
    message += f" Unless new rows will repeat old ones as often, the {score} is too good."
    return [Finding("leak" if leaks else "caution", "rows", (), message, REMEDY)]


def _beyond_chance(in_valid: np.ndarray, in_train: np.ndarray) -> bool:
    """Whether validation rows duplicate training rows clearly more often than training rows do."""
    excess = copied_share(int(in_valid.sum()), len(in_valid), int(in_train.sum()), len(in_train))
    return bool(excess > min(_CAUTION_SHARE, 2 * in_train.mean()))


def _match_by_chance(
    sides: list[EncodedTable], columns: np.ndarray, hashes: list[np.ndarray], duplicated: np.ndarray
) -> bool:
    """Whether the matches are chance. If so, many other rows match in all columns but one."""
    possible_rows = np.log(sides[0].distinct_in_sample[columns]).sum()
    if possible_rows < np.log(20 * len(np.unique_counts(hashes[0]).values)):
        return True
    nearly = duplicated.copy()
    for terms in zip(
        *(_cell_hashes(side, columns[:_COLUMNS_LEFT_OUT], False) for side in sides), strict=True
    ):
        nearly |= _is_duplicate(*(whole - term for whole, term in zip(hashes, terms, strict=True)))
        if nearly.mean() - duplicated.mean() > 0.5 * duplicated.mean() * (1 - duplicated.mean()):
            return True
    return False


def varied_columns(tables: AuditTables, most: int) -> np.ndarray:
    """The most varied columns first, without row numbers, which would hide duplicates."""
    train, valid = tables.train, tables.valid

    def numbers_rows(at: int) -> bool:
        sample = train.sorted_sample[at]
        if train.distinct_in_sample[at] < len(sample) or tables.is_date(at) or at == tables.time:
            return False
        if (sample != np.floor(sample)).any():
            return False
        every = np.sort(train.X[:, at] if valid is None else np.append(train.X[:, at], valid.X[:, at]))
        return not (every[1:] == every[:-1]).any()

    varied = np.argsort(-train.distinct_in_sample, kind="stable")[:most]
    return np.array([at for at in varied if not numbers_rows(at)], int)


def _cell_hashes(side: EncodedTable, columns: np.ndarray, with_target: bool) -> Iterator[np.ndarray]:
    """A hash of each cell. A row's hash is their sum, so a column can be taken out again."""
    for at in [*columns.tolist(), *([-1] if with_target else [])]:
        values = side.X[:, at] if at >= 0 else side.y
        assert values is not None
        bits = np.add(np.fmin(values, np.inf), 0, dtype=np.float64).view(np.uint64)
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(pow(0x9E3779B97F4A7C15, at + 2, 2**64))
        yield bits


def _is_duplicate(train: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """Which validation rows are in training or, without `valid`, which training rows occur twice."""
    known = np.sort(train)
    if valid is None:
        known, valid = known[1:][known[1:] == known[:-1]], train
    if not len(known):
        return np.zeros(len(valid), bool)
    return known.take(np.searchsorted(known, valid), mode="clip") == valid


def _fills_a_class(tables: AuditTables, side: EncodedTable, duplicated: np.ndarray) -> bool:
    """Whether most rows of some class are copies, as after oversampling."""
    if not tables.classify or side.y is None:
        return False
    _, codes, sizes = np.unique(side.y, return_inverse=True, return_counts=True)
    return bool(((np.bincount(codes, duplicated) > sizes / 2) & (sizes >= 10)).any())
