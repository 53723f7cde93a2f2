"""A logger whose chances trail off towards 0 has explored, however seldom."""

import numpy as np
import pytest

import fastbandit as fb
from fastbandit.evaluation.traffic import examine

RATES = np.linspace(0.6, 0.05, 10)


def logged(chances):
    rng = np.random.default_rng(2)
    arms = rng.choice(10, 20_000, p=chances / chances.sum())
    return fb.Log(
        arms,
        rng.random(len(arms)) < RATES[arms],
        candidates=[list(range(10))] * len(arms),
        propensities=(chances / chances.sum())[arms],
    )


def test_such_a_log_gives_a_wide_interval_rather_than_an_error():
    log = logged(np.array([1, 0.1, 0.01, 0.001, *[1e-7] * 6]))
    assert examine(log).support < 0.6
    random, keen = fb.evaluate(fb.Random(), log), fb.evaluate(np.eye(10)[1], log)
    assert random.interval[0] < RATES.mean() < random.interval[1]
    assert (random.verdict, keen.verdict) == ("inconclusive", "worse")
    replayed = fb.replay(fb.Random(), log)
    assert (replayed.verdict, "so seldom" in replayed.reason) == ("inconclusive", True)


@pytest.mark.parametrize("judge", [fb.evaluate, fb.replay])
def test_a_logger_that_bars_arms_is_still_refused(judge):
    with pytest.raises(ValueError, match="explored only"):
        judge(fb.Random(), logged(np.array([1, 0.008, 0.008, 0.008, *[0] * 6])))
