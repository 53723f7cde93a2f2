"""Adds ridge models together without forming XᵀX, which would square the condition number.

A model is a triangular R with RᵀR = A, and its coefficients. The leading axis runs over arms.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Model = tuple[Floats, Floats, Floats]  # U, D and theta, where the inverse of A is U·D·Uᵀ


def merge_models(models: list[Model], base: Model) -> Model:
    """base + Σ(model - base). Raises LinAlgError if some model has not grown from base."""
    width = base[1].shape[1]
    blocks = []
    for u, d, theta in models:
        root = _root(u, d)
        blocks.append(np.concatenate([root, root @ (theta - base[2])[..., None]], axis=2))
    stacked = np.asarray(np.linalg.qr(np.concatenate(blocks, axis=1), mode="r"))[:, :width]
    whitener, pull = np.linalg.inv(stacked[..., :width]), stacked[..., width:]

    # The sum holds the base once for each model. Whitened by that sum, what is left after taking
    # the surplus away has eigenvalues from 1 / len(models) to 1, so the subtraction is safe.
    surplus = _root(*base[:2]) @ whitener
    left = np.eye(width) - (len(models) - 1) * surplus.mT @ surplus
    np.linalg.cholesky(left - np.eye(width) * (1 - 1e-4) / len(models))
    undo = np.linalg.inv(np.linalg.cholesky(left).mT)
    factor = np.triu(whitener @ undo)
    scale = np.diagonal(factor, axis1=1, axis2=2)
    return factor / scale[:, None], scale**2, base[2] + (factor @ (undo.mT @ pull))[..., 0]


def misfit(model: Model, theta: Floats) -> Floats:
    """How much worse these coefficients fit each arm's events than its own do."""
    gap = _root(*model[:2]) @ (theta - model[2])[..., None]
    return (gap**2).sum((1, 2))  # type: ignore[no-any-return]


def to_sums(model: Model) -> Floats:
    """[A | b] of a single model. Only for one that is well conditioned, as a hybrid's W is."""
    root = _root(*model[:2])[0]
    sums: Floats = root.T @ np.column_stack([root, root @ model[2][0]])
    return sums


def from_sums(sums: Floats) -> Model:
    factor = np.linalg.inv(np.linalg.cholesky(sums[:, :-1]).T)
    scale = np.diagonal(factor)
    return (factor / scale)[None], scale[None] ** 2, (factor @ (factor.T @ sums[:, -1]))[None]


def lent_sums(arms: Model, traits: Floats, l2: float) -> Floats:
    """What these arms of a hybrid model have added to W's [A | b]."""
    u, d, theta = arms
    size = traits.shape[1] * d.shape[1]
    known = l2 * (np.eye(d.shape[1]) - l2 * (u * d[:, None]) @ u.mT)
    matrix = np.einsum("ap,aq,aij->piqj", traits, traits, known, optimize=True)
    return np.column_stack([matrix.reshape(size, size), l2 * (traits.T @ theta).reshape(size)])


def _root(u: Floats, d: Floats) -> Floats:
    return np.linalg.inv(u) / np.sqrt(d)[..., None]  # type: ignore[no-any-return]
