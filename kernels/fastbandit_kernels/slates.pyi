from collections.abc import Container, Iterable
from typing import Any, SupportsFloat, final

import numpy as np

from fastbandit_kernels.decision import Decision
from fastbandit_kernels.entry import Entry
from fastbandit_kernels.roster import Seat

@final
class Stub:
    @property
    def seat(self) -> Seat: ...
    @property
    def ticket(self) -> list[float]: ...

class SlateEntry(Entry):
    def decide(
        self,
        x: Any = None,
        candidates: Iterable[str | int | np.integer[Any]] | None = None,
        *,
        k: int = 1,
        now: float | None = None,
    ) -> Decision: ...
    def _decide_page(
        self,
        x: Any,
        items: tuple[Any, ...],
        k: int,
        now: float | None,
        pins: dict[int, Any],
        reasons: dict[Any, str],
        groups: Any,
        room: Any,
    ) -> Decision: ...
    def learn(
        self, decision: Decision, rewards: SupportsFloat | Iterable[SupportsFloat]
    ) -> None: ...
    def _show(
        self, decision: Decision, reward: float, skipped: Container[str | int]
    ) -> list[Stub | None]: ...
    def _stub(self, arm: str | int, live: bool, ticket: list[float]) -> Stub: ...
    def _correct(self, decision: Decision, stub: Stub | None, old: float, new: float) -> bool: ...
    def _ready(self) -> None: ...
    def _close(
        self, closed: list[tuple[Decision, list[Stub | None], list[float | None]]], default: float
    ) -> None: ...
    def _reward(self, value: object) -> float: ...
