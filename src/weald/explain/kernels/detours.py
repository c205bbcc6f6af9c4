"""The trees' scores when one player's features take other values, for every player in one pass.

A variant of a row follows the row's own path until a split on its player sends it the other way. Only from
there does it need routing, and the variants that part at one split travel on together, as bits of a word.
As in plain routing, a batch moves a level at a time, with no branch that depends on any one row.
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


class _Rows(NamedTuple):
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


class _Detours(NamedTuple):
    """Parallel lists: where each detour is, whose it is, and its number in `_Travel.carried`."""

    nodes: Buffer
    rows: Buffer
    players: Buffer
    numbers: Buffer


class _Travel(NamedTuple):
    moving: _Detours
    arrived: _Detours
    carried: Buffer  # By detour: its variants.
    onward: Buffer  # Beside `moving`: where the row's own value leads.
    meeting: Buffer  # The places in `moving` of those that stand at a split on their own player.
    own_rows: Buffer  # The batch's rows that are still on their way,
    own_nodes: Buffer  # and by row, where each is.
    parted: Buffer  # By row and player: the variants that have left the row's path.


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
    rows = _Rows(
        own, players, _padded(variants, variants.shape), step, scales, scores, n_features, *shape[1:]
    )

    room = min(_BATCH, n_rows) * n_players * n_variants + 2 * LANES  # A variant is in one detour at most.
    travel = _Travel(
        _Detours(*np.empty((4, room), np.int32)),
        _Detours(*np.empty((4, room), np.int32)),
        np.empty(room, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty(_BATCH, np.int32),
        np.empty(n_rows, np.int32),
        np.zeros(n_rows * n_players, np.int64),
    )
    chosen = np.empty((0, 0), bool) if wanted is None else np.array(wanted, bool, order="C")
    has_missing = bool(np.isnan(own).any() or np.isnan(variants).any())
    _vary(trees, rows, n_rows, chosen, has_missing, travel)
    return scores[:-LANES].reshape(shape)


def _padded(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A flat copy that a vector may overrun."""
    flat = np.empty(int(np.prod(shape)) + LANES)
    flat[:-LANES].reshape(shape)[:], flat[-LANES:] = values, 0
    return flat


@inner
def _rightward(split: Buffer, rows: _Rows, row: int, has_missing: bool) -> int:
    """`goes_right` for all of a row's variants at once, as bits. Those past the last are arbitrary."""
    values = rows.variants + row * rows.variants_step + feature_of(split.test) * rows.n_variants
    word = first = 0
    while True:  # Not a range, which the compiler would unroll for the many vectors that there never are.
        lanes = load(values + first)
        word |= bits(lanes > split.threshold) << first
        if has_missing:
            word |= (bits(~(lanes == lanes)) & -goes_right(split, np.nan)) << first
        first += LANES
        if first >= rows.n_variants:
            return word


@inner
def _put(detours: _Detours, at: int, node: int, row: int, player: int, number: int) -> None:
    detours.nodes[at], detours.rows[at], detours.players[at], detours.numbers[at] = node, row, player, number


@inner
def _follow_rows(splits: Buffer, rows: _Rows, travel: _Travel, count: int, has_missing: bool) -> int:
    """Takes each row to its leaf, and starts a detour wherever variants part from it. Counts the detours."""
    every, n_detours = ~(-2 << (rows.n_variants - 1)), 0
    while count:
        n_kept = 0
        for i in range(count):
            row = travel.own_rows[i]
            split = splits[travel.own_nodes[row]]
            side = goes_right(split, rows.cells[row * rows.n_features + feature_of(split.test)], has_missing)
            player, child, other = (
                rows.players[feature_of(split.test)],
                split.children[side],
                split.children[1 - side],
            )
            if player != FIXED:
                parted = travel.parted + row * rows.n_players + player
                parting = (_rightward(split, rows, row, has_missing) ^ -side) & every & ~parted[0]
                parted[0] |= parting
                _put(travel.moving, n_detours, other, row, player, n_detours)
                travel.carried[n_detours] = parting
                n_detours += parting != 0
            travel.own_nodes[row], travel.own_rows[n_kept] = child, row
            n_kept += child >= 0
        count = n_kept
    return n_detours


@inner
def _part_lists(
    source: Buffer, at: int, stay: Buffer, staying: Buffer, leave: Buffer, leaving: Buffer
) -> None:
    values = load(source + at)
    store_where(stay, values, staying)
    store_where(leave, values, leaving)


@inner
def _retire(travel: _Travel, count: int, n_arrived: int) -> tuple[int, int]:
    """Moves the detours that are at a leaf from one list to the other, and gives both lengths."""
    moving, arrived, n_moving = travel.moving, travel.arrived, 0
    for at in range(0, count, LANES):
        listed, at_leaf = lane_numbers() < count - at, load(moving.nodes + at) < 0
        on, off = listed & ~at_leaf, listed & at_leaf
        _part_lists(moving.nodes, at, moving.nodes + n_moving, on, arrived.nodes + n_arrived, off)
        _part_lists(moving.rows, at, moving.rows + n_moving, on, arrived.rows + n_arrived, off)
        _part_lists(moving.players, at, moving.players + n_moving, on, arrived.players + n_arrived, off)
        _part_lists(moving.numbers, at, moving.numbers + n_moving, on, arrived.numbers + n_arrived, off)
        n_moving += count_bits(bits(on))
        n_arrived += count_bits(bits(off))
    return n_moving, n_arrived


@inner
def _step(splits: Buffer, rows: _Rows, travel: _Travel, count: int, has_missing: bool) -> int:
    """Moves each detour by its row's own value, but for those that meet their player, which it counts."""
    moving, met, n_met = travel.moving, travel.meeting, 0
    # Choosing in this loop would compile to a branch, and take twice as long.
    for at in range(count):
        split = splits[moving.nodes[at]]
        value = rows.cells[moving.rows[at] * rows.n_features + feature_of(split.test)]
        travel.onward[at] = split.children[goes_right(split, value, has_missing)]
        met[at] = rows.players[feature_of(split.test)]
    for at in range(0, count, LANES):
        meets = (lane_numbers() < count - at) & (load(met + at) == load(moving.players + at))
        store(moving.nodes + at, where(meets, load(moving.nodes + at), load(travel.onward + at)))
        store_where(met + n_met, lane_numbers() + at, meets)
        n_met += count_bits(bits(meets))
    return n_met


@inner
def _follow_detours(splits: Buffer, rows: _Rows, travel: _Travel, n_detours: int, has_missing: bool) -> int:
    """Takes each detour to its leaf, forking wherever its variants disagree. Counts them all."""
    moving, carried, count, n_arrived = travel.moving, travel.carried, n_detours, 0
    while count:
        count, n_arrived = _retire(travel, count, n_arrived)
        n_met = (
            _step(splits, rows, travel, count, True)
            if has_missing
            else _step(splits, rows, travel, count, False)
        )
        for i in range(n_met):
            at = travel.meeting[i]
            split, row, number = splits[moving.nodes[at]], moving.rows[at], moving.numbers[at]
            variants = carried[number]
            right = _rightward(split, rows, row, has_missing) & variants
            side = int(right == variants)
            forking = right & (side - 1)
            moving.nodes[at], carried[number], carried[n_detours] = (
                split.children[side],
                variants ^ forking,
                forking,
            )
            _put(moving, count, split.children[1], row, moving.players[at], n_detours)
            count += forking != 0
            n_detours += forking != 0
    return n_detours


@inner
def _add(scores: Buffer, variants: Any, amount: float) -> None:
    while variants:
        chosen = (splat(variants, lane_numbers()) >> lane_numbers()) & 1 == 1
        before = load(scores)
        store(scores, where(chosen, before + amount, before))
        scores, variants = scores + LANES, np.int64(np.uint64(variants) >> np.uint64(LANES))


@inner
def _swap_leaves(trees: Trees, tree: Buffer, rows: _Rows, travel: _Travel, at: int) -> None:
    """For one detour's variants, takes the row's own leaf out of the score and puts theirs in."""
    arrived, values, n_variants = travel.arrived, trees.values + tree.first_value, rows.n_variants
    row, variants = arrived.rows[at], travel.carried[arrived.numbers[at]]
    place, leaf, weight = (
        row * rows.n_players + arrived.players[at],
        ~arrived.nodes[at],
        tree.weight * rows.scales[row],
    )
    scores, travel.parted[place] = rows.scores + place * rows.n_outputs * n_variants, 0
    if tree.width == 1:
        _add(
            scores + tree.slot * n_variants,
            variants,
            weight * (values[leaf] - values[~travel.own_nodes[row]]),
        )
        return
    for _ in range(2):
        start, stop = entries(trees, tree, leaf)
        for entry in range(start, stop):
            _add(scores + output_of(trees, tree, leaf, entry) * n_variants, variants, weight * values[entry])
        leaf, weight = ~travel.own_nodes[row], -weight


@kernel
def _vary(
    forest: Trees, given: _Rows, n_rows: int, wanted: Buffer, has_missing: bool, scratch: _Travel
) -> None:
    trees, rows, travel = pointers(forest), pointers(given), pointers(scratch)
    for number in range(len(forest.index)):
        tree, row = trees.index[number], 0
        splits = trees.splits + tree.first_split
        while tree.n_splits and row < n_rows:
            count = 0
            while count < _BATCH and row < n_rows:
                travel.own_rows[count], travel.own_nodes[row] = row, 0
                count += len(wanted) == 0 or wanted[number, row]
                row += 1
            n_started = _follow_rows(splits, rows, travel, count, has_missing)
            for at in range(_follow_detours(splits, rows, travel, n_started, has_missing)):
                _swap_leaves(trees, tree, rows, travel, at)
