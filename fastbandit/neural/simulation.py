"""Simulates `MLPBandit` in a jitted loop, with the draws and the results of one step at a time."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fastbandit.aliases import Codes, Floats
from fastbandit.neural.layers import padded, squashed
from fastbandit.neural.online import (
    Common,
    Plan,
    compiled,
    is_narrow,
    learn_event,
    odds_of,
    room_for,
    row_of,
    with_row,
)
from fastbandit_kernels.simulation import Steps, Trial

CHUNK = 1024


def play(trial: Trial, steps: Steps, contexts: Floats) -> Codes:
    network, places = trial.policy._estimator, np.zeros(steps.size, np.int32)
    trainer, count = network.trainer, len(steps.arms)
    first_tie, room = trial.policy.ties == "first" and not trainer.temperature, room_for(count)
    loop = compiled(_play_rows, trainer, is_narrow(trainer, room))
    for start in range(0, steps.size, CHUNK):
        if trial.is_halted:
            break
        stop = min(start + CHUNK, steps.size)
        rewards = np.zeros((CHUNK, room), np.float32)
        rewards[: stop - start, :count] = steps.rewards(start, stop)
        draws = padded(trial.draws(steps, start, stop, first_tie), CHUNK)
        rows = padded(squashed(contexts[start:stop]), CHUNK), rewards, draws
        records = padded(network.export(trial.slots(steps)), room, 1)
        state = network.export_common().astype(np.float32), records
        common, records, chosen = map(
            np.asarray, loop(np.array([stop - start, count], np.int32), rows, *state)
        )
        places[start:stop] = chosen[: stop - start]
        taught = np.unique(places[start:stop])
        network.take(trial.own_slots([steps.arms[p] for p in taught]), common, records[taught])
        network.total_weight += stop - start
    return places


def _play_rows(
    plan: Plan, dials: Array, counts: Array, rows: Any, numbers: Array, records: Array
) -> Any:
    offered = (jnp.arange(len(records)) < counts[1])[:, None]

    def step(row: Array, state: Any) -> Any:
        (common, records, chosen), (x, rewards, draw) = state, (row_of(c, row) for c in rows)
        through = odds_of(plan, dials, common, records, x[None], offered)[:, 0].cumsum()
        drawn = jnp.minimum((through <= draw * through[-1]).sum(), counts[1] - 1)
        place = jnp.where(draw < 0, -1 - draw, drawn).astype(jnp.int32)
        common, record = learn_event(
            plan, dials, common, row_of(records, place), x, row_of(rewards, place), jnp.float32(1)
        )
        return common, with_row(records, place, record), with_row(chosen, row, place)

    start = Common.split(numbers), records, jnp.zeros(CHUNK, jnp.int32)
    common, records, chosen = lax.fori_loop(0, counts[0], step, start)
    return jnp.concatenate(common), records, chosen
