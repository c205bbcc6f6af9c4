"""Random numbers inside kernels. A stream is a pointer to the generator's state, which is one 64-bit word."""

import numpy as np

from weald.runtime.jit import as_int, inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import Lanes, lane_numbers


@inner
def scramble(seed: int) -> int:
    """A seed unrelated to the given one (the SplitMix64 finaliser)."""
    word = np.uint64(seed) + np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return as_int(word ^ (word >> np.uint64(31)))


@inner
def child_seeds(seed: int) -> tuple[int, int]:
    """Seeds for a node's two children, unrelated to each other and to the node's own random numbers."""
    first = scramble(seed)
    return first, first * 0x2545F4914F6CDD1D


@inner
def random_below(stream: Buffer, bound: int) -> int:
    """A whole number from zero up to `bound`, which is at most 2**32 (Knuth's 64-bit generator)."""
    word = np.uint64(stream[0]) * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    stream[0] = word
    return as_int(((word >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


@inner
def random_lanes(stream: Buffer) -> Lanes:
    """In each lane, a whole number below 2**16."""
    word = (lane_numbers() + random_below(stream, 1 << 30)) * 0x2C1B3C6D
    return (word * (word >> 15) >> 8) & 0xFFFF
