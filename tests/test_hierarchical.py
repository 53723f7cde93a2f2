import naive
import numpy as np
import pytest
from line_up import ARMS, X, replayed_singly, scores, traffic

import fastbandit as fb
from fastbandit.evaluation.news import news_day


def team(experts=2, **options):
    return fb.Hierarchical(fb.LinUCB(5, alpha=0.3), [fb.LinUCB(5, alpha=0.2)] * experts, **options)


@pytest.mark.usefixtures("every_build")
@pytest.mark.parametrize("experts", [1, 3])
def test_replay_equals_the_textbook_loop(experts):
    day = news_day(3000)
    plain = naive.TwoLevel(naive.LinUCB(5, 0.3), [naive.LinUCB(5) for _ in range(experts)])
    expected = naive.replay(plain, day.arms.tolist(), day.rewards, day.contexts, day.candidates)
    found = fb.replay(team(experts, ties="first"), day, runs=1)
    assert (found.n_matched, found.total_reward) == expected
    x, router = day.contexts[0], found.policies[0].router
    np.testing.assert_allclose(router.scores(x)[0], plain.router.score(0, x))


@pytest.mark.usefixtures("every_build")
@pytest.mark.parametrize(
    "policy",
    [
        team(),
        fb.Hierarchical(fb.Thompson(), [fb.LinUCB(5), fb.LogisticUCB(5)]),
        fb.Hierarchical(fb.LinUCB(5), [fb.LinTS(5), team(), fb.UCB1(epsilon=0.1)]),
    ],
)
def test_replays_shortcuts_change_no_choice(policy):
    day = news_day(30_000)
    found = fb.replay(policy, day, runs=1)
    assert (found.n_matched, found.total_reward) == replayed_singly(policy, day)


def specialists(router):
    """Expert 0 wants "a", and experts 1 and 2 want "b"."""
    experts = [fb.LinGreedy(3) for _ in range(3)]
    for expert, arm in zip(experts, "abb", strict=True):
        expert.update(arm, 1, X)
    return fb.Hierarchical(router, experts, seed=0)


def changed_parts(policy, act):
    def states():
        parts = [(policy.router, range(3)), *((expert, ARMS) for expert in policy.experts)]
        return [part.scores(X, arms) for part, arms in parts]

    before = states()
    act()
    return [old != new for old, new in zip(before, states(), strict=True)]


def test_the_probability_is_the_mixtures_and_learn_credits_the_route():
    policy = specialists(fb.Random())
    assert policy.probabilities(X, ["a", "b"]) == pytest.approx({"a": 1 / 3, "b": 2 / 3})
    decisions = [policy.decide(X, ["a", "b"]) for _ in range(60)]
    assert {(d.arm, d.route) for d in decisions} == {("a", 0), ("b", 1), ("b", 2)}
    late = fb.Decision.from_json(next(d for d in decisions if d.route == 2).to_json())
    assert changed_parts(policy, lambda: policy.learn(late, 1)) == [True, False, False, True]


def test_a_bare_update_finds_the_expert_that_would_choose_the_arm():
    router = fb.EpsilonGreedy(0)
    router.update_batch([0, 1, 2], [0.9, 0.1, 0.5])
    policy = specialists(router)
    policy.select(X, ARMS)
    assert changed_parts(policy, lambda: policy.update("b", 1, X)) == [True, False, False, True]
    assert changed_parts(policy, lambda: policy.update(3, 1, X)) == [False, True, False, False]


def test_parts_are_copied_and_merge_one_by_one():
    expert = fb.LinUCB(3)
    shards = [fb.Hierarchical(fb.UCB1(), [expert]) for _ in range(2)]
    whole = fb.LinUCB(3)
    for seed, shard in enumerate(shards):
        for policy in shard, whole:
            policy.update_batch(*traffic(seed=seed))
    assert expert.arms == []
    np.testing.assert_allclose(scores(fb.merge(shards)), scores(whole), rtol=1e-9)


@pytest.mark.parametrize(
    ("router", "experts", "cause"),
    [
        (fb.Random(), [], "from 1 to"),
        (fb.Random(), fb.Random(), "a list of policies"),
        (None, [fb.Random()], "a fastbandit policy"),
        (fb.Random(arms=["x"]), [fb.Random()], "the experts' numbers"),
        (fb.LinUCB(2), [fb.LinUCB(3)], "the same features"),
        (fb.Random(), [fb.Random(arms=[1]), fb.Random()], "the same arms"),
    ],
)
def test_parts_that_do_not_fit_are_refused(router, experts, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fb.Hierarchical(router, experts)


def test_a_seed_settles_the_weights_of_unseeded_networks():
    one, other = (fb.Hierarchical(fb.Random(), [fb.MLPBandit(3)], seed=1) for _ in range(2))
    assert one.scores(X, ARMS) == other.scores(X, ARMS)


@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_nested_experts_get_their_own_rewards(epsilon):
    inner = fb.Hierarchical(fb.Random(), [fb.EpsilonGreedy(0), fb.EpsilonGreedy(1)])
    served = fb.Hierarchical(fb.Random(), [inner, inner], epsilon=epsilon, seed=0)
    log = fb.Log(*traffic(4000), propensities="uniform")
    replayed = fb.replay(served, log, runs=1).policies[0]
    for _ in range(1000):
        served.learn(fb.Decision.from_json(served.decide(None, ARMS).to_json()), 1)
    for policy in served, replayed:
        leaves = [leaf for expert in policy.experts for leaf in expert.experts]
        assert all(190 < leaf._export()["total_weight"] < 310 for leaf in leaves)
