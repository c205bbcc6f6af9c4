"""How the trees' sum changes when one player's features take other values, for every player in one pass.

A variant of a row follows the row's own path until a split on its player sends it the other way. Only from
there does it need routing, and the variants that part at one split travel on together, as bits of a word.
"""

from typing import NamedTuple

import numpy as np

from weald.explain.kernels.leaves import entries, output_of
from weald.runtime.jit import inner, kernel
from weald.runtime.lanes import LANES, bits, lane_numbers, load, splat, store, where
from weald.runtime.pointers import Buffer, pointers
from weald.trees.routing import goes_right
from weald.trees.storage import Trees

MOST_VARIANTS = 64
FIXED = -1  # The player of a feature that keeps its values.

_BATCH = 64  # Rows that descend together, so that their cache misses overlap.
_TRIP = np.dtype(
    [
        ("node", np.int32),
        ("player", np.int32),
        ("row", np.int32),
        ("origin", np.int32),  # The trip of the row itself.
        ("variants", np.int64),
    ]
)


class _Rows(NamedTuple):
    cells: Buffer
    players: Buffer
    variants: Buffer
    variants_step: int  # From one row to the next.
    changes: Buffer
    n_features: int
    n_players: int
    n_outputs: int
    n_variants: int


class _Travel(NamedTuple):
    trips: Buffer  # First the rows of a batch, then their detours.
    moving: Buffer
    following: Buffer
    parted: Buffer  # For each row and player, the variants that have left the row's path.


def score_changes(
    trees: Trees,
    cells: np.ndarray,
    variants: np.ndarray,
    players: np.ndarray,
    n_outputs: int,
    wanted: np.ndarray | None = None,
) -> np.ndarray:
    """Rows by players by outputs by variants.

    `cells` is rows by features, and `players` has each feature's player. `variants` is rows by features by
    variants, or has one row that serves for all. `wanted` (trees by rows) limits each tree to some rows.
    """
    (n_rows, n_features), n_variants, n_players = cells.shape, variants.shape[2], int(players.max()) + 1
    shape = (n_rows, n_players, n_outputs, n_variants)
    padded, changes = np.empty(variants.size + LANES), np.zeros(np.prod(shape) + LANES)
    padded[: variants.size].reshape(variants.shape)[:] = variants
    step = n_features * n_variants * (len(variants) > 1)
    own = np.array(cells, np.float64, order="C")
    rows = _Rows(own, players, padded, step, changes, n_features, *shape[1:])
    batch = min(_BATCH, n_rows)
    room = batch * (n_players * n_variants + 1) + 1
    moving, following = np.empty((2, room), np.int32)
    travel = _Travel(np.empty(room, _TRIP), moving, following, np.zeros(batch * n_players, np.int64))
    chosen = np.empty((0, 0), bool) if wanted is None else np.array(wanted, bool, order="C")
    _add_changes(trees, rows, n_rows, chosen, travel)
    return changes[:-LANES].reshape(shape)


@inner
def _rightward(split: Buffer, rows: _Rows, row: int) -> int:
    """`goes_right` for all of a row's variants at once, as bits. Those past the last are arbitrary."""
    values = rows.variants + row * rows.variants_step + (split.test >> 1) * rows.n_variants
    for_gaps, word = -goes_right(split, np.nan), 0
    for first in range(0, rows.n_variants, LANES):
        lanes = load(values + first)
        word |= (bits(lanes > split.cut) | (bits(~(lanes == lanes)) & for_gaps)) << first
    return word


@inner
def _follow_rows(splits: Buffer, rows: _Rows, travel: _Travel, n_rows: int) -> int:
    """Takes each row to its leaf, and starts a detour wherever variants part from it. Counts the trips."""
    trips, moving, n_moving, n_trips = travel.trips, travel.moving, n_rows, n_rows
    every = ~(-2 << (rows.n_variants - 1))
    while n_moving:
        n_kept = 0
        for i in range(n_moving):
            at = moving[i]
            trip = trips[at]
            split, row = splits[trip.node], trip.row
            side = goes_right(split, rows.cells[row * rows.n_features + (split.test >> 1)])
            trip.node, moving[n_kept] = split.children[side], at
            n_kept += split.children[side] >= 0
            player = rows.players[split.test >> 1]
            if player != FIXED:
                parted, detour = travel.parted + at * rows.n_players + player, trips[n_trips]
                parting = (_rightward(split, rows, row) ^ -side) & every & ~parted[0]
                parted[0] |= parting
                detour.node, detour.player, detour.variants = split.children[1 - side], player, parting
                detour.row, detour.origin = row, at
                n_trips += parting != 0
        n_moving = n_kept
    return n_trips


@inner
def _follow_detours(splits: Buffer, rows: _Rows, travel: _Travel, n_rows: int, n_trips: int) -> int:
    """Takes each detour to its leaf, forking wherever its variants disagree. Counts the trips."""
    trips, moving, following, n_moving = travel.trips, travel.moving, travel.following, 0
    for at in range(n_rows, n_trips):
        moving[n_moving] = at
        n_moving += trips[at].node >= 0
    while n_moving:
        # No branch here depends on a trip: those that meet their own player are set aside for the next loop.
        n_kept = n_met = 0
        for i in range(n_moving):
            at = moving[i]
            trip = trips[at]
            split = splits[trip.node]
            met = rows.players[split.test >> 1] == trip.player
            child = split.children[
                goes_right(split, rows.cells[trip.row * rows.n_features + (split.test >> 1)])
            ]
            trip.node = trip.node if met else child
            moving[n_kept] = following[n_met] = at
            n_kept += (child >= 0) & (not met)
            n_met += met
        for i in range(n_met):
            at = following[i]
            trip, fork = trips[at], trips[n_trips]
            split = splits[trip.node]
            right = _rightward(split, rows, trip.row) & trip.variants
            side = np.int64(right == trip.variants)
            forking = right & (side - 1)
            fork.node, fork.player, fork.variants = split.children[1], trip.player, forking
            fork.row, fork.origin = trip.row, trip.origin
            trip.node, trip.variants = split.children[side], trip.variants ^ forking
            moving[n_kept] = at
            n_kept += trip.node >= 0
            moving[n_kept] = n_trips
            n_kept += (forking != 0) & (fork.node >= 0)
            n_trips += forking != 0
        n_moving = n_kept
    return n_trips


@inner
def _add(changes: Buffer, n_variants: int, variants: int, amount: float) -> None:
    for first in range(0, n_variants, LANES):
        chosen = (splat(variants >> first, lane_numbers()) >> lane_numbers()) & 1 == 1
        before = load(changes + first)
        store(changes + first, where(chosen, before + amount, before))


@inner
def _swap_leaves(trees: Trees, tree: Buffer, rows: _Rows, trip: Buffer, own_leaf: int) -> None:
    values, n_variants = trees.values + tree.first_value, rows.n_variants
    changes = rows.changes + (trip.row * rows.n_players + trip.player) * rows.n_outputs * n_variants
    if tree.width == 1:
        change = tree.weight * (values[~trip.node] - values[own_leaf])
        _add(changes + tree.slot * n_variants, n_variants, trip.variants, change)
        return
    leaf, weight = own_leaf, -tree.weight
    for _ in range(2):
        start, stop = entries(trees, tree, leaf)
        for entry in range(start, stop):
            output = output_of(trees, tree, leaf, entry)
            _add(changes + output * n_variants, n_variants, trip.variants, weight * values[entry])
        leaf, weight = ~trip.node, tree.weight


@kernel
def _add_changes(forest: Trees, given: _Rows, n_rows: int, wanted: Buffer, scratch: _Travel) -> None:
    trees, rows, travel = pointers(forest), pointers(given), pointers(scratch)
    for number in range(len(forest.index)):
        tree, row = trees.index[number], 0
        splits = trees.splits + tree.first_split
        while tree.n_splits and row < n_rows:
            count = 0
            while count < _BATCH and row < n_rows:
                travel.trips[count].row, travel.trips[count].node, travel.moving[count] = row, 0, count
                count += len(wanted) == 0 or wanted[number, row]
                row += 1
            n_trips = _follow_detours(splits, rows, travel, count, _follow_rows(splits, rows, travel, count))
            for at in range(count, n_trips):
                trip = travel.trips[at]
                _swap_leaves(trees, tree, rows, trip, ~travel.trips[trip.origin].node)
                travel.parted[trip.origin * rows.n_players + trip.player] = 0
