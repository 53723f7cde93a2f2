"""Importance weights for slates whose propensities are conditional on the earlier slots.

The exact weight of a slot is the product of its slate's ratios so far. After a few slots the log
holds almost no slate that starts as the target's does, and those products are nearly all 0. Later
slots are judged under the position-based model instead: an arm's reward is its
own appeal to that user, times the attention that its position gets, on top of what an unseen arm
earns. An arm that the target wants in such a slot was either still on offer there, and takes that
slot's own ratio, or had been shown already, and its reward there is rescaled to the new position.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Codes, Floats
from fastbandit.evaluation.intervals import Interval
from fastbandit.evaluation.reward_models import RewardModel
from fastbandit.evaluation.targets import CHUNK_CELLS, SLATES_TO_SAMPLE, Slots, _frozen
from fastbandit.evaluation.traffic import WHOLE, require_propensities
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.progress import progress_bar
from fastbandit_kernels.chances import chance_rows
from fastbandit_kernels.pools import find_places

FEWEST_SLATES = 100  # the effective size at which a slot's exact weights are used


@dataclass
class Terms:
    """What `sum_terms` takes of a target, for each row of the log."""

    ratios: Floats
    expected: Floats  # the reward model's mean for the target's choice; empty without a model
    moved_weights: Floats = field(default_factory=lambda: np.empty(0))
    moved_rewards: Floats = field(default_factory=lambda: np.empty(0))
    exact_slots: int | None = None  # if later ones rest on the position-based model
    unknown: Interval = (0.0, 0.0)  # how far below and above that model's errors may put the truth
    is_products_only: bool = False  # a slate's exact weights, however few of them are above 0


class Slates:
    """A log's slates. Its arrays are in the order of `rows`: slate by slate, slot by slot."""

    def __init__(self, log: Log, slots: Slots) -> None:
        self.log, self.rows = log, slots.chain
        self.starts = np.flatnonzero(np.diff(slots.slates[self.rows], prepend=-1))
        self.lengths = np.diff(self.starts, append=len(log))
        self.first = np.repeat(self.starts, self.lengths)
        self.depths = np.arange(len(log)) - self.first
        self.rewards = log.rewards[self.rows]
        self.inverses = 1 / require_propensities(log)[self.rows]
        self.weights = np.ones(len(log)) if log.weights is None else log.weights[self.rows]

    def terms(
        self, ratios: Floats, policy: Policy, model: RewardModel | None, predicted: Floats, key: int
    ) -> Terms:
        """From each row's own ratio, in the log's order."""
        products = self._accumulate(np.multiply, ratios[self.rows])
        exact = self._exact_slots(products)
        is_exact = exact == self.lengths.max()
        if is_exact and not model:
            return Terms(self._in_log_order(products), np.empty(0))
        expected, weights, into, out_of, otherwise = np.zeros((5, len(self.rows)))
        attention, other = self.attentions
        for part, table in self._chances(policy, key):
            depths, places, lines = self.depths[part], self.places[part], np.arange(len(table))
            later = lines[depths >= exact]
            products[part][later] = table[later, places[later]] * self.inverses[part][later]
            for gap in range(1, depths.max() + 1):
                later = later[depths[later] >= gap]
                chances, earlier = table[later, places[later - gap]], later - gap
                table[later, places[earlier]] = 0  # the model need not guess what was seen
                moved = chances * attention.moved(part.start + earlier, gap)
                weights[part][later] += chances
                into[part][later] += moved
                out_of[part][earlier] += moved
                if other is not attention:
                    otherwise[part][later] += chances * other.moved(part.start + earlier, gap)
            if model:
                lines, wanted = np.nonzero(table)
                rows, firsts = self.rows[part][lines], self.rows[self.first[part][lines]]
                offers = self.log._offers
                arms = offers.members[offers.offsets[offers.pool[firsts]] + wanted]
                shares = table[lines, wanted] * model.predict(rows.astype(np.int32), arms)
                expected[part] = np.bincount(lines, shares, len(table))
        terms = Terms(
            self._in_log_order(products), self._in_log_order(expected) if model else np.empty(0)
        )
        if not is_exact:
            values = _ratio(
                self._by_slot(products * attention.gains + into), self._by_slot(products + weights)
            )
            residuals = self.rewards - (predicted[self.rows] if model else 0)
            terms.exact_slots = exact
            shift, doubt = self._interaction(values, attention.gains, residuals, exact), 0.0
            moved = into + attention.unseen * weights
            if other is not attention:
                gaps = otherwise + other.unseen * weights - moved
                doubt = abs(float(np.average(gaps, weights=self.weights)))
            terms.unknown = doubt + max(-shift, 0), doubt + max(shift, 0)
            terms.moved_weights = self._in_log_order(weights)
            terms.moved_rewards = self._in_log_order(moved + attention.noise(into, out_of))
        return terms

    def exact_terms(self, ratios: Floats, expected: Floats) -> Terms:
        """For a target of which only the chances after the logger's own slots are known."""
        products = self._accumulate(np.multiply, ratios[self.rows])
        if len(expected):
            before = self._in_log_order(np.where(self.depths, np.roll(products, 1), 1))
            # Centred, so that slates the log lacks count as usual ones, not as earning nothing.
            expected = expected.mean() + before * (expected - expected.mean())
        return Terms(self._in_log_order(products), expected, is_products_only=True)

    @cached_property
    def places(self) -> Codes:
        """Where each shown arm stands among the candidates of its slate's first slot."""
        offers = self.log._offers
        shown, pools = offers.shown().codes[self.rows], offers.pool[self.rows[self.first]]
        return find_places(shown, pools, offers.offsets, offers.members, len(offers.ids))

    @cached_property
    def has_one_pool_a_slate(self) -> bool:
        sizes = self.log._offers.sizes()[self.rows]
        return bool((self.places >= 0).all() and (sizes + self.depths == sizes[self.first]).all())

    @cached_property
    def attentions(self) -> tuple["Attention", "Attention"]:
        """The likeliest, and another that the log can't rule out, which may be the same."""
        likely, other = _unseen_rewards(self.rewards)
        attention = Attention(self, likely)
        return attention, attention if other == likely else Attention(self, other)

    def _exact_slots(self, products: Floats) -> int:
        """How many slots have exact weights that are many enough, and average 1 as they must."""
        counts, totals = self._by_slot(np.ones(len(products))), self._by_slot(products)
        squares = self._by_slot(self.weights * products**2)
        slates = _ratio(counts**2, self._by_slot(self.weights))
        sizes, means = _ratio(totals**2, squares), totals / counts
        errors = means * np.sqrt(np.maximum(_ratio(np.ones(len(sizes)), sizes) - 1 / slates, 0))
        holds = (sizes >= np.minimum(FEWEST_SLATES, slates / 2)) & (means + 2 * errors >= WHOLE)
        return 1 + int(np.argmin(np.r_[holds[1:], False]))

    def _interaction(self, values: Floats, earned: Floats, residuals: Floats, exact: int) -> float:
        """Where a click ends the visit, a target that earns more early on earns less later.

        This is the log's own slope of a slot's reward on the earlier ones, times that gain.
        """
        counts = self._by_slot(np.ones(len(residuals)))
        residuals = residuals - (self._by_slot(residuals) / counts)[self.depths]
        earlier = self._accumulate(np.add, residuals) - residuals
        slopes = _ratio(self._by_slot(earlier * residuals), self._by_slot(earlier**2))
        gains = values - self._by_slot(earned) / counts
        scales = np.maximum(_ratio(abs(values) * counts, self._by_slot(abs(earned))), 1)
        shifts = slopes * (gains.cumsum() - gains) * scales * counts
        return float(shifts[exact:].sum() / counts.sum())

    def _chances(self, policy: Policy, key: int) -> Iterator[tuple[slice, Floats]]:
        """Whole slates, and the chance of each candidate at each slot as the policy fills them."""
        log, policy = self.log, _frozen(policy, self.log)
        cells = log._offers.largest_pool * self.lengths.max()
        step = max(CHUNK_CELLS // max(cells, policy._schema.width if policy._schema else 0), 1)
        draws = max(SLATES_TO_SAMPLE // len(self.starts), 2)
        with progress_bar("Filling slates") as report:
            for start in range(0, len(self.starts), step):
                starts, lengths = (
                    each[start : start + step] for each in (self.starts, self.lengths)
                )
                firsts = log[self.rows[starts]]
                pools, which = np.unique(firsts._offers.pool, return_inverse=True)
                lists, contexts = log._offers.pools(pools), firsts._encode(policy._schema)
                codes = which.astype(np.int32), (lengths - 1).astype(np.int32)
                table = chance_rows(policy, contexts, lists, *codes, draws, key ^ start, True)
                yield slice(starts[0], starts[0] + len(table)), table
                report((starts[0] + len(table)) / len(log))

    def _accumulate(self, operation: np.ufunc, values: Floats) -> Floats:
        """Along each slate."""
        totals, starts, lengths = values.copy(), self.starts, self.lengths
        for depth in range(1, lengths.max()):
            starts, lengths = starts[lengths > depth], lengths[lengths > depth]
            totals[starts + depth] = operation(totals[starts + depth - 1], values[starts + depth])
        return totals

    def _by_slot(self, values: Floats) -> Floats:
        return np.bincount(self.depths, self.weights * values).astype(float)

    def _in_log_order(self, values: NDArray[np.floating]) -> Floats:
        ordered = np.empty(len(values))
        ordered[self.rows] = values
        return ordered


class Attention:
    """Of each position, if an arm that gets none earns `unseen`."""

    def __init__(self, slates: Slates, unseen: float) -> None:
        self.slates, self.unseen, self.gains = slates, unseen, slates.rewards - unseen
        # What the arms that a slot left over would earn in that slot, and in the next one. These
        # are the same arms and users, so the ratio is the positions' alone.
        sizes, inverses = abs(self.gains), slates.inverses
        self.before = sizes * (inverses - 1) * (np.roll(slates.depths, -1) > 0)
        self.after = sizes * inverses * (slates.depths > 0)
        self.totals = slates._by_slot(self.before)[:-1], slates._by_slot(self.after)[1:]
        # One more reward on both sides keeps the ratio near 1 while rewards are few.
        typical = np.average(inverses * slates.weights, weights=inverses)
        prior = typical * sizes.sum() / max(np.count_nonzero(sizes), 1) or 1
        self.shares = np.cumprod(np.append(1, (self.totals[1] + prior) / (self.totals[0] + prior)))

    def moved(self, rows: NDArray[np.intp], gap: int) -> Floats:
        """What these rows would have gained, had they stood `gap` slots lower."""
        depths = self.slates.depths[rows]
        moved: Floats = self.gains[rows] * self.shares[depths + gap] / self.shares[depths]
        return moved

    def noise(self, into: Floats, out_of: Floats) -> Floats:
        """Each row's effect on the estimate through `shares`, by the delta method.

        It adds up to 0, so it changes the interval but not the value.
        """
        depths = self.slates.depths
        crossing = self.slates._by_slot(out_of - into).cumsum()[:-1]  # moved past each step
        crossing *= (self.totals[0] > 0) & (self.totals[1] > 0)
        down, up = (_ratio(crossing, total) for total in self.totals)
        noise: Floats = np.r_[0, up][depths] * self.after - np.r_[down, 0][depths] * self.before
        return noise


def _unseen_rewards(rewards: Floats) -> tuple[float, float]:
    """What an arm earns when nobody looks at it: the likeliest value, and another that may be."""
    low, usual, high = map(float, np.quantile(rewards, [0, 0.5, 1], method="lower"))
    if low and 2 * np.count_nonzero(rewards == usual) > len(rewards):
        return usual, low
    return (0, low) if 0 <= 2 * low <= high else (low, high)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where the bottom is."""
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom != 0)
