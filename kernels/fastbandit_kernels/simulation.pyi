from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from fastbandit_kernels.entry import Entry

@final
class Steps:
    arms: tuple[Any, ...]
    size: int
    def __init__(
        self,
        trial: Trial,
        arms: tuple[Any, ...],
        means: NDArray[np.float64],
        size: int,
        sd: float | None,
    ) -> None: ...
    def reward(self, row: int, place: int) -> float: ...
    def rewards(self, start: int, stop: int) -> NDArray[np.float64]: ...

@final
class Trial:
    policy: Any
    key: int
    luck_key: int
    seen: int
    delay: int
    reward: float
    regret: float
    def __init__(
        self, policy: Entry, key: int, run: int, delay: int, halt: NDArray[np.int32]
    ) -> None: ...
    def slots(self, steps: Steps) -> NDArray[np.int32]: ...
    def play(self, steps: Steps, contexts: NDArray[np.float64]) -> NDArray[np.int32]: ...
    def count(
        self, steps: Steps, places: NDArray[np.int32], sums: NDArray[np.float64], span: int
    ) -> None: ...
    def draws(
        self, steps: Steps, start: int, stop: int, first_tie: bool
    ) -> NDArray[np.float64]: ...
    def own_slots(self, arms: list[Any]) -> NDArray[np.int32]: ...
    @property
    def is_halted(self) -> bool: ...
