"""Slow, obvious references. They share no code with the package."""

from fractions import Fraction

import mpmath
import numpy as np


class LinUCB:
    def __init__(self, features, alpha=0.2, l2=1.0, intercept=True):
        self.width, self.alpha, self.l2, self.intercept = features + intercept, alpha, l2, intercept
        self.models = {}

    def model(self, arm):
        return self.models.get(arm, (self.l2 * np.eye(self.width), np.zeros(self.width)))

    def vector(self, x):
        return np.r_[1.0, x] if self.intercept else np.asarray(x, float)

    def update(self, arm, reward, x, weight=1.0):
        (a, b), x = self.model(arm), self.vector(x)
        self.models[arm] = a + weight * np.outer(x, x), b + weight * reward * x

    def score(self, arm, x):
        (a, b), x = self.model(arm), self.vector(x)
        return x @ np.linalg.solve(a, b), self.alpha * np.sqrt(x @ np.linalg.solve(a, x))

    def select(self, x, candidates):
        return max(candidates, key=lambda arm: sum(self.score(arm, x)))


class UCB1:
    def __init__(self, alpha):
        self.alpha, self.rewards = alpha, {}

    def update(self, arm, reward, x=None):
        self.rewards.setdefault(arm, []).append(reward)

    def score(self, arm, x=None):
        if arm not in self.rewards:
            return 0.0, np.inf
        own, total = self.rewards[arm], sum(map(len, self.rewards.values()))
        return np.mean(own), self.alpha * np.sqrt(2 * np.log(total) / len(own))

    def select(self, x, candidates):
        return max(candidates, key=lambda arm: sum(self.score(arm)))


def replay(policy, arms, rewards, contexts, candidates):
    """The textbook loop: the number of matches, and their total reward."""
    matched, total = 0, 0.0
    for arm, reward, x, offered in zip(arms, rewards, contexts, candidates, strict=True):
        if policy.select(x, offered) == arm:
            policy.update(arm, reward, x)
            matched, total = matched + 1, total + reward
    return matched, total


def exact_scores(rows, rewards, probes, alpha=0.2, repeats=1):
    """Ridge scores at l2 = 1 from exact sums, solved to 80 digits. Each row counts `repeats`."""
    rows = np.vectorize(Fraction, otypes=[object])(rows)
    rewards = np.vectorize(Fraction, otypes=[object])(rewards)
    with mpmath.workdps(80):
        precise = np.vectorize(lambda f: mpmath.mpf(f.numerator) / f.denominator, otypes=[object])
        a = mpmath.matrix(precise(repeats * (rows.T @ rows)).tolist()) + mpmath.eye(rows.shape[1])
        inverse = a**-1
        theta = inverse * mpmath.matrix(precise(repeats * (rows.T @ rewards)).tolist())
        vectors = [mpmath.matrix(probe.tolist()) for probe in probes]
        return np.array(
            [[(x.T * theta)[0], alpha * mpmath.sqrt((x.T * inverse * x)[0])] for x in vectors],
            float,
        )
