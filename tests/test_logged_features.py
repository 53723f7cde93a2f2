"""A Joiner's logs carry the arms' features, so a refit gives the live model."""

import pickle
import time
from functools import partial

import numpy as np
import pytest

import fastbandit as fb

SCHEMA = {"price": float, "brand": ["acme", "other"]}
USERS = [[0.3, -1], [1, 0.5]]


def item(rng, named):
    price, brand = rng.normal(), str(rng.choice(["acme", "other", "unlisted"]))
    return {"price": price, "brand": brand} if named else [price, brand == "acme", 1]


def serve(policy, folder, named, restarts):
    """Items come, are described again, and go while decisions that offer them are open."""
    rng, joiner = np.random.default_rng(0), fb.Joiner(policy, 25)
    policy.add_arms({arm: item(rng, named) for arm in [*range(5), "never offered"]})
    for now in range(200):
        first = now // 20
        if now and now % 20 == 0:
            joiner.policy.remove_arms([first - 1])
            joiner.policy.add_arms({first + 4: item(rng, named)})
        if now % 13 == 0:
            joiner.policy.add_arms({first + 1: item(rng, named), "never offered": item(rng, named)})
        offered = [*range(first, first + 5), "undescribed"]
        joiner.shown(decision := joiner.policy.decide(rng.normal(size=2), offered, k=2, now=now))
        if rng.random() < 0.4:
            joiner.reward(decision.id, decision.arm, now=now)
        if now % 15 == 0 and (log := joiner.flush(now)):
            log.write(folder / f"{now:03}.parquet")
        if restarts and now % 42 == 0:
            joiner = pickle.loads(pickle.dumps(joiner))
    joiner.flush(1000).write(folder / "999.parquet")
    return joiner.policy, sorted(folder.iterdir())


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_refit_gives_the_live_hybrid(tmp_path, named, restarts, intercept):
    make = partial(fb.HybridLinUCB, 2, SCHEMA if named else 3, epsilon=0.3, intercept=intercept)
    live, paths = serve(make(seed=0), tmp_path, named, restarts)
    for source in paths, paths[::-1], fb.read_log(paths):
        refit = fb.fit(make(), source)
        for x in USERS:
            found, wanted = (list(each.scores(x, live.arms).values()) for each in (refit, live))
            np.testing.assert_allclose(found, wanted, atol=1e-8)
    for log in map(fb.read_log, paths):
        assert set(log.arm_ids) - log.arm_features.keys() == {"undescribed"}


@pytest.mark.parametrize(
    "make",
    [
        partial(fb.TwoTowerBandit, 2, SCHEMA, hidden=4),
        partial(fb.Hierarchical, fb.Thompson(), [fb.LinUCB(2), fb.HybridLinUCB(2, SCHEMA)]),
    ],
)
def test_other_policies_log_their_features_too(make):
    joiner = fb.Joiner(make(), 1)
    joiner.policy.add_arms({"a": {"price": 2, "brand": "other"}, "b": [3, 1, 0]})
    joiner.shown(joiner.policy.decide([1, 1], now=0))
    joiner.policy.remove_arms(["b"])
    features = {arm: row.tolist() for arm, row in joiner.flush(1).arm_features.items()}
    assert features == {"a": [2, 0, 1], "b": [3, 1, 0]}


def test_a_log_holds_only_what_it_needs_and_removed_arms_are_forgotten():
    joiner, logs = fb.Joiner(fb.HybridLinUCB(1, 1), 1), []
    joiner.policy.add_arms({arm: [arm] for arm in range(100)})
    joiner.policy.remove_arms([99])
    for now in range(0, 20, 5):
        joiner.shown(joiner.policy.decide([1], [0, 1], now=now))
        logs.append(joiner.flush(now + 1))
    assert [len(log.arm_features) for log in logs] == [100, 2, 2, 2]
    assert joiner._features.removed() == {}


def test_a_local_logs_them(tmp_path):
    with fb.serving.Local(tmp_path, fb.HybridLinUCB(1, 1), window=0.001) as bandit:
        bandit.add_arms({"a": [0.5]})
        bandit.decide([1])
        bandit.remove_arms(["a"])
        time.sleep(0.01)
    assert fb.read_log(list(tmp_path.glob("log/*"))).arm_features == {"a": [0.5]}
