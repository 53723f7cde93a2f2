"""Trains hidden layers on minibatches of remembered events, in one jitted loop."""

from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.neural.layers import last_layer, padded, squashed
from fastbandit.neural.runtime import find_device

if TYPE_CHECKING:
    from fastbandit.neural.neural_linear import Refitter

STEPS, BATCH = 100, 64
# On few events a network learns their luck by heart, and the linear models would trust it. So
# inputs are dropped at this rate, which falls in proportion past this many events.
DROPOUT, FEW = 0.25, 2000


def refit(
    refitter: "Refitter",
    weights: Floats,
    outputs: Floats,
    which: NDArray[np.intp],
    rewards: Floats,
    importance: Floats,
    contexts: Floats,
    seed: tuple[int, int],
) -> Any:
    """New hidden weights. Event i showed the arm whose linear model is outputs[which[i]]."""
    scale = rewards.std()
    if not scale:
        return weights
    rows = draw_rows(random := np.random.default_rng(seed), importance, (STEPS, BATCH))
    x, keep = squashed(contexts[rows]), 1 - DROPOUT * min(FEW / len(rewards), 1)
    x *= (random.random(x.shape, np.float32) < keep) / np.float32(keep)
    arms, shown = np.unique(which[rows], return_inverse=True)
    # On rewards of mean 0 and variance 1, one learning rate suits all.
    outputs, centre = outputs[arms] / scale, rewards.mean() / scale
    outputs[:, 0] -= centre
    room = max(1 << (len(arms) - 1).bit_length(), 32)
    start = weights.astype(np.float32), padded(outputs, room)
    batches = x, shown.astype(np.int32), (rewards[rows] / scale - centre).astype(np.float32)
    dials = np.array([refitter.learning_rate, 1 / len(rewards)], np.float32)
    dials = jax.device_put(dials, find_device(refitter.device))
    trained = np.asarray(_train(refitter.sizes, dials, start, batches))
    return trained if np.isfinite(trained).all() else weights


def draw_rows(
    random: np.random.Generator, importance: Floats, shape: tuple[int, ...]
) -> NDArray[np.intp]:
    """Events for minibatches, each in proportion to its weight."""
    shares = np.cumsum(importance)
    return np.asarray(np.searchsorted(shares, random.random(shape) * shares[-1]))


@partial(jax.jit, static_argnums=0)
def _train(sizes: tuple[int, ...], dials: Array, start: Any, batches: Any) -> Array:
    rate, penalty = dials
    optimiser = optax.adam(lambda step: rate * (1 - step / STEPS))

    def loss(values: Any, x: Array, arms: Array, targets: Array) -> Any:
        weights, outputs = values
        predicted = (last_layer(sizes, weights, x) * outputs[arms]).sum(1)
        size = (weights**2).sum() + (outputs[:, 1:] ** 2).sum()
        return jnp.mean(optax.l2_loss(predicted, targets)) + penalty * size

    def step(before: Any, batch: Any) -> Any:
        values, state = before
        moves, state = optimiser.update(jax.grad(loss)(values, *batch), state)
        return (optax.apply_updates(values, moves), state), None

    ((weights, _), _), _ = lax.scan(step, (start, optimiser.init(start)), batches)
    return jnp.asarray(weights)
