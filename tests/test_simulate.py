import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from line_up import all_but, scores

import fastbandit as fb
from fastbandit.environments import Bernoulli, Drifting, Gaussian, Labelled, NewsDay
from fastbandit.evaluation.news import news_day


def table(rows=300, delay=0):
    x = np.random.default_rng(0).normal(size=(rows, 3))
    return Labelled(x, x.argmax(1), delay=delay)


class Through:
    """Drives a policy by its public methods."""

    def __init__(self, policy):
        self.policy = policy

    def select(self, x, candidates):
        return self.policy.select(x, candidates)

    def update(self, arm, reward, x):
        self.policy.update(arm, reward, x)


@pytest.mark.parametrize("delay", [0, 1, 7])
@pytest.mark.parametrize(
    "policy",
    [
        fb.LinUCB(3, ties="first"),
        fb.UCB1(ties="first"),
        fb.LogisticUCB(3, ties="first"),
    ],
    ids=repr,
)
def test_the_compiled_loop_equals_select_and_update(policy, delay):
    compiled, plain = (fb.simulate(p, table(delay=delay), 700) for p in (policy, Through(policy)))
    assert compiled.rewards.tolist() == plain.rewards.tolist()
    assert policy.arms == []


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.2, "temperature": 0.05}, {"temperature": 0}])
def test_the_networks_jitted_loop_is_true_to_one_step_at_a_time(options, monkeypatch):
    policy = fb.MLPBandit(3, **options)
    jitted = fb.simulate(policy, table(1100), 1200, runs=1)
    monkeypatch.setattr(fb.MLPBandit, "_simulate", fb.Policy._simulate)
    single = fb.simulate(policy, table(1100), 1200, runs=1)
    assert jitted.curve.tolist() == single.curve.tolist()
    np.testing.assert_allclose(*(scores(run.policies[0]) for run in (jitted, single)), atol=1e-4)


@all_but({"Random"})
@pytest.mark.parametrize("delay", [0, 20])
def test_every_policy_learns_and_repeats_on_any_number_of_threads(make, delay, monkeypatch):
    x = np.random.default_rng(0).normal(size=(400, 3))
    world = Labelled(x, np.where(x[:, 0] > 1.3, "rare", "usual"), delay=delay)
    found = fb.simulate(make(epsilon=0.05), world, 400, runs=3)
    assert found.reward > 260
    monkeypatch.setenv("FASTBANDIT_THREADS", "1")
    assert (
        fb.simulate(make(epsilon=0.05), world, 400, runs=3).curve.tolist() == found.curve.tolist()
    )


@given(steps=st.sampled_from([1, 9, 10_001, 70_003]), runs=st.sampled_from([1, 2, 33]))
def test_totals_and_curves_agree(steps, runs):
    found = fb.simulate(fb.Random(), Gaussian({"low": 1, "high": 3}, sd=0), steps, runs=runs)
    spans = np.diff(found.at, prepend=0)
    assert (found.at[-1], len(found.at) <= 10_000) == (steps, True)
    assert found.reward + found.regret == pytest.approx(3 * steps)
    assert found.curve[-1] == pytest.approx(found.regret)
    assert found.reward_curve @ spans == pytest.approx(found.reward)
    assert found.reward_curve == pytest.approx(1 + 2 * found.best_curve)


@pytest.mark.parametrize("world", [Bernoulli([0.1, 0.7]), Gaussian([0.1, 0.7], sd=2)])
def test_rewards_have_the_stated_mean_and_noise(world):
    found = fb.simulate(fb.Random(), world, 100, runs=2000)
    assert found.reward_interval[0] < 40 < found.reward_interval[1]
    assert found.rewards.std() == pytest.approx(20.2 if world.sd else 4.9, rel=0.06)


def test_feedback_waits_for_its_delay():
    greedy = fb.EpsilonGreedy(0, ties="first")
    assert fb.simulate(greedy, Gaussian([-1, 0], sd=0, delay=30), 100).regret == 31


def test_drifting_arms_come_and_go():
    policy = fb.simulate(fb.Random(), Drifting(5, change=0.01), 20_000, runs=1).policies[0]
    assert 160 < len(policy.arms) < 250


def test_the_live_news_day_pays_like_the_logged_one():
    live = fb.simulate(fb.Random(), NewsDay(), 30_000, runs=12).reward / 30_000
    logged = np.mean([news_day(30_000, seed).rewards.mean() for seed in range(12)])
    assert live == pytest.approx(logged, rel=0.06)
    hybrid = fb.simulate(fb.HybridLinUCB(5, 5), NewsDay(), 300, runs=1).policies[0]
    assert hybrid.scores([0.2] * 5, [hybrid.arms[0]]) != hybrid.scores([0.2] * 5, ["stranger"])


def test_a_frame_with_text_is_a_bandit():
    frame = pd.DataFrame({"cap": ["flat", "bell"] * 50, "size": np.ones(100)})
    world = Labelled(frame, frame["cap"] == "flat")
    assert world.features == {"cap": ["bell", "flat"], "size": float}
    assert fb.simulate(fb.LinUCB(world.features), world, 100).regret < 10


def test_frames_and_series_name_their_arms():
    x, payoffs = np.ones((4, 1)), pd.DataFrame({"u": [1, 2, 3, 4], "v": [0, 0, 0, 0]})
    assert Labelled(x, payoffs).arms == Bernoulli(payoffs.iloc[0]).arms == ("u", "v")
    assert Labelled(x, payoffs[["u"]]).arms == (1, 2, 3, 4)


def test_sutton_and_bartos_testbed():
    found = fb.simulate(fb.EpsilonGreedy(0), Gaussian(10), 1000, runs=2000)
    assert found.reward_curve[-100:].mean() == pytest.approx(1.02, abs=0.06)
    assert found.best_curve[-100:].mean() == pytest.approx(0.35, abs=0.04)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fb.simulate(fb.LinUCB(2), NewsDay(), 9), "environment.features"),
        (lambda: fb.simulate(fb.LinUCB(2), Bernoulli([1]), 9), "environment.features"),
        (lambda: fb.simulate(fb.Thompson(), Gaussian(), 99), "rewards from 0 to 1"),
        (lambda: fb.simulate(fb.Random(arms=[5]), Gaussian(), 9), "unknown arm"),
        (lambda: fb.simulate(fb.Random(), "news", 9), "fastbandit.environments"),
        (lambda: fb.simulate(fb.Random(), Gaussian(), 0), "steps"),
        (lambda: fb.simulate(fb.Random, Gaussian(), 9), "select and update"),
        (lambda: Bernoulli([0.1, 4]), "from 0 to 1"),
        (lambda: Bernoulli([]), "from 1 to"),
        (lambda: Drifting(delay=-1), "delay"),
        (lambda: Labelled(np.ones((3, 2)), [1, 2]), "rows"),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
