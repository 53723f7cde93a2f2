import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from line_up import ARMS, only, trained
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge

import fastbandit as fb
from fastbandit.evaluation import targets

ESTIMATORS = ["ips", "snips", "dm", "dr", "switch", "shrinkage"]


def world(rows=400, seed=0, arms=4, rate=None, **columns):
    """A log from a softmax logger, a target's probabilities, and every arm's expected reward."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    merits = x @ np.random.default_rng(1).normal(size=(3, arms))
    logger, target = (np.exp(k * merits) / np.exp(k * merits).sum(1)[:, None] for k in (-0.3, 1))
    shown = (logger.cumsum(1) < rng.random(rows)[:, None]).sum(1)
    means = merits if rate is None else 2 * rate / (1 + np.exp(-merits))
    own = means[np.arange(rows), shown]
    rewards = own + rng.normal(size=rows) if rate is None else rng.random(rows) < own
    log = fb.Log(
        shown,
        rewards,
        x,
        candidates=[range(arms)] * rows,
        propensities=logger[np.arange(rows), shown],
        **columns,
    )
    return log, target, means


class ByArm(BaseEstimator):
    """Predicts the arm's number, whatever it is taught."""

    def fit(self, X, y, sample_weight=None):
        return self

    def predict(self, X):
        return X[:, :4].argmax(1)


@given(st.integers(0, 99), st.sampled_from(ESTIMATORS), st.booleans())
def test_estimates_follow_their_formulas(seed, estimator, weighted):
    counts = np.random.default_rng(seed).uniform(1, 3, 400) if weighted else None
    log, target, _ = world(seed=seed, weights=counts)
    w = target[np.arange(400), log.arms] / log.propensities
    direct, missed = target @ np.arange(4), log.rewards - log.arms
    terms = {
        "ips": w * log.rewards,
        "snips": w * log.rewards / np.average(w, weights=counts),
        "dm": direct,
        "dr": direct + w * missed,
        "switch": direct + w * (w <= 2) * missed,
        "shrinkage": direct + 4 * w / (w**2 + 4) * missed,
    }
    options = {} if "ips" in estimator else {"reward_model": ByArm()}
    options |= {"threshold": 2} if estimator in ("switch", "shrinkage") else {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(targets, "CHUNK_CELLS", 100)
        result = fb.evaluate(target, log, estimator=estimator, **options)
    assert result.value == pytest.approx(np.average(terms[estimator], weights=counts))
    assert result.baseline == pytest.approx(np.average(log.rewards, weights=counts))
    assert result.interval[0] <= result.value <= result.interval[1]
    w *= 1 if counts is None else counts
    assert result.effective_size == pytest.approx(w.sum() ** 2 / (w**2).sum())


def test_a_policy_equals_the_array_of_its_probabilities(make):
    rng, policy = np.random.default_rng(0), trained(make, epsilon=0.1)
    pools = [[ARMS[i] for i in rng.permutation(4)[: rng.integers(2, 5)]] for _ in range(60)]
    x, before = rng.normal(size=(60, 3)), policy._export()["decisions"]
    log = fb.Log([p[0] for p in pools], rng.random(60), x, candidates=pools, propensities="uniform")
    table = [
        [chances.get(arm, 0) for arm in log.arm_ids]
        for chances in map(policy.probabilities, x, pools)
    ]
    assert fb.evaluate(policy, log).value == pytest.approx(fb.evaluate(table, log).value)
    assert policy._export()["decisions"] == before


@pytest.mark.parametrize("model", [None, Ridge()])
def test_a_reward_model_is_right_and_narrows_the_interval(model):
    log, target, means = world(6000)
    truth = (target * means).sum(1).mean()
    plain, robust = (
        fb.evaluate(target, log, estimator="ips"),
        fb.evaluate(target, log, reward_model=model),
    )
    assert robust.value == pytest.approx(truth, abs=0.75 * np.ptp(robust.interval))  # 3 sd
    if model is None:  # Ridge alone has no slopes by arm
        assert np.ptp(robust.interval) < 0.7 * np.ptp(plain.interval)
        assert fb.evaluate(target, log, estimator="dm").value == pytest.approx(truth, abs=0.06)


def test_no_row_is_predicted_by_a_model_that_saw_it():
    class Memory(ByArm):
        def fit(self, X, y):
            self.seen = {tuple(row[4:]) for row in X}

        def predict(self, X):
            return np.array([tuple(row[4:]) in self.seen for row in X], float)

    log, target, _ = world()
    assert fb.evaluate(target, log, estimator="dm", reward_model=Memory()).value == 0


def test_the_direct_methods_interval_shows_a_wrong_model():
    log, target, means = world(4000)
    low, high = fb.evaluate(target, log, estimator="dm", reward_model=ByArm()).interval
    assert low < (target * means).sum(1).mean() < high


@pytest.mark.parametrize("reward", [1, 0.3, -2])
def test_constant_rewards_give_snips_no_width(reward):
    log, target, _ = world()
    log = fb.Log(log.arms, np.full(400, reward), propensities=log.propensities)
    assert fb.evaluate(target, log, estimator="snips").interval == pytest.approx((reward, reward))


@pytest.mark.parametrize("estimator", ["ips", "snips", "dr"])
@pytest.mark.parametrize("rate", [None, 0.005])
def test_intervals_cover(estimator, rate):
    _, target, means = world(200_000, rate=rate)
    truth, covered = (target * means).sum(1).mean(), 0
    for seed in range(100):
        log, target, _ = world(2000, seed, rate=rate)
        low, high = fb.evaluate(target, log, estimator=estimator).interval
        covered += low <= truth <= high
    assert covered >= 90


def slate_value(policy, rates, k):
    """The exact mean reward a slot, where later slots get fewer clicks."""
    total = 0
    for slate in itertools.permutations(rates, k):
        chances = [
            policy.probabilities([1, 1, 1], [a for a in rates if a not in slate[:i]])[arm]
            for i, arm in enumerate(slate)
        ]
        total += np.prod(chances) * np.mean([rates[a] / (i + 1) for i, a in enumerate(slate)])
    return total


@only({"Softmax", "LinUCB"})
@pytest.mark.parametrize("estimator", ["ips", "dr"])
@pytest.mark.parametrize("kind", ["marginal", "conditional"])
def test_slates_are_judged_as_the_target_would_fill_them(make, kind, estimator):
    rates, target = dict(zip(ARMS, [0.9, 0.1, 0.2, 0.5], strict=True)), make(epsilon=0.1)
    target.update_batch(ARMS * 20, list(rates.values()) * 20, [[1, 1, 1]] * 80)
    joiner = fb.Joiner(fb.Random(seed=0), 1)
    for now in range(4000):
        joiner.shown(decision := joiner.policy.decide([1, 1, 1], ARMS, k=2, now=now))
        for slot, arm in enumerate(decision.arms):
            joiner.reward(decision.id, arm, rates[arm] / (slot + 1), now=now)
    log = joiner.flush(1e6)
    if kind == "marginal":
        log = fb.Log(
            log.arms, log.rewards, log.contexts, propensities="uniform", positions=log.positions
        )
    low, high = fb.evaluate(target, log, estimator=estimator, level=0.999).interval
    assert low < slate_value(target, rates, 2) < high < low + 0.15


def test_obps_dict_counts_positions_from_0_and_arms_that_were_never_shown():
    feedback = {
        "n_actions": 3,
        "action": np.array([0, 1]),
        "reward": np.array([1, 1]),
        "pscore": np.array([0.5, 0.25]),
        "position": np.array([1, 1]),
        "context": np.ones((2, 2)),
    }
    target = np.tile([[1, 0.2], [0, 0.3], [0, 0.5]], (2, 1, 1))
    assert fb.evaluate(target, feedback, estimator="ips").value == pytest.approx(0.8)
    assert fb.evaluate(target, feedback | {"position": None}, estimator="ips").value == 1


def test_targets_are_paired_and_equal_ones_never_differ():
    log, target, _ = world(3000)
    table = fb.evaluate({"even": [0.25] * 4, "same": fb.Random(), "keen": target}, log)
    assert [gap.verdict for gap in table.differences.values()] == ["inconclusive", "better"]
    assert all(word in repr(table) for word in ("dr", "effective", "against even"))
    assert table["keen"].to_dict()["estimator"] == "dr"


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_logger_that_never_explored_judges_only_itself(estimator):
    x = np.random.default_rng(0).normal(size=(2000, 1))
    shown = 1 * (x[:, 0] > 0)
    log = fb.Log(shown, shown, x, propensities=np.ones(2000))
    assert fb.evaluate(np.eye(2)[shown], log, estimator=estimator).value == pytest.approx(
        shown.mean(), abs=0.01
    )
    with pytest.raises(ValueError, match="epsilon"):
        fb.evaluate([0, 1], log, estimator=estimator)


def test_propensities_that_cannot_be_true_give_no_verdict():
    log = fb.Log([0, 1] * 500, [0.5, 0.7] * 500, propensities=np.full(1000, 0.1))
    result = fb.evaluate([0, 1], log, estimator="ips")
    assert (result.verdict, "check the log's propensities" in result.reason) == (
        "inconclusive",
        True,
    )


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (np.full((400, 3), 1 / 3), {}, r"shape \(400, 4"),
        (np.full((400, 4), 0.3), {}, "add up to 1"),
        ([2, -1, 0, 0], {}, "at least 0"),
        ([np.nan, 1, 0, 0], {}, "event 0"),
        ("linucb", {}, "a fastbandit policy or an array"),
        ({}, {}, "at least one"),
        (fb.LinUCB(2), {}, "log.features"),
        (fb.Random(), {"estimator": "ipw"}, "one of ips"),
        (fb.Random(), {"threshold": 3}, "switch and shrinkage"),
        (fb.Random(), {"reward_model": Ridge}, "such as Ridge"),
        (fb.Random(), {"reward_model": Ridge(), "estimator": "ips"}, "no reward_model"),
    ],
)
def test_mistakes_are_named(target, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fb.evaluate(target, world()[0], **options)


def test_a_log_without_propensities_is_refused():
    with pytest.raises(ValueError, match="no propensities"):
        fb.evaluate(fb.Random(), fb.Log([0, 1], [0, 1]))


def test_the_open_bandit_figures(real_data):
    from published import open_bandit

    assert [f"{open_bandit(name).value:.8f}" for name in ("ips", "snips")] == [
        "0.00455288",
        "0.00477583",
    ]
    robust = open_bandit("dr", reward_model=LogisticRegression())
    assert (robust.value, robust.verdict) == (pytest.approx(0.0047, abs=2e-4), "inconclusive")


@pytest.mark.parametrize("shape", ["-r", "r - 1", "2 * r - 1", "1 - r", "r * prices"])
@pytest.mark.parametrize("estimator", ["ips", "snips", "dr"])
def test_rare_rewards_of_any_size_mislead_no_more_than_clicks(shape, estimator):
    covered, judged, shares = 0, 0, np.array([0.99, 0.01])
    for seed in range(60):
        rng = np.random.default_rng(seed)
        shown, r = rng.choice(2, 6000, p=shares), 1.0 * (rng.random(6000) < 0.01)
        rewards = eval(shape, {"r": r, "prices": rng.gamma(4, 0.25, 6000)})
        log = fb.Log(shown, rewards, propensities=shares[shown])
        result = fb.evaluate([0.7, 0.3], log, estimator=estimator)
        covered += result.interval[0] <= eval(shape, {"r": 0.01, "prices": 1}) <= result.interval[1]
        judged += result.verdict != "inconclusive"
    assert (covered >= 53, judged <= 3) == (True, True)


def three_arms(**columns):
    return fb.Log(list("zma") * 30, [3, 2, 1] * 30, propensities="uniform", **columns)


def test_labels_name_a_targets_arms():
    target = pd.Series({"z": 1.0, "m": 0.0, "a": 0.0})
    for labelled in target, pd.DataFrame([target] * 90):
        assert fb.evaluate(labelled, three_arms(), estimator="ips").value == pytest.approx(3)
    with pytest.raises(ValueError, match="labels must be the arms"):
        fb.evaluate(target.rename({"a": "other"}), three_arms())


def test_a_slice_keeps_its_positions():
    log = three_arms(positions=np.arange(90) // 30)
    assert fb.evaluate(np.eye(3)[None], log[30:60], estimator="ips").value == pytest.approx(2)
    joiner = fb.Joiner(fb.Random(), 1)
    for _ in range(9):
        joiner.shown(joiner.policy.decide(None, ARMS, k=2, now=0))
    log = joiner.flush(9)
    assert fb.evaluate(fb.Random(), log[1:]).n_events == 17
    with pytest.raises(ValueError, match="slates lack those"):
        fb.evaluate(fb.Random(), log[log.positions == 2])


def test_a_policy_is_never_judged_as_something_else():
    class Own(fb.Random):
        def select(self, x=None, candidates=None):
            return "z"

    for call in fb.evaluate, fb.fit:
        with pytest.raises(TypeError, match="its own select"):
            call(Own(), three_arms())
    with pytest.raises(ValueError, match="the policy's arms are"):
        fb.evaluate(fb.fit(fb.UCB1(), fb.Log(["0", "1"], [0, 1])), world()[0])
    knowing = fb.fit(fb.EpsilonGreedy(), fb.Log(["z", "new"], [0, 1]))
    assert "logged arms only" in fb.evaluate(knowing, three_arms()).notes[0]


@pytest.mark.parametrize("model", [None, LogisticRegression(C=100)])
def test_reward_models_heed_weights(model):
    log = fb.Log(
        [0, 1] * 600, [1, 1, 0, 0] * 300, propensities="uniform", weights=[1, 1, 9, 9] * 300
    )
    assert fb.evaluate([1, 0], log, estimator="dm", reward_model=model).value == pytest.approx(
        0.1, abs=0.01
    )
