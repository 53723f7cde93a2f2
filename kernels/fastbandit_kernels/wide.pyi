from collections.abc import Sequence
from typing import final

from fastbandit_kernels.trunk import Trunk

@final
class WideTrunk(Trunk):
    def __init__(
        self,
        sizes: Sequence[int],
        width: int,
        spans: Sequence[tuple[int, int]],
        embedding: int,
        wide: bool,
    ) -> None: ...

@final
class Crosses:
    def __init__(
        self, spans: Sequence[tuple[int, int]], crosses: Sequence[Sequence[int]], most: int
    ) -> None: ...
    @property
    def count(self) -> int: ...
    @property
    def buckets(self) -> int: ...
