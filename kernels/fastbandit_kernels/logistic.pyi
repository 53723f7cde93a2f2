from typing import final

from fastbandit_kernels.ridge import Ridge

@final
class Logistic(Ridge):
    def __init__(
        self,
        features: int,
        intercept: bool,
        l2: float,
        half_life: float | None = None,
        follows_rate: bool = False,
    ) -> None: ...
