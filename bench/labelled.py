"""Two labelled tables played as bandits, one decision at a time.

    FASTBANDIT_TEST_DATA=folder python bench/labelled.py

The folder holds UCI's Shuttle as `uci/shuttle.txt.gz` (nine numbers, then the class) and Mushroom
as `uci/mushroom.csv.gz` (the label, then 22 categories).
"""

import os
from functools import cache
from pathlib import Path

import numpy as np

import fastbandit as fb

SEEDS = range(20)  # defaults were chosen on seeds from 100 up
MUSHROOM_STEPS = 2000


def data_file(name):
    return Path(os.environ["FASTBANDIT_TEST_DATA"], "uci", name)


@cache
def shuttle_table():
    table = np.loadtxt(data_file("shuttle.txt.gz"))
    x = table[:, :-1]
    return (x - x.mean(0)) / x.std(0), table[:, -1].astype(int)


@cache
def mushroom_columns():
    return np.loadtxt(data_file("mushroom.csv.gz"), str, delimiter=",").T


@cache
def mushroom_table():
    label, *columns = mushroom_columns()
    x = np.hstack([column[:, None] == np.unique(column) for column in columns])
    return x.astype(float), label == "p"


def shuttle_mistakes(make, seed):
    """Standardised and shuffled, in one pass, with a reward of 1 for the right class."""
    contexts, classes = shuttle_table()
    policy, mistakes = make(contexts.shape[1], arms=range(1, 8), seed=seed), 0
    for row in np.random.default_rng(seed).permutation(len(classes)):
        arm = policy.select(contexts[row])
        policy.update(arm, arm == classes[row], contexts[row])
        mistakes += arm != classes[row]
    return mistakes / len(classes)


def mushroom_reward(make, seed):
    """Eating pays 5, or evenly 5 or -35 if it is poisonous; passing pays 0."""
    contexts, poisonous = mushroom_table()
    policy, total = make(contexts.shape[1], arms=["eat", "pass"], seed=seed), 0
    rng = np.random.default_rng(seed)
    for row in rng.choice(len(contexts), MUSHROOM_STEPS, replace=False):
        arm = policy.select(contexts[row])
        reward = 0 if arm == "pass" else -35 if poisonous[row] and rng.random() < 0.5 else 5
        policy.update(arm, reward, contexts[row])
        total += reward
    return total


if __name__ == "__main__":
    print("| Policy | Shuttle, mistakes | Mushroom, total reward |\n|---|---:|---:|")
    for make in fb.LinUCB, fb.LinTS, fb.MLPBandit, fb.NeuralLinear:
        mistakes = [shuttle_mistakes(make, seed) for seed in SEEDS[:5]]
        rewards = [mushroom_reward(make, seed) for seed in SEEDS]
        print(
            f"| `{make.__name__}` | {np.mean(mistakes):.2%} ({min(mistakes):.2%} to "
            f"{max(mistakes):.2%}) | {np.mean(rewards):,.0f} (sd {np.std(rewards, ddof=1):,.0f}) |",
            flush=True,
        )
