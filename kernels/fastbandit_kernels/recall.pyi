from typing import Any, final

import numpy as np
from numpy.typing import NDArray

@final
class Sieve:
    found: dict[Any, str]
    def __init__(
        self,
        request: Any,
        blocked: Any,
        seen: Any,
        retired: set[Any],
        tags_of: Any,
        keep: Any,
        taken: set[Any],
    ) -> None: ...
    def add(self, items: tuple[Any, ...], reasons: str | dict[Any, str], most: int) -> None: ...
    def allows(self, item: Any) -> bool: ...

def code_groups(items: tuple[Any, ...], group_of: Any) -> tuple[NDArray[np.int32], int]: ...
