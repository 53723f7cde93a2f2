"""Estimators, simulation and users' own policies."""

from functools import cache, partial
from unittest import mock

import coba
import numba
import numpy as np
import pymab
import pytest
from pymab import offline, policies
from pymab.statistics import BootstrapConfig

import fastbandit as fb
from fastbandit.evaluation.news import FIRST_ID, news_day

ROWS, ARMS = 1_000_000, 10
RESAMPLES = 200  # a fiftieth of pymab's default, and about the fewest for a 95% interval


@cache
def logged():
    rng = np.random.default_rng(0)
    x, logger = rng.normal(size=(ROWS, 5)), rng.dirichlet(np.full(ARMS, 5))
    shown = rng.choice(ARMS, ROWS, p=logger)
    clicks = 1.0 * (rng.random(ROWS) < 0.02 + 0.004 * shown)
    return shown, clicks, logger[shown], x, rng.dirichlet(np.ones(ARMS), ROWS)


class Target:
    """For pymab and coba. pymab gets its reward predictions free; ours are fitted in the time."""

    predictions = 0.02 + 0.004 * np.arange(ARMS)

    def probabilities_batch(self, contexts, *, n_events):
        return logged()[4]

    def probabilities(self, context):
        raise NotImplementedError

    def predict_event(self, event_index, context):
        return self.predictions

    def score(self, context, actions, action):
        return logged()[4][context, action]

    def predict(self, context, actions):
        raise NotImplementedError


def with_pymab(estimator):
    shown, clicks, propensities, x, _ = logged()
    config = offline.EstimatorConfig(
        offline.EstimateMethod(estimator), None, BootstrapConfig(n_resamples=RESAMPLES)
    )
    data = offline.LoggedBanditDataset(shown, clicks, propensities, ARMS, x)
    model = Target() if estimator == "dr" else None
    return lambda: (
        pymab.estimate_policy_value(data, Target(), config=config, reward_model=model).estimate
    )


def with_coba(rows):
    actions = list(range(ARMS))
    events = [
        {"context": row, "actions": actions, "action": arm, "reward": reward, "probability": p}
        for row, (arm, reward, p) in enumerate(
            zip(*(c[:rows].tolist() for c in logged()[:3]), strict=True)
        )
    ]
    source = type("Logged", (), {"read": lambda self: events, "params": {}})()

    def job():
        results = coba.SequentialCB(["reward"], None, "ips").evaluate(source, Target())
        terms = np.array([result["reward"] for result in results])
        assert terms.std()  # which is all that its interval needs
        return terms.mean()

    return job


@pytest.mark.parametrize(
    ("estimator", "library"),
    [
        *((e, name) for e in ("ips", "snips", "dr") for name in ("fastbandit", "pymab")),
        ("ips", "coba"),
    ],
)
def test_estimators(measure, estimator, library):
    shown, clicks, propensities, x, target = logged()
    log, rows = fb.Log(shown, clicks, x, propensities=propensities), ROWS

    def ours():
        return fb.evaluate(target, log, estimator=estimator).value

    if library == "coba":
        rows = ROWS // 10
        job = with_coba(rows)
    elif library == "pymab":
        job = with_pymab(estimator)
    else:
        job = ours
    found = measure("A row of a million", estimator, library, job, rows, 7 if job is ours else 1)
    assert found == pytest.approx(ours(), rel=0.1 if library == "coba" else 1e-3)


SIMULATED = {
    "EpsilonGreedy": (fb.EpsilonGreedy(), policies.EpsilonGreedyPolicy),
    "Thompson": (fb.Thompson(), policies.BernoulliThompsonSamplingPolicy),
    "UCB1": (fb.UCB1(), policies.UCBPolicy),
}


@pytest.mark.parametrize("library", ["fastbandit", "pymab"])
@pytest.mark.parametrize(("arms", "steps", "runs"), [(10, 1000, 100), (100, 10_000, 2)])
@pytest.mark.parametrize("name", SIMULATED)
def test_simulate(measure, name, arms, steps, runs, library):
    rates, (ours, theirs) = np.random.default_rng(0).beta(4, 4, arms), SIMULATED[name]
    experiment = pymab.Experiment(
        environment=pymab.BanditEnvironment(rates, pymab.BernoulliReward()),
        policies={name: theirs(n_arms=arms)},
        config=pymab.ExperimentConfig(steps, runs, 0, backend="rust"),
    )

    job = partial(fb.simulate, ours, fb.environments.Bernoulli(rates), steps, runs=runs)
    if library == "pymab":  # its Rust loop alone; checking the results in Python takes far longer
        with mock.patch("pymab._native.run_experiment", wraps=pymab._native.run_experiment) as loop:
            experiment.run()
        job = partial(pymab._native.run_experiment, *loop.call_args.args, **loop.call_args.kwargs)
    row = f"{name}, {arms} arms, {runs} x {steps:,}"
    measure("A simulated step", row, library, job, steps * runs)


@numba.njit
def score(record, shared, x):
    mean = 0.0
    for i in range(len(x)):
        mean += record[i] * x[i]
    return mean + 0.2 / np.sqrt(1 + record[-1])


@numba.njit
def learn(record, shared, x, reward):
    record[-1] += 1
    step = (reward - (record[:-1] * x).sum()) / (2 + record[-1] / 5)
    for i in range(len(x)):
        record[i] += step * x[i]


@numba.njit(error_model="numpy")
def by_hand(records, arms, rewards, contexts, pool_of, offsets, members):
    matched, total, width = 0, 0.0, contexts.shape[1]
    for row in range(len(arms)):
        best, top, best_mean = -1, -np.inf, 0.0
        for at in range(offsets[pool_of[row]], offsets[pool_of[row] + 1]):
            arm, mean = members[at], 0.0
            for i in range(width):
                mean += records[arm, i] * contexts[row, i]
            value = mean + 0.2 / np.sqrt(1 + records[arm, width])
            if value > top:
                best, top, best_mean = arm, value, mean
        if best == arms[row]:
            records[best, width] += 1
            step = (rewards[row] - best_mean) / (2 + records[best, width] / 5)
            for i in range(width):
                records[best, i] += step * contexts[row, i]
            matched, total = matched + 1, total + rewards[row]
    return matched, total


@pytest.mark.parametrize("library", ["fastbandit", "Numba"])
def test_own_policy(measure, library):
    day, policy = news_day(), fb.NumbaPolicy(score, learn, np.zeros(6), features=5, ties="first")
    offers, events = day._offers, (day.arms - FIRST_ID, day.rewards, day.contexts)
    pools = offers.pool, offers.offsets, np.array(offers.ids)[offers.members] - FIRST_ID

    def ours():
        result = fb.replay(policy, day, runs=1)
        return result.n_matched, result.total_reward

    def theirs():
        return by_hand(np.zeros((len(day.arm_ids), 6)), *events, *pools)

    assert ours() == theirs()
    measure(
        "An event",
        "replay, NumbaPolicy",
        library,
        ours if library == "fastbandit" else theirs,
        len(day),
    )
