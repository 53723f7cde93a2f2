from collections.abc import Callable, Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class TrainingSample:
    def __init__(self, rows: NDArray[np.float64] | None = None) -> None: ...
    def __len__(self) -> int: ...
    @property
    def learnt(self) -> int: ...
    @property
    def is_partial(self) -> bool: ...
    def export(self) -> NDArray[np.float64]: ...
    def note_rows(
        self,
        arms: Sequence[str | int],
        which: NDArray[np.int32],
        rewards: NDArray[np.float64],
        contexts: NDArray[np.float64],
        weights: NDArray[np.float64] | None,
        offers: object = None,
    ) -> None: ...
    def label_since(
        self, first: int, labels_of: Callable[[NDArray[np.int64]], NDArray[np.int64]]
    ) -> None: ...
    def extend(self, other: TrainingSample, since: int = 0) -> None: ...
