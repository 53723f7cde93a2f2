"""The agents' networks as one vector of weights, and the NumPy forward pass that `act` uses."""

from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Sizes: TypeAlias = tuple[int, ...]  # a network's inputs, hidden layers and outputs
Singles: TypeAlias = NDArray[np.float32]
LEAST_VARIANCE, FURTHEST = 1e-10, 10.0  # for a column that has hardly varied so far


def weight_count(sizes: Sizes) -> int:
    return sum((inputs + 1) * units for inputs, units in pairwise(sizes))


def layers_of(sizes: Sizes, weights: Singles) -> list[tuple[Singles, Singles]]:
    """Views of each layer's biases and matrix, as `neural.layers` lays them out."""
    layers, start = [], 0
    for inputs, units in pairwise(sizes):
        layer = weights[start : (start := start + (inputs + 1) * units)].reshape(inputs + 1, units)
        layers.append((layer[0], layer[1:]))
    return layers


def initial_weights(sizes: Sizes, random: np.random.Generator) -> Singles:
    """Outputs start near 0, so that no action is favoured."""
    weights = np.zeros(weight_count(sizes), np.float32)
    layers = layers_of(sizes, weights)
    for _, matrix in layers:
        matrix[:] = random.normal(0, (2 / len(matrix)) ** 0.5, matrix.shape)
    layers[-1][1][:] *= 0.01
    return weights


def forward(layers: list[tuple[Singles, Singles]], x: Singles) -> Singles:
    for biases, matrix in layers[:-1]:
        x = np.maximum(x @ matrix + biases, 0)
    return x @ layers[-1][1] + layers[-1][0]


def encoded(xp: Any, categories: Sizes, scales: Any, states: Any) -> Any:
    """Categories become one-hots. Numbers are squashed as the neural bandit's are, and then
    standardised by `scales`: each squashed column's mean, and its variance."""
    sources, matches = _inputs(categories)
    if all(categories):
        return (states[..., sources] == matches).astype(np.float32)
    numbers = (xp.arcsinh(states) - scales[0]) / xp.sqrt(scales[1] + LEAST_VARIANCE)
    numbers = xp.minimum(xp.maximum(numbers, -FURTHEST), FURTHEST)
    if not any(categories):
        return numbers
    return xp.where(matches < 0, numbers[..., sources], states[..., sources] == matches)


@lru_cache(64)
def _inputs(categories: Sizes) -> tuple[NDArray[np.intp], Singles]:
    """For each input, its column of the state, and its category or -1."""
    sources = np.repeat(np.arange(len(categories)), np.maximum(categories, 1))
    matches = [np.arange(size) if size else [-1] for size in categories]
    return sources, np.concatenate(matches).astype(np.float32)
