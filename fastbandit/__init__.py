"""Fast contextual bandits for recommenders whose items come and go."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastbandit.aliases import Arm
from fastbandit.neural.mlp import MLPBandit
from fastbandit.neural.neural_linear import NeuralLinear
from fastbandit.policies.auto import Auto
from fastbandit.policies.averaging import UCB1, EpsilonGreedy, Random, Softmax
from fastbandit.policies.base import Policy, Score
from fastbandit.policies.custom import NumbaPolicy
from fastbandit.policies.hierarchical import Hierarchical
from fastbandit.policies.linear import HybridLinUCB, LinGreedy, LinTS, LinUCB, LogisticUCB
from fastbandit.policies.thompson import GaussianThompson, Thompson
from fastbandit_kernels.decision import Decision

if TYPE_CHECKING:
    from fastbandit import environments, feed, serving
    from fastbandit import rl as rl  # not in __all__, since it needs an extra
    from fastbandit.deep.two_tower import TwoTowerBandit
    from fastbandit.deep.wide_deep import WideDeepBandit
    from fastbandit.evaluation.evaluate import evaluate
    from fastbandit.evaluation.fit import fit
    from fastbandit.evaluation.replay import compare, replay
    from fastbandit.evaluation.result import Comparison, Result
    from fastbandit.evaluation.simulate import Simulation, simulate
    from fastbandit.evaluation.source import scan_log
    from fastbandit.evaluation.tune import Tuned, tune
    from fastbandit.joiner import Joiner
    from fastbandit.logs.log import Log
    from fastbandit.logs.reading import read_log
    from fastbandit.policies.merging import merge
    from fastbandit.saving import load

__version__ = "0.4.0"
__all__ = [
    "UCB1",
    "Arm",
    "Auto",
    "Comparison",
    "Decision",
    "EpsilonGreedy",
    "GaussianThompson",
    "Hierarchical",
    "HybridLinUCB",
    "Joiner",
    "LinGreedy",
    "LinTS",
    "LinUCB",
    "Log",
    "LogisticUCB",
    "MLPBandit",
    "NeuralLinear",
    "NumbaPolicy",
    "Policy",
    "Random",
    "Result",
    "Score",
    "Simulation",
    "Softmax",
    "Thompson",
    "Tuned",
    "TwoTowerBandit",
    "WideDeepBandit",
    "compare",
    "environments",
    "evaluate",
    "feed",
    "fit",
    "load",
    "merge",
    "read_log",
    "replay",
    "scan_log",
    "serving",
    "simulate",
    "tune",
]

# Loaded on first use, so that a program that only selects starts quickly.
_LAZY = {
    "Comparison": "evaluation.result",
    "Joiner": "joiner",
    "Log": "logs.log",
    "Result": "evaluation.result",
    "Simulation": "evaluation.simulate",
    "Tuned": "evaluation.tune",
    "TwoTowerBandit": "deep.two_tower",
    "WideDeepBandit": "deep.wide_deep",
    "compare": "evaluation.replay",
    "evaluate": "evaluation.evaluate",
    "fit": "evaluation.fit",
    "scan_log": "evaluation.source",
    "simulate": "evaluation.simulate",
    "tune": "evaluation.tune",
    "load": "saving",
    "merge": "policies.merging",
    "read_log": "logs.reading",
    "replay": "evaluation.replay",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("environments", "feed", "rl", "serving"):
            return import_module(f"fastbandit.{name}")
        if name not in _LAZY:
            raise AttributeError(f"module 'fastbandit' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"fastbandit.{_LAZY[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
