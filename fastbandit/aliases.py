"""Type names that the whole package shares."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arm: TypeAlias = str | int
Category: TypeAlias = str | int
Features: TypeAlias = int | Mapping[str, type | Iterable[Category]]
Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
# A 2-D array-like, a data frame, a dict of columns or a list of dicts.
Table: TypeAlias = Any
