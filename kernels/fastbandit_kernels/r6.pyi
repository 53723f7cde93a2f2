from collections.abc import Callable
from typing import Any, final

SLACK: int

@final
class Parser:
    line: int
    @property
    def size(self) -> int: ...
    @property
    def capacity(self) -> int: ...
    def __init__(
        self,
        binary: bool,
        ordered: bool,
        code_of_id: Callable[[bytes], int],
        code_of_article: Callable[[bytes], int],
    ) -> None: ...
    def reserve(self, capacity: int) -> None: ...
    def take(self) -> tuple[Any, ...]: ...
    def feed(self, buffer: bytearray, start: int, stop: int) -> int: ...
