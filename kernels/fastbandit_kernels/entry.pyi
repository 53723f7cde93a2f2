from collections.abc import Iterable
from typing import Any, SupportsFloat, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fastbandit_kernels.agents import Agent
from fastbandit_kernels.encoder import Encoder
from fastbandit_kernels.roster import Seat
from fastbandit_kernels.training_sample import TrainingSample

_Arm: TypeAlias = str | int
_AnyArm: TypeAlias = str | int | np.integer[Any]
_Pair = TypeVar("_Pair")

def seed_key(seed: int) -> int: ...

@disjoint_base
class Entry:
    def select(self, x: Any = None, candidates: Iterable[_AnyArm] | None = None) -> _Arm: ...
    def update(
        self, arm: _AnyArm, reward: SupportsFloat, x: Any = None, *, weight: SupportsFloat = 1.0
    ) -> None: ...
    def probabilities(
        self, x: Any = None, candidates: Iterable[_AnyArm] | None = None
    ) -> dict[_Arm, float]: ...
    @property
    def arms(self) -> list[_Arm]: ...
    def remove_arms(self, arms: Iterable[_AnyArm]) -> None: ...
    def _start(
        self,
        agent: Agent,
        encoder: Encoder | None,
        priors: dict[_Arm, int],
        closed: bool,
        has_item_features: bool = False,
    ) -> None: ...
    def _seed(self, key: int, seeded: bool, decisions: int = 0) -> None: ...
    def _scores(self, x: Any, candidates: object, pair: type[_Pair]) -> dict[_Arm, _Pair]: ...
    def _select_rows(
        self,
        contexts: NDArray[np.float64],
        arms: tuple[str | int, ...] | None,
        lists: tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int32]] | None = None,
    ) -> tuple[tuple[str | int, ...], NDArray[np.int32]]: ...
    def _update_rows(
        self,
        arms: list[_Arm],
        which: NDArray[np.int32],
        rewards: NDArray[np.float64],
        contexts: NDArray[np.float64],
        weights: NDArray[np.float64] | None,
    ) -> None: ...
    def _export(self) -> dict[str, Any]: ...
    def _import(self, state: dict[str, Any], keep: bool) -> None: ...
    def _add(self, arms: tuple[_Arm, ...]) -> None: ...
    def _describe(
        self, arms: tuple[_Arm, ...], features: NDArray[np.float64], gaps_only: bool = False
    ) -> None: ...
    def _remove(self, arms: tuple[_Arm, ...], strict: bool = False) -> None: ...
    @property
    def _training_sample(self) -> TrainingSample: ...
    @property
    def _estimator(self) -> Any: ...
    def _seat(self, arm: _Arm) -> Seat | None: ...
