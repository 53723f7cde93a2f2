from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from fastbandit_kernels.agents import Optimist
from fastbandit_kernels.estimator import Estimator

@final
class Custom(Estimator):
    def __init__(
        self, functions: Any, inputs: int, record: NDArray[np.float64], shared: NDArray[np.float64]
    ) -> None: ...

@final
class Ranker(Optimist): ...
