"""The helpers that MABWiser's dependants import."""

from collections.abc import Mapping, MutableMapping
from typing import Any, TypeAlias

import numpy as np

Arm: TypeAlias = int | float | str
Num: TypeAlias = int | float


class Constants:
    default_seed = 123456
    distance_metrics = """
        braycurtis canberra chebyshev cityblock correlation cosine dice euclidean hamming jaccard
        kulsinski mahalanobis matching minkowski rogerstanimoto russellrao seuclidean sokalmichener
        sokalsneath sqeuclidean
    """.split()  # noqa: SIM905


def argmax(dictionary: Mapping[Any, Any]) -> Any:
    """The first key with the highest value."""
    return max(dictionary, key=dictionary.__getitem__)


def argmin(dictionary: Mapping[Any, Any]) -> Any:
    return min(dictionary, key=dictionary.__getitem__)


def check_true(expression: object, exception: Exception) -> None:
    if not expression:
        raise exception


def check_false(expression: object, exception: Exception) -> None:
    check_true(not expression, exception)


def reset(dictionary: MutableMapping[Any, Any], value: object) -> None:
    dictionary.update(dict.fromkeys(dictionary, value))


class Draws:
    """NumPy's default generator, under MABWiser's names."""

    def __init__(self, seed: int) -> None:
        self.seed, self.rng = seed, np.random.default_rng(seed)

    def rand(self, size: Any = None) -> Any:
        return self.rng.random(size)

    def randint(self, low: int, high: int | None = None, size: Any = None) -> Any:
        return self.rng.integers(low, high, size)

    def choice(self, a: Any, size: Any = None, p: Any = None) -> Any:
        return self.rng.choice(a, size, p=p)

    def beta(self, num_success: float, num_failure: float, size: Any = None) -> Any:
        return self.rng.beta(num_success, num_failure, size)

    def standard_normal(self, size: Any = None) -> Any:
        return self.rng.standard_normal(size)

    def multivariate_normal(self, mean: Any, covariance: Any, size: Any = None) -> Any:
        return self.rng.multivariate_normal(mean, covariance, size, method="cholesky").squeeze()

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        return self.rng.dirichlet(alpha, size)


def create_rng(seed: int) -> Draws:
    return Draws(seed)
