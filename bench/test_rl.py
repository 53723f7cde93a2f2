"""Compiled training, against a NumPy loop and against the same agent stepped from Python."""

import copy

import gymnasium as gym
import numpy as np
import pytest

from fastbandit import rl
from fastbandit.rl.models import tabulate

RATE, EPSILON, DISCOUNT, TRACE = 0.1, 0.1, 0.99, 0.7
VISITS = {
    "QLearning": {},
    "SarsaLambda": {},
    "PageValues": {"page": 3},
    "DQN": {},
    "ActorCritic": {},
    "DDPG": {"weights": True},
}


def numpy_loop(name, env, steps):
    """The textbook loop, on arrays: it pays for no environment object and checks nothing."""
    outcomes, starts = tabulate(env.unwrapped)
    chances, following, rewards, ends = np.moveaxis(outcomes, -1, 0).copy()
    following, rng = following.astype(int), np.random.default_rng(0)
    q, traces, limit = (
        np.zeros(chances.shape[:2]),
        np.zeros(chances.shape[:2]),
        env.spec.max_episode_steps,
    )

    def choose(state):
        if rng.random() < EPSILON:
            return rng.integers(q.shape[1])
        best = np.flatnonzero(q[state] == q[state].max())
        return best[int(rng.random() * len(best))]

    over = True
    for _ in range(steps):
        if over:
            state, elapsed, traces[:] = starts.searchsorted(rng.random()), 0, 0
            action = choose(state)
        at = state, action, chances[state, action].searchsorted(rng.random())
        after, chosen = following[at], choose(following[at])
        ahead = q[after].max() if name == "QLearning" else q[after, chosen]
        error = rewards[at] + (0 if ends[at] else DISCOUNT * ahead) - q[state, action]
        if name == "SarsaLambda":
            traces *= DISCOUNT * TRACE
            traces[state, action] = 1
            q += RATE * error * traces
        else:
            q[state, action] += RATE * error
        state, action, elapsed = after, chosen, elapsed + 1
        over = ends[at] or elapsed == limit


@pytest.mark.parametrize("library", ["fastbandit", "NumPy"])
@pytest.mark.parametrize("task", ["FrozenLake-v1", "Taxi-v4"])
@pytest.mark.parametrize("name", ["QLearning", "Sarsa", "SarsaLambda"])
def test_tabular(measure, name, task, library):
    env, steps = gym.make(task), 2_000_000 if library == "fastbandit" else 50_000

    def compiled():
        spaces = env.observation_space, env.action_space
        getattr(rl, name)(*spaces, 0, learning_rate=RATE, epsilon=EPSILON).train(env, steps)

    job = compiled if library == "fastbandit" else lambda: numpy_loop(name, env, steps)
    measure("A tabular step", f"{name}, {task}", library, job, steps, rounds=3)


@pytest.mark.parametrize("library", ["fastbandit", "Stepped"])
@pytest.mark.parametrize(
    ("name", "start"), [*((name, 128_000) for name in VISITS), ("DQN", 0), ("DDPG", 0)]
)
def test_training(measure, name, start, library):
    """DQN and DDPG take many more gradient steps at first, so they are timed then too."""
    env, steps = rl.Visit(**VISITS[name]), 32_000 if start else 9600
    agent = getattr(rl, name)(env.observation_space, env.action_space, 0)
    agent.train(env, start)
    agents = [copy.deepcopy(agent) for _ in range(4)]
    given = env if library == "fastbandit" else gym.Wrapper(env)  # which hides what it is
    row = f"{name}, steps {start:,} to {start + steps:,}"
    measure("A step on Visit", row, library, lambda: agents.pop().train(given, steps), steps, 3)


@pytest.mark.parametrize("name", VISITS)
def test_act(measure, name):
    env = rl.Visit(**VISITS[name])
    agent, state = getattr(rl, name)(env.observation_space, env.action_space, 0), env.reset()[0]
    measure("act", name, "fastbandit", lambda: [agent.act(state) for _ in range(2000)], 2000)
