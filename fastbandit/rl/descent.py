"""One gradient step, shared by single updates and compiled loops."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from fastbandit.neural.fusing import jitted
from fastbandit.neural.runtime import find_device
from fastbandit.rl import losses
from fastbandit.rl.deep import LATER, REWARD, TERMINATED, Learner, Plan
from fastbandit.rl.networks import Singles, encoded

SLOWNESS = 100  # gradient steps over which the slow weights follow
DECAY = 0.02  # of the weights, against the learning rate
SETTLING = 2000  # gradient steps after which the learning rate starts to fall,
LOWEST_RATE = 0.1  # to this share of it


def descend(plan: Plan, dials: Array, learner: Learner, rows: Array) -> Learner:
    discount, rate, columns = dials[0], dials[1], len(plan.categories)
    steps, squares, rewards = learner.tally[0] + 1, learner.tally[1], rows[:, REWARD]
    squares += (jnp.mean(rewards**2) - squares) / steps
    scales = _rescaled(learner.scales, jnp.arcsinh(rows[:, :columns]), steps)
    batch = losses.Batch(
        encoded(jnp, plan.categories, scales, rows[:, :columns]),
        rows[:, columns : REWARD - columns],
        rewards / jnp.sqrt(squares + 1e-30),
        encoded(jnp, plan.categories, scales, rows[:, REWARD - columns : REWARD]),
        discount * (1 - rows[:, TERMINATED]),
        rows[:, LATER].astype(jnp.int32),
    )
    loss = getattr(losses, plan.loss)
    gradient = jax.grad(loss, 2)(plan, dials, learner.weights, learner.slow, batch)
    moments = optax.ScaleByAdamState(steps.astype(jnp.int32) - 1, learner.first, learner.second)
    moves, moments = optax.scale_by_adam(eps=1e-5).update(gradient, moments)
    moves += DECAY * learner.weights
    weights = learner.weights - rate * jnp.clip(jnp.sqrt(SETTLING / steps), LOWEST_RATE, 1) * moves
    slow = learner.slow + (weights - learner.slow) / jnp.minimum(steps, SLOWNESS)
    return Learner(weights, slow, moments.mu, moments.nu, jnp.stack([steps, squares]), scales)


def _rescaled(scales: Array, columns: Array, steps: Array) -> Array:
    mean = scales[0] + (columns.mean(0) - scales[0]) / steps
    return jnp.stack([mean, scales[1] + (((columns - mean) ** 2).mean(0) - scales[1]) / steps])


def descend_each(plan: Plan, dials: Singles, learner: Learner, batches: Singles) -> Learner:
    step = jitted(descend, plan, False)  # fused, these batched products run 5 to 10 times slower
    with on_cpu():
        for rows in batches:
            learner = Learner(*step(dials, learner, rows))
    return learner


def on_cpu() -> Any:
    return jax.default_device(find_device("cpu"))
