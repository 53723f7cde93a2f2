"""Cuts a log into periods: hours for a day's log, and whatever suits a longer or shorter one."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.logs.log import Log

TICKS = 12  # in a period; changes of the pool are placed to a tick
UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
DAY = UNITS["day"]
FURTHEST_DATE = 3e10  # seconds either side of 1970; a time beyond is in some other unit


@dataclass(frozen=True)
class Timeline:
    """Places are seconds since 1970 or, where the log has no usable times, event numbers."""

    is_dated: bool
    first: float
    last: float
    period: int

    @classmethod
    def over(cls, times: tuple[float, float] | None, events: int, most_periods: int) -> "Timeline":
        first, last = times or (0, 0)
        is_dated = last - first >= 10 and max(-first, last) < FURTHEST_DATE
        if not is_dated:
            first, last = 0, events - 1
        return cls(is_dated, first, last, _round_length((last - first) / most_periods, is_dated))

    @property
    def start(self) -> float:
        return self.first // self.period * self.period

    @property
    def periods(self) -> int:
        return int((self.last - self.start) // self.period) + 1

    @property
    def stop(self) -> float:
        return self.start + self.periods * self.period

    def ticks(self, log: Log, first_row: int) -> NDArray[np.int64]:
        """The tick in which each event of a stretch falls."""
        times = log.timestamps if self.is_dated else None
        places = np.arange(first_row, first_row + len(log)) if times is None else times
        return ((places - self.start) * TICKS // self.period).astype(np.int64)

    def edges(self, parts: int) -> Floats:
        """Of every period, cut into this many parts."""
        return np.linspace(self.start, self.stop, self.periods * parts + 1)

    def middles(self, parts: int) -> Floats:
        return self.edges(parts)[1:] - self.period / parts / 2

    def length(self, parts: int) -> str:
        """Such a part in words: 'hour', or 'period of 200 events'."""
        length = self.period // parts
        if self.is_dated and length == UNITS["hour"] // 2:
            return "half hour"
        units = UNITS if self.is_dated else {"event": 1}
        unit, size = next((unit, size) for unit, size in units.items() if not length % size)
        return unit if length == size else f"period of {length // size:,} {unit}s"

    def marks(self, room: float) -> dict[float, str]:
        """Round places and their labels, for an axis as long as `room` letters."""
        span = self.stop - self.start
        step = next(
            step
            for step in _round_lengths(self.is_dated)
            if span / step * (max(len(self._label(self.stop - 1, step)), 6) + 2) <= room
        )
        places = np.arange(-(-self.start // step) * step, self.stop, step).tolist()
        return {place: self._label(place, step) for place in places}

    def describe(self) -> str:
        if not self.is_dated:
            return "The log has no usable times, so the figures count events instead."
        first, last = (_written(place, "%Y-%m-%d %H:%M:%S") for place in (self.first, self.last))
        return f"The log runs from {first} to {last}. All times are UTC."

    def _label(self, place: float, step: int) -> str:
        if not self.is_dated:
            return f"{place:,.0f}"
        if step % DAY and place % DAY:
            return _written(place, "%H:%M:%S" if step % 60 else "%H:%M")
        return _written(place, "%b %d" if self.stop - self.start < 200 * DAY else "%Y-%m-%d")


def _written(place: float, form: str) -> str:
    return datetime.fromtimestamp(place, UTC).strftime(form)


def _round_length(least: float, is_dated: bool) -> int:
    return next(length for length in _round_lengths(is_dated) if length >= least)


def _round_lengths(is_dated: bool) -> Iterator[int]:
    """Lengths whose halves are round too."""
    if is_dated:
        yield from (2, 4, 10, 20, 30)
        yield from (minutes * 60 for minutes in (1, 2, 4, 10, 20, 30))
        yield from (hours * 3600 for hours in (1, 2, 4, 6, 12))
        yield from (days * DAY for days in (1, 2, 4, 6))
        yield from (14 * DAY << doublings for doublings in count())
    else:
        yield from (lead * 10**power for power in count() for lead in (2, 4, 10))
