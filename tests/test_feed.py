import pickle
import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from line_up import X, all_but, trained

import fastbandit as fb
from fastbandit.feed import Feed, InterestSelector


def giving(items):
    return lambda request, count: items


def failing(request, count):
    yield 99
    raise ConnectionError


items = st.lists(st.integers(0, 14), max_size=12)


@given(items, items, items, items, st.integers(1, 8), st.integers(1, 3), st.booleans())
def test_a_page_follows_every_rule(one, other, blocked, seen, k, cap, pins):
    pinned, spare = {2: 3, 4: 20} if pins else {}, list(range(8, 19))
    feed = Feed(
        {"one": giving(one), "other": giving(other)},
        fb.Random(),
        {"one": 3, "other": 4},
        fallback=giving(spare),
        blocked=set(blocked),
        keep=lambda request, item: item != request.user,
        pinned=pinned,
        category=lambda item: item % 3 or None,
        cap=cap,
    )
    page, expected = feed.decide(5, k=k, seen=seen), {}
    held = [item for at, item in pinned.items() if at <= k]
    for name, offered, room in ("one", one, 3), ("other", other, 4), ("fallback", spare, 7):
        fresh = [
            i for i in dict.fromkeys(offered) if i not in {5, *blocked, *seen, *held, *expected}
        ]
        expected |= dict.fromkeys(fresh[: min(room, 7 - len(expected))], name)
    held = [item for item in held if item not in blocked]
    assert page.candidates == (*expected, *held)
    assert page.reasons == tuple(expected.get(arm, "pinned") for arm in page.arms)
    for slot, arm in enumerate(page.arms):
        full = Counter(item % 3 for item in {*page.arms[:slot], *held})
        free = [
            i for i in expected if i not in page.arms[:slot] and (full[i % 3] < cap or not i % 3)
        ]
        assert page.eligible(slot) == ((arm,) if arm in held else tuple(free))
        assert page.probabilities[slot] == pytest.approx(1 / len(page.eligible(slot)))
    if len(page.arms) == k:
        assert all(page.arms[at - 1] == item for at, item in pinned.items() if item in held)
    else:
        full = Counter(item % 3 for item in page.arms)
        assert all(i in page.arms or (i % 3 and full[i % 3] >= cap) for i in expected)
    assert fb.Decision.from_json(page.to_json()) == pickle.loads(pickle.dumps(page)) == page


def capped(policy):
    kinds = {"a": "letter", "b": "letter", 3: "digit", 4: "digit", "notice": "digit"}
    channels = {"all": giving(["a", "b", 3, 4, "new"])}
    return Feed(channels, policy, {"all": 5}, pinned={2: "notice"}, category=kinds, cap=1)


@all_but({"MixedHierarchical"})  # whose earlier slots tell which expert is choosing
def test_probabilities_are_the_policys_among_the_eligible(make):
    policy = trained(make, epsilon=0.3)
    for _ in range(5):
        page = capped(policy).decide("ann", X, k=4)
        assert len(page.arms) == 3
        for slot, arm in enumerate(page.arms):
            assert page.probabilities[slot] == pytest.approx(
                policy.probabilities(X, page.eligible(slot))[arm]
            )
    policy.learn(page, 1)
    assert {"new", "notice"} <= set(policy.arms)


def test_its_log_judges_another_policy_under_the_same_rules():
    rates = {"a": 0.1, "b": 0.9, "new": 0.4, "notice": 0.2}
    joiner, target = fb.Joiner(fb.Softmax(2, seed=0), 1), fb.EpsilonGreedy(0.2, seed=0)
    target.update_batch(list(rates), list(rates.values()))
    feed, pages = capped(joiner.policy), []
    for now in range(3000):
        joiner.shown(page := feed.decide("ann", k=2 + now % 2, now=now))
        pages.append(page)
        for arm in page.arms:
            joiner.reward(page.id, arm, rates[arm], now=now)
    log = pickle.loads(pickle.dumps(joiner)).flush(1e6)
    assert log.candidates[:5] == [
        list(p.eligible(s)) for p in pages[:2] for s in range(len(p.arms))
    ]
    live = [
        rates[arm] for now in range(20_000) for arm in capped(target).decide(1, k=2 + now % 2).arms
    ]
    for estimator in "ips", "dr":
        low, high = fb.evaluate(target, log, estimator=estimator, level=0.999).interval
        assert low - 0.003 < np.mean(live) < high + 0.003 < low + 0.1


def test_a_retired_interest_is_dropped_from_every_channel():
    selector = InterestSelector(retirement={3: 1})
    selector.add("ann", {"golf": (3, 0), "rock": (3, 2)})
    tags = {1: "golf", 2: ["rock", "golf"], 3: ("rock",), 6: "golf"}
    channels = {
        "interest": lambda request, count: {3: f"you like {request.interests[0]}"},
        "hot": giving([1, 2, 4]),
    }
    feed = Feed(
        channels,
        fb.Random(),
        {"interest": 2, "hot": 2},
        fallback=giving([6, 5]),
        interests=selector,
        tags=tags,
    )
    page = feed.decide("ann")
    assert dict(zip(page.arms, page.reasons, strict=True)) == {
        3: "you like rock",
        4: "hot",
        5: "fallback",
    }


def test_retired_interests_are_shown_rather_than_nothing():
    selector = InterestSelector(retirement={1: 1})
    selector.observe("ann", "golf", False)
    feed = Feed({"all": giving([1])}, fb.Random(), {"all": 1}, interests=selector, tags={1: "golf"})
    assert feed.decide("ann").arms == (1,)


@pytest.mark.parametrize("broken", [failing, giving(None), giving([1.5]), giving("ab")])
def test_the_fallback_makes_up_for_a_failing_channel(broken, caplog):
    feed = Feed(
        {"bad": broken, "good": giving([1])},
        fb.Random(),
        {"bad": 2, "good": 1},
        fallback=giving(range(9)),
    )
    for _ in range(5):
        assert feed.decide("ann").candidates == (1, 0, 2)
    assert (feed.failures, len(caplog.records)) == ({"bad": 5}, 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"quotas": {"other": 1}}, "unknown channel"),
        ({"quotas": {"all": 6}}, "fit the budget of 5"),
        ({"quotas": {"all": -1}}, "a quota must be"),
        ({"k": 0}, "k must be"),
        ({"seen": "ab"}, "a set of items"),
        ({"pinned": {0: "a"}}, "position must be"),
        ({"pinned": {1: "a", 2: "a"}}, "only once"),
        ({"x": [1]}, "shape"),
    ],
)
def test_bad_input_changes_nothing(options, cause):
    feed, twin = (capped(fb.LinUCB(3, seed=0)) for _ in range(2))
    with pytest.raises((ValueError, TypeError), match=cause):
        feed.decide("ann", **{"x": X} | options)
    assert [feed.decide(1, X).arms for _ in range(9)] == [twin.decide(1, X).arms for _ in range(9)]


def test_an_empty_page_is_an_error():
    with pytest.raises(LookupError, match="no item is left"):
        Feed({"all": giving([1])}, fb.Random(), {"all": 1}).decide("ann", seen={1})


def test_the_core_never_loads_the_feed():
    script = "import sys, fastbandit as fb, fastbandit.cli; fb.load, fb.replay, fb.serving.Local\n"
    script += "print('fastbandit.feed' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"False\n"


def test_the_example_finds_that_interests_pay():
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples/feed.py"))
    assert example["tuner"].best()["interest"] > 10


@pytest.mark.parametrize("missing", [None, np.nan, np.float32("nan"), pd.NA])
def test_a_missing_category_has_no_cap(missing):
    category = {item: np.int64(1) if item < 3 else missing for item in range(7)}
    feed = Feed({"a": giving(range(7))}, fb.Random(), {"a": 9}, category=category, cap=1)
    assert len(feed.decide("ann").arms) == 5


def test_a_user_whose_every_tag_is_retired_still_gets_a_page():
    interests = InterestSelector(retirement={1: 1})
    interests.observe("ann", "x", False)
    channels = {"a": lambda request, count: [f"{tag}1" for tag in request.interests]}
    feed = Feed(channels, fb.Random(), {"a": 2}, interests=interests, tags={"x1": "x"})
    assert feed.decide("ann").arms == ("x1",)
    with pytest.raises((TypeError, ValueError), match="now"):
        feed.decide("ann", now="noon")
    assert not feed.failures


def test_a_closed_policy_must_know_the_pins():
    with pytest.raises(ValueError, match="'notice' is not among"):
        Feed({"a": giving([1])}, fb.Random(arms=[1]), {"a": 2}, pinned={1: "notice"})
