"""A first pass over the log, for what must be known before anything is counted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Arm
from fastbandit.evaluation.playing import Setup
from fastbandit.evaluation.traffic import Traffic
from fastbandit.report.timeline import Timeline

USERS = 1000
PERIODS = 8, 32  # the limit on their number, for a thin log and for a rich one
ROWS_IN_A_CELL = 15  # that a thin log's periods are lengthened to reach


@dataclass(frozen=True)
class Survey:
    events: int
    timeline: Timeline
    arms: Sequence[Arm]  # by code; a streamed file only ever adds codes
    user_rows: NDArray[np.int64]  # a sample in proportion to the rows' weights
    lists_candidates: bool
    is_explored: bool  # the logger gave every candidate a chance

    @classmethod
    def of(cls, setup: Setup) -> "Survey":
        traffic, rng = Traffic(setup.open()), np.random.default_rng(0)
        events, times = 0, None
        rows, draws = np.empty(0, np.int64), np.empty(0)
        for stretch in traffic.stretches(setup.width):
            log = stretch.log
            if log.timestamps is not None:
                times = times[0] if times else float(log.timestamps[0]), float(log.timestamps[-1])
            if log._common_features:
                # The rows with the shortest waits are a weighted sample, however many follow.
                waits = rng.exponential(1 if log.weights is None else 1 / log.weights, len(log))
                draws = np.concatenate([draws, waits])
                rows = np.concatenate([rows, events + np.arange(len(log))])
                kept = np.argpartition(draws, min(USERS, len(draws)) - 1)[:USERS]
                rows, draws = rows[kept], draws[kept]
            events += len(log)
        rows_an_arm = events // len(log._offers.ids)
        periods = min(max(rows_an_arm // ROWS_IN_A_CELL, PERIODS[0]), PERIODS[1])
        return cls(
            events,
            Timeline.over(times, events, periods),
            log._offers.ids,
            np.sort(rows),
            log._lists_candidates,
            traffic.findings.support == 1,
        )
