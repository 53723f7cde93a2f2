from typing import Any, final

from fastbandit_kernels.estimator import Estimator
from fastbandit_kernels.trunk import Trunk
from fastbandit_kernels.wide import Crosses

@final
class Network(Estimator):
    def __init__(self, trainer: Any, trunk: Trunk, crosses: Crosses | None = None) -> None: ...
