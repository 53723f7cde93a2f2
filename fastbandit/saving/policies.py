"""A policy as plain values and arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import fastbandit
from fastbandit.aliases import Floats
from fastbandit.policies.base import Policy, completed
from fastbandit.settings import number

# A file can name these and nothing else.
KINDS = {
    *("Random", "EpsilonGreedy", "UCB1", "Softmax", "Thompson", "GaussianThompson"),
    *("LinUCB", "LinTS", "LinGreedy", "LogisticUCB", "HybridLinUCB", "Auto"),
    *("Hierarchical", "MLPBandit", "NeuralLinear", "WideDeepBandit", "TwoTowerBandit"),
}


def pack_policy(policy: Policy) -> tuple[dict[str, Any], dict[str, Floats]]:
    design, state = _pack_design(policy), policy._export()
    arrays = {"records": state.pop("records"), "common": state.pop("common")[None]}
    arrays["training_sample"] = state.pop("training_sample")
    state["trained"] = state["trained"].tolist()
    return {**design, "closed": policy._closed, **state}, arrays


def unpack_policy(fields: dict[str, Any], arrays: dict[str, Floats], seed: int | None) -> Policy:
    """The policy takes over the memory of the records."""
    policy = _unpack_design(fields, arms=[] if fields["closed"] else None)
    state = {**fields, "trained": np.array(fields["trained"]), "records": arrays["records"]}
    if "common" in arrays:
        state["common"] = arrays["common"][0]
    if "training_sample" in arrays:
        state["training_sample"] = arrays["training_sample"]
    state["total_weight"] = number("total_weight", fields["total_weight"], 0, 1e300)
    policy._import(completed(state), True)
    if seed is not None:
        policy._reseed(seed)
    return policy


def _pack_design(policy: Policy) -> dict[str, Any]:
    name = type(policy).__name__
    if name not in KINDS or getattr(fastbandit, name) is not type(policy):
        raise TypeError(f"only fastbandit's own policies can be saved, got a subclass, {name}")
    settings = {key: _pack_setting(value) for key, value in policy._settings.items()}
    return {"class": name, "settings": settings}


def _unpack_design(fields: dict[str, Any], **options: Any) -> Policy:
    settings = {key: _unpack_setting(value) for key, value in fields["settings"].items()}
    if fields["class"] not in KINDS:
        raise KeyError(fields["class"])
    policy: Policy = getattr(fastbandit, fields["class"])(**settings, **options)
    return policy


def _pack_setting(value: Any) -> Any:
    """JSON would turn int keys into text, so a dict becomes pairs. A numeric feature is null."""
    if isinstance(value, Mapping):
        return {"pairs": [[key, None if item is float else item] for key, item in value.items()]}
    if isinstance(value, list):
        return list(map(_pack_setting, value))
    return _pack_design(value) if isinstance(value, Policy) else value


def _unpack_setting(value: Any) -> Any:
    if isinstance(value, list):
        # Equal experts are built once, so that a list too large for a model is refused cheaply.
        texts = list(map(repr, value))
        distinct = dict(zip(texts, value, strict=True))
        built = {text: _unpack_setting(item) for text, item in distinct.items()}
        return [built[text] for text in texts]
    if not isinstance(value, dict):
        return value
    if "class" in value:
        return _unpack_design(value)
    return {key: float if item is None else item for key, item in value["pairs"]}
