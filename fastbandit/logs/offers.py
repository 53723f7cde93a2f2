"""What each event offered and showed, with every distinct pool of candidates stored once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Arm, Codes
from fastbandit.columns import Coded, trimmed
from fastbandit.lists import Lists
from fastbandit_kernels.codes import arm_order, code_arms, code_values
from fastbandit_kernels.pools import find_places, first_repeat


@dataclass(frozen=True)
class Offers:
    ids: Sequence[Arm]  # the arm behind each code
    offsets: NDArray[np.int64]  # (pools + 1,) pool p is members[offsets[p] : offsets[p + 1]]
    members: Codes
    pool: Codes  # (events,)
    place: Codes  # (events,) where the shown arm stands in its pool
    largest_pool: int = 0

    def __post_init__(self) -> None:
        if not self.largest_pool:  # slices inherit it
            object.__setattr__(self, "largest_pool", int(np.diff(self.offsets).max(initial=0)))

    @classmethod
    def build(cls, arms: Any, candidates: Any) -> "Offers":
        """From one arm and one candidate list an event; without lists, all logged arms."""
        shown = arms if isinstance(arms, Coded) else Coded(*code_arms(arms, "arms"))
        if candidates is None:
            everything = sorted(set(shown.levels), key=arm_order)
            lists = Lists.of([everything] if everything else [], np.zeros(len(shown), np.int32))
        elif isinstance(candidates, Lists):
            lists = candidates
        else:
            lists = Lists.of_arms(candidates, "each event's candidates").distinct()
        if len(lists.codes) != len(shown):
            raise ValueError(f"got {len(shown)} arms but {len(lists.codes)} candidate lists")

        ids, codes = code_values(chain(shown.levels, lists.members.levels))
        shown_codes = codes.take(shown.codes)
        offsets, members = lists.offsets, codes[len(shown.levels) :].take(lists.members.codes)
        if (at := first_repeat(offsets, members, len(ids))) >= 0:
            row = np.argmax(lists.codes == np.searchsorted(offsets, at, "right") - 1)
            raise ValueError(f"the candidates of event {row} list arm {ids[members[at]]!r} twice")
        place = find_places(shown_codes, lists.codes, offsets, members, len(ids))
        if (place < 0).any():
            row = np.argmin(place)
            arm = ids[shown_codes[row]]
            raise ValueError(f"event {row} shows arm {arm!r}, which is not among its candidates")
        return cls(ids, offsets, members, lists.codes, place)

    def __len__(self) -> int:
        return len(self.pool)

    def __getitem__(self, rows: Any) -> "Offers":
        pool, place = np.ascontiguousarray(self.pool[rows]), np.ascontiguousarray(self.place[rows])
        return replace(self, pool=pool, place=place)

    def shown(self) -> Coded:
        return Coded(self.ids, self.members[self.offsets[self.pool] + self.place])

    def sizes(self) -> NDArray[np.int64]:
        """The number of candidates in each event."""
        return np.diff(self.offsets)[self.pool]

    def candidates(self) -> Coded:
        """Its levels are the pools that these events use."""
        used = trimmed(Coded(range(len(self.offsets) - 1), self.pool))
        return Coded(self.pools(np.array(used.levels, int)), used.codes)

    def members_of(self, pools: NDArray[Any]) -> tuple[Codes, NDArray[np.int64]]:
        """These pools' members end to end, and the size of each pool."""
        sizes = self.offsets[pools + 1] - self.offsets[pools]
        places = np.arange(sizes.sum()) + np.repeat(self.offsets[pools + 1] - sizes.cumsum(), sizes)
        return self.members[places], sizes

    def pools(self, numbers: NDArray[Any]) -> list[list[Arm]]:
        members, sizes = self.members_of(numbers)
        arms = Coded(self.ids, members).tolist()
        return [arms[start:stop] for start, stop in pairwise([0, *sizes.cumsum().tolist()])]

    def offered(self) -> list[Arm]:
        """The distinct arms on offer in these events, sorted."""
        used = np.bincount(self.pool, minlength=len(self.offsets) - 1) > 0
        codes = np.flatnonzero(np.bincount(self.members[np.repeat(used, np.diff(self.offsets))]))
        return sorted((self.ids[code] for code in codes.tolist()), key=arm_order)
