"""Rare large rewards earn no verdict on pure noise, and don't hide a clear difference."""

import numpy as np
import pytest

import fastbandit as fb

ARMS, EVENTS = 6, 6000
FIRST = np.eye(ARMS)[0]


def refunds(rng):
    return rng.choice([0, 10, -300], EVENTS, p=[0.9, 0.097, 0.003])


def logged(seed, rewards_for, chances, gain=0):
    rng = np.random.default_rng(seed)
    arms = rng.choice(ARMS, EVENTS, p=chances)
    return fb.Log(arms, rewards_for(rng) + gain * (arms == 0), propensities=chances[arms])


@pytest.mark.parametrize("estimator", ["dr", "snips"])
def test_rows_that_hold_no_refund_do_not_prove_a_policy_better(estimator):
    chances = 0.2 / ARMS + 0.8 * FIRST[::-1]
    logs = [logged(seed, refunds, chances) for seed in range(30)]
    results = [fb.evaluate(FIRST, log, estimator=estimator) for log in logs]
    assert sum(result.verdict == "better" for result in results) <= 1
    assert sum(result.interval[0] < 0.07 < result.interval[1] for result in results) >= 27


@pytest.mark.parametrize("usual", [25, 0])
@pytest.mark.parametrize("wild", [1e6, -1e6])
def test_one_wild_reward_gives_no_verdict(usual, wild):
    rng = np.random.default_rng(0)
    arms, rewards = (
        np.arange(EVENTS) % ARMS,
        usual + rng.random(EVENTS) * (rng.random(EVENTS) < 0.4),
    )
    rewards[0] = wild
    log = fb.Log(arms, rewards, propensities="uniform")
    table = fb.evaluate({"has it": FIRST, "lacks it": FIRST[::-1]}, log)
    assert table["has it"].verdict == table["lacks it"].verdict == "inconclusive"
    assert table.differences["lacks it"].verdict == "inconclusive"


def test_a_clear_gain_beside_refunds_is_still_found():
    log = logged(0, refunds, np.full(ARMS, 1 / ARMS), gain=3)
    assert fb.evaluate(FIRST, log).verdict == "better"
    assert fb.replay(fb.UCB1(), logged(0, refunds, np.full(ARMS, 1 / ARMS), 10)).verdict == "better"
