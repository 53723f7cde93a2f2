from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastbandit_kernels.training_sample import TrainingSample

LABEL_MASK: int
BY_ID: int
BY_TIME: int
BY_ROW: int
REWARD_MASK: int

def context_hashes(contexts: NDArray[np.float64]) -> NDArray[np.int64]: ...
def probe_contexts(contexts: NDArray[np.float64], sample: TrainingSample) -> bool: ...
def outcome_hashes(
    arms: Sequence[str | int], which: NDArray[np.int32], rewards: NDArray[np.float64]
) -> NDArray[np.int64]: ...
def id_labels(ids: Sequence[str | int]) -> NDArray[np.int64]: ...
def time_labels(times: NDArray[np.float64]) -> NDArray[np.int64]: ...
def best_runs(
    sample: NDArray[np.int64],
    rows: NDArray[np.int64],
    evidence: NDArray[np.float64],
    backwards: bool,
) -> NDArray[np.float64]: ...
