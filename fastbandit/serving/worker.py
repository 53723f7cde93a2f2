"""The part of a fleet that answers requests. It never waits for Redis to do so."""

import copy
import json
import logging
import math
import multiprocessing.util
import os
import threading
import time
import uuid
import weakref
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self, SupportsFloat

from fastbandit.aliases import Arm
from fastbandit.policies.base import Policy
from fastbandit.saving import from_bytes
from fastbandit.serving.connection import connect, refusal, set_when_full
from fastbandit.serving.folder import check_loggable
from fastbandit.serving.history import History
from fastbandit.serving.wire import HEARTBEAT_SECONDS, Batch, Keys, snapshot
from fastbandit.settings import whole_number
from fastbandit_kernels.codes import as_arms, plain_arm
from fastbandit_kernels.decision import Decision, time_of_id

logger = logging.getLogger("fastbandit.serving")
SEND_SECONDS = 0.05
POLL_SECONDS = 0.25  # for snapshots; also the wait after a failure
BATCH_EVENTS = 500
BATCH_CANDIDATES = 200_000


class Worker:
    """Decides in process from the learner's latest snapshot, and sends events in the background.

    `policy` serves until the first snapshot comes, and is what a new learner starts from. While
    Redis is away, up to `max_buffered` events wait; further ones are dropped, and counted.
    """

    def __init__(
        self, url: str, policy: Policy, *, name: str = "fastbandit", max_buffered: int = 200_000
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError(f"expected a fastbandit policy, got {policy!r:.60}")
        self._max_buffered = whole_number("max_buffered", max_buffered, 1)
        self._url, self._keys = url, Keys(name)
        check_loggable(policy)
        self._offer: bytes | None = snapshot(policy)
        self._policy = copy.copy(policy)
        self._policy._reseed()
        self._version: bytes | None = None
        self._closed = self._has_forced_offer = False
        self._reset()
        self._start()
        _WORKERS.add(self)

    def _reset(self) -> None:
        """Also runs in a forked child, which is a worker of its own with nothing to send yet."""
        self._id = uuid.uuid4().hex
        self._buffer: deque[tuple[float, Any]] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._taken = self._sent = self._dropped = 0
        self._wake, self._stop = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []

    def _start(self) -> None:
        """In a forked child, not until its first event: it may have been forked for another job."""
        self._redis, self._errors = connect(self._url)
        self._threads = [
            threading.Thread(target=job, daemon=True) for job in (self._send, self._follow)
        ]
        for thread in self._threads:
            thread.start()
        # Unlike atexit, this also runs when a multiprocessing child ends.
        self._at_exit = multiprocessing.util.Finalize(None, self.close, exitpriority=0)

    @property
    def policy(self) -> Policy:
        """The snapshot now in use."""
        return self._policy

    @property
    def buffered(self) -> int:
        """Events that Redis has not yet confirmed."""
        return self._taken - self._sent

    @property
    def dropped(self) -> int:
        """Events lost to a full buffer."""
        return self._dropped

    def decide(
        self, x: Any = None, candidates: Iterable[Arm] | None = None, *, k: int = 1
    ) -> Decision:
        """Chooses a slate and reports it as shown."""
        decision = self._policy.decide(x, candidates, k=k)
        self._put((decision, candidates is None))
        return decision

    def reward(self, decision_id: str, arm: Arm, value: SupportsFloat = 1.0) -> None:
        """Reports a reward for any worker's decision."""
        time_of_id(decision_id)
        self._put(["reward", decision_id, plain_arm(arm), self._policy._reward(value), time.time()])

    def add_arms(self, arms: Iterable[Arm] | Mapping[Any, Any]) -> None:
        """Takes effect, in every worker, with a later snapshot."""
        if isinstance(arms, Mapping) and self._policy._arm_schema:
            ids, features = self._policy._descriptions(arms)
            self._put(["describe", ids, features.tolist()])
        else:
            self._put(["add", as_arms(arms, "arms")])

    def remove_arms(self, arms: Iterable[Arm]) -> None:
        """Takes effect, in every worker, with a later snapshot. Unknown arms are ignored."""
        self._put(["remove", as_arms(arms, "arms"), time.time()])

    def flush(self, timeout: float = 5.0) -> bool:
        """Waits until Redis has all events so far. False if the time ran out."""
        with self._changed:
            target = self._taken
            self._wake.set()
            return self._changed.wait_for(lambda: self._sent >= target, timeout)

    def close(self, timeout: float = 5.0) -> None:
        """Sends what is buffered, waiting up to `timeout` seconds for Redis to come back."""
        with self._changed:
            if self._closed:
                return
            self._closed = True
        if not self._threads:
            return
        self._at_exit.cancel()
        if not self.flush(timeout):
            logger.error("closing with %d events that Redis has not confirmed", self.buffered)
        self._stop.set()
        self._wake.set()
        for thread in self._threads:
            thread.join()
        self._redis.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _put(self, event: Any) -> None:
        with self._changed:
            if self._closed:
                raise RuntimeError("this Worker is closed")
            if not self._threads:
                self._start()
            if self._taken - self._sent < self._max_buffered:
                self._buffer.append((time.monotonic(), event))
                self._taken += 1
            else:
                self._dropped += 1

    def _send(self) -> None:
        number, history, behind = 0, History(), False
        heard = asked = -math.inf
        while not self._stop.is_set():
            if not behind:
                self._wake.wait(SEND_SECONDS)
                self._wake.clear()
            if not self._buffer and time.monotonic() - heard < HEARTBEAT_SECONDS:
                continue
            number += 1
            batch, until = self._next_batch(number)
            fields = batch.fields()
            if not self._deliver(fields, until):
                return
            history.add(number, fields["batch"])
            heard = time.monotonic()
            behind = bool(self._buffer) and self._buffer[0][0] < heard - SEND_SECONDS
            with self._changed:
                self._sent += len(batch.events)
                self._changed.notify_all()
            if heard - asked >= HEARTBEAT_SECONDS:
                asked = heard
                if not all(self._deliver({"batch": text}) for text in self._missed(history)):
                    return
        self._add(Batch(self._id, number + 1, None, self._dropped, [], [], self._sent).fields())

    def _next_batch(self, number: int) -> tuple[Batch, float]:
        """Also its `until`, by the monotonic clock."""
        events: list[Any] = []
        pools: dict[tuple[Arm, ...], int] = {}
        listed = 0
        while self._buffer and len(events) < BATCH_EVENTS and listed < BATCH_CANDIDATES:
            _, event = self._buffer.popleft()
            if isinstance(event, tuple):
                (*slate, candidates, route), unlisted = event[0]._values(), event[1]
                listed += len(candidates) * (candidates not in pools)
                event = ["shown", *slate, pools.setdefault(candidates, len(pools)), route, unlisted]
            events.append(event)
        with self._changed:
            now, ticks = time.time(), time.monotonic()
            until = self._buffer[0][0] if self._buffer else ticks
        stated = max(now - (ticks - until), 0)
        return Batch(self._id, number, stated, self._dropped, events, [*pools], self._sent), until

    def _deliver(self, fields: dict[str, str], until: float | None = None) -> bool:
        """Tries until Redis has the batch. False if we were closed first."""
        failing = False
        while True:
            behind = {} if until is None else {"behind": f"{time.monotonic() - until:.6f}"}
            if (error := self._add(fields | behind)) is None:
                break
            if not failing:
                logger.warning("Redis is away, so events are buffered: %s", error)
            failing = True
            if self._stop.wait(POLL_SECONDS):
                return False
        if failing:
            logger.warning("Redis is back; %d events have been dropped in all", self._dropped)
        return True

    def _add(self, fields: dict[str, str]) -> Exception | None:
        try:
            self._redis.xadd(self._keys.events, fields)
        except Exception as error:  # nothing may end the sender
            return error
        return None

    def _missed(self, history: History) -> list[str]:
        """The batches that the learner has asked for again."""
        with suppress(Exception):
            if request := self._redis.getdel(self._keys.resend + self._id):
                return history.within(json.loads(request))
        return []

    def _follow(self) -> None:
        refused = None
        while True:
            try:
                self._fetch_snapshot()
                refused = None
            except self._errors.RedisError as error:  # the sender reports an outage
                if not refused and (refused := refusal(error)):
                    logger.error("keeping the last good snapshot: %s", refused)
            except (ValueError, MemoryError) as error:
                logger.error("keeping the last good snapshot: %s", error)
            if self._stop.wait(POLL_SECONDS):
                return

    def _fetch_snapshot(self) -> None:
        key = self._keys.snapshot
        version = self._redis.hget(key, "version")
        if version is None and self._offer and not self._redis.exists(self._keys.offer):
            self._make_offer(self._offer)
        elif version not in (None, self._version):
            self._version, data = self._redis.hmget(key, "version", "policy")
            policy = from_bytes(data or b"")
            if not isinstance(policy, Policy):
                raise ValueError("the snapshot holds no policy")
            if self._offer and not self._policy._is_continued_by(policy):
                logger.warning("serving the learner's %r, not %r", policy, self._policy)
            policy._reseed()
            self._policy, self._offer = policy, None

    def _make_offer(self, offer: bytes) -> None:
        try:
            self._redis.set(self._keys.offer, offer, nx=True)
        except self._errors.OutOfMemoryError:
            # A new learner frees nothing until it has a policy. Only once, though: a policy that
            # is itself too large must not keep Redis full.
            if not self._has_forced_offer:
                set_when_full(self._redis, self._keys.offer, offer)
                self._has_forced_offer = True


_WORKERS: weakref.WeakSet[Worker] = weakref.WeakSet()


def _reset_after_fork() -> None:
    for worker in _WORKERS:
        worker._reset()


os.register_at_fork(after_in_child=_reset_after_fork)
