from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit_kernels.entry import Entry

def chance_rows(
    policy: Entry,
    contexts: NDArray[np.float64],
    lists: list[Any],
    which: NDArray[np.int32],
    depths: NDArray[np.int32],
    draws: int,
    key: int,
    every_slot: bool = False,
) -> NDArray[np.float64]: ...
def score_rows(policy: Entry, contexts: NDArray[np.float64]) -> NDArray[np.float64]: ...
