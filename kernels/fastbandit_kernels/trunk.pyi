from collections.abc import Sequence

from typing_extensions import disjoint_base

@disjoint_base
class Trunk:
    def __init__(self, sizes: Sequence[int]) -> None: ...
