from typing import final

from fastbandit_kernels.ridge import Ridge

@final
class Hybrid(Ridge):
    def __init__(
        self, features: int, intercept: bool, l2: float, half_life: float | None, arm_features: int
    ) -> None: ...
