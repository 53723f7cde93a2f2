"""Simulated logs of slates, and what a target would earn on them. See interval_coverage.py."""

from dataclasses import dataclass
from functools import cache

import numpy as np

import fastbandit as fb
from fastbandit.lists import Lists

ARMS = 20
APPEAL = np.linspace(0.02, 0.12, ARMS)
# Two kinds of user, whose tastes differ.
TASTES = np.array([APPEAL, APPEAL[np.random.default_rng(0).permutation(ARMS)]])


@dataclass(frozen=True)
class World:
    slots: int
    logger: str  # uniform, greedy (a wrong order), reversed, softmax or learning
    target: str  # best, softmax or random
    users: str = "plain"  # or fading with position, cascade, tastes, or spending
    propensities: str = "conditional"  # or marginal
    slates: int = 10_000

    def rates(self, kinds, shown):
        """Of each slot, before any earlier click has ended the visit."""
        rates = TASTES[kinds[:, None], shown]
        fades = self.users in ("fading", "tastes")
        return rates / np.sqrt(np.arange(1, self.slots + 1)) if fades else rates

    def kinds(self, rng, count):
        return rng.integers(2 if self.users == "tastes" else 1, size=count)

    def rewards(self, rng, kinds, shown):
        rates = self.rates(kinds, shown)
        if self.users == "spending":
            return 20 + 100 * rates + rng.normal(size=rates.shape)
        clicks = rng.random(rates.shape) < rates
        return clicks & (clicks.cumsum(1) == 1) if self.users == "cascade" else clicks

    def fill(self, rng, name, kinds):
        """Each slate's arms, and each one's chance given those before it."""
        merits, rows = TASTES[kinds], np.arange(len(kinds))
        if name == "greedy":
            merits = merits + np.random.default_rng(1).normal(0, 0.02, ARMS)
        merits = -merits if name == "reversed" else merits
        left = np.ones(merits.shape)
        shown, chances = np.empty((len(rows), self.slots), int), np.empty((len(rows), self.slots))
        for slot in range(self.slots):
            odds = left * np.exp(merits / 0.03) if name == "softmax" else left.copy()
            odds /= odds.sum(1)[:, None]
            if name in ("greedy", "reversed", "best"):
                epsilon = 0 if name == "best" else 0.05
                odds *= epsilon
                odds[rows, np.where(left, merits, -np.inf).argmax(1)] += 1 - epsilon
            arms = (odds.cumsum(1) > rng.random(len(rows))[:, None] * (1 - 1e-12)).argmax(1)
            shown[:, slot], chances[:, slot], left[rows, arms] = arms, odds[rows, arms], 0
        return shown, chances

    def log(self, seed):
        rng = np.random.default_rng([seed, self.slots])
        if self.logger == "learning":
            return self.served(rng, seed)
        kinds = self.kinds(rng, self.slates)
        shown, chances = self.fill(rng, self.logger, kinds)
        columns = {"positions": np.tile(np.arange(1, self.slots + 1), self.slates)}
        if self.propensities == "marginal":
            chances = np.maximum(marginals(self)[np.arange(self.slots), shown], 1e-6)
            columns["candidates"] = Lists.of([list(range(ARMS))], np.zeros(shown.size, np.int32))
        else:
            bits = 1 << shown
            taken, codes = np.unique(bits.cumsum(1) - bits, return_inverse=True)
            pools = [[arm for arm in range(ARMS) if not t >> arm & 1] for t in taken.tolist()]
            columns["candidates"] = Lists.of(pools, codes.ravel().astype(np.int32))
            columns["decision_ids"] = np.repeat(np.arange(self.slates), self.slots)
        contexts = np.repeat(kinds, self.slots)[:, None] if self.users == "tastes" else None
        rewards = self.rewards(rng, kinds, shown).ravel()
        return fb.Log(shown.ravel(), rewards, contexts, propensities=chances.ravel(), **columns)

    def served(self, rng, seed):
        joiner = fb.Joiner(fb.EpsilonGreedy(0.05, seed=seed), 1)
        for now in range(self.slates):
            decision = joiner.policy.decide(None, range(ARMS), k=self.slots, now=now)
            joiner.shown(decision)
            rewards = self.rewards(rng, np.zeros(1, int), np.array([decision.arms]))[0]
            for slot in np.flatnonzero(rewards):
                joiner.reward(decision.id, decision.arms[slot], float(rewards[slot]), now=now)
        return joiner.flush(self.slates + 2)

    def policy(self):
        if self.target == "random":
            return fb.Random()
        if self.users == "tastes":
            policy, kinds = fb.LinUCB(1, alpha=0, l2=1e-6), np.repeat([[0], [1]], ARMS, 0)
            policy.update_batch(list(range(ARMS)) * 2, TASTES.ravel(), kinds)
            return policy
        policy = fb.EpsilonGreedy(0) if self.target == "best" else fb.Softmax(0.03)
        policy.update_batch(range(ARMS), APPEAL, weights=np.full(ARMS, 1e9))
        return policy

    def truth(self):
        rng = np.random.default_rng(0)
        kinds = self.kinds(rng, 100_000)
        rates = self.rates(kinds, self.fill(rng, self.target, kinds)[0])
        if self.users == "cascade":
            return float((1 - (1 - rates).prod(1)).mean() / self.slots)
        return float(20 + 100 * rates.mean() if self.users == "spending" else rates.mean())


@cache
def marginals(world):
    """(slots, arms) chances under the logger, by sampling."""
    shown, _ = world.fill(np.random.default_rng(0), world.logger, np.zeros(500_000, int))
    return np.array([np.bincount(slot, minlength=ARMS) for slot in shown.T]) / len(shown)
