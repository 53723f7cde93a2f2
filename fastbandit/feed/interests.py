"""Which of a user's interests to recall items for, and which to leave alone."""

import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from fastbandit import saving
from fastbandit.aliases import Arm, Floats
from fastbandit.feed.stores import LocalStore, RedisStore
from fastbandit.policies.thompson import Prior, checked_prior
from fastbandit.settings import number, random_key, whole_number
from fastbandit_kernels.codes import plain_arm
from fastbandit_kernels.decision import as_time
from fastbandit_kernels.interests import Rules

DAY = 86_400.0
RETIREMENT = MappingProxyType({3: 0.8, 5: 0.95, 8: 0.99})
MAX_COUNT = 10**7  # single precision counts ones up to 16 million


class Counts(NamedTuple):
    views: float
    clicks: float
    streak: int  # views since the last click


class Recall(NamedTuple):
    tags: list[Arm]
    retired: list[Arm]


class InterestSelector:
    """Thompson sampling over each user's own tags, and a rule that retires those ignored lately.

    Counts halve every `half_life` seconds or, with `day_start`, reset daily at that many seconds
    after midnight UTC. `retirement` gives a tag's chance of being dropped after so many views in a
    row without a click. A user is forgotten after `idle` seconds. With a `redis` URL, counts live
    there, for any number of processes.

    >>> selector = InterestSelector(seed=0)
    >>> selector.add("ann", {"vans": (40, 20), "bikes": (40, 0)})
    >>> selector.select("ann", 1), selector.retired("ann")
    (['vans'], ['bikes'])
    """

    _kind = "InterestSelector"

    def __init__(
        self,
        seed: int | None = None,
        *,
        prior: Prior = (1, 1),
        half_life: float | None = DAY,
        day_start: float | None = None,
        retirement: Mapping[int, float] | None = RETIREMENT,
        idle: float = 30 * DAY,
        max_tags: int = 1000,
        redis: str | None = None,
        name: str = "fastbandit",
    ) -> None:
        if not isinstance(retirement, Mapping | None):
            raise TypeError(f"retirement must be a dict such as {{3: 0.8}}, got {retirement!r:.60}")
        schedule = {
            whole_number("views in retirement", views, 1, 255): number("retirement", chance, 0, 1)
            for views, chance in (retirement or {}).items()
        }
        self._settings: dict[str, Any] = {
            "prior": checked_prior(prior),
            "half_life": None if half_life is None else number("half_life", half_life, 1),
            "day_start": None if day_start is None else number("day_start", day_start, -DAY, DAY),
            "retirement": list(schedule.items()),
            "idle": number("idle", idle, 1, 1e10),
            "max_tags": whole_number("max_tags", max_tags, 1, 10_000),
        }
        ageing = self._settings["half_life"], self._settings["day_start"]
        limits = self._settings["max_tags"], self._settings["idle"]
        self._rules = Rules(self._settings["prior"], *ageing, schedule, *limits)
        self._rules.key, self._rules.seeded = random_key(seed), seed is not None
        self._store = (
            LocalStore(self._rules, self._settings["idle"])
            if redis is None
            else RedisStore(self._rules, redis, name, self._settings)
        )

    def observe(self, user: Arm, tag: Arm, clicked: bool, *, now: float | None = None) -> None:
        """Counts one view."""
        if clicked not in (0, 1):
            raise ValueError(f"clicked must be True or False, got {clicked!r:.60}")
        self._store.add(plain_arm(user), [(plain_arm(tag), 1, int(clicked))], as_time(now))

    def add(
        self, user: Arm, counts: Mapping[Any, tuple[int, int]], *, now: float | None = None
    ) -> None:
        """Counts each tag's (views, clicks), all at once. (0, 0) only makes a tag the user's."""
        if not isinstance(counts, Mapping):
            raise TypeError(f"counts must be a dict of (views, clicks) by tag, got {counts!r:.60}")
        rows = []
        for tag, pair in counts.items():
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"expected (views, clicks) for {tag!r:.60}, got {pair!r:.60}")
            views = whole_number("views", pair[0], 0, MAX_COUNT)
            rows.append((plain_arm(tag), views, whole_number("clicks", pair[1], 0, MAX_COUNT)))
            if rows[-1][2] > views:
                raise ValueError(f"{tag!r:.60} has more clicks than views: {pair[1]} of {views}")
        self._store.add(plain_arm(user), rows, as_time(now))

    def select(self, user: Arm, n: int, *, now: float | None = None) -> list[Arm]:
        """Up to n of the user's tags, by a draw from each one's Beta posterior. It retires none."""
        return self._choose(user, n, False, now)[0]

    def retired(self, user: Arm, *, now: float | None = None) -> list[Arm]:
        """The tags to drop from this request. Each call draws anew."""
        return self._choose(user, 0, True, now)[1]

    def recall(self, user: Arm, n: int, *, now: float | None = None) -> Recall:
        """Both at once: the retired tags, and a selection from the rest."""
        return Recall(*self._choose(user, n, True, now))

    def counts(self, user: Arm, *, now: float | None = None) -> dict[Arm, Counts]:
        profile, tags = self._store.read(plain_arm(user), time := as_time(now))
        return {tags[code]: Counts(*row) for code, *row in self._rules.rows(profile, time)}  # type: ignore[arg-type]

    def forget(self, user: Arm) -> None:
        self._store.forget(plain_arm(user))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the settings, the counts and the random state, for `fastbandit.load`."""
        saving.save(self, path)

    def _choose(
        self, user: Arm, n: int, retires: bool, now: float | None
    ) -> tuple[list[Arm], list[Arm]]:
        if type(n) is not int or n < 0:
            n = whole_number("n", n, 0)
        profile, tags = self._store.read(plain_arm(user), time := as_time(now))
        return self._rules.choose(profile, tags, n, retires, time)

    def _pack(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        if not isinstance(self._store, LocalStore):
            raise TypeError("this selector's counts are in Redis, which saves them itself")
        fields, arrays = self._store.pack()
        state = {"key": self._rules.key if self._rules.seeded else None, "draws": self._rules.draws}
        return {"settings": self._settings, **state, **fields}, arrays

    @classmethod
    def _unpack(cls, fields: dict[str, Any], arrays: dict[str, Floats], seed: int | None) -> Self:
        settings = fields["settings"]
        selector = cls(seed, **settings | {"retirement": dict(settings["retirement"])})
        if seed is None and fields["key"] is not None:
            rules = selector._rules
            rules.key, rules.draws, rules.seeded = fields["key"], fields["draws"], True
        assert isinstance(selector._store, LocalStore)
        selector._store.unpack(fields, arrays)
        return selector

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.from_bytes, (saving.to_bytes(self),)
