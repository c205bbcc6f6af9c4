"""Bagging: the rows that each tree grows on. A bag is not stored, but drawn again from its seed."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from weald.cart.node_stack import OPEN_NODE, Roots
from weald.dataset.params import is_auto
from weald.errors import InputError
from weald.model.origin import MOST_DRAWS_A_ROW
from weald.runtime.jit import as_int, as_single, inner, kernel
from weald.runtime.pointers import Buffer, ones, pointers
from weald.runtime.rng import random_below, scramble
from weald.runtime.simd import LANES, bits, load
from weald.runtime.threads import thread_map

DEFAULT_SHARE = 0.8  # Of the rows, drawn without replacement. It errs less than the bootstrap.
BOOTSTRAP_SHARE = 0.632  # The distinct rows of a bootstrap sample: 1 - 1/e.
_NONE = np.empty(0, np.uint32)


class Bags(NamedTuple):
    """How bags are drawn. Each is `n_draws` of the units, which are rows or else groups of rows.

    With folds, the units are numbered so that each fold is one range. A bag leaves out the fold `seed % n_folds`,
    and only that fold's rows count as out of bag.
    """

    n_rows: int
    n_units: int
    n_draws: int
    replace: bool
    unit_of_row: Buffer = _NONE
    n_folds: int = 1

    @classmethod
    def of(
        cls, n_rows: int, units: np.ndarray | None, n_draws: int, n_folds: int = 1, *, replace: bool
    ) -> "Bags":
        n_units = n_rows if units is None else int(units.max()) + 1
        if n_folds > 1:
            # NumPy never changes the legacy generator, so a saved model's folds can be made again.
            shuffled = np.random.RandomState(1).permutation(n_units)
            units = shuffled if units is None else shuffled[units]
        return cls(
            n_rows, n_units, n_draws, replace, _NONE if units is None else units.astype(np.uint32), n_folds
        )

    @property
    def leaves_rows_out(self) -> bool:
        return self.n_units > 1 and (self.replace or self.n_draws < self.n_units)

    @property
    def share(self) -> float:
        return self.n_draws / self.n_units

    @property
    def most_rows(self) -> int:
        return self.n_rows if self.n_units < self.n_rows else min(self.n_rows, self.n_draws)

    def fold_of_row(self) -> np.ndarray:
        ends = np.arange(1, self.n_folds) * self.n_units // self.n_folds
        return np.asarray(ends.searchsorted(self.unit_of_row, side="right"))


def make_bags(
    bootstrap: Any, max_samples: Any, n_rows: int, units: np.ndarray | None, n_folds: int = 1
) -> Bags:
    """With groups or duplicates, a bag draws the same share of those `units` as `max_samples` is of the rows."""
    n_units = n_rows if units is None else int(units.max()) + 1
    replace = is_auto(bootstrap) or bool(bootstrap)
    if is_auto(bootstrap) and is_auto(max_samples):
        share, replace = BOOTSTRAP_SHARE if n_folds > 1 else DEFAULT_SHARE, False
        n_draws = min(n_units - 1, round(share * n_units))
    elif max_samples is None or is_auto(max_samples):
        n_draws = n_units
    elif isinstance(max_samples, Integral):
        n_draws = int(max_samples) * n_units // n_rows
    else:
        n_draws = int(max_samples * n_units)
    if n_draws > n_units * (MOST_DRAWS_A_ROW if replace else 1):
        limit = f"{MOST_DRAWS_A_ROW} times the" if replace else "with bootstrap=False, the"
        raise InputError(f"max_samples is {max_samples}, but it can be at most {limit} {n_rows:,} rows.")
    return Bags.of(n_rows, units, max(1, n_draws), n_folds, replace=replace)


def tree_seeds(seed: int, start: int, stop: int) -> np.ndarray:
    return (seed << 31) + np.arange(start, stop, dtype=np.int64)


def draw_roots(
    bags: Bags, seeds: np.ndarray, weights: np.ndarray, order: np.ndarray, *, weighted: bool = False
) -> Roots:
    """A root for each seed. Its rows come in `order`, or in the table's order if that is empty.

    Roots hold weights if the rows have weights or can be drawn twice, or if `weighted` is set.
    """
    room, weighted = len(seeds) * bags.most_rows + 1, weighted or bags.replace or weights.ndim > 0
    root_weights = np.empty(room, np.float32) if weighted else weights
    roots = Roots(np.empty(len(seeds), OPEN_NODE), np.empty(room, np.uint32), root_weights)
    _draw_roots(bags, seeds, weights, order, _new_counts(bags), roots)
    return roots


def out_of_bag_bits(bags: Bags, seeds: np.ndarray, n_threads: int) -> np.ndarray:
    """Seeds by words of 64 bits, with a bit set for each row that is out of the bag."""
    words = np.empty((len(seeds), -(-bags.n_rows // 64)), np.int64)
    step = max(1, 200_000 // bags.n_rows)
    thread_map(
        lambda first: _mark_left_out(
            bags, seeds[first : first + step], _new_counts(bags), words[first : first + step]
        ),
        range(0, len(seeds), step),
        n_threads,
    )
    return words


def unpack_bits(words: np.ndarray, n_rows: int) -> np.ndarray:
    return np.unpackbits(words.view(np.uint8), axis=-1, count=n_rows, bitorder="little").view(bool)


def rows_drawn(bags: Bags, seed: int) -> np.ndarray:
    """A bag's row numbers, each as often as it was drawn."""
    roots = draw_roots(bags, np.array([seed]), ones(np.float32), _NONE, weighted=True)
    size = roots.open_nodes["size"][0]
    return np.repeat(roots.ids[:size].astype(np.int64), roots.weights[:size].astype(np.int64))


class _DrawCounts(NamedTuple):
    of_units: Buffer
    of_rows: Buffer
    stream: Buffer


def _new_counts(bags: Bags) -> _DrawCounts:
    of_units = np.empty(bags.n_units + 64, np.uint16)
    of_rows = np.empty(bags.n_rows + 64, np.uint16) if len(bags.unit_of_row) else of_units
    return _DrawCounts(of_units, of_rows, np.empty(1, np.uint64))


@inner
def _fold(bags: Bags, seed: int) -> tuple[int, int]:
    """The first unit that a bag may not draw, and the number of such units."""
    fold = seed % bags.n_folds
    first = fold * bags.n_units // bags.n_folds
    return first, ((fold + 1) * bags.n_units // bags.n_folds - first) * (bags.n_folds > 1)


@inner
def _count_draws(bags: Bags, seed: int, grouped: bool, counts: _DrawCounts) -> None:
    """Sets how often each row is in the bag."""
    counts.stream[0] = scramble(seed)
    first_held, n_held = _fold(bags, seed)
    n_units = bags.n_units - n_held
    n_draws = bags.n_draws if bags.replace else min(bags.n_draws, n_units)
    # Without replacement, the smaller of the bag and the rest is drawn, so that few draws are repeats.
    inverted = not bags.replace and 2 * n_draws > n_units
    for unit in range(bags.n_units):
        counts.of_units[unit] = inverted & ((unit < first_held) | (unit >= first_held + n_held))
    remaining = n_units - n_draws if inverted else n_draws
    while remaining:
        for _ in range(remaining):
            unit = random_below(counts.stream, n_units)
            unit += n_held * (unit >= first_held)
            remaining -= bags.replace | (counts.of_units[unit] == inverted)
            counts.of_units[unit] = counts.of_units[unit] + 1 if bags.replace else not inverted
    for row in range(bags.n_rows if grouped else 0):
        counts.of_rows[row] = counts.of_units[bags.unit_of_row[row]]


@kernel
def _draw_roots(
    given_bags: Bags, seeds: Buffer, weights: Buffer, order: Buffer, scratch: _DrawCounts, result: Roots
) -> None:
    bags, counts, roots = pointers(given_bags), pointers(scratch), pointers(result)
    ordered, n_taken = len(order) > 0, 0
    for tree in range(len(seeds)):
        open_node = roots.open_nodes[tree]
        open_node.start, open_node.seed, open_node.depth = n_taken, scramble(~seeds[tree]), 0
        open_node.lowest, open_node.highest = -np.inf, np.inf
        _count_draws(bags, seeds[tree], len(given_bags.unit_of_row) > 0, counts)
        for i in range(bags.n_rows):
            row = as_int(pointers(order)[i]) if ordered else i
            count = as_single(counts.of_rows[row])
            roots.ids[n_taken], roots.weights[n_taken] = row, count * pointers(weights)[row]
            n_taken += counts.of_rows[row] > 0
        open_node.size = n_taken - open_node.start


@kernel
def _mark_left_out(given_bags: Bags, seeds: Buffer, scratch: _DrawCounts, result: Buffer) -> None:
    bags, counts, n_words = pointers(given_bags), pointers(scratch), result.shape[1]
    for tree in range(len(seeds)):
        first_held, n_held = _fold(bags, seeds[tree])
        for row in range(bags.n_rows if n_held else 0):
            counts.of_rows[row] = (bags.unit_of_row[row] < first_held) | (
                bags.unit_of_row[row] >= first_held + n_held
            )
        if not n_held:
            _count_draws(bags, seeds[tree], len(given_bags.unit_of_row) > 0, counts)
        for row in range(bags.n_rows, 64 * n_words):
            counts.of_rows[row] = 1
        for word in range(n_words):
            left_out = 0
            for part in range(0, 64, LANES):
                left_out |= bits(load(counts.of_rows + 64 * word + part) == 0) << part
            pointers(result)[tree * n_words + word] = left_out
