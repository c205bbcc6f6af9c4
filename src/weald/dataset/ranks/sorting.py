"""Radix sort of floats. Numba's own sort is a slower comparison sort, and takes seconds to compile."""

from typing import NamedTuple

import numpy as np

from weald.runtime.jit import as_int, inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import lowest_bit

FIBONACCI = 0x9E3779B97F4A7C15 - (1 << 64)  # Multiplying by it spreads any pattern over the high bits.
_LOWEST = -(1 << 63)
_HIGH_BITS = -1 << 28  # Three digits of twelve bits, or four of nine.


class Keyed(NamedTuple):
    keys: Buffer
    ids: Buffer


@inner
def key_of(value: float) -> int:
    """An integer that sorts as the value does, with missing values first and both zeros alike."""
    word = as_int(np.float64(value).view(np.int64))
    key = _LOWEST - word if word < 0 else word
    return key if value == value else _LOWEST


@inner
def value_of(key: int) -> float:
    return np.int64(_LOWEST - key if key < 0 else key).view(np.float64)


@inner
def radix_sort(items: Keyed, spare: Keyed, count: int, buckets: Buffer) -> Keyed:
    """Sorts by key, and returns whichever of the two lists ends up holding the result.

    A double's high half nearly always decides its place, so the low half is sorted by only if that fails.
    """
    differing = 0
    for i in range(count):
        differing |= items.keys[i] ^ items.keys[0]
    for wanted in (_HIGH_BITS, -1):
        items, spare = _sort_by_bits(items, spare, count, differing & wanted, buckets)
        if not differing & ~wanted or _insertion_sort(items, count, 2 * count):
            break
    return items


@inner
def _insertion_sort(items: Keyed, count: int, most_moves: int) -> bool:
    """Gives up, with no item lost, once it has made too many moves. Returns whether it finished."""
    for i in range(1, count):
        key, id_, at = items.keys[i], items.ids[i], i
        while at and items.keys[at - 1] > key:
            items.keys[at], items.ids[at] = items.keys[at - 1], items.ids[at - 1]
            at -= 1
        items.keys[at], items.ids[at] = key, id_
        most_moves -= i - at
        if most_moves < 0:
            return False
    return True


@inner
def _sort_by_bits(
    items: Keyed, spare: Keyed, count: int, differing: int, buckets: Buffer
) -> tuple[Keyed, Keyed]:
    digit_bits = 12 if count > 8192 else 9 if count > 128 else 4
    mask = (1 << digit_bits) - 1
    while differing:
        shift = min(lowest_bit(differing), 64 - digit_bits)
        differing &= ~(mask << shift)
        for digit in range(mask + 1):
            buckets[digit] = 0
        for i in range(count):
            buckets[((items.keys[i] ^ _LOWEST) >> shift) & mask] += 1
        start = 0
        for digit in range(mask + 1):
            start, buckets[digit] = start + buckets[digit], start
        for i in range(count):
            key = items.keys[i]
            digit = ((key ^ _LOWEST) >> shift) & mask
            place = buckets[digit]
            spare.keys[place], spare.ids[place], buckets[digit] = key, items.ids[i], place + 1
        items, spare = spare, items
    return items, spare
