"""Joins decisions to the rewards that come after them, or never."""

import heapq
import itertools
import os
from collections.abc import Container
from time import monotonic, time
from typing import Any, Literal, SupportsFloat, TypeAlias

from fastbandit.aliases import Arm
from fastbandit.joiner.arm_features import ArmFeatures
from fastbandit.joiner.clock import Clock
from fastbandit.logs.decisions import log_decisions
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.settings import number
from fastbandit_kernels.codes import plain_arm
from fastbandit_kernels.decision import Decision, as_time, time_of_id
from fastbandit_kernels.gate import Gate
from fastbandit_kernels.slates import ProvisionalRewards, Stub

Outcome: TypeAlias = Literal["applied", "pending", "duplicate", "late", "removed"]
Rewards: TypeAlias = list[float | None]  # by slot; None until one comes
Open: TypeAlias = tuple[Decision, list[Stub | None], Rewards, float]  # last, its window's start


class Joiner:
    """Teaches a policy from impressions at once, and from their rewards when those come.

    `shown` counts a provisional reward, which never raises the arm's estimate. `reward` corrects it
    within `window` seconds; if none comes, it ends as `default_reward`. Waiting for the window
    instead would leave a new arm its whole bonus meanwhile, and all the traffic. A `policy` that
    can't be corrected only notes them meanwhile, and learns at `flush`. With `idle`, `flush`
    removes the arms that no decision has offered for that many seconds.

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
        self._provisional = ProvisionalRewards(self._default)
        self._features = ArmFeatures(policy) if policy._arm_schema else None
        self._clock, self._tolerance = Clock(), _least_step(self._window)
        self._open: dict[str, Open] = {}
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
            start = self._start_of(decision.time)
            if start + self._window > self._closed_until:
                self._admit(decision, (), start)

    def reward(
        self, decision_id: str, arm: Arm, value: SupportsFloat = 1.0, *, now: float | None = None
    ) -> Outcome:
        """Gives a slot its reward. Only the first for each slot counts."""
        arm, amount = plain_arm(arm), self._policy._reward(value)
        with self._lock:
            at = self._now() if now is None else as_time(now)
            if (opened := self._open.get(decision_id)) is not None:
                return self._apply(opened, arm, amount, at)
            start = self._clock.corrected(time_of_id(decision_id))
            if start + self._window < max(at, self._closed_until):
                return "late"
            return self._hold(decision_id, min(start, at), arm, amount)

    def flush(self, now: float | None = None) -> Log:
        """Closes the decisions whose window has passed, and returns a row for each of their slots.

        Call it regularly: it is what bounds the memory.
        """
        closed, features = [], None
        self._policy._ready()
        with self._lock:
            at = self._now() if now is None else as_time(now)
            self._closed_until = max(self._closed_until, at)
            while self._closing and self._closing[0][0] + self._window <= at:
                closed.append(self._open.pop(heapq.heappop(self._closing)[2]))
            self._policy._close(closed, self._provisional)
            while self._expiring and self._expiring[0][0] + self._window < at:
                self._early.pop(heapq.heappop(self._expiring)[2], None)
            if self._idle is not None:
                self._remove_idle(at - self._idle, at)
        rows = [(decision, rewards) for decision, _, rewards, _ in closed]
        if self._features:
            if pools := dict.fromkeys(decision.candidates for decision, _ in rows):
                features = self._features.for_log(itertools.chain.from_iterable(pools))
            self._features.expire(at, self._window)
        return log_decisions(rows, self._default, self._policy._schema, features)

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
        self._tolerance = wanted._tolerance
        return self

    def _now(self) -> float:
        """Reads the clock. Every time that is held moves with a step of it."""
        now, step = self._clock.read(self._tolerance)
        if step is not None:
            self._shift(step, now)
        return now

    def _start_of(self, stamp: float) -> float:
        """When the window of a decision with this time starts."""
        if abs(stamp - monotonic() - self._clock.offset) <= self._tolerance:
            return stamp
        if abs(stamp - time()) <= max(self._window, 1):  # or else the caller keeps its own time
            self._now()
        return self._clock.corrected(stamp)

    def _shift(self, seconds: float, now: float) -> None:
        """Moves every time that is held by so many seconds, but none beyond `now`."""

        def moved(at: float) -> float:
            return min(max(at + seconds, 0.0), now)

        self._open = {key: (*entry[:3], moved(entry[3])) for key, entry in self._open.items()}
        self._early = {key: (moved(at), got) for key, (at, got) in self._early.items()}
        for heap in self._closing, self._expiring:
            heap[:] = sorted((moved(at), arrival, key) for at, arrival, key in heap)
        self._closed_until = moved(self._closed_until)
        self._offered = {arm: moved(at) for arm, at in self._offered.items()}
        self._latest = self._latest[0], moved(self._latest[1])
        if self._features:
            self._features.restart_expiry()

    def _start_serving(self) -> None:
        """For a service, whose every time came from the clock, so that none can lie ahead."""
        with self._lock:
            self._shift(0, now := self._now())
            if self._idle is not None:
                # No arm could be offered while it was down, so that counts for little.
                down = now - max([self._closed_until, *self._offered.values()])
                excused = max(down - self._idle / 10, 0)
                self._offered = {arm: at + excused for arm, at in self._offered.items()}

    def _shown_first(self, decision: Decision) -> None:
        """`shown` for a decision that has just been made, and so can't be a repeat."""
        with self._lock:
            self._admit(decision, (), self._start_of(decision.time))

    def _credit(self, decision_id: str, arm: Arm, value: SupportsFloat, at: float) -> Outcome:
        """`reward` for a caller that starts windows by its own time, whatever ids say."""
        arm, amount = plain_arm(arm), self._policy._reward(value)
        if (opened := self._open.get(decision_id)) is not None:
            return self._apply(opened, arm, amount, at)
        time_of_id(decision_id)  # refuses what is no id
        return self._hold(decision_id, at, arm, amount)

    def _admit(
        self, decision: Decision, skipped: Container[Arm], start: float | None = None
    ) -> None:
        if decision.id in self._open:
            return
        start = decision.time if start is None else start
        stubs = self._policy._show(decision, self._provisional, skipped)
        opened: Open = decision, stubs, [None] * len(stubs), start
        self._keep(opened)
        if self._early and (early := self._early.pop(decision.id, None)):
            for arm, amount in early[1].items():
                if arm in decision.arms:
                    self._apply(opened, arm, amount, start)
        if self._idle is not None:
            if decision.candidates != self._latest[0]:
                self._note_offers()
            self._latest = decision.candidates, max(start, self._latest[1])

    def _keep(self, opened: Open) -> None:
        key = opened[0].id
        self._open[key] = opened
        heapq.heappush(self._closing, (opened[3], next(self._arrivals), key))

    def _hold(self, decision_id: str, start: float, arm: Arm, amount: float) -> Outcome:
        if decision_id not in self._early:
            self._early[decision_id] = start, {}
            heapq.heappush(self._expiring, (start, next(self._arrivals), decision_id))
        held = self._early[decision_id][1]
        if arm in held:
            return "duplicate"
        held[arm] = amount
        return "pending"

    def _apply(self, opened: Open, arm: Arm, amount: float, at: float) -> Outcome:
        decision, stubs, rewards, start = opened
        if arm not in decision.arms:
            raise ValueError(f"expected one of the arms {decision.arms!r:.200}, got {arm!r:.60}")
        if at > start + self._window:
            return "late"
        slot = decision.arms.index(arm)
        if rewards[slot] is not None:
            return "duplicate"
        rewards[slot] = amount  # the log keeps it even if the arm is gone
        learnt = self._policy._correct(decision, stubs[slot], self._provisional, amount)
        return "applied" if learnt else "removed"

    def _note_offers(self) -> None:
        arms, at = self._latest
        self._offered.update(dict.fromkeys(arms, at))
        self._latest = (), at

    def _remove_idle(self, limit: float, now: float) -> None:
        self._note_offers()
        # An arm that has never been offered starts its wait now.
        last = {arm: self._offered.get(arm, now) for arm in self._policy.arms}
        self._policy._remove(tuple(arm for arm, at in last.items() if at < limit))
        self._offered = {arm: at for arm, at in (self._offered | last).items() if at >= limit}

    def __reduce__(self) -> tuple[Any, ...]:
        from fastbandit.saving import from_bytes, to_bytes

        return from_bytes, (to_bytes(self),)

    def __repr__(self) -> str:
        return f"<Joiner of {self._policy!r}: {len(self._open):,} open, window {self._window:g} s>"


def _least_step(window: float) -> float:
    """Smaller steps of the clock are passed over."""
    return min(window / 10, 1.0)
