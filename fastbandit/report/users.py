"""Lays a sample of users out on a plane, and sorts them into clusters."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.preprocessing import minmax_scale
from threadpoolctl import threadpool_limits  # type: ignore[import, unused-ignore]

from fastbandit.aliases import Codes, Floats

CLUSTERS = 5  # as among R6A's readers


@dataclass(frozen=True)
class UserMap:
    points: Floats  # (users, 2)
    clusters: Codes

    @classmethod
    def of(cls, contexts: Floats) -> "UserMap":
        # By range: dividing by the deviation would let a rare category outweigh all else.
        scaled = minmax_scale(contexts).round(6)
        clusters = min(CLUSTERS, len(np.unique(scaled, axis=0)))
        # Noise spreads equal users into a patch of their number, and makes a plane of one feature.
        spread = np.pad(scaled, ((0, 0), (0, 1)))
        spread += np.random.default_rng(0).normal(0, 1e-3, spread.shape)
        tsne = TSNE(perplexity=min(30, len(scaled) / 3), max_iter=500, angle=0.7, random_state=0)
        with threadpool_limits(1):  # so that the picture is the same on any number of cores
            labels = KMeans(clusters, n_init=3, random_state=0).fit_predict(scaled)
            return cls(tsne.fit_transform(spread), labels)
