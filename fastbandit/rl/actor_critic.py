"""Advantage actor-critic: A3C (Mnih et al. 2016) in its synchronous form."""

from collections.abc import Hashable
from typing import Any

from gymnasium import Space

from fastbandit.aliases import Floats
from fastbandit.neural.base import Layers
from fastbandit.rl.agent import Packed, Step, is_saved
from fastbandit.rl.deep import LATER, REWARD, ROUND, DeepAgent
from fastbandit.rl.networks import Sizes
from fastbandit.settings import number, whole_number


class ActorCritic(DeepAgent):
    """A softmax actor and a critic, trained on each round of steps from any number of visits.

    Advantages reach along a visit with weight `trace` (λ). `spread` pulls the actor towards
    uniform choice, so that it keeps exploring.
    """

    _loss = "advantage"

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        seed: int | None = None,
        *,
        discount: float = 0.99,
        hidden: Layers = (64, 64),
        learning_rate: float = 3e-3,
        trace: float = 0.95,
        spread: float = 0.1,
    ) -> None:
        dials = {"trace": number("trace", trace, 0, 1), "spread": number("spread", spread, 0, 100)}
        shape = hidden, ROUND, 0
        super().__init__(
            observation_space, action_space, seed, discount, shape, learning_rate, **dials
        )
        self._awaiting: dict[tuple[Hashable, bytes], int] = {}  # rows, by visit and next state

    def _networks(self, inputs: int, hidden: Sizes) -> tuple[Sizes, ...]:
        return (inputs, *hidden, self._choices()), (inputs, *hidden, 1)

    @staticmethod
    def _choose(xp: Any, outputs: Any, draws: Any, wander: Any, dials: Any) -> Any:
        gumbel = -xp.log(-xp.log(draws[..., 1:] + 3e-30))
        return (outputs + gumbel).argmax(-1)[..., None]

    def _remember(self, step: Step, row: int, visit: Hashable) -> None:
        super()._remember(step, row, visit)
        state = self._memory[row, : len(step.state)].tobytes()
        if (earlier := self._awaiting.pop((visit, state), None)) is not None:
            self._memory[earlier, LATER] = row
        if row == ROUND - 1:
            self._awaiting.clear()
        elif not step.terminated:
            self._await(visit, row)

    def _await(self, visit: Hashable, row: int) -> None:
        following = self._memory[row, REWARD - len(self._states.sizes) : REWARD]
        self._awaiting[visit, following.tobytes()] = row

    def _close(self, visit: Hashable) -> None:
        with self._lock:
            self._awaiting = {key: row for key, row in self._awaiting.items() if key[0] != visit}

    def _learnt(self) -> Packed:
        visits = [[visit, row] for (visit, _), row in self._awaiting.items() if is_saved(visit)]
        return {"visits": visits}, super()._learnt()[1]

    def _restore(self, fields: dict[str, Any], arrays: dict[str, Floats]) -> None:
        super()._restore(fields, arrays)
        for visit, row in fields["visits"]:
            self._await(visit, whole_number("a visit's row", row, 0, ROUND - 1))
