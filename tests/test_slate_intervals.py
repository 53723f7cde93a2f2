"""Intervals hold the truth on long slates, and under weights whose tail the log never sampled."""

import itertools

import numpy as np
import pytest
from slate_worlds import World

import fastbandit as fb
from fastbandit.evaluation import slates
from fastbandit.lists import Lists

ESTIMATORS = ["ips", "snips", "dm", "dr", "switch", "shrinkage"]


def coverage(world, estimator, logs=20):
    """How many intervals hold the truth, and their median width as a share of it."""
    truth, policy = world.truth(), world.policy()
    results = [fb.evaluate(policy, world.log(s), estimator=estimator) for s in range(logs)]
    low, high = np.transpose([result.interval for result in results])
    return ((low <= truth) & (truth <= high)).sum(), np.median(high - low) / truth


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator_holds_on_slates_of_ten(estimator):
    held, width = coverage(World(10, "greedy", "best", slates=5000), estimator)
    assert (held >= 17, width < 1.2) == (True, True)


@pytest.mark.parametrize("estimator", ["snips", "dr"])
@pytest.mark.parametrize("users", ["fading", "cascade", "tastes", "spending"])
def test_positions_contexts_and_early_clicks_do_not_mislead(users, estimator):
    held, width = coverage(World(5, "softmax", "best", users, slates=2000), estimator)
    assert (held >= 17, width < 0.6) == (True, True)


def test_a_better_slate_is_told_from_a_uniform_one():
    world = World(10, "uniform", "best", slates=2000)
    result = fb.evaluate(world.policy(), world.log(0))
    assert (result.verdict, result.value) == ("better", pytest.approx(world.truth(), rel=0.15))
    assert "From slot 3 on" in result.notes[0] or "From slot 2 on" in result.notes[0]


def every_slate(reward, copies, slots=3):
    """The log of a uniform logger on four arms, with no sampling noise."""
    every = list(itertools.permutations(range(4), slots)) * copies
    rows = [(n, slate, slot) for n, slate in enumerate(every) for slot in range(slots)]
    return fb.Log(
        [slate[slot] for _, slate, slot in rows],
        [reward(slate, slot) for _, slate, slot in rows],
        candidates=[[a for a in range(4) if a not in slate[:slot]] for _, slate, slot in rows],
        propensities="uniform",
        positions=[slot + 1 for *_, slot in rows],
        decision_ids=[n for n, *_ in rows],
    )


def ranking():
    policy = fb.EpsilonGreedy(0)
    policy.update_batch(range(4), [1, 2, 3, 4])
    return policy


@pytest.mark.parametrize("estimator", ["ips", "snips", "dr"])
def test_slots_that_the_log_follows_assume_nothing(estimator):
    log = every_slate(lambda slate, slot: float(slate[: slot + 1] == (3, 2, 1)), copies=120)
    result = fb.evaluate(ranking(), log, estimator=estimator)
    assert (result.value, result.notes) == (pytest.approx(1 / 3, abs=0.005), ())


def test_later_slots_are_rescaled_by_position(monkeypatch):
    monkeypatch.setattr(slates, "FEWEST_SLATES", 10**9)
    log = every_slate(lambda slate, slot: (1 + slate[slot]) / 2**slot, copies=100)
    result = fb.evaluate(ranking(), log, estimator="ips")
    assert result.value == pytest.approx((4 + 3 / 2 + 2 / 4) / 3, rel=1e-3)
    monkeypatch.setattr(slates, "CHUNK_CELLS", 1000)
    shuffled = log[np.random.default_rng(0).permutation(len(log))]
    assert fb.evaluate(ranking(), shuffled, estimator="ips").value == pytest.approx(result.value)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_probabilities_in_place_of_a_policy_get_bounds(estimator):
    world = World(10, "greedy", "best", slates=2000)
    log = world.log(0)
    best = np.eye(20)[[max(pool) for pool in log.candidates]]
    result = fb.evaluate(best, log, estimator=estimator)
    assert result.interval[0] < world.truth() < result.interval[1] < 1.2
    assert (result.verdict, "give a policy" in result.reason) == ("inconclusive", True)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("tilt", [1, 2])
def test_choices_that_the_log_never_shows_may_earn_anything(estimator, tilt):
    """The target gives 5% to an arm that the logger shows once in a billion events."""
    rng, chances = np.random.default_rng(0), np.r_[np.linspace(1, tilt, 399), 1e-9]
    chances /= chances.sum()
    arms, pools = rng.choice(400, 20_000, p=chances), Lists.of([range(400)], np.zeros(20_000, "i"))
    log = fb.Log(arms, rng.random(20_000) < 0.3, candidates=pools, propensities=chances[arms])
    target = 0.95 * chances + 0.05 * np.eye(400)[-1]
    low, high = fb.evaluate(target, log, estimator=estimator).interval
    assert low < 0.95 * 0.3 < 0.95 * 0.3 + 0.05 < high < low + 0.08


def test_rounded_propensities_are_not_taken_for_unseen_choices():
    rng = np.random.default_rng(0)
    arms, clicks = rng.integers(6, size=60_000), rng.random(60_000) < 0.02
    log = fb.Log(arms, clicks, propensities=np.full(60_000, 0.17))
    assert np.ptp(fb.evaluate(fb.Random(), log).interval) < 0.003
