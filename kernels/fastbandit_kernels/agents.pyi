from typing_extensions import disjoint_base

from fastbandit_kernels.estimator import Estimator

@disjoint_base
class Agent:
    epsilon: float
    @property
    def estimator(self) -> Estimator: ...
    first_tie: bool
    def __init__(self, estimator: Estimator) -> None: ...

@disjoint_base
class Optimist(Agent):
    def __init__(self, estimator: Estimator, alpha: float) -> None: ...

@disjoint_base
class Boltzmann(Agent):
    def __init__(self, estimator: Estimator, temperature: float) -> None: ...

class Sampler(Agent): ...
