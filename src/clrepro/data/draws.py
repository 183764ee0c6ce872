"""Seeded draws of the permutations and angles that define tasks.

Every possible task belongs to exactly one stream (test, tuning or meta-training) whatever the
seed, so the three never overlap. A stream repeats a task only once it has used all of its own.
"""

import math
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

STREAMS = ("test", "tuning", "meta")

Indices = NDArray[np.int64]


def generator(*labels: int | str) -> np.random.Generator:
    """An independent generator for each list of labels, such as (seed, "order", task)."""
    return np.random.default_rng([zlib.crc32(repr(label).encode()) for label in labels])


def angles(max_angle: int, stream: str, rng: np.random.Generator) -> Iterator[int]:
    """Whole degrees, never 0; each stream owns every third one."""
    own = np.arange(1 + STREAMS.index(stream), max_angle + 1, len(STREAMS))
    while True:
        yield from rng.permutation(own).tolist()


def permutations(n: int, stream: str, rng: np.random.Generator) -> Iterator[Indices]:
    """Permutations of n ≥ 4 items, never the identity; each stream owns a third of them."""
    owner = STREAMS.index(stream)
    available = math.factorial(n) // len(STREAMS) - (owner == 0)
    identity = np.arange(n).tobytes()
    used: set[bytes] = set()
    while True:
        order = rng.permutation(n)
        if _owner(order) == owner and (key := order.tobytes()) != identity and key not in used:
            used = used | {key} if len(used) + 1 < available else set()
            yield order


def pixel_order(block_order: Indices, block: int) -> Indices:
    """The pixel permutation that puts block `block_order[k]` in place k, row by row."""
    across = math.isqrt(len(block_order))
    pixels = np.arange((across * block) ** 2).reshape(across, block, across, block)
    blocks = pixels.swapaxes(1, 2).reshape(-1, block, block)[block_order]
    return blocks.reshape(across, across, block, block).swapaxes(1, 2).ravel()


def _owner(order: Indices) -> int:
    """The lexicographic rank modulo 3, to which only the last three items contribute."""
    a, b, c = order[-3:].tolist()
    return (2 * ((b < a) + (c < a)) + (c < b)) % len(STREAMS)
