"""Leaf-wise growth of one tree: the leaf that gains most is always split next."""

from weald.boosting.kernels.histograms import add_rows, build_histogram
from weald.boosting.kernels.layout import NO_INDEX, Layout
from weald.boosting.kernels.splitting import best_step, draw_columns, find_split
from weald.boosting.kernels.thread_group import barrier
from weald.boosting.kernels.workspace import IN_BAG, ThreadWorkspace, TreeLimits
from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import (
    LANES,
    bits,
    convert,
    count_bits,
    gather,
    lane_numbers,
    load,
    store,
    store_where,
)
from weald.trees.storage import pack_test

HALTED = 0


@inner
def leaves_of(workspace: ThreadWorkspace, limits: TreeLimits, thread: int) -> Buffer:
    return workspace.all_leaves + thread * (limits.max_leaves + 1)


@inner
def ids_of(workspace: ThreadWorkspace, thread: int, kind: int) -> Buffer:
    return workspace.all_ids + (2 * thread + kind) * workspace.ids_step


@inner
def grow_tree(
    layout: Layout, limits: TreeLimits, workspace: ThreadWorkspace, pairs: Buffer, splits: Buffer
) -> int:
    """Grows from the first leaf, and returns the number of leaves.

    Of two new leaves, only the smaller has its rows added up. The larger takes over its parent's number and
    histogram, from which the smaller's is subtracted.
    """
    tree_group, leaves = workspace.tree_group, leaves_of(workspace, limits, workspace.tree_group.thread)
    ids = ids_of(workspace, tree_group.thread, IN_BAG)
    slots = workspace.all_slots + tree_group.thread * workspace.slots_step
    n_leaves, added, sibling = 1, 0, NO_INDEX
    while n_leaves < limits.max_leaves:
        larger = leaves[max(sibling, 0)]
        workspace.best_splits[added].gain = workspace.best_splits[max(sibling, 0)].gain = 0.0
        while added != NO_INDEX and larger.count >= 2 * limits.min_leaf and larger.depth < limits.max_depth:
            leaf, subtract = leaves[added], NO_INDEX < sibling < workspace.n_kept
            add_rows(layout, pairs, ids + leaf.starts[IN_BAG], leaf.sizes[IN_BAG], slots)
            if not barrier(tree_group):
                return HALTED
            histogram = workspace.histograms + min(added, workspace.n_kept) * 3 * workspace.part_size
            remainder = workspace.histograms + sibling * subtract * 3 * workspace.part_size
            build_histogram(layout.columns, workspace, leaf, histogram, remainder, subtract)
            for turn in range(1 + subtract):
                leaf = leaves[sibling if turn else added]
                candidate = workspace.all_candidates[2 * tree_group.thread + turn]
                candidate.gain = 0.0
                if leaf.count >= 2 * limits.min_leaf:
                    if limits.columns_tried < layout.n_columns:
                        draw_columns(layout, workspace, limits.columns_tried)
                    find_split(layout, workspace, limits, leaf, remainder if turn else histogram, candidate)
            if not barrier(tree_group):
                return HALTED
            for turn in range(1 + subtract):
                _take_best(
                    workspace.all_candidates + turn,
                    tree_group.size,
                    workspace.best_splits + (sibling if turn else added),
                )
            added, sibling = NO_INDEX if subtract else sibling, NO_INDEX

        sibling = 0
        for number in range(1, n_leaves):
            sibling = (
                number
                if workspace.best_splits[number].gain > workspace.best_splits[sibling].gain
                else sibling
            )
        if workspace.best_splits[sibling].gain <= 0:
            break
        _split(layout, limits, workspace, sibling, n_leaves, splits)
        added = n_leaves
        n_leaves += 1
    return n_leaves


@inner
def _take_best(candidates: Buffer, n_threads: int, found: Buffer) -> None:
    for thread in range(n_threads):
        candidate, best = candidates[2 * thread], found[0]
        if candidate.gain > best.gain or (candidate.gain == best.gain and candidate.order < best.order):
            found[0] = candidate


@inner
def _split(
    layout: Layout, limits: TreeLimits, workspace: ThreadWorkspace, old: int, new: int, splits: Buffer
) -> None:
    leaves, found = leaves_of(workspace, limits, workspace.tree_group.thread), workspace.best_splits[old]
    column = layout.columns[layout.column_of_bin[found.bin]]
    numbers = (new, old) if 2 * found.count < leaves[old].count else (old, new)
    if workspace.tree_group.thread == 0:
        split = splits[new - 1]
        split.threshold = layout.thresholds[found.bin]
        split.test = pack_test(column.feature, found.missing_right)
        split.children[0], split.children[1] = ~numbers[0], ~numbers[1]
        if new > 1:
            splits[leaves[old].parent].children[leaves[old].side] = new - 1

    leaves[old].depth, leaves[old].parent = leaves[old].depth + 1, new - 1
    leaves[new] = leaves[old]
    left, right = leaves[numbers[0]], leaves[numbers[1]]
    left.side, left.gradient, left.hessian, left.count = 0, found.gradient, found.hessian, found.count
    right.side, right.count = 1, right.count - found.count
    right.gradient, right.hessian = right.gradient - found.gradient, right.hessian - found.hessian
    if column.direction:
        middle = best_step(left.gradient, left.hessian, limits.l2, left) / 2
        middle += best_step(right.gradient, right.hessian, limits.l2, right) / 2
        if column.direction > 0:
            left.highest = right.lowest = middle
        else:
            left.lowest = right.highest = middle

    also_right = 0 if column.has_missing and found.missing_right else NO_INDEX
    for kind in range(2):
        ids = ids_of(workspace, workspace.tree_group.thread, kind) + left.starts[kind]
        n_left = _partition(
            layout,
            column.feature,
            ids,
            left.sizes[kind],
            found.bin - column.start,
            also_right,
            workspace.spare_ids,
        )
        left.sizes[kind] = n_left
        right.starts[kind] += n_left
        right.sizes[kind] -= n_left


@inner
def _partition(
    layout: Layout, feature: int, ids: Buffer, size: int, last_left: int, also_right: int, spare: Buffer
) -> int:
    """Keeps each side's rows in order, and returns how many go left."""
    beyond, first, n_left, n_right = load(ids + size), feature * layout.n_rows, 0, 0
    for start in range(0, size, LANES):
        rows, inside = load(ids + start), lane_numbers() < size - start
        if layout.codes_are_bytes:
            bins = convert(gather(layout.byte_codes + first, ids + start, 1), layout.short_codes)
        else:
            bins = gather(layout.short_codes + first, ids + start, 1)
        goes_right = (bins > last_left) | (bins == also_right)
        store_where(ids + n_left, rows, inside & ~goes_right)
        store_where(spare + n_right, rows, inside & goes_right)
        n_left += count_bits(bits(inside & ~goes_right))
        n_right += count_bits(bits(inside & goes_right))
    for start in range(0, n_right, LANES):
        store(ids + (n_left + start), load(spare + start))
    store(ids + size, beyond)
    return n_left
