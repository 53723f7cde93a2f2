import copy

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from line_up import (
    AUTO,
    FADING,
    NEURAL,
    ORDER_FREE,
    POLICIES,
    X,
    all_but,
    only,
    scores,
    traffic,
    trained,
)

import fastbandit as fb


@given(
    name=st.sampled_from(ORDER_FREE),
    sizes=st.lists(st.sampled_from([0, 1, 5, 200]), min_size=1, max_size=4),
    from_base=st.booleans(),
)
def test_a_merge_equals_one_policy_that_saw_everything(name, sizes, from_base):
    base = trained(POLICIES[name]) if from_base else POLICIES[name]()
    whole, *shards = (copy.copy(base) for _ in range(len(sizes) + 1))
    for seed, (shard, size) in enumerate(zip(shards, sizes, strict=True)):
        for each in shard, whole:
            each.update_batch(*traffic(size, seed + 1))
            each.add_arms([f"idle {seed}"])
    before = [scores(shard).tolist() for shard in shards]
    merged = fb.merge(shards, base=base if from_base else None)
    assert set(merged.arms) == set(whole.arms)
    for each in merged, whole:
        each.update_batch(*traffic(9))
    np.testing.assert_allclose(scores(merged), scores(whole), rtol=1e-9, atol=1e-12)
    assert [scores(shard).tolist() for shard in shards] == before


def test_an_arms_own_prior_counts_once():
    shards = [fb.Thompson({"a": (10, 20)}) for _ in range(3)]
    for shard in shards:
        shard.update("a", 1)
    assert fb.merge(shards).scores()["a"].mean == 13 / 33


@pytest.mark.parametrize("base_rows", [0, 3, 900])
def test_ill_scaled_models_merge_within_1e9_of_exact(base_rows):
    rng, base = np.random.default_rng(0), fb.LinUCB(5, alpha=0.2)
    column = 1e5 + 100 * rng.normal(size=2000)
    rows = np.c_[rng.random((2000, 2)), column, column, 1.7e9 + 40 * np.arange(2000)]
    rewards, arms = rng.integers(2, size=2000).astype(float), np.zeros(2000, int)
    base.update_batch(arms[:base_rows], rewards[:base_rows], rows[:base_rows])
    shards = [copy.copy(base) for _ in range(3)]
    for shard, part in zip(shards, np.split(np.arange(base_rows, 2000), [1, 500]), strict=True):
        shard.update_batch(arms[part], rewards[part], rows[part])
    merged, full = fb.merge(shards, base=base), np.c_[np.ones(2000), rows]
    exact = naive.exact_scores(full, rewards, full[::200])
    assert np.abs([merged.scores(x)[0] for x in rows[::200]] - exact).max() < 1e-9


def test_a_merged_model_still_skips_only_losers():
    rng, shards = np.random.default_rng(0), [fb.LinUCB(20) for _ in range(2)]
    for shard in shards:
        shard.update_batch(rng.integers(30, size=3000), rng.random(3000), rng.random((3000, 20)))
    merged = fb.merge(shards)
    for x in rng.random((50, 20)):
        totals = {arm: sum(score) for arm, score in merged.scores(x).items()}
        assert merged.select(x) == max(totals, key=totals.get)


@only(FADING | NEURAL | AUTO)
def test_policies_that_depend_on_the_order_of_events_are_refused(make):
    with pytest.raises(ValueError, match="the order of its events"):
        fb.merge([trained(make), trained(make)])


@all_but(FADING | NEURAL | AUTO)
def test_an_arm_that_one_shard_removed_stays_removed(make):
    base = trained(make)
    one, other = copy.copy(base), copy.copy(base)
    one.remove_arms(["a"])
    assert set(fb.merge([other, one], base=base).arms) == {"b", 3, 4}


@all_but(FADING | NEURAL | AUTO)
def test_what_cannot_be_merged_is_refused(make):
    policy, later = trained(make), trained(make)
    later.update("a", 1, X)
    for policies, base, cause in (
        ([policy, policy], None, "given twice"),
        ([], None, "at least one"),
        (policy, None, "a list of policies"),
        ([policy, "other"], None, "a fastbandit policy"),
        ([policy, trained(make, epsilon=0.5)], None, "equal settings"),
        ([policy, fb.LinUCB(9)], None, "one kind"),
        ([policy, trained(make)], later, "grow from base"),
        ([make(), make()], later, "grow from base"),
    ):
        with pytest.raises((ValueError, TypeError), match=cause):
            fb.merge(policies, base=base)


def test_schemas_in_another_order_are_refused():
    with pytest.raises(ValueError, match="equal settings"):
        fb.merge([fb.LinUCB({"a": float, "b": float}), fb.LinUCB({"b": float, "a": float})])
