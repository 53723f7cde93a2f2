from typing import final

import numpy as np
from numpy.typing import NDArray

from fastbandit_kernels.agents import Agent
from fastbandit_kernels.estimator import Estimator

@final
class Team(Estimator):
    def __init__(
        self,
        router: Agent,
        experts: list[Agent],
        routes: NDArray[np.int32],
        priors: list[NDArray[np.int32]],
    ) -> None: ...

@final
class Router(Agent):
    def __init__(self, team: Team) -> None: ...
