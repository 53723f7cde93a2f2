"""How often replay's 95% interval covers the truth, over simulated logs.

    python bench/interval_coverage.py [LOGS]

The truth is the algorithm's own mean reward over as many decisions as a run matches, taken as the
mean of its values over all the logs.
"""

import sys

import numpy as np

import fastbandit as fb

FEATURES = 3
POLICIES = {
    "Random": fb.Random(),
    "EpsilonGreedy": fb.EpsilonGreedy(),
    "UCB1(0.1)": fb.UCB1(0.1),
    "Thompson": fb.Thompson(),
    "LinUCB": fb.LinUCB(FEATURES),
}
CASES = [(3, 0.2, 3_000), (5, 0.04, 40_000), (10, 0.005, 50_000), (20, 0.04, 40_000)]


def simulated_log(arms: int, rate: float, events: int, seed: int) -> fb.Log:
    taste = rate * np.random.default_rng(1).lognormal(0, 0.4, (arms, FEATURES))
    rng = np.random.default_rng([seed, events])
    contexts, shown = rng.dirichlet(np.full(FEATURES, 0.5), events), rng.integers(arms, size=events)
    clicks = rng.random(events) < (taste[shown] * contexts).sum(1)
    return fb.Log(shown, clicks, contexts, propensities="uniform")


def coverage(arms: int, rate: float, events: int, logs: int) -> list[float]:
    figures = []
    for seed in range(logs):
        table = fb.compare(POLICIES, simulated_log(arms, rate, events, seed), seed=seed)
        figures.append([(result.value, *result.interval) for result in table.values()])
    value, low, high = np.array(figures).transpose(2, 0, 1)
    return list(((low <= value.mean(0)) & (value.mean(0) <= high)).mean(0))


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 300
    print("| Arms | Click rate | Events |", " | ".join(POLICIES), "|")
    print("|---:" * (3 + len(POLICIES)) + "|")
    for case in CASES:
        shares = " | ".join(f"{share:.0%}" for share in coverage(*case, count))
        print("| {} | {:.1%} | {:,} |".format(*case), shares, "|", flush=True)
