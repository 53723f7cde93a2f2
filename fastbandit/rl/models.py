"""Recognises the environments whose every step a compiled loop can take in their place."""

from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from fastbandit.aliases import Floats
from fastbandit.rl.finite import MAX_OUTCOMES, Corridor, FiniteEnv
from fastbandit.rl.visit import Dynamics, Visit

ENDLESS = 2**31 - 1


def unwrapped(env: Any) -> tuple[Env[Any, Any] | None, int]:
    """What lies inside wrappers that change nothing but the time limit, and that limit."""
    limit = ENDLESS
    while not _is_patched(env):
        if type(env) is TimeLimit:
            limit = min(limit, env._max_episode_steps)
        elif type(env) not in (OrderEnforcing, PassiveEnvChecker):
            return env, limit
        env = env.env
    return None, limit


def _is_patched(env: Any) -> bool:
    replaced = (
        vars(env).get(name) for name in ("step", "reset", "_action_space", "_observation_space")
    )
    return any(part is not None for part in replaced)


def tabulate(env: Any) -> tuple[Floats, Floats] | None:
    """Outcomes and cumulative chances of starting, as the kernels read them.

    Types must match exactly, since a subclass may step differently.
    """
    if type(env) in (FrozenLakeEnv, CliffWalkingEnv, TaxiEnv):
        if env.render_mode == "human" or getattr(env, "fickle_passenger", False):
            return None  # a fickle passenger is not in the table
        try:
            env = FiniteEnv(env.P, env.initial_state_distrib)
        except ValueError:  # too large, or edited into something that only Gymnasium can step
            return None
    if type(env) in (FiniteEnv, Corridor):
        return env._outcomes, env._starts
    if type(env) is Visit:
        rules = env.dynamics
        if (rules.items + 1) ** rules.memory * rules.items * 4 <= MAX_OUTCOMES:
            return _visit_outcomes(rules), np.empty(0)
    return None


def _visit_outcomes(rules: Dynamics) -> Floats:
    sizes = (rules.items + 1,) * rules.memory
    grid = np.indices((*sizes, rules.items)).reshape(rules.memory + 1, -1).T
    after, chances = rules.outcomes(np, grid[:, :-1], grid[:, -1:])
    moved, stayed = (np.ravel_multi_index(tuple(s.T), sizes) for s in (after, grid[:, :-1]))
    columns = np.broadcast_arrays(
        np.c_[chances, np.ones(len(grid))],
        np.c_[moved, moved, stayed, stayed],
        [1, 1, 0, 0],
        [1, 0, 1, 0],
    )
    return np.stack(columns, -1).reshape(-1, rules.items, 4, 4)
