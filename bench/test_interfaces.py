"""Every policy through every interface, small and large.

Most have no rival, so the baseline is hand-tuned NumPy on the same input: LinUCB for a contextual
policy, and Thompson sampling for a context-free one.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from rivals import TunedNumpy, traffic

import fastbandit as fb
from fastbandit.environments import Labelled

SIZES = {"6 x 20": (6, 20, 2000), "32 x 100": (32, 100, 400)}  # features, arms and timed rows
CONTEXT_FREE = "Random", "EpsilonGreedy", "UCB1", "Softmax", "Thompson", "GaussianThompson"
CONTEXTUAL = {
    **{name: getattr(fb, name) for name in ("LinUCB", "LinTS", "LinGreedy", "LogisticUCB", "Auto")},
    "HybridLinUCB": partial(fb.HybridLinUCB, arm_features=3),
    "Hierarchical": lambda f, **options: fb.Hierarchical(
        fb.LinUCB(f), [fb.LinUCB(f)] * 2, **options
    ),
    **{name: getattr(fb, name) for name in ("MLPBandit", "NeuralLinear", "WideDeepBandit")},
    "TwoTowerBandit": partial(fb.TwoTowerBandit, arm_features=3),
}
INTERFACES = (
    "select",
    "dict",
    "select_batch",
    "frame",
    "update",
    "update_batch",
    "replay",
    "simulate",
)


class NumpyThompson:
    def __init__(self, features, arms):
        self.shapes, self.rng = np.ones((2, arms)), np.random.default_rng(0)

    def select(self, x):
        return self.rng.beta(*self.shapes).argmax()

    def update(self, arm, reward, x):
        self.shapes[int(not reward), arm] += 1

    def select_batch(self, contexts):
        return self.rng.beta(*self.shapes, (len(contexts), self.shapes.shape[1])).argmax(1)

    def update_batch(self, arms, rewards, contexts):
        for shapes, counts in zip(self.shapes, (rewards, 1 - rewards), strict=True):
            shapes += np.bincount(arms, counts, len(shapes))


@cache
def inputs(size):
    features, arms, _ = SIZES[size]
    events = traffic(features, arms, 20_000, seed=0)
    frame = pd.DataFrame(events[2]).add_prefix("f")
    return events, frame, frame[:2000].to_dict("records")


def shared_jobs(model, size):
    """Each job, with its number of rows."""
    ((arms, rewards, contexts), _, _), rows = inputs(size), SIZES[size][2]
    xs, block = list(contexts[:rows]), contexts[: 10 * rows]
    events = arms[:rows].tolist(), rewards[:rows].tolist(), xs
    return {
        "select": (lambda: list(map(model.select, xs)), rows),
        "select_batch": (lambda: model.select_batch(block), len(block)),
        "update": (lambda: list(map(model.update, *events)), rows),
        "update_batch": (lambda: model.update_batch(arms, rewards, contexts), len(arms)),
    }


def our_jobs(name, size):
    (events, frame, dicts), (_, arms, rows) = inputs(size), SIZES[size]
    schema, options = dict.fromkeys(frame, float), {"arms": range(arms), "seed": 0}
    policy = (
        CONTEXTUAL[name](schema, **options) if name in CONTEXTUAL else getattr(fb, name)(**options)
    )
    policy.update_batch(*events)
    later = traffic(events[2].shape[1], arms, len(frame), seed=1)  # which it has not learnt
    log, part = fb.Log(*later, propensities="uniform"), frame[: 10 * rows]
    world = Labelled(events[2], np.random.default_rng(0).random((len(frame), arms)) < 0.05)
    return shared_jobs(policy, size) | {
        "dict": (lambda: list(map(policy.select, dicts[:rows])), rows),
        "frame": (lambda: policy.select_batch(part), len(part)),
        "replay": (lambda: fb.replay(policy, log, runs=1), len(log)),
        "simulate": (lambda: fb.simulate(policy, world, len(frame), runs=1), len(frame)),
    }


def numpy_jobs(is_contextual, size):
    (events, frame, dicts), (features, arms, rows) = inputs(size), SIZES[size]
    model = (TunedNumpy if is_contextual else NumpyThompson)(features, arms)
    model.update_batch(*events)
    logged = list(zip(*(column[:rows] for column in events), strict=True))
    names, part = list(frame), frame[: 10 * rows]

    def replay():
        for arm, reward, x in logged:
            if model.select(x) == arm:
                model.update(arm, reward, x)

    def encode(user):
        return np.array([user[name] for name in names]) if is_contextual else None

    return shared_jobs(model, size) | {
        "dict": (lambda: [model.select(encode(user)) for user in dicts[:rows]], rows),
        "frame": (lambda: model.select_batch(part[names].to_numpy()), len(part)),
        "replay": (replay, rows),
        "simulate": (lambda: [model.update(model.select(x), r, x) for _, r, x in logged], rows),
    }


@pytest.mark.parametrize("name", [*CONTEXT_FREE, *CONTEXTUAL])
@pytest.mark.parametrize("size", SIZES)
def test_every_interface(measure_all, name, size):
    jobs = {"fastbandit": our_jobs(name, size), "NumPy": numpy_jobs(name in CONTEXTUAL, size)}
    for interface in INTERFACES:
        rivals = {library: own[interface] for library, own in jobs.items()}
        measure_all(f"Interfaces, {size}", (name, interface), rivals)
