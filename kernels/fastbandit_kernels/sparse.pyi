import numpy as np
from numpy.typing import NDArray

def spread(
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    codes: NDArray[np.int32],
    values: NDArray[np.float64],
    column_of_code: NDArray[np.int32],
    width: int,
) -> NDArray[np.float64]: ...
