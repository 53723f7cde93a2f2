from typing import final

@final
class Seat:
    @property
    def removed(self) -> bool: ...
