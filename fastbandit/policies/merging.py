"""Adds up what several copies of a policy have learnt."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.policies.base import Policy, joined_sample, records_by_arm
from fastbandit.policies.hierarchical import Hierarchical
from fastbandit_kernels.store import aligned_empty

Kind = TypeVar("Kind", bound=Policy)
NUMBERS_AT_ONCE = 1 << 21
_NOT_FROM_BASE = "these policies did not all grow from base: some know less than it"


def merge(policies: Iterable[Kind], *, base: Kind | None = None) -> Kind:
    """A new policy that knows `base + sum(policy - base)`, as if it had seen every event once.

    `base` is the state that they all started from; without it, they must have started untrained.
    An arm of `base` that any of them has removed is left out.

    >>> import fastbandit as fb
    >>> east, west = fb.Thompson(), fb.Thompson()
    >>> east.update("a", 1), west.update("a", 1)
    (None, None)
    >>> merge([east, west]).scores()["a"].mean
    0.75
    """
    listed = _checked(policies, base)
    merged = listed[0]._blank()
    if isinstance(merged, Hierarchical):
        return _merge_parts(merged, listed, base)  # type: ignore[return-value]
    if merged._estimator.is_unmergeable:
        raise ValueError(
            f"{merged!r:.200} can't be merged: what it knows depends on the order of its events"
        )
    states = [policy._export() for policy in listed]
    start = (merged if base is None else base)._export()
    if any(state["total_weight"] < start["total_weight"] for state in states):
        raise ValueError(_NOT_FROM_BASE)
    *states, start = merged._comparable(states, start)
    removed = {arm for state in states for arm in set(start["arms"]).difference(state["arms"])}
    arms = [a for a in dict.fromkeys(a for s in states for a in s["arms"]) if a not in removed]

    *learnt, before = map(records_by_arm, [*states, start])
    trained = [arm for arm in arms if arm in before or any(arm in known for known in learnt)]
    estimator, own_priors = merged._estimator, merged._own_priors()
    priors = estimator.export(np.arange(len(own_priors) + 1, dtype=np.int32))
    records = aligned_empty(len(trained), priors.shape[1])
    contested: list[tuple[int, list[Floats]]] = []
    for row, arm in enumerate(trained):
        prior = priors[own_priors.get(arm, 0)]
        origin, parts = before.get(arm, prior), [known.get(arm, prior) for known in learnt]
        changed = [part for part in parts if not np.array_equal(part, origin)]
        records[row] = changed[0] if changed else origin
        if len(changed) > (arm not in before):  # against a base, even one change is checked
            contested.append((row, [*parts, origin]))

    step = max(NUMBERS_AT_ONCE // (priors.shape[1] * len(listed)), 1)
    for at in range(0, len(contested), step):
        rows, versions = zip(*contested[at : at + step], strict=True)
        *each, origins = np.array(versions).swapaxes(0, 1)
        if (added := estimator.merge_records(each, origins)) is None:
            raise ValueError(_NOT_FROM_BASE)
        records[list(rows)] = added

    gained = sum(state["total_weight"] - start["total_weight"] for state in states)
    is_trained = set(trained)
    whole = {
        "arms": arms,
        "trained": [arm in is_trained for arm in arms],
        "records": records,
        "common": estimator.merge_common(states, start, records),
        "total_weight": start["total_weight"] + gained,
        "training_sample": joined_sample(states, start),
    }
    merged._import(states[0] | whole, True)
    return merged


def _merge_parts(merged: Hierarchical, listed: list[Any], base: Any) -> Hierarchical:
    states = [policy._export() for policy in listed]
    teams = zip(*map(merged._split, states), strict=True)
    start = base._export() if base else None
    origins = merged._split(start) if start else [None] * len(merged._parts)
    parts = [merge(team, base=origin) for team, origin in zip(teams, origins, strict=True)]
    sample = {"training_sample": joined_sample(states, start)}
    merged._import(states[0] | merged._join(parts) | sample, True)
    return merged


def _checked(policies: Iterable[Kind], base: Kind | None) -> list[Kind]:
    if not np.iterable(policies):
        raise TypeError(f"expected a list of policies, got {policies!r:.60}")
    listed = list(policies)
    if not listed:
        raise ValueError("expected at least one policy to merge, got none")
    for policy in listed if base is None else [*listed, base]:
        if not isinstance(policy, Policy):
            raise TypeError(f"expected a fastbandit policy, got {policy!r:.60}")
        if policy._design() != listed[0]._design():
            raise ValueError(
                "only policies of one kind, with equal settings and both open or both closed, "
                f"can be merged: got {listed[0]!r:.200} and {policy!r:.200}"
            )
    if len(set(map(id, listed))) < len(listed):
        raise ValueError("the same policy is given twice, which would count its events twice")
    return listed
