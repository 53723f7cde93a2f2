"""A feed for simulated readers: python examples/feed.py"""

import numpy as np

import fastbandit as fb

TOPICS = "art bikes books cars cats film food golf jazz maps news rock sail tea tech wine".split()  # noqa: SIM905
rng = np.random.default_rng(0)
topic_of = {item: TOPICS[item % len(TOPICS)] for item in range(400)}
likes = {user: set(rng.choice(TOPICS, 4, replace=False)) for user in range(50)}


def by_interest(request: fb.feed.Request, count: int) -> dict[int, str]:
    items = (item for item in rng.permutation(400).tolist() if topic_of[item] in request.interests)
    return {item: f"because you read about {topic_of[item]}" for item in items}


def newest(request: fb.feed.Request, count: int) -> list[int]:
    return rng.permutation(400).tolist()


interests = fb.feed.InterestSelector(seed=0, half_life=1800)
tuner = fb.feed.QuotaTuner(["interest", "new"], 20, seed=0)
joiner = fb.Joiner(fb.LinUCB(1, epsilon=0.1, seed=0), window=60)
control = {"interest": 10, "new": 10}
feed = fb.feed.Feed(
    {"interest": by_interest, "new": newest},
    joiner.policy,
    control,
    fallback=newest,
    blocked={13},
    interests=interests,
    n_interests=4,
    tags=topic_of,
    category=topic_of,
    cap=2,
    pinned={3: "notice"},
)


def visit(user: int, quotas: dict[str, int], now: float) -> tuple[int, int]:
    """Clicks and views."""
    page, clicks = feed.decide(user, [user / 50], k=5, quotas=quotas, now=now), 0
    joiner.shown(page)
    for item in page.arms:
        if item in topic_of:
            clicked = rng.random() < (0.4 if topic_of[item] in likes[user] else 0.02)
            interests.observe(user, topic_of[item], clicked, now=now)
            if clicked:
                joiner.reward(page.id, item, now=now)
                clicks += 1
    return clicks, len(page.arms)


for minute in range(100):
    groups = [
        np.sum([visit(user, quotas, 60 * minute) for user in rng.integers(50, size=25)], axis=0)
        for quotas in (tuner.propose(), control)
    ]
    tuner.observe(treatment=groups[0], control=groups[1])

print("Quotas:", tuner.best())
page = feed.decide(0, [0], k=5, now=6000)
for item, chance, reason in zip(page.arms, page.probabilities, page.reasons, strict=True):
    print(f"{item!s:>6}  p={chance:.3f}  {reason}")
print(fb.evaluate(fb.Random(), joiner.flush(10_000), estimator="snips"))
