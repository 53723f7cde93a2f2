"""Whole training loops in JAX: parallel simulated visits, the memory and the gradient steps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fastbandit.aliases import Floats
from fastbandit.neural.fusing import jitted
from fastbandit.neural.layers import padded
from fastbandit.rl.deep import ROUND, ROUNDS, Learner, Plan
from fastbandit.rl.descent import descend, on_cpu
from fastbandit.rl.losses import outputs
from fastbandit.rl.networks import Singles, encoded
from fastbandit.rl.visit import Dynamics

PARALLEL = 8  # visits
TURNS = ROUND // PARALLEL
Setting = tuple[Plan, Dynamics, int]  # the last is the time limit


class Visits(NamedTuple):
    recent: Any
    elapsed: Any
    earned: Any


def new_visits(rules: Dynamics) -> Visits:
    return Visits(*(np.zeros((PARALLEL, width), np.int32) for width in (rules.memory, 1, 1)))


def train(
    setting: Setting,
    dials: Singles,
    start: tuple[Learner, Singles, Visits],
    schedule: tuple[Any, Any, Any],
    random: np.random.Generator,
) -> tuple[Learner, Singles, Visits, Floats]:
    """`schedule` is each round's last step, gradient steps, and chance of a random action."""
    ends, lessons, wander = schedule
    capacity, seed = len(start[1]), np.uint32(random.integers(2**32))
    columns = (ends - ROUND) % capacity, np.minimum(ends, capacity), lessons, wander
    rounds = tuple(padded(column, ROUNDS) for column in columns)
    with on_cpu():
        loop = jitted(_loop, setting, False)
        returns, learner, memory, visits = loop(dials, start, rounds, np.int32(len(ends)), seed)
    returns = np.ravel(np.asarray(returns, float))
    return learner, np.array(memory), Visits(*map(np.asarray, visits)), returns[returns >= 0]


def _loop(
    setting: Setting, dials: Array, start: Any, rounds: Any, count: Array, seed: Array
) -> Any:
    plan = setting[0]

    def one_round(at: Array, before: Any) -> Any:
        returns, learner, memory, visits = before
        row, filled, lessons, wander = (column[at] for column in rounds)
        shape = TURNS, PARALLEL, plan.networks[0][-1] + 3
        acting, sampling = jax.random.split(jax.random.fold_in(jax.random.key(seed), at))
        visits, (rows, finished) = lax.scan(
            lambda visits, turn: _turn(setting, (dials, learner, wander), visits, *turn),
            visits,
            (jnp.arange(TURNS), jax.random.uniform(acting, shape, jnp.float32)),
        )
        memory = lax.dynamic_update_slice_in_dim(memory, rows.reshape(ROUND, -1), row, 0)

        def lesson(which: Array, learner: Learner) -> Learner:
            if not plan.batch:
                return descend(plan, dials, learner, memory)
            picks = jax.random.bits(jax.random.fold_in(sampling, which), (plan.batch,), jnp.uint32)
            return descend(plan, dials, learner, memory[picks % filled.astype(jnp.uint32)])

        learner = lax.fori_loop(0, lessons, lesson, learner)
        return returns.at[at].set(finished.ravel()), learner, memory, visits

    return lax.fori_loop(0, count, one_round, (jnp.full((ROUNDS, ROUND), -1, jnp.int32), *start))


def _turn(setting: Setting, actor: Any, visits: Visits, turn: Array, draws: Array) -> Any:
    """One step of every visit: their rows for the memory, and each finished return or -1."""
    (plan, rules, limit), (dials, learner, wander) = setting, actor
    x = encoded(jnp, plan.categories, learner.scales, visits.recent.astype(jnp.float32))
    action = plan.choose(jnp, outputs(plan, 0, learner.weights, x), draws[:, 2:], wander, dials)
    after, clicks, leaves = rules.step(jnp, visits.recent, action, draws[:, :1], draws[:, 1:2])
    reward = clicks.any(1, keepdims=True)
    moved = Visits(after, visits.elapsed + 1, visits.earned + reward)
    over = leaves | (moved.elapsed == limit)
    later = jnp.where(over | (turn == TURNS - 1), 0, (turn + 1) * PARALLEL + np.c_[:PARALLEL])
    parts = visits.recent, action, after, reward, leaves, later
    rows = jnp.concatenate([part.astype(jnp.float32) for part in parts], 1)
    fresh = Visits(*(jnp.where(over, 0, part).astype(jnp.int32) for part in moved))
    return fresh, (rows, jnp.where(over, moved.earned, -1))
