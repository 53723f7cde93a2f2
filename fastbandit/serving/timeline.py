"""One steady time for a fleet in which any clock may be wrong, or may step."""

import time
from typing import Any

# How far a worker's clock may seem off before it is taken to have stepped. A batch that was slow
# on its way makes it seem behind.
AHEAD_SECONDS = 1.0
BEHIND_SECONDS = 3.0


class Timeline:
    """Moves with the workers' clocks, but only as far as a timer bears out: the learner's, or a
    worker's together with Redis's clock. That clock alone won't do, as it may be the worker's too.

    A worker's `skew` is what turns its clock's readings into this time. Where the clocks
    disagree, less time is taken to have passed, which can only keep a window open for longer.
    """

    def __init__(self, now: float | None = None, skew: float = 0, arrived: float = 0) -> None:
        self._is_set, self.now = now is not None, now or 0.0
        self.skew = skew  # the latest worker's, and so the best guess at a new one's
        self.arrived, self._moved = arrived, time.monotonic()

    @property
    def state(self) -> dict[str, Any]:
        now = self.now if self._is_set else None
        return {"now": now, "skew": self.skew, "arrived": self.arrived}

    def observe(self, reading: float, skew: float, arrived: float, silence: float) -> float:
        """Takes a worker's reading that Redis got at `arrived`, at most `silence` seconds after
        its previous one by the worker's timer. Returns that worker's skew."""
        if not self._is_set:
            self._is_set, self.now = True, reading + skew
        gap, lap = max(arrived - self.arrived, 0), self._lap()
        least, most = min(gap, lap), max(min(gap, silence), lap)
        if -BEHIND_SECONDS <= reading + skew - self.now <= most + AHEAD_SECONDS:
            self.now = max(self.now, reading + skew)
        else:
            self.now += least
            skew = self.now - reading
        self.arrived, self.skew = arrived, skew
        return skew

    def run_on(self) -> None:
        """For when no worker gives a reading."""
        if self._is_set:
            self.now += self._lap()

    def _lap(self) -> float:
        before, self._moved = self._moved, time.monotonic()
        return self._moved - before
