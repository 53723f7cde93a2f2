"""Fast contextual bandits for recommenders whose items come and go."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastbandit.aliases import Arm
from fastbandit.policies.averaging import UCB1, EpsilonGreedy, Random, Softmax
from fastbandit.policies.base import Policy, Score
from fastbandit.policies.linear import LinUCB
from fastbandit.policies.thompson import Thompson

if TYPE_CHECKING:
    from fastbandit.evaluation.replay import compare, replay
    from fastbandit.evaluation.result import Comparison, Result
    from fastbandit.logs.log import Log
    from fastbandit.logs.reading import read_log

__version__ = "0.1.0"
__all__ = [
    "UCB1",
    "Arm",
    "Comparison",
    "EpsilonGreedy",
    "LinUCB",
    "Log",
    "Policy",
    "Random",
    "Result",
    "Score",
    "Softmax",
    "Thompson",
    "compare",
    "read_log",
    "replay",
]

# A service that only decides never loads these.
_OFFLINE = {
    "Comparison": "evaluation.result",
    "Log": "logs.log",
    "Result": "evaluation.result",
    "compare": "evaluation.replay",
    "read_log": "logs.reading",
    "replay": "evaluation.replay",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _OFFLINE:
            raise AttributeError(f"module 'fastbandit' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"fastbandit.{_OFFLINE[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
