"""Auto beside LinUCB in simulated worlds, and on Mushroom, which `labelled.py` describes.

FASTBANDIT_TEST_DATA=folder python bench/auto_quality.py news rates mushroom
"""

import sys

import labelled
import numpy as np

import fastbandit as fb
from fastbandit.environments import Environment, NewsDay, Scene
from fastbandit.evaluation.news import FULL_DAY_EVENTS, news_day

DAYS = range(100)  # the constants were chosen on seeds from 100 up
ALPHAS = 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 1, 2


class Linear(Environment):
    """Normal contexts, and arms with random lines: log-odds about a click rate, or with `sd`, means
    of normal rewards."""

    def __init__(self, features, arms, rate=None, effect=0.5, sd=None):
        super().__init__(0)
        self.features, self.arms, self.rate, self.effect, self.sd = features, arms, rate, effect, sd

    def scenes(self, steps, seed):
        rng = np.random.default_rng(seed)
        slopes = rng.normal(size=(self.features, self.arms)) / np.sqrt(self.features)
        levels = 0.6 * rng.normal(size=self.arms)
        for start in range(0, steps, 5000):
            x = rng.normal(size=(min(5000, steps - start), self.features))
            means = self.effect * (x @ slopes + levels)
            if self.rate:
                means = 1 / (1 + (1 / self.rate - 1) * np.exp(0.6 * self.effect**2 - means))
            yield Scene(tuple(range(self.arms)), means, len(x), x)


class ScaledNews(NewsDay):
    def __init__(self, rate):
        super().__init__()
        self.factor = rate / 0.04

    def scenes(self, steps, seed):
        for scene in super().scenes(steps, seed):
            yield scene._replace(means=np.minimum(scene.means * self.factor, 1))


def news():
    rows = []
    for seed in DAYS:
        day = news_day(FULL_DAY_EVENTS, seed)
        rates = [
            fb.replay(each, day, runs=1).value for each in (fb.LinUCB(5, alpha=0.2), fb.Auto(5))
        ]
        rows.append([best_click_rate(seed), *rates])
    best, linucb, auto = rows = np.array(rows).T
    again = rows[:, np.random.default_rng(0).integers(len(DAYS), size=(2000, len(DAYS)))].mean(2)
    low, high = np.quantile((again[0] - again[2]) / (again[0] - again[1]), [0.025, 0.975])
    print(
        f"All-knowing {best.mean():.2%}, LinUCB {linucb.mean():.2%}, Auto {auto.mean():.2%}; "
        f"shortfall {(best - auto).mean() / (best - linucb).mean():.2f} of LinUCB's ({low:.2f} to "
        f"{high:.2f}); days from {min(auto / linucb) - 1:+.1%} to {max(auto / linucb) - 1:+.1%}"
    )


def best_click_rate(seed):
    return np.mean([scene.means.max(1).mean() for scene in NewsDay().scenes(57_600, seed)])


def rates():
    worlds = {f"News, {rate:.1%}": (ScaledNews(rate), 216_000) for rate in (0.005, 0.04, 0.2)}
    for rate, steps in (0.005, 200_000), (0.04, 50_000), (0.2, 20_000):
        worlds[f"5 x 10, {rate:.1%}"] = Linear(5, 10, rate), steps
    worlds["20 x 10, 4.0%"] = Linear(20, 10, 0.04), 50_000
    worlds["5 x 100, 4.0%"] = Linear(5, 100, 0.04), 50_000
    worlds["10 x 10, normal"] = Linear(10, 10, effect=1, sd=1), 5000
    print("| World | Steps | Best alpha | Auto over that | Over alpha 0.2 |\n|---|" + "---:|" * 4)
    for name, (world, steps) in worlds.items():
        policies = [fb.Auto(world.features), *(fb.LinUCB(world.features, alpha=a) for a in ALPHAS)]
        runs = [fb.simulate(policy, world, steps, runs=20) for policy in policies]
        best = np.mean([run.reward + run.regret for run in runs])
        auto, *rivals = (best - run.regret for run in runs)  # expected rewards are less noisy
        gains = f"{auto / max(rivals) - 1:+.1%} | {auto / rivals[ALPHAS.index(0.2)] - 1:+.1%}"
        print(f"| {name} | {steps:,} | {ALPHAS[np.argmax(rivals)]} | {gains} |", flush=True)


def mushroom():
    rewards = [labelled.mushroom_reward(fb.Auto, seed) for seed in labelled.SEEDS]
    print(f"Mushroom {np.mean(rewards):,.0f} (sd {np.std(rewards, ddof=1):,.0f})")


if __name__ == "__main__":
    for job in sys.argv[1:]:
        {"news": news, "rates": rates, "mushroom": mushroom}[job]()
