"""How `MLPBandit` learns one event, and a jitted loop of that over a batch.

`network.pyx` gives the layout of the common numbers and of an arm's record.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from fastbandit.aliases import Floats
from fastbandit.neural.fusing import jitted
from fastbandit.neural.layers import HEAVIEST, last_layer, padded, product, squashed
from fastbandit.neural.runtime import find_device

if TYPE_CHECKING:
    from fastbandit.neural.mlp import Trainer

BATCH = 512
FIELDS = 4
FUSED_WEIGHTS = 4096  # larger networks gain more from XLA's threads and its own products
# Learning rates of the hidden layers and of the shared output, against that of an arm's output.
HIDDEN_PACE, SHARED_PACE = 0.25, 2.5
# The policy gradient's baseline stands this far, in log-odds, above the expected reward. An arm
# that is merely as good as the average then slips, and others get their turn.
AMBITION = 0.055
ADAGRAD = optax.scale_by_rss(eps=0)


class Plan(NamedTuple):
    """What a compiled loop is specialised for. Other settings are `dials`: they cost nothing."""

    sizes: tuple[int, ...]
    loss: str

    @property
    def units(self) -> int:
        return self.sizes[-1] + 1


class Common(NamedTuple):
    fields: Array  # events, the lowest and highest reward, and the running mean between them
    weights: Array
    squares: Array

    @classmethod
    def split(cls, numbers: Array) -> "Common":
        return cls(numbers[:FIELDS], *numbers[FIELDS:].reshape(2, -1))


@lru_cache(maxsize=1024)
def compiled(loop: Callable[..., Any], trainer: "Trainer", small: bool) -> Callable[..., Any]:
    """`loop(plan, dials, ...)`. The dials are on the trainer's device, which draws calls there."""
    coldness = min(1 / trainer.temperature, 1e30) if trainer.temperature else 1e30
    dials = [trainer.learning_rate, trainer.positive_steps, trainer.negative_steps]
    dials += [trainer.optimism, coldness, trainer.prior_events, trainer.least_variance]
    on_device = jax.device_put(np.array(dials, np.float32), find_device(trainer.device))
    fuse = small and trainer.device == "cpu"
    return partial(jitted(loop, Plan(trainer.sizes, trainer.loss), fuse), on_device)


def objective(plan: Plan, weights: Array, output: Array, x: Array, reward: Array) -> Array:
    """The loss on the shown arm's output, for a reward from 0 to 1."""
    layer = last_layer(plan.sizes, weights, x)
    own, shared = product(layer, output), product(layer, weights[-plan.units :])
    if plan.loss == "squared":
        return jnp.asarray(optax.l2_loss(own + shared, reward))
    if plan.loss == "cross_entropy":
        return jnp.asarray(optax.sigmoid_binary_cross_entropy(own + shared, reward))
    # Here the shared output is no part of an arm's, but learns the baseline.
    advantage = reward - lax.stop_gradient(jax.nn.sigmoid(shared + AMBITION))
    baseline_loss = optax.sigmoid_binary_cross_entropy(shared, reward)
    return jnp.asarray(-advantage * jax.nn.log_sigmoid(own) + baseline_loss)


def learn_event(
    plan: Plan, dials: Array, common: Common, record: Array, x: Array, reward: Array, weight: Array
) -> tuple[Common, Array]:
    """An event of weight 0 changes nothing."""
    events, low, high, mean = common.fields
    low, high = jnp.minimum(low, reward), jnp.maximum(high, reward)
    scaled = (reward - low) / (high - low)
    steps = jnp.where(scaled > jnp.minimum(mean, 0.999), dials[1], dials[2]) * (weight > 0)
    mean += (scaled - mean) / jnp.minimum(events + 1, 1000)
    fields = jnp.where(weight > 0, jnp.stack([events + 1, low, high, mean]), common.fields)
    units, pace = plan.units, np.full(common.weights.shape, HIDDEN_PACE, np.float32)
    pace[-units:] = SHARED_PACE

    def step(_: Array, before: Any) -> Any:
        values, squares = before
        gradients = jax.grad(lambda v: weight * objective(plan, v[0], v[1], x, scaled))(values)
        moves, state = ADAGRAD.update(gradients, optax.ScaleByRssState(squares))
        moves = -dials[0] * pace * moves[0], -dials[0] * moves[1]
        return optax.apply_updates(values, moves), state.sum_of_squares

    start = (common.weights, record[:units]), (common.squares, record[units : 2 * units])
    (weights, output), (squares, own) = lax.fori_loop(0, steps.astype(jnp.int32), step, start)
    tail = record[2 * units :] + weight * np.array([1, 0, 0], np.float32)
    return Common(fields, weights, squares), jnp.concatenate([output, own, tail])


def row_of(array: Array, index: Array) -> Any:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def with_row(array: Array, index: Array, row: Array) -> Any:
    return lax.dynamic_update_index_in_dim(array, row, index, 0, allow_negative_indices=False)


def _learn_rows(plan: Plan, dials: Array, numbers: Array, events: Array) -> list[Array]:
    """An event is its arm's place, its reward, its weight and its context.

    All that changes goes in and out as one array, since each costs microseconds to pass.
    """
    size = len(events) * (2 * plan.units + 3)

    def learn_row(row: Array, state: Any) -> Any:
        (common, records), event = state, row_of(events, row)
        arm = event[0].astype(jnp.int32)
        common, record = learn_event(
            plan, dials, common, row_of(records, arm), event[3:], event[1], event[2]
        )
        return common, with_row(records, arm, record)

    start = Common.split(numbers[size:]), numbers[:size].reshape(len(events), -1)
    count = jnp.count_nonzero(events[:, 0] >= 0)
    common, records = lax.fori_loop(0, count, learn_row, start)
    return [jnp.concatenate([records.ravel(), *common]), count]


def learn(
    trainer: "Trainer", common: Floats, records: Floats, which: list[int], rows: Floats
) -> tuple[Any, Any]:
    """Row i, of reward, weight and context, teaches records[which[i]]. Returns both as they end."""
    room = 1 if len(rows) == 1 else BATCH
    events = np.full((room, 1 + rows.shape[1]), -1, np.float32)
    events[: len(rows), 0], events[: len(rows), 1:] = which, rows
    np.minimum(events[:, 2], HEAVIEST, out=events[:, 2])
    events[: len(rows), 3:] = squashed(rows[:, 2:])
    numbers = np.concatenate([padded(records, room).ravel(), common], dtype=np.float32)
    loop = compiled(_learn_rows, trainer, len(common) <= 2 * FUSED_WEIGHTS)
    numbers = np.asarray(loop(numbers, events)[0])
    return numbers[-len(common) :], numbers[: records.size].reshape(records.shape)
