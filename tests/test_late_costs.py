"""An open impression makes no arm look better, whatever the rewards' sign."""

import pickle
from collections import deque
from copy import copy
from functools import partial

import numpy as np
import pytest
from line_up import ARMS, AUTO, FADING, ONLINE, POLICIES, X, all_but, only, scores, traffic

import fastbandit as fb

BOUNDED = {"Thompson", "FadingThompson", "LogisticUCB", "MixedHierarchical"}


def costly(name, rows=60):
    """A policy, a default above all that it has learnt, and a reward like those."""
    arms, rewards, contexts = traffic(rows)
    policy, is_bounded = POLICIES[name](seed=1), name in BOUNDED
    policy.update_batch(arms, 0.2 * rewards if is_bounded else 50 * rewards - 200, contexts)
    return policy, *((1, 0.1) if is_bounded else (0, -170))


def test_open_impressions_raise_no_estimate(name):
    policy, default, _ = costly(name, 300)
    joiner, before = fb.Joiner(policy, 10, default_reward=default), scores(policy)[:, 0]
    for _ in range(5):
        joiner.shown(policy.decide(X, ARMS, k=4, now=0))
    slack = 0.01 * (default - before)  # for models whose estimates move with more than the mean
    assert (scores(policy)[:, 0] <= before + slack).all()


@all_but(AUTO)  # which revises its settings meanwhile
@pytest.mark.parametrize("restarts", [False, True])
def test_the_end_is_one_update_with_the_final_reward(name, restarts):
    policy, default, reward = costly(name)
    joiner, direct = fb.Joiner(policy, 10, default_reward=default), copy(policy)
    joiner.shown(decision := policy.decide(X, ARMS, k=2, now=0))
    joiner = pickle.loads(pickle.dumps(joiner)) if restarts else joiner
    joiner.reward(decision.id, decision.arms[1], reward, now=1)
    joiner = pickle.loads(pickle.dumps(joiner)) if restarts else joiner
    assert joiner.flush(10).rewards.tolist() == [default, reward]
    direct.learn(decision, [default, reward])
    tolerance = 1e-5 if name in ONLINE | FADING else 1e-9
    np.testing.assert_allclose(scores(joiner.policy), scores(direct), rtol=tolerance)


@only(AUTO)
@pytest.mark.parametrize("reward", [None, -170])
def test_auto_learns_its_first_impression_once_that_is_final(make, reward):
    joiner, direct = fb.Joiner(make(seed=0), 10), make(seed=0)
    joiner.shown(decision := joiner.policy.decide(X, ARMS, now=0))
    joiner = pickle.loads(pickle.dumps(joiner))
    if reward:
        joiner.reward(decision.id, decision.arm, reward, now=1)
    joiner.flush(10)
    direct.learn(decision, reward or 0)
    np.testing.assert_allclose(scores(joiner.policy), scores(direct), rtol=1e-9)


def test_auto_keeps_the_clicks_of_a_first_window_that_closes_all_at_once():
    rng, joiner = np.random.default_rng(0), fb.Joiner(fb.Auto(3, seed=0), 10)
    made = [joiner.policy.decide(x, [0, 1], now=0) for x in rng.random((3000, 3))]
    for decision in made:
        joiner.shown(decision)
    for decision in made:
        if rng.random() < (0.2, 0.4)[decision.arm]:
            joiner.reward(decision.id, decision.arm, now=1)
    joiner.flush(10)
    scores = joiner.policy.scores([0.5] * 3, [0, 1])
    assert [scores[0].mean, scores[1].mean] == pytest.approx([0.2, 0.4], abs=0.04)


def test_among_clicks_an_impression_counts_as_no_click():
    joiner, direct = fb.Joiner(fb.LinUCB(1, alpha=1), 10), fb.LinUCB(1, alpha=1)
    for x, reward in ([1], 1), ([0], 0), ([-9], 0):
        assert x != [-9] or direct.scores(x)["a"].mean < 0
        joiner.shown(decision := joiner.policy.decide(x, ["a"], now=0))
        if reward:
            joiner.reward(decision.id, "a", now=0)
        direct.update("a", reward, x)
    assert joiner.policy.scores([1])["a"] == pytest.approx(direct.scores([1])["a"], rel=1e-12)


def costs(steps):
    rng = np.random.default_rng(0)
    contexts = rng.random((steps, 3))
    odds = (contexts - 0.5) @ rng.normal(size=(3, 10)) * 0.7 + rng.normal(size=10) * 0.4 - 3
    return contexts, 500 / (1 + np.exp(-odds)) - 200, 30 * rng.normal(size=steps)


def play(policy, contexts, means, noise, delay, arms_at):
    joiner, made = fb.Joiner(policy, 1e9), []
    for now, x in enumerate(contexts):
        made.append(joiner.policy.decide(x, arms_at(now), now=now))
        joiner.shown(made[-1])
        if (then := now - delay) >= 0:
            old = made[then]
            joiner.reward(old.id, old.arm, means[then, old.arm] + noise[then], now=now)
        if now % 1000 == 10:
            joiner = pickle.loads(pickle.dumps(joiner))
    return np.array([decision.arm for decision in made])


@pytest.mark.parametrize("kind", [fb.Auto, fb.LinUCB, fb.LinTS])
def test_late_costs_are_learnt(kind):
    contexts, means, noise = costs(12_000)
    chosen = play(kind(3, epsilon=0.05, seed=0), contexts, means, noise, 2000, lambda _: range(10))
    late = means[6000:]
    earned = late[np.arange(6000), chosen[6000:]].mean()
    assert (earned - late.mean()) / (late.max(1).mean() - late.mean()) > 0.85


@pytest.mark.parametrize(
    "make", [partial(fb.Auto, 3), partial(fb.LinTS, 3), fb.EpsilonGreedy, fb.GaussianThompson]
)
def test_a_new_arm_that_costs_more_does_not_take_a_whole_window(make):
    contexts, means, noise = costs(4000)
    means[:, 9] = -260
    chosen = play(make(seed=0), contexts, means, noise, 1000, lambda now: range(9 + (now > 3000)))
    assert (chosen == 9).sum() < 100


@pytest.mark.parametrize("delay", [1, 300])
@pytest.mark.parametrize("make", [partial(fb.LinUCB, 3), fb.UCB1, partial(fb.Auto, 3)])
def test_replay_follows_the_same_rule(make, delay):
    (contexts, means, noise), rng = costs(6000), np.random.default_rng(1)
    pools = [list(range(3 + now // 1000)) for now in range(6000)]
    arms = [int(rng.choice(pool)) for pool in pools]
    rewards = (means[np.arange(6000), arms] + noise) * (rng.random(6000) < 0.9)
    joiner, on_the_way = fb.Joiner(make(ties="first"), 1e9), deque()
    for now, x in enumerate(contexts):
        while on_the_way and on_the_way[0][0] + delay < now:
            joiner.reward(*on_the_way.popleft()[1:], now=now)
        decision = joiner.policy.decide(x, pools[now], now=now)
        if decision.arm == arms[now]:
            joiner.shown(decision)
            on_the_way.append((now, decision.id, decision.arm, rewards[now]))
    for _, *reward in on_the_way:
        joiner.reward(*reward, now=now)
    log = fb.Log(arms, rewards, contexts, candidates=pools, propensities="uniform")
    [replayed] = fb.replay(make(ties="first"), log, runs=1, delay=delay).policies
    found, wanted = (list(p.scores(X, range(8)).values()) for p in (replayed, joiner.policy))
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


@pytest.mark.parametrize("kind", [fb.Auto, fb.LinUCB, fb.LinTS])
def test_late_amounts_far_above_the_default_are_learnt(kind):
    rng, means, chosen = np.random.default_rng(0), 175 + np.linspace(0, 17, 6), []
    joiner, waiting = fb.Joiner(kind(3, seed=0), 600), deque()
    for now in range(5000):
        joiner.shown(decision := joiner.policy.decide(rng.random(3), range(6), now=now))
        waiting.append(decision)
        chosen.append(decision.arm)
        if len(waiting) > 500:
            old = waiting.popleft()
            joiner.reward(old.id, old.arm, means[old.arm] + 17 * rng.normal(), now=now)
        if now % 100 == 0:
            joiner.flush(now)
            joiner = pickle.loads(pickle.dumps(joiner))
    assert np.mean(chosen[3000:]) > 4.4  # 2.5 at random, and 5 at best


@pytest.mark.parametrize("policy", [fb.LinUCB(2), fb.UCB1(), fb.GaussianThompson(), fb.Auto(2)])
def test_replay_learns_delayed_amounts_at_any_level(policy):
    rng = np.random.default_rng(0)
    arms = rng.integers(4, size=12_000)
    rewards = 1e4 + arms + 0.6 * rng.normal(size=len(arms))
    log = fb.Log(arms, rewards, rng.normal(size=(len(arms), 2)), propensities="uniform")
    assert fb.replay(policy, log, delay=200, runs=3).value > 1e4 + 2.5


def test_impressions_count_as_the_default_again_once_rewards_stop_coming():
    joiner = fb.Joiner(fb.EpsilonGreedy(0), 1)

    def mean_falls_on_showing(now):
        before = joiner.policy.scores()["a"].mean
        joiner.shown(joiner.policy.decide(None, ["a"], now=now))
        return joiner.policy.scores()["a"].mean < 0.999 * before

    for now in range(100):
        joiner.shown(decision := joiner.policy.decide(None, ["a"], now=now))
        joiner.reward(decision.id, "a", 20, now=now)
    assert mean_falls_on_showing(100)
    joiner.flush(200)
    assert not any(mean_falls_on_showing(200) for _ in range(5))
    joiner.flush(300)
    assert mean_falls_on_showing(300)
