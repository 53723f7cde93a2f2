"""Closed decisions as a Log, with a row for each slot. Whatever they hold, it can be written."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fastbandit.aliases import Arm, Codes, Floats
from fastbandit.columns import Coded, Column, number_column, unwritable_names
from fastbandit.lists import Lists
from fastbandit.logs.log import Log
from fastbandit.schema import Schema
from fastbandit_kernels.codes import code_values
from fastbandit_kernels.decision import Decision, category


def log_decisions(
    closed: Sequence[tuple[Decision, Sequence[float | None]]],
    default_reward: float,
    schema: Schema | None,
    arm_features: Mapping[Arm, Floats] | None = None,
) -> Log:
    decisions = [decision for decision, _ in closed]
    sizes = np.array([len(decision.arms) for decision in decisions], int)
    of_row = np.repeat(np.arange(len(decisions), dtype=np.int32), sizes)
    # A slot chose among the candidates less the slots before it.
    choices, pool = code_values(
        (decision.eligible(slot), ())
        if decision.reasons
        else (decision.candidates, decision.arms[:slot])
        for decision in decisions
        for slot in range(len(decision.arms))
    )
    spelt = {arm: _as_utf8(arm) for arm in set().union(*(offered for offered, _ in choices))}
    pools = [
        list(dict.fromkeys(spelt[arm] for arm in offered if arm not in taken))
        for offered, taken in choices
    ]
    rewards = chain.from_iterable(rewards for _, rewards in closed)
    xs, notes = [decision.x for decision in decisions], list[str]()
    log = Log(
        [spelt[arm] for decision in decisions for arm in decision.arms],
        [default_reward if reward is None else reward for reward in rewards],
        _by_schema(xs, schema, of_row) if schema else _as_found(xs, of_row, notes),
        candidates=Lists.of(pools, pool),
        propensities=list(chain.from_iterable(decision.probabilities for decision in decisions)),
        timestamps=np.array([decision.time for decision in decisions])[of_row],
        positions=np.arange(len(of_row)) - (np.cumsum(sizes) - sizes)[of_row] + 1,
        decision_ids=Coded([decision.id for decision in decisions], of_row),
        arm_features={_as_utf8(arm): row for arm, row in (arm_features or {}).items()},
    )
    log.notes = tuple(notes)
    return log


def _by_schema(xs: list[Any], schema: Schema, of_row: Codes) -> Floats | dict[str, Column]:
    if schema.fields:
        records: list[Any] = [x if isinstance(x, dict) else _named(x, schema) for x in xs]
        if None not in records:
            return {
                name: _column([record[name] for record in records], name, levels)[of_row]
                for name, (_, levels) in schema.fields.items()
            }
        xs = [schema.encode([x])[0] if isinstance(x, dict) else x for x in xs]
    return np.reshape(xs, (len(xs), schema.width))[of_row]


def _named(x: Floats, schema: Schema) -> dict[str, Any] | None:
    """The features that encode as x, if any do."""
    record: dict[str, Any] = {}
    for name, (start, levels) in schema.fields.items():
        if levels is None:
            record[name] = x[start]
        else:
            record[name] = next((level for level, at in levels.items() if x[start + at]), "")
    return record if np.array_equal(schema.encode([record])[0], x) else None


def _as_found(xs: list[Any], of_row: Codes, notes: list[str]) -> Floats | dict[str, Column] | None:
    """A policy that ignores contexts never checked that they fit together."""
    if all(x is None for x in xs):
        return None
    if all(isinstance(x, np.ndarray) and len(x) == len(xs[0]) for x in xs):
        return np.array(xs)[of_row]
    if not all(isinstance(x, dict) for x in xs):
        notes.append("The contexts are left out, since they differ in kind or in width.")
        return None
    names = list(dict.fromkeys(chain.from_iterable(xs)))
    unfit, columns = set(unwritable_names(names)), {}
    for name in names:
        if name not in unfit and all(name in x for x in xs):
            values = [x[name] for x in xs]
            is_text = any(isinstance(value, str) or abs(value) > 1e30 for value in values)
            columns[name] = _column(values, name, () if is_text else None)[of_row]
    if left_out := [name for name in names if name not in columns]:
        notes.append(f"Features with gaps or unfit names are left out: {left_out!r:.200}.")
    return columns


def _column(values: list[Any], name: str, levels: Any) -> Column:
    if levels is None:
        return number_column(values, name)
    found, codes = code_values([*levels, *values])
    spelt, recoded = code_values(_as_utf8(category(level)) for level in found)
    return Coded(spelt, recoded[codes[len(levels) :]])


def _as_utf8(value: Any) -> Any:
    """Half of a cut-off emoji is a legal str, but no file can hold it."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
