"""A log that any process can open for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fastbandit.evaluation.traffic import in_time_order, slate_numbers
from fastbandit.lists import Lists
from fastbandit.logs.log import Log
from fastbandit.logs.r6 import R6Reader
from fastbandit.logs.reading import ROLES, open_source
from fastbandit.settings import whole_number


@dataclass(frozen=True)
class Source:
    """Anything that `read_log` takes, with its options; or the earlier or later part of that."""

    given: Any
    features: Any = None
    columns: dict[str, Any] = field(default_factory=dict)
    part: Literal["earlier", "later", None] = None
    holdout: float = 0.5

    @classmethod
    def of(cls, log: Any) -> "Source":
        if isinstance(log, R6Reader):  # it reads only once
            return cls(log.paths)
        if isinstance(log, Mapping) and "n_actions" in log:
            return cls(_from_obp(log))
        return log if isinstance(log, Source) else cls(log)

    def open(self) -> Log | R6Reader:
        if self.part:
            return split(replace(self, part=None).load(), self.holdout)[self.part == "later"]
        if isinstance(self.given, Log):
            return self.given
        return open_source(self.given, self.features, **self.columns)

    def load(self) -> Log:
        log = self.open()
        return log if isinstance(log, Log) else log.read()

    def held(self) -> "Source":
        """The same, read now unless it can be streamed."""
        log = self.open()
        return Source(log if isinstance(log, Log) else [path.absolute() for path in log.paths])

    def for_workers(self) -> "Source":
        """Paths that mean the same in another folder. They need not exist on this machine."""
        names = [self.given] if isinstance(self.given, str | Path) else self.given
        if isinstance(names, list | tuple) and all(isinstance(n, str | Path) for n in names):
            return replace(self, given=[Path(name).expanduser().absolute() for name in names])
        return self


def scan_log(source: Any, *, features: Any = None, **columns: Any) -> Source:
    """Takes what `read_log` takes, but leaves the reading to whoever needs it, such as a worker."""
    if unknown := set(columns).difference(ROLES):
        raise TypeError(f"expected the options of read_log, got {unknown.pop()!r}")
    return Source(source, features, columns)


def split(log: Log, holdout: float) -> tuple[Log, Log]:
    """The earlier events, and the last `holdout` of them. No slate is cut in two."""
    log = in_time_order(log)
    cut, slates = round(len(log) * (1 - holdout)), slate_numbers(log)
    if slates is not None and cut < len(log):
        cut = int(np.argmax(slates == slates[cut]))
    if not 0 < cut < len(log):
        raise ValueError(f"a holdout of {holdout:g} leaves one part of {len(log):,} events empty")
    return log[:cut], log[cut:]


def _from_obp(feedback: Mapping[str, Any]) -> Log:
    if missing := [name for name in ("action", "reward") if name not in feedback]:
        raise ValueError(f"obp's feedback dict must hold {missing[0]!r}")
    arms = list(range(whole_number("n_actions", feedback["n_actions"], 1, 10**7)))
    log = Log(
        feedback["action"],
        feedback["reward"],
        feedback.get("context"),
        candidates=Lists.of([arms], np.zeros(len(feedback["action"]), np.int32)),
        propensities=feedback.get("pscore"),
        positions=feedback.get("position"),
    )
    log._first_position = 0
    return log
