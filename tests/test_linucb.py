"""The linear kernels against slow references, on every build that this CPU runs."""

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastbandit as fb

pytestmark = pytest.mark.usefixtures("every_build")
WIDTHS = [*range(1, 18), 23, 24, 33, 70]


def contexts(rng, rows, features, density=1.0):
    return rng.normal(size=(rows, features)) * (rng.random((rows, features)) < density)


def pair(rng, features, arms, rows, density=1.0, **settings):
    ours, reference = (
        fb.LinUCB(features, ties="first", **{"alpha": 0.2} | settings),
        naive.LinUCB(features, **settings),
    )
    shown, rewards = rng.integers(arms, size=rows), rng.normal(size=rows)
    seen, weights = contexts(rng, rows, features, density), rng.uniform(0, 2, rows)
    for batch in slice(rows // 3), slice(rows // 3, -20):
        ours.update_batch(shown[batch], rewards[batch], seen[batch], weights=weights[batch])
    for row in range(rows):
        reference.update(shown[row], rewards[row], seen[row], weights[row])
        if row >= rows - 20:
            ours.update(shown[row], rewards[row], seen[row], weight=weights[row])
    return ours, reference


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("features", WIDTHS)
def test_scores_match_the_reference(features, intercept):
    rng = np.random.default_rng(features)
    ours, reference = pair(rng, features, 3, 600, alpha=0.7, l2=3.0, intercept=intercept)
    for x in *contexts(rng, 2, features), *contexts(rng, 2, features, 0.15):
        for arm, score in ours.scores(x, [0, 1, 2, "cold"]).items():
            assert score == pytest.approx(reference.score(arm, x), rel=1e-9, abs=1e-12)


@given(
    features=st.sampled_from(WIDTHS),
    arms=st.sampled_from([1, 3, 20, 70]),
    rows=st.sampled_from([40, 1500]),
    density=st.sampled_from([1.0, 0.25, 0.08]),
    alpha=st.sampled_from([0.0, 0.2, 5.0]),
    l2=st.sampled_from([0.01, 1.0, 100.0]),
    intercept=st.booleans(),
    seed=st.integers(0, 99),
)
def test_no_shortcut_loses_the_best_arm(features, arms, rows, density, seed, **settings):
    rng = np.random.default_rng(seed)
    ours, _ = pair(rng, features, arms, rows, density, **settings)
    offered = rng.permutation(arms + 3).tolist()
    probes = contexts(rng, 70, features, density)
    chosen = [ours.select(x, offered) for x in probes]
    for arm, x in zip(chosen, probes, strict=True):
        totals = {arm: sum(score) for arm, score in ours.scores(x, offered).items()}
        assert totals[arm] == pytest.approx(max(totals.values()), abs=1e-12)
    assert ours.select_batch(probes, offered).tolist() == chosen


@pytest.mark.parametrize("features", WIDTHS)
@pytest.mark.parametrize("arms", [5, 50])
def test_arms_in_equal_states_tie_exactly(features, arms):
    rng = np.random.default_rng(0)
    policy, first = fb.LinUCB(features, seed=0), fb.LinUCB(features, ties="first")
    rows, rewards = contexts(rng, 3 * features, features), rng.normal(size=3 * features)
    for arm in range(arms):
        for each in policy, first:
            each.update_batch([arm] * len(rows), rewards, rows)
    probes = contexts(rng, 9, features)
    for x in probes:
        assert set(policy.probabilities(x).values()) == {1 / arms}
    assert first.select_batch(probes).tolist() == [0] * 9


@pytest.mark.parametrize(
    ("features", "arms"), [(1, 4), (5, 20), (8, 9), (11, 70), (15, 8), (20, 12)]
)
@pytest.mark.parametrize("intercept", [True, False])
def test_replay_equals_the_textbook_loop(features, arms, intercept):
    rng, events = np.random.default_rng(features), 900 if arms > 50 else 1500
    pools = [rng.permutation(arms)[: arms - 1].tolist() for _ in range(5)]
    offered = [pools[row * 5 // events] for row in range(events)]
    shown = [rng.choice(pool) for pool in offered]
    rewards, seen = rng.normal(size=events), contexts(rng, events, features)
    log = fb.Log(shown, rewards, seen, candidates=offered, propensities="uniform")
    result = fb.replay(
        fb.LinUCB(features, alpha=0.2, intercept=intercept, ties="first"), log, runs=1
    )
    reference = naive.LinUCB(features, intercept=intercept)
    assert (result.n_matched, result.total_reward) == naive.replay(
        reference, shown, rewards, seen, offered
    )


def ill_scaled(kind, rows, rng):
    plain = rng.random((rows, 3))
    if kind == "repeated column near 1e5":
        column = 1e5 + 100 * rng.normal(size=rows)
        return np.column_stack([plain, column, column])
    if kind == "Unix time":
        return np.column_stack([plain, 1.7e9 + np.sort(rng.integers(86_400, size=rows))])
    if kind == "one-hot":
        return np.eye(5)[rng.integers(5, size=rows)]
    return plain


@pytest.mark.parametrize("kind", ["unit", "repeated column near 1e5", "Unix time", "one-hot"])
@pytest.mark.parametrize("batch", [1, 100, 2000])
def test_ill_scaled_features_stay_within_1e9_of_exact(kind, batch):
    rng = np.random.default_rng(0)
    rows, rewards = ill_scaled(kind, 2000, rng), rng.integers(2, size=2000).astype(float)
    policy = fb.LinUCB(rows.shape[1], alpha=0.2)
    for start in range(0, 2000, batch):
        if batch == 1:
            policy.update("a", rewards[start], rows[start])
        else:
            part = slice(start, start + batch)
            policy.update_batch(["a"] * batch, rewards[part], rows[part])
    probes = ill_scaled(kind, 10, rng)
    exact = naive.exact_scores(np.c_[np.ones(2000), rows], rewards, np.c_[np.ones(10), probes])
    assert np.abs([policy.scores(x)["a"] for x in probes] - exact).max() < 1e-9


@pytest.mark.parametrize("batched", [False, True])
def test_a_million_collinear_updates_match_exact_arithmetic(batched):
    rng = np.random.default_rng(1)
    rows = np.c_[
        ill_scaled("repeated column near 1e5", 250, rng), ill_scaled("Unix time", 250, rng)
    ]
    rewards, policy = rng.integers(2, size=250).astype(float), fb.LinUCB(9, alpha=0.2)
    if batched:
        policy.update_batch(np.zeros(10**6, int), np.tile(rewards, 4000), np.tile(rows, (4000, 1)))
    else:
        events = [0] * 250, rewards.tolist(), list(rows)
        for _ in range(4000):
            list(map(policy.update, *events))
    full = np.c_[np.ones(250), rows]
    exact = naive.exact_scores(full, rewards, full[:10], repeats=4000)
    assert np.abs([policy.scores(x)[0] for x in rows[:10]] - exact).max() < 1e-9


@given(st.lists(st.lists(st.floats(-1e30, 1e30), min_size=4, max_size=4), min_size=1, max_size=30))
def test_extreme_numbers_never_poison_a_model(rows):
    single, batched = fb.LinUCB(3), fb.LinUCB(3)
    for reward, *x in rows:
        single.update("a", reward, x)
    batched.update_batch(["a"] * len(rows), np.array(rows)[:, 0], np.array(rows)[:, 1:])
    for policy in single, batched:
        assert np.isfinite(policy.scores(rows[0][1:])["a"]).all()


def test_lookups_among_many_arms_follow_removal_growth_and_repeats():
    ids = [*range(-3000, 3000), 2**70, "7"]
    policy, rng = fb.LinUCB(1, alpha=0, intercept=False), np.random.default_rng(0)
    means = {}
    for turn in range(6):
        for arm in rng.permutation(np.array(list(means), object))[:500].tolist():
            policy.remove_arms([arm])
            del means[arm]
        ids += range(10**6 * turn + 5000, 10**6 * turn + 8000)
        fresh = [arm for arm in ids if arm not in means and rng.random() < 0.8]
        means |= zip(fresh, rng.random(len(fresh)), strict=True)
        policy.update_batch(fresh, [2 * means[arm] for arm in fresh], np.ones((len(fresh), 1)))
        found = [score.mean for score in policy.scores([1], list(ids)).values()]
        np.testing.assert_allclose(found, [means.get(arm, 0) for arm in ids])
    with pytest.raises(ValueError, match="twice"):
        policy.select([1], [*means, next(iter(means))])
