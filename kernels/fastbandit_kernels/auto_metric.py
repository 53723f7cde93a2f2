"""What Auto counts as near."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

DIMENSIONS = 64
SAMPLE = 4096
RIDGE = 0.1  # of the mean variance within groups, added in every direction
KEPT = 0.15  # the weight of a direction that tells no groups apart


def measure(
    arms: NDArray[np.intp], rewards: Floats, _: Floats, contexts: Floats, level: float
) -> Floats | None:
    """A metric, laid out as Neighbours reads it. It is Fisher's, for groups of the contexts where
    each arm earned above the level. None if the contexts are all alike."""
    step = -(-len(arms) // SAMPLE)
    arms, rewards, contexts = arms[::step], rewards[::step], contexts[::step]
    centre, width = np.median(contexts, 0), contexts.shape[1]
    least, most = contexts.min(0), contexts.max(0)
    has_two = ((contexts == least) | (contexts == most)).all(0)
    scale = np.where(has_two, (most - least) / 2, np.abs(contexts - centre).mean(0))
    inverse = np.divide(1, scale, np.zeros(width), where=scale > 1e-100)
    points = np.arcsinh((contexts - centre) * inverse)
    if not (spread := points.var(0).sum()) > 1e-100:
        return None
    good = rewards > level
    groups, sizes = np.unique(arms[good], return_inverse=True, return_counts=True)[1:]
    means = np.zeros((len(sizes), width))
    np.add.at(means, groups, points[good] / sizes[groups, None])
    within, between = points[good] - means[groups], means - sizes @ means / max(len(groups), 1)
    scatter = (within.T @ within + 0.5 * spread * np.eye(width)) / (len(groups) + width)
    scatter += RIDGE * np.trace(scatter) / width * np.eye(width)
    white = np.linalg.inv(np.linalg.cholesky(scatter)).T
    between = between @ white
    ratios, axes = np.linalg.eigh(between.T * sizes @ between / max(len(groups), 1))
    ratios = np.maximum(ratios, 0)
    layer = white @ axes * np.sqrt(np.sqrt(ratios / (1 + ratios)) + KEPT)
    if width > DIMENSIONS:
        layer = layer @ np.linalg.eigh(np.cov(points @ layer, rowvar=False))[1][:, -DIMENSIONS:]
    layer /= np.sqrt((points @ layer).var(0).sum())
    return np.concatenate([centre, inverse, -points.mean(0) @ layer, layer.ravel()])
