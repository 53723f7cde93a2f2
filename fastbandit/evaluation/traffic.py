"""A log made ready for replay: in time order, in stretches, with what its logger makes possible."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.logs.log import Log
from fastbandit.logs.r6 import R6Reader

STRETCH_NUMBERS = 1 << 21  # of context, so that encoding a log never takes much memory
CLEARLY_BELOW_ONE = 0.95


@dataclass(frozen=True)
class Stretch:
    log: Log
    share_done: float  # of the whole log, once this stretch is through
    survival: Floats | None = None
    slates: NDArray[np.int64] | None = None


class Traffic:
    """Streamed R6 files are uniform and list their candidates, so they need none of the checks."""

    def __init__(self, source: Log | R6Reader) -> None:
        self.notes: list[str] = []
        # Rejection sampling shows each candidate with probability `floor / pool size`.
        self.floor = 1.0
        self.support = 1.0  # the share of the candidates that the logger ever shows
        self.pools_unknown = False
        self._source = source
        self._survival: Floats | None = None
        if not isinstance(source, Log):
            return
        if not len(source):
            raise ValueError("the log has no events")
        times = source.timestamps
        if times is not None and (times[1:] < times[:-1]).any():
            self._source = source = source[np.argsort(times, kind="stable")]
        if not source._uniform:
            self._weigh_logger(source)
        if not source._lists_candidates and times is not None and _arms_come_and_go(source):
            # A logger that never explores also moves from arm to arm; its propensities are 1.
            self.pools_unknown = bool(np.median(source.propensities) < 1)  # type: ignore[arg-type]
            self.notes.append(
                "The log names no candidates, so every logged arm counts as on offer throughout; "
                "but its times show that arms came and went. Log the candidates."
            )

    def stretches(self, width: int) -> Iterator[Stretch]:
        source = self._source
        if isinstance(source, Log):
            slates, step = _slates(source), STRETCH_NUMBERS // max(width, 2)
            for start in range(0, len(source), step):
                rows, share = slice(start, start + step), min((start + step) / len(source), 1)
                yield Stretch(source[rows], share, _part(self._survival, rows), _part(slates, rows))
            self.notes += source.notes
        else:
            for log in source.stretches():
                if len(log):
                    yield Stretch(log, source.share_read)
            self.notes += log.notes

    def _weigh_logger(self, log: Log) -> None:
        if log.propensities is None:
            raise ValueError(
                "the log has no propensities, and replay never assumes them: name their column "
                "(propensity=, --propensity) or give Log its propensities; pass 'uniform' only if "
                "the logger chose evenly among each event's candidates"
            )
        relative = log.propensities * log._offers.sizes()  # 1 under uniform logging
        self.floor = float(relative.min())
        if relative.max() > self.floor * 1.001:  # more than a rounded 1/3 and 1/7 differ by
            self._survival = self.floor / relative
        inverse = 1 / np.maximum(relative, 1e-100)
        if inverse.mean() + 4 * inverse.std() / np.sqrt(len(log)) < CLEARLY_BELOW_ONE:
            self.support = float(inverse.mean())


def _part(column: Any, rows: slice) -> Any:
    return None if column is None else column[rows]


def _slates(log: Log) -> NDArray[np.int64] | None:
    """A number for each row's slate: its decision, or a run of distinct positions at one time."""
    if "decision_ids" in log._columns:
        return log._columns["decision_ids"].codes.astype(np.int64)  # type: ignore[no-any-return]
    if log.positions is None:
        return None
    if log.timestamps is None:
        starts = np.diff(log.positions) <= 0
    else:
        starts = (np.diff(log.timestamps) != 0) | (log.positions[1:] == log.positions[0])
    return np.concatenate([[0], np.cumsum(starts, dtype=np.int64)])


def _arms_come_and_go(log: Log) -> bool:
    """Whether some arm is absent from either end of the log for far longer than chance allows."""
    shown, rows = log._offers.shown(), np.arange(len(log))
    counts = np.bincount(shown.codes)
    first, last = np.full(len(counts), len(log)), np.zeros(len(counts), int)
    np.minimum.at(first, shown.codes, rows)
    np.maximum.at(last, shown.codes, rows)
    seen = counts > 0
    # An arm on offer throughout has all its rows within such a span with about this probability.
    log_chance = (counts[seen] - 2) * np.log((last - first + 1)[seen] / len(log))
    return bool(log_chance.min() < -20 - np.log(len(counts)))
