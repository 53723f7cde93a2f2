"""The Log: events that a recommender served, in compact arrays."""

import copy
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastbandit.aliases import Arm, Features, Floats, Table
from fastbandit.columns import (
    Coded,
    Column,
    fold,
)
from fastbandit.lists import Lists
from fastbandit.logs import arguments
from fastbandit.logs.common_levels import common_features
from fastbandit.logs.offers import Offers
from fastbandit.logs.repeats import repeated_rows
from fastbandit.logs.shares import check_shares, stated_chances
from fastbandit.logs.sparse import Sparse
from fastbandit.schema import MAX_WIDTH, Schema
from fastbandit_kernels.codes import arm_array, arm_order, as_arms


class Log:
    """Logged events: the arm shown, its reward, and what the logger knew at the time.

    `arms` and `rewards` hold one value an event. `contexts` is a 2-D array, or a table whose text
    columns are categories. `candidates` holds one list an event; without it, every logged arm
    counts as on offer throughout. `propensities` are the logger's probabilities of showing each
    event's arm: an array, one number, a dict by arm, or "uniform" over that event's candidates.
    `timestamps` are seconds or datetimes, and `positions` the slots in which arms were shown.
    `arm_features` gives numbers for each arm. Rows that share a `decision_ids` value are one
    slate, and a slot that is logged twice counts once. In a subsampled log, `weights` say how
    many events each row stands for.

    >>> log = Log(["a", "b", "a"], [1, 0, 0], [[0.1], [0.5], [0.9]], propensities="uniform")
    >>> len(log), log.arm_ids, log.features
    (3, ['a', 'b'], 1)
    """

    _first_position = 1
    _cut_features: dict[str, Any] | None = None  # see `_common_features`
    _stated: Floats | None = None  # each arm's propensity, if given as a number or a dict
    _is_uniform_by_format = False
    _shares_shifted: bool | None = None  # once they have been checked
    _row_numbers: range | NDArray[np.int64] | None = None  # in the log that it was taken from

    def __init__(
        self,
        arms: Iterable[Arm] | ArrayLike | Coded,
        rewards: ArrayLike,
        contexts: Table | None = None,
        *,
        candidates: Iterable[Iterable[Arm]] | Lists | None = None,
        propensities: ArrayLike | Mapping[Any, float] | Literal["uniform"] | None = None,
        timestamps: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        arm_features: Mapping[Any, ArrayLike] | None = None,
        decision_ids: Iterable[str | int] | ArrayLike | Coded | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        self._offers = Offers.build(arms, candidates)
        self._lists_candidates = candidates is not None
        self._uniform = isinstance(propensities, str)
        if isinstance(propensities, str) and propensities != "uniform":
            raise ValueError(f"propensities must be numbers or 'uniform', got {propensities!r}")
        if isinstance(propensities, Real | Mapping):
            self._stated = stated_chances(propensities, self._offers)
            propensities = self._stated[self._offers.shown().codes]
        self._columns: dict[str, Any] = {}
        for name, values, convert in (
            ("rewards", rewards, arguments.own_numbers),
            ("propensities", None if self._uniform else propensities, arguments.probabilities),
            ("timestamps", timestamps, arguments.seconds),
            ("positions", positions, arguments.whole_numbers),
            ("decision_ids", decision_ids, arguments.ids),
            ("weights", weights, arguments.weights),
        ):
            if values is not None or name == "rewards":
                self._columns[name] = convert(values, name)
        # Slices inherit it.
        self._first_position = int(np.min(self._columns.get("positions", 1), initial=1))
        self._contexts = arguments.own_contexts(contexts, len(self))
        named = self._contexts if isinstance(self._contexts, dict) else {"contexts": self._contexts}
        for name, column in (*self._columns.items(), *named.items()):
            if len(column) != len(self):
                raise ValueError(f"got {len(self)} arms but {len(column)} rows of {name}")
        described = {} if arm_features is None else arm_features
        if not isinstance(described, Mapping):
            raise TypeError(f"arm_features must be a dict of arms, got {type(described).__name__}")
        self.arm_features: dict[Arm, Floats] = {
            arm: arguments.own_numbers(values, f"arm_features[{arm!r}]")
            for arm, values in zip(as_arms(described, "arms"), described.values(), strict=True)
        }
        self.notes: tuple[str, ...] = ()  # what a reader wants the user to know
        if "decision_ids" in self._columns:
            self._drop_repeats()
        if isinstance(self._contexts, dict):
            self._cut_features = common_features(self._contexts)

    @classmethod
    def _from_uniform(
        cls, offers: Offers, rewards: Floats, contexts: Floats, timestamps: Floats
    ) -> "Log":
        """Adopts arrays that a parser has already checked."""
        log = cls.__new__(cls)
        log._offers, log._lists_candidates, log._uniform = offers, True, True
        log._columns, log._contexts = {"rewards": rewards, "timestamps": timestamps}, contexts
        log.arm_features, log.notes, log._is_uniform_by_format = {}, (), True
        return log

    def __len__(self) -> int:
        return len(self._offers)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Log":
        """The chosen events, with their candidates and the whole log's features."""
        if not isinstance(rows, slice) and np.ndim(rows) != 1:
            raise TypeError(f"index a log with a slice or an array of rows, got {rows!r:.60}")
        part = self._with_rows(rows)
        numbers: Any = range(len(self)) if self._row_numbers is None else self._row_numbers
        if isinstance(numbers, range) and not isinstance(rows, slice):
            numbers = np.arange(numbers.start, numbers.stop, numbers.step)
        part._row_numbers = numbers[rows]
        return part

    def _with_rows(self, rows: slice | NDArray[Any]) -> "Log":
        part = copy.copy(self)
        for cached in ("arms", "contexts", "_shares_shifted"):
            vars(part).pop(cached, None)
        part._offers = self._offers[rows]
        part._columns = _take(self._columns, rows)
        part._contexts = _take(self._contexts, rows)
        return part

    def __repr__(self) -> str:
        return f"<Log of {len(self):,} events, {len(self.arm_ids):,} arms>"

    @cached_property
    def arms(self) -> NDArray[Any]:
        """The arm shown in each event."""
        shown = self._offers.shown()
        return _frozen(arm_array(shown.levels)[shown.codes])

    @property
    def arm_ids(self) -> list[Arm]:
        """The distinct arms on offer, sorted: numbers as numbers."""
        return self._offers.offered()

    @property
    def rewards(self) -> Floats:
        return _frozen(self._columns["rewards"])

    @property
    def features(self) -> Features:
        """The width or schema to build a policy with; 0 for a log without contexts."""
        if isinstance(self._contexts, Sparse):
            return self._contexts.features
        if not isinstance(self._contexts, dict):
            return int(self._contexts.shape[1])
        return {
            name: sorted(column.levels, key=arm_order) if isinstance(column, Coded) else float
            for name, column in self._contexts.items()
        }

    @cached_property
    def contexts(self) -> Floats | None:
        """One row of numbers an event, encoded by `features`."""
        if not self._has_features:
            return None
        if isinstance(self._contexts, np.ndarray):
            return _frozen(self._contexts.astype(float, copy=False))
        return _frozen(self._encode(Schema(self.features)))

    @property
    def candidates(self) -> list[list[Arm]]:
        """One list an event; events with the same candidates share it."""
        return self._offers.candidates().tolist()

    @property
    def propensities(self) -> Floats | None:
        return 1 / self._offers.sizes() if self._uniform else self._optional("propensities")

    @property
    def propensity_kind(self) -> Literal["marginal", "conditional"]:
        """Whether a propensity is for an item at a position, or given the slots before it."""
        return "conditional" if "decision_ids" in self._columns else "marginal"

    @property
    def timestamps(self) -> Floats | None:
        """Seconds since 1970, UTC."""
        return self._optional("timestamps")

    @property
    def positions(self) -> NDArray[np.int64] | None:
        return self._optional("positions")

    @property
    def decision_ids(self) -> list[str | int] | None:
        ids: Coded | None = self._columns.get("decision_ids")
        return None if ids is None else ids.tolist()

    @property
    def weights(self) -> Floats | None:
        return self._optional("weights")

    def write(self, path: str | os.PathLike[str]) -> None:
        """Saves the log in the format that the extension names; `read_log` needs no options."""
        from fastbandit.logs.writing import write_log

        write_log(self, path)

    @property
    def _arm_width(self) -> int:
        return len(next(iter(self.arm_features.values()), ()))

    @property
    def _has_features(self) -> bool:
        return bool(self._contexts if isinstance(self._contexts, dict) else self.features)

    @property
    def _common_features(self) -> Features:
        """For models that the user did not build: wide categories keep their commonest levels."""
        return self.features if self._cut_features is None else self._cut_features or 0

    @property
    def _common_contexts(self) -> Floats | None:
        if self._cut_features is None:
            return self.contexts
        return self._encode(Schema(self._cut_features)) if self._cut_features else None

    @property
    def _fitting_contexts(self) -> Floats | None:
        """All of them, unless no schema could hold them."""
        columns = self._contexts.values() if isinstance(self._contexts, dict) else ()
        width = sum(len(column.levels) if isinstance(column, Coded) else 1 for column in columns)
        return self.contexts if width <= MAX_WIDTH else self._common_contexts

    def _drop_repeats(self) -> None:
        if len(surplus := repeated_rows(self._offers, self._columns, self._contexts)):
            [example] = self._columns["decision_ids"][surplus[:1]].tolist()
            self.notes += (
                f"Left out {len(surplus):,} of {len(self):,} rows, which repeat a slot of a "
                f"decision such as {example!r:.40}. Of copies that differ, the rewarded one stays.",
            )
            self.__dict__ = vars(self._with_rows(np.delete(np.arange(len(self)), surplus)))

    def _check_shares(self) -> bool:
        """Refuses propensities that were only stated, if the arms' shares contradict them.

        Returns whether the shares fit only because arms came and went.
        """
        if not (self._uniform or self._stated is not None) or self._is_uniform_by_format:
            return False
        if self._shares_shifted is None:
            self._shares_shifted = check_shares(
                self._offers, self._stated, self.weights, self.timestamps, self._lists_candidates
            )
        return self._shares_shifted

    def _columns_for(self, schema: Schema) -> dict[str, Column]:
        """Named features, spelled as the schema does: in a header, letter case does not matter."""
        own = self._contexts if isinstance(self._contexts, dict) else {}
        wanted = {fold(name): name for name in schema.fields if name not in own}
        return {n if n in schema.fields else wanted.get(fold(n), n): c for n, c in own.items()}

    def _encode(self, schema: Schema | None) -> Floats:
        """The contexts as a policy with this schema sees them: by name, where both have names."""
        if schema is None:
            return np.empty((len(self), 0))
        if schema.fields and isinstance(self._contexts, dict):
            named = self._columns_for(schema)
            used = {n: _compact(c) if n in schema.fields else c for n, c in named.items()}
            return schema.encode(used)
        if schema.fields and isinstance(self._contexts, Sparse):
            return self._contexts.encode(schema)
        width = 0 if self.contexts is None else self.contexts.shape[1]
        if self.contexts is None or width != schema.width:
            raise ValueError(
                f"the policy takes {schema.width} features but the log has {width}: "
                "build the policy from log.features"
            )
        return np.ascontiguousarray(self.contexts)

    def _optional(self, name: str) -> NDArray[Any] | None:
        return _frozen(self._columns[name]) if name in self._columns else None


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def _compact(column: Column) -> Column:
    """So that encoding a few rows takes no time over the whole log's levels."""
    if not isinstance(column, Coded) or len(column.levels) <= len(column):
        return column
    used, codes = np.unique(column.codes, return_inverse=True)
    return Coded([column.levels[code] for code in used.tolist()], codes.astype(np.int32))


def _take(table: Any, rows: Any) -> Any:
    if isinstance(table, dict):
        return {name: column[rows] for name, column in table.items()}
    return table[rows]
