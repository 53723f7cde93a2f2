from collections.abc import Callable
from typing import Any, final

from fastbandit_kernels.vw_features import Rows

class Skipped(ValueError): ...

@final
class JsonFeatures:
    def __init__(self, rows: Rows, decode: Callable[[bytes], Any]) -> None: ...
    def add(self, text: bytes) -> dict[str, bytes]: ...
