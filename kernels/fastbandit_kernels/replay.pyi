from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from fastbandit_kernels.entry import Entry

@final
class Events:
    offers: Any
    reward_array: NDArray[np.float64]
    size: int
    nonzero: int
    ones: int
    sums: NDArray[np.float64]
    def __init__(
        self,
        first: int,
        offers: Any,
        rewards: NDArray[np.float64],
        survival: NDArray[np.float64] | None,
        slates: NDArray[np.int64] | None,
        weights: NDArray[np.float64] | None = None,
    ) -> None: ...
    def cancel(self) -> None: ...
    @property
    def is_cancelled(self) -> bool: ...

@final
class Run:
    policy: Any
    key: int
    number: int
    seen: int
    rejected: int
    matched: int
    total_reward: float
    sums: NDArray[np.float64]
    def __init__(self, policy: Entry, key: int, run: int, delay: int) -> None: ...
    def watch(self, events: Events) -> None: ...
    def watched(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
    def finish(self) -> None: ...
    def describe(self, arms: tuple[str | int, ...], features: NDArray[np.float64]) -> None: ...
    def feed(
        self,
        events: Events,
        contexts: NDArray[np.float64],
        watchful: bool,
        start: int = 0,
        stop: int | None = None,
    ) -> None: ...
    def draws(
        self, events: Events, start: int, stop: int, first_tie: bool
    ) -> NDArray[np.float64]: ...
    def slots(self, events: Events, codes: NDArray[np.int32]) -> NDArray[np.int32]: ...
    def credit(self, events: Events, matched: NDArray[np.int64], stop: int) -> None: ...
