"""Perturbed prediction: the trees' scores when one player's features take other values, for all players in one pass.

A player is a group of features that change together, usually those of one column. A variant is one set of other
values for it. A variant follows the row's own path until a split on its player sends it the other way, and only
from there does it need a path of its own. Variants that leave at the same split share that path, as bits of a word.
As in plain prediction, a batch moves one depth at a time, with no branch that depends on any one row.
"""

from typing import Any, NamedTuple

import numpy as np

from weald.explain.kernels.leaves import entries, output_of
from weald.runtime.jit import inner, kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.simd import LANES, bits, count_bits, lane_numbers, load, splat, store, store_where, where
from weald.trees.prediction import goes_right
from weald.trees.storage import Trees, feature_of

MOST_VARIANTS = 64
FIXED = -1  # The player of a feature that keeps its values.

_BATCH = 64


class _PerturbedRows(NamedTuple):
    cells: Buffer
    players: Buffer
    variants: Buffer
    variants_step: int  # From one row to the next.
    scales: Buffer
    scores: Buffer
    n_features: int
    n_players: int
    n_outputs: int
    n_variants: int


class _Paths(NamedTuple):
    """Parallel lists: each path's node, row and player, and its number in `_PathLists.carried`."""

    nodes: Buffer
    rows: Buffer
    players: Buffer
    numbers: Buffer


class _PathLists(NamedTuple):
    moving: _Paths
    arrived: _Paths
    carried: Buffer  # By path: its variants.
    onward: Buffer  # Beside `moving`: where the row's own value leads.
    at_player: Buffer  # The places in `moving` of those that stand at a split on their own player.
    own_rows: Buffer  # The batch's rows that are still on their way,
    own_nodes: Buffer  # and by row, where each is.
    diverged: Buffer  # By row and player: the variants that have left the row's path.


def varied_scores(
    trees: Trees,
    cells: np.ndarray,
    variants: np.ndarray,
    players: np.ndarray,
    own_scores: np.ndarray,
    scales: np.ndarray,
    wanted: np.ndarray | None,
) -> np.ndarray:
    """Rows by players by outputs by variants: `own_scores`, plus `scales` times the change in the trees' sum.

    `cells` is rows by features, and `players` has each feature's player. `variants` is rows by features by
    variants, or has one row that serves for all. `wanted` (trees by rows) limits each tree to some rows.
    """
    (n_rows, n_features), n_variants, n_players = cells.shape, variants.shape[2], int(players.max()) + 1
    shape = (n_rows, n_players, own_scores.shape[1], n_variants)
    scores = _padded(own_scores.repeat(n_variants, axis=1)[:, None], (*shape[:2], shape[2] * n_variants))
    step = n_features * n_variants * (len(variants) > 1)
    own = np.array(cells, np.float64, order="C")
    rows = _PerturbedRows(
        own, players, _padded(variants, variants.shape), step, scales, scores, n_features, *shape[1:]
    )

    room = min(_BATCH, n_rows) * n_players * n_variants + 2 * LANES  # A variant is in one path at most.
    lists = _PathLists(
        _Paths(*np.empty((4, room), np.int32)),
        _Paths(*np.empty((4, room), np.int32)),
        np.empty(room, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty(_BATCH, np.int32),
        np.empty(n_rows, np.int32),
        np.zeros(n_rows * n_players, np.int64),
    )
    chosen = np.empty((0, 0), bool) if wanted is None else np.array(wanted, bool, order="C")
    has_missing = bool(np.isnan(own).any() or np.isnan(variants).any())
    _vary(trees, rows, n_rows, chosen, has_missing, lists)
    return scores[:-LANES].reshape(shape)


def _padded(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A flat copy, with room for a SIMD vector to run over its end."""
    flat = np.empty(int(np.prod(shape)) + LANES)
    flat[:-LANES].reshape(shape)[:], flat[-LANES:] = values, 0
    return flat


@inner
def _variants_going_right(split: Buffer, rows: _PerturbedRows, row: int, has_missing: bool) -> int:
    """`goes_right` for all of a row's variants at once, as bits. Those past the last are arbitrary."""
    values = rows.variants + row * rows.variants_step + feature_of(split.test) * rows.n_variants
    word = first = 0
    while True:  # Not a range: the compiler would unroll it, and there are only a few vectors.
        lanes = load(values + first)
        word |= bits(lanes > split.threshold) << first
        if has_missing:
            word |= (bits(~(lanes == lanes)) & -goes_right(split, np.nan)) << first
        first += LANES
        if first >= rows.n_variants:
            return word


@inner
def _put(paths: _Paths, at: int, node: int, row: int, player: int, number: int) -> None:
    paths.nodes[at], paths.rows[at], paths.players[at], paths.numbers[at] = node, row, player, number


@inner
def _follow_rows(
    splits: Buffer, rows: _PerturbedRows, lists: _PathLists, count: int, has_missing: bool
) -> int:
    """Takes each row to its leaf, and starts a path wherever variants leave the row's. Counts those paths."""
    every, n_paths = ~(-2 << (rows.n_variants - 1)), 0
    while count:
        n_kept = 0
        for i in range(count):
            row = lists.own_rows[i]
            split = splits[lists.own_nodes[row]]
            side = goes_right(split, rows.cells[row * rows.n_features + feature_of(split.test)], has_missing)
            player = rows.players[feature_of(split.test)]
            child = split.children[side]
            other = split.children[1 - side]
            if player != FIXED:
                diverged = lists.diverged + row * rows.n_players + player
                diverging = (
                    (_variants_going_right(split, rows, row, has_missing) ^ -side) & every & ~diverged[0]
                )
                diverged[0] |= diverging
                _put(lists.moving, n_paths, other, row, player, n_paths)
                lists.carried[n_paths] = diverging
                n_paths += diverging != 0
            lists.own_nodes[row], lists.own_rows[n_kept] = child, row
            n_kept += child >= 0
        count = n_kept
    return n_paths


@inner
def _partition(
    source: Buffer, at: int, stay: Buffer, staying: Buffer, leave: Buffer, leaving: Buffer
) -> None:
    values = load(source + at)
    store_where(stay, values, staying)
    store_where(leave, values, leaving)


@inner
def _remove_arrived(lists: _PathLists, count: int, n_arrived: int) -> tuple[int, int]:
    """Moves the paths that are at a leaf from one list to the other, and gives both lengths."""
    moving, arrived, n_moving = lists.moving, lists.arrived, 0
    for at in range(0, count, LANES):
        listed, at_leaf = lane_numbers() < count - at, load(moving.nodes + at) < 0
        on, off = listed & ~at_leaf, listed & at_leaf
        _partition(moving.nodes, at, moving.nodes + n_moving, on, arrived.nodes + n_arrived, off)
        _partition(moving.rows, at, moving.rows + n_moving, on, arrived.rows + n_arrived, off)
        _partition(moving.players, at, moving.players + n_moving, on, arrived.players + n_arrived, off)
        _partition(moving.numbers, at, moving.numbers + n_moving, on, arrived.numbers + n_arrived, off)
        n_moving += count_bits(bits(on))
        n_arrived += count_bits(bits(off))
    return n_moving, n_arrived


@inner
def _step(splits: Buffer, rows: _PerturbedRows, lists: _PathLists, count: int, has_missing: bool) -> int:
    """Moves each path by its row's own value. Those at a split on their own player stay, and are listed and counted."""
    moving, listed, n_at_player = lists.moving, lists.at_player, 0
    # Choosing in this loop would compile to a branch, and take twice as long.
    for at in range(count):
        split = splits[moving.nodes[at]]
        value = rows.cells[moving.rows[at] * rows.n_features + feature_of(split.test)]
        lists.onward[at] = split.children[goes_right(split, value, has_missing)]
        listed[at] = rows.players[feature_of(split.test)]
    for at in range(0, count, LANES):
        is_at_player = (lane_numbers() < count - at) & (load(listed + at) == load(moving.players + at))
        store(moving.nodes + at, where(is_at_player, load(moving.nodes + at), load(lists.onward + at)))
        store_where(listed + n_at_player, lane_numbers() + at, is_at_player)
        n_at_player += count_bits(bits(is_at_player))
    return n_at_player


@inner
def _follow_paths(
    splits: Buffer, rows: _PerturbedRows, lists: _PathLists, n_paths: int, has_missing: bool
) -> int:
    """Takes each path to its leaf, forking wherever its variants disagree. Counts them all."""
    moving, carried, count, n_arrived = lists.moving, lists.carried, n_paths, 0
    while count:
        count, n_arrived = _remove_arrived(lists, count, n_arrived)
        n_at_player = (
            _step(splits, rows, lists, count, True)
            if has_missing
            else _step(splits, rows, lists, count, False)
        )
        for i in range(n_at_player):
            at = lists.at_player[i]
            split, row, number = splits[moving.nodes[at]], moving.rows[at], moving.numbers[at]
            variants = carried[number]
            right = _variants_going_right(split, rows, row, has_missing) & variants
            side = int(right == variants)
            forking = right & (side - 1)
            moving.nodes[at] = split.children[side]
            carried[number] = variants ^ forking
            carried[n_paths] = forking
            _put(moving, count, split.children[1], row, moving.players[at], n_paths)
            count += forking != 0
            n_paths += forking != 0
    return n_paths


@inner
def _add(scores: Buffer, variants: Any, amount: float) -> None:
    while variants:
        chosen = (splat(variants, lane_numbers()) >> lane_numbers()) & 1 == 1
        before = load(scores)
        store(scores, where(chosen, before + amount, before))
        scores, variants = scores + LANES, np.int64(np.uint64(variants) >> np.uint64(LANES))


@inner
def _swap_leaves(trees: Trees, tree: Buffer, rows: _PerturbedRows, lists: _PathLists, at: int) -> None:
    """For one path's variants, takes the row's own leaf out of the score and puts theirs in."""
    arrived, values, n_variants = lists.arrived, trees.values + tree.first_value, rows.n_variants
    row, variants = arrived.rows[at], lists.carried[arrived.numbers[at]]
    place = row * rows.n_players + arrived.players[at]
    leaf = ~arrived.nodes[at]
    weight = tree.weight * rows.scales[row]
    scores, lists.diverged[place] = rows.scores + place * rows.n_outputs * n_variants, 0
    if tree.width == 1:
        _add(
            scores + tree.slot * n_variants, variants, weight * (values[leaf] - values[~lists.own_nodes[row]])
        )
        return
    for _ in range(2):
        start, stop = entries(trees, tree, leaf)
        for entry in range(start, stop):
            _add(scores + output_of(trees, tree, leaf, entry) * n_variants, variants, weight * values[entry])
        leaf, weight = ~lists.own_nodes[row], -weight


@kernel
def _vary(
    forest: Trees, given: _PerturbedRows, n_rows: int, wanted: Buffer, has_missing: bool, scratch: _PathLists
) -> None:
    trees, rows, lists = pointers(forest), pointers(given), pointers(scratch)
    for number in range(len(forest.index)):
        tree, row = trees.index[number], 0
        splits = trees.splits + tree.first_split
        while tree.n_splits and row < n_rows:
            count = 0
            while count < _BATCH and row < n_rows:
                lists.own_rows[count], lists.own_nodes[row] = row, 0
                count += len(wanted) == 0 or wanted[number, row]
                row += 1
            n_started = _follow_rows(splits, rows, lists, count, has_missing)
            for at in range(_follow_paths(splits, rows, lists, n_started, has_missing)):
                _swap_leaves(trees, tree, rows, lists, at)
