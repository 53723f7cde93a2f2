"""The learner's reading of the stream: which events have counted, and how far time has got."""

import logging
import time
from collections import Counter
from typing import Any, NamedTuple

from fastbandit.joiner import Joiner
from fastbandit.logs.log import Log
from fastbandit.serving.wire import HEARTBEAT_SECONDS, Batch
from fastbandit_kernels.codes import as_arms
from fastbandit_kernels.decision import Decision, as_time

logger = logging.getLogger("fastbandit.serving")
REMEMBER_SECONDS = 86_400  # how long a silent worker's last batch number is kept
IN_FLIGHT_SECONDS = 0.1  # between an event's timestamp and its place in a worker's buffer


class LastBatch(NamedTuple):
    number: int = 0
    until: float | None = None
    dropped: int = 0
    arrived: float = 0  # by Redis's clock, as are all times of entries


class Ledger:
    """Its `progress` is saved with the joiner, so after a crash both go back to the same entry."""

    def __init__(self, joiner: Joiner, progress: dict[str, Any], grace: float) -> None:
        self.joiner, self._grace = joiner, grace
        self.offset: str = progress.get("offset", "0-0")
        self.counts = Counter[str](progress.get("counts", {}))
        self._workers = {w: LastBatch(*last) for w, last in progress.get("workers", {}).items()}
        self._removed = dict(progress.get("removed", ()))
        self._resumed: float = progress.get("resumed", 0)  # when the last outage ended
        self.reconnected()

    @property
    def progress(self) -> dict[str, Any]:
        return {
            "offset": self.offset,
            "counts": self.counts,
            "workers": self._workers,
            "removed": list(self._removed.items()),
            "resumed": self._resumed,
        }

    def reconnected(self) -> None:
        """A silence counts only while we could have heard."""
        self._quiet_since = time.monotonic()

    def apply(self, entry_id: str, fields: dict[bytes, bytes]) -> None:
        batch, arrived, before = Batch.parse(fields), _time_of(entry_id), _time_of(self.offset)
        if arrived - before > 2 * HEARTBEAT_SECONDS and (not before or self._reports(before)):
            self._resumed = arrived
        if batch is None:
            self._reject(f"entry {entry_id} is not a worker's batch")
        elif batch.number > (last := self._workers.get(batch.worker, LastBatch())).number:
            for event in batch.events:
                try:
                    self._apply_event(batch, *event)
                except (ValueError, TypeError, LookupError) as error:
                    self._reject(error)
            if batch.dropped > last.dropped:
                self.counts["dropped"] += batch.dropped - last.dropped
                logger.warning("a worker's buffer overflowed: %d dropped", self.counts["dropped"])
            self._workers[batch.worker] = LastBatch(
                batch.number, batch.until, batch.dropped, arrived
            )
        self.offset, self._quiet_since = entry_id, time.monotonic()

    def close_windows(self, caught_up: bool) -> Log | None:
        """Flushes up to the time that every live worker has reported, or gives None for not yet.

        The wall clock would close windows whose clicks still wait in the stream or in a buffer.
        """
        now, until = _time_of(self.offset), time.time()
        if not (caught_up and time.monotonic() - self._quiet_since > self._grace):
            # After an outage, workers come back one by one.
            if now - self._resumed < self._grace:
                return None
            until = min(until, *self._reports(now) or [now - self._grace])
        until = max(until - IN_FLIGHT_SECONDS, 0)
        window = self.joiner.window
        self._removed = {arm: at for arm, at in self._removed.items() if at + window > until}
        self._workers = {
            name: last
            for name, last in self._workers.items()
            if now - last.arrived < REMEMBER_SECONDS
        }
        return self.joiner.flush(until)

    def _reports(self, now: float) -> list[float]:
        """How far each worker has sent, of those that are neither closed nor long silent."""
        live = (last for last in self._workers.values() if now - last.arrived < self._grace)
        return [last.until for last in live if last.until is not None]

    def _apply_event(self, batch: Batch, kind: str, *fields: Any) -> None:
        if kind == "shown":
            key, at, arms, probabilities, x, pool, route, unlisted = fields
            decision = Decision(key, at, arms, probabilities, x, batch.pools[pool], route)
            # A removed arm comes back only if the service itself offers it again, and not through
            # the known arms of an old snapshot.
            gone = [
                arm
                for arm in decision.arms
                if decision.time <= self._removed.get(arm, -1)
                or (unlisted and self.joiner.policy._seat(arm) is None)
            ]
            # Batch numbers rule out repeats, so even a decision older than the window counts.
            self.joiner._admit(decision, gone)
        elif kind == "reward":
            key, arm, value, at = fields
            kind = self.joiner.reward(key, arm, value, now=at)
        elif kind == "add":
            self.joiner.policy.add_arms(*fields)
        elif kind == "describe":
            self.joiner.policy.add_arms(dict(zip(*fields, strict=True)))
        elif kind == "remove":
            arms, at = fields
            removed = dict.fromkeys(as_arms(arms, "arms"), as_time(at))
            self.joiner.policy._remove(tuple(removed))
            self._removed |= removed
        else:
            raise ValueError(f"unknown kind of event {kind!r:.40}")
        self.counts[kind] += 1

    def _reject(self, cause: object) -> None:
        self.counts["rejected"] += 1
        if self.counts["rejected"].bit_count() == 1:  # ever more rarely
            logger.warning("rejected an event (%d so far): %s", self.counts["rejected"], cause)


def _time_of(entry_id: str) -> float:
    return int(entry_id.partition("-")[0]) / 1000
