from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from fastbandit_kernels.store import Store

@disjoint_base
class Estimator(Store):
    total_weight: float
    ticket_size: int
    def merge_records(
        self, records: list[NDArray[np.float64]], base: NDArray[np.float64]
    ) -> NDArray[np.float64] | None: ...
    def merge_common(
        self, states: list[dict[str, Any]], base: dict[str, Any], records: NDArray[np.float64]
    ) -> NDArray[np.float64]: ...
