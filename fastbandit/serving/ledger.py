"""The learner's account of the stream: which events have counted, and which windows may close."""

import logging
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from fastbandit.joiner import Joiner
from fastbandit.logs.log import Log
from fastbandit.serving.senders import Sender
from fastbandit.serving.timeline import AHEAD_SECONDS, BEHIND_SECONDS, Timeline
from fastbandit.serving.wire import HEARTBEAT_SECONDS, Batch
from fastbandit_kernels.codes import as_arms
from fastbandit_kernels.decision import Decision, as_time, time_of_id

logger = logging.getLogger("fastbandit.serving")
# An old backup of Redis may bring a worker's batches back. So it is forgotten only when it has
# been silent this long, and is not among this many latest ones.
REMEMBER_SECONDS = 86_400
REMEMBER_WORKERS = 10_000
QUIET_SECONDS = 2 * HEARTBEAT_SECONDS  # the longest between a running worker's batches
IN_FLIGHT_SECONDS = 0.1  # between an event's timestamp and its place in a worker's buffer


class Ledger:
    """Its `progress` is saved with the joiner, so after a crash both go back to the same entry.

    Batches count by their workers' numbers, and windows by a `Timeline`. Neither can go by the
    stream's ids, which follow the clock of whichever Redis is the primary.
    """

    def __init__(self, joiner: Joiner, progress: dict[str, Any], grace: float) -> None:
        self.joiner, self._grace = joiner, grace
        self.offset: str = progress.get("offset", "0-0")
        self.counts = Counter[str](progress.get("counts", {}))
        self._workers = {w: Sender(*last) for w, last in progress.get("workers", {}).items()}
        self._removed = dict(progress.get("removed", ()))
        self._resumed: float = progress.get("resumed", 0)  # when the last outage ended
        # Whether what running workers sent so far was for an earlier learner, and is not missing.
        self._takes_over: bool = progress.get("takes_over", False)
        self._timeline = Timeline(**progress.get("timeline", {}))
        if "timeline" not in progress and self.offset != "0-0":
            self._start_timeline()
        self.incomplete = {name for name, w in self._workers.items() if w.gaps and self._is_live(w)}
        self._seemed_late = Counter[str]()  # rewards by decision, whose impression may yet come
        self.reconnected()

    @property
    def progress(self) -> dict[str, Any]:
        return {
            "offset": self.offset,
            "counts": self.counts,
            "workers": {name: list(vars(w).values()) for name, w in self._workers.items()},
            "removed": list(self._removed.items()),
            "resumed": self._resumed,
            "takes_over": self._takes_over,
            "timeline": self._timeline.state,
        }

    def reconnected(self) -> None:
        """A silence counts only while we could have heard."""
        self._quiet_since = time.monotonic()

    def gaps(self, worker: str) -> list[list[int]]:
        """The first and last number of each run of its batches that never came."""
        return self._workers[worker].gaps

    def apply(self, entry_id: str, fields: dict[bytes, bytes]) -> None:
        batch = Batch.parse(fields)
        if batch is None:
            self._reject(f"entry {entry_id} is not a worker's batch")
        elif (sender := self._workers.get(batch.worker)) is None or batch.number > sender.number:
            self._apply_next(batch, sender, _time_of(entry_id))
        elif sender.fill_gap(batch.number):
            self._apply_events(batch, sender.skew, 0, self._timeline.now)
            if batch.before is not None:
                self.counts -= Counter(lost=len(batch.events))
                if not sender.gaps:
                    logger.info("a gap is filled; %d events are missing", self.counts["lost"])
        self.offset, self._quiet_since = entry_id, time.monotonic()

    def close_windows(self, caught_up: bool) -> Log | None:
        """Flushes up to the time that every live worker has reported, or gives None for not yet.

        A clock would close windows whose clicks still wait in the stream or in a buffer.
        """
        if caught_up and time.monotonic() - self._quiet_since > self._grace:
            self._timeline.run_on()
            until = self._timeline.now
        elif self._timeline.now - self._resumed < self._grace:
            return None  # after an outage, workers come back one by one
        else:
            until = min(self._reports() or [self._timeline.now - self._grace])
        until = max(until - IN_FLIGHT_SECONDS, 0)
        closed = self.joiner.flush(until)
        self._forget(until)
        return closed

    def _start_timeline(self) -> None:
        """For a checkpoint without one, whose times are by three clocks of which one may be off."""
        arrived = _time_of(self.offset)
        reported = [w.until for w in self._workers.values() if w.until is not None]
        now = statistics.median_low([arrived, time.time(), *sorted(reported)[-1:]])
        self._timeline, self._resumed = Timeline(now, 0, arrived), now
        for sender in self._workers.values():
            sender.heard = now + min(sender.heard - arrived, 0)
            sender.until = sender.until and min(sender.until, now)
        self._removed = {arm: min(at, now) for arm, at in self._removed.items()}
        self.joiner._shift(0, now)

    def _apply_next(self, batch: Batch, known: Sender | None, arrived: float) -> None:
        sender = known or Sender(heard=self._timeline.now, skew=self._timeline.skew, sent=0)
        if batch.until is not None:
            silence = math.inf if batch.behind is None else batch.behind + QUIET_SECONDS
            self._observe(batch.until + self._backlog(batch, sender), sender, arrived, silence)
        elif not known:
            self._observe(arrived, sender, arrived, QUIET_SECONDS)
        now = self._timeline.now
        if batch.number > sender.number + 1 and (known or not self._takes_over):
            self._note_gap(batch, sender)
        until = now if batch.until is None else min(batch.until + sender.skew, now)
        self._apply_events(batch, sender.skew, min(sender.until or until, until), until)
        if batch.dropped > sender.dropped:
            self.counts["dropped"] += batch.dropped - sender.dropped
            logger.warning("a worker's buffer overflowed: %d dropped", self.counts["dropped"])
        sender.number, sender.dropped, sender.heard = batch.number, batch.dropped, now
        sender.until = None if batch.until is None else until
        sender.sent = None if batch.before is None else batch.before + len(batch.events)
        self._workers[batch.worker] = sender

    def _backlog(self, batch: Batch, sender: Sender) -> float:
        """How long ago its `until` was. If it doesn't say, any lag but a step of its clock."""
        if batch.behind is not None or batch.until is None or sender.until is None:
            return batch.behind or 0
        until = batch.until + sender.skew
        return max(self._timeline.now - until, 0) if until > sender.until - AHEAD_SECONDS else 0

    def _observe(self, reading: float, sender: Sender, arrived: float, silence: float) -> None:
        before, gap = self._timeline.now, arrived - self._timeline.arrived
        sender.skew = self._timeline.observe(reading, sender.skew, arrived, silence)
        now = self._timeline.now
        if max(now - before, gap) > QUIET_SECONDS and (not before or self._reports(before)):
            self._resumed = now

    def _note_gap(self, batch: Batch, sender: Sender) -> None:
        lost = sender.open_gap(batch)
        self.counts += Counter(lost=lost)
        self._resumed = self._timeline.now  # the worker may yet send them again
        self.incomplete.add(batch.worker)
        if lost or batch.before is None:
            logger.warning(
                "the stream lacks %d of a worker's batches; %d events are missing in all",
                batch.number - sender.number - 1,
                self.counts["lost"],
            )

    def _is_live(self, sender: Sender, at: float | None = None) -> bool:
        return (self._timeline.now if at is None else at) - sender.heard < self._grace

    def _reports(self, at: float | None = None) -> list[float]:
        """How far each worker has sent, of those that are neither closed nor long silent."""
        senders = self._workers.values()
        return [w.until for w in senders if w.until is not None and self._is_live(w, at)]

    def _forget(self, until: float) -> None:
        window, oldest = self.joiner.window, self._timeline.now - REMEMBER_SECONDS
        self._removed = {arm: at for arm, at in self._removed.items() if at + window > until}
        for name in sorted(self._workers, key=lambda w: self._workers[w].heard)[:-REMEMBER_WORKERS]:
            if self._workers[name].heard < oldest:
                del self._workers[name]
                self.incomplete.discard(name)
        for key in self._seemed_late.keys() - self.joiner._early.keys():
            del self._seemed_late[key]
        self._takes_over &= not self._workers

    def _apply_events(self, batch: Batch, skew: float, since: float, until: float) -> None:
        earliest, latest = max(since - BEHIND_SECONDS, 0), self._timeline.now + AHEAD_SECONDS

        def on_timeline(reading: float) -> float:
            """One outside the batch's span is from before a step of the worker's clock."""
            at = as_time(reading) + skew
            return at if earliest <= at <= latest else max(until, 0)

        for event in batch.events:
            try:
                self.counts[self._apply_event(batch, on_timeline, *event)] += 1
            except (ValueError, TypeError, LookupError) as error:
                self._reject(error)

    def _apply_event(
        self, batch: Batch, on_timeline: Callable[[float], float], kind: str, *fields: Any
    ) -> str:
        if kind == "shown":
            key, at, arms, probabilities, x, pool, route, unlisted = fields
            decision = Decision(key, at, arms, probabilities, x, batch.pools[pool], route)
            self._show(decision, on_timeline(at), unlisted)
        elif kind == "reward":
            key, arm, value, at = fields
            return self._reward(key, arm, value, at, on_timeline(at))
        elif kind == "add":
            self.joiner.policy.add_arms(*fields)
        elif kind == "describe":
            self.joiner.policy.add_arms(dict(zip(*fields, strict=True)))
        elif kind == "remove":
            arms, at = fields
            removed = dict.fromkeys(as_arms(arms, "arms"), on_timeline(at))
            self.joiner.policy._remove(tuple(removed))
            self._removed |= removed
        else:
            raise ValueError(f"unknown kind of event {kind!r:.40}")
        return kind

    def _show(self, decision: Decision, start: float, unlisted: bool) -> None:
        # A removed arm comes back only if the service itself offers it again, and not through
        # the known arms of an old snapshot.
        gone = [
            arm
            for arm in decision.arms
            if start <= self._removed.get(arm, -1)
            or (unlisted and self.joiner.policy._seat(arm) is None)
        ]
        # Batch numbers rule out repeats, so even a decision older than the window counts.
        self.joiner._admit(decision, gone, start)
        if early := self._seemed_late.pop(decision.id, 0):
            self.counts += Counter(pending=early, late=-early)

    def _reward(self, key: str, arm: Any, value: Any, reading: float, at: float) -> str:
        window = self.joiner.window
        if opened := self.joiner._open.get(key):
            decision, *_, start = opened
            if 0 <= reading - decision.time <= window:  # in time by the workers' own clocks
                at = start
            return self.joiner._credit(key, arm, value, at)
        # Its decision has closed, or is yet to come from a worker whose clock is off.
        seems_late = abs(reading - time_of_id(key)) > window
        outcome = self.joiner._credit(key, arm, value, at)
        if seems_late and outcome == "pending":
            self._seemed_late[key] += 1
        return "late" if seems_late else outcome

    def _reject(self, cause: object) -> None:
        self.counts["rejected"] += 1
        if self.counts["rejected"].bit_count() == 1:  # ever more rarely
            logger.warning("rejected an event (%d so far): %s", self.counts["rejected"], cause)


def _time_of(entry_id: str) -> float:
    return int(entry_id.partition("-")[0]) / 1000
