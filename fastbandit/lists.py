"""A column with a list of candidates in each row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Arm, Codes
from fastbandit.columns import Coded
from fastbandit_kernels.codes import as_arms, code_arms, refuse_item_features
from fastbandit_kernels.pools import code_members, distinct_lists, first_repeat, runs_of


@dataclass(frozen=True)
class Lists:
    """Row `i` holds the members from `offsets[codes[i]]` to the next offset."""

    members: Coded
    offsets: NDArray[np.int64]
    codes: Codes

    @classmethod
    def of(cls, levels: Iterable[Iterable[Any]], codes: Codes) -> "Lists":
        items, members, offsets = code_members(levels)
        return cls(Coded(items, members), offsets, codes)

    @classmethod
    def of_arms(cls, rows: Any, name: str, needs_features: bool = True) -> "Lists":
        """From a user's lists, or a 2-D array. `needs_features` refuses to drop item features."""
        if not (isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "iu"):
            codes = np.empty(len(rows := tuple(rows)), np.int32)
            return cls.of(runs_of(rows, name, codes, needs_features), codes)
        offsets = np.arange(len(rows) + 1) * rows.shape[1]
        members = Coded(*code_arms(np.asarray(rows).ravel(), name))
        return cls(members, offsets, np.arange(len(rows), dtype=np.int32))

    def distinct(self) -> "Lists":
        members, offsets, numbers = distinct_lists(self.members.codes, self.offsets)
        return Lists(Coded(self.members.levels, members), offsets, numbers.take(self.codes))

    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)[self.codes]

    def require_choices(self) -> None:
        if not np.diff(self.offsets).all():
            raise ValueError("candidates must list at least one arm, got none")
        arms, members = self.members.levels, self.members.codes
        if (at := first_repeat(self.offsets, members, len(arms))) >= 0:
            raise ValueError(f"candidates must be distinct, got {arms[members[at]]!r:.60} twice")


def candidate_lists(candidates: Any, needs_features: bool) -> Lists | tuple[Arm, ...] | None:
    """One list a row, or one for all."""
    if candidates is None:
        return None
    if needs_features and isinstance(candidates, Mapping):
        refuse_item_features(candidates)
    if np.iterable(candidates) and not isinstance(candidates, str | bytes | set | frozenset):
        is_array = hasattr(candidates, "__array__")  # iterating a frame would give its names
        candidates = np.asarray(candidates) if is_array else list(candidates)
        if len(candidates) and np.iterable(candidates[0]) and not isinstance(candidates[0], str):
            return Lists.of_arms(candidates, "each row's candidates", needs_features)
    return as_arms(candidates, "candidates")
