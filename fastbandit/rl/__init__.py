"""Agents that learn what a choice does to the rest of a visit, on Gymnasium's interface."""

try:
    import gymnasium  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "fastbandit.rl needs the rl extra: in a clone, pip install '.[rl]'"
    ) from error

from fastbandit.rl.actor_critic import ActorCritic
from fastbandit.rl.agent import Agent
from fastbandit.rl.finite import Corridor, FiniteEnv
from fastbandit.rl.off_policy import DDPG, DQN
from fastbandit.rl.pages import PageValues
from fastbandit.rl.tabular import QLearning, Sarsa, SarsaLambda
from fastbandit.rl.visit import Visit

__all__ = [
    "DDPG",
    "DQN",
    "ActorCritic",
    "Agent",
    "Corridor",
    "FiniteEnv",
    "PageValues",
    "QLearning",
    "Sarsa",
    "SarsaLambda",
    "Visit",
]
