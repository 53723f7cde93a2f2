"""What every agent promises, the neural agents' learning, and the built-in environments."""

import copy
import io
import json
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from line_up import FIXTURES

import fastbandit as fb
from fastbandit import rl, saving
from fastbandit.rl import descent, losses, networks
from fastbandit.rl.spaces import describe, rebuild
from fastbandit.saving import container

TABULAR, NEURAL = (
    ["QLearning", "Sarsa", "SarsaLambda", "PageValues"],
    ["DQN", "ActorCritic", "DDPG"],
)
STATES = [[a, b] for a in range(7) for b in range(7)]
every_agent = pytest.mark.parametrize("name", TABULAR + NEURAL)


def visit_for(name):
    return rl.Visit(6, page=2 if name == "PageValues" else 1, weights=name == "DDPG")


def made(name, seed=0):
    env, options = visit_for(name), {"hidden": 16} if name in NEURAL else {}
    return getattr(rl, name)(env.observation_space, env.action_space, seed, **options)


def served(agent, steps):
    """Three interleaved visits, which stay open. Returns the actions."""
    actions = []
    for at in range(agent.steps, agent.steps + steps):
        state, after, visit = STATES[at % 49], STATES[(at + 3) % 49], ["ann", 7, None][at % 3]
        actions.append(action := agent.act(state, visit=visit))
        agent.update(state, action, float(np.sin(at + np.sum(action))), after, False, visit=visit)
    return np.array(actions).tolist()


def greedy(agent):
    return np.array([agent.act(state, explore=False) for state in STATES]).tolist()


@every_agent
def test_saved_and_copied_agents_go_on_as_the_original_does(name, tmp_path):
    served(agent := made(name), 300)
    agent.save(tmp_path / "agent.fb")
    twins = [
        fb.load(tmp_path / "agent.fb"),
        pickle.loads(pickle.dumps(agent)),
        copy.deepcopy(agent),
    ]
    futures = [
        (served(each, 90), each.train(visit_for(name), 300).tolist(), saving.to_bytes(each))
        for each in (agent, *twins)
    ]
    assert all(future == futures[0] for future in futures)
    assert (repr(twins[0]), twins[0].steps) == (repr(agent), 690)


@every_agent
def test_replicas_explore_apart_unless_given_a_seed(name, tmp_path):
    made(name, None).save(path := tmp_path / "agent.fb")
    assert served(fb.load(path), 40) != served(fb.load(path), 40)
    assert served(fb.load(path, seed=3), 40) == served(fb.load(path, seed=3), 40)


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_replica_explores_apart_unless_seeded(seed):
    agent, (reader, writer) = made("QLearning", seed), os.pipe()
    served(agent, 1)
    if not (child := os.fork()):
        try:
            os.write(writer, bytes(served(agent, 40)))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        theirs = list(pipe.read())
    os.waitpid(child, 0)
    assert (len(theirs), theirs == served(agent, 40)) == (40, seed == 0)


@every_agent
def test_files_of_format_1_still_load(name):
    """Each holds `made(name)` after `served(agent, 300)`."""
    agent = fb.load(FIXTURES / f"saved/format1-{name}.fb")
    recorded = json.loads((FIXTURES / "saved/format1-agents.json").read_text())[name]
    assert np.array(greedy(agent)) == pytest.approx(np.array(recorded), abs=1e-4)
    served(agent, 30)
    assert (type(agent).__name__, agent.steps) == (name, 330)


@pytest.mark.parametrize(
    ("name", "forge"),
    [
        ("QLearning", lambda fields, arrays: arrays["table"].fill(np.nan)),
        ("QLearning", lambda fields, arrays: arrays["table"].fill(-1)),
        ("QLearning", lambda fields, arrays: fields["spaces"].reverse()),
        ("QLearning", lambda fields, arrays: fields.update(random={"bit_generator": "x"})),
        ("QLearning", lambda fields, arrays: fields.update(spaces=[["MultiBinary", [10**12]]] * 2)),
        ("QLearning", lambda fields, arrays: fields.update(spaces=[["Discrete", 10**9, 0]] * 2)),
        ("SarsaLambda", lambda fields, arrays: arrays["trails"].fill(6)),
        ("Sarsa", lambda fields, arrays: fields.update(visits=[[], [], []])),
        ("PageValues", lambda fields, arrays: arrays.pop("unclicked")),
        ("DQN", lambda fields, arrays: fields["settings"].update(hidden=[17])),
        ("DQN", lambda fields, arrays: arrays["weights"].fill(1e300)),
        ("DDPG", lambda fields, arrays: arrays["second"].fill(-1)),
        ("DDPG", lambda fields, arrays: fields.update(steps=-1)),
        ("ActorCritic", lambda fields, arrays: fields.update(visits=[["ann", 64]])),
    ],
)
def test_a_forged_file_is_refused(name, forge):
    served(agent := made(name), 10)
    header, arrays = container.read(io.BytesIO(saving.to_bytes(agent)), name)
    forge(header["policy"], arrays)
    container.write(file := io.BytesIO(), header, arrays)
    with pytest.raises(ValueError, match="has been altered"):
        saving.from_bytes(file.getvalue())


@every_agent
def test_bad_input_and_greedy_actions_change_nothing(name):
    served(agent := made(name), 5)
    good = {"state": [0, 0], "action": agent.act([0, 0]), "reward": 1, "next_state": [1, 0]}
    before, good["terminated"] = saving.to_bytes(agent), False
    bad = {
        "state": [[7, 0], [-1, 0], [0], [0.5, 0], [np.nan, 0], "ab", None, [[0], [0, 1]]],
        "action": [99, [9, 9], [np.nan] * 3, [2.0] * 3, "a", None],
        "reward": [np.nan, np.inf, 1e16, "1", None, [1, 2]],
        "next_state": [[0, 7]],
        "terminated": [None, "no", 2, [True]],
        "potential": [3, lambda state: np.nan],
    }
    for key, values in bad.items():
        for value in values:
            with pytest.raises((TypeError, ValueError), match=f"{key.removeprefix('next_')}.*got"):
                agent.update(**good | {key: value})
    for call, message in [
        (lambda: agent.act([0, 7]), "MultiDiscrete"),
        (lambda: agent.act([0, 0], visit=1.5), "visit must"),
        (lambda: agent.train(rl.Corridor(), 10), "but env has Discrete"),
        (lambda: agent.train("CartPole-v1", 10), "gymnasium.Env"),
        (lambda: agent.train(visit_for(name), -1), "steps"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    greedy(agent)
    assert saving.to_bytes(agent) == before


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: rl.QLearning(Box(0, 1), Discrete(2)), "use DQN"),
        (lambda: rl.Sarsa(Discrete(2), Box(0, 1)), "Discrete actions"),
        (lambda: rl.Sarsa(MultiBinary(5000), Discrete(2)), "a table may have"),
        (lambda: rl.Sarsa(Text(3), Discrete(2)), "expected a Gymnasium"),
        (lambda: rl.SarsaLambda(Discrete(2), Discrete(2), trace=2), "trace"),
        (lambda: rl.PageValues(Discrete(2), MultiDiscrete([3, 4])), "items"),
        (lambda: rl.PageValues(Discrete(2), MultiDiscrete([2, 2, 2])), "slots"),
        (lambda: rl.DQN(Discrete(2), Box(0, 1)), "use DDPG"),
        (lambda: rl.DQN(Discrete(10**9), Discrete(2), hidden=1), "must be from"),
        (lambda: rl.DQN(Discrete(2), Discrete(2), memory=10**10), "memory"),
        (lambda: rl.ActorCritic(Discrete(2), Discrete(2), hidden=[4096] * 4), "weights"),
        (lambda: rl.DDPG(Discrete(2), Box(0, np.inf)), "bounded Box"),
        (lambda: rl.Visit(page=13), "page"),
        (lambda: rl.FiniteEnv([[[(0.5, 0, 0, True)]]]), "sum to 1"),
        (lambda: rl.FiniteEnv([[[(1, 1, 0, True)]]]), "next state must"),
        (lambda: rl.FiniteEnv([[[(1, 0, np.nan, True)]]]), "reward must"),
        (lambda: rl.FiniteEnv([[[(1, 0, 0, True)]]], [0.5, 0.5]), "starts"),
    ],
)
def test_what_cannot_work_is_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@every_agent
def test_threads_lose_no_update(name):
    agent = made(name)
    with ThreadPoolExecutor(6) as threads:
        jobs = [threads.submit(served, agent, 100) for _ in range(4)]
        jobs += [threads.submit(agent.train, visit_for(name), 300) for _ in range(2)]
        assert saving.from_bytes(saving.to_bytes(agent)).steps <= 1000
        [job.result() for job in jobs]
    assert agent.steps == 1000


@every_agent
def test_parallel_environments_teach_only_real_steps(name, monkeypatch):
    agent, seen = made(name), []
    monkeypatch.setattr(agent, "_learn", lambda step, visit, info: seen.append(step))
    copies = [lambda: gym.wrappers.TimeLimit(visit_for(name), 1)] * 3
    returns = agent.train(SyncVectorEnv(copies), 100)
    assert [step.state for step in seen] == [[0, 0]] * 100
    assert [step.reward for step in seen] == returns.tolist()
    assert 0 < sum(step.terminated for step in seen) < 50
    with pytest.raises(ValueError, match="NEXT_STEP"):
        agent.train(SyncVectorEnv(copies, autoreset_mode=AutoresetMode.SAME_STEP), 10)


@pytest.mark.parametrize("name", ["Sarsa", "ActorCritic"])
def test_training_can_be_interrupted(name):
    (agent := made(name)).train(env := visit_for(name), 128)
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            agent.train(env, 10**9)
    finally:
        signal.signal(signal.SIGALRM, usual)
    assert 128 <= saving.from_bytes(saving.to_bytes(agent)).steps < 10**9


def test_jax_loads_only_to_learn_and_a_missing_extra_is_named():
    script = """
import sys, fastbandit as fb, fastbandit.saving
assert "fastbandit.rl" not in sys.modules
sys.modules["gymnasium"] = None
try: fb.rl
except ModuleNotFoundError as error: print(error)
del sys.modules["gymnasium"]
env = fb.rl.Visit()
fb.rl.Sarsa(env.observation_space, env.action_space).train(env, 100)
fb.load(sys.argv[1]).act([0, 0])
assert "jax" not in sys.modules
"""
    command = [sys.executable, "-c", script, FIXTURES / "saved/format1-DQN.fb"]
    assert "pip install '.[rl]'" in subprocess.check_output(command, text=True)


MIXED = Dict(a=Tuple([Discrete(3, start=-1), MultiBinary([1, 2])]), b=Box(-np.inf, 5.1, (2,)))


@pytest.mark.parametrize(
    "space", [MIXED, Box(0, 255, (2, 2), np.uint8), MultiDiscrete([[2, 3]], start=[[4, -1]])]
)
def test_spaces_survive_as_strict_json(space):
    assert rebuild(json.loads(json.dumps(describe(space), allow_nan=False))) == space


def test_numpy_and_jax_compute_the_same_network():
    agent, rng = rl.DQN(MIXED, Discrete(3), 0, hidden=(5, 4)), np.random.default_rng(0)
    plan, weights = agent._plan, rng.normal(size=len(agent._learner.weights)).astype(np.float32)
    state = np.float32(agent._states.numbers({"a": (1, [[0, 1]]), "b": [np.sinh(-3), 0]}))
    x = networks.encoded(np, plan.categories, np.float32([[1] * 5, [4] * 5]), state)
    assert x == pytest.approx([0, 0, 1, 1, 0, 0, 1, -2, -0.5])
    ours = networks.forward(networks.layers_of(plan.networks[0], weights), x)
    assert ours == pytest.approx(np.asarray(losses.outputs(plan, 0, weights, x)), abs=1e-4)


@pytest.mark.parametrize("name", NEURAL)
def test_compiled_training_learns_to_shun_clickbait(name):
    """Here the clickiest items earn 2.1 clicks a visit, and the best policy 7.5."""
    (agent := made(name)).train(env := visit_for(name), 100_000)
    earned, state = [0], env.reset(seed=0)[0]
    while len(earned) <= 200:
        state, reward, leaves, _, _ = env.step(agent.act(state, explore=False))
        earned[-1] += reward
        if leaves:
            earned, state = [*earned, 0], env.reset()[0]
    assert np.mean(earned) > 5


def test_compiled_visits_are_the_environments_and_a_time_limit_is_not_an_ending():
    env, agents = gym.wrappers.TimeLimit(rl.Visit(6), 3), [made("ActorCritic") for _ in range(2)]
    for agent in agents:
        agent._dials[1] = 0  # no learning, so that both keep choosing evenly
    compiled, stepped = agents[0].train(env, 6400), agents[1].train(gym.Wrapper(env), 6400)
    assert (compiled.max(), len(compiled)) == (3, pytest.approx(len(stepped), rel=0.04))
    assert compiled.mean() == pytest.approx(stepped.mean(), abs=0.06)
    rows = agents[0]._memory
    terminated, later = rows[:, -2], rows[:, -1].astype(int)
    assert ((later[:56] == 0) & (terminated[:56] == 0)).sum() > 5
    assert (rows[later[later > 0], :2] == rows[later > 0, 3:5]).all()


@pytest.mark.parametrize("name", NEURAL)
def test_single_updates_learn_that_a_reward_now_can_cost_more_later(name):
    """In the first state, a high action pays 100 and ends the visit; a low one leads to 300."""
    actions = Box(2, 4, (1,)) if name == "DDPG" else Discrete(2, start=3)
    agent = getattr(rl, name)(Box(0, 1e6, (1,)), actions, 0, hidden=16)
    first, second = [1000.0], [1100.0]
    while agent.steps < 5000:
        action = agent.act(first)
        grabs = bool(np.sum(action) > 3)
        agent.update(first, action, 100 * grabs, second, grabs, potential=lambda s: s[0] / 10)
        if not grabs:
            agent.update(second, agent.act(second), 300, first, True, potential=lambda s: s[0] / 10)
    assert agent.act(first, explore=False) <= 3


def test_advantages_follow_each_visit():
    agent, rng = made("ActorCritic"), np.random.default_rng(0)
    plan, weights = agent._plan, np.zeros_like(agent._learner.weights)
    visits, rewards = rng.integers(3, size=63).tolist(), rng.normal(size=63)
    for visit, reward in zip(visits, rewards, strict=True):
        agent.update([0, 0], 0, reward, [0, 0], False, visit=visit)
    rows, x = agent._memory[:63], np.zeros((63, 14), np.float32)
    batch = losses.Batch(
        x, rows[:, 2:3], rows[:, -3], x, np.full(63, 0.99), rows[:, -1].astype(int)
    )
    sums, ahead = [], [0, 0, 0]
    for visit, reward in zip(visits[::-1], rewards[::-1], strict=True):
        ahead[visit] = reward + 0.99 * 0.95 * ahead[visit]
        sums.append(ahead[visit])
    loss = losses.advantage(plan, agent._dials, weights, weights, batch)
    assert loss == pytest.approx(np.mean(np.square(sums)) + 0.1 * np.log(6), rel=1e-4)


def test_divergence_keeps_the_last_sound_weights(monkeypatch):
    before = greedy(agent := made("ActorCritic"))
    broken = agent._learner._replace(slow=agent._learner.slow * np.nan)
    monkeypatch.setattr(descent, "descend_each", lambda *_: broken)
    with pytest.raises(FloatingPointError, match="learning_rate"):
        served(agent, 64)
    assert greedy(agent) == before


@pytest.mark.parametrize(
    "env", [rl.Visit(), rl.Visit(page=3), rl.Visit(page=2, weights=True), rl.Corridor()]
)
def test_environments_pass_gymnasiums_checker(env):
    check_env(env, skip_render_check=True)
    with pytest.raises((TypeError, ValueError), match="an action must be in"):
        env.step(99)


def test_clickbait_pays_now_and_ends_the_visit_sooner():
    env = rl.Visit(weights=True)
    env.reset(seed=0)

    def clicks_and_exits(weights):
        totals = np.zeros(2)
        for _ in range(1500):
            _, click, leaves, _, _ = env.step(weights)
            totals += click, leaves
            if leaves:
                env.reset()
        return totals

    bait, plain = clicks_and_exits([1, 0.1, -1]), clicks_and_exits([-1, 0.1, -1])
    assert bait[0] > 1.3 * plain[0]
    assert bait[0] / bait[1] < 0.6 * plain[0] / plain[1]
