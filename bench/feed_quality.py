"""What interest selection, retirement and the quota tuner earn in simulations with known truth.

python bench/feed_quality.py
"""

import numpy as np

import fastbandit as fb
from fastbandit.evaluation.intervals import mean_interval

TAGS, SHOWN, VISITS = 30, 5, 60
WAYS = "neither", "retirement", "selection", "both"
MINUTES, BUDGET = 1440, 500


def user_ctr(way, user):
    """A user has 30 tags, with click rates from Beta(0.6, 4). Each visit shows five of them."""
    rng, selector = np.random.default_rng(user), fb.feed.InterestSelector(user)
    tastes, earned = rng.beta(0.6, 4, TAGS), []
    selector.add(user, dict.fromkeys(range(TAGS), (0, 0)), now=0)
    for now in range(0, 600 * VISITS, 600):
        if way == "selection":
            tags = selector.select(user, SHOWN, now=now)
        elif way == "both":
            tags = selector.recall(user, SHOWN, now=now).tags
        else:
            retired = selector.retired(user, now=now) if way == "retirement" else []
            tags = sorted(rng.permutation(TAGS).tolist(), key=retired.__contains__)[:SHOWN]
        selector.add(user, {tag: (1, int(rng.random() < tastes[tag])) for tag in tags}, now=now)
        earned.extend(tastes[tags])
    return np.mean(earned)


class Channels:
    """Each channel's items wear out as its quota grows. The click rate swings by half each day."""

    def __init__(self, count, seed):
        self.rng = np.random.default_rng(seed)
        self.worth, self.depth = (
            self.rng.lognormal(0, 0.6, count),
            self.rng.uniform(0.4, 2, count) / count,
        )
        self.names, self.even = (
            [f"channel {number}" for number in range(count)],
            np.full(count, BUDGET / count),
        )

    def ctr(self, quotas):
        def value(own):
            return (self.worth * self.depth * -np.expm1(-own / BUDGET / self.depth)).sum(-1)

        return 0.025 * (1 + value(quotas) / value(self.even))

    def best_ctr(self):
        quotas = np.ones(len(self.names))
        for _ in range(BUDGET - len(quotas)):  # which is exact for concave curves
            quotas[self.ctr(quotas + np.eye(len(quotas))).argmax()] += 1
        return self.ctr(quotas)

    def minute(self, minute, quotas, views=10_000):
        swing = 1 + 0.5 * np.sin(2 * np.pi * minute / MINUTES)
        return self.rng.binomial(views, swing * self.ctr(quotas)), views


def day_shortfalls(count, seed, controlled=True):
    """From the best click rate: of the even split, the day's mean, and the final best."""
    world, earned = Channels(count, seed), []
    tuner = fb.feed.QuotaTuner(world.names, BUDGET, seed)
    for minute in range(MINUTES):
        quotas = np.array(list(tuner.propose().values()))
        control = world.minute(minute, world.even) if controlled else (500, 10_000)
        tuner.observe(world.minute(minute, quotas), control)
        earned.append(world.ctr(quotas))
    final = world.ctr(np.array(list(tuner.best().values())))
    return 1 - np.array([world.ctr(world.even), np.mean(earned), final]) / world.best_ctr()


def spelt(values):
    return "{:.2%} ({:.2%} to {:.2%})".format(np.mean(values), *mean_interval(values, 0.95))


if __name__ == "__main__":
    print("| Interests by | CTR | Over the row above |\n|---|---:|---:|")
    rates = np.array([[user_ctr(way, user) for user in range(1000)] for way in WAYS])
    for row, way in enumerate(WAYS):
        gain = spelt(rates[row] - rates[row - 1]) if row else ""
        print(f"| {way} | {spelt(rates[row])} | {gain} |", flush=True)
    print(
        "\n| Channels | Reward | Even split | During the day | Its best, at the end | Worst day's |"
    )
    print("|---:|---|---:|---:|---:|---:|")
    for count in 3, 10:
        for reward in "treatment less control", "raw CTR":
            days = np.array([day_shortfalls(count, s, reward != "raw CTR") for s in range(20)]).T
            figures = (
                f"{days[0].mean():.1%} | {spelt(days[1])} | {spelt(days[2])} | {days[2].max():.1%}"
            )
            print(f"| {count} | {reward} | {figures} |", flush=True)
