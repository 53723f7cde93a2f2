"""Wide & Deep's last layer in JAX, laid out as the compiled `WideTrunk` reads it."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array

from fastbandit.neural.layers import last_layer, product

if TYPE_CHECKING:
    from fastbandit.deep.wide_deep import WideShape


def wide_and_deep(shape: "WideShape", weights: Array, x: Array) -> Array:
    """A constant 1, the last hidden layer, then the context; for one context or one a row."""
    if len(shape.sizes) == 1:
        return jnp.concatenate([jnp.ones_like(x[..., :1]), x], -1)
    member = np.zeros((len(shape.spans), shape.width), np.float32)
    for category, (start, levels) in zip(member, shape.spans, strict=True):
        category[start : start + levels] = 1
    columns, numbers = np.flatnonzero(member.any(0)), np.flatnonzero(~member.any(0))
    table = weights[: len(columns) * shape.embedding].reshape(len(columns), shape.embedding)
    embedded = product(x[..., None, columns] * member[:, columns], table)
    given = jnp.concatenate([embedded.reshape(*x.shape[:-1], -1), x[..., numbers]], -1)
    deep = last_layer(shape.sizes, weights[table.size :], given)
    return jnp.concatenate([deep, x], -1) if shape.wide else deep
