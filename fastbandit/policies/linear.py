"""Policies that fit a linear model for each arm."""

from typing import Any, Unpack

from fastbandit.aliases import Features
from fastbandit.policies.base import FadingOptions, FadingPolicy, Setting
from fastbandit.schema import MAX_WIDTH, Schema
from fastbandit.settings import flag, number
from fastbandit_kernels.agents import Agent, Optimist, Sampler
from fastbandit_kernels.hybrid import Hybrid
from fastbandit_kernels.logistic import Logistic
from fastbandit_kernels.posterior import Posterior
from fastbandit_kernels.ridge import Ridge


class LinearPolicy(FadingPolicy):
    """For each arm `A = l2·I + Σxxᵀ` and `b = Σr·x`; `intercept` puts a constant 1 in x."""

    l2 = Setting()
    intercept = Setting()

    def __init__(
        self,
        features: Features,
        settings: dict[str, Any],
        l2: float,
        intercept: bool,
        /,
        **options: Unpack[FadingOptions],
    ) -> None:
        shared = {"l2": number("l2", l2, 1e-30), "intercept": flag("intercept", intercept)}
        super().__init__({"features": Schema(features).features, **settings, **shared}, **options)

    @property
    def _model(self) -> tuple[int, bool, float, float | None]:
        """What every linear kernel is built from."""
        return Schema(self._settings["features"]).width, self.intercept, self.l2, self.half_life


class LinUCB(LinearPolicy):
    """Disjoint LinUCB: the arm with the top `xᵀA⁻¹b + alpha·sqrt(xᵀA⁻¹x)`.

    Li, Chu, Langford and Schapire (2010), "A contextual-bandit approach to personalized news
    article recommendation".

    >>> policy = LinUCB({"hour": float, "device": ["ios", "web"]})
    >>> policy.update("sport", 1.0, {"hour": 0.3, "device": "ios"})
    >>> policy.select({"hour": 0.4, "device": "ios"}, ["politics", "sport"])
    'sport'
    """

    alpha = Setting()

    def __init__(
        self,
        features: Features,
        *,
        alpha: float = 0.2,
        l2: float = 1.0,
        intercept: bool = True,
        **options: Unpack[FadingOptions],
    ) -> None:
        super().__init__(features, {"alpha": number("alpha", alpha, 0)}, l2, intercept, **options)

    def _build_agent(self) -> Agent:
        return Optimist(Ridge(*self._model), self.alpha)


class LinGreedy(LinearPolicy):
    """The arm with the top `xᵀA⁻¹b`. It explores only as much as its `epsilon` says.

    >>> policy = LinGreedy(1, epsilon=0.5, arms=["a", "b"])
    >>> policy.update("b", 1.0, [0.5])
    >>> policy.probabilities([0.5])
    {'a': 0.25, 'b': 0.75}
    """

    def __init__(
        self,
        features: Features,
        *,
        l2: float = 1.0,
        intercept: bool = True,
        **options: Unpack[FadingOptions],
    ) -> None:
        super().__init__(features, {}, l2, intercept, **options)

    def _build_agent(self) -> Agent:
        return Optimist(Ridge(*self._model), 0)


class LinTS(LinearPolicy):
    """Linear Thompson sampling: the top draw from `N(xᵀA⁻¹b, alpha²·noise·xᵀA⁻¹x)`.

    Each arm's noise is learnt, so rewards may have any scale. Agrawal and Goyal (2013),
    "Thompson sampling for contextual bandits with linear payoffs".

    >>> policy = LinTS(1)
    >>> policy.update_batch(["a", "b"] * 50, [-30, 5] * 50, [[0.5]] * 100)
    >>> policy.select([0.5])
    'b'
    """

    alpha = Setting()

    def __init__(
        self,
        features: Features,
        *,
        alpha: float = 0.5,
        l2: float = 1.0,
        intercept: bool = True,
        **options: Unpack[FadingOptions],
    ) -> None:
        super().__init__(features, {"alpha": number("alpha", alpha, 0)}, l2, intercept, **options)

    def _build_agent(self) -> Agent:
        return Sampler(Posterior(*self._model, self.alpha))


class LogisticUCB(LinearPolicy):
    """The top `sigmoid(xᵀθ + alpha·sqrt(xᵀA⁻¹x))`, for rewards from 0 to 1.

    Each event moves θ to its posterior's mode and adds `p(1 - p)·xxᵀ` to A: Laplace's
    approximation, as in Chapelle and Li (2011) but with the whole covariance.

    >>> policy = LogisticUCB(1)
    >>> policy.update_batch(["a"] * 400, [1, 0, 0, 0] * 100, [[0.5]] * 400)
    >>> round(policy.scores([0.5])["a"].mean, 2)
    0.25
    """

    alpha = Setting()

    def __init__(
        self,
        features: Features,
        *,
        alpha: float = 0.75,
        l2: float = 1.0,
        intercept: bool = True,
        **options: Unpack[FadingOptions],
    ) -> None:
        super().__init__(features, {"alpha": number("alpha", alpha, 0)}, l2, intercept, **options)

    _merges_exactly = False

    def _build_agent(self) -> Agent:
        return Optimist(Logistic(*self._model), self.alpha)


class HybridLinUCB(LinearPolicy):
    """LinUCB with shared coefficients too, on the outer product of x and the arm's features.

    `add_arms({arm: features})` describes the arms, and a new one starts from what like arms taught.
    `intercept` puts a constant 1 in both vectors. Li, Chu, Langford and Schapire (2010).

    >>> policy = HybridLinUCB(1, {"topic": ["sport", "politics"]})
    >>> policy.add_arms({"old": {"topic": "sport"}})
    >>> policy.update_batch(["old"] * 20, [1] * 20, [[0.5]] * 20)
    >>> policy.add_arms({"match": {"topic": "sport"}, "vote": {"topic": "politics"}})
    >>> policy.select([0.5], ["match", "vote"])
    'match'
    """

    alpha = Setting()
    arm_features = Setting()

    def __init__(
        self,
        features: Features,
        arm_features: Features,
        *,
        alpha: float = 0.2,
        l2: float = 1.0,
        intercept: bool = True,
        **options: Unpack[FadingOptions],
    ) -> None:
        described = Schema(arm_features)
        shared = (Schema(features).width + bool(intercept)) * (described.width + bool(intercept))
        if shared > MAX_WIDTH:
            raise ValueError(
                f"features times arm_features make {shared:,} shared columns; the limit is "
                f"{MAX_WIDTH:,}"
            )
        settings = {"arm_features": described.features, "alpha": number("alpha", alpha, 0)}
        super().__init__(features, settings, l2, intercept, **options)

    def _build_agent(self) -> Agent:
        return Optimist(Hybrid(*self._model, Schema(self.arm_features).width), self.alpha)
