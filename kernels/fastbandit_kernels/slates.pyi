from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, SupportsFloat, TypeVar, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fastbandit_kernels.decision import Decision
from fastbandit_kernels.entry import Entry

_T = TypeVar("_T")
_Open = tuple[Decision, list[Stub | None], list[float | None], float]

@final
class Stub: ...

@final
class ProvisionalRewards:
    def __init__(self, default: float) -> None: ...
    def export(self) -> tuple[float | None, list[str | int], tuple[float, float]]: ...
    def adopt(
        self,
        policy: Entry,
        rewards: Iterable[float],
        arms: Iterable[str | int],
        closed: float,
        default_share: float,
    ) -> None: ...

@disjoint_base
class SlateEntry(Entry):
    _arm_watchers: Any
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
        self, decision: Decision, provisional: ProvisionalRewards, skipped: Container[str | int]
    ) -> list[Stub | None]: ...
    def _stubs(
        self,
        decision: Decision,
        live: Sequence[bool],
        counted: Sequence[float | None],
        tickets: Sequence[Sequence[float] | None],
    ) -> list[Stub | None]: ...
    def _export_open(
        self, opened: list[_Open], export: Callable[[], _T]
    ) -> tuple[_T, tuple[list[Any], ...]]: ...
    def _correct(
        self, decision: Decision, stub: Stub | None, provisional: ProvisionalRewards, reward: float
    ) -> bool: ...
    def _ready(self) -> None: ...
    def _close(self, closed: list[_Open], provisional: ProvisionalRewards) -> None: ...
    def _features_of(
        self, arms: Iterable[str | int] | None = None
    ) -> dict[str | int, NDArray[np.float64]]: ...
    def _reward(self, value: object) -> float: ...
