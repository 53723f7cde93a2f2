"""Shares a budget of candidates among recall channels, by Thompson sampling on an additive model.

The reward, treatment CTR less control CTR, is taken as a sum of a smooth curve for each channel's
share. So every minute teaches about every allocation, and none need be listed.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastbandit import saving
from fastbandit.aliases import Floats
from fastbandit.saving.container import stored
from fastbandit.settings import number, random_key, whole_number
from fastbandit_kernels.gate import Gate

MAX_CHANNELS = 100
MAX_BUDGET = 10**6
WAVES = np.arange(1, 7)
# The prior's spread, against the usual CTR: of a curve's slope, then of each of its waves.
SPREADS = np.r_[0.3, 0.15 / WAVES**2]
MISFIT = 0.01  # what the model may miss in one observation, against the usual CTR
Limits = int | Mapping[str, int]


class QuotaTuner:
    """`minimum` and `maximum` bound each channel's quota: one number, or a dict by channel.
    What it has learnt halves over `half_life` observations.

    >>> tuner = QuotaTuner(["recent", "similar", "popular"], 300, seed=0)
    >>> sum(tuner.propose().values())
    300
    >>> tuner.observe(treatment=(52, 1000), control=(47, 1000))
    """

    _kind = "QuotaTuner"

    def __init__(
        self,
        channels: Iterable[str],
        budget: int,
        seed: int | None = None,
        *,
        minimum: Limits = 1,
        maximum: Limits = MAX_BUDGET,
        half_life: float = 4320,
    ) -> None:
        self.channels = channel_names(channels)
        self.budget = whole_number("budget", budget, 1, MAX_BUDGET)
        self._low, self._high = (
            self._limits("minimum", minimum, 0),
            self._limits("maximum", maximum, MAX_BUDGET),
        )
        if (self._low > self._high).any() or not self._low.sum() <= budget <= self._high.sum():
            raise ValueError(
                f"no quotas from {self._low.tolist()} to {self._high.tolist()} fit a budget "
                f"of {budget}"
            )
        self._half_life = number("half_life", half_life, 1)
        self._key, self._seeded, self._proposals = random_key(seed), seed is not None, 0
        size = 1 + len(self.channels) * len(SPREADS)
        self._sums = np.zeros((size, size + 1))  # the precision, and beside it precision times mean
        self._traffic = np.zeros(2)  # clicks and views
        self._proposed: dict[str, int] | None = None
        self._lock = Gate()  # so that a save is of one instant

    def propose(self) -> dict[str, int]:
        """An allocation to try next."""
        with self._lock:
            self._proposals += 1
            self._proposed = self._allocate(np.random.default_rng([self._key, self._proposals]))
            return dict(self._proposed)

    def best(self) -> dict[str, int]:
        """The allocation that it would keep if it stopped exploring."""
        with self._lock:
            return self._allocate(None)

    def observe(
        self,
        treatment: tuple[int, int],
        control: tuple[int, int],
        *,
        allocation: Mapping[str, int] | None = None,
    ) -> None:
        """Each group's (clicks, views), under the allocation last proposed unless another is
        given. A period in which either group had no views teaches nothing."""
        counts = np.array([_counts("treatment", treatment), _counts("control", control)])
        allocation = self._proposed if allocation is None else allocation
        if allocation is None:
            raise ValueError("nothing has been proposed yet: call propose, or pass the allocation")
        quotas = checked_quotas(allocation, self.channels)
        if sum(quotas.values()) != self.budget:
            raise ValueError(f"the allocation must add up to {self.budget}, got {quotas!r:.200}")
        if counts[:, 1].all():
            with self._lock:
                self._learn(counts, quotas)

    def _learn(self, counts: Floats, quotas: dict[str, int]) -> None:
        kept = 0.5 ** (1 / self._half_life)
        self._traffic = kept * self._traffic + counts.sum(0)
        # This period's click rate sets its noise; a thin one leans on the usual rate.
        rate = (counts[:, 0].sum() + 5) / (counts[:, 1].sum() + 5 / self._usual_rate)
        variance = rate * (1 - rate) * (1 / counts[:, 1]).sum() + (MISFIT * self._usual_rate) ** 2
        x = np.r_[1, self._curves(np.array(list(quotas.values()))).ravel()]
        reward = np.subtract(*(counts[:, 0] / counts[:, 1]))
        self._sums = kept * self._sums + np.outer(x, np.r_[x, reward]) / variance

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes all that it knows, and its last proposal, for `fastbandit.load`."""
        saving.save(self, path)

    @property
    def _usual_rate(self) -> float:
        return float((self._traffic[0] + 0.5) / (self._traffic[1] + 1))

    def _limits(self, name: str, given: Limits, usual: int) -> NDArray[np.int64]:
        own = given if isinstance(given, Mapping) else dict.fromkeys(self.channels, given)
        return np.array(list(checked_quotas(own, self.channels, usual, name).values()))

    def _curves(self, quotas: NDArray[Any]) -> Floats:
        """The waves are in the root of the share, as a channel's first few items matter most."""
        shares = np.clip(quotas / self.budget, 0, 1)[..., None]
        return np.concatenate([shares, np.cos(np.pi * WAVES * np.sqrt(shares))], -1)

    def _allocate(self, rng: np.random.Generator | None) -> dict[str, int]:
        spreads = self._usual_rate * np.r_[1, np.tile(SPREADS, len(self.channels))]
        precision = self._sums[:, :-1] * np.outer(spreads, spreads) + np.eye(len(spreads))
        pull = self._sums[:, -1] * spreads
        mean = np.linalg.solve(precision, pull)
        quotas = self._climb(mean * spreads, self._even(), self._low, self._high)
        if rng:
            # Live traffic gets each draw's best allocation within one even share of the mean's.
            draw = mean + np.linalg.solve(
                np.linalg.cholesky(precision).T, rng.normal(size=len(pull))
            )
            reach = max(self.budget // len(quotas), 1)
            low, high = (
                np.maximum(quotas - reach, self._low),
                np.minimum(quotas + reach, self._high),
            )
            quotas = self._climb(draw * spreads, quotas, low, high)
        return dict(zip(self.channels, quotas.tolist(), strict=True))

    def _even(self) -> NDArray[np.int64]:
        quotas = self._low.copy()
        while left := self.budget - quotas.sum():
            open_ones = np.flatnonzero(quotas < self._high)[:left]
            quotas[open_ones] = np.minimum(quotas + left // len(open_ones), self._high)[open_ones]
        return quotas

    def _climb(
        self, weights: Floats, start: NDArray[np.int64], low: Any, high: Any
    ) -> NDArray[np.int64]:
        """Moves items from one channel to another while that gains, in ever smaller lots."""
        quotas, lot, by_channel = start.copy(), self.budget, weights[1:].reshape(len(start), -1)
        while lot:
            less, same, more = (self._curves(quotas + lot * np.c_[[-1, 0, 1]]) * by_channel).sum(-1)
            gains = np.add.outer(
                np.where(quotas + lot <= high, more - same, -np.inf),
                np.where(quotas - lot >= low, less - same, -np.inf),
            )
            np.fill_diagonal(gains, -np.inf)
            if gains.max() > 1e-15:
                quotas[list(np.unravel_index(gains.argmax(), gains.shape))] += lot, -lot
            else:
                lot //= 2
        return quotas

    def _pack(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        limits = {
            name: dict(zip(self.channels, values.tolist(), strict=True))
            for name, values in (("minimum", self._low), ("maximum", self._high))
        }
        settings = {"channels": self.channels, "budget": self.budget, "half_life": self._half_life}
        with self._lock:  # no copies, since the arrays are replaced and never changed
            state = {"key": self._key if self._seeded else None, "proposals": self._proposals}
            fields = {"settings": settings | limits, "proposed": self._proposed, **state}
            return fields, {"sums": self._sums, "traffic": self._traffic[None]}

    @classmethod
    def _unpack(cls, fields: dict[str, Any], arrays: dict[str, Floats], seed: int | None) -> Self:
        tuner = cls(seed=seed, **fields["settings"])
        tuner._sums[:] = stored(arrays, "sums", tuner._sums.shape)
        clicks, views = tuner._traffic[:] = stored(arrays, "traffic", (2,))
        if not 0 <= clicks <= views:
            raise ValueError(f"the traffic has {clicks:g} clicks in {views:g} views")
        if fields["proposed"] is not None:
            tuner._proposed = checked_quotas(fields["proposed"], tuner.channels)
        if seed is None and fields["key"] is not None:
            tuner._key, tuner._seeded = whole_number("key", fields["key"], 0), True
            tuner._proposals = whole_number("proposals", fields["proposals"], 0)
        return tuner

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.from_bytes, (saving.to_bytes(self),)


def channel_names(channels: Iterable[str]) -> tuple[str, ...]:
    names = tuple(channels) if np.iterable(channels) and not isinstance(channels, str) else (None,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"channels must be named by str, got {channels!r:.60}")
    if not 1 <= len(set(names)) == len(names) <= MAX_CHANNELS:
        raise ValueError(f"expected from 1 to {MAX_CHANNELS} distinct channels, got {names!r:.200}")
    return tuple(map(str, names))


def checked_quotas(
    quotas: Mapping[str, int], channels: Iterable[str], usual: int = 0, name: str = "a quota"
) -> dict[str, int]:
    """One for each channel, in their order."""
    if not isinstance(quotas, Mapping):
        raise TypeError(f"expected a dict of quotas by channel, got {quotas!r:.60}")
    known = {channel: quotas.get(channel, usual) for channel in channels}
    if not quotas.keys() <= known.keys():
        unknown = next(channel for channel in quotas if channel not in known)
        raise ValueError(f"unknown channel {unknown!r:.60}: expected one of {list(known)!r:.200}")
    if all(type(quota) is int and 0 <= quota <= MAX_BUDGET for quota in known.values()):
        return known
    return {channel: whole_number(name, quota, 0, MAX_BUDGET) for channel, quota in known.items()}


def _counts(group: str, pair: Any) -> tuple[float, float]:
    if not np.iterable(pair) or len(pair := tuple(pair)) != 2:
        raise TypeError(f"{group} must be (clicks, views), got {pair!r:.60}")
    clicks, views = (
        number(f"the {group}'s {n}", v, 0, 1e15)
        for n, v in zip(("clicks", "views"), pair, strict=True)
    )
    if clicks > views:
        raise ValueError(f"the {group} has more clicks than views: {clicks:g} of {views:g}")
    return clicks, views
