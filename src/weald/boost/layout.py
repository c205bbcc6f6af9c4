"""The binned table as kernels read it: which slots of a histogram each row adds to.

A histogram has a slot for every bin of every column, end to end, and then one for each combination of each
bundle. Rows are stored in panels, each of which touches few enough slots to keep them in the cache.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from weald.boost.bins import Bins
from weald.boost.bundles import Bundle, bundle_columns
from weald.runtime.pointers import Buffer

NONE = -1
WIDEST = 10  # Of dense panels.
_DENSE_SLOTS = 10_000
_SPARSE_SLOTS = 16_000
_SPARSE_SHARE = 0.7  # Of the rows, in one bin.
_FEWEST_SPARSE = 48  # Rows of varying length cost a mispredicted branch each.

COLUMN = np.dtype(
    [
        ("feature", np.int64),
        ("start", np.int64),
        ("stop", np.int64),
        ("has_gaps", np.int64),
        ("skipped", np.int64),  # In a sparse column, the commonest bin's slot, which no row lists.
        ("direction", np.int64),
    ]
)
PANEL = np.dtype(
    [
        ("first_slot", np.int64),
        ("first_cell", np.int64),
        ("width", np.int64),  # Zero if sparse: then `row_starts` says where each row's cells are.
        ("first_start", np.int64),
    ]
)
BUNDLE = np.dtype([(name, np.int64) for name in ("first_slot", "n_slots", "first_member", "width")])


class Layout(NamedTuple):
    n_rows: int
    n_columns: int
    n_bins: int
    n_slots: int
    n_panels: int
    n_bundles: int
    columns: Buffer
    column_of_bin: Buffer
    cuts: Buffer
    codes: Buffer  # Features by rows, for partitions.
    panels: Buffer
    cells: Buffer  # Twice a slot's place in its panel: processors scale an index by 8 bytes at most.
    row_starts: Buffer
    bundles: Buffer
    members: Buffer  # For each combination, the slots of its bins.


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

    # In this order, the slots that dense rows add to are contiguous.
    order = np.array([*sparse, *(one for bundle in joint + single for one in bundle.features)], np.int64)
    sizes, columns = described["n_bins"][order], np.empty(len(order), COLUMN)
    columns["feature"], columns["start"], columns["stop"] = order, sizes.cumsum() - sizes, sizes.cumsum()
    columns["has_gaps"], columns["direction"] = described["has_gaps"][order], directions[order]
    columns["skipped"] = np.where(is_sparse[order], columns["start"] + described["commonest"][order], NONE)
    n_bins = int(sizes.sum())
    first_dense = n_bins - sum(bundle.n_codes for bundle in single)
    return Layout(
        n_rows=n_rows,
        n_columns=len(order),
        n_bins=n_bins,
        n_slots=n_bins + sum(bundle.n_codes for bundle in joint),
        columns=columns,
        column_of_bin=np.arange(len(order)).repeat(sizes),
        cuts=bins.cuts[order][np.arange(bins.cuts.shape[1]) < sizes[:, None]],
        codes=bins.codes,
        **_panels(bins.codes, columns[: len(sparse)], single + joint, first_dense),
        **_members(bins.codes, columns, joint, n_bins),
    )


def _runs(sizes: list[int], most: int, longest: int) -> Iterator[slice]:
    """Stretches of up to `longest` sizes that add up to `most`, or of one size that is larger."""
    start = amount = 0
    for at, size in enumerate(sizes):
        if at > start and (amount + size > most or at - start == longest):
            yield slice(start, at)
            start, amount = at, 0
        amount += size
    if sizes:
        yield slice(start, len(sizes))


def _panels(codes: np.ndarray, sparse: np.ndarray, dense: list[Bundle], slot: int) -> dict[str, Buffer]:
    n_rows = codes.shape[1]
    panels, listed, row_starts, n_cells = [], [], [np.zeros(0, np.int64)], 0
    for run in _runs((sparse["stop"] - sparse["start"]).tolist(), _SPARSE_SLOTS, len(sparse)):
        columns, first = sparse[run], sparse["start"][run.start]
        places = (codes[columns["feature"]] + (columns["start"] - first).astype(np.int16)[:, None]).T
        kept = places != (columns["skipped"] - first).astype(np.int16)
        panels.append((first, n_cells, 0, len(listed) * (n_rows + 1)))
        listed.append(2 * places[kept].astype(np.uint16))
        row_starts.append(np.concatenate([[0], kept.sum(axis=1).cumsum()]))
        n_cells += len(listed[-1])

    cells = np.empty(n_cells + n_rows * len(dense), np.uint16)
    if listed:
        np.concatenate(listed, out=cells[:n_cells])
    for run in _runs([bundle.n_codes for bundle in dense], _DENSE_SLOTS, WIDEST):
        width, first = run.stop - run.start, slot
        panels.append((first, n_cells, width, 0))
        for at, bundle in enumerate(dense[run]):
            cells[n_cells + at :: width][:n_rows] = 2 * (bundle.codes.view(np.uint16) + (slot - first))
            slot += bundle.n_codes
        n_cells += width * n_rows
    return {
        "n_panels": len(panels),
        "panels": np.array(panels, PANEL),
        "cells": cells,
        "row_starts": np.concatenate(row_starts),
    }


def _members(codes: np.ndarray, columns: np.ndarray, joint: list[Bundle], slot: int) -> dict[str, Buffer]:
    starts = np.zeros(len(codes), np.int64)
    starts[columns["feature"]] = columns["start"]
    bundles, members, n_members = [], [np.zeros(0, np.int64)], 0
    for bundle in joint:
        bundles.append((slot, bundle.n_codes, n_members, len(bundle.features)))
        members.append((codes[np.ix_(bundle.features, bundle.examples)].T + starts[bundle.features]).ravel())  # type: ignore[arg-type]
        slot, n_members = slot + bundle.n_codes, n_members + len(members[-1])
    return {
        "n_bundles": len(bundles),
        "bundles": np.array(bundles, BUNDLE),
        "members": np.concatenate(members).astype(np.uint32),
    }
