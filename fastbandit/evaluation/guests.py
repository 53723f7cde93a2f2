"""Users' own Python classes, in replay and simulation."""

import copy
import random
from collections import deque
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from fastbandit.aliases import Arm, Codes, Floats
from fastbandit.policies.base import Policy
from fastbandit_kernels.agents import Agent, Uniform
from fastbandit_kernels.counts import Averages
from fastbandit_kernels.replay import Events, Run

Kind = TypeVar("Kind", bound=Policy)


GENERATORS = np.random.Generator, np.random.RandomState, random.Random, Policy


class Chooser(Protocol):
    """All that a policy of your own needs. `x` is an array, or None where there is no context."""

    def select(self, x: Any, candidates: list[Arm], /) -> Arm: ...

    def update(self, arm: Any, reward: float, x: Any, /) -> object: ...


def as_policy(policy: Any) -> Policy:
    if isinstance(policy, Policy) and not _overrides(policy):
        return policy
    methods = (getattr(policy, name, None) for name in ("select", "update"))
    if isinstance(policy, type) or not all(map(callable, methods)):
        raise TypeError(
            "expected a fastbandit policy such as LinUCB(5), or an object with select and update, "
            f"got {policy!r:.60}"
        )
    return Guest(policy)


def as_given(policy: Policy) -> Any:
    return policy.own if isinstance(policy, Guest) else policy


def require_compiled(policy: Kind) -> Kind:
    if _overrides(policy):
        raise TypeError(
            f"{type(policy).__name__} has its own select or update: replay or simulate it"
        )
    return policy


def _overrides(policy: Policy) -> bool:
    """The compiled loops would pass over a subclass's own methods."""
    return type(policy).select is not Policy.select or type(policy).update is not Policy.update


class Guest(Policy):
    """Stands in for the user's object wherever the loops keep their counts."""

    def __init__(self, own: Chooser) -> None:
        self.own = own
        self._waiting: deque[tuple[int, Arm, float, Any]] = deque()  # when due, and the update
        self._generators: list[Any] = []
        super().__init__({})

    def _build_agent(self) -> Agent:
        return Uniform(Averages())

    def _blank(self) -> Self:
        blank = super()._blank()
        copied: dict[int, Any] = {}
        blank.own, blank._waiting = copy.deepcopy(self.own, copied), deque()
        blank._generators = [part for part in copied.values() if isinstance(part, GENERATORS)]
        return blank

    def _begin(self, key: int) -> None:
        """Reseeds the generators that it holds, or every run would be the same."""
        seeds = np.random.default_rng(key)
        for value in self._generators:
            seed = int(seeds.integers(2**32))
            if isinstance(value, np.random.Generator):
                value.bit_generator.state = type(value.bit_generator)(seed).state
            elif isinstance(value, np.random.RandomState | random.Random):
                value.seed(seed)
            else:
                value._reseed(seed)

    def _choose(self, now: int, x: Any, places: dict[Arm, int]) -> int:
        self._deliver(now)
        arm = self.own.select(x, list(places))
        try:
            return places[arm]
        except (KeyError, TypeError):
            raise ValueError(
                f"{type(self.own).__name__}.select must return one of its candidates "
                f"{list(places)!r:.60}, got {arm!r:.60}"
            ) from None

    def _deliver(self, now: float) -> None:
        while self._waiting and self._waiting[0][0] <= now:
            self.own.update(*self._waiting.popleft()[1:])

    def _replay_jobs(self, runs: list[Any], delay: int) -> list[Any]:
        return [GuestRun(run, delay) for run in runs]

    def _simulate(self, trial: Any, steps: Any, contexts: Any) -> Codes:
        if not trial.seen:
            self._begin(trial.key)
        places = {arm: place for place, arm in enumerate(steps.arms)}
        chosen = np.empty(steps.size, np.int32)
        for row, now in enumerate(range(trial.seen, trial.seen + steps.size)):
            x = None if contexts is None else contexts[row]
            chosen[row] = place = self._choose(now, x, places)
            self._waiting.append(
                (now + trial.delay + 1, steps.arms[place], steps.reward(row, place), x)
            )
        return chosen


class GuestRun:
    def __init__(self, run: Run, delay: int) -> None:
        self.run, self.delay = run, delay
        self.guest: Guest = run.policy
        self.guest._begin(run.key)

    @property
    def seen(self) -> int:
        return self.run.seen

    def feed(self, events: Events, contexts: Floats | None, watchful: bool) -> None:
        offers, first, matched = events.offers, self.run.seen, []
        rows = np.flatnonzero(self.run.draws(events, 0, events.size, True) < 1)
        columns = rows, offers.pool[rows], offers.place[rows], events.reward_array[rows]
        self.run.slots(events, offers.members[:0])
        last, arms, places = -1, [], {}
        for row, pool, logged, reward in zip(*(column.tolist() for column in columns), strict=True):
            if pool != last:
                codes = offers.members[offers.offsets[pool] : offers.offsets[pool + 1]]
                last, arms = pool, [offers.ids[code] for code in codes.tolist()]
                places = {arm: place for place, arm in enumerate(arms)}
            x = None if contexts is None else contexts[row]
            if self.guest._choose(first + row, x, places) == logged:
                matched.append(row)
                self.guest._waiting.append((first + row + self.delay + 1, arms[logged], reward, x))
        self.run.credit(events, np.array(matched, np.int64), events.size)

    def finish(self) -> None:
        self.guest._deliver(np.inf)
