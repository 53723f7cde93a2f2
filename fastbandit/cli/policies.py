"""Policies as the command line spells them: `linucb:alpha=0.2,l2=10`."""

import ast
import inspect
import math
from dataclasses import dataclass
from typing import Any

import fastbandit as fb
from fastbandit.aliases import Features
from fastbandit.policies.base import FadingPolicy

POLICIES = {
    "auto": "Auto",
    "random": "Random",
    "epsilon-greedy": "EpsilonGreedy",
    "ucb1": "UCB1",
    "softmax": "Softmax",
    "thompson": "Thompson",
    "gaussian-thompson": "GaussianThompson",
    "linucb": "LinUCB",
    "lints": "LinTS",
    "lingreedy": "LinGreedy",
    "logistic-ucb": "LogisticUCB",
    "hybrid-linucb": "HybridLinUCB",
    "hierarchical": "Hierarchical",
    "mlp-bandit": "MLPBandit",
    "neural-linear": "NeuralLinear",
    "wide-deep": "WideDeepBandit",
    "two-tower": "TwoTowerBandit",
}
_SHORT = {"mlp": "mlpbandit", "hybrid": "hybridlinucb", "logistic": "logisticucb"}
_FROM_LOG = ("features", "arm_features")
_NOT_SETTINGS = (*_FROM_LOG, "options", "arms", "seed")
_WORDS = {"true": True, "false": False, "inf": math.inf}
_TWO_LEVEL = "router=linucb(alpha=0.3),experts=[linucb,linucb]"


@dataclass(frozen=True)
class Recipe:
    """A policy that waits only for the log's features."""

    text: str
    kind: Any
    settings: dict[str, Any]
    saved: fb.Policy | None = None

    @classmethod
    def parse(cls, text: str) -> "Recipe":
        if text.endswith(".fb"):
            saved = fb.load(text)
            saved = saved.policy if isinstance(saved, fb.Joiner) else saved
            if not isinstance(saved, fb.Policy):
                raise ValueError(f"expected a policy, got {type(saved).__name__} in {text}")
            return cls(text, None, {}, saved)
        name, _, listed = text.partition(":")
        recipe = cls._from_nodes(name, _keywords(listed), text)
        recipe.build(1, 1)  # so that a bad value is reported before a long read
        return recipe

    @classmethod
    def _from_nodes(cls, name: str, nodes: dict[str, ast.expr], text: str) -> "Recipe":
        kinds = {_bare(known): kind for known, kind in POLICIES.items()}
        kind = kinds.get(_SHORT.get(_bare(name), _bare(name)))
        if kind is None:
            raise ValueError(f"unknown policy {name!r}: expected one of {', '.join(POLICIES)}")
        recipe = cls(text, getattr(fb, kind), {})
        usual = _keywords(_TWO_LEVEL) if "router" in recipe.allowed else {}
        for setting, node in (usual | nodes).items():
            recipe.check_setting(setting)
            is_part = setting in ("router", "experts")
            recipe.settings[setting] = cls._part(node, text) if is_part else _value(node, text)
        return recipe

    @property
    def allowed(self) -> list[str]:
        taken = [*inspect.signature(self.kind).parameters, "epsilon", "ties"]
        taken += ["half_life"] * issubclass(self.kind, FadingPolicy)
        return [setting for setting in dict.fromkeys(taken) if setting not in _NOT_SETTINGS]

    def check_setting(self, setting: str) -> None:
        if setting not in self.allowed:
            name, allowed = self.kind.__name__, ", ".join(self.allowed)
            raise ValueError(f"{name} has no setting {setting!r}: it takes {allowed}")

    @classmethod
    def _part(cls, node: ast.expr, text: str) -> Any:
        """`linucb`, `linucb(alpha=0.3)`, or a list of such."""
        if isinstance(node, ast.List | ast.Tuple):
            return [cls._part(item, text) for item in node.elts]
        if isinstance(node, ast.Name):
            return cls._from_nodes(node.id, {}, text)
        return cls._from_nodes(*_call(node, text), text)

    def build(self, features: Features, arm_features: int = 0) -> fb.Policy:
        def made(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(made, value))
            return value.build(features, arm_features) if isinstance(value, Recipe) else value

        if self.saved is not None:
            return self.saved
        parameters = inspect.signature(self.kind).parameters
        needs = [name for name in _FROM_LOG if name in parameters]
        if needs and not features and parameters["features"].default is not None:
            raise ValueError(
                f"{self.text} needs features, such as the columns that --features names"
            )
        if needs[1:] and not arm_features:
            raise ValueError(f"{self.text} needs a log that describes its arms, as R6A files do")
        settings = {name: made(value) for name, value in self.settings.items()}
        policy: fb.Policy = self.kind(*[features, arm_features][: len(needs)], **settings)
        return policy


def parse_settings(text: str) -> dict[str, Any]:
    return {name: _value(node, text) for name, node in _keywords(text).items()}


def parse_values(text: str) -> tuple[str, list[Any]]:
    """`alpha=0.1,0.2`, with or without brackets."""
    name, _, listed = (part.strip() for part in text.partition("="))
    try:
        (node,) = _keywords("values=" + (listed if listed[0] == "[" else f"[{listed}]")).values()
        return name, [_value(item, text) for item in node.elts]  # type: ignore[attr-defined]
    except (ValueError, IndexError, AttributeError):
        raise ValueError(f"expected a grid such as alpha=0.1,0.2, got {text!r}") from None


def _bare(name: str) -> str:
    return name.strip().lower().replace("-", "").replace("_", "")


def _keywords(text: str) -> dict[str, ast.expr]:
    """Keyword arguments in Python's syntax. Nothing is run."""
    try:
        return _call(ast.parse(f"policy({text})", mode="eval").body, text)[1]
    except (SyntaxError, ValueError, RecursionError):
        raise _unreadable(text) from None


def _call(node: ast.expr, text: str) -> tuple[str, dict[str, ast.expr]]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.args:
        keywords = {str(keyword.arg): keyword.value for keyword in node.keywords}
        if len(keywords) == len(node.keywords):
            return node.func.id, keywords
    raise _unreadable(text)


def _value(node: ast.expr, text: str) -> Any:
    try:
        return (
            _WORDS.get(node.id, node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)
        )
    except ValueError:
        raise _unreadable(text) from None


def _unreadable(text: str) -> ValueError:
    return ValueError(f"expected settings such as alpha=0.2,l2=10, each once, got {text!r}")
