"""Auto, untuned, on classification tables, beside rivals that are tuned on each.

    python bench/real_tables.py FOLDER/*.csv.gz [--rivals FILE]

A table has a header and a column `class`; text cells are categories. It is played once in a
shuffled order, with a reward of 1 for the right class. Tuning the rivals is slow, so `--rivals`
keeps their figures in a JSON file, and measures only those that it lacks.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import fastbandit as fb
from fastbandit.schema import Schema

SEEDS = range(2)
# The best two of Bietti, Agarwal and Langford's bake-off, and SquareCB.
VW_EXPLORERS = [
    "--regcbopt --mellowness 0.001 --cb_min_cost -1 --cb_max_cost 0",
    "--epsilon 0",
    "--squarecb --gamma_scale 500",
]
VW_RATES = 0.003, 0.03, 0.3, 3
TREES = {
    **{"learning_rate": 0.15, "num_leaves": 15, "min_data_in_leaf": 5, "feature_fraction": 0.7},
    **{"max_bin": 63, "verbose": -1, "num_threads": 1},
}


def shuffled(path, seed):
    """The features, and each row's class as a number."""
    table = pd.read_csv(path)
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))]
    return table.drop(columns="class"), np.unique(table["class"], return_inverse=True)[1]


def standardised(table):
    """It helps the rivals, and a live policy could not do it."""
    numbers = table.select_dtypes("number")
    return table.assign(**((numbers - numbers.mean()) / numbers.std().replace(0, 1)))


def schema_of(table):
    """Its numbers, and the 255 commonest of its categories' levels."""
    schema, levels = dict.fromkeys(table.select_dtypes("number"), float), Counter()
    for name in table.columns.difference(list(schema)):
        levels.update((name, level) for level in table[name])
    for (name, level), _ in levels.most_common(255):
        schema.setdefault(name, []).append(level)
    return schema


def play(policy, contexts, classes):
    """The share of mistakes, and the seconds for an event."""
    arms, mistakes, began = list(range(classes.max() + 1)), 0, time.perf_counter()
    for x, label in zip(contexts, classes.tolist(), strict=True):
        arm = policy.select(x, arms)
        policy.update(arm, arm == label, x)
        mistakes += arm != label
    return mistakes / len(classes), (time.perf_counter() - began) / len(classes)


def auto(table, classes, seed):
    return play(fb.Auto(schema_of(table), seed=seed), table.to_dict("records"), classes)


def linucb(table, classes):
    x = Schema(schema_of(table)).encode(standardised(table))
    settings = [{"alpha": alpha, "l2": l2} for alpha in (0.1, 0.3, 1) for l2 in (1, 30)]
    return min(play(fb.LinUCB(x.shape[1], seed=0, **each), x, classes)[0] for each in settings)


def vowpal_wabbit(table, classes):
    """Each explorer at each learning rate; then, near the best, with products of features too."""
    from vowpalwabbit import Workspace

    def words(row):
        safe = str.maketrans(" :|", "___")
        return " ".join(
            f"{at}={value.translate(safe)}" if isinstance(value, str) else f"{at}:{value:.5g}"
            for at, value in enumerate(row)
        )

    users = [f"shared |U {words(row)}" for row in standardised(table).itertuples(index=False)]

    def mistakes(explorer, rate, terms):
        options = f"--cb_explore_adf --cb_type mtr -b 22 --quiet {explorer} -l {rate} {terms}"
        model, wrong = Workspace(options), 0
        actions = [model.example(f"|A k{arm}") for arm in range(classes.max() + 1)]
        draws = np.random.default_rng(0).random(len(users))
        for user, label, draw in zip(users, classes, draws, strict=True):
            lines = [model.example(user), *actions]
            chances = model.predict(lines)
            arm = np.cumsum(chances)[:-1].searchsorted(draw * sum(chances), "right")
            wrong += int(arm != label)
            lines[arm + 1] = model.example(f"0:{-int(arm == label)}:{chances[arm]} |A k{arm}")
            model.learn(lines)
        return wrong / len(users), explorer, rate

    least, explorer, rate = min(mistakes(e, r, "-q UA") for e in VW_EXPLORERS for r in VW_RATES)
    near = [(rate / 3, "-q UA"), (rate * 3, "-q UA")]
    if table.shape[1] <= 22:
        near += [(rate * step, "-q UA --cubic UUA") for step in (1 / 3, 1, 3)]
    return min(least, *(mistakes(explorer, *each)[0] for each in near))


def boosted_trees(table, classes):
    """LightGBM for each arm, refitted as the data grows by 15%, with SquareCB's exploration."""
    import lightgbm

    x, arms = pd.get_dummies(table).to_numpy("f4"), classes.max() + 1
    rng, chosen, start = np.random.default_rng(0), np.zeros(len(x), int), 0
    while start < len(x):
        stop = min(len(x), max(start + 20, int(start * 1.15)))
        means = np.ones((stop - start, arms))
        for arm in range(arms):
            if len(rows := np.flatnonzero(chosen[:start] == arm)) >= 10:
                model = lightgbm.train(TREES, lightgbm.Dataset(x[rows], classes[rows] == arm), 40)
                means[:, arm] = model.predict(x[start:stop], num_threads=1)
        means += rng.random(means.shape) * 1e-6
        chances = 1 / (arms + 30 * np.sqrt(start) * (means.max(1, keepdims=True) - means))
        chances[np.arange(len(means)), means.argmax(1)] += 1 - chances.sum(1)
        chosen[start:stop] = (chances.cumsum(1)[:, :-1] < rng.random((len(means), 1))).sum(1)
        start = stop
    return np.mean(chosen != classes)


RIVALS = {"Vowpal Wabbit": vowpal_wabbit, "LinUCB": linucb, "Trees": boosted_trees}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--rivals", type=Path)
    options = parser.parse_args()
    kept = options.rivals
    figures = json.loads(kept.read_text()) if kept and kept.exists() else {}
    print(f"| Table | Auto | {' | '.join(RIVALS)} | Auto over the best | Auto, µs an event |")
    print("|---|" + "---:|" * 6)
    ratios, times = [], []
    for path in options.tables:
        name = path.name.split(".")[0]
        try:
            ours, seconds = np.mean([auto(*shuffled(path, seed), seed) for seed in SEEDS], 0)
        except ValueError as error:
            print(f"| {name} | Refused: {error} |")
            continue
        if name not in figures:
            figures[name] = [rival(*shuffled(path, 0)) for rival in RIVALS.values()]
            if kept:
                kept.write_text(json.dumps(figures))
        ratios.append(ours / min(figures[name]))
        times.append(seconds * 1e6)
        shares = " | ".join(f"{share:.1%}" for share in (ours, *figures[name]))
        print(f"| {name} | {shares} | {ratios[-1]:.2f} | {times[-1]:.0f} |", flush=True)
    print(
        f"\nGeometric mean {np.exp(np.log(ratios).mean()):.2f}, worst {max(ratios):.2f}; loses on "
        f"{sum(ratio > 1 for ratio in ratios)} of {len(ratios)}. Median {np.median(times):.0f} µs "
        f"an event, at most {max(times):.0f}."
    )


if __name__ == "__main__":
    main()
