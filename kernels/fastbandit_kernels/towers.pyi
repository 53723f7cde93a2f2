from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from fastbandit_kernels.entry import Entry
from fastbandit_kernels.estimator import Estimator

@final
class Towers(Estimator):
    def __init__(self, trainer: Any, memory: int) -> None: ...

def embed(
    policy: Entry, contexts: NDArray[np.float64]
) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[Any]]: ...
