from collections.abc import Sequence
from typing import final

from fastbandit_kernels.estimator import Estimator

class Averages(Estimator):
    def __init__(self, half_life: float | None = None) -> None: ...

class ScaledAverages(Averages): ...

@final
class StandardisedAverages(ScaledAverages): ...

@final
class Betas(Estimator):
    def __init__(
        self, priors: Sequence[tuple[float, float]], half_life: float | None = None
    ) -> None: ...
