"""Ranks the values of columns: 0 for a missing value, and 1, 2, ... for the distinct values in rising order.

If a column has too many distinct values, neighbouring values share a rank.
"""

import threading
from typing import NamedTuple

import numpy as np

from weald.dataset.ranks.breaks import FEWEST_NEIGHBOURS, find_breaks
from weald.dataset.ranks.sorting import FIBONACCI, Keyed, key_of, radix_sort, value_of
from weald.runtime.jit import inner, kernel
from weald.runtime.pointers import Buffer, pointers, prefetch
from weald.runtime.simd import PADDING
from weald.runtime.threads import thread_map
from weald.trees.matrix import Matrix

MISSING_RANK = 0  # The rank of a missing value. Present values count from one.
MOST_SHORT_RANKS = 32_765  # With a code for missing values at either end, they fit 16 signed bits.
_MOST_BREAKS = 1024
_HASH_BITS = 15
VALUES_A_THREAD = 30_000  # Less work than this is not worth waking a thread.
_LOOK_AHEAD = 24  # Rows to prefetch. In a wide matrix they lie too far apart for the hardware to do it.
BRIEF_VALUES = 10_000_000

RANKED_COLUMN = np.dtype(
    [
        ("first_value", np.int64),
        ("n_ranks", np.int64),
        ("least", np.float64),
        ("has_missing", np.int64),
        ("merged", np.int64),  # Neighbouring values share a rank, because there were too many.
    ]
)


class _RankingJob(NamedTuple):
    first_cells: Buffer
    starts: Buffer
    limit: int
    ranks: Buffer
    columns: Buffer
    values: Buffer


class _RankingScratch(NamedTuple):
    items: Keyed
    spare: Keyed
    buckets: Buffer
    hashed_keys: Buffer
    hashed_ranks: Buffer
    breaks: Buffer


def rank_columns(
    matrix: Matrix, first_cells: np.ndarray, starts: np.ndarray, limit: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ranks of columns of any lengths, end to end from their `starts`; their `RANKED_COLUMN`s; and their values.

    Ranks have 16 bits, or 32 where `limit` allows more a column and some column needs them.
    """
    lengths, n_cells = starts[1:] - starts[:-1], int(starts[-1])
    longest, n_threads = int(lengths.max()), max(1, min(n_threads, n_cells // VALUES_A_THREAD))
    limit = min(limit, longest)
    value_ends = (np.minimum(lengths, limit) + 1).cumsum()
    ranks = np.empty(n_cells + PADDING, np.int16 if limit <= MOST_SHORT_RANKS else np.int32)
    job = _RankingJob(
        first_cells, starts, limit, ranks, np.empty(len(lengths), RANKED_COLUMN), np.empty(value_ends[-1])
    )
    scratch = threading.local()

    def rank_some(span: tuple[int, int]) -> None:
        scratch.space = getattr(scratch, "space", None) or _scratch(longest)
        _rank_columns(matrix, job, *span, int(value_ends[span[0] - 1]) if span[0] else 0, scratch.space)

    spans = spans_of(len(lengths), 1 if n_threads == 1 else n_threads * (2 + n_cells // BRIEF_VALUES))
    thread_map(rank_some, spans, n_threads, brief=n_cells < BRIEF_VALUES)
    if job.columns["n_ranks"].max() <= MOST_SHORT_RANKS:
        ranks = ranks.astype(np.int16, copy=False)
    return ranks, job.columns, job.values


def varying_features(columns: np.ndarray) -> np.ndarray:
    return np.flatnonzero(columns["n_ranks"] + columns["has_missing"] > 1)


def top_rank(ranks: np.ndarray) -> int:
    return (1 << 8 * ranks.itemsize - 1) - 1


def spans_of(count: int, n_spans: int) -> list[tuple[int, int]]:
    step = -(-count // n_spans)
    return [(start, min(start + step, count)) for start in range(0, count, step)]


def _scratch(n_rows: int) -> _RankingScratch:
    items, spare = (Keyed(np.empty(n_rows, np.int64), np.empty(n_rows, np.uint32)) for _ in range(2))
    n_slots = 1 << _hash_bits(n_rows)
    return _RankingScratch(
        items, spare, np.empty(4096, np.uint32), np.empty(n_slots, np.int64), np.zeros(n_slots, np.int32),
        np.empty(_MOST_BREAKS + 1, np.int64),
    )  # fmt: skip


def _hash_bits(n_rows: int) -> int:
    return min(_HASH_BITS, n_rows.bit_length() + 1)


@kernel
def _rank_columns(
    matrix: Matrix, given_job: _RankingJob, first: int, last: int, first_value: int, scratch: _RankingScratch
) -> None:
    source = pointers(matrix)
    job = pointers(given_job)
    space = pointers(scratch)
    n_slots = len(scratch.hashed_keys)
    for feature in range(first, last):
        cells, ranks = source.cells + job.first_cells[feature], job.ranks + job.starts[feature]
        n_rows, most = job.starts[feature + 1] - job.starts[feature], min(job.limit, n_slots >> 3)
        count = _number_distinct(cells, source.row_step, n_rows, most, n_slots, space, ranks)
        few = count >= 0
        if not few:
            count = n_rows
            for row in range(n_rows):
                space.items.keys[row], space.items.ids[row] = key_of(cells[row * source.row_step]), row
        ordered = radix_sort(space.items, space.spare, count, space.buckets)

        column, values, renumbered = job.columns[feature], job.values + first_value, space.buckets
        column.first_value = first_value
        if few:
            _assign_ranks(ordered, count, job.limit, column, values, renumbered, space.breaks)
            for row in range(n_rows):
                ranks[row] = renumbered[ranks[row]]
        else:
            _assign_ranks(ordered, count, job.limit, column, values, ranks, space.breaks)
        first_value += column.n_ranks + 1


@inner
def _number_distinct(
    cells: Buffer, step: int, n_rows: int, most: int, n_slots: int, space: _RankingScratch, numbers: Buffer
) -> int:
    """Numbers the distinct values as they appear and lists them in `space.items`. Past `most`, gives -1.

    Most real columns have few values, and sorting only those is several times quicker than sorting all.
    """
    slots_used, count, row = space.spare.ids, 0, 0
    while row < n_rows:
        prefetch(cells + (row + _LOOK_AHEAD) * step)
        key = key_of(cells[row * step])
        slot = ((key ^ (key >> 32)) * FIBONACCI >> 48) & (n_slots - 1)
        while space.hashed_ranks[slot] and space.hashed_keys[slot] != key:
            slot = (slot + 1) & (n_slots - 1)
        if not space.hashed_ranks[slot]:
            if count == most:
                break
            space.items.keys[count], space.items.ids[count], slots_used[count] = key, count, slot
            count += 1
            space.hashed_keys[slot], space.hashed_ranks[slot] = key, count
        numbers[row] = space.hashed_ranks[slot] - 1
        row += 1
    for i in range(count):
        space.hashed_ranks[slots_used[i]] = 0
    return count if row == n_rows else -1


@inner
def _assign_ranks(
    ordered: Keyed, count: int, limit: int, column: Buffer, values: Buffer, ranks: Buffer, breaks: Buffer
) -> None:
    """Ranks sorted keys. Past `limit` distinct values, a rank covers an equal share of the rows, and no break.

    An empty rank lies in each break, and ends just below the next value, so that a threshold can be midway.
    """
    missing_key = key_of(np.nan)
    previous, n_distinct = missing_key, 0
    for i in range(count):
        n_distinct += ordered.keys[i] != previous
        previous = ordered.keys[i]
    first_present = 0
    while first_present < count - 1 and ordered.keys[first_present] == missing_key:
        first_present += 1
    rows_a_rank, n_breaks = 1, 0
    if n_distinct > limit:
        present, most = ordered.keys + first_present, min(limit // 32, _MOST_BREAKS)
        n_breaks = find_breaks(present, count - first_present, FEWEST_NEIGHBOURS, most, breaks)
        rows_a_rank = -(-count // (limit - 2 * n_breaks))

    previous, rank, start = missing_key, MISSING_RANK, 0
    for number in range(n_breaks + 1):
        stop, next_start = first_present + breaks[number] if number < n_breaks else count, start
        if number and ordered.keys[start] != key_of(np.inf):
            rank += 1
            values[rank] = value_of(ordered.keys[start] - 1)
        for i in range(start, stop):
            key = ordered.keys[i]
            starts = (key != previous) & (i >= next_start)
            rank += starts
            next_start = i + rows_a_rank if starts else next_start
            values[rank], ranks[ordered.ids[i]], previous = value_of(key), rank, key
        start = stop
    column.least = value_of(ordered.keys[first_present]) if rank else np.nan
    values[MISSING_RANK] = np.nan
    column.n_ranks, column.has_missing, column.merged = rank, ordered.keys[0] == missing_key, rows_a_rank > 1


@inner
def threshold_between(column: Buffer, values: Buffer, below: int, above: int) -> float:
    """A value midway between two ranks of a column: at least the lower's values, and under the higher's."""
    low = values[column.first_value + below]
    high = values[column.first_value + above - column.merged]
    if low == -np.inf and high > low:
        return min(high - abs(high) - 1.0, 0.0) if high < np.inf else 0.0
    middle = low / 2 + high / 2
    return middle if low < middle < high else low
