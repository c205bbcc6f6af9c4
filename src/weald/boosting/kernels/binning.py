"""Binning: merges each feature's ranks into a few hundred bins, and finds the threshold after each bin.

No bin spans a break, which is an unusually wide step between values (see `dataset.ranks.breaks`).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from weald.dataset.ranks.breaks import FEWEST_NEIGHBOURS, WIDER, find_breaks
from weald.dataset.ranks.columns import MISSING_RANK, MOST_SHORT_RANKS, threshold_between
from weald.dataset.ranks.dense import Ranks, rank_table
from weald.dataset.ranks.sorting import key_of, value_of
from weald.runtime.jit import as_int, inner, kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.simd import LANES, splat, store
from weald.runtime.threads import thread_map

MOST_BINS = 16_384
_CELLS_A_BATCH = 1 << 19  # Ranks are larger than bins, so only a few columns have them at a time.
_CELLS_A_THREAD = 30_000
_SAMPLE_ROWS = 65_536
_FEWEST_BINS_WITH_ENDS = 8

FEATURE = np.dtype(
    [
        ("n_bins", np.int64),
        ("has_missing", np.int64),  # If so, missing values have the first bin.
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
    thresholds: np.ndarray  # Features by bins.


class _BinningScratch(NamedTuple):
    counts: Buffer  # By rank.
    keys: Buffer
    breaks: Buffer


def bin_table(matrix: Any, max_bins: int, n_threads: int) -> Bins:
    """At most `max_bins` bins a feature, and one more for its missing values."""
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
        features, thresholds = bins.features[some], bins.thresholds[some]
        if n_rows <= _CELLS_A_BATCH or not _bin_by_sample(
            block[:, 0], features, thresholds, bins.codes[first]
        ):
            bins.codes[some] = _bin_block(block, features, thresholds)[0]

    thread_map(bin_some, range(0, n_features, step), n_threads)
    return bins


def _bin_block(
    block: np.ndarray, features: np.ndarray, thresholds: np.ndarray, *, sampled: bool = False
) -> tuple[np.ndarray, Ranks]:
    ranks = rank_table(block, MOST_SHORT_RANKS, 0, 1)
    n_ranks = int(ranks.columns["n_ranks"].max())
    scratch = _BinningScratch(
        *(np.empty(size, np.int64) for size in (n_ranks + 2, 3 * n_ranks + LANES, thresholds.shape[1]))
    )
    _bin_columns(ranks, scratch, sampled and n_ranks > 0, features, thresholds)
    return ranks.by_column[: block.size].reshape(block.shape[::-1]), ranks


def _bin_by_sample(
    column: np.ndarray, features: np.ndarray, thresholds: np.ndarray, codes: np.ndarray
) -> bool:
    """Bins a long column without sorting it all. False if it has so few values that a rare one could get a bin."""
    sample = column[np.sort(np.random.default_rng(0).integers(len(column), size=_SAMPLE_ROWS))]
    sample[np.isinf(sample)] = np.nan  # They will fall in the bins past the ends.
    sample[0] = np.nan  # Missing values get a bin, in case the sample has none by chance.
    with_ends = thresholds.shape[1] > _FEWEST_BINS_WITH_ENDS
    ranks = _bin_block(sample[:, None], features, thresholds, sampled=with_ends)[1]
    if ranks.columns["n_ranks"][0] <= max(4096, thresholds.shape[1]):
        return False
    features["n_commonest"], found = 0, np.empty(_SAMPLE_ROWS, np.int32)
    for start in range(0, len(column), _SAMPLE_ROWS):
        values = column[start : start + _SAMPLE_ROWS].astype(np.float64)
        _look_up(values, features, thresholds, found)
        codes[start : start + _SAMPLE_ROWS] = found[: len(values)]
    _drop_empty_ends(features[0], thresholds[0], codes)
    return True


def _drop_empty_ends(feature: np.void, thresholds: np.ndarray, codes: np.ndarray) -> None:
    """A split of missing from present values would otherwise send extreme values with the missing."""
    if feature["greatest"] <= thresholds[feature["n_bins"] - 2]:
        feature["n_bins"] -= 1
        thresholds[feature["n_bins"] - 1] = np.inf
    if feature["least"] > thresholds[1]:
        feature["n_bins"] -= 1
        feature["commonest"] -= feature["commonest"] > 0
        thresholds[1:-1] = thresholds[2:]
        codes -= codes > 0


@kernel
def _look_up(column: Buffer, features: Buffer, thresholds: Buffer, result: Buffer) -> None:
    """A binary search without branches, for many rows at a time so that their steps overlap."""
    feature = pointers(features)[0]
    ends = pointers(thresholds)
    values = pointers(column)
    codes = pointers(result)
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
def _bin_columns(
    table: Ranks, scratch: _BinningScratch, sampled: bool, features: Buffer, thresholds: Buffer
) -> None:
    """Overwrites the ranks with bins."""
    ranks, space, max_bins = pointers(table), pointers(scratch), thresholds.shape[1] - 1
    counts = space.counts
    for at in range(len(features)):
        column, feature = ranks.columns[at], pointers(features)[at]
        column_ranks = ranks.by_column + at * ranks.n_rows
        for rank in range(column.n_ranks + 1):
            counts[rank] = 0
        for row in range(ranks.n_rows):
            counts[column_ranks[row]] += 1
        own_thresholds = pointers(thresholds) + at * thresholds.shape[1]
        _merge_ranks(column, ranks.values, space, sampled, max_bins, feature, own_thresholds)
        feature.least, feature.greatest = column.least, ranks.values[column.first_value + column.n_ranks]
        for row in range(ranks.n_rows):
            column_ranks[row] = counts[column_ranks[row]]


@inner
def _list_keys(column: Buffer, values: Buffer, counts: Buffer, keys: Buffer) -> tuple[int, int]:
    """Lists the present values in order, as one sort key for each `1 << shift` rows. Gives the count and `shift`.

    That is about the rows that a rank usually has, so there are at most three keys a rank.
    """
    n_present = n_keys = shift = 0
    for rank in range(1, column.n_ranks + 1):
        n_present += counts[rank]
    while column.n_ranks << shift + 1 <= n_present:
        shift += 1
    for rank in range(1, column.n_ranks + 1):
        key, n_copies = splat(key_of(values[column.first_value + rank]), keys), _n_copies(counts[rank], shift)
        store(keys + n_keys, key)
        for start in range(LANES, n_copies, LANES):
            store(keys + (n_keys + start), key)
        n_keys += n_copies
    return n_keys, shift


@inner
def _n_copies(count: int, shift: int) -> int:
    return -(-count >> shift)


@inner
def _full_bin(counts: Buffer, n_ranks: int, max_bins: int) -> tuple[float, float]:
    """The rows of a full bin, and the rows in all if no value counts for more than a full bin."""
    full, shared = np.inf, 0.0
    for _ in range(6):
        in_rare, n_common, most = 0, 0, as_int(min(full, 2.0**62))
        for rank in range(1, n_ranks + 1):
            in_rare += counts[rank] * (counts[rank] <= most)
            n_common += counts[rank] > most
        shared = in_rare + n_common * full if n_common else float(in_rare)
        full = shared / max_bins
    return full, shared


@inner
def _merge_ranks(
    column: Buffer,
    values: Buffer,
    space: _BinningScratch,
    sampled: bool,
    max_bins: int,
    feature: Buffer,
    thresholds: Buffer,
) -> None:
    """Replaces each rank's count by its bin. Bins hold equal rows, but a very common value fills only one.

    Every break ends a bin. A sample gets an empty bin in each break and past each end, for values that it lacks.
    """
    counts, keys, breaks = space.counts, space.keys, space.breaks
    n_keys = shift = n_breaks = 0
    if sampled or column.n_ranks > max_bins:
        n_keys, shift = _list_keys(column, values, counts, keys)
        neighbours = max(FEWEST_NEIGHBOURS >> shift, FEWEST_NEIGHBOURS // 2)
        n_breaks = find_breaks(keys, n_keys, neighbours, max_bins // (16 if sampled else 8), breaks)
    breaks[n_breaks] = -1
    n_reserved = n_breaks + sampled * (n_breaks + 2)
    full, rows_left = _full_bin(counts, column.n_ranks, max_bins - n_reserved)
    feature.has_missing, feature.commonest = column.has_missing, 0
    number = column.has_missing
    size = 0
    largest = counts[MISSING_RANK]
    counts[MISSING_RANK] = 0
    thresholds[0] = np.inf
    end, n_passed = number + sampled + max_bins - n_reserved, 0
    if sampled:
        thresholds[number] = _beyond(keys, n_keys, 0, -1, np.inf)
        number += 1
    for rank in range(1, column.n_ranks + 1):
        count, counts[rank] = counts[rank], number
        if not count:
            continue
        size, n_passed, bins_left = size + count, n_passed + _n_copies(count, shift), end - number
        if size > largest:
            feature.commonest, largest = number, size
        if rank == column.n_ranks:
            if sampled:
                thresholds[number] = _beyond(keys, n_keys, n_passed - 1, 1, np.inf)
                number += 1
            thresholds[number] = np.inf
            number += 1
            break
        following, at_break = rank + 1 + (counts[rank + 1] == 0), n_passed == breaks[0]
        is_due = size * bins_left >= rows_left or column.n_ranks - rank < bins_left
        # A tiny bin just before a break could fall on the wrong side of a split at that break.
        is_due &= not 0 < breaks[0] - n_passed << shift < full / 2
        if at_break or (bins_left > 1 and (is_due or counts[following] >= full)):
            thresholds[number] = threshold_between(column, values, rank, following)
            if at_break and sampled:
                most = (value_of(keys[n_passed]) - value_of(keys[n_passed - 1])) / WIDER
                thresholds[number] = _beyond(keys, n_keys, n_passed - 1, 1, most)
                number += 1
                thresholds[number] = _beyond(keys, n_keys, n_passed, -1, most)
            breaks, end = breaks + as_int(at_break), end + at_break * (1 + sampled)
            rows_left -= min(size, full)
            number, size = number + 1, 0
    feature.n_bins, feature.n_commonest = number, largest


@inner
def _beyond(keys: Buffer, n_keys: int, edge: int, direction: int, most: float) -> float:
    """A threshold past the sorted key at `edge`, as far out as a value would have to lie to make a break."""
    value, inward = value_of(keys[edge]), min(max(edge - direction * FEWEST_NEIGHBOURS, 0), n_keys - 1)
    spread = abs(value - value_of(keys[inward]))
    threshold = value + direction * min(WIDER * spread, most)
    return threshold if direction > 0 else np.nextafter(threshold, -np.inf)
