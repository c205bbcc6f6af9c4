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
    codes: np.ndarray  # Features by rows.
    cuts: np.ndarray  # Features by bins.


def bin_table(matrix: Any, max_bins: int, n_threads: int) -> Bins:
    """At most `max_bins` bins a feature, and one more for its gaps."""
    n_rows, n_features = matrix.shape
    max_bins = min(max_bins, n_rows)
    dense = isinstance(matrix, np.ndarray)
    matrix = matrix if dense else matrix.tocsc()
    bins = Bins(
        np.empty(n_features, FEATURE),
        np.empty((n_features, n_rows), np.int16),
        np.empty((n_features, max_bins + 1)),
    )
    n_threads = max(1, min(n_threads, n_rows * n_features // _CELLS_A_THREAD))
    step = max(1, min(_CELLS_A_BATCH // n_rows, -(-n_features // n_threads)))

    def bin_some(first: int) -> None:
        some = slice(first, first + step)
        ranks = rank_table(matrix[:, some] if dense else matrix[:, some].toarray(), MOST_SHORT_RANKS, 0, 1)
        scratch = np.empty(min(n_rows, MOST_SHORT_RANKS) + 2, np.int64)
        _bin_columns(ranks, max_bins, scratch, bins.features[some], bins.codes[some], bins.cuts[some])

    thread_map(bin_some, range(0, n_features, step), n_threads)
    return bins


@kernel
def _bin_columns(
    table: Ranks, max_bins: int, scratch: Buffer, features: Buffer, codes: Buffer, cuts: Buffer
) -> None:
    ranks, counts = pointers(table), pointers(scratch)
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
            pointers(codes)[at * ranks.n_rows + row] = counts[column_ranks[row]]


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
