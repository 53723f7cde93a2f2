"""Intervals for means measured on one log, and for differences and ratios between them."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastbandit.aliases import Floats

Interval = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)


class Clicks(NamedTuple):
    """Rewards that are mostly `usual`, and otherwise depart from it by about `size`."""

    usual: float = 0.0
    size: float = 1.0

    def rate(self, value: float) -> float:
        return (value - self.usual) / self.size


@dataclass(frozen=True)
class Estimate:
    value: float
    noise: Floats  # what each independent group of rows adds to the error
    runs: Floats  # each run's departure from the mean, scaled to the part that counts
    rows: float  # in one run
    groups: float  # independent ones among those rows
    clicks: Clicks | None
    bias: float = 0.0  # how far the value lies from where all the above would put it
    is_weighted: bool = False  # by importance weights
    unknown: Interval = (0.0, 0.0)  # how far below and above what the log doesn't show may move it
    reward_range: Interval = UNBOUNDED  # past which that can't
    least_errors: Interval = (
        0.0,
        0.0,
    )  # below and above, from a tail that its rows may have missed

    def covariance(self, other: "Estimate") -> float:
        """From the log's sampling noise and the spread between runs."""
        shared = float(self.noise @ other.noise)
        if len(self.runs) > 1 and len(other.runs) > 1:
            shared += float(self.runs @ other.runs) / (len(self.runs) - 1)
        return shared

    def margins(self, level: float) -> tuple[float, float]:
        """How far noise makes the interval reach below and above the value."""
        if self.bias:
            below, above = replace(self, value=self.value - self.bias, bias=0).margins(level)
            return max(below + self.bias, 0), max(above - self.bias, 0)
        if self.groups < 2 and (self.rows >= 2 or not self.clicks):
            return math.inf, math.inf
        variance, noise = self.covariance(self), float(self.noise @ self.noise)
        freedom = max(self.groups - 1, 1)
        small_sample = 1 + 1 / freedom
        if variance > noise:  # Satterthwaite's
            shares = noise / variance, 1 - noise / variance
            freedom = 1 / (shares[0] ** 2 / freedom + shares[1] ** 2 / (len(self.runs) - 1))
        t = student_quantile(level, max(int(freedom), 1))
        error = math.sqrt(variance * small_sample)
        skew = float((self.noise / error) ** 2 @ self.noise) / error if error else 0
        skewed = error * _unskewed(t, skew), -error * _unskewed(-t, skew)
        if not self.clicks:
            below, above = self.least_errors
            return max(skewed[0], t * below), max(skewed[1], t * above)
        margins = _wilson(
            self.clicks.rate(self.value),
            variance * small_sample / self.clicks.size**2,
            self.rows,
            t,
        )
        below, above = margins if self.clicks.size > 0 else margins[::-1]
        below, above = below * abs(self.clicks.size), above * abs(self.clicks.size)
        if self.is_weighted:  # a few heavy rows skew it far more than its click rate implies
            return (below, max(above, skewed[1])) if skew > 0 else (max(below, skewed[0]), above)
        return below, above

    def interval(self, level: float) -> Interval:
        below, above = self.margins(level)
        low, high, (least, most) = self.value - below, self.value + above, self.reward_range
        return (
            min(low, max(low - self.unknown[0], least)),
            max(high, min(high + self.unknown[1], most)),
        )


def mean_interval(values: Floats, level: float) -> Interval:
    """Student's, for the mean of independent values."""
    if len(values) < 2:
        return UNBOUNDED
    margin = student_quantile(level, len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean() - margin), float(values.mean() + margin)


def difference_interval(a: Estimate, b: Estimate, level: float) -> Interval:
    """For a - b, from each one's margins (Zou and Donner's method of variance recovery)."""
    (a_below, a_above), (b_below, b_above) = a.margins(level), b.margins(level)
    if math.isinf(a_below + b_below):
        return UNBOUNDED
    correlation, gap = _correlation(a, b), a.value - b.value

    def joint(one: float, other: float, least: float) -> float:
        margin = math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))
        return max(margin, least, 1e-10 * abs(b.value))  # so that rounding never earns a verdict

    below, above = _paired_margins(a, b, level)
    return (
        gap - joint(a_below, b_above, below) - a.unknown[0] - b.unknown[1],
        gap + joint(a_above, b_below, above) + a.unknown[1] + b.unknown[0],
    )


def _paired_margins(a: Estimate, b: Estimate, level: float) -> tuple[float, float]:
    """Of the difference itself. One huge reward in both can make their own margins cancel."""
    if a.clicks == Clicks():
        return 0, 0
    groups = min(a.groups, b.groups)
    return Estimate(0, a.noise - b.noise, np.zeros(1), groups, groups, None).margins(level)


def lift_interval(a: Estimate, b: Estimate, level: float) -> Interval:
    """For (a - b) / |b|, by Fieller's method, so that the noise in b counts too."""
    (a_below, a_above), (b_below, b_above) = a.margins(level), b.margins(level)
    if math.isinf(a_below) or b.value - b_below <= 0 <= b.value + b_above:
        return UNBOUNDED
    correlation, size, sign = _correlation(a, b), abs(b.value), math.copysign(1, b.value)

    def end(side: int, a_margin: float, b_margin: float) -> float:
        square = size**2 - b_margin**2
        if square <= 0:
            return side * math.inf
        middle = a.value * size - sign * correlation * a_margin * b_margin
        root = math.sqrt(max(middle**2 - square * (a.value**2 - a_margin**2), 0))
        return (middle + side * root) / square - sign

    below, above = (margin / size for margin in a.unknown)
    return end(-1, a_below, b_above) - below, end(1, a_above, b_below) + above


def _wilson(rate: float, variance: float, rows: float, t: float) -> tuple[float, float]:
    """Margins that hold up with few clicks, at the size that the variance implies."""
    p = min(max(rate, 0), 1)  # a weighted or corrected estimate may stray
    size = min(rows, p * (1 - p) / variance) if variance and 0 < p < 1 else rows
    centre = (p + t * t / (2 * size)) / (1 + t * t / size)
    half = t * math.sqrt(p * (1 - p) / size + (t / (2 * size)) ** 2) / (1 + t * t / size)
    least = 0 if p == rate else t * math.sqrt(variance)
    return max(rate - max(centre - half, 0), least), max(min(centre + half, 1) - rate, least)


def _unskewed(t: float, skew: float) -> float:
    """Hall's (1992) correction. A sample that misses the rare large rewards looks too certain."""
    if abs(skew) < 1e-6:
        return t
    return 3 / skew * (math.cbrt(1 + skew * (t - skew / 6)) - 1)


def _correlation(a: Estimate, b: Estimate) -> float:
    scale = math.sqrt(a.covariance(a) * b.covariance(b))
    return a.covariance(b) / scale if scale else 0


@lru_cache(maxsize=256)
def student_quantile(level: float, freedom: int) -> float:
    """The t within which Student's distribution has mass `level`. Not worth depending on SciPy."""
    if freedom >= 30:
        z = NormalDist().inv_cdf((1 + level) / 2)
        return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    # With t = sqrt(freedom)·tan(angle), the density is cos(angle) ** (freedom - 1).
    edges = np.linspace(0, math.pi / 2, 4097)
    mass = np.concatenate([[0], np.cumsum(np.cos(edges[1:] - edges[1] / 2) ** (freedom - 1))])
    return math.sqrt(freedom) * math.tan(np.interp(level * mass[-1], mass, edges))
