"""A service's calls beside gittins', and snapshots beside plain bytes."""

import os
from concurrent.futures import ThreadPoolExecutor

import gittins
import numpy as np
import pytest
from rivals import traffic

import fastbandit as fb

CALLS = 5000
ARMS = [f"item-{number}" for number in range(20)]


def trained(features, arms):
    shown, rewards, contexts = traffic(features, len(arms), max(20_000, features * len(arms)), 0)
    policy = fb.LinUCB(features, intercept=False, epsilon=0.05)
    policy.update_batch([arms[arm] for arm in shown], rewards, contexts)
    return policy


def ours(job, rewards, contexts):
    policy = trained(6, ARMS)

    def decide_and_learn():
        for reward, x in zip(rewards, contexts, strict=True):
            policy.learn(policy.decide(x, ARMS), reward)

    def join():
        joiner = fb.Joiner(policy, 600)
        for x in contexts:
            decision = policy.decide(x, ARMS, k=3)
            joiner.shown(decision)
            joiner.reward(decision.id, decision.arm)

    return decide_and_learn if job == "decide, learn" else join


def theirs(rewards, contexts):
    """gittins has no slates, so both rows time its one decision."""
    state, candidates = gittins.create(bits=8, horizon=600.0), [(arm, {}) for arm in ARMS]
    users = [{f"f{i}": value for i, value in enumerate(x.tolist())} for x in contexts]

    def decide_and_learn():
        for reward, user in zip(rewards, users, strict=True):
            record = gittins.decide(state, user, candidates, 1.0, "bench")
            gittins.learn(state, record.decision_id, reward, 1.0)

    return decide_and_learn


@pytest.mark.parametrize("library", ["fastbandit", "gittins"])
@pytest.mark.parametrize("job", ["decide, learn", "top-3 decide, shown, reward"])
def test_request(measure, job, library):
    _, rewards, contexts = traffic(6, 20, CALLS, seed=1)
    events = rewards.tolist(), list(contexts)
    run = ours(job, *events) if library == "fastbandit" else theirs(*events)
    measure("A request, 6 x 20", job, library, run, CALLS)


@pytest.fixture(scope="module")
def large():
    return trained(128, range(1000))


@pytest.mark.parametrize("library", ["fastbandit", "plain bytes"])
@pytest.mark.parametrize("job", ["save", "load"])
def test_snapshot(measure, large, tmp_path, job, library):
    path = tmp_path / "model.fb"
    large.save(path)
    data = path.read_bytes()

    def write_and_sync():
        with path.open("wb") as file:
            file.write(data)
            os.fsync(file.fileno())

    jobs = {
        ("save", "fastbandit"): lambda: large.save(path),
        ("save", "plain bytes"): write_and_sync,
        ("load", "fastbandit"): lambda: fb.load(path),
        ("load", "plain bytes"): lambda: np.fromfile(path, np.uint8),  # faster than read_bytes
    }
    measure("A 128 x 1,000 model", job, library, jobs[job, library], 1)


@pytest.mark.parametrize("threads", [2, 1])
def test_threads(measure, large, threads):
    contexts = traffic(128, 1000, 4000, seed=1)[2]

    def select_all(part):
        return list(map(large.select, part))

    with ThreadPoolExecutor(threads) as pool:
        parts = [list(part) for part in np.split(contexts, threads)]
        library = "fastbandit" if threads == 2 else "one thread"
        job = "select on two threads"
        measure(
            "A 128 x 1,000 model", job, library, lambda: list(pool.map(select_all, parts)), 4000
        )
