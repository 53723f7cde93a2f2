from typing import Any, final

import numpy as np
from numpy.typing import NDArray

@final
class Encoder:
    def __init__(self, width: int, fields: dict[str, Any]) -> None: ...
    def fill(self, x: Any, row: NDArray[np.float64]) -> None: ...

def level_offset(levels: dict[str | int, int], value: object) -> int | None: ...
