"""Deciding and learning in one process, with no Redis."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self, SupportsFloat

from fastbandit.aliases import Arm
from fastbandit.joiner import Joiner
from fastbandit.policies.base import Policy
from fastbandit.serving.folder import Folder, check_loggable
from fastbandit.settings import number
from fastbandit_kernels.codes import as_arms
from fastbandit_kernels.decision import Decision

logger = logging.getLogger("fastbandit.serving")


class Local:
    """A Joiner that checkpoints itself and logs its decisions, behind a `Worker`'s methods.

    `policy` is only the start: a folder that has a checkpoint goes on from there.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        policy: Policy,
        *,
        window: float = 600.0,
        default_reward: float = 0.0,
        idle: float | None = None,
        checkpoint_every: float = 5.0,
        log_every: float = 60.0,
    ) -> None:
        fresh = Joiner(policy, window, default_reward=default_reward, idle=idle)
        check_loggable(policy)
        self._checkpoint_every = number("checkpoint_every", checkpoint_every, 0.01, 1e6)
        self._log_every = number("log_every", log_every, 0)
        self._folder, self._process = Folder(folder, rereads=False), os.getpid()
        try:
            restored = self._folder.restore()
            self._joiner = restored[0]._continue_as(fresh) if restored else fresh
            self._joiner._start_serving()
        except BaseException:
            self._folder.close()
            raise
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_saving, daemon=True)
        self._thread.start()
        atexit.register(self.close)

    @property
    def policy(self) -> Policy:
        return self._joiner.policy

    def decide(
        self, x: Any = None, candidates: Iterable[Arm] | None = None, *, k: int = 1
    ) -> Decision:
        """Chooses a slate and counts it as shown."""
        self._check_open()
        decision = self._joiner.policy.decide(x, candidates, k=k)
        self._joiner._shown_first(decision)
        return decision

    def reward(self, decision_id: str, arm: Arm, value: SupportsFloat = 1.0) -> None:
        self._check_open()
        self._joiner.reward(decision_id, arm, value)

    def add_arms(self, arms: Iterable[Arm] | Mapping[Any, Any]) -> None:
        self._check_open()
        self.policy.add_arms(arms)

    def remove_arms(self, arms: Iterable[Arm]) -> None:
        """Unknown arms are ignored."""
        self._check_open()
        self.policy._remove(as_arms(arms, "arms"))

    def close(self) -> None:
        """Writes a last checkpoint."""
        if self._stop.is_set() or os.getpid() != self._process:
            return
        self._stop.set()
        self._thread.join()
        atexit.unregister(self.close)
        try:
            self._folder.commit(self._joiner, {}, self._joiner.flush())
        finally:
            self._folder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if os.getpid() != self._process:
            raise RuntimeError("a Local serves only the process that made it: use Workers on Redis")
        if self._stop.is_set():
            raise RuntimeError("this Local is closed")

    def _keep_saving(self) -> None:
        logged = time.monotonic()
        while not self._stop.wait(self._checkpoint_every):
            if not self._folder.is_rested:
                continue
            try:
                closed = None
                if time.monotonic() - logged >= self._log_every:
                    closed, logged = self._joiner.flush(), time.monotonic()
                self._folder.commit(self._joiner, {}, closed)
            except Exception:
                logger.exception(
                    "could not checkpoint; serving goes on, and it will be tried again"
                )
