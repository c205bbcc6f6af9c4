"""Grows one tree, always splitting the leaf that gains most."""

from weald.boost.bench import DRAWN, Bench, Growth
from weald.boost.histograms import add_rows, collect
from weald.boost.layout import NONE, Layout
from weald.boost.search import best_step, draw_columns, find_cut
from weald.boost.team import meet
from weald.runtime.jit import inner
from weald.runtime.lanes import (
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
from weald.runtime.pointers import Buffer

HALTED = 0


@inner
def leaves_of(bench: Bench, growth: Growth, member: int) -> Buffer:
    return bench.all_leaves + member * (growth.max_leaves + 1)


@inner
def ids_of(bench: Bench, member: int, kind: int) -> Buffer:
    return bench.all_ids + (2 * member + kind) * bench.ids_step


@inner
def grow_tree(layout: Layout, growth: Growth, bench: Bench, pairs: Buffer, splits: Buffer) -> int:
    """Grows from the first leaf, and returns the number of leaves.

    Of two new leaves, only the smaller has its rows added up. The larger takes over its parent's number and
    histogram, from which the smaller's is subtracted.
    """
    crew, leaves = bench.crew, leaves_of(bench, growth, bench.crew.member)
    ids, slots = ids_of(bench, crew.member, DRAWN), bench.all_slots + crew.member * bench.slots_step
    n_leaves, added, sibling = 1, 0, NONE
    while n_leaves < growth.max_leaves:
        larger = leaves[max(sibling, 0)]
        bench.cuts[added].gain = bench.cuts[max(sibling, 0)].gain = 0.0
        while added != NONE and larger.count >= 2 * growth.min_leaf and larger.depth < growth.max_depth:
            leaf, subtract = leaves[added], NONE < sibling < bench.n_kept
            add_rows(layout, pairs, ids + leaf.starts[DRAWN], leaf.sizes[DRAWN], slots)
            if not meet(crew):
                return HALTED
            histogram = bench.histograms + min(added, bench.n_kept) * 3 * bench.plane
            remainder = bench.histograms + sibling * subtract * 3 * bench.plane
            collect(layout.columns, bench, leaf, histogram, remainder, subtract)
            for turn in range(1 + subtract):
                leaf, offer = leaves[sibling if turn else added], bench.all_offers[2 * crew.member + turn]
                offer.gain = 0.0
                if leaf.count >= 2 * growth.min_leaf:
                    if growth.columns_tried < layout.n_columns:
                        draw_columns(layout, bench, growth.columns_tried)
                    find_cut(layout, bench, growth, leaf, remainder if turn else histogram, offer)
            if not meet(crew):
                return HALTED
            for turn in range(1 + subtract):
                _take_best(bench.all_offers + turn, crew.size, bench.cuts + (sibling if turn else added))
            added, sibling = NONE if subtract else sibling, NONE

        sibling = 0
        for number in range(1, n_leaves):
            sibling = number if bench.cuts[number].gain > bench.cuts[sibling].gain else sibling
        if bench.cuts[sibling].gain <= 0:
            break
        _split(layout, growth, bench, sibling, n_leaves, splits)
        added = n_leaves
        n_leaves += 1
    return n_leaves


@inner
def _take_best(offers: Buffer, n_members: int, cut: Buffer) -> None:
    for member in range(n_members):
        offer, best = offers[2 * member], cut[0]
        if offer.gain > best.gain or (offer.gain == best.gain and offer.rank < best.rank):
            cut[0] = offer


@inner
def _split(layout: Layout, growth: Growth, bench: Bench, old: int, new: int, splits: Buffer) -> None:
    leaves, cut = leaves_of(bench, growth, bench.crew.member), bench.cuts[old]
    column = layout.columns[layout.column_of_bin[cut.bin]]
    numbers = (new, old) if 2 * cut.count < leaves[old].count else (old, new)
    if bench.crew.member == 0:
        split = splits[new - 1]
        split.cut, split.test = layout.cuts[cut.bin], 2 * column.feature + cut.gaps_right
        split.children[0], split.children[1] = ~numbers[0], ~numbers[1]
        if new > 1:
            splits[leaves[old].parent].children[leaves[old].side] = new - 1

    leaves[old].depth, leaves[old].parent = leaves[old].depth + 1, new - 1
    leaves[new] = leaves[old]
    left, right = leaves[numbers[0]], leaves[numbers[1]]
    left.side, left.gradient, left.hessian, left.count = 0, cut.gradient, cut.hessian, cut.count
    right.side, right.count = 1, right.count - cut.count
    right.gradient, right.hessian = right.gradient - cut.gradient, right.hessian - cut.hessian
    if column.direction:
        middle = best_step(left.gradient, left.hessian, growth.l2, left) / 2
        middle += best_step(right.gradient, right.hessian, growth.l2, right) / 2
        if column.direction > 0:
            left.highest = right.lowest = middle
        else:
            left.lowest = right.highest = middle

    also_right = 0 if column.has_gaps and cut.gaps_right else NONE
    for kind in range(2):
        ids = ids_of(bench, bench.crew.member, kind) + left.starts[kind]
        n_left = _partition(
            layout, column.feature, ids, left.sizes[kind], cut.bin - column.start, also_right, bench.spare_ids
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
