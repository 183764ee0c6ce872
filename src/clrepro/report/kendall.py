"""Kendall's tau between two random permutations, for HM's Fig. 3a."""

import math

import numpy as np
from numpy.typing import NDArray


def sample_tau(n: int, trials: int, seed: int = 0) -> NDArray[np.float64]:
    """The discordant pairs of two uniform permutations are the inversions of one.

    Item i of a uniform permutation is inverted with 0 to i earlier items, uniformly and
    independently (its Lehmer code), so a trial costs n draws rather than a sort.
    """
    rng = np.random.default_rng(seed)
    inversions = np.zeros(trials, dtype=np.int32)
    for i in range(1, n):
        inversions += rng.integers(0, i + 1, trials, dtype=np.int32)
    return 1 - 2 * inversions / math.comb(n, 2)


def exact_sd(n: int) -> float:
    return math.sqrt(2 * (2 * n + 5) / (9 * n * (n - 1)))
