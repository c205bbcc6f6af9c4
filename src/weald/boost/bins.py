"""Merges each feature's ranks into a few hundred bins, and notes the cut that follows each bin."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.grow.inputs import GAP
from weald.grow.ranks import MOST_SHORT_RANKS, Ranks, cut_between, rank_table
from weald.runtime.jit import inner, kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.threads import thread_map

MOST_BINS = 16_384
_CELLS_A_BATCH = 1 << 19  # Ranks are larger than bins, so only a few columns have them at a time.
_CELLS_A_THREAD = 30_000
_SAMPLE_ROWS = 65_536

FEATURE = np.dtype(
    [
        ("n_bins", np.int64),
        ("has_gaps", np.int64),  # If so, they have the first bin.
        ("commonest", np.int64),
        ("n_commonest", np.int64),  # The rows in that bin.
        ("least", np.float64),
        ("greatest", np.float64),
    ]
)


@dataclass(frozen=True, eq=False)
class Bins:
    features: np.ndarray
    codes: np.ndarray  # Features by rows, in one byte each if that is enough.
    cuts: np.ndarray  # Features by bins.


def bin_table(matrix: Any, max_bins: int, n_threads: int) -> Bins:
    """At most `max_bins` bins a feature, and one more for its gaps."""
    n_rows, n_features = matrix.shape
    max_bins = min(max_bins, n_rows)
    dense = isinstance(matrix, np.ndarray)
    matrix = matrix if dense else matrix.tocsc()
    bins = Bins(
        np.empty(n_features, FEATURE),
        np.empty((n_features, n_rows), np.uint8 if max_bins < 256 else np.int16),
        np.empty((n_features, max_bins + 1)),
    )
    n_threads = max(1, min(n_threads, n_rows * n_features // _CELLS_A_THREAD))
    step = max(1, min(_CELLS_A_BATCH // n_rows, -(-n_features // n_threads)))

    def bin_some(first: int) -> None:
        some = slice(first, first + step)
        block = matrix[:, some] if dense else matrix[:, some].toarray()
        features, cuts = bins.features[some], bins.cuts[some]
        if n_rows <= _CELLS_A_BATCH or not _bin_by_sample(block[:, 0], features, cuts, bins.codes[first]):
            bins.codes[some] = _bin_block(block, features, cuts)[0]

    thread_map(bin_some, range(0, n_features, step), n_threads)
    return bins


def _bin_block(block: np.ndarray, features: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, Ranks]:
    ranks = rank_table(block, MOST_SHORT_RANKS, 0, 1)
    _bin_columns(ranks, np.empty(min(len(block), MOST_SHORT_RANKS) + 2, np.int64), features, cuts)
    return ranks.by_column[: block.size].reshape(block.shape[::-1]), ranks


def _bin_by_sample(column: np.ndarray, features: np.ndarray, cuts: np.ndarray, codes: np.ndarray) -> bool:
    """Spares a long column its sort, unless it has so few values that a rare one could have a bin."""
    sample = column[np.sort(np.random.default_rng(0).integers(len(column), size=_SAMPLE_ROWS))]
    sample[0] = np.nan  # Gaps get a bin, in case there are some that the sample lacks.
    if _bin_block(sample[:, None], features, cuts)[1].columns["n_ranks"][0] <= max(4096, cuts.shape[1]):
        return False
    features["n_commonest"], found = 0, np.empty(_SAMPLE_ROWS, np.int32)
    for start in range(0, len(column), _SAMPLE_ROWS):
        values = column[start : start + _SAMPLE_ROWS].astype(np.float64)
        _look_up(values, features, cuts, found)
        codes[start : start + _SAMPLE_ROWS] = found[: len(values)]
    return True


@kernel
def _look_up(column: Buffer, features: Buffer, cuts: Buffer, result: Buffer) -> None:
    """A binary search without branches, for many rows at a time so that their steps overlap."""
    feature, ends, values, codes = pointers(features)[0], pointers(cuts), pointers(column), pointers(result)
    for row in range(len(column)):
        codes[row] = 1
    size = feature.n_bins - 1
    while size > 1:
        half = size >> 1
        for row in range(len(column)):
            codes[row] += half * (values[row] > ends[codes[row] + half - 1])
        size -= half
    least, greatest, commonest, count = feature.least, feature.greatest, feature.commonest, 0
    for row in range(len(column)):
        value = values[row]
        least, greatest = value if value < least else least, value if value > greatest else greatest
        codes[row] *= value == value
        count += codes[row] == commonest
    feature.least, feature.greatest, feature.n_commonest = least, greatest, feature.n_commonest + count


@kernel
def _bin_columns(table: Ranks, scratch: Buffer, features: Buffer, cuts: Buffer) -> None:
    """Overwrites the ranks with bins."""
    ranks, counts, max_bins = pointers(table), pointers(scratch), cuts.shape[1] - 1
    for at in range(len(features)):
        column, feature = ranks.columns[at], pointers(features)[at]
        column_ranks = ranks.by_column + at * ranks.n_rows
        for rank in range(column.n_ranks + 1):
            counts[rank] = 0
        for row in range(ranks.n_rows):
            counts[column_ranks[row]] += 1
        _merge_ranks(column, ranks.values, counts, max_bins, feature, pointers(cuts) + at * cuts.shape[1])
        feature.least, feature.greatest = column.least, ranks.values[column.first_value + column.n_ranks]
        for row in range(ranks.n_rows):
            column_ranks[row] = counts[column_ranks[row]]


@inner
def _merge_ranks(
    column: Buffer, values: Buffer, counts: Buffer, max_bins: int, feature: Buffer, cuts: Buffer
) -> None:
    """Replaces each rank's count by its bin. Bins hold equal rows, but a very common value fills only one."""
    full, rows_left = np.inf, 0.0
    for _ in range(6):
        rows_left = 0.0
        for rank in range(1, column.n_ranks + 1):
            rows_left += min(counts[rank], full)
        full = rows_left / max_bins

    feature.has_gaps, feature.commonest = column.has_gaps, 0
    number, size, largest, counts[GAP], cuts[0] = column.has_gaps, 0, counts[GAP], 0, np.inf
    for rank in range(1, column.n_ranks + 1):
        size += counts[rank]
        counts[rank], bins_left = number, max_bins + column.has_gaps - number
        if size > largest:
            feature.commonest, largest = number, size
        if rank == column.n_ranks:
            cuts[number] = np.inf
            number += 1
        elif bins_left > 1 and (
            size * bins_left >= rows_left or counts[rank + 1] >= full or column.n_ranks - rank < bins_left
        ):
            cuts[number] = cut_between(column, values, rank, rank + 1)
            rows_left -= min(size, full)
            number, size = number + 1, 0
    feature.n_bins, feature.n_commonest = number, largest
