"""The defaults that follow the rewards are exact: against naive, and however events arrive."""

import copy
import pickle
import shutil
from functools import partial

import line_up
import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastbandit as fb
from fastbandit_kernels.chances import score_rows

POLICIES = {
    "LinUCB": partial(fb.LinUCB, 3, l2=2),
    "BareLinUCB": partial(fb.LinUCB, 3, intercept=False),
    "HybridLinUCB": partial(fb.HybridLinUCB, 3, 2, arms={0: [1, 0], 1: [0.5, 1], 2: [0, -1]}),
    "LinTS": partial(fb.LinTS, 3),
    "LinGreedy": partial(fb.LinGreedy, 3),
    "UCB1": fb.UCB1,
    "Softmax": fb.Softmax,
}
X = np.array([0.2, -0.4, 1.0])
every_policy = pytest.mark.parametrize("make", POLICIES.values(), ids=POLICIES)
every_level = pytest.mark.parametrize("level", [0, 25, -175, 1e4])


def traffic(level, rows=200, seed=0, width=3):
    """The level drifts, so the centre has to move."""
    rng = np.random.default_rng(seed)
    arms, contexts = rng.integers(3, size=rows), rng.normal(size=(rows, width))
    noise = rng.normal(size=rows) + np.linspace(0, 4, rows)
    return arms.tolist(), level + arms * contexts[:, 0] + noise, contexts


def singly(policy, arms, rewards, contexts, weights=None):
    for row, arm in enumerate(arms):
        weight = 1 if weights is None else weights[row]
        policy.update(arm, rewards[row], contexts[row], weight=weight)
    return policy


def assert_alike(policy, other):
    for x in X, np.zeros(3):
        found, expected = (list(each.scores(x).values()) for each in (policy, other))
        assert policy.arms == other.arms
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7)
        assert policy.probabilities(x) == pytest.approx(other.probabilities(x), abs=1e-5)


def moments(rewards, weights, margin):
    """The documented centre, and the rewards' standard deviation."""
    mean = np.average(rewards, weights=weights)
    deviation = np.sqrt(np.average((rewards - mean) ** 2, weights=weights))
    step = 2 ** np.floor(np.log2(deviation))
    return step * round(mean / step) * (abs(mean) > margin * deviation), deviation


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.sampled_from([1, 3, 9, 20]),
    st.sampled_from([-2, 0, 25, -175, 1e6]),
    st.sampled_from([None, 32]),
    st.booleans(),
)
def test_linear_policies_follow_their_formulas(seed, width, level, half_life, is_batched):
    arms, rewards, contexts = traffic(level, 120, seed, width)
    given = np.random.default_rng(seed).uniform(0.5, 2, 120)
    weights = given * (naive.faded_weights(120, half_life) if half_life else 1)
    x = contexts[0] / 2

    def scores(kind):
        policy = kind(width, half_life=half_life)
        for rows in np.split(np.arange(120), [30, 40] if is_batched else np.arange(1, 120)):
            part = np.take(arms, rows), rewards[rows], contexts[rows]
            policy.update_batch(*part, weights=given[rows])
        return policy.scores(x, range(4))

    def check(kind, margin, score):
        centre, deviation = moments(rewards, weights, margin)
        events = list(zip(arms, rewards - centre, contexts, weights, strict=True))
        for arm, (mean, bonus) in scores(kind).items():
            expected = score(events, arm, deviation)
            assert mean - centre == pytest.approx(expected[0], abs=1e-6)
            assert bonus == pytest.approx(expected[1], rel=1e-3 if level == 1e6 else 1e-7)

    def ridge(events, arm, alpha):
        model = naive.LinUCB(width, alpha)
        for event in events:
            model.update(*event)
        return model.score(arm, x)

    def hybrid(events, arm, deviation):
        shortfall = max(-naive.hybrid_score(events, bare, 3, 0 * x)[0], 0)
        alpha = np.hypot(factor * deviation, np.sqrt(2) * shortfall)
        return naive.hybrid_score(events, bare, arm, x, alpha)

    factor, bare = 0.5 + 1.5 / np.sqrt(width + 1), dict.fromkeys(range(4), (0,))
    check(fb.LinUCB, 0.5, lambda events, arm, sd: ridge(events, arm, factor * sd))
    check(fb.LinGreedy, 3, lambda events, arm, _: ridge(events, arm, 0))
    check(fb.LinTS, 3, lambda events, arm, _: naive.lints_score(events, arm, x, 0.5))
    check(partial(fb.HybridLinUCB, arm_features=1), 0.5, hybrid)


def test_without_an_intercept_the_prior_stays_at_zero():
    events = traffic(25)
    alpha = np.hypot((0.5 + 1.5 / np.sqrt(3)) * events[1].std(), np.sqrt(2) * events[1].mean())
    policy, textbook = (fb.LinUCB(3, alpha=each, intercept=False) for each in (None, alpha))
    assert_alike(singly(policy, *events), singly(textbook, *events))


@every_level
def test_ucb1_and_softmax_follow_their_formulas(level):
    events = traffic(level)
    deviation = events[1].std()
    assert_alike(singly(fb.UCB1(), *events), singly(fb.UCB1(deviation), *events))
    temperature = np.mean(deviation / np.sqrt(np.bincount(events[0])))
    assert_alike(singly(fb.Softmax(), *events), singly(fb.Softmax(temperature), *events))


@pytest.mark.parametrize("reward", [0.0, 1.0, 0.3, -175.0])
def test_while_all_rewards_are_equal_alpha_grows_with_their_number(reward):
    events = [0] * 9, [reward] * 9, np.ones((9, 3))
    textbook = singly(fb.LinUCB(3, alpha=0.3 * (abs(reward) or 1)), *events)
    assert_alike(singly(fb.LinUCB(3), *events), textbook)
    (batched := fb.LinUCB(3)).update_batch(*events)
    assert_alike(batched, textbook)
    joiner = fb.Joiner(fb.LinUCB(3), 100)
    for x in events[2]:
        joiner.shown(decision := joiner.policy.decide(x, [0], now=0))
        joiner.reward(decision.id, 0, reward, now=0)
    assert_alike(joiner.policy, textbook)


@every_policy
@every_level
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_batch_equals_single_updates(make, level, is_weighted):
    arms, rewards, contexts = traffic(level, 403)
    weights = np.arange(403) % 4 / 2 if is_weighted else None
    policy = make()
    for rows in slice(0, 2), slice(2, 150), slice(150, None):
        part = arms[rows], rewards[rows], contexts[rows]
        policy.update_batch(*part, weights=weights[rows] if is_weighted else None)
    assert_alike(policy, singly(make(), arms, rewards, contexts, weights))


@every_policy
@pytest.mark.parametrize("ones", [2, 5, 8, 9])
def test_round_numbers_fall_on_no_edge(make, ones):
    arms, _, contexts = traffic(0)
    for seed in range(5):
        rewards = np.random.default_rng(seed).permutation(np.arange(200) % 10 < ones) * 1.0
        (policy := make()).update_batch(arms, rewards, contexts)
        assert_alike(policy, singly(make(), arms, rewards, contexts))


@every_policy
@pytest.mark.parametrize("level", [0, 25, -175])
@pytest.mark.parametrize("half_life", [None, 40])
def test_late_rewards_equal_prompt_ones(make, level, half_life):
    arms, rewards, contexts = traffic(level)
    joiner, made = fb.Joiner(make(half_life=half_life), 100), []
    for row in range(220):
        if row < 200:
            made.append(joiner.policy.decide(contexts[row], [arms[row]], now=0))
            joiner.shown(made[-1])
        if row >= 20:
            joiner.reward(made[row - 20].id, arms[row - 20], rewards[row - 20], now=0)
    assert_alike(joiner.policy, singly(make(half_life=half_life), arms, rewards, contexts))


@every_policy
@every_level
@pytest.mark.parametrize("has_base", [False, True])
def test_copies_at_different_levels_merge_exactly(make, level, has_base):
    base = singly(make(), *traffic(level - 3, 60 * has_base))
    whole, parts = copy.copy(base), []
    for seed in 1, 2, 3:
        events = traffic(level + 3 * seed, 60, seed)
        parts.append(singly(copy.copy(base), *events))
        singly(whole, *events)
    merged = fb.merge(parts, base=base if has_base else None)
    assert_alike(merged, whole)
    assert_alike(singly(merged, *traffic(level)), singly(whole, *traffic(level)))


@pytest.mark.parametrize(
    "make",
    [
        *POLICIES.values(),
        partial(fb.LinUCB, 3, half_life=50),
        partial(fb.NeuralLinear, 3, hidden=7),
        partial(fb.Hierarchical, fb.LinUCB(3), [fb.HybridLinUCB(3, 1), fb.Softmax()]),
    ],
)
def test_a_saved_policy_goes_on_to_the_digit(make, tmp_path):
    policy = singly(make(seed=1), *traffic(-175))
    policy.save(tmp_path / "policy.fb")
    copies = [fb.load(tmp_path / "policy.fb"), pickle.loads(pickle.dumps(policy)), policy]
    assert copies[0].scores(X) == copies[1].scores(X) == policy.scores(X)
    later = [singly(each, *traffic(-170)).scores(X) for each in copies]
    assert later[0] == later[1] == later[2]


@pytest.mark.parametrize("kind", [fb.LinUCB, fb.LinTS, partial(fb.HybridLinUCB, arm_features=1)])
@pytest.mark.parametrize("width", [3, 12, 40])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_shortcuts_change_no_choice(kind, width, scale):
    rng, rows = np.random.default_rng(0), 6000
    arms, contexts = rng.integers(60, size=rows), rng.normal(size=(rows, width)) / width**0.5
    rewards = scale * (50 + (rng.normal(size=(60, width))[arms] * contexts).sum(1))
    policy = kind(width, seed=1)
    policy.update_batch(arms[:3000], rewards[:3000], contexts[:3000])
    chosen = copy.copy(policy).select_batch(contexts[:200]).tolist()
    assert chosen == list(map(copy.copy(policy).select, contexts[:200]))
    if kind is not fb.LinTS:
        totals = score_rows(policy, contexts[:200]).sum(0)
        assert chosen == [policy.arms[place] for place in totals.argmax(1)]
        log = fb.Log(arms[3000:], rewards[3000:], contexts[3000:], propensities="uniform")
        result, matched = fb.replay(policy, log, runs=1), 0
        for arm, reward, x in zip(
            arms[3000:].tolist(), rewards[3000:], contexts[3000:], strict=True
        ):
            scores = policy.scores(x)
            if arm == max(scores, key=lambda each: sum(scores[each])):
                policy.update(arm, reward, x)
                matched += 1
        assert result.n_matched == matched > 20


def test_scores_for_many_rows_include_the_centre():
    policy = singly(fb.LinGreedy(3), *traffic(1e4))
    means = [score.mean for score in policy.scores(X).values()]
    np.testing.assert_allclose(score_rows(policy, X[None])[0, 0], means, rtol=1e-12)


@pytest.mark.parametrize("piece", [1, 100, 2000])
def test_moving_the_centre_keeps_ill_scaled_features_exact(piece):
    rng, policy = np.random.default_rng(0), fb.LinUCB(5)
    column = 1e5 + 100 * rng.normal(size=2000)
    rows = np.c_[rng.random((2000, 2)), column, column, 1.7e9 + 40 * np.arange(2000)]
    rewards = 25 + np.linspace(0, 9, 2000) + rng.normal(size=2000)
    for part in np.split(np.arange(2000), 2000 // piece):
        policy.update_batch([0] * piece, rewards[part], rows[part])
    (centre, deviation), full = moments(rewards, None, 0.5), np.c_[np.ones(2000), rows]
    alpha = (0.5 + 1.5 / np.sqrt(6)) * deviation
    exact = naive.exact_scores(full, rewards - centre, full[::200], alpha)
    exact[:, 0] += centre
    assert np.abs([policy.scores(x)[0] for x in rows[::200]] - exact).max() < 1e-9


def test_an_old_lingreedy_gains_the_centre():
    old = fb.load(line_up.FIXTURES / "saved" / "format1-LinGreedy.fb")
    old.update_batch(*traffic(1e6))
    assert [score.mean for score in old.scores(X, range(3)).values()] == pytest.approx(
        [1e6] * 3, abs=5
    )


@pytest.mark.parametrize("rate", [0.001, 0.999])
def test_logistic_estimates_reach_extreme_rates(rate):
    rng, rows = np.random.default_rng(0), 100_000
    events = rng.integers(5, size=rows), rng.random(rows) < rate, rng.normal(size=(rows, 3))
    (policy := fb.LogisticUCB(3)).update_batch(*events)
    means = np.array([score.mean for score in policy.scores(np.zeros(3)).values()])
    assert np.minimum(means, 1 - means).mean() == pytest.approx(0.001, rel=0.5)
    (batched := fb.LogisticUCB(3)).update_batch(*(start := [each[:3000] for each in events]))
    assert_alike(batched, singly(fb.LogisticUCB(3), *start))


def test_only_the_fixed_default_continues_a_default_policy():
    def team(router, *experts, **options):
        return fb.Hierarchical(fb.UCB1(router), map(fb.Softmax, experts), **options)

    wanted = team(None, None, 0.3)
    assert wanted._is_continued_by(team(None, None, 0.3))
    assert wanted._is_continued_by(team(1.0, 0.1, 0.3))
    assert not wanted._is_continued_by(team(0.5, 0.1, 0.3))
    assert not wanted._is_continued_by(team(1.0, 0.1, 0.1))
    assert not wanted._is_continued_by(team(1.0, 0.1))
    assert not wanted._is_continued_by(team(1.0, 0.1, 0.3, epsilon=0.1))
    assert not wanted._is_continued_by(fb.UCB1())
    assert not fb.UCB1(1.0)._is_continued_by(fb.UCB1())


def test_an_unchanged_program_opens_its_old_folder(tmp_path):
    shutil.copytree(line_up.FIXTURES / "format1-default-linucb", tmp_path / "state")
    textbook = singly(fb.LinUCB(1, alpha=0.2), "ab", [20, 25], [[0.5]] * 2)
    with fb.serving.Local(tmp_path / "state", fb.LinUCB(1)) as bandit:
        assert bandit.policy.alpha == 0.2
        assert bandit.policy.scores([0.5])["b"] == pytest.approx(textbook.scores([0.5])["b"])
