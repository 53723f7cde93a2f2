"""A worker's latest batches, kept in case Redis loses them before the learner has them."""

from collections import deque
from collections.abc import Sequence

KEPT_BATCHES = 1200  # a minute's, from a busy worker
KEPT_BYTES = 16 << 20


class History:
    def __init__(self) -> None:
        self._batches: deque[tuple[int, str]] = deque()  # as text, which takes least memory
        self._bytes = 0

    def add(self, number: int, text: str) -> None:
        self._batches.append((number, text))
        self._bytes += len(text)
        while len(self._batches) > KEPT_BATCHES or self._bytes > KEPT_BYTES:
            self._bytes -= len(self._batches.popleft()[1])

    def within(self, gaps: Sequence[Sequence[int]]) -> list[str]:
        """The text of each batch whose number is from some gap's first to its last."""
        return [
            text
            for number, text in self._batches
            if any(first <= number <= last for first, last in gaps)
        ]
