from typing_extensions import disjoint_base

from fastbandit_kernels.ridge import Ridge

@disjoint_base
class Posterior(Ridge):
    def __init__(
        self, features: int, intercept: bool, l2: float, half_life: float | None, alpha: float
    ) -> None: ...

class KnownNoise(Posterior): ...
