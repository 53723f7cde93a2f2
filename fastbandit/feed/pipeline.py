"""A request's way from recall channels, through filters and a policy, to a page."""

import logging
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastbandit.aliases import Arm
from fastbandit.feed.interests import InterestSelector
from fastbandit.feed.quotas import MAX_BUDGET, channel_names, checked_quotas
from fastbandit.policies.base import Policy
from fastbandit.settings import whole_number
from fastbandit_kernels.codes import as_arms, plain_arm
from fastbandit_kernels.decision import Decision, as_time
from fastbandit_kernels.recall import Sieve, code_groups

SURPLUS = 10  # a channel is read up to this many times its quota, for what the filters drop
logger = logging.getLogger("fastbandit.feed")


class Request(NamedTuple):
    user: Arm
    x: Any
    interests: list[Arm]  # the tags selected for this request


Channel: TypeAlias = Callable[[Request, int], Iterable[Arm] | Mapping[Any, str]]
Lookup: TypeAlias = Mapping[Any, Any] | Callable[[Any], Any]


class Feed:
    """Each channel is a function of a Request and a count, which returns items, best first, or a
    dict of items and reasons. `fallback` is one more, which makes up for whatever they lack.

    `blocked` items and those for which `keep(request, item)` is false are never shown. With
    `interests`, channels get the user's top tags, and items whose `tags` are retired are dropped.
    `pinned` maps positions, from 1, to items. A page holds at most `cap` items of one `category`.

    >>> import fastbandit as fb
    >>> channels = {"new": lambda request, count: ["a", "b"], "hot": lambda request, count: ["b"]}
    >>> feed = Feed(channels, fb.Thompson(), {"new": 1, "hot": 5}, pinned={2: "notice"})
    >>> page = feed.decide("ann", k=3)
    >>> dict(sorted(zip(page.arms, page.reasons))), page.eligible(1)
    ({'a': 'new', 'b': 'hot', 'notice': 'pinned'}, ('notice',))
    """

    def __init__(
        self,
        channels: Mapping[str, Channel],
        policy: Policy,
        quotas: Mapping[str, int],
        *,
        fallback: Channel | None = None,
        blocked: Container[Any] = frozenset(),
        keep: Callable[[Request, Any], object] | None = None,
        interests: InterestSelector | None = None,
        n_interests: int = 10,
        tags: Lookup | None = None,
        pinned: Mapping[int, Arm] | None = None,
        category: Lookup | None = None,
        cap: int = 2,
    ) -> None:
        if not isinstance(channels, Mapping):
            raise TypeError(f"channels must be a dict of functions, got {channels!r:.60}")
        self._channels = {name: channels[name] for name in channel_names(channels)}
        for name, function in (
            *self._channels.items(),
            ("fallback", fallback or len),
            ("keep", keep or len),
        ):
            if not callable(function):
                raise TypeError(f"{name} must be a function, got {function!r:.60}")
        if not isinstance(policy, Policy):
            raise TypeError(f"expected a fastbandit policy, got {policy!r:.60}")
        if not isinstance(interests, InterestSelector | None):
            raise TypeError(f"interests must be an InterestSelector, got {interests!r:.60}")
        if interests and tags is None and interests._settings["retirement"]:
            raise ValueError(
                "retiring interests needs each item's tags: pass tags, or no retirement"
            )
        self.policy, self.blocked = policy, _container("blocked", blocked)
        self._quotas = checked_quotas(quotas, self._channels)
        self._budget = whole_number("the sum of the quotas", sum(self._quotas.values()), 1)
        self._fallback, self._keep, self._interests = fallback, keep, interests
        self._n_interests = whole_number("n_interests", n_interests, 0)
        self._tags, self._category = _lookup("tags", tags), _lookup("category", category)
        self._pinned, self._cap = (
            _checked_pins(pinned or {}, policy),
            whole_number("cap", cap, 1, 10**6),
        )
        self.failures: Counter[str] = Counter()

    def decide(
        self,
        user: Arm,
        x: Any = None,
        *,
        k: int = 10,
        seen: Container[Any] | None = None,
        quotas: Mapping[str, int] | None = None,
        pinned: Mapping[int, Arm] | None = None,
        now: float | None = None,
    ) -> Decision:
        """A page of k items, or fewer if no more are eligible. `seen` items are left out; `quotas`
        and `pinned` stand in for the feed's own."""
        user, k = plain_arm(user), whole_number("k", k, 1, MAX_BUDGET)
        now = as_time(now)
        quotas = self._quotas if quotas is None else checked_quotas(quotas, self._channels)
        if not 0 < (budget := sum(quotas.values())) <= self._budget:
            raise ValueError(f"the quotas must fit the budget of {self._budget}, got {budget}")
        pins = self._pinned if pinned is None else _checked_pins(pinned, self.policy)
        seen = None if seen is None else _container("seen", seen)
        seen = set(seen) if isinstance(seen, list | tuple | np.ndarray) else seen

        tags, retired = self._recall_interests(user, now)
        request, taken = Request(user, x, tags), {item for at, item in pins.items() if at <= k}
        blocked = (
            None if type(self.blocked) in (set, frozenset) and not self.blocked else self.blocked
        )
        sieve = Sieve(request, blocked, seen, set(retired), self._tags, self._keep, taken)
        answers = [
            (*self._ask(name, self._channels[name], request, quota), quota)
            for name, quota in quotas.items()
            if quota
        ]
        for answer in answers:
            sieve.add(*answer)
        if self._fallback and (lacking := budget + len(taken) - len(sieve.found)):
            answers.append((*self._ask("fallback", self._fallback, request, budget), lacking))
            sieve.add(*answers[-1])
        if retired and len(sieve.found) == len(taken):  # these beat an empty page
            sieve = Sieve(request, blocked, seen, set(), None, self._keep, taken)
            for answer in answers:
                sieve.add(*answer)
        for item in taken:
            del sieve.found[item]
        pins = {at - 1: item for at, item in pins.items() if at <= k and sieve.allows(item)}
        if not sieve.found and not pins:
            raise LookupError(f"no item is left to show user {user!r:.60}")
        items, groups, room = tuple(sieve.found), None, None
        if self._category is not None:
            codes, count = code_groups((*items, *pins.values()), self._category)
            groups, room = codes[: len(items)], np.full(count, self._cap, np.int32)
            for code in codes[len(items) :].tolist():
                if code >= 0:
                    room[code] -= 1
        return self.policy._decide_page(x, items, k, now, pins, sieve.found, groups, room)

    def _recall_interests(self, user: Arm, now: float) -> tuple[list[Arm], list[Arm]]:
        if self._interests:
            try:
                tags, retired = self._interests.recall(user, self._n_interests, now=now)
                return tags or retired[: self._n_interests], retired
            except Exception:  # Redis is away, and a page without interests beats none
                self._note_failure("interests")
        return [], []

    def _ask(
        self, name: str, channel: Channel, request: Request, count: int
    ) -> tuple[tuple[Arm, ...], Any]:
        try:
            found: Any = channel(request, count)
            if type(found) is not list and isinstance(found, Mapping):
                items = as_arms(found, "a channel's items")
                return items, dict(zip(items, map(str, found.values()), strict=True))
            is_lazy = not hasattr(found, "__len__")
            return as_arms(
                islice(found, SURPLUS * count) if is_lazy else found, "a channel's items"
            ), name
        except Exception:
            self._note_failure(name)
            return (), name

    def _note_failure(self, name: str) -> None:
        self.failures[name] += 1
        if self.failures[name].bit_count() == 1:  # ever more rarely
            logger.exception("%s failed, for the time number %d", name, self.failures[name])


def _container(name: str, value: Any) -> Any:
    if isinstance(value, str | bytes) or not isinstance(value, Container) or hasattr(value, "iloc"):
        raise TypeError(f"{name} must be a set of items, got {value!r:.60}")
    return value


def _lookup(name: str, table: Lookup | None) -> Any:
    if table is None or type(table) is dict or callable(table):
        return table
    if not hasattr(table, "get"):
        raise TypeError(f"{name} must be a dict by item, or a function, got {table!r:.60}")
    return table.get


def _checked_pins(pinned: Mapping[int, Arm], policy: Policy) -> dict[int, Arm]:
    if not isinstance(pinned, Mapping):
        raise TypeError(f"pinned must be a dict of items by position, got {pinned!r:.60}")
    pins = {
        whole_number("a pinned position", at, 1): plain_arm(item) for at, item in pinned.items()
    }
    if len(set(pins.values())) < len(pins):
        raise ValueError(f"an item can be pinned only once, got {pins!r:.200}")
    if policy._closed and (unknown := set(pins.values()).difference(policy.arms)):
        raise ValueError(f"the pinned {unknown.pop()!r:.60} is not among the policy's arms")
    return dict(sorted(pins.items()))
