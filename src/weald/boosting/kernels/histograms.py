"""Builds a leaf's histogram: adds its rows into slots, and turns those into cumulative sums within each column.

A slot holds one bin's sum of gradients, sum of hessians and count. `layout` says which slots a row adds to.
"""

import numpy as np

from weald.boosting.kernels.layout import BYTE_COLUMN_SLOTS, BYTES, NO_INDEX, SHORTS, WIDEST, Layout
from weald.boosting.kernels.simd_sums import (
    SLOT,
    add_to_slot,
    last_lane,
    load_pair,
    load_slot,
    load_slots,
    running_total,
    slot_of,
)
from weald.boosting.kernels.workspace import ThreadWorkspace
from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer, prefetch
from weald.runtime.simd import LANES, lane, load, splat, store

_ROWS_IN_CACHE = 20_000
_CHUNK = 4096
_LOOK_AHEAD = 48  # Rows to prefetch. The list is padded with valid row numbers for at least this far.


@inner
def add_rows(layout: Layout, pairs: Buffer, ids: Buffer, size: int, slots: Buffer) -> None:
    for at in range(0, SLOT * layout.n_slots, LANES):
        store(slots + at, splat(0, slots))
    # A chunk of rows stays in the cache while one panel after another reads it.
    chunk = max(1, _CHUNK if layout.n_rows > _ROWS_IN_CACHE else size)
    scattered = layout.n_rows > _ROWS_IN_CACHE and (layout.n_rows > 4 * size or layout.n_panels > 2)
    for start in range(0, size, chunk):
        some, count = ids + start, min(chunk, size - start)
        for number in range(layout.n_panels):
            panel = layout.panels[number]
            own = slots + SLOT * panel.first_slot
            if panel.kind == BYTES:
                _add_dense(
                    panel,
                    layout.byte_cells,
                    SLOT,
                    SLOT * BYTE_COLUMN_SLOTS,
                    pairs,
                    some,
                    count,
                    scattered,
                    own,
                )
            elif panel.kind == SHORTS:
                _add_dense(panel, layout.short_cells, 2, 0, pairs, some, count, scattered, own)
            else:
                cells = layout.short_cells + panel.first_cell
                starts = layout.row_starts + panel.first_start
                for i in range(count):
                    prefetch(cells + starts[some[i + 4]])
                    pair = load_pair(pairs + 2 * some[i])
                    for cell in range(starts[some[i]], starts[some[i] + 1]):
                        add_to_slot(own + 2 * cells[cell], pair)

    for number in range(layout.n_bundles):
        bundle = layout.bundles[number]
        own_slots, width = layout.bundle_slots + bundle.first_bundle_slot, bundle.width
        for combination in range(bundle.n_slots):
            sums = load_slot(slots + SLOT * (bundle.first_slot + combination))
            if lane(sums, 2):
                for at in range(combination * width, (combination + 1) * width):
                    add_to_slot(slots + SLOT * own_slots[at], sums)


@inner
def _add_dense(
    panel: Buffer, cells: Buffer, scale: int, column_step: int, pairs: Buffer, ids: Buffer, size: int,
    scattered: bool, slots: Buffer,
) -> None:  # fmt: skip
    cells, step, width = cells + panel.first_cell, panel.row_step, panel.width
    for i in range(size):
        if scattered:
            prefetch(cells + ids[i + _LOOK_AHEAD] * step)
            prefetch(pairs + 2 * ids[i + _LOOK_AHEAD])
        pair, row = load_pair(pairs + 2 * ids[i]), cells + ids[i] * step
        for cell in range(WIDEST):  # A fixed bound is unrolled, and the exit is a well predicted branch.
            add_to_slot(slots + (column_step * cell + scale * row[cell]), pair)
            if cell + 1 == width:
                break


@inner
def build_histogram(
    columns: Buffer,
    workspace: ThreadWorkspace,
    leaf: Buffer,
    histogram: Buffer,
    parent: Buffer,
    subtract: bool,
) -> None:
    """Makes the histogram of this thread's columns. If `subtract`, the parent's becomes the sibling's."""
    slots = workspace.all_slots + workspace.tree_group.thread * workspace.slots_step
    own = slots + SLOT * workspace.first_bin
    for thread in range(workspace.tree_group.size):
        if thread != workspace.tree_group.thread:
            theirs = workspace.all_slots + (thread * workspace.slots_step + SLOT * workspace.first_bin)
            for at in range(SLOT * workspace.n_bins):
                own[at] += theirs[at]

    # Every column adds up to the leaf's sums. With those taken from each column's first bin, one running sum
    # serves all the columns, however few bins each has.
    gradient, hessian, count = np.int32(leaf.gradient), np.int32(leaf.hessian), np.int32(leaf.count)
    sums = slot_of(gradient, hessian, count)
    for number in range(workspace.first_column, workspace.last_column):
        column = columns[number]
        if column.skipped != NO_INDEX:
            rest = sums
            for at in range(column.start, column.stop):
                rest -= load_slot(slots + SLOT * at)
            add_to_slot(slots + SLOT * column.skipped, rest)
        add_to_slot(slots + SLOT * column.start, 0 - sums)

    part_size = workspace.part_size
    gradients, hessians, counts = splat(gradient, own), splat(hessian, own), splat(count, own)
    for at in range(0, workspace.n_bins, LANES):
        more_gradients, more_hessians, more_counts = load_slots(own + SLOT * at)
        gradients = last_lane(gradients) + running_total(more_gradients)
        hessians = last_lane(hessians) + running_total(more_hessians)
        counts = last_lane(counts) + running_total(more_counts)
        store(histogram + at, gradients)
        store(histogram + (part_size + at), hessians)
        store(histogram + (2 * part_size + at), counts)
        if subtract:
            store(parent + at, load(parent + at) - gradients)
            store(parent + (part_size + at), load(parent + (part_size + at)) - hessians)
            store(parent + (2 * part_size + at), load(parent + (2 * part_size + at)) - counts)
