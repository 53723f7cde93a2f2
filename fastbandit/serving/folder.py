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
from fastbandit.serving.logged import NUMBER, Logged

logger = logging.getLogger("fastbandit.serving")


class Folder:
    """Only one process at a time has it open; the system lets go for one that dies.

    A service `rereads` if a restart can give it decisions that its checkpoint does not hold.
    """

    def __init__(self, path: str | os.PathLike[str], *, rereads: bool = True) -> None:
        self.path = Path(path).expanduser().absolute()
        self.checkpoint, self._logs = self.path / "checkpoint.fb", self.path / "log"
        self._logs.mkdir(parents=True, exist_ok=True)
        self._lock = (self.path / "lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise ValueError(f"{self.path} is in use by another learner or service") from None
        self._logged, self._rereads = Logged(self.path / "logged.json", self._logs), rereads
        self._unwritten: list[Log] = []
        self._rested_at = 0.0

    def restore(self) -> tuple[Joiner, dict[str, Any]] | None:
        """The last checkpoint's joiner and progress, if there is one."""
        joiner, saved = None, {}
        if self.checkpoint.exists():
            with self.checkpoint.open("rb") as file:
                joiner, header = saving.restore(file, str(self.checkpoint))
            if "service" not in header:
                raise ValueError(
                    f"{self.checkpoint} is a saved file, but not a service's checkpoint"
                )
            saved = header["service"]
        self._publish_logs(max(saved.get("log_files", 0), self._logged.read_record()))
        opened = {key: entry[0].time for key, entry in joiner._open.items()} if joiner else {}
        self._logged.restore(saved, opened, self._rereads)
        self._logged.record()
        return (joiner, saved["progress"]) if joiner else None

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
            if unlogged := self._logged.without_repeats(closed):
                self._unwritten.append(unlogged)
            for note in closed.notes:
                logger.warning("%s", note)
        self._logs.mkdir(exist_ok=True)  # it may have been moved away whole
        for number, log in enumerate(self._unwritten, self._logged.files):
            log.write(self._logs / f".{number:09}.parquet")
        saved = self._logged.export(self._unwritten)
        saving.save(joiner, self.checkpoint, service={**saved, "progress": progress})
        self._unwritten = []
        self._logged.advance(saved)
        self._publish_logs(self._logged.files)
        self._rested_at = began + 5 * (time.monotonic() - began)

    def close(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_UN)  # closing would not do it, after a fork
        self._lock.close()

    def _publish_logs(self, files: int) -> None:
        for hidden in sorted(self._logs.glob(f".{NUMBER}.parquet")):
            if int(hidden.stem[1:]) < files:
                rename(hidden, hidden.with_name(hidden.name[1:]))
            else:
                hidden.unlink()  # its rows are still in the checkpoint


def check_loggable(policy: Policy) -> None:
    """Better refused at the start than when the first window closes."""
    require_writable(policy._schema.fields if policy._schema else ())
