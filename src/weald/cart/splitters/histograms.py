"""Scores every threshold of one column exactly, from histograms of a node's rows."""

from typing import NamedTuple

import numpy as np

from weald.cart.criteria import channel_term, side_score, valid_splits
from weald.cart.inputs import NO_SPLIT, Limits, Node, NodeSplit, padded
from weald.cart.splitters.interface import allowed_gain
from weald.dataset.ranks.columns import MISSING_RANK
from weald.runtime.jit import as_int, inner
from weald.runtime.pointers import Buffer, is_ones
from weald.runtime.rng import random_below
from weald.runtime.simd import (
    LANES,
    Lanes,
    bits,
    convert,
    count_bits,
    lane_numbers,
    largest,
    load,
    lowest_bit,
    minimum,
    splat,
    store,
    where,
)

# Consecutive additions to one bin wait for each other, so a small histogram is kept in several copies.
_COPIES_SHIFT = 2
_ROWS_A_BIN_FOR_COPIES = 16


class Channels(NamedTuple):
    """A node's classes or outputs. Channel `c` has the entries from `starts[c]` to `ends[c]`."""

    starts: Buffer
    ends: Buffer
    offsets: Buffer  # Where its amounts lie among the entries' amounts.
    totals: Buffer


class Totals(NamedTuple):
    n_channels: int
    weight: float
    amount: float


class Entries(NamedTuple):
    """Rows of a node, with their ranks in one column.

    If there are fewer entries than rows, then `ranks[size]` is the rank of all the others.
    """

    size: int
    ranks: Buffer
    weights: Buffer
    amounts: Buffer
    channels: Channels


class Histograms(NamedTuple):
    """Scratch memory. From `n_left` on, each array holds for every bin a sum for the threshold after that bin."""

    bins: Buffer
    occupied: Buffer
    occupied_before: Buffer
    counts: Buffer
    sums: Buffer
    n_left: Buffer
    weight_left: Buffer
    amount_left: Buffer
    channel_left: Buffer
    left_terms: Buffer
    right_terms: Buffer


def new_channels(count: int) -> Channels:
    return Channels(*(padded(count, dtype) for dtype in (np.int64, np.int64, np.int64, np.float64)))


def new_histograms(most_rows: int, most_ranks: int) -> Histograms:
    n_bins, n_words = min(2 * most_rows, most_ranks + 2) << _COPIES_SHIFT, most_ranks // 64 + 2
    return Histograms(
        padded(most_rows, np.int32),
        padded(n_words, np.int64),
        padded(n_words, np.int64),
        padded(n_bins, np.int32),
        padded(n_bins, np.float64),
        padded(n_bins, np.int32),
        *(padded(n_bins, np.float64) for _ in range(5)),
    )


@inner
def best_threshold(
    entries: Entries, feature: int, totals: Totals, limits: Limits, node: Node, at_random: bool, to_beat: float,
    scratch: Histograms,
) -> tuple[NodeSplit, bool]:  # fmt: skip
    """The column's best split if it gains more than `to_beat`, and whether the column varies at all."""
    ranks, count, best = entries.ranks, entries.size + (entries.size < node.size), NO_SPLIT
    low, high = _span(ranks, count)
    if low == high:
        return best, False
    has_missing = low == MISSING_RANK
    for missing_right in range(1 + has_missing):
        if missing_right:
            for i in range(count):
                ranks[i] = high + 1 if ranks[i] == MISSING_RANK else ranks[i]
            low, high = _span(ranks, count)
        threshold = low + random_below(node.stream, high - low)
        if at_random:
            n_bins = 2
            for i in range(count):
                scratch.bins[i] = ranks[i] > threshold
        else:
            n_bins = _assign_bins(ranks, count, low, high, scratch)
        gain, last_left = _score_bins(
            entries, n_bins, totals, limits, limits.directions[feature], node, scratch
        )
        if gain > max(to_beat, best.gain):
            if not at_random:
                highest_left = np.int32(low)
                for i in range(count):
                    highest_left = max(
                        highest_left, ranks[i] if scratch.bins[i] <= last_left else np.int32(MISSING_RANK)
                    )
                threshold = as_int(highest_left)
            best = NodeSplit(gain, feature, threshold, missing_right == 1)
    return best, True


@inner
def _span(ranks: Buffer, count: int) -> tuple[int, int]:
    low = high = ranks[0]
    for i in range(count):
        low, high = min(low, ranks[i]), max(high, ranks[i])
    return as_int(low), as_int(high)


@inner
def _assign_bins(ranks: Buffer, count: int, low: int, high: int, scratch: Histograms) -> int:
    """Gives each rank a bin, in order and with few bins empty. It takes the cheapest of three ways; none sorts."""
    bins, n_words = scratch.bins, (high - low >> 6) + 1
    if high - low < 2 * count:
        for i in range(count):
            bins[i] = ranks[i] - low
        return high - low + 1

    if count * (count - 48) < 24 * n_words:
        for start in range(0, count, LANES):
            some, n_below = load(ranks + start), splat(0, bins)
            for i in range(count):
                n_below = where(some > ranks[i], n_below + 1, n_below)
            store(bins + start, n_below)
        return count

    for word in range(n_words):
        scratch.occupied[word] = 0
    for i in range(count):
        scratch.occupied[ranks[i] - low >> 6] |= 1 << (ranks[i] - low & 63)
    n_bins = 0
    for word in range(n_words):
        scratch.occupied_before[word] = n_bins
        n_bins += count_bits(scratch.occupied[word])
    for i in range(count):
        word, bit = ranks[i] - low >> 6, ranks[i] - low & 63
        bins[i] = scratch.occupied_before[word] + count_bits(scratch.occupied[word] & ~(-1 << bit))
    return n_bins


@inner
def _running_sums(cells: Buffer, n_bins: int, shift: int, rest_bin: int, total: float, out: Buffer) -> None:
    """Sums a histogram from the left and clears it. The part of `total` that no entry has goes to `rest_bin`."""
    running = cells[0] - cells[0]
    for cell in range(n_bins << shift):
        running += cells[cell]
        out[cell >> shift], cells[cell] = running, 0
    for bin_ in range(rest_bin, n_bins):
        out[bin_] += total - running


@inner
def _score_bins(
    entries: Entries,
    n_bins: int,
    totals: Totals,
    limits: Limits,
    direction: int,
    node: Node,
    scratch: Histograms,
) -> tuple[float, int]:
    """The best gain of a threshold between bins, and the last bin on its left."""
    bins, channels, formula = scratch.bins, entries.channels, limits.formula
    rest_bin = as_int(bins[entries.size]) if entries.size < node.size else n_bins
    shift = _COPIES_SHIFT if entries.size > _ROWS_A_BIN_FOR_COPIES * n_bins else 0
    copy = (1 << shift) - 1

    for i in range(entries.size):
        scratch.counts[(bins[i] << shift) + (i & copy)] += 1
    _running_sums(scratch.counts, n_bins, shift, rest_bin, node.size, scratch.n_left)
    if not is_ones(entries.weights):
        for i in range(entries.size):
            scratch.sums[(bins[i] << shift) + (i & copy)] += entries.weights[i]
        _running_sums(scratch.sums, n_bins, shift, rest_bin, totals.weight, scratch.weight_left)

    node_terms, total = splat(0, scratch.sums), 0.0
    for channel in range(totals.n_channels):
        amounts, total = entries.amounts + channels.offsets[channel], channels.totals[channel]
        for i in range(channels.starts[channel], channels.ends[channel]):
            scratch.sums[(bins[i] << shift) + (i & copy)] += amounts[i]
        _running_sums(scratch.sums, n_bins, shift, rest_bin, total, scratch.channel_left)
        node_terms += channel_term(formula, splat(total, node_terms), True)
        for start in range(0, n_bins - 1, LANES):
            left = load(scratch.channel_left + start)
            _add(scratch.amount_left + start, left, channel > 0)
            _add(scratch.left_terms + start, channel_term(formula, left, True), channel > 0)
            _add(scratch.right_terms + start, channel_term(formula, total - left, True), channel > 0)

    whole = splat(totals.weight, node_terms)
    node_score = side_score(formula, node_terms, splat(totals.amount, whole), whole, True)
    best_gain, best_bin = 0.0, 0
    for start in range(0, n_bins - 1, LANES):
        n_left, amount = load(scratch.n_left + start), load(scratch.amount_left + start)
        left = convert(n_left, whole) if is_ones(entries.weights) else load(scratch.weight_left + start)
        right = whole - left
        gain = (
            side_score(formula, load(scratch.left_terms + start), amount, left, True)
            + side_score(formula, load(scratch.right_terms + start), totals.amount - amount, right, True)
            - node_score
        )
        allowed = (lane_numbers() < n_bins - 1 - start) & (
            minimum(n_left, node.size - n_left) >= limits.min_leaf
        )
        allowed &= (minimum(left, right) >= node.min_leaf_weight) & (right > 0)
        allowed = valid_splits(formula, allowed, amount, totals.amount)
        if direction:
            allowed &= (total * left - load(scratch.channel_left + start) * whole) * direction >= 0
        gain = allowed_gain(gain, allowed, is_ones(entries.weights))
        if bits(gain > best_gain):
            best_gain = largest(gain)
            best_bin = start + lowest_bit(bits(gain == best_gain))
    return best_gain, best_bin


@inner
def _add(sums: Buffer, terms: Lanes, keep: bool) -> None:
    store(sums, terms + load(sums) if keep else terms)
