from collections.abc import Sequence
from typing import final

from fastbandit_kernels.estimator import Estimator

@final
class Averages(Estimator):
    def __init__(self, half_life: float | None = None) -> None: ...

@final
class Betas(Estimator):
    def __init__(
        self, priors: Sequence[tuple[float, float]], half_life: float | None = None
    ) -> None: ...
