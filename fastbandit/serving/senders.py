"""What the learner knows of each worker, so that each batch counts once, in any order."""

from dataclasses import dataclass, field

from fastbandit.serving.wire import Batch

MAX_GAPS = 100  # remembered for one worker


@dataclass
class Sender:
    """Its times are on the learner's `Timeline`."""

    number: int = 0  # of its latest batch
    until: float | None = None  # all its events up to then were sent; None once it has closed
    dropped: int = 0
    heard: float = 0
    skew: float = 0
    sent: int | None = None  # events in all its batches so far, if it says
    gaps: list[list[int]] = field(default_factory=list)  # each a first and last missing number

    def open_gap(self, batch: Batch) -> int:
        """Notes the batches that were lost before this one. Returns how many events they held."""
        self.gaps = [*self.gaps, [self.number + 1, batch.number - 1]][-MAX_GAPS:]
        return 0 if batch.before is None or self.sent is None else max(batch.before - self.sent, 0)

    def fill_gap(self, number: int) -> bool:
        """False if that batch has counted already."""
        for at, (first, last) in enumerate(self.gaps):
            if first <= number <= last:
                parts = [first, number - 1], [number + 1, last]
                self.gaps[at : at + 1] = [part for part in parts if part[0] <= part[1]]
                return True
        return False
