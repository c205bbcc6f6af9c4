"""Exact path-dependent TreeSHAP, by quadrature.

A player is a group of features, usually those of one column.
Let each player be known with probability t. A Shapley value is then the integral over t of how fast the
expected score changes with that player's probability (Owen, 1972). On a path with d players this is a
polynomial of degree d - 1, which d / 2 Gauss-Legendre points integrate exactly. So one walk of the tree
carries, at each point, the chance of reaching a node down and the expected score below it up. Both are
products and mixtures of numbers between 0 and 1, which stay accurate at any depth.

The walk is the same for every row, so rows fill the SIMD lanes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from weald.explain.kernels.leaves import entries, output_of, value_for
from weald.runtime.jit import inner, kernel
from weald.runtime.pointers import Buffer, aligned_zeros, pointers
from weald.runtime.simd import LANES, count_bits, load, splat, store
from weald.runtime.threads import thread_map
from weald.trees.matrix import by_rows, dense
from weald.trees.prediction import goes_right
from weald.trees.storage import LISTED, Trees, feature_of

_BLOCK = 4 * LANES  # Rows that share one walk.
_CHUNK_CELLS = 1 << 17  # Features and results of the rows that one tree after another passes over.
_VISITS_A_CALL = 1 << 27  # Pairs of a row and a split: a fraction of a second, so that Ctrl-C works.

_FRAME = np.dtype(
    [
        ("node", np.int64),
        ("edge", np.int64),  # The edge that led here. Those from depth d are 2 d + 1 and 2 d + 2.
        ("earlier", np.int64),  # The last edge above that tested the same player, or 0.
        ("side", np.int64),  # The next child to visit.
        ("shares", np.float64, 2),  # Each child's share of the cover.
        ("steps", np.int64, 2),  # From one point's scores to the next: 0 for a leaf, whose score is fixed.
    ]
)


class _Walk(NamedTuple):
    frames: Buffer
    covers: Buffer  # By node, with leaves at negative places,
    outputs: Buffer  # and a bit for each output (modulo 64) that some leaf below adds to.
    last_edge: Buffer  # By player.
    passed: Buffer  # By edge: the share of cover that all its player's tests so far let through,
    agreed: Buffer  # 1 for each row that itself passes them all,
    scores: Buffer  # and the expected score below, at each point and for each row.
    reach: Buffer  # By depth: the chance of getting here times the point's weight, for each row,
    known_chance: Buffer  # the chance that the player is known, given that a row which agrees got here,
    credit_factor: (
        Buffer  # and the factor that turns the difference of the children's scores into the player's credit.
    )


class _ShapRows(NamedTuple):
    cells: Buffer  # Features by rows.
    credits: Buffer  # Players by rows.
    n_groups: int  # Of `LANES` rows each.
    n_points: int
    size: int  # Of one edge's scores, or one depth's reach.


def shapley_values(
    trees: Trees, features: Any, players: np.ndarray, n_players: int, n_outputs: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """For the sum of the trees: rows by players by outputs, and the expected value of each output.

    `players` gives the player that each feature belongs to.
    """
    features, n_rows = by_rows(features), features.shape[0]
    expected, shapes = np.zeros(n_outputs), np.empty((len(trees.index), 2), np.int64)
    most_splits = int(trees.index["n_splits"].max())
    _measure(trees, players, n_players, np.empty((most_splits + 1, 2), np.int64), shapes, expected)
    depth, n_points = int(shapes[:, 0].max()), (shapes[:, 1] + 1) // 2
    rules, rule_of_tree = _quadrature_rules(n_points)
    values = np.zeros((n_rows, n_players, n_outputs))

    def work(job: tuple[slice, slice]) -> None:
        rows, batch = job
        cells = _in_blocks(features[rows])
        credits = _aligned((len(cells), n_outputs, n_players, _BLOCK))
        walk = _new_walk(most_splits, depth, int(n_points.max()), n_players)
        count = len(values[rows])
        _explain(trees.select(batch), players, rule_of_tree[batch], rules, cells, count, walk, credits)
        values[rows] += credits.transpose(0, 3, 2, 1).reshape(-1, n_players, n_outputs)[:count]

    most_rows = _BLOCK * int(np.clip(_CHUNK_CELLS // (_BLOCK * (len(players) + n_players)), 1, 16))
    n_chunks = -(-n_rows // (most_rows * n_threads)) * n_threads
    step = max(1, -(-n_rows // max(1, n_chunks * LANES))) * LANES
    for batch in _tree_batches(trees, _VISITS_A_CALL // most_rows):
        thread_map(work, [(slice(start, start + step), batch) for start in range(0, n_rows, step)], n_threads)
    return values, expected


def _quadrature_rules(n_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights on [0, 1] for each count that occurs, and each tree's (rule, count)."""
    counts, which = np.unique(np.maximum(n_points, 1), return_inverse=True)
    rules = np.zeros((len(counts), 2, counts[-1] + LANES))
    for rule, count in zip(rules, counts, strict=True):
        points, weights = np.polynomial.legendre.leggauss(count)
        rule[:, :count] = (points + 1) / 2, weights / 2
    return rules, np.column_stack([which, counts[which]])


def _tree_batches(trees: Trees, most_splits: int) -> Iterator[slice]:
    """Ranges of trees with about `most_splits` splits each."""
    batch = trees.index["n_splits"].cumsum() // most_splits
    starts = np.flatnonzero(np.diff(batch, prepend=-1)).tolist()
    return map(slice, starts, [*starts[1:], len(batch)])


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    size = int(np.prod(shape))
    return aligned_zeros(size, np.float64)[:size].reshape(shape)


def _in_blocks(rows: Any) -> np.ndarray:
    """Blocks by features by rows."""
    rows = dense(rows)
    blocks = _aligned((-(-len(rows) // _BLOCK), rows.shape[1], _BLOCK))
    for block, start in zip(blocks, range(0, len(rows), _BLOCK), strict=True):
        block[:, : len(rows) - start] = rows[start : start + _BLOCK].T
    return blocks


def _new_walk(most_splits: int, depth: int, n_points: int, n_players: int) -> _Walk:
    n_nodes, n_edges, size = 2 * most_splits + 1, 2 * depth + 1, max(1, n_points) * _BLOCK
    walk = _Walk(
        frames=np.empty(depth + 1, _FRAME),
        covers=np.empty(n_nodes),
        outputs=np.empty(n_nodes, np.int64),
        last_edge=np.zeros(n_players, np.int64),
        passed=np.ones(n_edges),
        agreed=_aligned((n_edges * _BLOCK,)),
        scores=_aligned((n_edges * size,)),
        reach=_aligned(((depth + 1) * size,)),
        known_chance=np.empty((depth + 1) * n_points + LANES),
        credit_factor=np.empty((depth + 1) * n_points + LANES),
    )
    walk.agreed[:_BLOCK] = 1  # Edge 0 stands for no test at all.
    return walk


@kernel
def _measure(
    forest: Trees, players: Buffer, n_players: int, scratch: Buffer, shapes: Buffer, expected: Buffer
) -> None:
    """Finds each tree's depth and a bound on the players of one path, and adds up the expected values."""
    trees, above = pointers(forest), pointers(scratch)
    for number in range(len(forest.index)):
        tree = trees.index[number]
        deepest = widest = above[0] = above[1] = 0
        for node in range(tree.n_splits):
            split = trees.splits[tree.first_split + node]
            depth = above[2 * node] + 1
            seen = above[2 * node + 1] | 1 << (players[feature_of(split.test)] & 63)
            deepest = max(deepest, depth)
            widest = max(widest, count_bits(seen) if n_players <= 64 else min(depth, n_players))
            for side in range(2):
                child = np.int64(split.children[side])
                if child >= 0:
                    above[2 * child], above[2 * child + 1] = depth, seen
        shapes[number, 0], shapes[number, 1] = deepest, widest

        covers, whole = trees.covers + tree.first_leaf, 0.0
        for leaf in range(tree.n_splits + 1):
            whole += covers[leaf]
        for leaf in range(tree.n_splits + 1):
            start, stop = entries(trees, tree, leaf)
            for entry in range(start, stop):
                value = tree.weight * trees.values[tree.first_value + entry]
                expected[output_of(trees, tree, leaf, entry)] += value * covers[leaf] / whole


@inner
def _summarise_nodes(trees: Trees, tree: Buffer, covers: Buffer, outputs: Buffer) -> None:
    """Fills in each node's cover, and the outputs that the leaves below it add to."""
    for leaf in range(tree.n_splits + 1):
        covers[~leaf], outputs[~leaf] = trees.covers[tree.first_leaf + leaf], 0
        start, stop = entries(trees, tree, leaf)
        for entry in range(start, stop):
            if trees.values[tree.first_value + entry]:
                outputs[~leaf] |= 1 << (output_of(trees, tree, leaf, entry) & 63)
    for node in range(tree.n_splits - 1, -1, -1):
        split = trees.splits[tree.first_split + node]
        left, right = split.children[0], split.children[1]
        covers[node], outputs[node] = covers[left] + covers[right], outputs[left] | outputs[right]


@inner
def _enter(walk: _Walk, block: _ShapRows, depth: int, split: Buffer, points: Buffer) -> None:
    frame, left = walk.frames[depth], 2 * depth + 1
    passed = walk.passed[frame.earlier]
    walk.passed[left], walk.passed[left + 1] = passed * frame.shares[0], passed * frame.shares[1]
    for first in range(0, block.n_points, LANES):
        known = load(points + first)
        scale = 1.0 / (known + (1.0 - known) * passed)
        store(walk.known_chance + depth * block.n_points + first, known * scale)
        store(walk.credit_factor + depth * block.n_points + first, passed * scale * scale)
    cells = block.cells + feature_of(split.test) * _BLOCK
    before, after = walk.agreed + frame.earlier * _BLOCK, walk.agreed + left * _BLOCK
    for row in range(block.n_groups * LANES):
        rightward = before[row] * goes_right(split, cells[row])
        after[row], after[_BLOCK + row] = before[row] - rightward, rightward


@inner
def _shift_right(walk: _Walk, depth: int, group: int) -> Any:
    """How much likelier each row is to go right when the player is known than when it is not."""
    frame, agreed = walk.frames[depth], walk.agreed + (2 * depth + 1) * _BLOCK + group * LANES
    return load(agreed + _BLOCK) * frame.shares[0] - load(agreed) * frame.shares[1]


@inner
def _go_down(walk: _Walk, block: _ShapRows, depth: int, side: int) -> None:
    share, known_chance = walk.frames[depth].shares[side], walk.known_chance + depth * block.n_points
    reach = walk.reach + depth * block.size
    for group in range(block.n_groups):
        shift = _shift_right(walk, depth, group) * (2.0 * side - 1.0)
        for point in range(block.n_points):
            store(reach + block.size, load(reach) * (shift * known_chance[point] + share))
            reach = reach + LANES


@inner
def _come_up(walk: _Walk, block: _ShapRows, depth: int, player: int) -> None:
    frame = walk.frames[depth]
    share, left_step, right_step = frame.shares[1], frame.steps[0], frame.steps[1]
    known_chance = walk.known_chance + depth * block.n_points
    credit_factor = walk.credit_factor + depth * block.n_points
    reach, mixed = walk.reach + depth * block.size, walk.scores + frame.edge * block.size
    lefts = walk.scores + (2 * depth + 1) * block.size
    rights = lefts + block.size
    for group in range(block.n_groups):
        shift = _shift_right(walk, depth, group)
        credit = splat(0.0, shift)
        for point in range(block.n_points):
            left = load(lefts)
            difference = load(rights) - left
            credit += load(reach) * credit_factor[point] * difference
            store(mixed, left + difference * (shift * known_chance[point] + share))
            lefts, rights, reach, mixed = lefts + left_step, rights + right_step, reach + LANES, mixed + LANES
        credits = block.credits + player * _BLOCK + group * LANES
        store(credits, load(credits) + shift * credit)


@inner
def _walk_tree(
    trees: Trees, tree: Buffer, output: int, players: Buffer, points: Buffer, walk: _Walk, block: _ShapRows
) -> None:
    """A branch that adds nothing to this output counts as a leaf, which makes many classes cheap."""
    covers, outputs = walk.covers + tree.n_splits + 1, walk.outputs + tree.n_splits + 1
    depth = walk.frames[0].node = walk.frames[0].edge = walk.frames[0].side = 0
    while depth >= 0:
        frame = walk.frames[depth]
        split = trees.splits[tree.first_split + frame.node]
        player, side = players[feature_of(split.test)], frame.side
        frame.side += 1
        if side == 2:
            walk.last_edge[player] = frame.earlier
            _come_up(walk, block, depth, player)
            depth -= 1
            continue
        if side == 0:
            frame.earlier = walk.last_edge[player]
            frame.shares[0] = covers[split.children[0]] / covers[frame.node]
            frame.shares[1] = covers[split.children[1]] / covers[frame.node]
            _enter(walk, block, depth, split, points)
        child, edge = split.children[side], 2 * depth + 1 + side
        if child >= 0 and outputs[child] >> (output & 63) & 1:
            walk.last_edge[player], frame.steps[side] = edge, LANES
            _go_down(walk, block, depth, side)
            depth += 1
            walk.frames[depth].node, walk.frames[depth].edge, walk.frames[depth].side = child, edge, 0
        else:
            score = value_for(trees, tree, ~child, output) if child < 0 else 0.0
            store(walk.scores + edge * block.size, splat(score, walk.scores))
            frame.steps[side] = 0


@kernel
def _explain(
    forest: Trees, players: Buffer, rule_of_tree: Buffer, rules: Buffer, cells: Buffer, n_rows: int,
    scratch: _Walk, credits: Buffer,
) -> None:  # fmt: skip
    trees, walk = pointers(forest), pointers(scratch)
    n_blocks, n_outputs, n_players, _ = credits.shape
    for number in range(len(forest.index)):
        tree, n_points = trees.index[number], rule_of_tree[number, 1]
        if not tree.n_splits:
            continue
        points = pointers(rules) + rule_of_tree[number, 0] * 2 * rules.shape[2]
        weights = points + rules.shape[2]
        for at in range(_BLOCK // LANES * n_points):
            store(walk.reach + at * LANES, splat(tree.weight * weights[at % n_points], walk.reach))
        _summarise_nodes(trees, tree, walk.covers + tree.n_splits + 1, walk.outputs + tree.n_splits + 1)
        for output in range(tree.slot, n_outputs if tree.width == LISTED else tree.slot + tree.width):
            for at in range(n_blocks):
                block = _ShapRows(
                    pointers(cells) + at * cells.shape[1] * _BLOCK,
                    pointers(credits) + (at * n_outputs + output) * n_players * _BLOCK,
                    (min(_BLOCK, n_rows - at * _BLOCK) + LANES - 1) // LANES,
                    n_points,
                    n_points * _BLOCK,
                )
                _walk_tree(trees, tree, output, pointers(players), points, walk, block)
