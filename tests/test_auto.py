"""Auto: its arithmetic against plain formulas, and what it promises of scales and of drift."""

import pickle

import labelled
import numpy as np
import pytest
from auto_quality import Linear
from hypothesis import given
from hypothesis import strategies as st
from line_up import replayed_singly

import fastbandit as fb
from fastbandit.environments import Labelled
from fastbandit.evaluation.news import news_day
from fastbandit_kernels import auto_priors

GAUGES = 28  # numbers before the memory's own


def common_of(policy):
    return policy._export()["common"][policy._estimator.record_size :]


def rings(rows, seed=0):
    """Three classes that no line tells apart."""
    x = np.random.default_rng(seed).normal(size=(rows, 2))
    return x, np.digitize(np.hypot(*x.T), [0.9, 1.5])


def play(policy, x, payoffs):
    chosen = []
    for context, rewards in zip(x, payoffs, strict=True):
        chosen.append(arm := policy.select(context, range(len(rewards))))
        policy.update(arm, rewards[arm], context)
    return np.array(chosen)


def test_a_revision_gives_each_arm_its_posterior_under_one_prior(monkeypatch):
    for drift in "DRIFT", "SHARED_DRIFT":
        monkeypatch.setattr(auto_priors, drift, 0)
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(400), rng.normal(size=(400, 2)) * [1, 50] + [0, 300]]
    rewards, arms = x @ [1, 2, 0.01] + rng.normal(size=400), np.arange(400) % 4
    centred = x - np.append(0, x[0, 1:])
    grams = [np.zeros((3, 3)), *(centred[arms == a].T @ centred[arms == a] for a in range(4))]
    pulls = [np.zeros(3), *(rewards[arms == a] @ centred[arms == a] for a in range(4))]
    sums = np.c_[np.triu(grams).reshape(5, 9), pulls, np.zeros(5), np.ones(5)]
    traffic = np.vstack([np.triu(sum(grams)), sum(pulls), centred.sum(0)])
    bounds = np.array([x[0, 1:], centred.min(0)[1:], centred.max(0)[1:]])
    moments = {f"m{n}": ((rewards - rewards.mean()) ** n).sum() for n in (2, 3, 4)}
    moments |= {"weight": 400, "mean": rewards.mean()}
    revision = auto_priors.revise(bounds, traffic, sums, np.ones(5), 400, 1, moments, [0, 0])
    u, d, thetas = revision.model
    prior, *posteriors = np.linalg.inv(u * d[:, None] @ u.mT)
    for arm, precision in enumerate(posteriors):
        own = x[arms == arm]
        np.testing.assert_allclose(precision, prior + own.T @ own, rtol=1e-6)
        expected = np.linalg.solve(precision, prior @ thetas[0] + rewards[arms == arm] @ own)
        np.testing.assert_allclose(thetas[1 + arm], expected, rtol=1e-6)


@pytest.mark.parametrize("rows", [300, 17_000])  # the second overfills the memory
def test_local_estimates_are_a_gaussian_process_on_the_nearest_events(rows, every_build):
    (x, classes), policy = rings(rows), fb.Auto(2)
    arms = np.random.default_rng(1).integers(3, size=rows)
    policy.update_batch(arms, arms == classes, x)
    common, query = common_of(policy), np.array([0.7, -0.9])
    share, level, _ = common[GAUGES - 3 : GAUGES]
    centre, inverse, bias, *layer = common[GAUGES + 3 + 24 :][:10].reshape(5, 2)
    points = np.arcsinh((np.vstack([query, x[-16_384:]]) - centre) * inverse) @ layer + bias
    distances = ((points[1:] - points[0]) ** 2).sum(1)
    sharpness = 1.4 / (np.sort(distances)[11] + 1e-6)
    assert share > 0.5
    for arm, record in zip(policy.arms, policy._export()["records"], strict=True):
        own = np.flatnonzero(arms[-16_384:] == arm)
        own = own[np.argsort(distances[own])[:12]]
        near = points[1 + own]
        kernel = 1 / (1 + sharpness * ((near[:, None] - near) ** 2).sum(2)) + 0.1 * np.eye(12)
        weights = np.linalg.solve(kernel, 1 / (1 + sharpness * distances[own]))
        local = level + weights @ ((classes[-16_384:][own] == arm) - level)
        expected = share * local + (1 - share) * (record[:3] @ np.append(1, query))
        assert policy.scores(query)[arm].mean == pytest.approx(expected, abs=1e-7)


def test_it_follows_curves_that_no_line_can():
    world = Labelled(*rings(3000))
    auto, linucb = (fb.simulate(kind(2), world, 3000, runs=1) for kind in (fb.Auto, fb.LinUCB))
    assert auto.regret < 200 < 1000 < linucb.regret


def test_it_keeps_to_the_line_where_that_is_enough():
    for world in Linear(5, 5, 0.05), Linear(5, 5, effect=1, sd=0.1):
        (policy,) = fb.simulate(fb.Auto(5), world, 5000, runs=1).policies
        assert common_of(policy)[GAUGES - 3] == 0


def test_a_wild_early_line_does_not_pass_for_noise_or_a_curve():
    for seed in range(500, 504):  # about one run in 200 meets a feature's first large value early
        for policy in fb.replay(fb.Auto(5), news_day(40_000, seed), runs=60).policies:
            noise, share = common_of(policy)[[4, GAUGES - 3]]
            assert (noise < 0.1, share) == (True, 0)


@pytest.mark.parametrize("is_curved", [False, True])
def test_powers_of_two_on_rewards_and_features_change_no_choice(is_curved):
    (x, classes), rng = rings(600), np.random.default_rng(0)
    payoffs = np.eye(3)[classes] if is_curved else x @ rng.normal(size=(2, 3))
    plain = play(fb.Auto(2, seed=0), x, payoffs)
    assert (play(fb.Auto(2, seed=0), x * [2**20, 2**-20], 128 * payoffs) == plain).all()


@pytest.mark.parametrize("shift", [0, 1000])
def test_any_scale_and_shift_give_about_the_same_result(shift):
    x, classes = rings(2000)
    plain = play(fb.Auto(2, seed=0), x, np.eye(3)[classes])
    moved = play(
        fb.Auto(2, seed=0), x * [3600, 1e-3] + [1.7e9, 5], 100 * np.eye(3)[classes] + shift
    )
    assert np.mean(moved == classes) == pytest.approx(np.mean(plain == classes), abs=0.015)


@pytest.mark.parametrize("rate", [0.005, 0.04, 0.2])
def test_it_matches_a_tuned_linucb_at_any_click_rate(rate):
    world, steps = Linear(3, 5, rate), int(600 / rate)
    auto = fb.simulate(fb.Auto(3), world, steps, runs=6)
    rivals = [fb.simulate(fb.LinUCB(3, alpha=a), world, steps, runs=6) for a in (0.05, 0.2, 0.5)]
    assert auto.regret < min(rival.regret for rival in rivals) + 0.03 * auto.reward


def test_an_abandoned_arm_is_found_again_when_the_world_changes():
    rates = np.repeat([[0.3, 0.1, 0.1], [0.1, 0.1, 0.3]], 20_000, axis=0)
    payoffs = np.random.default_rng(0).random(rates.shape) < rates
    chosen = play(fb.Auto(seed=0), [None] * len(rates), payoffs)
    assert np.mean(chosen[15_000:20_000] == 0) > 0.95
    assert np.mean(chosen[25_000:] == 2) > 0.9


def test_a_rare_early_loss_does_not_close_an_arm():
    policy, rng = fb.Auto(seed=0), np.random.default_rng(0)
    policy.update("risky", -35)
    payoffs = {"safe": np.zeros(1000), "risky": np.where(rng.random(1000) < 0.02, -35, 5)}
    for step in range(1000):
        policy.update(arm := policy.select(None, list(payoffs)), payoffs[arm][step])
    assert policy.select() == "risky"


def test_arms_are_tried_even_where_the_first_ones_suggest_no_better():
    x = np.random.default_rng(0).normal(size=(600, 2))
    for seed in range(20):
        assert play(fb.Auto(2, seed=seed), x, [[10, 11, 12, 13, 20]] * 600)[-1] == 4


@pytest.mark.parametrize("wild", ["feature", "reward"])
def test_one_wild_number_does_little_harm(wild):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3))
    means = x @ rng.normal(size=(3, 5))
    payoffs = means + rng.normal(size=means.shape)
    (x if wild == "feature" else payoffs)[300] = 1e9
    earned = means[np.arange(4000), play(fb.Auto(3, seed=0), x, payoffs)]
    assert earned[2000:].mean() > 0.85 * means[2000:].max(1).mean()


@pytest.mark.parametrize("latest", [np.nan, -1, 301, 302, 1e9])
def test_a_wrong_link_in_a_saved_state_reads_no_stray_memory(latest):
    (x, classes), policy = rings(300), fb.Auto(2, seed=0)
    play(policy, x, np.eye(3)[classes])
    state = policy.__getstate__()
    state["records"][:, 15] = latest
    policy.__setstate__(state)
    assert set(play(policy, x, np.eye(3)[classes])) == {0, 1, 2}


@pytest.mark.parametrize("rows", [110, 2000])
def test_between_revisions_a_late_reward_is_exact(rows):
    (x, classes), policy = rings(rows), fb.Auto(2, seed=0)
    play(policy, x, np.eye(3)[classes])
    twin, joiner = pickle.loads(pickle.dumps(policy)), fb.Joiner(policy, 10, default_reward=0.25)
    joiner.shown(decision := policy.decide(x[0], now=0))
    joiner.reward(decision.id, decision.arm, 1, now=1)
    twin.update(decision.arm, 1, x[0])
    for part in "common", "records":
        np.testing.assert_allclose(policy._export()[part], twin._export()[part], 1e-9, 1e-9)


def test_replays_shortcut_changes_no_choice():
    day = news_day(30_000)
    found = fb.replay(fb.Auto(5), day, runs=1)
    assert (found.n_matched, found.total_reward) == replayed_singly(fb.Auto(5), day)


def test_a_copy_with_a_full_memory_goes_on_alike():
    (x, classes), policy = rings(20_000), fb.Auto(2, seed=0)
    arms = np.arange(len(x)) % 4
    policy.update_batch(arms[:18_000], (arms == classes)[:18_000], x[:18_000])
    policy.remove_arms([0])
    twin = pickle.loads(pickle.dumps(policy))
    for each in policy, twin:
        each.update_batch(arms[18_000:], (arms == classes)[18_000:], x[18_000:])
    assert twin.scores(x[0]) == policy.scores(x[0])


NUMBERS = st.sampled_from([0, 1, -1, 0.5, 1e-30, 1e-300, 1e9, 1e30, -1e30])


@given(st.lists(st.tuples(st.integers(0, 2), NUMBERS, NUMBERS, NUMBERS, NUMBERS), max_size=30))
def test_extreme_numbers_leave_every_score_finite(events):
    policy = fb.Auto(2, arms=range(3))
    for arm, reward, weight, *x in events:
        policy.update(arm, reward, x, weight=abs(weight))
        assert np.isfinite(list(policy.scores(x[::-1]).values())).all()


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="limit is 512"):
        fb.Auto(513)


def test_real_tables(real_data):
    assert labelled.shuttle_mistakes(fb.Auto, 0) < 0.008
    assert np.mean([labelled.mushroom_reward(fb.Auto, seed) for seed in range(5)]) > 4200
