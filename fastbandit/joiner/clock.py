"""Tells a step of the system clock from the passing of time."""

import math
from time import monotonic, time


class Clock:
    """The system clock stays at one `offset` from the monotonic one, except when it is stepped."""

    def __init__(self) -> None:
        self.offset = math.nan  # until the first reading
        self.is_suspect = False  # saved times may lie ahead of the clock, by an unknown step
        self._monotonic = 0.0  # at the last reading
        self._step = self._step_at = 0.0  # the last one; times up to `_step_at` came before it

    def read(self, tolerance: float) -> tuple[float, float | None]:
        """The time, and the step since the last reading if there has been one."""
        last = self._monotonic
        for _ in range(2):  # a thread that sleeps between the two clocks sees a step only once
            now, self._monotonic = time(), monotonic()
            step = now - self._monotonic - self.offset
            if abs(step) <= tolerance:
                return now, None
        self.offset = now - self._monotonic
        if math.isnan(step):
            was_suspect, self.is_suspect = self.is_suspect, False
            return now, 0.0 if was_suspect else None
        self._step = step
        self._step_at = now if step > 0 else last + self.offset - tolerance
        return now, step

    def corrected(self, stamp: float) -> float:
        """Moves a time that was read before the last step by that step.

        One within a step forward counts as its end: that may have been a real stop, and such
        times a backlog.
        """
        if self._step >= 0:
            return max(stamp, min(stamp + self._step, self._step_at))
        now = monotonic() + self.offset
        is_older = stamp <= self._step_at or stamp > now + 1
        return min(stamp + self._step, now) if is_older else stamp

    def export(self) -> tuple[float, float] | None:
        return None if math.isnan(self.offset) else (self.offset, self._monotonic)

    def resume(self, offset: float, then: float) -> None:
        """Goes on from an exported reading. The gap counts only as far as both clocks confirm it;
        the rest will read as a step."""
        self._monotonic = now = monotonic()
        least = now - then if now >= then else now  # it starts again when the machine does
        passed = max(min(time() - (then + offset), least), 0)
        self.offset = then + offset + passed - now
