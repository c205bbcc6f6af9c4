"""The binned table as kernels read it: which slots of a histogram each row adds to.

A slot holds the sums of one bin. A histogram has one for every bin of every column, end to end, and then one for
each combination of each bundle. Rows are read in panels: groups of a few columns whose slots fit the cache.
A panel stores its cells by row, as bytes, as 16-bit integers ("shorts"), or as sparse lists.
"""

from typing import NamedTuple

import numpy as np

from weald.boosting.kernels.binning import MOST_BINS, Bins
from weald.boosting.kernels.bundles import Bundle, bundle_columns
from weald.runtime.pointers import Buffer

NO_INDEX = -1
WIDEST = 10  # Of dense panels.
_ROWS_TRANSPOSED = 16_384
_SHORT_SLOTS = 2**15
_FEWEST_BYTE_CELLS = 1_000_000  # Bytes halve the memory, but another kind of panel is another pass over rows.
_SPARSE_SHARE = 0.7  # Of the rows, in one bin.
_FEWEST_SPARSE = 48  # Rows of varying length cost a mispredicted branch each.

BINNED_COLUMN = np.dtype(
    [
        ("feature", np.int64),
        ("start", np.int64),
        ("stop", np.int64),
        ("has_missing", np.int64),
        ("skipped", np.int64),  # In a sparse column, the commonest bin's slot, which no row lists.
        ("direction", np.int64),
    ]
)
PANEL = np.dtype(
    [
        ("kind", np.int64),
        ("first_cell", np.int64),
        ("row_step", np.int64),
        ("width", np.int64),
        ("first_slot", np.int64),
        ("first_start", np.int64),  # In `row_starts`, which finds each row's cells in a sparse panel.
    ]
)
# A short cell is twice a slot's place in its panel, since processors scale an index by 8 bytes at most.
# A byte cell is a bin of a column that is padded to a fixed size, odd so that columns differ in cache sets.
BYTES, SHORTS, SPARSE = range(3)
BYTE_COLUMN_SLOTS = 257
BUNDLE = np.dtype([(name, np.int64) for name in ("first_slot", "n_slots", "first_bundle_slot", "width")])


class Layout(NamedTuple):
    n_rows: int
    n_columns: int
    n_bins: int
    n_slots: int
    n_panels: int
    n_bundles: int
    columns: Buffer
    column_of_bin: Buffer
    thresholds: Buffer
    codes_are_bytes: bool
    byte_codes: Buffer  # Features by rows, for partitions. The two are one array, under either type.
    short_codes: Buffer
    panels: Buffer
    byte_cells: Buffer
    short_cells: Buffer
    row_starts: Buffer
    bundles: Buffer
    bundle_slots: Buffer  # For each combination, the slots of its bins.

    @property
    def n_cells(self) -> int:
        return len(self.byte_cells) + len(self.short_cells)


def lay_out(bins: Bins, directions: np.ndarray, min_leaf: int) -> Layout:
    """Leaves out the features that no split could use."""
    n_rows, described = bins.codes.shape[1], bins.features
    usable = n_rows - described["n_commonest"] >= min_leaf
    is_sparse = usable & (described["n_commonest"] >= _SPARSE_SHARE * n_rows)
    is_sparse &= is_sparse.sum() >= _FEWEST_SPARSE
    sparse = np.flatnonzero(is_sparse)
    bundles = bundle_columns(bins.codes, described["n_bins"], np.flatnonzero(usable & ~is_sparse))
    single = [bundle for bundle in bundles if bundle.examples is None]
    joint = [bundle for bundle in bundles if bundle.examples is not None]

    narrow = [bundle for bundle in single if 128 < bundle.n_codes <= 256]
    narrow = narrow if len(narrow) * n_rows >= _FEWEST_BYTE_CELLS else []
    wide = [bundle for bundle in single if not (narrow and 128 < bundle.n_codes <= 256)]

    # In this order the slots of each kind of panel are contiguous, with the combinations' coming last.
    order = np.array(
        [*sparse, *(one for bundle in joint + narrow + wide for one in bundle.features)], np.int64
    )
    sizes, columns = described["n_bins"][order], np.empty(len(order), BINNED_COLUMN)
    first_narrow = len(order) - len(single)
    sizes[first_narrow:][: len(narrow)] = BYTE_COLUMN_SLOTS
    columns["feature"], columns["start"], columns["stop"] = order, sizes.cumsum() - sizes, sizes.cumsum()
    columns["has_missing"], columns["direction"] = described["has_missing"][order], directions[order]
    columns["skipped"] = np.where(
        is_sparse[order], columns["start"] + described["commonest"][order], NO_INDEX
    )
    n_bins = int(sizes.sum())
    starts = np.zeros(len(described), np.int64)
    starts[order] = columns["start"]
    firsts = n_bins + np.cumsum([0, *(bundle.n_codes for bundle in joint)])
    column_of_bin = np.arange(len(order)).repeat(sizes)
    places = np.minimum(
        np.arange(n_bins) - columns["start"][column_of_bin], described["n_bins"][order][column_of_bin] - 1
    )
    codes = bins.codes.reshape(-1)
    return Layout(
        n_rows=n_rows,
        n_columns=len(order),
        n_bins=n_bins,
        n_slots=int(firsts[-1]),
        columns=columns,
        column_of_bin=column_of_bin,
        thresholds=bins.thresholds[order[column_of_bin], places],
        codes_are_bytes=codes.itemsize == 1,
        byte_codes=codes.view(np.uint8),
        short_codes=codes[: len(codes) // 2 * 2].view(np.int16) if codes.itemsize == 1 else codes,
        **_panels(bins.codes, columns[: len(sparse)], narrow, wide + joint, int(sizes[:first_narrow].sum())),
        **_bundle_fields(bins.codes, starts, joint, firsts),
    )


def _sparse_runs(sizes: np.ndarray) -> list[slice]:
    """Ranges of columns whose slots can be numbered in 16 bits."""
    bounds = np.unique(sizes.cumsum() // (_SHORT_SLOTS - MOST_BINS - 1), return_index=True)[1].tolist()
    return list(map(slice, bounds, [*bounds[1:], len(sizes)]))


def _panels(
    codes: np.ndarray, sparse: np.ndarray, narrow: list[Bundle], wide: list[Bundle], slot: int
) -> dict[str, Buffer]:
    """`slot` is the first one of the `narrow` columns, which the `wide` follow."""
    n_rows = codes.shape[1]
    listed: list[np.ndarray] = []
    panels, row_starts, n_listed = [], [np.zeros(0, np.int64)], 0
    for run in _sparse_runs(sparse["stop"] - sparse["start"]):
        columns, first = sparse[run], sparse["start"][run.start]
        places = (codes[columns["feature"]] + (columns["start"] - first).astype(np.int16)[:, None]).T
        kept = places != (columns["skipped"] - first).astype(np.int16)
        panels.append((SPARSE, n_listed, 0, 0, first, len(listed) * (n_rows + 1)))
        listed.append(2 * places[kept].view(np.uint16))
        row_starts.append(np.concatenate([[0], kept.sum(axis=1).cumsum()]))
        n_listed += len(listed[-1])

    byte_cells = np.empty((n_rows, len(narrow)), np.uint8)
    _transpose(narrow, byte_cells)
    for part in _parts(len(narrow), WIDEST):
        panels.append((BYTES, part[0], len(narrow), len(part), slot, 0))
        slot += BYTE_COLUMN_SLOTS * len(part)

    short_cells, offsets = np.empty(n_listed + n_rows * len(wide), np.uint16), []
    if listed:
        np.concatenate(listed, out=short_cells[:n_listed])
    sizes = np.array([bundle.n_codes for bundle in wide], np.int64)
    for part in _parts(len(wide), min(WIDEST, _SHORT_SLOTS // sizes.max(initial=1))):
        panels.append((SHORTS, n_listed + part[0], len(wide), len(part), slot, 0))
        offsets += (sizes[part].cumsum() - sizes[part]).tolist()
        slot += sizes[part].sum()
    by_row = short_cells[n_listed:].reshape(n_rows, len(wide))
    _transpose(wide, by_row)
    by_row += np.array(offsets, np.uint16)
    by_row *= 2
    return {
        "n_panels": len(panels),
        "panels": np.array(panels, PANEL),
        "byte_cells": byte_cells.ravel(),
        "short_cells": short_cells,
        "row_starts": np.concatenate(row_starts),
    }


def _parts(count: int, longest: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // longest)) if count else []


def _transpose(bundles: list[Bundle], by_row: np.ndarray) -> None:
    for start in range(0, len(by_row), _ROWS_TRANSPOSED):
        rows = slice(start, start + _ROWS_TRANSPOSED)
        for at, bundle in enumerate(bundles):
            by_row[rows, at] = bundle.codes[rows]


def _bundle_fields(
    codes: np.ndarray, starts: np.ndarray, joint: list[Bundle], firsts: np.ndarray
) -> dict[str, Buffer]:
    bundles, bundle_slots, n_bundle_slots = [], [np.zeros(0, np.int64)], 0
    for bundle, first in zip(joint, firsts, strict=False):
        bundles.append((first, bundle.n_codes, n_bundle_slots, len(bundle.features)))
        bundle_slots.append(
            (codes[np.c_[bundle.features], bundle.examples].T + starts[bundle.features]).ravel()
        )
        n_bundle_slots += len(bundle_slots[-1])
    return {
        "n_bundles": len(bundles),
        "bundles": np.array(bundles, BUNDLE),
        "bundle_slots": np.concatenate(bundle_slots).astype(np.uint32),
    }
