"""On long slates, the value doesn't depend on which number stands for "no response"."""

from functools import cache

import numpy as np
import pytest

import fastbandit as fb

ARMS, SLOTS, SLATES = 12, 8, 1500
APPEAL, ATTENTION = np.linspace(0.6, 0.1, ARMS), 0.8 ** np.arange(SLOTS)
BEST = (APPEAL[:SLOTS] * ATTENTION).mean()


@cache
def slates(seed):
    shown = np.random.default_rng(seed).permuted(np.tile(np.arange(ARMS), (SLATES, 1)), axis=1)
    return shown[:, :SLOTS], [row[slot:] for row in shown.tolist() for slot in range(SLOTS)]


def judge(seed, rewards_for):
    """The best slate, on a uniform log whose rewards follow from each row's rate."""
    shown, candidates = slates(seed)
    rates = (APPEAL[shown] * ATTENTION).ravel()
    log = fb.Log(
        shown.ravel(),
        rewards_for(rates, np.random.default_rng([seed, 1])),
        candidates=candidates,
        propensities="uniform",
        positions=np.tile(np.arange(1, SLOTS + 1), SLATES),
        decision_ids=np.repeat(np.arange(SLATES), SLOTS),
    )
    (policy := fb.EpsilonGreedy(0)).update_batch(range(ARMS), APPEAL)
    return fb.evaluate(policy, log)


@pytest.mark.parametrize(("miss", "click"), [(-1, 1), (-1, 0), (0, -1), (1, 2), (-175, -100)])
def test_clicks_coded_otherwise_give_the_same_estimate(miss, click):
    plain = judge(0, lambda rates, rng: rng.random(len(rates)) < rates)
    coded = judge(0, lambda rates, rng: np.where(rng.random(len(rates)) < rates, click, miss))
    assert (coded.value - miss) / (click - miss) == pytest.approx(plain.value)
    assert plain.interval[0] < BEST < plain.interval[1]


@pytest.mark.parametrize("level", [-175, -10, 10, 100])
def test_amounts_at_any_level_are_covered_and_get_a_verdict(level):
    for seed in range(4):
        result = judge(seed, lambda rates, rng: level + 40 * rates + rng.normal(size=len(rates)))
        assert result.interval[0] < level + 40 * BEST < result.interval[1]
        assert result.verdict == "better"
