"""Which arm each listed action of an event is, and the arms' features if they stay the same."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from msgspec.json import decode

from fastbandit.aliases import Arm, Floats
from fastbandit.logs.sparse import Sparse, Vocabulary
from fastbandit_kernels.vw_features import Rows
from fastbandit_kernels.vw_json import JsonFeatures

NAMINGS = ("position", "tag", "features")
REMEMBERED = 1 << 14  # actions' texts, so that each is parsed about once
MAX_NUMBERS = 1 << 24  # in all the arms' vectors together


class Actions:
    def __init__(self, naming: str) -> None:
        self.naming = naming
        self.is_settled = False  # whether nothing in any further action can matter
        self._vary = False
        self._features: dict[Arm, dict[str, float]] = {}
        self._fault: ValueError | None = None
        self._rows = Rows()
        self._json = JsonFeatures(self._rows, decode)
        self.name_text = lru_cache(REMEMBERED)(self._name_text)

    def name_json(self, place: int, text: bytes) -> Arm:
        try:
            tag = self._json.add(text).get("_tag")
        finally:
            features = self._rows.pop_row()
        return self._name(place, tag and decode(tag), features)

    def describe(
        self, arms: list[Arm], originals: Mapping[Arm, Arm], max_width: int
    ) -> tuple[dict[Arm, Floats], list[str]]:
        """The arms' feature vectors, or a note on why there are none."""
        if self._fault:
            return {}, [f"Action features are left out, since some are malformed: {self._fault}."]
        if self._vary and self.naming == "position":
            return {}, [
                "Action features are left out, since those at one position change between events. "
                "If the actions themselves come and go, pass arm='tag' or arm='features' (--arm)."
            ]
        if self._vary:
            return {}, ["Action features are left out, since those of one tag change."]
        rows = [self._features.get(originals.get(arm, arm), {}) for arm in arms]
        codes: dict[str, int] = {}
        used = [codes.setdefault(name, len(codes)) for row in rows for name in row]
        vocabulary = Vocabulary(list(codes), max_width)
        if vocabulary.schema is None:
            return {}, []
        if len(arms) * vocabulary.schema.width > MAX_NUMBERS:
            return {}, [f"Action features are left out, being over {MAX_NUMBERS:,} numbers in all."]
        bounds = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        values = np.array([value for row in rows for value in row.values()])
        sparse = Sparse(vocabulary, bounds[:-1], bounds[1:], np.array(used, np.int32), values)
        vectors = dict(zip(arms, sparse.encode(vocabulary.schema), strict=True))
        return vectors, hashing_notes("Action features", vocabulary)

    def _name_text(self, place: int, tag: str, text: bytes) -> Arm:
        if not self._vary:
            self._rows.add_text(text)
            if self._rows.fault and self.naming == "features":  # actions would pass for each other
                raise self._rows.fault
            self._fault = self._fault or self._rows.fault
        return self._name(place, tag, self._rows.pop_row())

    def _name(self, place: int, tag: object, features: dict[str, float]) -> Arm:
        arm: Arm = place + 1
        if self.naming == "tag":
            if not isinstance(tag, str) or not tag:
                raise ValueError(f"arm='tag' needs a tag on each action, but action {arm} has none")
            arm = tag
        if self._vary:
            return arm
        if self.naming == "features":
            pairs = sorted(features.items())
            arm = " ".join(name if value == 1 else f"{name}:{value}" for name, value in pairs)
        self._vary = self._features.setdefault(arm, features) != features
        self.is_settled = self._vary and self.naming == "position"
        return arm


def hashing_notes(what: str, vocabulary: Vocabulary) -> list[str]:
    names, width = len(vocabulary.names), vocabulary.max_width
    note = f"{what} have {names:,} names, so they are hashed into {width:,} columns."
    return [note] if vocabulary.is_hashed else []
