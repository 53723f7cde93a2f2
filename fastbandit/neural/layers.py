"""The hidden layers in JAX, laid out as the compiled `Trunk` reads them."""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

HEAVIEST = 1e6  # a weight whose squared gradients still fit in 32 bits


def product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision="highest")  # a GPU would round to 10 bits


def last_layer(sizes: tuple[int, ...], weights: Array, x: Array) -> Array:
    """A constant 1, then the last hidden layer, for one `squashed` context or one a row."""
    start = 0
    for inputs, units in pairwise(sizes):
        layer = weights[start : start + (inputs + 1) * units].reshape(inputs + 1, units)
        x = jax.nn.relu(product(x, layer[1:]) + layer[0])
        start += layer.size
    return jnp.concatenate([jnp.ones_like(x[..., :1]), x], -1)


def squashed(contexts: ArrayLike) -> NDArray[np.float32]:
    return np.arcsinh(np.asarray(contexts, np.float32))


def padded(array: NDArray[Any], rows: int, fill: float = 0) -> NDArray[Any]:
    """In 32 bits and at a fixed size, since JAX compiles again for every new shape."""
    grown = np.full((rows, *array.shape[1:]), fill, np.float32 if array.dtype.kind == "f" else "i")
    grown[: len(array)] = array
    return grown
