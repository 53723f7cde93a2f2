from collections.abc import Sequence

class Trunk:
    def __init__(self, sizes: Sequence[int]) -> None: ...
