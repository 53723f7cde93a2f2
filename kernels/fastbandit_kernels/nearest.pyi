import numpy as np
from numpy.typing import NDArray

def top_products(
    users: NDArray[np.float32], items: NDArray[np.float32], k: int
) -> NDArray[np.int64]: ...
