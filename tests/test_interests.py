import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redis
from feed_quality import WAYS, user_ctr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from line_up import FIXTURES
from servers import eventually

import fastbandit as fb
from fastbandit.evaluation.intervals import mean_interval
from fastbandit.feed import InterestSelector

DAY = 86_400


@pytest.fixture(params=["local", "redis"])
def build(request):
    url = request.getfixturevalue("redis_server").url if request.param == "redis" else None
    made = []

    def selector(**options):
        made.append(InterestSelector(0, redis=url, name=str(len(made)), **options))
        return made[-1]

    yield selector
    for each in made if url else ():
        each._store.client.close()


def test_retirement_frequencies(build):
    selector, expected = build(), {2: 0, 3: 0.8, 4: 0.8, 5: 0.95, 7: 0.95, 8: 0.99, 300: 0.99}
    selector.add("ann", {views: (views, 0) for views in expected} | {"clicked": (20, 0)})
    selector.observe("ann", "clicked", True)
    dropped = Counter(tag for _ in range(4000) for tag in selector.retired("ann"))
    assert not dropped["clicked"]
    for views, chance in expected.items():
        assert abs(dropped[views] / 4000 - chance) <= 4 * np.sqrt(chance * (1 - chance) / 4000)


def test_recall_selects_among_what_its_own_schedule_leaves(build):
    selector = build(retirement={1: 1})
    selector.add(7, {"a": (90, 80), 1: (9, 1), "1": (1, 0)})
    assert selector.recall(7, 3) == (["a", 1], ["1"])
    assert (len(selector.select(7, 9)), selector.select("7", 9)) == (3, [])


@pytest.mark.parametrize("prior", [(1, 1), (0.5, 8)])
def test_the_top_n_follow_the_posteriors(prior):
    rng, selector = np.random.default_rng(0), InterestSelector(0, prior=prior, half_life=None)
    views = rng.integers(12, size=15)
    clicks = rng.binomial(views, 0.3)
    selector.add("ann", dict(enumerate(zip(views, clicks, strict=True))))
    found = np.array([selector.select("ann", 4) for _ in range(20_000)])
    expected = (-rng.beta(prior[0] + clicks, prior[1] + views - clicks, (100_000, 15))).argsort()
    for place in range(4):
        shares = (
            np.bincount(each[:, place], minlength=15) / len(each) for each in (found, expected)
        )
        np.testing.assert_allclose(*shares, atol=0.015)


@pytest.mark.parametrize("ageing", [{"half_life": 5000}, {"half_life": None}, {"day_start": 3600}])
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.booleans(), st.sampled_from([0, 1, 900, 50_000])),
        max_size=25,
    )
)
def test_counts_equal_a_sum_over_the_events(build, ageing, steps):
    selector, now, events = build(**ageing), 0, []
    for tag, clicked, wait in steps:
        selector.observe("ann", tag, clicked, now=(now := now + wait))
        events.append((tag, clicked, now))
    found = selector.counts("ann", now=(now := now + 700))
    assert set(found) == {tag for tag, *_ in events}
    for tag, counts in found.items():
        own = [(c, t) for each, c, t in events if each == tag]
        if "day_start" in ageing:
            own = [(c, t) for c, t in own if (t - 3600) // DAY == (now - 3600) // DAY]
        worth = [0.5 ** ((now - t) / (ageing.get("half_life") or np.inf)) for _, t in own]
        streak = ([c for c, _ in own[::-1]] + [True]).index(True)
        assert counts.streak <= streak
        streak = streak if len(own) - sum(worth) < 0.01 else counts.streak  # unless it has lapsed
        expected = sum(worth), np.dot(worth, [c for c, _ in own]), streak
        assert counts == pytest.approx(expected, rel=1e-5, abs=1e-30)


def test_a_retirement_lapses_as_its_views_fade(build):
    selector = build()
    selector.add("ann", {"golf": (9, 0)}, now=0)
    assert [selector.counts("ann", now=day * DAY)["golf"].streak for day in (0, 2, 9)] == [9, 2, 0]
    selector.observe("ann", "golf", False, now=2 * DAY)
    assert selector.counts("ann", now=2 * DAY)["golf"].streak == 3


def test_past_the_most_tags_the_stalest_goes(build):
    selector = build(max_tags=3, half_life=None)
    for now, tag in enumerate("aaabbbcccadede"):
        selector.observe("ann", tag, True, now=now)
    assert {tag: row.views for tag, row in selector.counts("ann", now=20).items()} == {
        "a": 4,
        "d": 2,
        "e": 2,
    }
    selector.forget("ann")
    assert selector.counts("ann") == {}


def test_a_user_is_idle_from_their_latest_count():
    selector = InterestSelector(idle=100)
    for now in 0, 90:
        selector.observe("ann", "a", True, now=now)
    assert [selector.select("ann", 1, now=now) for now in (189, 191)] == [["a"], []]


def test_idle_users_and_their_tags_leave_memory():
    selector = InterestSelector(idle=100)
    for now in range(5000):
        selector.observe(now, f"tag {now}", True, now=now)
    assert (selector.select(4890, 1, now=5000), selector.select(4900, 1, now=5000)) == (
        [],
        ["tag 4900"],
    )
    assert len(selector._store.profiles) < 120
    assert len(selector._store.tags) < 250


@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_far_ahead_forgets_no_other_user(restarts):
    selector = InterestSelector(half_life=None)
    selector.observe("ann", "a", True, now=1.8e9)
    selector = pickle.loads(pickle.dumps(selector)) if restarts else selector
    for now in 1.9e9, 1.9e9 + 1, 1.8e9 + 2:
        selector.observe("bob", "a", True, now=now)
    assert selector.counts("ann", now=1.8e9 + 3) == {"a": (1, 1, 0)}


def test_threads_lose_no_count(build):
    selector = build(half_life=None)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda i: selector.observe("ann", i % 2, i % 4 == 0), range(2000)))
    assert {tag: counts[:2] for tag, counts in selector.counts("ann").items()} == {
        0: (1000, 500),
        1: (1000, 0),
    }


def test_processes_share_counts_across_a_restart_of_redis(redis_server):
    script = f"""
import fastbandit as fb
selector = fb.feed.InterestSelector(half_life=None, redis={redis_server.url!r})
for i in range(300): selector.add("ann", {{"a": (2, 1), "b": (1, 0)}})
"""
    selector = InterestSelector(half_life=None, idle=1, redis=redis_server.url)
    for _ in range(2):
        writers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
        assert [writer.wait(100) for writer in writers] == [0, 0]
        redis_server.kill()
        with pytest.raises(redis.ConnectionError):
            selector.select("ann", 1)
        redis_server.start()
    assert selector.counts("ann") == {"a": (2400, 1200, 0), "b": (1200, 0, 255)}
    selector.observe("bob", "a", True)
    before = redis_server.client.info()["total_reads_processed"]
    selector.recall("ann", 1), selector.add("ann", {"a": (1, 0), "b": (1, 1)})
    assert redis_server.client.info()["total_reads_processed"] - before == 3  # with this one
    eventually(lambda: not selector.counts("bob"))
    selector._store.client.close()


def test_hundreds_of_threads_may_wait_on_redis_at_once(redis_server):
    selector = InterestSelector(redis=redis_server.url)
    redis_server.client.client_pause(1500)
    with ThreadPoolExecutor(150) as threads:
        list(threads.map(lambda _: selector.observe("ann", "a", True), range(150)))
    assert selector.counts("ann")["a"][0] == pytest.approx(150, rel=0.01)
    selector._store.client.close()


def test_a_saved_selector_goes_on_where_it_stopped(tmp_path):
    selector = InterestSelector(3, retirement={2: 0.5})
    selector.add("ann", {"a": (3, 1), 5: (2, 0), "é": (0, 0)}, now=9)
    selector.observe(2**70, "a", True, now=9)
    selector.select("ann", 2, now=9)
    selector.save(tmp_path / "tags.fb")
    copies = [fb.load(tmp_path / "tags.fb"), pickle.loads(pickle.dumps(selector))]
    futures = [
        [each.counts(2**70, now=99), *(each.recall("ann", 2, now=99) for _ in range(20))]
        for each in (selector, *copies)
    ]
    assert futures[0] == futures[1] == futures[2]
    old = fb.load(FIXTURES / "saved/format1-InterestSelector.fb")
    assert old.counts("ann", now=9) == {"a": (3, 1, 0), 5: (2, 0, 2)}


@pytest.mark.parametrize(
    "call",
    [
        lambda s: s.add("ann", {"b": (1, 1), "a": (1, 2)}),
        lambda s: s.add("ann", {"b": (1, 1), "a": (-1, 0)}),
        lambda s: s.add("ann", {"b": (1, 1), None: (1, 0)}),
        lambda s: s.add("ann", ["a"]),
        lambda s: s.observe("ann", "a", 2),
        lambda s: s.observe(None, "a", True),
        lambda s: s.observe("ann", "a", True, now=1.7e12),
        lambda s: s.select("ann", -1),
    ],
)
def test_bad_input_changes_nothing(call):
    selector = InterestSelector(half_life=None)
    selector.observe("ann", "a", True)
    with pytest.raises((ValueError, TypeError), match=r"got|more clicks than views"):
        call(selector)
    assert selector.counts("ann") == {"a": (1, 1, 0)}


def test_selection_beats_retirement_which_beats_neither():
    rates = [[user_ctr(way, user) for user in range(100)] for way in WAYS[:3]]
    assert all(mean_interval(gains, 0.99)[0] > 0 for gains in np.diff(rates, axis=0))


def test_a_selector_with_no_room_for_tags_refuses_them(monkeypatch):
    monkeypatch.setattr("fastbandit.feed.stores.MAX_TAGS", 2)
    (selector := InterestSelector()).add("ann", {"a": (1, 1), "b": (1, 1)})
    with pytest.raises(ValueError, match="2 distinct tags"):
        selector.add("bob", {"c": (1, 1)})
