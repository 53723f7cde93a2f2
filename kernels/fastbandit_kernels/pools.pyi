from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

def runs_of(
    rows: tuple[object, ...], name: str, codes: NDArray[np.int32], needs_features: bool
) -> Iterator[tuple[str | int, ...]]: ...
def distinct_lists(
    members: NDArray[np.int32], offsets: NDArray[np.int64]
) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int32]]: ...
def code_members(
    lists: Iterable[Iterable[Any]],
) -> tuple[list[Any], NDArray[np.int32], NDArray[np.int64]]: ...
def first_repeat(offsets: NDArray[np.int64], members: NDArray[np.int32], arm_count: int) -> int: ...
def find_places(
    codes: NDArray[np.int32],
    pools: NDArray[np.int32],
    offsets: NDArray[np.int64],
    members: NDArray[np.int32],
    arm_count: int,
) -> NDArray[np.int32]: ...
