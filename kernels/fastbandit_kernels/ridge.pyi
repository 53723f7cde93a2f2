from typing_extensions import disjoint_base

from fastbandit_kernels.estimator import Estimator

RUNNABLE: tuple[str, ...]
IN_USE: str

@disjoint_base
class Ridge(Estimator):
    def __init__(
        self, features: int, intercept: bool, l2: float, half_life: float | None = None
    ) -> None: ...
