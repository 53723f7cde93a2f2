import pickle

import naive
import numba
import numpy as np
import pytest

import fastbandit as fb
from fastbandit.environments import Bernoulli
from fastbandit.evaluation.news import news_day


def ucb_score(record, shared, x):
    if not record[1]:
        return np.inf
    return record[0] / record[1] + 0.1 * np.sqrt(2 * np.log(shared[0]) / record[1])


@numba.njit
def count(record, shared, x, reward):
    record[0] += reward
    record[1] += 1
    shared[0] += 1


def beta_score(record, shared, x):
    return np.random.beta(1 + record[0], 1 + record[1] - record[0])  # noqa: NPY002


def compiled(score=ucb_score, learn=count, **options):
    return fb.NumbaPolicy(score, learn, [0, 0], shared=[0], **options)


class Dice:
    def __init__(self):
        self.rng, self.lessons = np.random.default_rng(), []

    def select(self, x, candidates):
        return candidates[self.rng.integers(len(candidates))]

    def update(self, arm, reward, x):
        self.lessons.append(reward)


def totals(result):
    return result.n_matched, result.total_reward, result.value


def test_both_kinds_replay_like_the_built_in_policy():
    day, plain = news_day(4000), naive.UCB1(0.1)
    policies = {"ours": fb.UCB1(0.1, ties="first"), "class": plain, "numba": compiled(ties="first")}
    table = fb.compare(policies, day, runs=2)
    assert totals(table["ours"]) == totals(table["class"]) == totals(table["numba"])
    assert (plain.rewards, type(table["class"].policies[0])) == ({}, naive.UCB1)


@pytest.mark.parametrize("delay", [0, 50])
def test_both_kinds_get_contexts_and_wait_alike(delay):
    def score(record, shared, x):
        return record[0] * x[0] - record[1] * x[1]

    class Plain:
        def __init__(self):
            self.records = {}

        def select(self, x, candidates):
            return max(candidates, key=lambda arm: score(self.records.get(arm, (0, 0)), None, x))

        def update(self, arm, reward, x):
            self.records[arm] = np.add(self.records.get(arm, (0, 0)), (reward, 1))

    policies = Plain(), compiled(score, features=5, ties="first")
    one, other = (fb.replay(policy, news_day(3000), runs=1, delay=delay) for policy in policies)
    assert totals(one) == totals(other)
    one, other = (
        fb.simulate(policy, fb.environments.NewsDay(delay=delay), 600, runs=1)
        for policy in policies
    )
    assert one.curve.tolist() == other.curve.tolist()


@pytest.mark.parametrize("policy", [Dice(), compiled(beta_score)], ids=["class", "numba"])
def test_random_policies_differ_by_run_and_repeat_by_seed(policy):
    day, world = news_day(3000), Bernoulli([0.2, 0.4, 0.6])
    assert fb.replay(policy, day, runs=4) == fb.replay(policy, day, runs=4)
    assert not any("same choices" in note for note in fb.replay(policy, day, runs=4).notes)
    regrets = fb.simulate(policy, world, 500).regrets.tolist()
    assert len(set(regrets)) > 3
    assert fb.simulate(policy, world, 500).regrets.tolist() == regrets


def test_a_class_sees_only_the_rows_that_survive_a_biased_logger():
    rng = np.random.default_rng(0)
    shown = 1 * (rng.random(20_000) < 0.9)
    log = fb.Log(shown, shown, propensities=np.where(shown, 0.9, 0.1))
    result = fb.replay(Dice(), log, runs=1, delay=5)
    assert result.value == pytest.approx(0.5, abs=0.04)
    assert len(result.policies[0].lessons) == result.n_matched


def test_a_subclass_keeps_its_own_select():
    class First(fb.Random):
        def select(self, x=None, candidates=None):
            return candidates[0]

    assert fb.simulate(First(), Bernoulli([0, 1]), 50).reward == 0


def test_a_choice_outside_the_candidates_is_named():
    stray = Dice()
    stray.select = lambda x, candidates: "other"
    with pytest.raises(ValueError, match=r"Dice\.select must return one of its candidates"):
        fb.replay(stray, news_day(100))


def test_a_numba_policy_has_the_usual_methods_and_pickles():
    policy = compiled(arms=["a", "b"])
    policy.update_batch(["a", "b"], [0, 1])
    assert pickle.loads(pickle.dumps(policy)).select_batch([[]] * 2).tolist() == ["b", "b"]
    with pytest.raises(TypeError, match="no probabilities"):
        policy.decide()
    before = policy.scores()
    with pytest.raises(ValueError, match="no weights"):
        policy.update_batch(["a", "b"], [1, 1], weights=[1, 2])
    assert policy.scores() == before


def writes(record, shared, x):
    record[0] = 1
    return 0.0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"score": lambda record, shared, x: record[0] / record[1]}, "score raised"),
        ({"score": lambda record, shared, x: record[2]}, "score raised"),
        ({"score": lambda record, shared, x: np.nan}, "NaN"),
        ({"learn": lambda record, shared, x, reward: record.fill(x[0])}, "learn raised"),
        ({"score": writes}, "changes nothing"),
        ({"score": lambda record: 1.0}, "must compile"),
    ],
)
def test_failures_in_compiled_functions_are_reported(options, cause):
    for use in (
        lambda policy: fb.replay(policy, news_day(200)),
        lambda policy: fb.simulate(policy, Bernoulli([1]), 9),
        lambda policy: policy.update(policy.select(None, [1]), 1),
    ):
        with pytest.raises((ValueError, TypeError), match=cause):
            use(compiled(**options))
