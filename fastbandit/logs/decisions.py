"""Closed decisions as a Log, with a row for each slot."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from fastbandit.columns import Coded, Column, category_column, infer_column
from fastbandit.logs.log import Log
from fastbandit.schema import Schema
from fastbandit_kernels.codes import code_values
from fastbandit_kernels.decision import Decision


def log_decisions(
    closed: Sequence[tuple[Decision, Sequence[float | None]]],
    default_reward: float,
    schema: Schema | None,
) -> Log:
    decisions = [decision for decision, _ in closed]
    sizes = np.array([len(decision.arms) for decision in decisions], int)
    of_row = np.repeat(np.arange(len(decisions), dtype=np.int32), sizes)
    # A slot chose among the candidates less the slots before it.
    choices, pool = code_values(
        (decision.candidates, decision.arms[:slot])
        for decision in decisions
        for slot in range(len(decision.arms))
    )
    pools = [[arm for arm in offered if arm not in taken] for offered, taken in choices]
    rewards = chain.from_iterable(rewards for _, rewards in closed)

    notes: tuple[str, ...] = ()
    contexts: Any = None
    try:
        contexts = _contexts([decision.x for decision in decisions], schema, of_row)
    except (ValueError, TypeError) as error:
        notes = (f"The contexts are left out, since they don't form one table: {error}",)
    log = Log(
        list(chain.from_iterable(decision.arms for decision in decisions)),
        [default_reward if reward is None else reward for reward in rewards],
        contexts,
        candidates=Coded(pools, pool),
        propensities=list(chain.from_iterable(decision.probabilities for decision in decisions)),
        timestamps=np.array([decision.time for decision in decisions])[of_row],
        positions=np.arange(len(of_row)) - (np.cumsum(sizes) - sizes)[of_row] + 1,
        decision_ids=Coded([decision.id for decision in decisions], of_row),
    )
    log.notes = notes
    return log


def _contexts(xs: list[Any], schema: Schema | None, of_row: Any) -> Any:
    """Only a policy that ignores contexts can have been given ones that don't fit together."""
    if schema and schema.fields and all(isinstance(x, dict) for x in xs):
        return {
            name: _column([x[name] for x in xs], name, levels)[of_row]
            for name, (_, levels) in schema.fields.items()
        }
    if schema:
        rows = [schema.encode([x])[0] if isinstance(x, dict) else x for x in xs]
        return np.reshape(rows, (len(xs), schema.width))[of_row]
    if all(x is None for x in xs):
        return None
    if all(isinstance(x, dict) for x in xs):
        names = [name for name in xs[0] if all(name in x for x in xs)]
        return {name: infer_column([x[name] for x in xs], name)[of_row] for name in names}
    if not all(isinstance(x, np.ndarray) and len(x) == len(xs[0]) for x in xs):
        raise ValueError("they differ in kind or in width")
    return np.array(xs)[of_row]


def _column(values: list[Any], name: str, levels: Any) -> Column:
    if levels is None:
        return np.array(values, float)
    known = [level if isinstance(level, str) else int(level) for level in levels]
    return category_column([*known, *values], name)[len(known) :]
