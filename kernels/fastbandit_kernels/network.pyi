from typing import Any, final

from fastbandit_kernels.estimator import Estimator

@final
class Network(Estimator):
    def __init__(self, trainer: Any) -> None: ...
