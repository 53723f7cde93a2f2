"""Joins decisions to the rewards that come after them, or never."""

import heapq
import itertools
import os
from collections.abc import Container
from typing import Any, Literal, SupportsFloat, TypeAlias

from fastbandit.aliases import Arm
from fastbandit.logs.decisions import log_decisions
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.settings import number
from fastbandit_kernels.codes import plain_arm
from fastbandit_kernels.decision import Decision, as_time, time_of_id
from fastbandit_kernels.gate import Gate
from fastbandit_kernels.slates import Stub

Outcome: TypeAlias = Literal["applied", "pending", "duplicate", "late", "removed"]
Rewards: TypeAlias = list[float | None]  # by slot; None until one comes


class Joiner:
    """Teaches a policy from impressions at once, and from their rewards when those come.

    `shown` counts `default_reward`, and `reward` corrects it within `window` seconds. Waiting for
    the window instead would leave a new arm its whole bonus meanwhile, and all the traffic. A
    policy that can't be corrected only notes them meanwhile, and learns at `flush`. With
    `idle`, `flush` removes the arms that no decision has offered for that many seconds.

    >>> import fastbandit as fb
    >>> joiner = Joiner(fb.Thompson(), window=600)
    >>> decision = joiner.policy.decide(None, ["a", "b"], now=0)
    >>> joiner.shown(decision)
    >>> joiner.reward(decision.id, decision.arm, now=30)
    'applied'
    >>> joiner.flush(now=600).rewards
    array([1.])
    """

    def __init__(
        self,
        policy: Policy,
        window: float,
        *,
        default_reward: float = 0.0,
        idle: float | None = None,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError(f"expected a fastbandit policy, got {policy!r:.60}")
        if idle is not None and policy._closed:
            raise ValueError(
                "idle needs an open set of arms: a closed one would refuse their return"
            )
        self._policy = policy
        self._window = number("window", window, 1e-3)
        self._default = policy._reward(default_reward)
        self._idle = None if idle is None else number("idle", idle, 1e-3)
        self._lock = Gate()
        self._open: dict[str, tuple[Decision, list[Stub | None], Rewards]] = {}
        self._early: dict[str, tuple[float, dict[Arm, float]]] = {}  # rewards before impressions
        # Heaps of (time, order of arrival, id).
        self._closing: list[tuple[float, int, str]] = []
        self._expiring: list[tuple[float, int, str]] = []
        self._arrivals = itertools.count()
        self._closed_until = 0.0
        self._offered: dict[Arm, float] = {}  # when each arm last was, but for the latest decisions
        self._latest: tuple[tuple[Arm, ...], float] = (), 0.0

    @property
    def policy(self) -> Policy:
        return self._policy

    @property
    def window(self) -> float:
        return self._window

    @property
    def default_reward(self) -> float:
        return self._default

    @property
    def idle(self) -> float | None:
        return self._idle

    def shown(self, decision: Decision) -> None:
        """Counts an impression of each slot. It ignores a repeat, or one already flushed."""
        if not isinstance(decision, Decision):
            raise TypeError(f"expected a Decision, got {decision!r:.60}")
        with self._lock:
            if decision.time + self._window > self._closed_until:
                self._admit(decision, ())

    def reward(
        self, decision_id: str, arm: Arm, value: SupportsFloat = 1.0, *, now: float | None = None
    ) -> Outcome:
        """Gives a slot its reward. Only the first for each slot counts."""
        arm, amount, time = plain_arm(arm), self._policy._reward(value), as_time(now)
        with self._lock:
            opened = self._open.get(decision_id)
            if opened is None:
                start = time_of_id(decision_id)
                if start + self._window < max(time, self._closed_until):
                    return "late"
                return self._hold(decision_id, min(start, time), arm, amount)
            if arm not in opened[0].arms:
                raise ValueError(
                    f"expected one of the arms {opened[0].arms!r:.200}, got {arm!r:.60}"
                )
            if time > opened[0].time + self._window:
                return "late"
            return self._apply(*opened, arm, amount)

    def flush(self, now: float | None = None) -> Log:
        """Closes the decisions whose window has passed, and returns a row for each of their slots.

        Call it regularly: it is what bounds the memory.
        """
        time, closed = as_time(now), []
        self._policy._ready()
        with self._lock:
            self._closed_until = max(self._closed_until, time)
            while self._closing and self._closing[0][0] + self._window <= time:
                closed.append(self._open.pop(heapq.heappop(self._closing)[2]))
            self._policy._close(closed, self._default)
            while self._expiring and self._expiring[0][0] + self._window < time:
                self._early.pop(heapq.heappop(self._expiring)[2], None)
            if self._idle is not None:
                self._remove_idle(time - self._idle, time)
        return log_decisions(
            [(d, rewards) for d, _, rewards in closed], self._default, self._policy._schema
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the policy and all that is pending, at one instant, for `fastbandit.load`."""
        from fastbandit.saving import save

        save(self, path)

    def _continue_as(self, wanted: "Joiner") -> "Joiner":
        """Takes on a restarted service's window and idle time; the rest must be as it was."""
        if not wanted.policy._is_continued_by(self._policy) or wanted._default != self._default:
            raise ValueError(
                f"the checkpoint holds {self._policy!r:.200} with a default reward of "
                f"{self._default:g}, not {wanted.policy!r:.200} with {wanted._default:g}: "
                "give a changed policy a new folder"
            )
        self._window, self._idle = wanted._window, wanted._idle
        return self

    def _admit(self, decision: Decision, skipped: Container[Arm]) -> None:
        if decision.id in self._open:
            return
        stubs = self._policy._show(decision, self._default, skipped)
        rewards: Rewards = [None] * len(stubs)
        self._keep(decision, stubs, rewards)
        if self._early and (early := self._early.pop(decision.id, None)):
            for arm, amount in early[1].items():
                if arm in decision.arms:
                    self._apply(decision, stubs, rewards, arm, amount)
        if self._idle is not None:
            if decision.candidates != self._latest[0]:
                self._note_offers()
            self._latest = decision.candidates, max(decision.time, self._latest[1])

    def _keep(self, decision: Decision, stubs: list[Stub | None], rewards: Rewards) -> None:
        self._open[decision.id] = decision, stubs, rewards
        heapq.heappush(self._closing, (decision.time, next(self._arrivals), decision.id))

    def _hold(self, decision_id: str, start: float, arm: Arm, amount: float) -> Outcome:
        if decision_id not in self._early:
            self._early[decision_id] = start, {}
            heapq.heappush(self._expiring, (start, next(self._arrivals), decision_id))
        held = self._early[decision_id][1]
        if arm in held:
            return "duplicate"
        held[arm] = amount
        return "pending"

    def _apply(
        self,
        decision: Decision,
        stubs: list[Stub | None],
        rewards: Rewards,
        arm: Arm,
        amount: float,
    ) -> Outcome:
        slot = decision.arms.index(arm)
        if rewards[slot] is not None:
            return "duplicate"
        rewards[slot] = amount  # the log keeps it even if the arm is gone
        learnt = self._policy._correct(decision, stubs[slot], self._default, amount)
        return "applied" if learnt else "removed"

    def _note_offers(self) -> None:
        arms, time = self._latest
        self._offered.update(dict.fromkeys(arms, time))
        self._latest = (), time

    def _remove_idle(self, limit: float, now: float) -> None:
        self._note_offers()
        # An arm that has never been offered starts its wait now.
        last = {arm: self._offered.get(arm, now) for arm in self._policy.arms}
        self._policy._remove(tuple(arm for arm, time in last.items() if time < limit))
        self._offered = {arm: time for arm, time in (self._offered | last).items() if time >= limit}

    def __reduce__(self) -> tuple[Any, ...]:
        from fastbandit.saving import from_bytes, to_bytes

        return from_bytes, (to_bytes(self),)

    def __repr__(self) -> str:
        return f"<Joiner of {self._policy!r}: {len(self._open):,} open, window {self._window:g} s>"
