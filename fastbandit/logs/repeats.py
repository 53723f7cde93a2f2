"""Finds the rows that log a decision's slot again, as a restored service or a copied file does."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Codes, Floats
from fastbandit.columns import Coded
from fastbandit.logs.offers import Offers

Rows: TypeAlias = NDArray[np.intp]
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def repeated_rows(offers: Offers, columns: Mapping[str, Any], contexts: Any) -> Rows:
    """A copy agrees in all but its reward. Rows that only share an id are different events."""
    decisions, positions = columns["decision_ids"].codes, columns.get("positions")
    rows = _shared_slots(decisions, offers.shown().codes if positions is None else positions)
    if not len(rows):
        return rows
    arms = offers.shown().codes
    if "timestamps" not in columns and _are_ids_reused(decisions, positions, arms):
        return rows[:0]
    slots = _showings(decisions, arms) if positions is None else positions
    facts = [columns[name] for name in ("timestamps", "propensities") if name in columns]
    facts.extend(contexts.values() if isinstance(contexts, dict) else getattr(contexts, "T", ()))
    hashes = _digest(((f.codes if isinstance(f, Coded) else f)[rows] for f in facts), len(rows))
    keys = [decisions[rows], slots[rows], arms[rows], hashes]
    return rows[_surplus_copies(keys, columns["rewards"][rows])]


def _shared_slots(decisions: Codes, slots: NDArray[Any]) -> Rows:
    """The rows whose decision and slot another row has too. In most logs there are none."""
    keys = (decisions.astype(np.int64) << 31) + slots
    if (keys[1:] > keys[:-1]).all():
        return np.empty(0, np.intp)
    ordered = np.sort(keys)
    return np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))


def _are_ids_reused(decisions: Codes, positions: NDArray[Any] | None, arms: Codes) -> bool:
    """Whether one slot often shows different arms, as where each day's file counts from 1."""
    if positions is None:  # a slate's rows stand together
        starts = np.flatnonzero(np.diff(decisions, prepend=-1))
        positions = np.arange(len(arms)) - np.repeat(starts, np.diff(starts, append=len(arms)))
    order, starts = _grouped([decisions, positions])
    later = np.delete(np.arange(len(order)), starts)
    return bool((arms[order[later]] != arms[order[later - 1]]).sum() > 1 + len(later) / 100)


def _showings(decisions: Codes, arms: Codes) -> Rows:
    """Stands in for positions: how often a row's arm came before in its unbroken run of one
    decision. It is always 0 where no decision shows two arms, since those are no slates."""
    is_same = decisions[1:] == decisions[:-1]
    counts = np.zeros(len(arms), np.intp)
    if (is_same & (arms[1:] != arms[:-1])).any():
        order, starts = _grouped([np.append(0, np.cumsum(~is_same)), arms])
        counts[order] = np.arange(len(order)) - np.repeat(starts, np.diff([*starts, len(order)]))
    return counts


def _digest(columns: Iterable[NDArray[Any]], size: int) -> NDArray[np.uint64]:
    """A hash of each row."""
    hashes = np.zeros(size, np.uint64)
    for column in columns:
        hashes = (hashes ^ (column + 0.0).view(np.uint64)) * _MIXER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _surplus_copies(keys: list[NDArray[Any]], rewards: Floats) -> Rows:
    """Of rows with equal keys, all but one: the first that holds a reward, or else the first."""
    order, starts = _grouped(keys)
    groups = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    paid = rewards[order]
    disagrees = (paid != paid[starts][groups]).nonzero()[0]
    if len(disagrees):
        # The copy that missed its reward holds the default, which all such pairs have in common.
        pairs = np.append(paid[disagrees], paid[starts[groups[disagrees]]])
        values, counts = np.unique(pairs, return_counts=True)
        default = max(values[counts == counts.max()], key=lambda v: (v == 0, (paid == v).sum()))
        order = order[np.lexsort((paid == default, groups))]
    return np.delete(order, starts)


def _grouped(keys: list[NDArray[Any]]) -> tuple[Rows, Rows]:
    """A stable order that brings equal rows together, and where each group starts in it."""
    order = np.lexsort(keys[::-1])
    changes = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    return order, np.flatnonzero(np.append(True, changes))
