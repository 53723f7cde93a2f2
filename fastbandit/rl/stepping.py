"""Trains an agent on any environment, one step at a time from Python."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Env
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from fastbandit.aliases import Floats

if TYPE_CHECKING:
    from fastbandit.rl.agent import Agent, Potential


def train(agent: "Agent", env: Env[Any, Any], steps: int, potential: "Potential | None") -> Floats:
    if not steps:
        return np.empty(0)
    visit, returns, earned = object(), [], 0.0
    state = env.reset(seed=agent._new_seed())[0]
    try:
        for _ in range(steps):
            state = _kept(state)  # an environment may write its next state over this one
            action = agent._act(agent._states.numbers(state), True, visit)
            following, reward, terminated, truncated, info = env.step(_kept(action))
            step = agent._checked((state, action, reward, following, terminated), potential)
            agent._learn(step, visit, info)
            state, earned = following, earned + float(reward)
            if terminated or truncated:
                returns.append(earned)
                agent._close(visit)
                state, earned = env.reset()[0], 0.0
    finally:
        agent._close(visit)
    return np.array(returns)


def train_together(
    agent: "Agent", envs: VectorEnv[Any, Any, Any], steps: int, potential: "Potential | None"
) -> Floats:
    """`steps` in all. A copy whose episode has ended spends its next step on a reset."""
    if (mode := envs.metadata.get("autoreset_mode")) not in (None, AutoresetMode.NEXT_STEP):
        raise ValueError(f"a VectorEnv must have AutoresetMode.NEXT_STEP, got {mode}")
    count, space, returns = envs.num_envs, envs.single_action_space, []
    visits, earned, resetting = [object() for _ in range(count)], np.zeros(count), [False] * count
    batch = envs.reset(seed=agent._new_seed())[0]
    try:
        while steps:
            states = [_kept(state) for state in iterate(envs.observation_space, batch)]
            actions = [
                agent._act(agent._states.numbers(state), not idle, visit)
                for state, idle, visit in zip(states, resetting, visits, strict=True)
            ]
            room: Any = create_empty_array(space, count)
            joined = concatenate(space, actions, room)
            batch, rewards, terminated, truncated, infos = envs.step(joined)
            for at, following in enumerate(iterate(envs.observation_space, batch)):
                if resetting[at] or not steps:
                    resetting[at] = False
                    continue
                given = states[at], actions[at], rewards[at], following, terminated[at]
                info = {"clicks": infos["clicks"][at]} if "clicks" in infos else {}
                agent._learn(agent._checked(given, potential), visits[at], info)
                steps, earned[at] = steps - 1, earned[at] + rewards[at]
                if terminated[at] or truncated[at]:
                    returns.append(earned[at])
                    agent._close(visits[at])
                    earned[at], resetting[at] = 0, True
    finally:
        for visit in visits:
            agent._close(visit)
    return np.array(returns)


def _kept(member: Any) -> Any:
    return member.copy() if isinstance(member, np.ndarray) else deepcopy(member)
