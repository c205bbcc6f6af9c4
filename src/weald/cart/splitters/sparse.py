"""The exact split search for sparse tables. It reads only the nonzero cells.

A large node picks its own rows out of each column that it tries. A small node reads its rows' cells once into a
linked list (a chain) for each column, which also shows it the few columns that are worth trying.
"""

from typing import NamedTuple

import numpy as np

from weald.cart.criteria import is_quadratic
from weald.cart.inputs import (
    NO_SPLIT,
    Classes,
    Limits,
    Means,
    Node,
    NodeSplit,
    padded,
    room_for_weights,
    total_weight,
)
from weald.cart.splitters.exact import Measures, new_measures
from weald.cart.splitters.histograms import Entries, Histograms, Totals, best_threshold, new_histograms
from weald.cart.splitters.interface import RankColumn, find_split, read_column
from weald.cart.targets import find_runs
from weald.dataset.ranks.columns import MISSING_RANK
from weald.dataset.ranks.sparse import SparseRanks
from weald.runtime.jit import as_int, generic, implements, inner
from weald.runtime.pointers import Buffer
from weald.runtime.rng import random_below
from weald.runtime.simd import LANES, convert, gather, lane_numbers, load, splat, total, where

_MOST_CHAINED = 1 << 17
_END, _UNUSABLE = -1, -2

_STATE = np.dtype([("last_node_id", np.int64), ("n_written", np.int64)])
_LINK = np.dtype([("next", np.int32), ("row", np.uint32), ("rank", np.int32)])


class SparseSearch(NamedTuple):
    ranks: SparseRanks
    centres_thresholds: bool
    layer_rows: int
    largest_chained: int
    state: Buffer
    node_ids: Buffer  # By row: an id that only the rows of its node have.
    weights: Buffer  # By row.
    split_column_rows: Buffer  # Where `ranks.split_column` is not zero.
    heads: Buffer  # By feature: the first link of its chain.
    links: Buffer
    chained: Buffer  # The features that have chains,
    candidates: Buffer  # and all those that may be used.
    drawn: Buffer
    entry_rows: Buffer
    entry_ranks: Buffer
    run_keys: Buffer
    measures: Measures
    histograms: Histograms


def sparse_search(
    ranks: SparseRanks, targets: Means | Classes, limits: Limits, *, at_random: bool, weighted: bool
) -> SparseSearch:
    longest, n_features = int(np.diff(ranks.column_starts).max()), len(ranks.columns)
    heads = np.full(n_features, _UNUSABLE, np.int32)
    heads[ranks.features] = _END
    return SparseSearch(
        ranks=ranks._replace(split_column=padded(ranks.n_rows, ranks.column_ranks.dtype)),
        centres_thresholds=not at_random,
        layer_rows=0,  # The search lays out the column that the partition reads, for one node at a time.
        # Reading this many rows costs about what reading `max_features` columns does.
        largest_chained=2 * limits.max_features * ranks.n_rows // max(1, ranks.n_places),
        state=np.zeros(1, _STATE),
        node_ids=np.zeros(ranks.n_rows, np.uint32),
        weights=room_for_weights(ranks.n_rows, np.float32, weighted=weighted),
        split_column_rows=padded(longest, np.uint32),
        heads=heads,
        links=np.empty(min(_MOST_CHAINED, len(ranks.row_ranks)) + 1, _LINK),
        chained=padded(n_features, np.int32),
        candidates=ranks.features.astype(np.int32),
        drawn=padded(n_features, np.int32),
        entry_rows=padded(longest, np.uint32),
        entry_ranks=padded(longest, np.int32),
        run_keys=padded(getattr(targets, "n_classes", 0), np.float32),
        measures=new_measures(longest, targets, weighted=weighted),
        histograms=new_histograms(longest, int(ranks.columns["n_ranks"].max())),
    )


@implements(read_column, SparseRanks)
def _read_sparse(ranks: SparseRanks, feature: int, node: Node) -> RankColumn:
    return RankColumn(ranks.split_column, 1, _rank_of_zero(ranks, feature))


@inner
def _rank_of_zero(ranks: SparseRanks, feature: int) -> int:
    return ranks.column_ranks[ranks.column_starts[feature + 1] - 1]


@implements(find_split, SparseSearch)
def _find_split(search: SparseSearch, targets: Means | Classes, limits: Limits, node: Node) -> NodeSplit:
    if node.is_root:
        search.state[0].last_node_id += 1
        for i in range(node.size):
            row = node.rows.ids[i]
            search.node_ids[row], search.weights[row] = search.state[0].last_node_id, node.rows.weights[i]
    measures = search.measures
    totals, origin = total_node(targets, search, node, is_quadratic(limits.formula))
    n_chained = _chain(search, node)
    chained = n_chained >= 0
    candidates, count = (search.chained, n_chained) if chained else (search.candidates, search.ranks.n_places)

    best, wanted, n_drawn = NO_SPLIT, limits.max_features, 0
    while n_drawn < count and (wanted > 0 or best.feature < 0):
        search.drawn[n_drawn] = n_drawn + random_below(node.stream, count - n_drawn)
        _swap(candidates, n_drawn, search.drawn[n_drawn])
        feature = as_int(candidates[n_drawn])
        n_drawn += 1
        size = _collect(search, node, feature, chained)
        if size < limits.min_leaf:
            wanted -= size > 0
            continue
        measure_entries(targets, search, size, totals.n_channels, origin)
        entries = Entries(size, search.entry_ranks, measures.weights, measures.amounts, measures.channels)
        split, varies = best_threshold(
            entries,
            feature,
            totals,
            limits,
            node,
            not search.centres_thresholds,
            best.gain,
            search.histograms,
        )
        best = split if split.feature >= 0 else best
        wanted -= varies

    if best.feature >= 0:
        _write_split_column(search, best, _collect(search, node, best.feature, chained))
    # Undoing the swaps makes a tree the same whichever trees this thread grew before it.
    for i in range(n_drawn - 1, -1, -1):
        _swap(candidates, i, search.drawn[i])
    for i in range(n_chained):
        search.heads[candidates[i]] = _END
    return best


@inner
def _swap(items: Buffer, i: int, j: int) -> None:
    items[i], items[j] = items[j], items[i]


@inner
def _chain(search: SparseSearch, node: Node) -> int:
    """Chains a small node's cells by column, in the rows' order. Gives the number of chains, or else -1."""
    ranks, n_cells = search.ranks, 0
    if node.size > search.largest_chained:
        return -1
    for i in range(node.size):
        n_cells += ranks.row_starts[node.rows.ids[i] + 1] - ranks.row_starts[node.rows.ids[i]]
        if n_cells > _MOST_CHAINED:
            return -1
    n_links = n_chains = 0
    for i in range(node.size - 1, -1, -1):
        row = node.rows.ids[i]
        for entry in range(ranks.row_starts[row], ranks.row_starts[row + 1]):
            feature, link = ranks.row_features[entry], search.links[n_links]
            head = search.heads[feature]
            link.next, link.row, link.rank = head, row, ranks.row_ranks[entry]
            search.heads[feature], search.chained[n_chains] = head if head == _UNUSABLE else n_links, feature
            n_chains += head == _END
            n_links += 1
    return n_chains


@inner
def _collect(search: SparseSearch, node: Node, feature: int, chained: bool) -> int:
    """Lists the node's entries in a column, and after them the rank of zero. Returns their number."""
    ranks, size = search.ranks, 0
    if chained:
        at = search.heads[feature]
        while at != _END:
            link = search.links[at]
            search.entry_rows[size], search.entry_ranks[size], at = link.row, link.rank, link.next
            size += 1
    else:
        node_id = search.node_ids[node.rows.ids[0]]
        for entry in range(ranks.column_starts[feature], ranks.column_starts[feature + 1] - 1):
            row = ranks.column_rows[entry]
            search.entry_rows[size], search.entry_ranks[size] = row, ranks.column_ranks[entry]
            size += search.node_ids[row] == node_id
    search.entry_ranks[size] = _rank_of_zero(ranks, feature)
    return size


@inner
def _write_split_column(search: SparseSearch, split: NodeSplit, size: int) -> None:
    """Writes the collected column by row, for the partition. Rows that go the other way from zero get a new node id."""
    state, split_column, zero = search.state[0], search.ranks.split_column, search.entry_ranks[size]
    for i in range(state.n_written):
        split_column[search.split_column_rows[i]] = 0
    state.n_written, state.last_node_id = size, state.last_node_id + 1
    for i in range(size):
        row, rank = search.entry_rows[i], search.entry_ranks[i]
        search.split_column_rows[i], split_column[row] = row, rank - zero
        if (split.missing_right if rank == MISSING_RANK else rank > split.threshold) != (
            zero > split.threshold
        ):
            search.node_ids[row] = state.last_node_id


@generic
def total_node(
    targets: Means | Classes, search: SparseSearch, node: Node, centred: bool
) -> tuple[Totals, int]:
    """Sets the channels' totals. Also gives the row that amounts are measured from, or -1 for none."""
    raise NotImplementedError


@generic
def measure_entries(
    targets: Means | Classes, search: SparseSearch, size: int, n_channels: int, origin: int
) -> None:
    """Sets the weights, amounts and channels of the collected entries."""
    raise NotImplementedError


@implements(total_node, Classes)
def _total_classes(targets: Classes, search: SparseSearch, node: Node, centred: bool) -> tuple[Totals, int]:
    channels = search.measures.channels
    n_runs, first, whole = find_runs(node.rows.keys, node.size, channels.ends), 0, 0.0
    for run in range(n_runs):
        search.run_keys[run] = node.rows.keys[first]
        channels.totals[run] = total_weight(node.rows.weights + first, channels.ends[run] - first)
        first = channels.ends[run]
        whole += channels.totals[run]
    return Totals(n_runs, whole, whole), -1


@implements(measure_entries, Classes)
def _measure_classes(targets: Classes, search: SparseSearch, size: int, n_channels: int, origin: int) -> None:
    channels, at = search.measures.channels, 0
    for run in range(n_channels):
        channels.starts[run] = at
        while at < size and targets.keys[search.entry_rows[at]] == search.run_keys[run]:
            search.measures.weights[at] = search.weights[search.entry_rows[at]]
            at += 1
        channels.ends[run] = at


@implements(total_node, Means)
def _total_means(targets: Means, search: SparseSearch, node: Node, centred: bool) -> tuple[Totals, int]:
    channels, rows, width, all_amounts = search.measures.channels, node.rows, targets.n_outputs, 0.0
    origin = as_int(rows.ids[0]) if centred else -1
    for output in range(width):
        amounts, zero = splat(0, channels.totals), _origin_value(targets, origin, output)
        for start in range(0, node.size, LANES):
            deviations = gather(targets.values + output, rows.ids + start, width) - zero
            amounts += where(
                lane_numbers() < node.size - start,
                convert(load(rows.weights + start), amounts) * deviations,
                0,
            )
        channels.totals[output] = total(amounts) * targets.scale
        all_amounts += channels.totals[output]
    return Totals(width, total_weight(rows.weights, node.size), all_amounts), origin


@implements(measure_entries, Means)
def _measure_means(targets: Means, search: SparseSearch, size: int, n_channels: int, origin: int) -> None:
    measures = search.measures
    for output in range(n_channels):
        measures.channels.ends[output], measures.channels.offsets[output] = size, output * size
        zero = _origin_value(targets, origin, output)
        for i in range(size):
            row = search.entry_rows[i]
            measures.weights[i] = search.weights[row]
            deviation = (targets.values[row * n_channels + output] - zero) * targets.scale
            measures.amounts[output * size + i] = search.weights[row] * deviation


@inner
def _origin_value(targets: Means, origin: int, output: int) -> float:
    return targets.values[origin * targets.n_outputs + output] if origin >= 0 else 0.0
