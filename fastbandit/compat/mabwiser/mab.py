"""MABWiser's `MAB`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastbandit.aliases import Codes, Floats
from fastbandit.compat.mabwiser import inputs
from fastbandit.compat.mabwiser.linear import Linear
from fastbandit.compat.mabwiser.neighborhoods import Clusters, Neighbours
from fastbandit.compat.mabwiser.policies import (
    LearningPolicy,
    LearningPolicyType,
    LinearType,
    NeighborhoodPolicy,
    NeighborhoodPolicyType,
    check_field,
    check_policies,
)
from fastbandit.compat.mabwiser.trees import Trees
from fastbandit.compat.mabwiser.utils import (
    Arm,
    Constants,
    Num,
    check_false,
    check_true,
    create_rng,
)
from fastbandit.compat.mabwiser.warming import warm_sources
from fastbandit_kernels.entry import seed_key
from fastbandit_kernels.tallies import Tallies

__version__ = "2.7.4"
__all__ = [
    "MAB",
    "Arm",
    "Constants",
    "LearningPolicy",
    "LearningPolicyType",
    "NeighborhoodPolicy",
    "NeighborhoodPolicyType",
    "Num",
    "check_false",
    "check_true",
    "create_rng",
]
PICKLE_FORMAT = 1
_PLAIN = {list, np.ndarray}
_NUMBERS = {int, float, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}


class NotThompsonError(ValueError, AttributeError):
    """MABWiser documents the first of these, and mostly raises the second."""


class MAB:
    """A bandit over a list of arms. `n_jobs` and `backend` are checked, and have no effect."""

    def __init__(
        self,
        arms: list[Any],
        learning_policy: LearningPolicyType,
        neighborhood_policy: NeighborhoodPolicyType | None = None,
        seed: int = Constants.default_seed,
        n_jobs: int = 1,
        backend: str | None = None,
    ) -> None:
        if not isinstance(arms, list):
            raise TypeError(f"arms must be a list, got {arms!r:.60}")
        for arm in arms:
            inputs.check_arm(arm)
        if len(set(arms)) < len(arms):
            raise ValueError(f"arms must be distinct, got {arms!r:.200}")
        check_policies(learning_policy, neighborhood_policy)
        check_field("seed", seed, (int, lambda value: value >= 0, "an int of at least 0"))
        check_field("n_jobs", n_jobs, (int, bool, "an int other than 0"))
        check_field("backend", backend, (str | None, lambda value: True, "a str"))
        if isinstance(neighborhood_policy, NeighborhoodPolicy.TreeBandit):
            parameters = {**neighborhood_policy.tree_parameters, "random_state": seed}
            neighborhood_policy = NeighborhoodPolicy.TreeBandit(parameters)

        self.arms, self.seed, self.n_jobs, self.backend = list(arms), seed, n_jobs, backend
        self.is_contextual = bool(neighborhood_policy) or isinstance(learning_policy, LinearType)
        self._learning, self._neighborhood = learning_policy, neighborhood_policy or None
        self._format, self._is_initial_fit = PICKLE_FORMAT, False
        self._generator: np.random.Generator | None = None
        self._model: Any = None
        self._learners = 0
        self._width: int | None = None
        self._trained: set[Any] = set()
        self._warmed: set[Any] = set()
        self._added: set[Any] = set()
        self._chooses_one = self._learns_one = False  # whether the short paths are open

    @property
    def learning_policy(self) -> LearningPolicyType:
        return self._learning

    @property
    def neighborhood_policy(self) -> NeighborhoodPolicyType | None:
        return self._neighborhood

    @property
    def cold_arms(self) -> list[Any]:
        """Those that are neither trained nor warm-started. A neighbourhood policy lists none."""
        if self._neighborhood:
            return []
        if isinstance(self._learning, LearningPolicy.Random):
            return list(self.arms)
        return [arm for arm in self.arms if arm not in self._trained and arm not in self._warmed]

    def add_arm(self, arm: Any, binarizer: Callable[[Any, Any], Any] | None = None) -> None:
        """A binarizer replaces the one that Thompson sampling had, for all arms."""
        if binarizer:
            if not isinstance(self._learning, LearningPolicy.ThompsonSampling):
                raise NotThompsonError("only ThompsonSampling takes a binarizer")
            check_field("binarizer", binarizer)
        inputs.check_arm(arm)
        if arm in self.arms:
            raise ValueError(f"arm {arm!r:.60} is there already")
        self._added.add(arm)
        if self._model:
            self._model.add_arm(arm)
        self.arms.append(arm)
        if binarizer:
            self._learning, self._learns_one = LearningPolicy.ThompsonSampling(binarizer), False
            if isinstance(self._model, Trees):
                self._model.learning = self._learning

    def remove_arm(self, arm: Any) -> None:
        try:
            self.arms.remove(arm)
        except ValueError:
            raise ValueError(f"expected one of the arms, got {arm!r:.60}") from None
        if self._model:
            self._model.remove_arm(arm)
        self._trained.discard(arm)
        self._warmed.discard(arm)

    def fit(self, decisions: Any, rewards: Any, contexts: Any = None) -> None:
        """Forgets all that was learnt, and learns these events."""
        lesson = self._lesson(decisions, rewards, contexts, None)
        width = None if lesson[3] is None else lesson[3].shape[1]
        model = self._new_model(width)
        trained = self._teach(model, *lesson)
        self._model, self._width, self._trained, self._warmed = model, width, trained, set()
        self._is_initial_fit, self._chooses_one = True, not self._neighborhood
        self._learns_one = self._chooses_one and not getattr(self._learning, "binarizer", None)

    def partial_fit(self, decisions: Any, rewards: Any, contexts: Any = None) -> None:
        if self._learns_one and type(decisions) in _PLAIN and type(rewards) in _PLAIN:
            try:
                [arm], [reward] = decisions, rewards
                is_row = self.is_contextual and type(contexts) in _PLAIN
                [x] = contexts if is_row else [None] * (contexts is None)
                if type(reward) in _NUMBERS and self._model.learn_one(arm, reward, x):
                    self._trained.add(arm)
                    return
            except (KeyError, TypeError, ValueError):
                pass  # nothing was learnt, and the long path has the right answer or error
        if not self._is_initial_fit:
            self.fit(decisions, rewards, contexts)
        else:
            self._trained |= self._teach(
                self._model, *self._lesson(decisions, rewards, contexts, self._width)
            )

    def predict(self, contexts: Any = None) -> Any:
        """An arm for each row of contexts; a bare one for a single row, or for none."""
        if self._chooses_one:
            if contexts is None and not self.is_contextual:
                return self._model.choose_one()
            if self.is_contextual and type(contexts) in _PLAIN:
                try:
                    [x] = contexts
                    return self._model.choose_one(x)
                except (TypeError, ValueError):
                    pass
        return self._answers(contexts, True)

    def predict_expectations(self, contexts: Any = None) -> Any:
        """As `predict`, but a dict of each arm's value, which many policies draw at random."""
        if self._chooses_one and contexts is None and not self.is_contextual:
            return self._model.answer(None, None, False)
        return self._answers(contexts, False)

    def warm_start(self, arm_to_features: dict[Any, Any], distance_quantile: float) -> None:
        """Gives cold arms a copy of the nearest trained arm's model, where it is near enough."""
        if not isinstance(arm_to_features, dict):
            raise TypeError(f"arm_to_features must be a dict, got {arm_to_features!r:.60}")
        rule = float, lambda value: 0 <= value <= 1, "a float from 0 to 1"
        check_field("distance_quantile", distance_quantile, rule)
        if arm_to_features.keys() != set(self.arms):
            raise ValueError(f"arm_to_features must have exactly the arms {self.arms!r:.200}")
        if not isinstance(self._learning, LearningPolicy.Random):
            trained = [arm for arm in self.arms if arm in self._trained]
            if sources := warm_sources(arm_to_features, self.cold_arms, trained, distance_quantile):
                self._model.copy_arms(sources)
                self._warmed.update(sources)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["_format"] > PICKLE_FORMAT:
            raise ValueError("this MAB was pickled by a newer fastbandit: upgrade to load it")
        vars(self).update(state)

    def _lesson(
        self, decisions: Any, rewards: Any, contexts: Any, width: int | None
    ) -> tuple[list[Any], Codes, Floats, Floats | None]:
        inputs.check_column(decisions, "decisions")
        inputs.check_column(rewards, "rewards")
        table = None if contexts is None else inputs.as_table(contexts, len(decisions) != 1)
        if self.is_contextual == (table is None):
            raise TypeError(f"this policy takes {'' if self.is_contextual else 'no '}contexts")
        for name, column in ("contexts", table), ("rewards", rewards):
            if column is not None and len(column) != len(decisions):
                raise ValueError(f"got {len(decisions)} decisions but {len(column)} {name}")
        is_thompson = isinstance(self._learning, LearningPolicy.ThompsonSampling)
        binarizer = getattr(self._learning, "binarizer", None)
        numbers = inputs.as_rewards(rewards, is_thompson and not binarizer)
        if binarizer:
            numbers = inputs.as_rewards(list(map(binarizer, decisions, rewards)), False)
            if ((numbers < 0) | (numbers > 1)).any():
                raise ValueError("a binarizer must return numbers from 0 to 1")
        distinct, which = inputs.code_decisions(decisions, self.arms)
        return distinct, which, numbers, None if table is None else inputs.as_contexts(table, width)

    def _teach(
        self, model: Any, distinct: list[Any], which: Codes, rewards: Floats, contexts: Any
    ) -> set[Any]:
        """Returns the arms that count as trained by it."""
        if self._neighborhood:
            model.add(distinct, which, rewards, contexts)
            return set()
        model.learn(inputs.places_of(distinct, model.places).take(which), rewards, contexts)
        return {arm for arm in distinct if arm in model.places}

    def _new_model(self, width: Any) -> Any:
        learning, around = self._learning, self._neighborhood
        self._generator = rng = self._generator or np.random.default_rng(self.seed)

        def learner() -> Linear | Tallies:
            self._learners += 1  # so that each has its own draws, beside MABWiser's
            key = seed_key(self.seed << 64 | self._learners)
            if isinstance(learning, LinearType):
                return Linear(learning, self.arms, rng, width, key)
            setting = next((value for value in learning if isinstance(value, Num)), 0)
            return Tallies(type(learning).__name__, setting, self.arms, rng, key)

        if around is None:
            return learner()
        if isinstance(around, NeighborhoodPolicy.Clusters):
            return Clusters(around, learner, width, rng, self.seed)
        if isinstance(around, NeighborhoodPolicy.TreeBandit):
            return Trees(around.tree_parameters, learning, self.arms, rng)  # type: ignore[arg-type]
        return Neighbours(around, learner(), width, rng, self._added)

    def _answers(self, contexts: Any, is_choice: bool) -> Any:
        if not self._is_initial_fit:
            raise Exception("call fit or partial_fit before predicting")
        if contexts is None:
            raise ValueError("this policy needs contexts to predict")
        table, model = inputs.as_table(contexts, self._width == 1), self._model
        table = inputs.as_contexts(table, self._width) if self.is_contextual else table
        if self._neighborhood:
            answers = model.answers(table, is_choice)
        elif is_choice:
            answers = model.choices(table, len(table))
        else:
            rows = model.values(table, len(table)).tolist()
            answers = [dict(zip(model.arms, row, strict=True)) for row in rows]
        return answers[0] if len(answers) == 1 else answers
