"""What a log shows of how its logger behaved, which decides what it can fairly be compared with."""

from dataclasses import dataclass

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.evaluation.traffic import require_propensities
from fastbandit.logs.log import Log

PERIODS = 8
SAMPLE = 1 << 16  # of rows, to test for changes
LEAST_HIDDEN_CHANGE = 0.01  # of chi-squared a row; less may be users who keep their arm and return
ROUNDING = 1.1  # 0.17 for a sixth, beside 0.14 for a seventh, is still uniform


@dataclass(frozen=True)
class LoggerProfile:
    """The defaults are those of a streamed R6 file."""

    is_uniform: bool = True
    recent_from: int = 0  # if it learnt or was replaced, the row from which it is as it ended
    hides_changes: bool = False  # said to be uniform over all arms, but its arms' shares move
    slots: int = 1  # in its longest slate
    fills_pools: bool = False  # its slates hold over half of the candidates

    @classmethod
    def of(cls, log: Log) -> "LoggerProfile":
        """The log must be in time order."""
        is_uniform = is_logged_uniformly(log)
        slots = 1 if log.positions is None else int(np.ptp(log.positions)) + 1
        if "decision_ids" in log._columns:
            slots = max(slots, int(np.bincount(log._columns["decision_ids"].codes).max()))
        return cls(
            is_uniform,
            0 if is_uniform else _recent_from(log),
            is_uniform and hides_changes(log),
            slots,
            slots > 1 and 2 * slots > log._offers.largest_pool,
        )


def is_logged_uniformly(log: Log) -> bool:
    if log._uniform:
        return True
    if len(log) > SAMPLE and not is_logged_uniformly(log[:: len(log) // 1000]):
        return False
    relative = require_propensities(log) * log._offers.sizes()
    return bool(relative.min() * ROUNDING > 1 and relative.max() < ROUNDING)


def hides_changes(log: Log) -> bool:
    """For a log in time order that is said to be uniform."""
    return not log._lists_candidates and _arms_move(_sample(log), LEAST_HIDDEN_CHANGE)


def _recent_from(log: Log) -> int:
    """The last half; or the last quarter or eighth, while its choices and rewards still move."""
    if not _choices_move(_sample(log)):
        return 0
    start = len(log) // 2
    for _ in range(2):
        if not (_mean_moves(log.rewards[start:]) and _choices_move(_sample(log[start:]))):
            break
        start = (start + len(log)) // 2
    return start


def _sample(log: Log) -> Log:
    return log[:: len(log) // SAMPLE + 1]


def _choices_move(log: Log) -> bool:
    """Whether its arms, or how sure it was of them, differ between periods beyond chance."""
    return _mean_moves(np.log(require_propensities(log))) or _arms_move(log)


def _mean_moves(values: Floats) -> bool:
    if len(values) < 2 * PERIODS or np.ptp(values) <= 1e-6 * abs(values[0]):
        return False
    parts = np.array_split(values - values.mean(), PERIODS)
    between = sum(part.sum() ** 2 / len(part) for part in parts)
    return _is_unlikely(between / values.var(), PERIODS - 1)


def _arms_move(log: Log, allowance: float = 0) -> bool:
    """Pearson's test of arms against periods, and at positions where the log has them."""
    shown = log._offers.shown().codes
    if log.positions is not None:
        shown = np.unique(log.positions << 31 | shown, return_inverse=True)[1].astype(np.int32)
    totals, parts = np.bincount(shown), np.array_split(shown, PERIODS)
    seen, statistic = totals > 0, 0.0
    for part in filter(len, parts):
        expected = totals[seen] * len(part) / len(log)
        counts = np.bincount(part, minlength=len(totals))[seen]
        statistic += ((counts - expected) ** 2 / expected).sum()
    return _is_unlikely(statistic - allowance * len(log), (int(seen.sum()) - 1) * (PERIODS - 1))


def _is_unlikely(chi_squared: float, freedom: int) -> bool:
    """About once in a million, by the cube root of Wilson and Hilferty."""
    if not freedom:
        return False
    variance = 2 / (9 * freedom)
    return bool(np.cbrt(chi_squared / freedom) > 1 - variance + 4.75 * np.sqrt(variance))
