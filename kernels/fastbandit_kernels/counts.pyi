from collections.abc import Sequence
from typing import final

from fastbandit_kernels.estimator import Estimator

@final
class Averages(Estimator): ...

@final
class Betas(Estimator):
    def __init__(self, priors: Sequence[tuple[float, float]]) -> None: ...
