"""decide, Decision and learn, for every policy."""

import copy
import json
import pickle
from collections import Counter

import numpy as np
import pytest
from line_up import ARMS, X, all_but, future, scores, trained

import fastbandit as fb


@all_but({"MixedHierarchical"})  # whose earlier slots tell which expert is choosing
def test_each_slots_probability_is_given_the_slots_before_it(make):
    policy = trained(make, epsilon=0.3)
    for _ in range(20):
        decision = policy.decide(X, [*ARMS, "new", "newer"], k=6)
        for slot, arm in enumerate(decision.arms):
            eligible = [a for a in decision.candidates if a not in decision.arms[:slot]]
            expected = policy.probabilities(X, eligible)[arm]
            assert decision.probabilities[slot] == pytest.approx(expected, abs=1e-12)


def test_slates_come_as_often_as_their_probabilities_say(make):
    policy, draws = trained(make, epsilon=0.5), 3000
    decisions = [policy.decide(X, ARMS, k=2) for _ in range(draws)]
    for (_, chances), count in Counter((d.arms, d.probabilities) for d in decisions).items():
        expected = draws * np.prod(chances)
        assert abs(count - expected) < 4.5 * np.sqrt(expected)


def test_each_slot_explores_on_its_own():
    policy = fb.EpsilonGreedy(0.1, seed=0)
    policy.update_batch(range(50), -np.arange(50))
    slates = [policy.decide(k=10).arms for _ in range(2000)]
    explored_first = [slate for slate in slates if slate[0] > 10]
    assert np.mean([slate[1] == 0 for slate in explored_first]) == pytest.approx(0.9, abs=0.08)
    assert np.mean([slate == tuple(range(10)) for slate in slates]) == pytest.approx(0.36, abs=0.04)


@all_but({"MixedHierarchical"})  # whose update can only guess the expert
def test_learn_equals_an_update_a_slot(make):
    policy, twin = trained(make), trained(make)
    x = np.array(X)
    slate, single = policy.decide(x, ARMS, k=3), policy.decide(x, ARMS)
    x[:] = np.nan  # the decision has its own copy
    policy.learn(slate, np.array([1, 0, 0.5]))
    policy.learn(fb.Decision.from_json(single.to_json()), True)
    for arm, reward in zip([*slate.arms, single.arm], [1, 0, 0.5, 1], strict=True):
        twin.update(arm, reward, X)
    assert policy.scores(X) == twin.scores(X)


def test_deciding_creates_no_state_and_learning_revives_no_arm(make):
    policy = trained(make)
    decision = policy.decide(X, ["a", "new"], k=2)
    np.testing.assert_array_equal(scores(policy), scores(trained(make)))
    assert "new" not in policy.arms
    policy.remove_arms(["a"])
    policy.learn(decision, [1, 1])
    assert set(policy.arms) == {"b", 3, 4, "new"}


def test_learning_passes_over_an_arm_removed_from_a_closed_set(make):
    policy = make(arms=["a", "b"])
    decision = policy.decide(X, k=2)
    policy.remove_arms(["a"])
    policy.learn(decision, 1)
    assert policy.arms == ["b"]
    assert policy.scores(X)["b"].mean > make().scores(X, ["b"])["b"].mean


def test_a_restored_snapshot_repeats_its_choices_but_never_its_ids(make):
    policy = trained(make, epsilon=0.5)
    ours, theirs = (
        [p.decide(X, k=2, now=5) for _ in range(50)] for p in (copy.copy(policy), policy)
    )
    assert [d.arms for d in ours] == [d.arms for d in theirs]
    assert len({d.id for d in ours + theirs}) == 100
    assert ours[0].id < policy.decide(X, now=5.001).id
    assert future(policy) != future(trained(make, epsilon=0.5))


@pytest.mark.parametrize(
    ("policy", "x", "kept"),
    [
        (fb.LinUCB(2), np.float32([1, 0.5]), [1, 0.5]),
        (
            fb.LinUCB({"n": float, "c": [1, "é"]}),
            {"c": np.int8(1), "n": 2, "z": 0},
            {"n": 2, "c": 1},
        ),
        (fb.Random(), {"c": "é", "n": np.float32(2), "junk": [1]}, {"c": "é", "n": 2}),
        (fb.Random(), (1, 2), [1, 2]),
        (fb.Random(), "anything", None),
    ],
)
def test_a_decision_is_frozen_and_survives_json(policy, x, kept):
    decision = policy.decide(x, [7, "7", 2**70], k=3, now=1.5)
    assert json.loads(decision.to_json())["x"] == kept
    assert (decision.time, decision.route, decision.candidates) == (1.5, None, (7, "7", 2**70))
    assert (decision.arm, decision.probability) == (decision.arms[0], 1 / 3)
    copies = fb.Decision.from_json(decision.to_json()), pickle.loads(pickle.dumps(decision))
    assert {decision, *copies} == {decision}
    with pytest.raises(AttributeError):
        decision.arms = ()
    if isinstance(kept, list):
        assert not decision.x.flags.writeable
    elif kept:
        decision.x.clear()
        assert decision.x == kept


@pytest.mark.parametrize(
    "change",
    [{"arms": ["z"]}, {"probabilities": [0]}, {"probabilities": []}, {"time": None}, {"x": ["a"]}],
)
def test_a_tampered_decision_is_refused(change):
    fields = json.loads(fb.Random().decide([1], ["a", "b"]).to_json())
    for text in json.dumps(fields | change), "[1]", "{}", "{":
        with pytest.raises(ValueError, match="a decision's JSON"):
            fb.Decision.from_json(text)
