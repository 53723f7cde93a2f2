"""Worlds for `simulate`. Each run draws its own, from the run's seed."""

import math
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastbandit.aliases import Arm, Features, Floats, Table
from fastbandit.columns import column_names, number_column, take_columns
from fastbandit.evaluation import news
from fastbandit.logs.log import Log
from fastbandit.settings import number, whole_number
from fastbandit_kernels.checks import as_numbers
from fastbandit_kernels.codes import as_arms

MAX_ARMS = 10**6
MAX_DELAY = 10**7
SCENE_CELLS = 1 << 18


class Scene(NamedTuple):
    """Steps with the same candidates."""

    arms: tuple[Arm, ...]
    means: Floats  # expected rewards: (arms,), or (steps, arms)
    steps: int
    contexts: Floats | None = None
    arm_features: Mapping[Any, Any] | None = None


class Environment:
    """Feedback on a step, its impression included, reaches the policy `delay` steps later."""

    features: Features = 0  # to build a policy with
    sd: float | None = None  # of normal rewards; None for clicks
    arm_width = 0

    def __init__(self, delay: int) -> None:
        self.delay = whole_number("delay", delay, 0, MAX_DELAY)

    @property
    def has_unit_rewards(self) -> bool:
        return self.sd is None

    def scenes(self, steps: int, seed: int) -> Iterator[Scene]:
        raise NotImplementedError


class Bernoulli(Environment):
    """Arms with fixed click rates: a list, for arms 0, 1, …, or a dict by arm."""

    def __init__(self, rates: ArrayLike | Mapping[Any, float], *, delay: int = 0) -> None:
        super().__init__(delay)
        self.arms, self.rates = _by_arm(rates, "rates")
        if self.rates.min() < 0 or self.rates.max() > 1:
            raise ValueError(f"rates must be from 0 to 1, got {rates!r:.60}")

    def scenes(self, steps: int, seed: int) -> Iterator[Scene]:
        return _steady(self.arms, self.rates, steps)


class Gaussian(Environment):
    """Normal rewards about fixed means. Given a count instead, each run draws that many means
    from N(0, 1): Sutton and Barto's testbed."""

    def __init__(
        self, means: int | ArrayLike | Mapping[Any, float] = 10, sd: float = 1.0, *, delay: int = 0
    ) -> None:
        super().__init__(delay)
        self.sd = number("sd", sd, 0, 1e20)
        self.means: Floats | None = None
        if isinstance(means, Integral):
            self.arms: tuple[Arm, ...] = tuple(range(whole_number("means", means, 1, MAX_ARMS)))
        else:
            self.arms, self.means = _by_arm(means, "means")

    def scenes(self, steps: int, seed: int) -> Iterator[Scene]:
        if self.means is not None:
            return _steady(self.arms, self.means, steps)
        return _steady(self.arms, np.random.default_rng(seed).normal(size=len(self.arms)), steps)


class Drifting(Environment):
    """Click rates are drawn from Beta(*prior). At each step, with probability `change`, a new arm
    replaces one at random. The defaults are Chapelle and Li's (2011)."""

    def __init__(
        self,
        arms: int = 10,
        change: float = 1e-3,
        prior: tuple[float, float] = (4, 4),
        *,
        delay: int = 0,
    ) -> None:
        super().__init__(delay)
        self.count = whole_number("arms", arms, 1, MAX_ARMS)
        self.change = number("change", change, 0, 1)
        if np.shape(prior) != (2,):
            raise TypeError(f"prior must be a Beta's two shapes, got {prior!r:.60}")
        self.prior = [number("prior", shape, 1e-9) for shape in prior]

    def scenes(self, steps: int, seed: int) -> Iterator[Scene]:
        rng, arms, newest = np.random.default_rng(seed), list(range(self.count)), self.count - 1
        rates = rng.beta(self.prior[0], self.prior[1], self.count)
        while steps:
            lasting = min(int(rng.geometric(self.change)), steps) if self.change else steps
            yield from _steady(tuple(arms), rates, lasting)
            steps, newest, place = steps - lasting, newest + 1, rng.integers(self.count)
            arms[place], rates = newest, rates.copy()
            rates[place] = rng.beta(self.prior[0], self.prior[1])


class NewsDay(Environment):
    """The simulated day of `fastbandit replay`, played live. The steps are spread over the day."""

    features = arm_width = 5

    def __init__(self, *, delay: int = 0) -> None:
        super().__init__(delay)

    def scenes(self, steps: int, seed: int) -> Iterator[Scene]:
        day = news.Day(rng := np.random.default_rng(seed))
        for at, pool in enumerate(day.pools):
            arms = tuple(day.ids[article] for article in pool)
            count = steps * (at + 1) // news.STEPS - steps * at // news.STEPS
            for size in _pieces(count, len(pool)):
                readers = news.draw_readers(rng, size)
                means = day.click_rates(at, readers, np.array([pool]))
                yield Scene(arms, np.minimum(means, 1), size, readers, day.arm_features)


class Labelled(Environment):
    """A table as a bandit: each class is an arm, and the right one pays 1.

    `X` holds the contexts, or is None. `labels` may instead be every arm's reward in each row: a
    (rows, arms) array, or a frame or dict with a column for each arm. Rows come shuffled, anew for
    each pass. Feedback comes `delay` steps late.

    >>> Labelled(None, {"old": [0, 1, 0], "new": [1, 1, 0]}).arms
    ('old', 'new')
    """

    sd = 0.0

    def __init__(self, X: Table | None, labels: Any, *, delay: int = 0) -> None:
        super().__init__(delay)
        names, self._payoffs = column_names(labels), None
        if isinstance(labels, Mapping):
            columns = take_columns(labels, labels).items()
            self._payoffs = np.column_stack([number_column(c, str(n)) for n, c in columns])
        elif np.ndim(labels) == 2 and np.shape(labels)[1] == 1:
            labels = np.asarray(labels)[:, 0]
        elif np.ndim(labels) == 2:
            self._payoffs = as_numbers(labels, "labels")
        classes = _classes(labels) if self._payoffs is None else np.zeros(len(self._payoffs), int)
        table = Log(classes, np.zeros(len(classes)), X)
        if not len(table) or (table.contexts is None and X is not None):
            raise ValueError("expected a table with at least one row and one feature")
        self.features, self._contexts = table.features, table.contexts
        self._right = table._offers.place
        self.arms = tuple(
            table.arm_ids if self._payoffs is None else names or range(self._payoffs.shape[1])
        )

    def __len__(self) -> int:
        return len(self._right)

    @property
    def has_unit_rewards(self) -> bool:
        return self._payoffs is None or bool(0 <= self._payoffs.min() <= self._payoffs.max() <= 1)

    def scenes(self, steps: int, seed: int) -> Iterator[Scene]:
        rng, contexts = np.random.default_rng(seed), self._contexts
        width = max(len(self.arms), 0 if contexts is None else contexts.shape[1])
        while steps:
            order = rng.permutation(len(self))[:steps]
            steps -= len(order)
            for size in _pieces(len(order), width):
                rows, order = order[:size], order[size:]
                if self._payoffs is None:
                    means = 1.0 * (self._right[rows, None] == np.arange(len(self.arms)))
                else:
                    means = self._payoffs.take(rows, 0)
                yield Scene(
                    self.arms, means, size, None if contexts is None else contexts.take(rows, 0)
                )


def _classes(labels: Any) -> Any:
    """Tables often hold classes as booleans or whole floats, which are no arms."""
    array = np.asarray(labels)
    is_whole = array.dtype.kind == "b" or (
        array.dtype.kind == "f" and np.isfinite(array).all() and not (array % 1).any()
    )
    return array.astype(np.int64) if is_whole else labels


def _by_arm(values: Any, name: str) -> tuple[tuple[Arm, ...], Floats]:
    is_named = hasattr(values, "items")  # a dict, or a pandas series
    values = dict(values.items()) if is_named else values
    column = number_column(list(values.values()) if is_named else values, name).copy()
    if not 1 <= len(column) <= MAX_ARMS:
        raise ValueError(f"{name} must list from 1 to {MAX_ARMS:,} arms, got {len(column):,}")
    return as_arms(values if is_named else range(len(column)), "arms"), column


def _steady(arms: tuple[Arm, ...], means: Floats, steps: int) -> Iterator[Scene]:
    return (Scene(arms, means, size) for size in _pieces(steps, 4))


def _pieces(steps: int, width: int) -> Iterator[int]:
    most = math.ceil(SCENE_CELLS / width)
    return (min(most, steps - start) for start in range(0, steps, most))
