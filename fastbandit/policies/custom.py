"""A policy from two functions of the user's, which run in the compiled loops."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fastbandit.aliases import Features
from fastbandit.columns import number_column
from fastbandit.policies.base import Options, Policy
from fastbandit.schema import Schema
from fastbandit_kernels.agents import Agent
from fastbandit_kernels.custom import Custom, Ranker


class NumbaPolicy(Policy):
    """Chooses the top `score(record, shared, x)`, and calls `learn(record, shared, x, reward)`.

    Each arm starts with a copy of the numbers in `record`; `shared` is one more array, for all
    arms. Numba compiles the functions. Without `features`, `x` is empty.

    >>> def score(record, shared, x):
    ...     return (record[0] + 1) / (record[1] + 1)
    >>> def learn(record, shared, x, reward):
    ...     record[0] += reward
    ...     record[1] += 1
    >>> policy = NumbaPolicy(score, learn, record=[0, 0])
    >>> policy.update("a", 0)
    >>> policy.select(None, ["a", "b"])
    'b'
    """

    def __init__(
        self,
        score: Callable[[Any, Any, Any], float],
        learn: Callable[[Any, Any, Any, float], None],
        record: ArrayLike,
        *,
        shared: ArrayLike = (),
        features: Features | None = None,
        **options: Unpack[Options],
    ) -> None:
        settings: dict[str, Any] = {"score": score, "learn": learn}
        for name, values in ("record", record), ("shared", shared):
            settings[name] = tuple(number_column(values, name).tolist())
        if not settings["record"]:
            raise ValueError("record must hold at least one number, got none")
        if features is not None:
            settings["features"] = Schema(features).features
        super().__init__(settings, **options)

    def _build_agent(self) -> Agent:
        from fastbandit_kernels.custom_functions import compile_functions

        score, learn, record, shared = map(
            self._settings.get, ("score", "learn", "record", "shared")
        )
        record, shared = np.array(record, float), np.array(shared, float)
        inputs = self._schema.width if self._schema else 0
        functions = compile_functions(score, learn, len(record), len(shared), inputs)
        return Ranker(Custom(functions, inputs, record, shared), 0)
