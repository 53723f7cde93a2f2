import gc
import heapq
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from line_up import (
    ARMS,
    AUTO,
    DEFERRED,
    FADING,
    ONLINE,
    POLICIES,
    REFITTED,
    X,
    all_but,
    only,
    scores,
    trained,
)

import fastbandit as fb


def show(joiner, candidates=ARMS, now=0, k=1, x=X):
    decision = joiner.policy.decide(x, candidates, k=k, now=now)
    joiner.shown(decision)
    return decision


@all_but(DEFERRED | AUTO)  # Auto revises its settings meanwhile
@pytest.mark.parametrize("default", [0, 0.25])
def test_an_impression_counts_at_once_and_a_reward_corrects_it(make, default):
    joiner = fb.Joiner(trained(make), 10, default_reward=default)
    decision = show(joiner, k=2)
    for rewards in [default, default], [default, 1]:
        direct = trained(make)
        direct.learn(decision, rewards)
        np.testing.assert_allclose(scores(joiner.policy), scores(direct), rtol=1e-12)
        joiner.reward(decision.id, decision.arms[1], now=5)
    assert joiner.flush(10).rewards.tolist() == [default, 1]


@only(DEFERRED)
@pytest.mark.parametrize("default", [0, 0.25])
def test_a_policy_that_cannot_be_corrected_learns_when_the_window_closes(make, default):
    joiner, direct = fb.Joiner(trained(make), 10, default_reward=default), trained(make)
    decision = show(joiner, k=2)
    joiner.reward(decision.id, decision.arms[1], now=5)
    joiner = pickle.loads(pickle.dumps(joiner))
    direct.learn(decision, [default, 1])
    assert joiner.flush(10).rewards.tolist() == [default, 1]
    np.testing.assert_allclose(scores(joiner.policy), scores(direct), rtol=1e-6)


@pytest.mark.parametrize(
    "kind",
    [
        fb.Auto,
        fb.LinUCB,
        fb.LogisticUCB,
        fb.MLPBandit,
        fb.NeuralLinear,
        fb.WideDeepBandit,
        partial(fb.TwoTowerBandit, arm_features=1),
    ],
)
def test_a_new_arm_that_earns_nothing_does_not_take_a_whole_window(kind):
    joiner, rng = fb.Joiner(kind(3, seed=0), 1e6), np.random.default_rng(0)
    joiner.policy.update_batch(["old"] * 2000, rng.random(2000) < 0.1, [X] * 2000)
    chosen = []
    for _ in range(2000):
        decision = show(joiner, ["old", "new"])
        chosen.append(decision.arm)
        if decision.arm == "old" and rng.random() < 0.1:
            joiner.reward(decision.id, "old", now=1)
    assert chosen.count("new") < 400


@given(name=st.sampled_from(sorted(POLICIES.keys() - FADING - REFITTED - AUTO)), data=st.data())
def test_any_order_of_repeated_events_counts_each_once(name, data):
    direct, joiner = trained(POLICIES[name]), fb.Joiner(trained(POLICIES[name]), 100)
    decisions = [direct.decide([now, 1, -1], ARMS, k=2, now=now) for now in range(4)]
    clicks = [(d, d.arms[slot]) for d, slot in zip(decisions, [0, 1, 1], strict=False)]
    for event in data.draw(st.permutations(2 * [*decisions, *clicks, "restart"])):
        if event == "restart":
            joiner = pickle.loads(pickle.dumps(joiner))
        elif isinstance(event, fb.Decision):
            joiner.shown(event)
        else:
            joiner.reward(event[0].id, event[1], now=50)
    rewards = [[1, 0], [0, 1], [0, 1], [0, 0]]
    list(map(direct.learn, decisions, rewards))
    assert joiner.flush(200).rewards.tolist() == np.ravel(rewards).tolist()
    tolerance = 1e-5 if name in ONLINE else 1e-9
    np.testing.assert_allclose(scores(joiner.policy), scores(direct), rtol=tolerance)


def test_every_outcome(make):
    joiner = fb.Joiner(make(), 10)
    first, second, third = show(joiner, ["a"]), show(joiner, ["a"]), show(joiner, ["gone"])
    overtaken = joiner.policy.decide(X, ["b"], now=1)
    joiner.policy.remove_arms(["gone"])
    assert [
        joiner.reward(first.id, "a", now=10),
        joiner.reward(first.id, "a", 0.5, now=10),
        joiner.reward(second.id, "a", now=10.1),
        joiner.reward(third.id, "gone", now=1),
        joiner.reward(overtaken.id, "b", now=2),
        joiner.reward(overtaken.id, "b", now=2),
    ] == ["applied", "duplicate", "late", "removed", "pending", "duplicate"]
    joiner.shown(overtaken)
    assert joiner.policy.arms == ["a", "b"]
    assert len(joiner.flush(9.9)) == 0
    assert joiner.flush(11).rewards.tolist() == [1, 0, 1, 1]
    before = joiner.policy.scores(X)
    joiner.shown(first)
    assert joiner.reward(second.id, "a", now=3) == "late"
    assert (joiner.policy.scores(X), len(joiner.flush(99))) == (before, 0)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("restart", [False, True])
def test_a_reward_never_reaches_an_arm_added_again(make, closed, restart):
    joiner = fb.Joiner(make(arms=["a"] if closed else None), 10)
    old, unshown = show(joiner, ["a"]), joiner.policy.decide(X, ["a"], now=0)
    joiner.policy.remove_arms(["a"])
    joiner.shown(unshown)
    assert joiner.policy.arms == []
    joiner.policy.add_arms(["a"])
    show(joiner, ["a"])
    joiner = pickle.loads(pickle.dumps(joiner)) if restart else joiner
    before = joiner.policy.scores(X)
    assert [joiner.reward(d.id, "a", now=1) for d in (old, unshown)] == ["removed"] * 2
    assert joiner.policy.scores(X) == before


def test_bad_rewards_are_refused_and_change_nothing():
    joiner = fb.Joiner(fb.Thompson(), 10)
    decision = show(joiner, ["a"])
    for key, arm, value in (decision.id, "b", 1), (decision.id, "a", 2), ("nonsense", "a", 1):
        with pytest.raises(ValueError, match="got"):
            joiner.reward(key, arm, value, now=1)
    assert joiner.reward(decision.id, "a", now=1) == "applied"
    with pytest.raises(ValueError, match="from 0 to 1"):
        fb.Joiner(fb.Thompson(), 10, default_reward=-1)


def test_the_log_has_a_row_a_slot_with_what_it_chose_among(make, tmp_path):
    joiner = fb.Joiner(trained(make, epsilon=0.5), 10)
    later, first = show(joiner, now=2, x=[3, 2, 1]), show(joiner, now=1, k=2)
    joiner.flush(12).write(tmp_path / "log.parquet")
    log = fb.read_log(tmp_path / "log.parquet")
    assert log.decision_ids == [first.id, first.id, later.id]
    assert log.arms.tolist() == [*first.arms, later.arm]
    assert log.candidates == [ARMS, [arm for arm in ARMS if arm != first.arm], ARMS]
    assert log.propensities.tolist() == [*first.probabilities, later.probability]
    assert (log.positions.tolist(), log.timestamps.tolist()) == ([1, 2, 1], [1, 1, 2])
    assert (log.contexts.tolist(), log.propensity_kind) == ([X, X, [3, 2, 1]], "conditional")


def test_the_log_keeps_named_features_where_it_can():
    schema = {"age": float, "os": ["ios", "web"]}
    users = [{"age": 1, "os": "web"}, {"age": 2, "os": "tv"}]

    def logged(policy, contexts):
        joiner = fb.Joiner(policy, 1)
        for x in contexts:
            show(joiner, x=x)
        return joiner.flush(1)

    assert logged(fb.LinUCB(schema), users).features == {"age": float, "os": ["ios", "tv", "web"]}
    assert logged(fb.Random(), users).features == {"age": float, "os": ["tv", "web"]}
    mixed = [users[0], [5, 1, 0]]
    assert logged(fb.LinUCB(schema), mixed).features == schema
    assert logged(fb.LinUCB(schema), [users[0], [5, 1, 1]]).contexts.tolist() == [
        [1, 0, 1],
        [5, 1, 1],
    ]
    assert "left out" in logged(fb.Random(), mixed).notes[0]


def test_a_services_log_judges_another_policy():
    joiner, rng = fb.Joiner(fb.EpsilonGreedy(0.5, seed=0), 1), np.random.default_rng(0)
    rates = 0.1, 0.2, 0.3, 0.8
    for now in range(8000):
        decision = show(joiner, range(4), now, k=2)
        for arm in decision.arms:
            joiner.reward(decision.id, arm, rng.random() < rates[arm], now=now)
    log = joiner.flush(1e6)
    low, high = fb.replay(fb.Random(), log[log.positions == 1]).interval
    assert low < np.mean(rates) < high
    assert fb.replay(fb.Random(), log).verdict == "worse"


def test_idle_arms_are_dropped_but_offered_ones_stay(make):
    joiner = fb.Joiner(make(), 1, idle=100)
    show(joiner, ["a", "b", "c"], k=3)
    joiner.policy.add_arms(["waiting"])
    show(joiner, ["a", "b"], now=50)
    joiner.flush(100)
    assert len(joiner.policy.arms) == 4
    joiner = pickle.loads(pickle.dumps(joiner))
    joiner.flush(101)
    assert set(joiner.policy.arms) == {"a", "b", "waiting"}
    joiner.flush(201)
    assert joiner.policy.arms == []


def test_memory_is_bounded_by_the_window_as_arms_come_and_go():
    joiner = fb.Joiner(fb.LinUCB(3), 200, idle=200)

    def memory_after(times):
        for now in times:
            show(joiner, range(now // 10, now // 10 + 5), now)
            joiner.reward(fb.Random().decide(None, [0], now=now).id, 0, now=now)  # never shown
            if now % 100 == 0:
                joiner.flush(now)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert memory_after(range(2000)) * 1.2 > memory_after(range(2000, 10_000))
    finally:
        tracemalloc.stop()


def test_threads_share_a_joiner():
    joiner = fb.Joiner(fb.Thompson(), 1e9)

    def serve(_):
        for _ in range(500):
            joiner.reward(show(joiner, ["a"]).id, "a", now=1)
        return pickle.loads(pickle.dumps(joiner))

    with ThreadPoolExecutor(8) as threads:
        for each in [*threads.map(serve, range(8)), joiner]:
            log = each.flush(2e9)
            mean = (1 + log.rewards.sum()) / (2 + len(log))
            assert each.policy.scores()["a"].mean == pytest.approx(mean, rel=1e-12)
    assert log.rewards.sum() == 4000


@pytest.mark.usefixtures("every_build")
@pytest.mark.parametrize("features", [5, 20])
def test_corrections_stay_within_1e9_of_exact_on_ill_scaled_features(features):
    rng, joiner = np.random.default_rng(0), fb.Joiner(fb.LinUCB(features, alpha=0.2), 10)
    column = 1e5 + 100 * rng.normal(size=500)
    rows = np.c_[rng.random((500, features - 3)), column, column, 1.7e9 + 100 * np.arange(500)]
    decisions, rewards = [show(joiner, ["a"], x=x) for x in rows], rng.integers(2, size=500)
    for decision, reward in zip(decisions, rewards, strict=True):
        joiner.reward(decision.id, "a", reward, now=1)
    full = np.c_[np.ones(500), rows]
    exact = naive.exact_scores(full, rewards.astype(float), full[::50])
    assert np.abs([joiner.policy.scores(x)["a"] for x in rows[::50]] - exact).max() < 1e-9


def click_rate(seed, longest_wait, requests=100_000):
    """A new item every 5,000 requests, ten on offer, and a window of 5,000."""
    rng, joiner = np.random.default_rng(seed), fb.Joiner(fb.LinUCB(3, seed=seed), 5000)
    taste = rng.beta(2, 30, (requests // 5000 + 10, 3))
    users, luck = rng.dirichlet(np.full(3, 0.3), requests), rng.random(requests).tolist()
    chances, waits = users @ taste.T, (longest_wait * rng.random(requests)).tolist()
    on_the_way, earned = [], 0
    for now, user in enumerate(users):
        if now % 5000 == 0:
            offered = list(range(now // 5000, now // 5000 + 10))
            joiner.flush(now)
        while on_the_way and on_the_way[0][0] <= now:
            assert joiner.reward(*heapq.heappop(on_the_way)[1:], now=now) == "applied"
        decision = show(joiner, offered, now, x=user)
        earned += chances[now, decision.arm]
        if luck[now] < chances[now, decision.arm]:
            heapq.heappush(on_the_way, (now + waits[now], decision.id, decision.arm))
    return earned / requests


def test_late_clicks_cost_under_five_per_cent():
    instant, late = ([click_rate(seed, wait) for seed in range(3)] for wait in (0, 1000))
    assert np.mean(late) > 0.95 * np.mean(instant)
