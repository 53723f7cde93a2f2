"""The named tuples that say which policy a MAB runs, and the checks on their fields."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from fastbandit.compat.mabwiser.utils import Constants, Num


class LearningPolicy:
    class EpsilonGreedy(NamedTuple):
        epsilon: Num = 0.1

    class LinGreedy(NamedTuple):
        epsilon: Num = 0.1
        l2_lambda: Num = 1.0
        scale: bool = False

    class LinTS(NamedTuple):
        alpha: Num = 1.0
        l2_lambda: Num = 1.0
        scale: bool = False

    class LinUCB(NamedTuple):
        alpha: Num = 1.0
        l2_lambda: Num = 1.0
        scale: bool = False

    class Popularity(NamedTuple):
        pass

    class Random(NamedTuple):
        pass

    class Softmax(NamedTuple):
        tau: Num = 1

    class ThompsonSampling(NamedTuple):
        binarizer: Callable[[Any, Any], Any] | None = None

    class UCB1(NamedTuple):
        alpha: Num = 1


class NeighborhoodPolicy:
    class Clusters(NamedTuple):
        n_clusters: int = 2
        is_minibatch: bool = False

    class KNearest(NamedTuple):
        k: int = 1
        metric: str = "euclidean"

    class LSHNearest(NamedTuple):
        n_dimensions: int = 5
        n_tables: int = 3
        no_nhood_prob_of_arm: list[float] | None = None

    class Radius(NamedTuple):
        radius: Num = 0.05
        metric: str = "euclidean"
        no_nhood_prob_of_arm: list[float] | None = None

    class TreeBandit(NamedTuple):
        tree_parameters: dict[str, Any] = {}  # noqa: RUF012 (never changed)


LinearType: TypeAlias = LearningPolicy.LinGreedy | LearningPolicy.LinTS | LearningPolicy.LinUCB
LeafType: TypeAlias = (
    LearningPolicy.EpsilonGreedy | LearningPolicy.ThompsonSampling | LearningPolicy.UCB1
)
LearningPolicyType: TypeAlias = (
    LinearType
    | LeafType
    | LearningPolicy.Popularity
    | LearningPolicy.Random
    | LearningPolicy.Softmax
)
NeighborhoodPolicyType: TypeAlias = (
    NeighborhoodPolicy.Clusters
    | NeighborhoodPolicy.KNearest
    | NeighborhoodPolicy.LSHNearest
    | NeighborhoodPolicy.Radius
    | NeighborhoodPolicy.TreeBandit
)


def _is_tree_parameters(parameters: dict[str, Any]) -> bool:
    from sklearn.tree import DecisionTreeRegressor

    return set(parameters).issubset(vars(DecisionTreeRegressor()))


Rule: TypeAlias = tuple[Any, Callable[[Any], Any], str]  # a field's types, its test, and in words
_ABOVE_0: Rule = Num, lambda value: value > 0, "a number above 0"
_FROM_0: Rule = Num, lambda value: value >= 0, "a number of at least 0"
_COUNT: Rule = int, lambda value: value > 0, "an int above 0"
_FLAG: Rule = bool, lambda value: True, "True or False"
_RULES: dict[str, Rule] = {
    "epsilon": (Num, lambda value: 0 <= value <= 1, "a number from 0 to 1"),
    "alpha": _FROM_0,
    "l2_lambda": _FROM_0,
    "scale": _FLAG,
    "tau": _ABOVE_0,
    "binarizer": (Callable, lambda value: True, "a function of an arm and its reward"),
    "n_clusters": (int, lambda value: value >= 2, "an int of at least 2"),
    "is_minibatch": _FLAG,
    "k": _COUNT,
    "metric": (object, Constants.distance_metrics.__contains__, "in Constants.distance_metrics"),
    "n_dimensions": _COUNT,
    "n_tables": _COUNT,
    "radius": _ABOVE_0,
    "no_nhood_prob_of_arm": (
        list | None,
        lambda value: value is None or math.isclose(sum(value), 1, abs_tol=1.001e-5),
        "None, or a list that adds up to 1",
    ),
    "tree_parameters": (dict, _is_tree_parameters, "a dict of DecisionTreeRegressor's parameters"),
}


def check_field(name: str, value: Any, rule: Rule | None = None) -> None:
    kinds, holds, expected = rule or _RULES[name]
    if not (is_typed := isinstance(value, kinds)) or not holds(value):
        raise (ValueError if is_typed else TypeError)(
            f"{name} must be {expected}, got {value!r:.60}"
        )


def check_policies(learning: Any, neighborhood: Any) -> None:
    if not isinstance(learning, LearningPolicyType):
        raise TypeError(f"expected one such as LearningPolicy.UCB1(), got {learning!r:.60}")
    for name, value in zip(learning._fields, learning, strict=True):
        is_strict = isinstance(learning, LearningPolicy.LinTS) and name != "scale"
        if value or name != "binarizer":
            check_field(name, value, _ABOVE_0 if is_strict else None)
    if not neighborhood:
        return
    if not isinstance(neighborhood, NeighborhoodPolicyType):
        raise TypeError(
            f"expected one such as NeighborhoodPolicy.Radius(), got {neighborhood!r:.60}"
        )
    for name in neighborhood._fields:
        check_field(name, getattr(neighborhood, name))
    if isinstance(neighborhood, NeighborhoodPolicy.TreeBandit) and not isinstance(
        learning, LeafType
    ):
        raise ValueError(
            f"TreeBandit takes EpsilonGreedy, ThompsonSampling or UCB1, got {learning}"
        )
