"""What the policy under evaluation would do in each row of a log."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Arm, Codes, Floats
from fastbandit.evaluation.guests import require_compiled
from fastbandit.evaluation.traffic import check_categories, slate_numbers
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit_kernels.chances import chance_rows
from fastbandit_kernels.estimators import GROUPS
from fastbandit_kernels.pools import find_places

CHUNK_CELLS = 1 << 18
TABLE_CELLS = 1 << 24
SLATES_TO_SAMPLE = 4000  # in all, for positions after the first; but at least 4 for each row
NO_COLUMNS = np.empty(0, np.int32)


@dataclass(frozen=True)
class Slots:
    """Where each row stands in its slate."""

    slates: NDArray[np.int64]  # empty for a slate a row
    chain: NDArray[np.int64]  # rows slot by slot, if propensities depend on the earlier slots
    depths: Codes  # slots before it; 0 if chained, as its candidates then leave those out

    @classmethod
    def of(cls, log: Log) -> "Slots":
        slates, empty = slate_numbers(log), np.empty(0, np.int64)
        depths, positions = np.zeros(len(log), np.int32), log.positions
        if slates is None:
            return cls(empty, empty, depths)
        if log.propensity_kind == "conditional":
            chain = np.lexsort((depths if positions is None else positions, slates))
            follows = np.diff(slates[chain]) == 0
            offers, before, after = log._offers, chain[:-1][follows], chain[1:][follows]
            earlier, pools = offers.shown().codes[before], offers.pool[after]
            if (
                find_places(earlier, pools, offers.offsets, offers.members, len(offers.ids)) < 0
            ).all():
                _require_whole(log, chain, follows)
                return cls(slates, chain, depths)
            if not log._uniform:
                raise ValueError(
                    "this log's propensities are conditional on a slate's earlier slots, so each "
                    "row's candidates must leave those out, as in a Joiner's log"
                )
        if positions is not None:
            depths = (positions - log._first_position).astype(np.int32)
        return cls(slates, empty, depths)


def _require_whole(log: Log, chain: NDArray[np.int64], follows: NDArray[np.bool_]) -> None:
    """But for the one slate that slicing a log may cut."""
    if log.positions is not None:
        positions = log.positions[chain]
        expected = np.where(np.r_[False, follows], np.roll(positions, 1) + 1, log._first_position)
        if np.count_nonzero(positions != expected) > 1:
            raise ValueError(
                "this log's propensities are conditional on a slate's earlier slots, but some "
                "slates lack those: keep each slate's slots from the first on"
            )


@dataclass(frozen=True)
class Chunk:
    """Rows of the log, and their chances as `read_chances` takes them."""

    rows: slice
    table: Floats
    lines: Codes
    slots: Codes
    columns: Codes


def chunks(target: Any, log: Log, slots: Slots, key: int) -> Iterator[Chunk]:
    width = target._schema.width if isinstance(target, Policy) and target._schema else 0
    step = max(CHUNK_CELLS // max(log._offers.largest_pool, width), 16)
    parts = [slice(start, min(start + step, len(log))) for start in range(0, len(log), step)]
    if isinstance(target, Policy):
        return _of_policy(_frozen(target, log), log, slots, parts, key)
    return _of_array(target, log, slots, parts)


def restricted(target: Any, log: Log, kept: NDArray[np.bool_]) -> Any:
    """A target for the whole log, as one for these rows of it."""
    if isinstance(target, Policy):
        return target
    arms, remaining = log.arm_ids, set(log[kept].arm_ids)
    table = _by_label(target, arms)
    axis = int(table.ndim > 1)
    if not table.ndim or table.shape[axis] != len(arms):
        return target  # it is refused when it is read
    table = table[kept] if axis and len(table) == len(log) else table
    return table.compress([arm in remaining for arm in arms], axis)


def arm_columns(log: Log) -> Codes:
    """Each arm code's place in `log.arm_ids`."""
    column = {arm: place for place, arm in enumerate(log.arm_ids)}
    return np.array([column.get(arm, 0) for arm in log._offers.ids], np.int32)


def _of_array(target: Any, log: Log, slots: Slots, parts: list[slice]) -> Iterator[Chunk]:
    arms = log.arm_ids
    table = _by_label(target, arms)
    if table.dtype.kind not in "fiub" or not table.ndim:
        raise TypeError(
            f"expected a fastbandit policy or an array of probabilities, got {target!r:.60}"
        )
    shape, deepest = table.shape, int(slots.depths.max())
    table = table[None] if table.ndim == 1 else table
    depths = slots.depths if table.ndim == 3 else np.zeros_like(slots.depths)
    if table.ndim > 3 or len(table) not in (1, len(log)) or table.shape[1] != len(arms):
        raise ValueError(
            f"the target must have shape ({len(log)}, {len(arms)}[, positions]), with arms in the "
            f"order of log.arm_ids, got {shape}"
        )
    if table.ndim == 3 and len(slots.chain) and table.shape[2] > 1:
        raise ValueError(
            "this log's propensities are conditional on a slate's earlier slots: give a policy, or "
            "an (events, arms) array of probabilities given those slots"
        )
    if table.ndim == 3 and table.shape[2] <= deepest:
        raise ValueError(f"the log has {deepest + 1} positions, but the target's shape is {shape}")
    table = table if table.ndim == 3 else table[..., None]
    columns = arm_columns(log)
    is_shared = len(table) == 1 or not table.strides[0]
    for rows in parts:
        own = _readable(table[:1] if is_shared else table[rows])
        lines = np.arange(rows.stop - rows.start, dtype=np.int32) * np.int32(not is_shared)
        yield Chunk(rows, own, lines, depths[rows], columns)


def _by_label(target: Any, arms: list[Arm]) -> NDArray[Any]:
    """A frame's columns, or a series' index, in the order of the arms that they name."""
    table = np.asarray(target)
    labels = getattr(target, "columns", getattr(target, "index", None))
    if not np.iterable(labels):
        return table
    place = {str(label): place for place, label in enumerate(labels)}
    if len(place) == len(arms) and place.keys() == set(map(str, arms)):
        return table[..., [place[str(arm)] for arm in arms]]
    if list(place) != list(map(str, range(len(place)))):
        raise ValueError(
            f"the target's labels must be the arms {arms!r:.60}, got {list(place)!r:.60}"
        )
    return table


def _readable(table: Any) -> Floats:
    """Always of one type, so that the loops compile once."""
    view: Floats = np.ascontiguousarray(table, float).view()
    view.flags.writeable = False
    return view


def _frozen(policy: Policy, log: Log) -> Policy:
    policy, known, logged = require_compiled(policy)._copies(1)[0], set(policy.arms), log.arm_ids
    if known.isdisjoint(logged) and set(map(str, known)) & set(map(str, logged)):
        raise ValueError(
            f"the policy's arms are {policy.arms!r:.60}, but the log's are {logged!r:.60}"
        )
    if policy._schema:
        check_categories(log, policy._schema)
    if policy._arm_schema:
        policy._describe(*policy._descriptions(log.arm_features), True)
    return policy


def _of_policy(
    policy: Policy, log: Log, slots: Slots, parts: list[slice], key: int
) -> Iterator[Chunk]:
    offers, depths, firsts = log._offers, slots.depths, np.zeros(len(log), np.int32)

    def table_of(contexts: Floats, pools: Codes, depths: Codes, rows: int, key: int) -> Floats:
        used, which = np.unique(pools, return_inverse=True)
        lists = offers.pools(used)
        draws = max(SLATES_TO_SAMPLE // rows, 4)
        table = chance_rows(policy, contexts, lists, which.astype(np.int32), depths, draws, key)
        return _readable(table[..., None])

    if policy._schema is None:
        examples, lines = _alike_rows(offers.pool, slots)
        if len(examples) * offers.largest_pool <= TABLE_CELLS:
            table = table_of(
                np.empty(0), offers.pool[examples], depths[examples], len(examples), key
            )
            for rows in parts:
                yield Chunk(rows, table, lines[rows], firsts[rows], NO_COLUMNS)
            return
    for number, rows in enumerate(parts):
        contexts = log[rows]._encode(policy._schema)
        table = table_of(contexts, offers.pool[rows], depths[rows], len(log), key ^ number)
        yield Chunk(rows, table, np.arange(len(table), dtype=np.int32), firsts[rows], NO_COLUMNS)


def _alike_rows(pool: Codes, slots: Slots) -> tuple[Codes, Codes]:
    """One row of each kind that a context-free policy tells apart, and each row's kind.

    Each group of slates samples its own earlier slots, so that the interval sees that noise.
    """
    if slots.depths.any():
        groups = np.where(slots.depths > 0, slots.slates % GROUPS, 0)
        pairs = np.unique(slots.depths * np.int64(GROUPS) + groups, return_inverse=True)[1]
        pool = np.unique(pairs << 31 | pool, return_inverse=True)[1].astype(np.int32)
    examples = np.full(pool.max() + 1, -1, np.int32)
    examples[pool] = np.arange(len(pool), dtype=np.int32)
    return examples[examples >= 0], (np.cumsum(examples >= 0, dtype=np.int32) - 1)[pool]
