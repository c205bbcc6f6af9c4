"""Finds where a sorted column breaks: the places that no merged rank or bin may span.

A break is a step between neighbouring values that is much wider than the spread of the rows on one side of it.
So there is one between the rest of a column and a far outlier or a placeholder such as -9999, one at each hole
between clusters, and one on each side of a value that is repeated among values that are not.
"""

from weald.dataset.ranks.sorting import value_of
from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer

FEWEST_NEIGHBOURS = 8  # Rows. With `WIDER`, about one step in 200,000 of a smooth column is a break.
WIDER = 4.0
_CHUNK = 128


@inner
def find_breaks(keys: Buffer, n_keys: int, neighbours: int, most: int, places: Buffer) -> int:
    """Lists the places in the sorted `keys` that follow a break, and returns their number.

    While there are more than `most`, the spread is taken over twice as many rows, which leaves the clearest.
    `places` needs room for one more.
    """
    first, count = 1, 0
    while first < n_keys and most:
        stop, n_found = min(first + _CHUNK, n_keys), 1
        if neighbours < first and stop + neighbours <= n_keys:
            n_found = 0  # This loop compiles to SIMD, and nearly always shows that the next is not needed.
            for at in range(first, stop):
                n_found += _breaks_from_below(keys, at, neighbours) | _breaks_from_above(keys, at, neighbours)
        for at in range(first, stop if n_found else first):
            below = at > neighbours and _breaks_from_below(keys, at, neighbours)
            above = at + neighbours < n_keys and _breaks_from_above(keys, at, neighbours)
            places[min(count, most)] = at
            count += below | above
        first = stop
        if count > most:
            first, count, neighbours = 1, 0, 2 * neighbours
    return count


@inner
def _breaks_from_below(keys: Buffer, at: int, neighbours: int) -> bool:
    low = value_of(keys[at - 1])
    return WIDER * (low - value_of(keys[at - 1 - neighbours])) < value_of(keys[at]) - low


@inner
def _breaks_from_above(keys: Buffer, at: int, neighbours: int) -> bool:
    high = value_of(keys[at])
    return WIDER * (value_of(keys[at + neighbours]) - high) < high - value_of(keys[at - 1])
