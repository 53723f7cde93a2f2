from typing import Any, final

from fastbandit_kernels.posterior import Posterior

@final
class DeepRidge(Posterior):
    def __init__(self, trainer: Any, l2: float, alpha: float, memory: int) -> None: ...
