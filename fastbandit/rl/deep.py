"""What the neural agents share. They act in NumPy, and learn in JAX after each round of steps."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import Env, Space, spaces

from fastbandit.aliases import Floats
from fastbandit.neural.base import MAX_LAYERS, MAX_WEIGHTS, Layers
from fastbandit.neural.runtime import find_device, require_jax
from fastbandit.rl import models, networks, stepping
from fastbandit.rl.agent import Agent, Packed, Potential, Step
from fastbandit.rl.networks import Singles, Sizes
from fastbandit.rl.visit import Visit
from fastbandit.saving.container import stored
from fastbandit.schema import MAX_WIDTH
from fastbandit.settings import number, whole_number

ROUND = 64  # steps between bouts of learning
MAX_REMEMBERED = 250_000_000  # numbers
# A compiled call ends after so many rounds, or weights' updates, so that it can be interrupted.
ROUNDS, WORK = 512, 2e7
# A remembered step is a state, an action, the next state, and then these. LATER is the row of its
# visit's next step, or 0, and only an agent that learns from its own last round fills it in.
REWARD, TERMINATED, LATER = -3, -2, -1


class Learner(NamedTuple):
    weights: Any
    slow: Any  # their moving average: it gives the targets, and acts when not exploring
    first: Any  # Adam's two moments
    second: Any
    tally: Any  # gradient steps, and the rewards' mean square
    scales: Any  # of the states' columns: see `networks.encoded`


class Plan(NamedTuple):
    """What a compiled function is specialised to."""

    loss: str
    choose: Callable[..., Any]
    categories: Sizes
    networks: tuple[Sizes, ...]  # the first one acts
    batch: int  # rows to sample; with 0 it learns from its last round


class DeepAgent(Agent):
    _loss: ClassVar[str]

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None,
        discount: float,
        shape: tuple[Layers, int, int],
        learning_rate: float,
        **dials: float,
    ) -> None:
        """`shape` is the hidden layers, the rows of memory, and the batch."""
        hidden, rows, batch = shape
        listed: Any = hidden if np.iterable(hidden) else [hidden]
        hidden = tuple(whole_number("each of hidden", units, 1, MAX_WIDTH) for units in listed)
        whole_number("the number of hidden layers", len(hidden), 1, MAX_LAYERS)
        dials = {"learning_rate": number("learning_rate", learning_rate, 1e-9, 1), **dials}
        super().__init__(observation_space, action_space, seed, discount, hidden=hidden, **dials)
        self._dials = np.array([self._discount, *dials.values()], np.float32)
        categories = self._states.sizes
        sizes = self._networks(sum(size or 1 for size in categories), hidden)
        whole_number("the weights", sum(map(networks.weight_count, sizes)), 1, MAX_WEIGHTS)
        whole_number("a space's categories", max(*categories, sizes[0][-1]), 1, MAX_WIDTH)
        width = 2 * len(categories) + len(self._actions.sizes) + 3
        whole_number(f"memory, at {width} numbers a step,", rows, ROUND, MAX_REMEMBERED // width)
        require_jax()
        self._plan = Plan(self._loss, self._choose, categories, sizes, batch)
        self._memory = np.zeros((rows - rows % ROUND, width), np.float32)
        weights = np.concatenate([networks.initial_weights(s, self._random) for s in sizes])
        zeros = np.zeros_like(weights)
        tally, scales = np.zeros(2, np.float32), np.indices((2, len(categories)), np.float32)[0]
        self._adopt(Learner(weights, weights, zeros, zeros, tally, scales))

    @abstractmethod
    def _networks(self, inputs: int, hidden: Sizes) -> tuple[Sizes, ...]:
        """Refuses an action space that it can't work in."""

    @staticmethod
    @abstractmethod
    def _choose(xp: Any, outputs: Any, draws: Any, wander: Any, dials: Any) -> Any:
        """An exploring action (..., width), from uniform draws (..., outputs + 1)."""

    def _greedy(self, outputs: Singles) -> Any:
        return [outputs[: self._actions.sizes[0]].argmax()]

    def _wander(self, steps: Any) -> Any:
        """The chance of a uniformly random action, after so many steps."""
        return 0.0 * steps

    def _lessons(self, steps: Any) -> Any:
        """How many gradient steps follow the round that ends at `steps`."""
        return np.ones_like(steps)

    def _choices(self) -> int:
        if not isinstance(self.action_space, spaces.Discrete):
            raise TypeError(
                f"{type(self).__name__} needs Discrete actions, got {self.action_space!r:.200}: "
                "use DDPG for a Box, or PageValues for pages"
            )
        return self._actions.sizes[0]

    def _to_space(self, action: Any) -> Any:
        return self._actions.member(action)

    def _act(self, state: list[Any], explore: bool, visit: Hashable) -> Any:
        # No lock: learning replaces the layers, and never writes to them.
        scales, layers = self._actors[not explore]
        x = networks.encoded(np, self._plan.categories, scales, np.array(state, np.float32))
        outputs = networks.forward(layers, x)
        if not explore:
            return self._to_space(self._greedy(outputs))
        draws, wander = self._random.random(len(outputs) + 1), self._wander(self._steps)
        return self._to_space(self._choose(np, outputs, draws, wander, self._dials))

    def _learn(self, step: Step, visit: Hashable, info: dict[str, Any]) -> None:
        find_device("cpu")  # refuses a process in which JAX would hang, before anything changes
        with self._lock:
            self._remember(step, self._steps % len(self._memory), visit)
            self._steps += 1
            if not self._steps % ROUND:
                self._study()

    def _remember(self, step: Step, row: int, visit: Hashable) -> None:
        self._memory[row] = (
            *step.state,
            *step.action,
            *step.following,
            step.reward,
            step.terminated,
            0,
        )

    def _study(self) -> None:
        from fastbandit.rl import descent

        if self._plan.batch:
            shape = int(self._lessons(self._steps)), self._plan.batch
            rows = self._random.integers(min(self._steps, len(self._memory)), size=shape)
        else:
            rows = np.arange(ROUND)[None]
        batches = self._memory[rows]
        self._adopt(descent.descend_each(self._plan, self._dials, self._learner, batches))

    def _adopt(self, learner: Learner) -> None:
        learner = Learner(*map(np.asarray, learner))
        if not all(np.isfinite(part).all() for part in learner):
            raise FloatingPointError(
                "learning diverged, and the last sound weights were kept: lower learning_rate"
            )
        self._learner = learner
        sizes = self._plan.networks[0]
        self._actors = [(learner.scales, networks.layers_of(sizes, part)) for part in learner[:2]]

    def _train(self, env: Env[Any, Any], steps: int, potential: Potential | None) -> Floats:
        inner, limit = models.unwrapped(env)
        if type(inner) is not Visit or potential is not None:
            return stepping.train(self, env, steps, potential)
        from fastbandit.rl import compiled

        find_device("cpu")
        visits, returns = compiled.new_visits(inner.dynamics), []
        while steps:
            with self._lock:
                if rounds := 0 if self._steps % ROUND else min(steps // ROUND, ROUNDS):
                    ends = self._steps + ROUND * np.arange(1, rounds + 1)
                    lessons = self._lessons(ends)
                    work = np.cumsum(lessons + 1) * len(self._learner.weights)
                    ends = ends[: np.searchsorted(work, WORK) + 1]
                    learner, memory, visits, finished = compiled.train(
                        (self._plan, inner.dynamics, limit),
                        self._dials,
                        (self._learner, self._memory, visits),
                        (ends, lessons[: len(ends)], self._wander(ends - ROUND)),
                        self._random,
                    )
                    self._adopt(learner)
                    self._memory, self._steps = memory, int(ends[-1])
                    taken = ROUND * len(ends)
            if not rounds:  # part of a round
                taken = min(steps, ROUND - self._steps % ROUND)
                finished = stepping.train(self, env, taken, None)
            returns.append(finished)
            steps -= taken
        return np.concatenate(returns)

    def _arrays(self) -> dict[str, Singles]:
        return self._learner._asdict() | {"memory": self._memory[: self._steps]}

    def _learnt(self) -> Packed:
        return {}, {name: np.atleast_2d(own).astype(float) for name, own in self._arrays().items()}

    def _restore(self, fields: dict[str, Any], arrays: dict[str, Floats]) -> None:
        saved = [stored(arrays, name, own.shape) for name, own in self._arrays().items()]
        if max(abs(array).max(initial=0) for array in saved) > np.finfo(np.float32).max:
            raise ValueError("a number does not fit in 32 bits")
        learner = Learner(*(array.astype(np.float32) for array in saved[:-1]))
        if min(learner.second.min(), learner.tally.min(), learner.scales[1].min()) < 0:
            raise ValueError("a count or a sum of squares is negative")
        self._memory[: self._steps] = saved[-1]
        self._adopt(learner)
