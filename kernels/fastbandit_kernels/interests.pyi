from typing import Any, final

MAX_TAGS: int

@final
class Rules:
    key: int
    draws: int
    seeded: bool
    def __init__(
        self,
        prior: tuple[float, float],
        half_life: float | None,
        day_start: float | None,
        schedule: dict[int, float],
        most_tags: int,
        idle: float,
    ) -> None: ...
    def kept(self, then: float, now: float) -> float: ...
    def added(
        self, old: bytes | None, code: int, views: float, clicks: float, now: float
    ) -> bytes: ...
    def choose(
        self, profile: bytes, tags: list[Any], n: int, retires: bool, now: float
    ) -> tuple[list[Any], list[Any]]: ...
    def rows(self, profile: bytes, now: float) -> list[tuple[int, float, float, int]]: ...

def profile_of(rows: list[tuple[int, float, float, int]], now: float) -> bytes: ...
def checked_profile(profile: bytes) -> bytes: ...
def last_active(profile: bytes) -> float: ...
def drop_unused_tags(profiles: dict[Any, bytes], tags: list[Any]) -> list[Any]: ...
