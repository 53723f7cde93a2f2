from typing import final

from fastbandit_kernels.estimator import Estimator

@final
class Adaptive(Estimator):
    def __init__(self, features: int) -> None: ...
