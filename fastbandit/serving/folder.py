"""A service's state on disk: one checkpoint, and a log that holds each closed decision once."""

import fcntl
import logging
import os
import time
from pathlib import Path
from typing import Any

from fastbandit import saving
from fastbandit.atomic import rename
from fastbandit.columns import require_writable
from fastbandit.joiner import Joiner
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy

logger = logging.getLogger("fastbandit.serving")
_NUMBER = "[0-9]" * 9


class Folder:
    """Only one process at a time has it open; the system lets go for one that dies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.checkpoint, self._logs = self.path / "checkpoint.fb", self.path / "log"
        self._logs.mkdir(parents=True, exist_ok=True)
        self._lock = (self.path / "lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise ValueError(f"{self.path} is in use by another learner or service") from None
        self._published = 0
        self._unwritten: list[Log] = []
        self._rested_at = 0.0

    def restore(self) -> tuple[Joiner, dict[str, Any]] | None:
        """The last checkpoint's joiner and progress, if there is one."""
        restored = None
        if self.checkpoint.exists():
            with self.checkpoint.open("rb") as file:
                joiner, header = saving.restore(file, str(self.checkpoint))
            if "service" not in header:
                raise ValueError(
                    f"{self.checkpoint} is a saved file, but not a service's checkpoint"
                )
            self._published = header["service"]["log_files"]
            restored = joiner, header["service"]["progress"]
        self._publish_logs()
        # A checkpoint that was lost, or came from a backup, must not cost any logs as well.
        numbers = (int(path.stem) for path in self._logs.glob(f"{_NUMBER}.parquet"))
        self._published = max(self._published, max(numbers, default=-1) + 1)
        return restored

    @property
    def is_rested(self) -> bool:
        """False for a while after a slow commit, so that they take at most a fifth of the time."""
        return time.monotonic() >= self._rested_at

    def commit(self, joiner: Joiner, progress: dict[str, Any], closed: Log | None) -> None:
        """Saves the joiner, and the rows just flushed from it, as one step.

        The rows wait under a hidden name until the checkpoint that no longer holds them is safe.
        A crash before that leaves them to be flushed again; one after it, to be renamed.
        """
        began = time.monotonic()
        if closed:
            self._unwritten.append(closed)
            for note in closed.notes:
                logger.warning("%s", note)
        for number, log in enumerate(self._unwritten, self._published):
            log.write(self._logs / f".{number:09}.parquet")
        files = self._published + len(self._unwritten)
        saving.save(joiner, self.checkpoint, service={"log_files": files, "progress": progress})
        self._published, self._unwritten = files, []
        self._publish_logs()
        self._rested_at = began + 5 * (time.monotonic() - began)

    def close(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_UN)  # closing would not do it, after a fork
        self._lock.close()

    def _publish_logs(self) -> None:
        for hidden in sorted(self._logs.glob(f".{_NUMBER}.parquet")):
            if int(hidden.stem[1:]) < self._published:
                rename(hidden, hidden.with_name(hidden.name[1:]))
            else:
                hidden.unlink()  # its rows are still in the checkpoint


def check_loggable(policy: Policy) -> None:
    """Better refused at the start than when the first window closes."""
    require_writable(policy._schema.fields if policy._schema else ())
