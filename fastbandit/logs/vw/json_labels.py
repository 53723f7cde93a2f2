"""Finds an event's label, in each of the ways that Vowpal Wabbit's JSON may write it."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.json import decode

from fastbandit_kernels.vw_json import Skipped


class Label(msgspec.Struct):
    cost: float = math.nan
    probability: float = 0.0
    index: int | None = None  # the place among the event's actions, if it has '_multi'
    action: int = 0  # otherwise the action's number, as in --cb text
    offered: tuple[int, ...] = ()


def find_label(members: Mapping[str, Any]) -> Label | None:
    """`members` hold JSON text. None for an event without a label."""
    fields, listed = _fields(members), members.get("_multi")
    if "cost" not in fields and listed and b'"_label' in listed:
        for index, action in enumerate(decode(listed, type=list[dict[str, msgspec.Raw]])):
            if "cost" in (own := _fields(action)):
                if "cost" in fields:
                    raise ValueError("two actions have a label, but one action is logged")
                fields = own | {"index": index}
    if not fields.keys() & {"cost", "probability", "index"}:
        return None
    if listed:
        fields.pop("action", None), fields.pop("offered", None)
    label = msgspec.convert(fields, Label, strict=False)
    if math.isnan(label.cost):
        raise Skipped("expected a number as '_label_cost'")
    if label.index is None and listed:
        raise Skipped("expected '_labelIndex', to say which of the actions was logged")
    if label.index is None and min((label.action, *label.offered)) < 1:
        raise ValueError("expected actions as '_multi', or a '_label_Action' that counts from 1")
    return label


def _fields(members: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, text in members.items():
        name = key.lower()
        if name == "_label_ca":
            raise ValueError("the event has '_label_ca': continuous actions are not read")
        if name == "_labelindex":
            fields["index"] = decode(text)
        elif name in ("_label_cost", "_label_probability", "_label_action"):
            fields[name.removeprefix("_label_")] = decode(text)
        elif name == "_label":
            whole = decode(text)
            if isinstance(whole, dict):
                fields |= {part.lower(): value for part, value in whole.items()}
            elif isinstance(whole, str):
                fields |= _text_fields(whole)
    return {name: value for name, value in fields.items() if value is not None}


def _text_fields(text: str) -> dict[str, Any]:
    labels = [token.split(":") for token in text.split()]
    logged = max(labels, key=len, default=[])
    fields: dict[str, Any] = dict(zip(("action", "cost", "probability"), logged, strict=False))
    return fields | {"offered": [label[0] for label in labels]} if len(labels) > 1 else fields
