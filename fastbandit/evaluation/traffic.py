"""A log made ready for replay: in time order, in stretches, with what its logger makes possible."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.columns import category_column
from fastbandit.logs.log import Log
from fastbandit.logs.r6 import R6Reader
from fastbandit.schema import Schema
from fastbandit_kernels.codes import code_arms, number_slates

STRETCH_NUMBERS = 1 << 23  # of context, so that encoding a log never takes much memory
WHOLE = 0.995  # a share that is all of it, but for rounding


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
        self.is_streamed = not isinstance(source, Log)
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

    def check_categories(self, schema: Schema) -> None:
        """Refuses a category that the log spells otherwise, which would encode as all zeros."""
        columns = self._source._contexts if isinstance(self._source, Log) else None
        for name, (_, levels) in schema.fields.items():
            if levels and isinstance(columns, dict) and name in columns:
                found = category_column(columns[name], name).levels
                if levels.keys().isdisjoint(found) and set(map(_spelling, levels)) & set(
                    map(_spelling, found)
                ):
                    raise ValueError(
                        f"the policy's categories of {name!r} are {list(levels)!r:.60}, "
                        f"but the log's are {list(found)!r:.60}"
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
        is_low = inverse.mean() + 4 * inverse.std() / np.sqrt(len(log)) < WHOLE
        if is_low and relative.max() > 1.1:  # 0.17 for a sixth is only rounding
            self.support = float(inverse.mean())


def _spelling(category: object) -> str:
    return str(category).casefold().removesuffix(".0")


def _part(column: Any, rows: slice) -> Any:
    return None if column is None else column[rows]


def _slates(log: Log) -> NDArray[np.int64] | None:
    """A number for each row's slate: its decision, or a run of distinct positions at one time."""
    if "decision_ids" in log._columns:
        return log._columns["decision_ids"].codes.astype(np.int64)  # type: ignore[no-any-return]
    if log.positions is None:
        return None
    times = np.zeros(len(log)) if log.timestamps is None else np.ascontiguousarray(log.timestamps)
    distinct, positions = code_arms(log.positions, "positions")
    return number_slates(positions, len(distinct), times)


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
