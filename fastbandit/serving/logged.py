"""Which decisions a folder has logged, for a service that goes back to an older checkpoint."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fastbandit.atomic import replacing
from fastbandit.logs.log import Log

NUMBER = "[0-9]" * 9  # a log file's name


class Logged:
    """Counts the log files, and keeps out of new ones the decisions that earlier ones hold.

    Files that are still there say exactly which those are. For files that have been moved away,
    any decision no later than the latest one logged counts as logged, since windows close in order.
    The count and that time are kept in a file of their own, which restoring a checkpoint leaves be.
    """

    def __init__(self, record: Path, logs: Path) -> None:
        self._record, self._logs = record, logs
        self.files, self.latest = self._recorded = 0, 0.0
        self._reopened: set[str] = set()  # logged, but open again in the restored checkpoint
        self._unknown = range(0)  # files written since that checkpoint
        self._unknown_until = self._assumed_until = 0.0

    def read_record(self) -> int:
        """Returns how many files it counts."""
        with suppress(FileNotFoundError):
            self._recorded = tuple(json.loads(self._record.read_bytes()))
        return self._recorded[0]

    def restore(self, saved: Mapping[str, Any], opened: Mapping[str, float], rereads: bool) -> None:
        """Takes a checkpoint's `export`, and the times of its open decisions by id. A service
        that `rereads` may also be given again the decisions that it made after that checkpoint."""
        known, newest = saved.get("log_files", 0), max(self._numbers(), default=-1)
        self.files = max(known, self._recorded[0], newest + 1)
        self.latest = max(saved.get("latest_logged", 0.0), self._recorded[1])
        if newest >= max(known, self._recorded[0]):  # the record is as old, or there is none
            for [latest] in self._select("max(timestamp)", [newest])[0]:
                self.latest = max(self.latest, latest)
        self._reopened = set(saved.get("reopened", ())) & opened.keys()
        first, stop, self._unknown_until, self._assumed_until = saved.get("unknown", (0, 0, 0, 0))
        self._unknown = range(first, stop)
        if known < self.files:
            self._reopened |= self._find(opened, range(known, self.files), self.latest)
            if rereads:
                self._unknown = range(first if self._unknown else known, self.files)
                # A clock that was fast must not make new decisions pass for logged.
                self._unknown_until = self.latest
                self._assumed_until = min(self.latest, time.time())

    def export(self, more: list[Log]) -> dict[str, Any]:
        """For the checkpoint that is saved with these further files."""
        latest = max([self.latest, *(float(log._columns["timestamps"].max()) for log in more)])
        saved: dict[str, Any] = {"log_files": self.files + len(more), "latest_logged": latest}
        if self._reopened:
            saved["reopened"] = sorted(self._reopened)
        if self._unknown:
            limits = self._unknown_until, self._assumed_until
            saved["unknown"] = self._unknown.start, self._unknown.stop, *limits
        return saved

    def advance(self, saved: Mapping[str, Any]) -> None:
        """The checkpoint with this `export` is safe."""
        self.files, self.latest = saved["log_files"], saved["latest_logged"]
        self.record()

    def record(self) -> None:
        if (self.files, self.latest) != self._recorded:
            with replacing(self._record) as draft:
                draft.write_text(json.dumps([self.files, self.latest]))
            self._recorded = self.files, self.latest

    def without_repeats(self, log: Log) -> Log:
        times = log._columns["timestamps"]
        if not self._reopened and not (self._unknown and times.min() <= self._unknown_until):
            self._assumed_until = 0.0
            return log
        ids = list(map(str, log.decision_ids or ()))
        repeats = self._reopened.intersection(ids)
        self._reopened -= repeats
        if self._unknown:
            stamps = dict(zip(ids, times.tolist(), strict=True))
            suspects = {key: at for key, at in stamps.items() if at <= self._unknown_until}
            repeats |= self._find(suspects, self._unknown, self._assumed_until)
            if times.max() > self._assumed_until:  # older ones are from slow clocks from now on
                self._assumed_until = 0.0
        return log[np.array([key not in repeats for key in ids])]

    def _find(self, stamps: Mapping[str, float], files: range, assumed_until: float) -> set[str]:
        """Those of these decisions that are in these files."""
        if not stamps:
            return set()
        numbers = [number for number in self._numbers() if number in files]
        span = f"timestamp BETWEEN {min(stamps.values()) - 1} AND {max(stamps.values()) + 1}"
        rows, read = self._select("decision_id::VARCHAR", numbers, span)
        found = {key for [key] in rows if key in stamps}
        if read < len(files):
            found |= {key for key, at in stamps.items() if at <= assumed_until}
        return found

    def _numbers(self) -> list[int]:
        return [int(path.stem) for path in self._logs.glob(f"{NUMBER}.parquet")]

    def _select(self, what: str, numbers: list[int], where: str = "true") -> tuple[list[Any], int]:
        """Rows from these files, and how many of the files could be read."""
        import duckdb

        from fastbandit.logs.tabular.database import literal_path, open_database

        rows, read = [], 0
        with open_database() as database:
            for number in numbers:
                path = literal_path(self._logs / f"{number:09}.parquet")
                query = f"SELECT {what} FROM read_parquet({path}) WHERE {where}"
                with suppress(duckdb.Error):  # it may be on its way out
                    rows += database.run(query).fetchall()
                    read += 1
        return rows, read
