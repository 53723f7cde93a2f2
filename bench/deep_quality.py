"""How well the deep recommenders decide, on simulated data and on Mushroom.

FASTBANDIT_TEST_DATA=folder python bench/deep_quality.py
"""

from functools import partial

import labelled
import numpy as np

import fastbandit as fb
from fastbandit.environments import Labelled

SEEDS = range(5)  # defaults were chosen on seeds from 100 up
HALVES = {"Wide & Deep": {}, "Wide alone": {"deep": False}, "Deep alone": {"wide": False}}


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def shop(seed, rows, levels=30, arms=4):
    """Users, and each arm's click rate for them. Rates bend smoothly with two numbers; and for each
    arm, one pair of city and brand in eight is an exception, which follows no pattern."""
    rng = np.random.default_rng(seed)
    numbers, (city, brand) = rng.normal(size=(rows, 2)), rng.integers(levels, size=(2, rows))
    smooth = np.sin(numbers @ rng.normal(size=(2, arms)) + rng.uniform(0, 7, arms))
    exceptions = rng.choice([-3, 0, 3], (levels, levels, arms), p=[1 / 16, 7 / 8, 1 / 16])
    users = {"age": numbers[:, 0], "spend": numbers[:, 1]}
    users |= {"city": city.astype(str), "brand": brand.astype(str)}
    return users, sigmoid(smooth + exceptions[city, brand] - 1.5)


def shop_click_rate(make, seed, rows=100_000, levels=30):
    """Fits a uniform log, and then chooses for 10,000 other users by its estimates."""
    users, rates = shop(seed, rows + 10_000, levels)
    rng = np.random.default_rng([seed, 1])
    shown = rng.integers(rates.shape[1], size=len(rates))
    clicks = rng.random(len(rates)) < rates[np.arange(len(rates)), shown]
    log = fb.Log(shown, clicks, users, propensities="uniform")
    policy = fb.fit(make(log.features, seed=seed), log[:rows])
    chosen = policy.select_batch(log[rows:].contexts)
    return rates[rows:][np.arange(10_000), chosen].mean()


def catalogue(seed, items, clicks, tastes=8, genres=200):
    """Users click in proportion to popularity times exp(affinity). An item's features are its
    genre's tastes, with noise; a user's are their own. Returns features, users and clicks."""
    rng = np.random.default_rng(seed)
    centres, genre = rng.normal(size=(genres, tastes)), np.arange(items) % genres
    popularity = rng.lognormal(0, 1.5, items)
    features = centres[genre] + 0.3 * rng.normal(size=(items, tastes))
    users, clicked = rng.normal(size=(clicks, tastes)), np.empty(clicks, int)
    pull = np.log(np.bincount(genre, popularity))
    chosen = np.concatenate(
        [
            (part @ centres.T + pull + rng.gumbel(size=(len(part), genres))).argmax(1)
            for part in np.array_split(users, clicks // 10_000 + 1)
        ]
    )
    for each in range(genres):
        members, rows = np.flatnonzero(genre == each), np.flatnonzero(chosen == each)
        clicked[rows] = rng.choice(members, len(rows), p=popularity[members] / np.exp(pull[each]))
    return features, users, clicked


def recalls(seed, items=100_000, clicks=500_000, held=5000, **settings):
    """How often a held-out click is among the top 50: of the towers, and of the most clicked."""
    features, users, clicked = catalogue(seed, items, clicks + held)
    policy = fb.TwoTowerBandit(8, 8, seed=seed, **settings)
    policy.add_arms(dict(enumerate(features)))
    policy.update_batch(clicked[:clicks], np.ones(clicks), users[:clicks])
    popular = np.argsort(-np.bincount(clicked[:clicks]))[:50]
    found = policy.retrieve_batch(users[clicks:], 50) == clicked[clicks:, None]
    return found.any(1).mean(), np.isin(clicked[clicks:], popular).mean()


def biased_log(seed, rows=40_000):
    """The logger knew who was keen, which the log lacks, and showed those mostly the banner.
    So the banner looks best for all, though the coupon is better wherever x is above 0."""
    rng = np.random.default_rng(seed)
    x, is_keen = rng.uniform(-1, 1, (rows, 1)), rng.random(rows) < 0.5
    banner_chance = np.where(is_keen, 0.9, 0.1)
    is_banner = rng.random(rows) < banner_chance
    rates = 0.2 + 0.5 * is_keen + np.where(is_banner, 0, 0.15 * np.sign(x[:, 0]))
    return fb.Log(
        np.where(is_banner, "banner", "coupon"),
        rng.random(rows) < rates,
        x,
        propensities=np.where(is_banner, banner_chance, 1 - banner_chance),
    )


def right_choices(make, seed, counterfactual):
    policy = fb.fit(make(1, seed=seed), biased_log(seed), counterfactual=counterfactual)
    x = np.linspace(-1, 1, 200)
    return np.mean(policy.select_batch(x[:, None]) == np.where(x > 0, "coupon", "banner"))


def spread(values):
    return f"{np.mean(values):.1%} ({min(values):.1%} to {max(values):.1%})"


def live_click_rate(make, seed, steps=100_000):
    world = Labelled(*shop(seed, steps))
    world.sd = None  # its payoffs are chances of a click
    return fb.simulate(make(world.features), world, steps, runs=1, seed=seed).reward / steps


def mushroom_rewards(**settings):
    """With the table's 22 categories as a schema, so that they are crossed and embedded."""
    columns = labelled.mushroom_columns()[1:]
    schema = {f"c{i}": np.unique(column).tolist() for i, column in enumerate(columns)}

    def make(_, **options):
        return fb.WideDeepBandit(schema, **settings, **options)

    return [labelled.mushroom_reward(make, seed) for seed in labelled.SEEDS]


if __name__ == "__main__":
    print("| Policy | Fitted | Live |\n|---|---:|---:|")
    makers = {name: partial(fb.WideDeepBandit, **half) for name, half in HALVES.items()}
    for name, make in {**makers, "`MLPBandit`": fb.MLPBandit, "`LinUCB`": fb.LinUCB}.items():
        rates = [[way(make, seed) for seed in SEEDS] for way in (shop_click_rate, live_click_rate)]
        print(f"| {name} | {' | '.join(map(spread, rates))} |", flush=True)
    print(f"| All-knowing | {spread([shop(seed, 10**5)[1].max(1).mean() for seed in SEEDS])} | |")
    towers, popular = zip(*map(recalls, SEEDS), strict=True)
    print(f"\nRecall@50: two towers {spread(towers)}, popularity {spread(popular)}\n")
    print("| Policy | Plain | Counterfactual |\n|---|---:|---:|")
    towers = partial(fb.TwoTowerBandit, arm_features=1)
    for make in fb.MLPBandit, fb.NeuralLinear, fb.WideDeepBandit, towers, fb.LinUCB:
        shares = [[right_choices(make, seed, way) for seed in SEEDS] for way in (False, True)]
        print(f"| `{type(make(1)).__name__}` | {' | '.join(map(spread, shares))} |", flush=True)
    print("\n| Mushroom | Total reward | Worst seed |\n|---|---:|---:|")
    for name, settings in {**HALVES, "Wide & Deep, `epsilon=0.02`": {"epsilon": 0.02}}.items():
        rewards = mushroom_rewards(**settings)
        print(f"| {name} | {np.mean(rewards):,.0f} | {min(rewards):,} |", flush=True)
