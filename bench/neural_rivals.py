"""The neural bandit as it is usually written in JAX: one event a step, in a scan or a loop."""

import jax
import jax.numpy as jnp
import optax

OPTIMISER = optax.adagrad(0.04)


def start(features, hidden, arms):
    first = jax.random.normal(jax.random.key(0), (features, hidden)) / features**0.5
    weights = first, jnp.zeros(hidden), jnp.zeros((hidden, arms)), jnp.zeros(arms)
    return weights, OPTIMISER.init(weights)


def outputs(weights, x):
    return jax.nn.relu(x @ weights[0] + weights[1]) @ weights[2] + weights[3]


@jax.jit
def select(weights, x, offered, noise):
    """A softmax at temperature 0.001, by Gumbel noise that was drawn beforehand."""
    utilities = jax.nn.sigmoid(outputs(weights, x)) / 0.001 + noise
    return jnp.where(offered, utilities, -jnp.inf).argmax()


@jax.jit
def update(state, x, arm, reward):
    """One gradient step, where ours takes two after a click."""
    weights, memory = state
    gradients = jax.grad(lambda w: optax.sigmoid_binary_cross_entropy(outputs(w, x)[arm], reward))
    moves, memory = OPTIMISER.update(gradients(weights), memory)
    return optax.apply_updates(weights, moves), memory


@jax.jit
def scan_replay(state, events):
    def step(state, event):
        x, offered, noise, arm, reward = event
        matches = select(state[0], x, offered, noise) == arm
        return jax.lax.cond(matches, lambda: update(state, x, arm, reward), lambda: state), matches

    return jax.lax.scan(step, state, events)[1].sum()


def loop_replay(state, events):
    matched = 0
    for x, offered, noise, arm, reward in zip(*events, strict=True):
        if int(select(state[0], x, offered, noise)) == arm:
            state, matched = update(state, x, arm, reward), matched + 1
    return matched
