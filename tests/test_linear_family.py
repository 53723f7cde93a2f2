"""LinTS, GaussianThompson, LinGreedy, LogisticUCB, HybridLinUCB and half_life, against naive."""

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from line_up import replayed_singly
from scipy import integrate, stats

import fastbandit as fb
from fastbandit.evaluation.news import news_day
from fastbandit_kernels.race import normal_chances

pytestmark = pytest.mark.usefixtures("every_build")
ARMS = [0, 1, 2, "cold"]
seeds, widths = st.integers(0, 999), st.sampled_from([1, 3, 7, 8, 19])


def events_of(seed, width, count=64, clicks=False):
    rng = np.random.default_rng(seed)
    rewards = rng.random(count) < 0.3 if clicks else rng.normal(2, 3, count)
    columns = rng.integers(3, size=count), 1.0 * rewards, rng.normal(size=(count, width))
    events = list(zip(*columns, rng.choice([0.5, 1, 2], count), strict=True))
    return events, rng.normal(size=width)


def taught(policy, events, batched=False):
    arms, rewards, contexts, weights = zip(*events, strict=True)
    if batched:
        policy.update_batch(arms, rewards, contexts, weights=weights)
    for arm, reward, x, weight in () if batched else events:
        policy.update(arm, reward, x, weight=weight)
    return policy


def assert_scores(policy, x, reference, tolerance=1e-8):
    found = list(policy.scores(x, ARMS).values())
    np.testing.assert_allclose(found, list(map(reference, ARMS)), rtol=tolerance, atol=tolerance)


def with_fading(events, half_life):
    weights = naive.faded_weights(len(events), half_life)
    return [(*event[:3], event[3] * weight) for event, weight in zip(events, weights, strict=True)]


@given(seeds, widths, st.booleans())
def test_lints(seed, width, batched):
    events, x = events_of(seed, width)
    policy = taught(fb.LinTS(width, alpha=0.7, l2=2), events, batched)
    assert_scores(policy, x, lambda arm: naive.lints_score(events, arm, x, 0.7, 2))


@given(seeds, widths)
def test_lingreedy(seed, width):
    events, x = events_of(seed, width)
    reference = taught(naive.LinUCB(width, alpha=0), events)
    policy = taught(fb.LinGreedy(width), events)
    assert_scores(policy, x, lambda arm: reference.score(arm, x))
    assert policy.select(x, ARMS) == reference.select(x, ARMS)


@pytest.mark.parametrize("width", [1, 7, 19])
def test_logistic(width):
    events, x = events_of(width, width, clicks=True)
    reference = taught(naive.LogisticUCB(width, 0.75, 2), events)
    policy = taught(fb.LogisticUCB(width, l2=2), events, batched=width == 7)
    assert_scores(policy, x, lambda arm: reference.score(arm, x))
    assert policy.select(x, ARMS) == reference.select(x, ARMS)


def described_hybrid(seed, width, **options):
    traits = dict(zip(ARMS, np.random.default_rng(seed).normal(size=(4, 2)), strict=True))
    policy = fb.HybridLinUCB(width, 2, alpha=0.2, l2=2, **options)
    policy.add_arms(traits)
    return policy, traits


@given(seeds, widths, st.booleans())
def test_hybrid(seed, width, described_again):
    (events, x), (policy, traits) = events_of(seed, width, 24), described_hybrid(seed, width)
    taught(policy, events)
    if described_again:
        policy.add_arms(changed := {1: [0.5, -2]})
        traits |= changed
    expected = {arm: naive.hybrid_score(events, traits, arm, x, l2=2) for arm in ARMS}
    assert_scores(policy, x, expected.get)
    assert policy.select(x, ARMS) == max(ARMS, key=lambda arm: sum(expected[arm]))


@pytest.mark.parametrize("alpha", [0, 0.2, 3])
@pytest.mark.parametrize("width", [3, 9, 20])
def test_a_hybrid_skips_no_arm_that_would_win(width, alpha, every_build):
    rng, policy = np.random.default_rng(0), fb.HybridLinUCB(width, 2, alpha=alpha, l2=20)
    traits, x = rng.normal(size=(30, 2)), rng.normal(size=(4000, width))
    shown = rng.geometric(0.2, 4000) % 25  # so that some arms lean on W alone
    policy.add_arms(dict(enumerate(traits)))
    policy.update_batch(shown, (traits[shown] * x[:, :2]).sum(1) + shown % 3, x)
    scores = [policy.scores(row) for row in x[:100]]
    best = [max(of_row, key=lambda arm: sum(of_row[arm])) for of_row in scores]
    assert policy.select_batch(x[:100]).tolist() == best


def test_a_hybrids_equal_arms_tie_where_features_cancel(every_build):
    rng, policy = np.random.default_rng(0), fb.HybridLinUCB(9, 1, alpha=0, intercept=False)
    contexts, gaps = rng.normal(size=(200, 9)), rng.integers(10, size=200)
    contexts[:, 0] = 1.7e9 + np.arange(200)
    contexts[:, 8] = contexts[:, 0] + gaps
    for arm in "ab":
        policy.update_batch([arm] * 100, gaps[:100] - 4.5, contexts[:100])
    assert {policy.probabilities(x)["b"] for x in contexts[100:]} == {0.5}


def test_a_hybrid_takes_arm_features_from_the_log_it_replays():
    day = news_day(20_000)
    policy = fb.HybridLinUCB(5, 5, ties="first")
    found = fb.replay(policy, day, runs=1)
    policy.add_arms(day.arm_features)
    expected = naive.replay(policy, day.arms.tolist(), day.rewards, day.contexts, day.candidates)
    assert (found.n_matched, found.total_reward) == expected


@pytest.mark.parametrize("features", [[1], [1, np.nan], "ab", None])
def test_bad_arm_features_change_nothing(features):
    policy = fb.HybridLinUCB(1, 2)
    with pytest.raises((ValueError, TypeError), match="features of arm 'b'"):
        policy.add_arms({"a": [1, 2], "b": features})
    assert policy.arms == []


@given(seeds, widths, st.sampled_from([4, 32, 64]), st.booleans())
def test_half_life_fades_every_arm_towards_its_prior(seed, width, half_life, batched):
    events, x = events_of(seed, width)
    faded = with_fading(events, half_life)
    reference = taught(naive.LinUCB(width), faded)
    policy = taught(fb.LinUCB(width, alpha=0.2, half_life=half_life), events, batched)
    assert_scores(policy, x, lambda arm: reference.score(arm, x))
    policy = taught(fb.LinTS(width, half_life=half_life), events, batched)
    assert_scores(policy, x, lambda arm: naive.lints_score(faded, arm, x, 0.5))


@pytest.mark.parametrize("width", [2, 9])
def test_half_life_fades_shared_coefficients_too(width):
    (events, x), (policy, traits) = events_of(0, width), described_hybrid(0, width, half_life=32)
    faded = with_fading(events, 32)
    taught(policy, events)
    assert_scores(policy, x, lambda arm: naive.hybrid_score(faded, traits, arm, x, l2=2))


def test_half_life_fades_counts_but_not_their_prior():
    policy = fb.Thompson((2, 3), half_life=16)
    policy.update_batch(["a"] * 8 + ["b"] * 16, [1] * 24)
    left = naive.faded_weights(24, 16)[:8].sum()
    assert policy.scores()["a"].mean == pytest.approx((2 + left) / (5 + left), rel=1e-12)


def test_an_idle_arm_returns_to_the_prior_and_never_passes_it():
    policy, bonuses = fb.LinUCB(1, half_life=5), []
    policy.update_batch(["idle"] * 50, [1] * 50, [[1]] * 50)
    for _ in range(400):
        policy.update("busy", 1, [1])
        bonuses.append(policy.scores([1])["idle"].bonus)
    prior = policy.scores([1], ["cold"])["cold"]
    assert max(bonuses) <= prior.bonus * (1 + 1e-12)
    assert policy.scores([1])["idle"] == prior


@pytest.mark.parametrize("make", [lambda **o: fb.LinTS(1, **o), fb.Thompson, fb.UCB1])
def test_a_late_correction_fades_by_its_age(make):
    joiner, direct = fb.Joiner(make(half_life=40), 10), make(half_life=40)
    joiner.shown(decision := joiner.policy.decide([1], ["a"], now=0))
    direct.update("a", 1, [1])
    for policy in joiner.policy, direct:
        policy.update_batch(["a", "b"] * 30, [0, 1] * 30, [[0.5]] * 60)
    joiner.reward(decision.id, "a", now=1)
    found, expected = (list(policy.scores([1]).values()) for policy in (joiner.policy, direct))
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (-1000, 1), (0, 1e-6), (5e4, 1e3)])
def test_gaussian_thompson_needs_no_scale(shift, scale):
    policy, rng, chosen = fb.GaussianThompson(arms=range(3), seed=0), np.random.default_rng(0), []
    for noise in rng.normal(size=3000):
        chosen.append(policy.select())
        policy.update(chosen[-1], shift + scale * ((0, 0.5, 0.1)[chosen[-1]] + noise))
    assert chosen[-500:].count(1) > 400


@given(st.lists(st.tuples(st.floats(-2, 2), st.floats(0.05, 3)), min_size=1, max_size=4))
def test_normal_chances_match_adaptive_quadrature(pairs):
    means, spreads = np.array(pairs).T
    z = np.linspace(-9, 9, 4001)
    below = stats.norm.cdf(means[0] + spreads[0] * z[:, None], means[1:], spreads[1:]).prod(1)
    expected = integrate.simpson(below * stats.norm.pdf(z), x=z)
    assert normal_chances(np.array(pairs))[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("gap", [0.002, 1, 2.7, 4.5])
def test_draws_are_normal_in_the_middle_and_the_tails(gap):
    policy = fb.LinTS(1, seed=0)
    policy.update_batch([0, 1] * 200, np.tile([-1, -1, 1, 1], 100), [[0]] * 400)
    policy.update(0, 201 * gap * policy.scores([0])[0].bonus, [0])
    chance, draws = policy.probabilities([0])[1], 2_000_000
    found = (policy.select_batch(np.zeros((draws, 1))) == 1).mean()
    assert abs(found - chance) < 4 * np.sqrt(chance * (1 - chance) / draws)


@pytest.mark.parametrize("epsilon", [0, 0.2])
@pytest.mark.parametrize("kind", [fb.LinTS, fb.LogisticUCB])
def test_replays_shortcuts_change_no_choice(kind, epsilon):
    day, policy = news_day(30_000), kind(5, epsilon=epsilon)
    found = fb.replay(policy, day, runs=1)
    assert (found.n_matched, found.total_reward) == replayed_singly(policy, day)


def test_lints_finds_the_best_arm_among_rewards_far_from_0():
    rng = np.random.default_rng(0)
    rewards = 100 + (rng.random((20_000, 3)) < [0.2, 0.3, 0.7])
    table = fb.environments.Labelled(rng.normal(size=(20_000, 3)), rewards)
    assert fb.simulate(fb.LinTS(3), table, 20_000, runs=12).rewards.min() > 100.6 * 20_000


@pytest.mark.parametrize("width", [2, 11, 15, 30])
@pytest.mark.parametrize("arms", [3, 70])
@pytest.mark.parametrize("kind", [fb.LinTS, fb.LinGreedy, fb.LinUCB])
def test_a_batchs_shortcuts_change_no_choice(kind, arms, width):
    rng = np.random.default_rng(0)
    x, shown, rewards = (
        rng.normal(size=(300, width)),
        rng.integers(arms - 1, size=300),
        rng.random(300),
    )
    policy, twin = (kind(width, arms=range(arms), epsilon=0.1, seed=1) for _ in range(2))
    for each in policy, twin:
        each.update_batch(shown, rewards, x)
    assert policy.select_batch(x).tolist() == list(map(twin.select, x))
