"""Intervals over seeds, and the rules that turn them into verdicts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, stdev

from scipy import special

MARGIN = 2.0  # points within which two numbers match
FEWEST_RUNS = 3


@dataclass(frozen=True)
class Sample:
    mean: float
    sd: float
    n: int

    @classmethod
    def of(cls, values: Iterable[float]) -> Sample:
        """NaN, which a diverged run has, is left out."""
        kept = [float(value) for value in values if not math.isnan(value)]
        n = len(kept)
        return cls(fmean(kept) if n else math.nan, stdev(kept) if n > 1 else math.nan, n)


@dataclass(frozen=True)
class Interval:
    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan


def mean_interval(sample: Sample, level: float = 0.95) -> Interval:
    return _t_interval(sample.mean, sample.sd / math.sqrt(sample.n or 1), sample.n - 1, level)


def t_interval(values: Iterable[float]) -> tuple[float, float]:
    """For seaborn's `errorbar`: 95%, and none with too few runs."""
    interval = (
        mean_interval(sample) if (sample := Sample.of(values)).n >= FEWEST_RUNS else Interval()
    )
    return interval.low, interval.high


def welch_interval(a: Sample, b: Sample, level: float) -> Interval:
    """For the difference of means, a − b."""
    if min(a.n, b.n) < 2:
        return Interval(a.mean - b.mean)
    va, vb = a.sd**2 / a.n, b.sd**2 / b.n
    freedom = (va + vb) ** 2 / (va**2 / (a.n - 1) + vb**2 / (b.n - 1)) if va + vb else 1
    return _t_interval(a.mean - b.mean, math.sqrt(va + vb), freedom, level)


def variance_ratio_interval(a: Sample, b: Sample) -> Interval:
    """The 95% F interval for var(a) / var(b)."""
    if min(a.n, b.n) < 2 or not b.sd:
        return Interval()
    ratio = (a.sd / b.sd) ** 2
    low, high = ratio / special.fdtri(a.n - 1, b.n - 1, [0.975, 0.025])
    return Interval(ratio, float(low), float(high))


def match_verdict(difference: Interval) -> str:
    if difference.low >= -MARGIN and difference.high <= MARGIN:
        return "matches"
    if difference.low > MARGIN:
        return "higher"
    return "lower" if difference.high < -MARGIN else "inconclusive"


def side_verdict(interval: Interval, bound: float, sign: int) -> str:
    """Does the interval lie above the bound (sign 1), or below it (sign -1)?"""
    ends = [(end - bound) * sign for end in (interval.low, interval.high)]
    if all(end > 0 for end in ends):
        return "supported"
    return "contradicted" if all(end < 0 for end in ends) else "inconclusive"


def _t_interval(estimate: float, error: float, freedom: float, level: float) -> Interval:
    half = float(special.stdtrit(freedom, (1 + level) / 2)) * error if freedom > 0 else math.nan
    return Interval(estimate, estimate - half, estimate + half)
