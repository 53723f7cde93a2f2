from typing import Any, final

@final
class Encoder:
    def __init__(self, width: int, fields: dict[str, Any]) -> None: ...
