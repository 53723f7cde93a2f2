from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from fastbandit_kernels.entry import Entry

@final
class Events:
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
    ) -> None: ...
    def cancel(self) -> None: ...

@final
class Run:
    policy: Any
    seen: int
    rejected: int
    matched: int
    total_reward: float
    sums: NDArray[np.float64]
    def __init__(self, policy: Entry, key: int, run: int, delay: int) -> None: ...
    def finish(self) -> None: ...
    def feed(self, events: Events, contexts: NDArray[np.float64], watchful: bool) -> None: ...
