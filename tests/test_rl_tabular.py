"""The tabular agents, against value iteration and the textbook's updates."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given, settings
from hypothesis import strategies as st

from fastbandit import rl

KINDS = rl.QLearning, rl.Sarsa, rl.SarsaLambda
quickly = settings(max_examples=15, deadline=None, derandomize=True)


def built(kind, env, seed=0, **options):
    return kind(env.observation_space, env.action_space, seed, **options)


def table(agent):
    return np.array([agent.values(state) for state in range(agent.observation_space.n)])


def value_iteration(transitions, discount, epsilon=0.0):
    """The action values of the best policy among those that explore by `epsilon`."""
    q = np.zeros((len(transitions), len(transitions[0])))
    for _ in range(10_000):
        before, v = q.copy(), ((1 - epsilon) * q.max(1) + epsilon * q.mean(1)).tolist()
        for state, action in np.ndindex(q.shape):
            q[state, action] = sum(
                chance * (reward + (0 if ends else discount * v[after]))
                for chance, after, reward, ends in transitions[state][action]
            )
        if abs(q - before).max() < 1e-9:
            return q
    raise AssertionError("no convergence")


def random_transitions(seed, states=5, actions=3):
    rng = np.random.default_rng(seed)

    def outcomes():
        chances = rng.dirichlet([3, 3, 1])
        return list(zip(chances, rng.choice(states, 3), rng.random(3), [0, 0, 1], strict=True))

    return [[outcomes() for _ in range(actions)] for _ in range(states)]


@pytest.mark.parametrize("kind", KINDS)
@quickly
@given(seed=st.integers(0, 10**6), is_shaped=st.booleans())
def test_values_reach_value_iterations_less_any_potential(kind, seed, is_shaped):
    transitions, potentials = random_transitions(seed), np.random.default_rng(seed).normal(size=5)
    env = rl.FiniteEnv(transitions, np.full(5, 0.2))
    agent = built(kind, env, seed, discount=0.8, epsilon=0.5)
    agent.train(env, 1_000_000, potential=potentials.__getitem__ if is_shaped else None)
    exact = value_iteration(transitions, 0.8, 0 if kind is rl.QLearning else 0.5)
    assert table(agent) + is_shaped * potentials[:, None] == pytest.approx(exact, abs=0.07)


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_solve_the_corridor(kind):
    agent = built(kind, env := rl.Corridor())
    assert set(agent.train(env, 500_000)) == {1}
    assert table(agent)[:5, 1] == pytest.approx(0.99 ** np.arange(4, -1, -1), abs=0.002)
    assert [agent.act(state, explore=False) for state in range(5)] == [1] * 5


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
def test_default_q_learning_finds_the_best_value_on_gymnasiums_tasks(name):
    agent = built(rl.QLearning, env := gym.make(name))
    agent.train(env, 2_000_000)
    start, exact = env.reset()[0], value_iteration(env.unwrapped.P, 0.99)
    assert agent.values(start).max() == pytest.approx(exact[start].max(), abs=0.02)


def test_sarsa_keeps_away_from_the_cliff_and_so_earns_more_while_exploring():
    env = gym.make("CliffWalking-v1")
    bold, wary = (built(kind, env, epsilon=0.1).train(env, 100_000)[-500:] for kind in KINDS[:2])
    assert wary.mean() > bold.mean() + 10
    assert bold.max() == -13


@pytest.mark.parametrize("kind", KINDS)
def test_shaping_finds_the_same_policy_sooner(kind):
    env = rl.Corridor(25)

    def is_solved(seed, steps, potential=None):
        agent = built(kind, env, seed)
        agent.train(env, steps, potential=potential)
        return all(agent.act(state, explore=False) for state in range(24))

    def steps_needed(seed, potential):
        budgets = (round(25 * 1.3**power) for power in range(35))
        return next(steps for steps in budgets if is_solved(seed, steps, potential))

    plain, shaped = (
        np.mean([steps_needed(seed, potential) for seed in range(20)])
        for potential in (None, lambda state: state / 24)
    )
    assert shaped < plain / 2
    assert is_solved(0, 200_000, lambda state: state / 24)
    assert is_solved(0, 200_000)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("named", [True, False])
def test_interleaved_visits_learn_the_right_values(kind, named):
    transitions = random_transitions(1, 3, 2)
    envs = [rl.FiniteEnv(transitions, np.full(3, 1 / 3)) for _ in range(4)]
    agent = built(kind, envs[0], discount=0.8, epsilon=0.5)
    states = [env.reset(seed=at)[0] for at, env in enumerate(envs)]
    for at in np.random.default_rng(0).integers(4, size=25_000):
        visit = at if named else None
        action = agent.act(states[at], visit=visit)
        after, reward, ends, _, _ = envs[at].step(action)
        agent.update(states[at], action, reward, after, ends, visit=visit)
        states[at] = envs[at].reset()[0] if ends else after
    exact = value_iteration(transitions, 0.8, 0 if kind is rl.QLearning else 0.5)
    assert table(agent) == pytest.approx(exact, abs=0.2)


@pytest.mark.parametrize("kind", KINDS)
@quickly
@given(seed=st.integers(0, 10**6))
def test_each_update_is_the_textbooks(kind, seed):
    rng, decay = np.random.default_rng(seed), 0.9 * 0.7 * (kind is rl.SarsaLambda)
    agent = kind(Discrete(4), Discrete(2), seed, discount=0.9, learning_rate=0.3, epsilon=0.4)
    q, traces, places = np.zeros((4, 2)), defaultdict(lambda: np.zeros((4, 2))), {}
    for visit in rng.choice(["ann", "bob", "cy"], 80).tolist():
        state, action = places.get(visit) or (0, agent.act(0, visit=visit))
        after, reward, ends = rng.integers(4), rng.normal(), rng.random() < 0.1
        agent.update(state, action, reward, after, ends, visit=visit)
        chosen = agent.act(after, visit=visit)
        ahead = q[after].max() if kind is rl.QLearning else q[after, chosen]
        traces[visit] *= decay * (traces[visit] * decay >= 0.01)
        traces[visit][state, action] = 1
        q += 0.3 * (reward + 0.9 * ahead * (not ends) - q[state, action]) * traces[visit]
        places[visit] = None if ends else (after, chosen)
        traces[visit] *= not ends
    assert table(agent) == pytest.approx(q)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("wrap", [gym.Wrapper, lambda env: env], ids=["stepped", "compiled"])
def test_a_time_limit_is_not_an_ending(kind, wrap):
    env = wrap(gym.wrappers.TimeLimit(rl.FiniteEnv([[[(1, 0, 1, False)]]]), 3))
    agent = built(kind, env, discount=0.9)
    assert agent.train(env, 3000).tolist() == [3] * 1000
    assert agent.values(0) == pytest.approx([10], abs=0.01)


def shortened(env):
    return gym.wrappers.TimeLimit(env, 7)


def patched(env):
    step = env.unwrapped.step
    env.unwrapped.step = lambda action: step(3 - action)
    return env


ENVS = {
    "lake": lambda: gym.make("FrozenLake-v1"),
    "slippery cliff": lambda: gym.make("CliffWalkingSlippery-v1"),
    "rainy taxi": lambda: gym.make("Taxi-v4", is_rainy=True),
    "fickle taxi": lambda: gym.make("Taxi-v4", fickle_passenger=True),
    "two time limits": lambda: shortened(gym.make("FrozenLake-v1")),
    "other rewards": lambda: gym.wrappers.TransformReward(rl.Corridor(), lambda r: r - 1),
    "patched": lambda: patched(gym.make("FrozenLake-v1")),
    "visit": rl.Visit,
    "short visit": lambda: shortened(rl.Visit(7, memory=3)),
    "pages": lambda: shortened(rl.Visit(page=3)),
}


@pytest.mark.parametrize("name", ENVS)
def test_compiled_training_is_stepping_to_the_last_bit(name, monkeypatch):
    monkeypatch.setattr("fastbandit.rl.table.WORK", 3000)
    env, hidden = ENVS[name](), gym.Wrapper(ENVS[name]())
    for kind in [rl.PageValues] if name == "pages" else KINDS:
        agents = built(kind, env), built(kind, env)
        compiled, stepped = (
            agent.train(given, 1500, potential=lambda state: np.sin(state).sum()).tolist()
            for agent, given in zip(agents, (env, hidden), strict=True)
        )
        assert compiled == stepped
        assert (agents[0]._table == agents[1]._table).all()


@pytest.mark.parametrize("name", ["lake", "rainy taxi", "two time limits", "visit"])
def test_known_environments_are_never_stepped(name, monkeypatch):
    monkeypatch.delattr("fastbandit.rl.stepping.train")
    env = ENVS[name]()
    assert len(built(rl.Sarsa, env).train(env, 1000))


@pytest.mark.parametrize("kind", KINDS)
def test_spaces_may_start_anywhere_and_nest(kind):
    cells = MultiDiscrete([2, 3], start=[5, -1])
    space = Dict(a=Tuple([Discrete(2, start=-3), MultiBinary(1)]), b=cells)
    agent = kind(space, Discrete(3, start=7), 0, epsilon=1)
    places = [(a, bit, [x, y]) for a in (-3, -2) for bit in (0, 1) for x in (5, 6) for y in (-1, 1)]
    states = [{"a": (a, [bit]), "b": cell} for a, bit, cell in places]
    for at, state in enumerate(states):
        agent.update(state, 7 + at % 3, at + 1, state, True)
    assert [agent.values(state).max() for state in states] == list(range(1, 17))
    assert [agent.act(state, explore=False) for state in states[:4]] == [7, 8, 9, 7]
    assert {agent.act(states[0]) for _ in range(50)} == {7, 8, 9}


def test_blackjack_learns_to_stand_on_twenty():
    agent = built(rl.QLearning, env := gym.make("Blackjack-v1"))
    agent.train(env, 5000)
    assert {agent.act((20, dealer, 0), explore=False) for dealer in range(2, 11)} == {0}


def test_ties_split_evenly():
    agent = rl.QLearning(Discrete(1), Discrete(4), 0, epsilon=0.2)
    agent.update(0, 1, -1.0, 0, True)
    shares = np.bincount([agent.act(0) for _ in range(8000)]) / 8000
    assert shares == pytest.approx([0.95 / 3, 0.05, 0.95 / 3, 0.95 / 3], abs=0.02)


def test_an_items_value_is_its_click_times_its_reward_and_the_next_pages_values():
    agent = rl.PageValues(Discrete(2), MultiDiscrete([4, 4]), 0, discount=0.5, learning_rate=1)
    agent.update(1, [0, 1], 2.0, 0, True, clicks=[1, 0])
    agent.update(1, [2, 3], 6.0, 0, True, clicks=[False, True])
    agent.update(0, [1, 2], 1.0, 1, False, clicks=[0, 1])
    assert agent.values(1).tolist() == [2, 0, 0, 6]
    assert agent.values(0).tolist() == [0, 0, 1 + 0.5 * (2 + 6), 0]
    assert agent.act(1, explore=False).tolist() == [3, 0]
    assert all(len(set(agent.act(1))) == 2 for _ in range(100))
    with pytest.raises(ValueError, match="each of 2 slots"):
        agent.update(0, [1, 2], 1.0, 1, False, clicks=[0, 2])


@pytest.mark.parametrize("potential", [None, lambda state: 3.0 - state[0]])
def test_page_values_reach_value_iterations_over_whole_pages(potential):
    env, pages = rl.Visit(6, memory=1, page=2), [(a, b) for a in range(6) for b in range(a)]

    def outcomes(state, page):
        for item in page:
            after, chances = env.dynamics.outcomes(np, np.array([state]), np.array([item]))
            chances, places = np.diff([0, *chances, 1]) / 2, [after[0]] * 2 + [state] * 2
            yield from zip(chances, places, [1, 1, 0, 0], [1, 0, 1, 0], strict=True)

    exact = value_iteration([[list(outcomes(s, p)) for p in pages] for s in range(7)], 0.9)
    agent = built(rl.PageValues, env, discount=0.9, epsilon=0.5)
    agent.train(env, 3_000_000, potential=potential)
    for state in range(7):
        page = tuple(sorted(agent.act([state], explore=False), reverse=True))
        assert exact[state, pages.index(page)] == pytest.approx(exact[state].max(), abs=0.02)
