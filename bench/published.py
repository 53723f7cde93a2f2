"""Published figures beside ours.

    FASTBANDIT_TEST_DATA=folder python bench/published.py

The folder holds the Open Bandit Dataset's sample as `obd/random_all.csv.gz`, and its logger's Beta
priors as `obd/prior_bts.yaml`.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from sklearn.linear_model import LogisticRegression

import fastbandit as fb
from fastbandit.environments import Drifting, Gaussian


@cache
def open_bandit_task():
    """The quickstart's target: how often Thompson sampling puts each item in each position."""
    folder = Path(os.environ["FASTBANDIT_TEST_DATA"], "obd")
    prior = yaml.safe_load((folder / "prior_bts.yaml").read_text())["all"]
    draws = np.random.RandomState(12345).beta(prior["alpha"], prior["beta"], (100_000, 80))
    shares = [np.bincount(items, minlength=80) / 100_000 for items in np.argsort(-draws)[:, :3].T]
    return np.transpose(shares)[None], fb.read_log(folder / "random_all.csv.gz")


def open_bandit(estimator, **options):
    return fb.evaluate(*open_bandit_task(), estimator=estimator, **options)


def rows():
    for name, theirs in ("ips", "0.00455288"), ("snips", "0.00477583"):
        yield f"Open Bandit, {name.upper()}", theirs, f"{open_bandit(name).value:.8f}"
    for name, theirs in ("dm", "0.003545"), ("dr", "0.004727"):
        ours = open_bandit(name, reward_model=LogisticRegression()).value
        yield f"Open Bandit, {name.upper()} with a logistic model", theirs, f"{ours:.6f}"

    greedy = fb.simulate(fb.EpsilonGreedy(0), Gaussian(10), 1000, runs=2000)
    yield (
        "Testbed, the best possible reward",
        "1.54",
        f"{(greedy.reward + greedy.regret) / 1000:.2f}",
    )
    yield "Testbed, greedy's final reward", "about 1", f"{greedy.reward_curve[-100:].mean():.2f}"
    yield "Testbed, greedy finds the best arm", "a third", f"{greedy.best_curve[-1]:.0%}"

    for delay, theirs in (1, 9105), (100, 11_550), (1000, 59_256):
        found = fb.simulate(fb.Thompson(), Drifting(delay=delay), 1_000_000, runs=100)
        ours = f"{found.regret:,.0f} ({found.regret / theirs - 1:+.0%})"
        yield f"Chapelle and Li, Thompson's regret at a delay of {delay:,}", f"{theirs:,}", ours


if __name__ == "__main__":
    print("| Figure | Published | Measured |\n|---|---:|---:|")
    for row in rows():
        print("|", " | ".join(row), "|", flush=True)
