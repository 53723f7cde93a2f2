from collections.abc import Container, Iterable
from typing import Any, SupportsFloat

import numpy as np

from fastbandit_kernels.decision import Decision
from fastbandit_kernels.entry import Entry
from fastbandit_kernels.roster import Seat

class SlateEntry(Entry):
    def decide(
        self,
        x: Any = None,
        candidates: Iterable[str | int | np.integer[Any]] | None = None,
        *,
        k: int = 1,
        now: float | None = None,
    ) -> Decision: ...
    def learn(
        self, decision: Decision, rewards: SupportsFloat | Iterable[SupportsFloat]
    ) -> None: ...
    def _show(
        self, decision: Decision, reward: float, skipped: Container[str | int]
    ) -> list[Seat | None]: ...
    def _correct(self, decision: Decision, seat: Seat | None, change: float) -> bool: ...
    def _reward(self, value: object) -> float: ...
