"""Policies as the command line spells them: `linucb:alpha=0.2,l2=10`."""

import ast
import inspect
import math
from dataclasses import dataclass
from typing import Any

import fastbandit as fb
from fastbandit.aliases import Features

POLICIES: dict[str, Any] = {
    "random": fb.Random,
    "epsilon-greedy": fb.EpsilonGreedy,
    "ucb1": fb.UCB1,
    "softmax": fb.Softmax,
    "thompson": fb.Thompson,
    "linucb": fb.LinUCB,
}
_NOT_SETTINGS = ("features", "options", "arms", "seed")
_WORDS = {"true": True, "false": False, "inf": math.inf}


@dataclass(frozen=True)
class Recipe:
    """A policy that waits only for the log's features."""

    text: str
    kind: Any
    settings: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Recipe":
        name, _, listed = text.partition(":")
        kind = {_bare(known): kind for known, kind in POLICIES.items()}.get(_bare(name))
        if kind is None:
            raise ValueError(f"unknown policy {name!r}: expected one of {', '.join(POLICIES)}")
        settings = _settings(listed)
        taken = [*inspect.signature(kind).parameters, "epsilon", "ties"]
        allowed = [setting for setting in dict.fromkeys(taken) if setting not in _NOT_SETTINGS]
        for setting in settings:
            if setting not in allowed:
                raise ValueError(
                    f"{name} has no setting {setting!r}: it takes {', '.join(allowed)}"
                )
        recipe = cls(text, kind, settings)
        recipe.build(1)  # so that a bad value is reported before a long read
        return recipe

    @property
    def needs_features(self) -> bool:
        return "features" in inspect.signature(self.kind).parameters

    def build(self, features: Features) -> fb.Policy:
        if self.needs_features and not features:
            raise ValueError(f"{self.text} needs features: name their columns with --features")
        policy: fb.Policy = self.kind(*[features] * self.needs_features, **self.settings)
        return policy


def _bare(name: str) -> str:
    return name.strip().lower().replace("-", "").replace("_", "")


def _settings(text: str) -> dict[str, Any]:
    """Keyword arguments in Python's syntax, as literals and bare words. Nothing is run."""
    try:
        call = ast.parse(f"policy({text})", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            settings = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
            if len(settings) == len(call.keywords):
                return settings
    except (SyntaxError, ValueError):
        pass
    raise ValueError(
        f"expected a policy's settings such as alpha=0.2,l2=10, each once, got {text!r}"
    )


def _value(node: ast.expr) -> Any:
    return _WORDS.get(node.id, node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)
