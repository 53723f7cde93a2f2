"""Input that is spelt otherwise than a policy expects is understood or refused, never dropped."""

import numpy as np
import pytest

import fastbandit as fb
from fastbandit.schema import Schema

ITEMS = {"cheap": [0.0], "dear": [1.0]}
WITH_ITEM_FEATURES = {
    "hybrid": lambda: fb.HybridLinUCB(1, 1),
    "towers": lambda: fb.TwoTowerBandit(1, 1),
    "two levels": lambda: fb.Hierarchical(fb.LinUCB(1), [fb.HybridLinUCB(1, 1), fb.LinUCB(1)]),
}
CALLS = {
    "select": lambda policy, items: policy.select([1.0], items),
    "scores": lambda policy, items: policy.scores([1.0], items),
    "probabilities": lambda policy, items: policy.probabilities([1.0], items),
    "decide": lambda policy, items: policy.decide([1.0], items).arm,
    "one list": lambda policy, items: policy.select_batch([[1.0]], items).tolist(),
    "a list a row": lambda policy, items: policy.select_batch([[1.0]], [items]).tolist(),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("kind", WITH_ITEM_FEATURES)
def test_features_with_candidates_are_refused_where_they_would_matter(kind, call):
    policy = WITH_ITEM_FEATURES[kind]()
    for items in ITEMS, {"a": {"topic": "sport"}}, {"a": None, "b": np.ones(1)}:
        with pytest.raises(TypeError, match=r"come with features.*add_arms"):
            CALLS[call](policy, items)
    assert policy.arms == []
    assert CALLS[call](policy, dict.fromkeys(ITEMS))


@pytest.mark.parametrize("call", CALLS)
def test_other_policies_ignore_them(call):
    given, plain = (CALLS[call](fb.LinUCB(1, seed=0), items) for items in (ITEMS, list(ITEMS)))
    assert given == plain


def test_a_log_does_not_drop_them():
    with pytest.raises(TypeError, match="arm_features"):
        fb.Log(["cheap"], [1], candidates=[ITEMS])


@pytest.mark.parametrize(
    ("levels", "value", "place"),
    [
        ([1, 2, 3], "1", 0),
        ([1, 2, 3], "2.0", 1),
        ([1, 2, 3], np.str_("3"), 2),
        ([0, -5], "-5", 1),
        (["1", "2"], 2, 1),
        (["1", "2"], 2.0, 1),
        (["1", "2"], np.int8(1), 0),
        (["1.0", "2.0"], 2, 1),
        (["0.5", "1.5"], 1.5, 1),
        ([False, True], "true", 1),
        ([False, True], "FALSE", 0),
        (["False", "True"], True, 1),
        (["false", "true"], np.False_, 0),
        ([1, "1"], "1", 1),
        ([1, "1"], 1, 0),
        ([7], "007", None),
        (["007"], 7, None),
        ([1, 2], "4", None),
        ([1, 2], "", None),
        ([1, 2], "1" * 5000, None),
        (["a"], 10**5000, None),
        (["a"], float("inf"), None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_number_and_its_text_are_one_category(levels, value, place):
    expected = [float(at == place) for at in range(len(levels))]
    assert Schema({"c": levels}).encode([{"c": value}]).tolist() == [expected]
    named, plain = (fb.LinUCB({"c": levels}) for _ in range(2))
    named.learn(named.decide({"c": value}, ["a"]), 1.0)
    plain.update("a", 1.0, expected)
    assert named.scores({"c": value}) == named.scores(expected) == plain.scores(expected)
