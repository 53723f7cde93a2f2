"""The deep recommenders: retrieval from a large catalogue, and their other calls."""

from functools import cache

import deep_quality
import numpy as np
import pytest

import fastbandit as fb
from fastbandit_kernels.towers import embed

K = 50


@cache
def trained(items):
    features, users, clicked = deep_quality.catalogue(0, items, 100_000)
    policy = fb.TwoTowerBandit(8, 8, seed=0)
    policy.add_arms(dict(enumerate(features)))
    policy.update_batch(clicked, np.ones(len(users)), users)
    return policy, users


@pytest.mark.parametrize("library", ["fastbandit", "NumPy"])
@pytest.mark.parametrize("rows", [1, 1000])
@pytest.mark.parametrize("items", [1000, 100_000])
def test_retrieval(measure, items, rows, library):
    """NumPy is handed both towers' vectors, in 32 bits, and its top k stay unsorted."""
    policy, users = trained(items)
    vectors, index, _ = embed(policy, users[:rows])
    jobs = {
        "fastbandit": lambda: policy.retrieve_batch(users[:rows], K),
        "NumPy": lambda: np.argpartition(vectors @ index.T, -K)[:, -K:],
    }
    assert np.mean(np.sort(jobs["fastbandit"]()) == np.sort(jobs["NumPy"]())) > 0.99
    measure("Top 50, a user", f"{items:,} items, {rows:,} at once", library, jobs[library], rows)


@pytest.mark.parametrize("call", ["select", "update", "update_batch"])
@pytest.mark.parametrize("name", ["WideDeepBandit", "TwoTowerBandit"])
def test_calls(measure, name, call):
    rows = 2000 if call == "update" else 50_000
    log = fb.Log(np.arange(rows) % 20, np.arange(rows) % 7 == 0, deep_quality.shop(0, rows)[0])
    policy = fb.fit(getattr(fb, name)(log.features, *[1] * (name == "TwoTowerBandit")), log)
    events = list(zip(log.arms.tolist(), log.rewards.tolist(), log.contexts, strict=True))
    job = {
        "select": lambda: [policy.select(x) for _, _, x in events],
        "update": lambda: [policy.update(*event) for event in events],
        "update_batch": lambda: policy.update_batch(log.arms, log.rewards, log.contexts),
    }[call]
    measure("Deep recommenders", f"{name}, {call}", "fastbandit", job, rows, rounds=3)
