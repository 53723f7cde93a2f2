"""With a half_life, an idle arm drifts back to its prior, in every policy that takes one."""

from functools import partial

import numpy as np
import pytest

import fastbandit as fb

AVERAGING = [fb.Random, partial(fb.EpsilonGreedy, 0.0), partial(fb.Softmax, 0.1), fb.UCB1]
OTHERS = [
    fb.Softmax,
    partial(fb.UCB1, 0.5),
    fb.Thompson,
    fb.GaussianThompson,
    partial(fb.HybridLinUCB, 1, 1),
    partial(fb.LinUCB, 1, alpha=0.2),
    *(partial(kind, 1) for kind in (fb.LinUCB, fb.LinTS, fb.LinGreedy, fb.LogisticUCB)),
]
X = [0.5]


def play(policy, arm, rewards):
    policy.update_batch([arm] * len(rewards), rewards, [X] * len(rewards))


@pytest.mark.parametrize("make", AVERAGING + OTHERS)
def test_an_idle_arm_ends_as_an_untried_one(make):
    policy = make(half_life=10)
    play(policy, "idle", [1.0] * 5)
    play(policy, "busy", [0.4, 0.6] * 2500)
    scores = policy.scores(X, ["idle", "untried"])
    assert scores["idle"] == pytest.approx(scores["untried"], abs=1e-9)


@pytest.mark.parametrize("make", AVERAGING[:3])
@pytest.mark.parametrize("reward", [8.0, -8.0])
def test_a_mean_halves_each_half_life_once_its_events_weigh_less_than_one(make, reward):
    policy, means = make(half_life=10), []
    policy.update("idle", reward, weight=4)
    for _ in range(5):
        play(policy, "busy", [3.0] * 10)
        means.append(policy.scores()["idle"].mean / reward)
    assert means == pytest.approx([1, 1, 0.5, 0.25, 0.125])
    assert policy.scores()["busy"].mean == pytest.approx(3)


@pytest.mark.parametrize("make", AVERAGING)
@pytest.mark.parametrize("delay", [5, 40, 5000])
def test_a_late_reward_has_faded_as_a_prompt_one_would(make, delay):
    prompt, joiner = make(half_life=10), fb.Joiner(make(half_life=10), 1e9)
    prompt.update("idle", 7.0)
    joiner.shown(decision := joiner.policy.decide(None, ["idle"], now=0))
    for policy in prompt, joiner.policy:
        play(policy, "busy", [0.4] * delay)
    joiner.reward(decision.id, "idle", 7.0, now=1)
    late, expected = (each.scores(None, ["idle"])["idle"] for each in (joiner.policy, prompt))
    np.testing.assert_allclose(late, expected, rtol=1e-9, atol=1e-12)


def test_without_a_half_life_a_light_event_keeps_its_mean():
    policy = fb.EpsilonGreedy()
    policy.update("a", 5.0, weight=0.01)
    assert policy.scores()["a"].mean == pytest.approx(5)
