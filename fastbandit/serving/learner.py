"""The one process of a fleet that learns: it reads the stream and publishes snapshots."""

import json
import logging
import math
import os
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

from fastbandit.joiner import Joiner
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.saving import from_bytes
from fastbandit.serving.connection import cause, connect, refusal
from fastbandit.serving.folder import Folder, check_loggable
from fastbandit.serving.ledger import Ledger
from fastbandit.serving.stream import Stream
from fastbandit.serving.wire import HEARTBEAT_SECONDS, Keys, snapshot
from fastbandit.settings import number

logger = logging.getLogger("fastbandit.serving")
REQUEST_SECONDS = 600  # how long a request to send batches again waits for its worker
WAIT_SECONDS = 0.2
ENTRIES_AT_ONCE = 20


class Learner:
    """Counts each event of the stream once, whenever it is killed and started again.

    It goes on from the folder's checkpoint. Without one it starts from `policy`, or else from the
    policy of the first worker to connect. Decisions stay open for a worker that has been silent
    for less than `grace` seconds, since it may hold their rewards.
    """

    def __init__(
        self,
        url: str,
        folder: str | os.PathLike[str],
        policy: Policy | None = None,
        *,
        name: str = "fastbandit",
        window: float = 600.0,
        default_reward: float = 0.0,
        idle: float | None = None,
        publish_every: float = 1.0,
        checkpoint_every: float = 5.0,
        log_every: float = 60.0,
        grace: float = 30.0,
    ) -> None:
        self._redis, self._errors = connect(url)
        self._keys, self._path, self._policy = Keys(name), folder, policy
        if policy is not None:
            check_loggable(Joiner(policy, window).policy)
        self._rules: dict[str, Any] = {
            "window": number("window", window, 1e-3),
            "default_reward": number("default_reward", default_reward, -1e30),
            "idle": None if idle is None else number("idle", idle, 1e-3),
        }
        self._every = {
            "publish": number("publish_every", publish_every, 0),
            "checkpoint": number("checkpoint_every", checkpoint_every, 0),
            "log": number("log_every", log_every, 0),
        }
        self._grace = number("grace", grace, 3 * HEARTBEAT_SECONDS)
        self._stop = threading.Event()

    def stop(self) -> None:
        """Makes `run` checkpoint and return. Safe from another thread or a signal handler."""
        self._stop.set()

    def run(self) -> dict[str, int]:
        """Learns until `stop`. Returns how many events have had each outcome."""
        self._folder = Folder(self._path)
        self._ledger: Ledger | None = None
        try:
            self._stream = Stream(self._redis, self._errors, self._keys, self._folder.path)
            self._keep_learning()
            if self._ledger is None:
                return {}
            self._checkpoint(self._ledger, self._ledger.close_windows(False))
            self._stream.release()
            return dict(self._ledger.counts)
        finally:
            self._folder.close()
            self._redis.close()

    def _keep_learning(self) -> None:
        self._last = dict.fromkeys([*self._every, "lease", "wait", "complain"], -math.inf)
        self._published = "", b""  # the state last published, and its version
        failing = False
        while not self._stop.is_set():
            try:
                if self._is_due("lease", 1) and not self._stream.hold() and self._ledger:
                    self._ledger.reconnected()  # a full Redis silences the workers
                self._ledger = self._ledger or self._open_ledger()
                if self._ledger:
                    self._step(self._ledger)
                else:
                    self._stop.wait(WAIT_SECONDS)
                failing = False
            except self._errors.RedisError as error:
                if refused := refusal(error):
                    raise refused from None
                if not failing:
                    logger.warning("waiting for Redis: %s", cause(error))
                    if self._ledger and self._folder.is_rested:  # it may come back without them
                        self._checkpoint(self._ledger, None)
                failing, self._last["lease"] = True, -math.inf
                self._stop.wait(WAIT_SECONDS)
                if self._ledger:
                    self._ledger.reconnected()

    def _open_ledger(self) -> Ledger | None:
        if restored := self._folder.restore():
            joiner, progress = restored
            joiner = joiner._continue_as(Joiner(self._policy or joiner.policy, **self._rules))
            logger.info("going on with %r from entry %s", joiner.policy, progress.get("offset"))
            self._stream.place = progress.get("place")
            return Ledger(joiner, progress, self._grace)
        published = self._redis.hget(self._keys.snapshot, "policy")
        offered = b"" if self._policy else published or self._redis.get(self._keys.offer)
        if not (self._policy or offered):
            if self._is_due("wait", 60):
                logger.info("waiting for a worker to offer its policy")
            return None
        joiner = Joiner(self._policy or from_bytes(offered), **self._rules)
        ledger = Ledger(joiner, {"takes_over": bool(published)}, self._grace)
        # Saved before any snapshot is published, or a crash would start again from that snapshot.
        self._checkpoint(ledger, None)
        logger.info("starting with %r", ledger.joiner.policy)
        return ledger

    def _step(self, ledger: Ledger) -> None:
        entries = self._stream.read(ENTRIES_AT_ONCE, WAIT_SECONDS)
        for entry_id, fields in entries:
            ledger.apply(entry_id.decode(), fields)

        self._ask_for_missing(ledger)
        if self._is_due("publish"):
            self._publish(ledger)
        if self._folder.is_rested and self._is_due("checkpoint"):
            caught_up = len(entries) < ENTRIES_AT_ONCE
            self._checkpoint(
                ledger, ledger.close_windows(caught_up) if self._is_due("log") else None
            )
            self._stream.hold()
            self._stream.trim()

    def _ask_for_missing(self, ledger: Ledger) -> None:
        with suppress(self._errors.OutOfMemoryError):  # until trimming has made room
            for worker in list(ledger.incomplete):
                request = json.dumps(ledger.gaps(worker))
                self._redis.set(self._keys.resend + worker, request, ex=REQUEST_SECONDS)
                ledger.incomplete.remove(worker)

    def _publish(self, ledger: Ledger) -> None:
        policy = ledger.joiner.policy
        state = f"{ledger.counts} {hash(tuple(policy.arms))}"
        if (state, self._redis.hget(self._keys.snapshot, "version")) == self._published:
            return
        began, version = time.monotonic(), uuid.uuid4().hex.encode()
        self._stream.hold()
        self._redis.delete(self._keys.offer)  # first, in case both don't fit
        try:
            self._redis.hset(
                self._keys.snapshot, mapping={"version": version, "policy": snapshot(policy)}
            )
        except (ValueError, self._errors.OutOfMemoryError) as error:
            if self._is_due("complain", 60):
                logger.error("workers keep their last snapshot: %s", error)
        else:
            self._published = state, version
        finally:  # a large model must not hog us, even one that times out on its way
            self._last["publish"] += 4 * (time.monotonic() - began)

    def _checkpoint(self, ledger: Ledger, closed: Log | None) -> None:
        self._folder.commit(ledger.joiner, ledger.progress | {"place": self._stream.place}, closed)

    def _is_due(self, job: str, every: float | None = None) -> bool:
        if time.monotonic() - self._last[job] < (self._every[job] if every is None else every):
            return False
        self._last[job] = time.monotonic()
        return True
