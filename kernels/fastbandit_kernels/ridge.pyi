from typing import Any, Self

from typing_extensions import disjoint_base

from fastbandit_kernels.estimator import Estimator

RUNNABLE: tuple[str, ...]
IN_USE: str

@disjoint_base
class Ridge(Estimator):
    def __init__(
        self, features: int, intercept: bool, l2: float, half_life: float | None = None
    ) -> None: ...
    def follow_rewards(self, margin: float, least_weight: float) -> Self: ...
    def merged_centre(self, states: list[dict[str, Any]], base: dict[str, Any]) -> float: ...
    def set_centre(self, centre: float) -> None: ...
