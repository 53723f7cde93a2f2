"""Each neural agent's loss on a batch of steps, in JAX."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from fastbandit.neural.layers import last_layer, product
from fastbandit.rl.deep import Plan
from fastbandit.rl.networks import weight_count

VALUE_UNIT = 10.0  # a value sums many rewards, and would be slow to reach in units of one
GAP = 0.5  # how much further DQN marks down an action that it thinks worse
CALM = 1.0  # advantages that differ by less than a usual reward are not magnified
SATURATION = 1e-3  # holds DDPG's actor back from where tanh has no gradient


class Batch(NamedTuple):
    x: Array
    actions: Array
    rewards: Array  # in units of their root mean square
    following: Array
    kept: Array  # the discount, or 0 at termination
    later: Array

    def targets(self, ahead: Array) -> Array:
        return self.rewards + self.kept * ahead


def outputs(plan: Plan, network: int, weights: Array, x: Array) -> Array:
    *sizes, width = plan.networks[network]
    start = sum(map(weight_count, plan.networks[:network]))
    own = weights[start : start + weight_count(plan.networks[network])]
    head = own[weight_count(tuple(sizes)) :].reshape(-1, width)
    return product(last_layer(tuple(sizes), own, x), head)


def deep_q(plan: Plan, dials: Array, weights: Array, slow: Array, batch: Batch) -> Array:
    def values(weights: Array, x: Array) -> Array:
        both = outputs(plan, 0, weights, x)
        return VALUE_UNIT * both[:, -1:] + both[:, :-1] - both[:, :-1].mean(1, keepdims=True)

    best = values(lax.stop_gradient(weights), batch.following).argmax(1)
    targets = batch.targets(_at(values(slow, batch.following), best))
    now = values(weights, batch.x)
    taken = _at(now, batch.actions[:, 0])
    targets -= GAP * lax.stop_gradient(now.max(1) - taken)
    return jnp.mean((taken - targets) ** 2)


def advantage(plan: Plan, dials: Array, weights: Array, slow: Array, batch: Batch) -> Array:
    trace, spread = dials[2:]
    ahead = _critic(plan, lax.stop_gradient(weights), batch.following)
    values = _critic(plan, weights, batch.x)
    # Each pass doubles how far along its visit a step's advantage reaches.
    sums = batch.targets(ahead) - lax.stop_gradient(values)
    later, carried = batch.later, jnp.where(batch.later > 0, trace * batch.kept, 0)
    for _ in range((len(sums) - 1).bit_length()):
        sums, carried, later = sums + carried * sums[later], carried * carried[later], later[later]
    logs = jax.nn.log_softmax(outputs(plan, 0, weights, batch.x))
    pushes = (sums - sums.mean()) / (sums.std() + CALM)
    # The usual entropy bonus fades as an actor grows certain, and can't free one that is stuck.
    gain = pushes * _at(logs, batch.actions[:, 0]) + spread * logs.mean(1)
    return jnp.mean((values - lax.stop_gradient(values + sums)) ** 2 - gain)


def deterministic_gradient(
    plan: Plan, dials: Array, weights: Array, slow: Array, batch: Batch
) -> Array:
    planned = jnp.tanh(outputs(plan, 0, slow, batch.following))
    targets = batch.targets(_critic(plan, slow, batch.following, planned))
    errors = _critic(plan, weights, batch.x, batch.actions) - targets
    raw = outputs(plan, 0, weights, batch.x)
    gain = _critic(plan, lax.stop_gradient(weights), batch.x, jnp.tanh(raw))
    return jnp.mean(errors**2 - gain + SATURATION * (raw**2).sum(1))


def _critic(plan: Plan, weights: Array, *inputs: Array) -> Array:
    return VALUE_UNIT * outputs(plan, 1, weights, jnp.concatenate(inputs, 1))[:, 0]


def _at(rows: Array, columns: Any) -> Array:
    return jnp.where(jnp.arange(rows.shape[1]) == columns[:, None], rows, 0).sum(1)
