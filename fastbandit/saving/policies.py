"""A policy as plain values and one array, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.policies.averaging import UCB1, EpsilonGreedy, Random, Softmax
from fastbandit.policies.base import Policy
from fastbandit.policies.linear import LinUCB
from fastbandit.policies.thompson import Thompson

# A file can name these and nothing else.
KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Random, EpsilonGreedy, UCB1, Softmax, Thompson, LinUCB)
}


def pack_policy(policy: Policy) -> tuple[dict[str, Any], Floats]:
    name = type(policy).__name__
    if KINDS.get(name) is not type(policy):
        raise TypeError(f"only fastbandit's own policies can be saved, got a subclass, {name}")
    state = policy._export()
    records, state["trained"] = state.pop("records"), state["trained"].tolist()
    settings = {key: _pack_setting(value) for key, value in policy._settings.items()}
    return {"class": name, "settings": settings, "closed": policy._closed, **state}, records


def unpack_policy(fields: dict[str, Any], records: Floats, seed: int | None) -> Policy:
    """The policy takes over the memory of `records`."""
    settings = {key: _unpack_setting(value) for key, value in fields["settings"].items()}
    policy: Policy = KINDS[fields["class"]](**settings, arms=[] if fields["closed"] else None)
    policy._import({**fields, "trained": np.array(fields["trained"]), "records": records}, True)
    if seed is not None:
        policy._reseed(seed)
    return policy


def _pack_setting(value: Any) -> Any:
    """JSON would turn int keys into text, so a dict becomes pairs. A numeric feature is null."""
    if isinstance(value, Mapping):
        return {"pairs": [[key, None if item is float else item] for key, item in value.items()]}
    return value


def _unpack_setting(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: float if item is None else item for key, item in value["pairs"]}
    return value
