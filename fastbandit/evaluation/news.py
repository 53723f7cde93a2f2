"""A simulated day of uniformly logged news traffic.

It is shaped after published statistics of Yahoo's R6A log and holds none of that log's data:
five clusters of readers, 19 to 25 articles that fade as they age, and about 43 changes a day.
"""

import numpy as np
from numpy.typing import NDArray

from fastbandit.columns import Coded
from fastbandit.logs.log import Log
from fastbandit.settings import whole_number

DEFAULT_EVENTS = 1_000_000
FULL_DAY_EVENTS = 4_680_000  # as in the log
MAX_EVENTS = 50_000_000
STEPS = 288  # of five minutes
MIDNIGHT = 1_700_006_400
FIRST_ID = 200_000
CLUSTER_SHARE = np.array([0.15, 0.09, 0.11, 0.13, 0.52])
CLUSTER_CTR = np.array([0.043, 0.051, 0.043, 0.059, 0.011]) * 1.15 * np.exp(0.25)
CLUSTER_LOYALTY = np.array([2, 2, 2.5, 2.5, 20])


def news_day(events: int = DEFAULT_EVENTS, seed: int = 0) -> Log:
    events = whole_number("events", events, 1, MAX_EVENTS)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    pools, born = _pools(rng)
    count = len(born)
    topic = rng.dirichlet(np.full(5, 1.5), count)
    taste = 0.7 * (topic - 0.2) + rng.normal(0, 0.16, (count, 5))
    niche = rng.normal(0, 0.12, (count, 5))  # what a linear model of memberships cannot see
    now = np.arange(STEPS)[:, None]
    appeal = (
        rng.normal(0, 0.16, count)
        - rng.exponential(0.3 / STEPS, count) * (now - born)
        + rng.normal(0, 0.009, (STEPS, count)).cumsum(0)
        + 0.15 * np.sin(2 * np.pi * (now / STEPS - 0.3))
    )

    step = (np.arange(events) * STEPS // events).astype(np.int32)
    readers, shown, clicks = np.empty((events, 5)), np.empty(events, np.int32), np.empty(events)
    edges = np.searchsorted(step, np.arange(STEPS + 1))
    for at, pool in enumerate(pools):
        rows, size = slice(edges[at], edges[at + 1]), edges[at + 1] - edges[at]
        cluster = rng.choice(5, size, p=CLUSTER_SHARE)
        reader = rng.gamma(0.25 + np.diag(CLUSTER_LOYALTY)[cluster])
        readers[rows] = reader = (reader / reader.sum(1, keepdims=True)).round(6)
        shown[rows] = article = rng.choice(pool, size)
        lift = appeal[at, article] + niche[article, reader.argmax(1)]
        lift += (taste[article] * reader).sum(1)
        clicks[rows] = rng.random(size) < reader @ CLUSTER_CTR * np.exp(lift)

    ids = list(range(FIRST_ID, FIRST_ID + count))
    return Log(
        Coded(ids, shown),
        clicks,
        readers,
        candidates=Coded([[ids[article] for article in pool] for pool in pools], step),
        propensities="uniform",
        timestamps=MIDNIGHT + 300 * step,
        arm_features=dict(zip(ids, topic.round(6), strict=True)),
    )


def _pools(rng: np.random.Generator) -> tuple[list[list[int]], NDArray[np.float64]]:
    """The articles on offer at each step, and the step at which each was published."""
    pool, born, pools = list(range(20)), list(rng.uniform(-150, 0, 20)), []
    for step in range(STEPS):
        if rng.random() < 43 / STEPS:
            if len(pool) <= 19 or (len(pool) < 25 and rng.random() < 0.55):
                pool.append(len(born))
                born.append(np.float64(step))
            else:
                pool.pop(int(len(pool) * rng.random() ** 2))  # mostly one of the oldest
        pools.append(list(pool))
    return pools, np.array(born)
