"""Interest selection, and what a Feed adds to its channels."""

import numpy as np
import pytest

import fastbandit as fb

CALLS = 2000


@pytest.mark.parametrize("library", ["fastbandit", "NumPy"])
@pytest.mark.parametrize("tags", [20, 200])
def test_select(measure, tags, library):
    rng, selector = np.random.default_rng(0), fb.feed.InterestSelector(0)
    views = rng.geometric(0.05, tags)
    clicks = rng.binomial(views, rng.beta(0.6, 4, tags))
    selector.add("ann", dict(enumerate(zip(views, clicks, strict=True))))
    shapes = {"ann": (1.0 + clicks, 1.0 + views - clicks, np.arange(tags))}

    def with_numpy(user, n):
        successes, failures, names = shapes[user]
        draws = -rng.beta(successes, failures)
        top = draws.argpartition(n)[:n]
        return names[top[draws[top].argsort()]].tolist()

    select = selector.select if library == "fastbandit" else with_numpy
    measure(
        "The feed",
        f"top 10 of {tags} tags",
        library,
        lambda: [select("ann", 10) for _ in range(CALLS)],
        CALLS,
    )


@pytest.mark.parametrize("rules", ["no", "all"])
@pytest.mark.parametrize("kind", [int, str])
def test_request(measure, rules, kind):
    rng, policy = np.random.default_rng(0), fb.LinUCB(5, epsilon=0.05)
    items = list(map(kind, range(10**6, 10**6 + 5000)))
    policy.update_batch(items * 4, rng.random(20_000) < 0.05, rng.random((20_000, 5)))
    lists = [rng.choice(items, 130, replace=False).tolist() for _ in range(97)]
    channels = {
        f"channel{at}": lambda request, count, at=at: lists[(5 * request.user + at) % 97]
        for at in range(5)
    }
    selector, options, seen, x = fb.feed.InterestSelector(), {}, None, rng.random(5)
    for user in range(CALLS):
        selector.add(user, {tag: (tag % 5, 0) for tag in range(20)})
    if rules == "all":
        seen, tags = set(items[100:200]), {item: at % 300 for at, item in enumerate(items)}
        options = {"blocked": set(items[:100]), "interests": selector, "tags": tags}
        options |= {
            "pinned": {1: "notice"},
            "category": {item: at % 12 for at, item in enumerate(items)},
        }
    feed = fb.feed.Feed(channels, policy, dict.fromkeys(channels, 100), **options)
    assert len(feed.decide(0, x, seen=seen).candidates) >= 500

    def job():
        for user in range(CALLS):
            feed.decide(user, x, seen=seen)

    measure(
        "The feed",
        f"10 of 500 candidates, {kind.__name__} ids, {rules} rules",
        "fastbandit",
        job,
        CALLS,
    )
