"""How well the agents learn with default settings: python bench/rl_quality.py [PART...]

The parts are control, toys, shaping and visits. It fails if an agent misses a control task's mark.
"""

import sys
from bisect import bisect
from itertools import count, product

import gymnasium as gym
import numpy as np
from scipy import stats

import fastbandit as fb
from fastbandit import rl
from fastbandit.rl.models import tabulate

SEEDS = range(100, 110)  # the defaults were chosen on others
TABULAR = rl.QLearning, rl.Sarsa, rl.SarsaLambda


def built(kind, env, seed, **settings):
    return kind(env.observation_space, env.action_space, seed, **settings)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def interval(values, digits=2):
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):.{digits}f} ± {margin:.{digits}f}"


def played(agent, env, seed):
    state, earned, over = env.reset(seed=seed)[0], 0, False
    while not over:
        state, reward, terminated, truncated, _ = env.step(agent.act(state, explore=False))
        earned, over = earned + reward, terminated or truncated
    return earned


def control():
    row("Agent", "Task", "Steps", "Mark", "Seeds that reach it", "Mean", "Worst seed")
    for kind, name, steps, mark in [
        (rl.DQN, "CartPole-v1", 100_000, 475),
        (rl.ActorCritic, "CartPole-v1", 150_000, 475),
        (rl.DDPG, "Pendulum-v1", 20_000, -200),
    ]:
        env, means = gym.make(name), []
        for seed in SEEDS:
            agent = built(kind, env, seed)
            agent.train(env, steps)
            means.append(np.mean([played(agent, env, episode) for episode in range(100)]))
        reached = f"{sum(mean >= mark for mean in means)} of {len(means)}"
        row(kind.__name__, name, steps, mark, reached, round(np.mean(means)), round(min(means)))
        if min(means) < mark:
            MISSED.append(kind.__name__)


def worth(env, pages=None, discount=1.0):
    """The exact value of showing each state's row of `pages`, or of the best single actions."""
    outcomes, starts = tabulate(env.unwrapped)
    cumulative, following, rewards, ends = np.moveaxis(outcomes, -1, 0)
    chances, values = np.diff(cumulative, prepend=0), np.zeros(len(outcomes))
    for _ in range(1000):
        ahead = discount * (1 - ends) * values[following.astype(int)]
        each = (chances * (rewards + ahead)).sum(-1)
        values = each.max(1) if pages is None else np.take_along_axis(each, pages, 1).mean(1)
    return np.diff(starts, prepend=0) @ values if len(starts) else values[0]


def toys():
    row("Task", "Steps", "Value iteration", *(kind.__name__ for kind in TABULAR))
    for name in "FrozenLake-v1", "CliffWalking-v1", "Taxi-v4":
        env, cells = gym.make(name), []
        for kind in TABULAR:
            values = []
            for seed in SEEDS:
                agent = built(kind, env, seed)
                agent.train(env, 10**6)
                choices = [[agent.act(state, False)] for state in range(env.observation_space.n)]
                values.append(worth(env, np.array(choices), 0.99))
            cells.append(interval(values, 3))
        row(name, 10**6, f"{worth(env, discount=0.99):.3f}", *cells)


def shaping():
    row("Steps until the policy is the best", "Plain", "Shaped")
    env = rl.Corridor(30)

    def steps_needed(kind, seed, potential):
        """Each budget gets a fresh agent, since a new call to train would restart the episode."""
        for power in count():
            agent = built(kind, env, seed)
            agent.train(env, round(30 * 1.1**power), potential=potential)
            if all(agent.act(state, False) for state in range(29)):
                return agent.steps

    for kind in TABULAR:
        runs = ([steps_needed(kind, s, p) for s in SEEDS] for p in (None, lambda at: at / 29))
        row(kind.__name__, *(interval(steps, 0) for steps in runs))


def states_of(env):
    return np.array(list(product(*map(range, env.observation_space.nvec))))


def agent_run(kind, env, steps, seed):
    """Clicks a visit: while learning, and by the policy learnt."""
    agent, states = built(kind, env, seed), states_of(env)
    returns = agent.train(env, steps)
    actions = np.array([np.ravel(agent.act(state, explore=False)) for state in states])
    return returns.mean(), worth(env, env.dynamics.shown(np, states, actions))


def bandit_run(alpha, env, steps, seed):
    """LinUCB sees what the networks see, a one-hot of each recent click, and learns the clicks."""
    (items, _, slots, _, _), states = env.dynamics, states_of(env)
    contexts = list(np.eye(items + 1)[states].reshape(len(states), -1))
    policy = fb.LinUCB(len(contexts[0]), alpha=alpha, arms=range(items), seed=seed)
    outcomes = np.swapaxes(tabulate(env)[0], 2, 3).tolist()
    state, clicks, finished = 0, 0, 0
    for glance, draw in np.random.default_rng(seed).random((steps, 2)).tolist():
        x = contexts[state]
        page = policy.decide(x, k=slots).arms if slots > 1 else [policy.select(x)]
        looked = page[int(glance * slots)]
        chances, following, rewards, ends = outcomes[state][looked]
        which = bisect(chances, draw)
        for item in page:
            policy.update(item, rewards[which] * (item == looked), x)
        state = 0 if ends[which] else int(following[which])
        clicks, finished = clicks + rewards[which], finished + ends[which]
    means = np.array([[score.mean for score in policy.scores(x).values()] for x in contexts])
    return clicks / finished, worth(env, np.argsort(-means)[:, :slots])


def visits():
    for options, steps in [
        ({}, 500_000),
        ({"page": 3}, 500_000),
        ({}, 5000),
        ({"harm": 0}, 50_000),
    ]:
        env = rl.Visit(**options)
        print(f"\nVisit({options}), {steps} steps. The best single items earn {worth(env):.2f}")
        row("Clicks a visit", "While learning", "Policy learnt", "Its lead over LinUCB's")
        rivals = {
            alpha: np.array([bandit_run(alpha, env, steps, seed) for seed in SEEDS]).T
            for alpha in (0.05, 0.2, 1.0)
        }
        alpha = max(rivals, key=lambda alpha: rivals[alpha][1].mean())
        row(f"LinUCB, alpha {alpha}", *map(interval, rivals[alpha]), "")
        kinds = [rl.PageValues] if "page" in options else [*TABULAR, rl.DQN, rl.ActorCritic]
        for kind in (*kinds, rl.DDPG):
            own = rl.Visit(**options, weights=kind is rl.DDPG)
            runs = np.array([agent_run(kind, own, steps, seed) for seed in SEEDS]).T
            row(kind.__name__, *map(interval, runs), interval(runs[1] - rivals[alpha][1]))


MISSED = []
PARTS = {part.__name__: part for part in (control, toys, shaping, visits)}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
        print()
    sys.exit(f"missed the mark: {', '.join(MISSED)}" if MISSED else 0)
