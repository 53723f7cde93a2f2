from typing import final

from fastbandit_kernels.estimator import Estimator

RUNNABLE: tuple[str, ...]
IN_USE: str

@final
class Ridge(Estimator):
    def __init__(self, features: int, intercept: bool, l2: float) -> None: ...
