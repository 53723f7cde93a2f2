"""What every agent shares: its three methods, shaping, randomness and saving."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self, TypeAlias
from weakref import WeakSet

import numpy as np
from gymnasium import Env, Space
from gymnasium.vector import VectorEnv

from fastbandit import saving
from fastbandit.aliases import Floats
from fastbandit.rl import stepping
from fastbandit.rl.spaces import Layout, describe, rebuild
from fastbandit.settings import number, random_key, whole_number
from fastbandit_kernels.action_values import shaped

Potential: TypeAlias = Callable[[Any], float]
VisitId: TypeAlias = str | int | None
Packed: TypeAlias = tuple[dict[str, Any], dict[str, Floats]]
MAX_STEPS = 10**9
MAX_REWARD = 1e15  # its square still fits in 32 bits


class Step(NamedTuple):
    """A checked transition, with states and action as their `Layout` lays them out."""

    state: list[Any]
    action: list[Any]
    reward: float
    following: list[Any]
    terminated: bool


class Agent(ABC):
    """Chooses actions and learns from what follows. Every method is safe from many threads."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None,
        discount: float,
        **settings: Any,
    ) -> None:
        self._states = Layout(observation_space, "a state")
        self._actions = Layout(action_space, "an action")
        self._discount = number("discount", discount, 0, 1)
        self._settings = {"discount": self._discount, **settings}
        self._random, self._seeded = np.random.default_rng(random_key(seed)), seed is not None
        self._lock, self._steps = threading.Lock(), 0
        _LIVE.add(self)

    @property
    def observation_space(self) -> Space[Any]:
        return self._states.space

    @property
    def action_space(self) -> Space[Any]:
        return self._actions.space

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self._settings)

    @property
    def steps(self) -> int:
        """How many it has learnt from."""
        return self._steps

    def act(self, state: Any, explore: bool = True, *, visit: VisitId = None) -> Any:
        """An action. Without `explore` it is the best known, and the agent stays as it was."""
        return self._act(self._states.numbers(state), _flag("explore", explore), _visit_id(visit))

    def update(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        terminated: bool,
        *,
        visit: VisitId = None,
        potential: Potential | None = None,
    ) -> None:
        """Learns from one step. A visit cut short by a time limit has not `terminated`."""
        step = self._checked((state, action, reward, next_state, terminated), potential)
        self._learn(step, _visit_id(visit), {})

    def train(
        self,
        env: Env[Any, Any] | VectorEnv[Any, Any, Any],
        steps: int,
        *,
        potential: Potential | None = None,
    ) -> Floats:
        """Resets `env`, then acts and learns. Returns each finished episode's unshaped reward."""
        steps = whole_number("steps", steps, 0, MAX_STEPS)
        if isinstance(env, VectorEnv):
            theirs = env.single_observation_space, env.single_action_space
        elif isinstance(env, Env):
            theirs = env.observation_space, env.action_space
        else:
            raise TypeError(f"env must be a gymnasium.Env or VectorEnv, got {env!r:.100}")
        for space, layout in zip(theirs, (self._states, self._actions), strict=True):
            if describe(space) != layout.description:
                raise ValueError(
                    f"the agent was built for {layout.space!r:.200}, but env has {space!r:.200}"
                )
        _check_potential(potential)
        if not steps:
            return np.empty(0)
        if isinstance(env, VectorEnv):
            return stepping.train_together(self, env, steps, potential)
        return self._train(env, steps, potential)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes its settings, all that it knows and its open visits, for `fastbandit.load`."""
        saving.save(self, path)

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self._settings.items())
        return f"{type(self).__name__}({self.observation_space}, {self.action_space}{settings})"

    @abstractmethod
    def _act(self, state: list[Any], explore: bool, visit: Hashable) -> Any: ...

    @abstractmethod
    def _learn(self, step: Step, visit: Hashable, info: dict[str, Any]) -> None: ...

    @abstractmethod
    def _train(self, env: Env[Any, Any], steps: int, potential: Potential | None) -> Floats:
        """In a compiled loop where `env` allows one, or else by `stepping.train`."""

    @abstractmethod
    def _learnt(self) -> Packed: ...

    @abstractmethod
    def _restore(self, fields: dict[str, Any], arrays: dict[str, Floats]) -> None: ...

    def _close(self, visit: Hashable) -> None:  # noqa: B027
        """Forgets what it keeps about a visit."""

    def _new_seed(self) -> int:
        with self._lock:
            return int(self._random.integers(2**31))

    def _checked(self, given: tuple[Any, ...], potential: Potential | None) -> Step:
        state, action, reward, following, terminated = given
        here, there = self._states.numbers(state), self._states.numbers(following)
        reward, terminated = amount("reward", reward), _flag("terminated", terminated)
        if potential is not None:
            _check_potential(potential)
            before = amount("a potential", potential(state))
            after = 0.0 if terminated else amount("a potential", potential(following))
            reward = shaped(reward, before, after, terminated, self._discount)
        return Step(here, self._actions.numbers(action), reward, there, terminated)

    @property
    def _kind(self) -> str:
        if not type(self).__module__.startswith("fastbandit.rl."):
            raise TypeError(f"only fastbandit's own agents can be saved, got {type(self).__name__}")
        return type(self).__name__

    def _pack(self) -> Packed:
        with self._lock:
            fields, arrays = self._learnt()
            random = self._random.bit_generator.state if self._seeded else None
            fields |= {"steps": self._steps, "random": random}
        spaces = [self._states.description, self._actions.description]
        return {"spaces": spaces, "settings": self._settings, **fields}, arrays

    @classmethod
    def _unpack(cls, fields: dict[str, Any], arrays: dict[str, Floats], seed: int | None) -> Self:
        states, actions = map(rebuild, fields["spaces"])
        agent = cls(states, actions, seed, **fields["settings"])
        agent._steps = whole_number("steps", fields["steps"], 0, 2**62)
        agent._restore(fields, arrays)
        if seed is None and fields["random"] is not None:
            agent._random.bit_generator.state, agent._seeded = fields["random"], True
        return agent

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.from_bytes, (saving.to_bytes(self),)


def amount(name: str, value: Any) -> float:
    if type(value) is float and abs(value) <= MAX_REWARD:
        return value
    if getattr(value, "shape", None) == ():
        value = value.item()
    return number(name, int(value) if type(value) is bool else value, -MAX_REWARD, MAX_REWARD)


def is_saved(visit: Hashable) -> bool:
    """`train` keeps its own visits under other keys."""
    return visit is None or isinstance(visit, str | int)


def _flag(name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if np.ndim(value) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, got {value!r:.60}")
    return bool(value)


def _visit_id(visit: Any) -> Hashable:
    if isinstance(visit, np.integer):
        return int(visit)
    if not is_saved(visit):
        raise TypeError(f"visit must be a str, an int or None, got {visit!r:.60}")
    return visit  # type: ignore[no-any-return]


def _check_potential(potential: Any) -> None:
    if potential is not None and not callable(potential):
        raise TypeError(f"potential must be a function of a state, got {potential!r:.60}")


def _start_afresh() -> None:
    """The thread that held a lock is gone, and unseeded replicas must not explore in step."""
    for agent in _LIVE:
        agent._lock = threading.Lock()
        state, agent._random = agent._random.bit_generator.state, np.random.default_rng()
        if agent._seeded:
            agent._random.bit_generator.state = state


_LIVE: WeakSet[Agent] = WeakSet()
os.register_at_fork(after_in_child=_start_afresh)
