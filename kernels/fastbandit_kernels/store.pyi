import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

MAX_MODEL_BYTES: int

def aligned_empty(rows: int, columns: int) -> NDArray[np.float64]: ...

@disjoint_base
class Store:
    record_size: int
    def export(self, slots: NDArray[np.int32]) -> NDArray[np.float64]: ...
    def export_common(self) -> NDArray[np.float64]: ...
