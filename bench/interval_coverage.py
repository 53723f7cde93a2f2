"""How often 95% intervals cover the truth, and equal policies are called different.

    python bench/interval_coverage.py [LOGS [estimators] [slates] [replay]]

For replay, the truth is the algorithm's own mean reward over as many decisions as a run matches,
taken as the mean of its values over all the logs. For the estimators it is known.
Slates are slow to simulate, and get a fifth as many logs.
"""

import sys

import numpy as np
from slate_worlds import World

import fastbandit as fb

FEATURES = 3
POLICIES = {
    "EpsilonGreedy": fb.EpsilonGreedy(),
    "Random": fb.Random(),
    "UCB1(0.1)": fb.UCB1(0.1),
    "Thompson": fb.Thompson(),
    "LinUCB": fb.LinUCB(FEATURES),
    # The first one's equal, which draws otherwise: its one expert does the choosing.
    "twin": fb.Hierarchical(fb.Random(), [fb.EpsilonGreedy()]),
}
REPLAY_CASES = [(3, 0.2, 3_000), (5, 0.04, 20_000), (10, 0.005, 30_000)]
# Arms, click rate, events, and the logger's tilt away from the best arms.
ESTIMATOR_CASES = [
    (3, 0.2, 500, 0),
    (5, 0.04, 5_000, 1),
    (5, 0.04, 5_000, 4),
    (10, 0.005, 5_000, 0),
    (10, 0.005, 5_000, 2),
    (10, 0.005, 50_000, 2),
    (10, 0.005, 50_000, 4),
]
ESTIMATORS = "ips", "snips", "dr"
SLATE_CASES = [
    World(2, "greedy", "softmax"),
    World(3, "reversed", "best", "fading"),
    World(5, "softmax", "random", "spending"),
    World(5, "uniform", "best", "cascade"),
    World(5, "softmax", "softmax", "fading"),
    World(10, "learning", "best"),
    World(10, "uniform", "best"),
    World(10, "greedy", "best", "tastes"),
    World(10, "reversed", "softmax", "fading"),
    World(3, "softmax", "best", "fading", "marginal"),
    World(10, "greedy", "best", "plain", "marginal"),
    World(1, "reversed", "best", "spending", "marginal"),
]


def simulated(arms, rate, events, seed, tilt=0):
    """A log, and every arm's click rate in each of its rows."""
    taste = rate * np.random.default_rng(1).lognormal(0, 0.4, (arms, FEATURES))
    rng = np.random.default_rng([seed, events])
    contexts = rng.dirichlet(np.full(FEATURES, 0.5), events)
    rates, rows = contexts @ taste.T, np.arange(events)
    logger = rates**-tilt / (rates**-tilt).sum(1)[:, None]
    shown = (logger.cumsum(1)[:, :-1] < rng.random(events)[:, None]).sum(1)
    clicks = rng.random(events) < rates[rows, shown]
    propensities = logger[rows, shown] if tilt else "uniform"
    return fb.Log(shown, clicks, contexts, propensities=propensities), rates


def replay_row(arms, rate, events, logs):
    figures, differ = [], 0
    for seed in range(logs):
        table = fb.compare(POLICIES, simulated(arms, rate, events, seed)[0], seed=seed)
        figures.append([(result.value, *result.interval) for result in table.values()])
        differ += table.differences["twin"].verdict != "inconclusive"
    value, low, high = np.array(figures)[:, :-1].transpose(2, 0, 1)
    return [*((low <= value.mean(0)) & (value.mean(0) <= high)).mean(0), differ / logs]


def equal_targets(log, rates):
    """Each takes the best arm for half of the users, and the first arm for the others."""
    best, first = np.eye(rates.shape[1])[rates.argmax(1)], np.eye(rates.shape[1])[0]
    half = (log.contexts[:, :1] * 1e6 % 1) < 0.5
    return {"one": np.where(half, best, first), "other": np.where(half, first, best)}


def estimator_row(arms, rate, events, tilt, logs):
    log, rates = simulated(arms, rate, 4_000_000, logs)
    truth = (rates.max(1) + rates[:, 0]).mean() / 2
    covered, differ = np.zeros((2, len(ESTIMATORS)))
    for seed in range(logs):
        log, rates = simulated(arms, rate, events, seed, tilt)
        targets = equal_targets(log, rates)
        for column, estimator in enumerate(ESTIMATORS):
            table = fb.evaluate(targets, log, estimator=estimator, seed=seed)
            covered[column] += table["one"].interval[0] <= truth <= table["one"].interval[1]
            differ[column] += table.differences["other"].verdict != "inconclusive"
    return [*covered / logs, differ.max() / logs]


def show_slates(logs):
    """Each estimator's coverage, and DR's median width as a share of the truth."""
    columns = (
        "Slots",
        "Logger",
        "Target",
        "Users",
        "Propensities",
        "IPS",
        "SNIPS",
        "DR",
        "DR's width",
    )
    print("\n|", " | ".join(columns), "|\n|---:" + "|---" * 4 + "|---:" * 4 + "|")
    for world in SLATE_CASES:
        truth, policy = world.truth(), world.policy()
        intervals = [
            [fb.evaluate(policy, log, estimator=estimator).interval for estimator in ESTIMATORS]
            for log in map(world.log, range(1000, 1000 + logs))
        ]
        low, high = np.transpose(intervals)
        shares = *((low <= truth) & (truth <= high)).mean(1), np.median((high - low)[-1]) / truth
        names = world.slots, world.logger, world.target, world.users, world.propensities
        print("|", " | ".join([*map(str, names), *map("{:.1%}".format, shares)]), "|", flush=True)


def show(columns, cases, row, logs):
    print(
        "\n|",
        " | ".join([*columns, "Called different"]),
        "|\n" + "|---:" * (len(columns) + 1) + "|",
    )
    for arms, rate, events, *more in cases:
        shares = [f"{share:.1%}" for share in row(arms, rate, events, *more, logs)]
        print(
            f"| {arms} | {rate:.1%} | {events:,} |",
            " | ".join([*map(str, more), *shares]),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    count, shape = int(sys.argv[1]) if sys.argv[1:] else 1000, ["Arms", "Click rate", "Events"]
    tables = sys.argv[2:] or ["estimators", "slates", "replay"]
    if "estimators" in tables:
        show([*shape, "Tilt", *map(str.upper, ESTIMATORS)], ESTIMATOR_CASES, estimator_row, count)
    if "slates" in tables:
        show_slates(max(count // 5, 1))
    if "replay" in tables:
        show([*shape, *list(POLICIES)[:-1]], REPLAY_CASES, replay_row, count)
