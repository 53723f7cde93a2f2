"""LinUCB(alpha=0.2, l2=1) without an intercept in each library, behind the same four methods.

`native` turns a context into the library's own input ahead of time, so that is never timed.
"""

import numba
import numpy as np
import vowpalwabbit
from contextualbandits.online import LinUCB
from mabwiser.mab import MAB, LearningPolicy
from pymab.policies import LinUCBPolicy

import fastbandit as fb

ALPHA = 0.2


class Library:
    same_model = True

    def native(self, x):
        return x

    def train(self, arms, rewards, contexts):
        if hasattr(self, "update_batch"):
            self.update_batch(arms, rewards, contexts)
        else:
            for arm, reward, x in zip(arms.tolist(), rewards.tolist(), contexts, strict=True):
                self.update(arm, reward, self.native(x))
        return self


class Ours(Library):
    def __init__(self, features, arms):
        self.policy = fb.LinUCB(features, alpha=ALPHA, intercept=False, arms=range(arms), seed=0)
        for method in "select", "update", "select_batch", "update_batch":
            setattr(self, method, getattr(self.policy, method))


class TunedNumpy(Library):
    """Stacked inverses, scored by one BLAS call. Its update_batch fits from scratch."""

    def __init__(self, features, arms):
        self.inverse = np.tile(np.eye(features), (arms, 1, 1))
        self.flat = self.inverse.reshape(arms * features, features)
        self.theta = np.zeros((arms, features))

    def select(self, x):
        variance = (self.flat @ x).reshape(self.theta.shape) @ x
        return (self.theta @ x + ALPHA * np.sqrt(variance)).argmax()

    def update(self, arm, reward, x):
        u = self.inverse[arm] @ x
        gain = u / (1 + u @ x)
        self.theta[arm] += gain * (reward - self.theta[arm] @ x)
        self.inverse[arm] -= np.outer(u, gain)

    def select_batch(self, contexts):
        chosen = []
        for start in range(0, len(contexts), 256):
            block = contexts[start : start + 256]
            spread = (block @ self.flat.T).reshape(len(block), *self.theta.shape)
            width = np.sqrt(np.einsum("nkd,nd->nk", spread, block))
            chosen.append((block @ self.theta.T + ALPHA * width).argmax(1))
        return np.concatenate(chosen)

    def update_batch(self, arms, rewards, contexts):
        count, features = self.theta.shape
        order = np.argsort(arms.astype(np.int16), kind="stable")
        ends = np.bincount(arms, minlength=count).cumsum()[:-1]
        for arm, rows in enumerate(np.split(order, ends)):
            block = contexts.take(rows, axis=0)
            self.inverse[arm] = np.linalg.inv(np.eye(features) + block.T @ block)
            self.theta[arm] = self.inverse[arm] @ (rewards[rows] @ block)


@numba.njit(fastmath=True, inline="always")
def loop_select(inverse, theta, x, pool):
    best, top = -1, -1e300
    for arm in pool:
        mean = variance = 0.0
        for i in range(len(x)):
            row = 0.0
            for j in range(len(x)):
                row += inverse[arm, i, j] * x[j]
            mean += theta[arm, i] * x[i]
            variance += row * x[i]
        score = mean + ALPHA * np.sqrt(variance)
        if score > top:
            best, top = arm, score
    return best


@numba.njit(fastmath=True)
def loop_update(inverse, theta, arm, reward, x):
    u, total, error = np.empty(len(x)), 1.0, reward
    for i in range(len(x)):
        row = 0.0
        for j in range(len(x)):
            row += inverse[arm, i, j] * x[j]
        u[i] = row
        total += row * x[i]
        error -= theta[arm, i] * x[i]
    for i in range(len(x)):
        gain = u[i] / total
        theta[arm, i] += gain * error
        for j in range(len(x)):
            inverse[arm, i, j] -= gain * u[j]


@numba.njit(fastmath=True)
def loop_replay(inverse, theta, arms, rewards, contexts, pool_of, offsets, members):
    matched, total = 0, 0.0
    for row in range(len(arms)):
        pool = members[offsets[pool_of[row]] : offsets[pool_of[row] + 1]]
        if loop_select(inverse, theta, contexts[row], pool) == arms[row]:
            loop_update(inverse, theta, arms[row], rewards[row], contexts[row])
            matched, total = matched + 1, total + rewards[row]
    return matched, total


class PlainNumba(Library):
    """The textbook loops, compiled, with no checks on their input."""

    def __init__(self, features, arms):
        self.model, self.pool = TunedNumpy(features, arms), np.arange(arms)
        self.inverse, self.theta = self.model.inverse, self.model.theta

    def train(self, *events):
        self.model.train(*events)
        return self

    def select(self, x):
        return loop_select(self.inverse, self.theta, x, self.pool)

    def update(self, arm, reward, x):
        loop_update(self.inverse, self.theta, arm, reward, x)


class Mabwiser(Library):
    def __init__(self, features, arms):
        self.mab = MAB(list(range(arms)), LearningPolicy.LinUCB(alpha=ALPHA, l2_lambda=1))
        self.select = self.select_batch = self.mab.predict
        self.update_batch = self.mab.fit

    def native(self, x):
        return x[None]

    def update(self, arm, reward, x):
        self.mab.partial_fit([arm], [reward], x)


class ContextualBandits(Library):
    def __init__(self, features, arms):
        self.model = LinUCB(arms, alpha=ALPHA, fit_intercept=False, use_float=False)
        self.select_batch = self.model.predict

    def native(self, x):
        return x[None]

    def select(self, x):
        return self.model.predict(x)[0]

    def update(self, arm, reward, x):
        self.model.partial_fit(x, np.array([arm]), np.array([reward]))

    def update_batch(self, arms, rewards, contexts):
        self.model.fit(contexts, arms, rewards)


class Pymab(Library):
    def __init__(self, features, arms):
        self.policy = LinUCBPolicy(n_arms=arms, n_features=features, alpha=ALPHA)
        self.arms, self.rng = arms, np.random.default_rng(0)

    def native(self, x):
        return np.tile(x, (self.arms, 1))

    def select(self, x):
        return self.policy.select_action(rng=self.rng, context=x)

    def update(self, arm, reward, x):
        self.policy.update(action=arm, reward=reward, context=x)


class VowpalWabbit(Library):
    """It has no LinUCB. This is its cheapest kin: a greedy linear model an arm, trained by SGD."""

    same_model = False

    def __init__(self, features, arms):
        self.workspace = vowpalwabbit.Workspace(f"--cb {arms} --cb_type dm -b 20 --quiet")
        self.select = self.workspace.predict

    def native(self, x):
        return "| " + " ".join(f"f{i}:{value:.6f}" for i, value in enumerate(x))

    def train(self, *events):
        return super().train(*(column[:2000] for column in events))

    def update(self, arm, reward, x):
        self.workspace.learn(f"{arm + 1}:{-reward}:1 {x}")


LINEAR = {
    "fastbandit": Ours,
    "NumPy": TunedNumpy,
    "Numba": PlainNumba,
    "MABWiser": Mabwiser,
    "contextualbandits": ContextualBandits,
    "pymab": Pymab,
    "VW": VowpalWabbit,
}


def traffic(features, arms, rows, seed):
    """A constant and Gaussian features, with click rates near 5% that are linear in them."""
    rng = np.random.default_rng(seed)
    contexts = rng.standard_normal((rows, features)) / np.sqrt(features)
    contexts[:, 0] = 1
    shown = rng.permutation(np.arange(rows) % arms)
    taste = rng.standard_normal((arms, features))
    chance = 0.05 + 0.02 * np.einsum("nd,nd->n", taste[shown], contexts)
    return shown, (rng.random(rows) < chance).astype(float), contexts


class TunedHybrid:
    """Li et al.'s Algorithm 2, with every inverse kept and all candidates scored at once."""

    def __init__(self, features, arm_features, alpha=0.2):
        self.row, self.alpha = {arm: row for row, arm in enumerate(arm_features)}, alpha
        self.traits = np.c_[np.ones(len(arm_features)), list(arm_features.values())]
        arms, width, shared = len(self.row), features + 1, (features + 1) * self.traits.shape[1]
        self.inverse = np.tile(np.eye(width), (arms, 1, 1))
        self.theta, self.lent = np.zeros((arms, width)), np.zeros((arms, width, shared))  # A⁻¹B
        self.shared_inverse, self.beta = np.eye(shared), np.zeros(shared)
        self.x, self.pool = np.ones(width), None

    def select(self, context, pool):
        if pool is not self.pool:  # gathered once for each pool and update
            rows, self.pool = [self.row[arm] for arm in pool], pool
            self.offered = self.traits[rows], self.lent[rows], self.inverse[rows], self.theta[rows]
        (traits, lent, inverse, theta), x = self.offered, self.x
        x[1:] = context
        z = (traits[:, :, None] * x).reshape(len(pool), -1) - x @ lent
        variance = inverse @ x @ x + np.einsum("ij,ij->i", z @ self.shared_inverse, z)
        return pool[(theta @ x + z @ self.beta + self.alpha * np.sqrt(variance)).argmax()]

    def update(self, arm, reward, context):
        row, x, self.pool = self.row[arm], self.x, None
        x[1:] = context
        gain, missed = self.inverse[row] @ x, reward - self.theta[row] @ x
        z, doubt = (self.traits[row][:, None] * x).ravel() - x @ self.lent[row], 1 + gain @ x
        shared_gain = self.shared_inverse @ z
        step = shared_gain / (doubt + shared_gain @ z)
        self.beta += step * (missed - self.beta @ z)
        self.shared_inverse -= step[:, None] * shared_gain
        step = gain / doubt
        self.theta[row] += step * missed
        self.lent[row] += step[:, None] * z
        self.inverse[row] -= step[:, None] * gain
