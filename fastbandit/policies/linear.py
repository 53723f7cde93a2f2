"""Policies that fit a linear model for each arm."""

from typing import Any, ClassVar, Unpack, cast

from fastbandit.aliases import Features
from fastbandit.policies.base import FadingOptions, FadingPolicy, Setting
from fastbandit.policies.defaults import LATE_CENTRING, PROMPT_CENTRING, ScaleFreePolicy
from fastbandit.schema import MAX_WIDTH, Schema
from fastbandit.settings import flag, number, number_or_none
from fastbandit_kernels.agents import Agent, Optimist, Sampler
from fastbandit_kernels.hybrid import Hybrid
from fastbandit_kernels.logistic import Logistic
from fastbandit_kernels.posterior import Posterior
from fastbandit_kernels.ridge import Ridge


class LinearPolicy(FadingPolicy, ScaleFreePolicy):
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

    def _comparable(
        self, states: list[dict[str, Any]], base: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """Their records are moved to the centre that the merged policy will have."""
        model = cast(Ridge, self._estimator)
        centre, listed = model.merged_centre(states, base), [*states, base]
        for place, state in enumerate(listed):
            if model.merged_centre([state], state) != centre:
                moved = self._blank()
                moved._import(state, False)
                cast(Ridge, moved._estimator).set_centre(centre)
                listed[place] = moved._export()
        return listed


class LinUCB(LinearPolicy):
    """Disjoint LinUCB: the arm with the top `xᵀA⁻¹b + alpha·sqrt(xᵀA⁻¹x)`.

    `features` is a width or a schema. Without `alpha`, the bonus follows the standard deviation of
    all rewards and the prior their mean, so they may have any scale. `l2` weighs the prior, and
    `intercept` puts a constant 1 in x. `options` are those of `Policy`, and `half_life`.

    Li, Chu, Langford and Schapire (2010), "A contextual-bandit approach to personalized news
    article recommendation".

    >>> policy = LinUCB({"hour": float, "device": ["ios", "web"]})
    >>> policy.update("sport", 1.0, {"hour": 0.3, "device": "ios"})
    >>> policy.select({"hour": 0.4, "device": "ios"}, ["politics", "sport"])
    'sport'
    """

    alpha = Setting()
    _fixed_defaults: ClassVar = {"alpha": 0.2}

    def __init__(
        self,
        features: Features,
        *,
        alpha: float | None = None,
        l2: float = 1.0,
        intercept: bool = True,
        **options: Unpack[FadingOptions],
    ) -> None:
        super().__init__(
            features, {"alpha": number_or_none("alpha", alpha, 0)}, l2, intercept, **options
        )

    def _build_agent(self) -> Agent:
        return _upper_bound(Ridge(*self._model), self.alpha)


class LinGreedy(LinearPolicy):
    """The arm with the top `xᵀA⁻¹b`. It explores only as much as its `epsilon` says.

    Where rewards lie far from 0, the prior moves to their mean. `features`, `l2`, `intercept` and
    `options` are as for `LinUCB`.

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
        return Optimist(Ridge(*self._model).follow_rewards(*LATE_CENTRING), 0)


class LinTS(LinearPolicy):
    """Linear Thompson sampling: the top draw from `N(xᵀA⁻¹b, alpha²·noise·xᵀA⁻¹x)`.

    Each arm's noise is learnt, so rewards may have any scale. Without `alpha` it is 0.5, and where
    rewards lie far from 0 the prior moves to their mean. `features`, `l2`, `intercept` and
    `options` are as for `LinUCB`.

    Agrawal and Goyal (2013), "Thompson sampling for contextual bandits with linear payoffs".

    >>> policy = LinTS(1)
    >>> policy.update_batch(["a", "b"] * 50, [-30, 5] * 50, [[0.5]] * 100)
    >>> policy.select([0.5])
    'b'
    """

    alpha = Setting()
    _fixed_defaults: ClassVar = {"alpha": 0.5}

    def __init__(
        self,
        features: Features,
        *,
        alpha: float | None = None,
        l2: float = 1.0,
        intercept: bool = True,
        **options: Unpack[FadingOptions],
    ) -> None:
        super().__init__(
            features, {"alpha": number_or_none("alpha", alpha, 0)}, l2, intercept, **options
        )

    def _build_agent(self) -> Agent:
        if self.alpha is None:
            return Sampler(Posterior(*self._model, 0.5).follow_rewards(*LATE_CENTRING))
        return Sampler(Posterior(*self._model, self.alpha))


class LogisticUCB(LinearPolicy):
    """The top `sigmoid(xᵀθ + alpha·sqrt(xᵀA⁻¹x))`, for rewards from 0 to 1.

    Each event moves θ to its posterior's mode and adds `p(1 - p)·xxᵀ` to A: Laplace's
    approximation, as in Chapelle and Li (2011) but with the whole covariance. Without `alpha` it is
    0.75, and while clicks are rare the squared error stands in for `p(1 - p)`. `features`, `l2`,
    `intercept` and `options` are as for `LinUCB`.

    >>> policy = LogisticUCB(1)
    >>> policy.update_batch(["a"] * 400, [1, 0, 0, 0] * 100, [[0.5]] * 400)
    >>> round(policy.scores([0.5])["a"].mean, 2)
    0.25
    """

    alpha = Setting()
    _fixed_defaults: ClassVar = {"alpha": 0.75}

    def __init__(
        self,
        features: Features,
        *,
        alpha: float | None = None,
        l2: float = 1.0,
        intercept: bool = True,
        **options: Unpack[FadingOptions],
    ) -> None:
        super().__init__(
            features, {"alpha": number_or_none("alpha", alpha, 0)}, l2, intercept, **options
        )

    _merges_exactly = False

    def _build_agent(self) -> Agent:
        if self.alpha is None:
            return Optimist(Logistic(*self._model, follows_rate=True), 0.75)
        return Optimist(Logistic(*self._model), self.alpha)


class HybridLinUCB(LinearPolicy):
    """LinUCB with shared coefficients too, on the outer product of x and the arm's features.

    `add_arms({arm: features})` describes the arms by the width or schema `arm_features`, and a new
    one starts from what like arms taught. `intercept` puts a constant 1 in both vectors.
    `features`, `alpha`, `l2` and `options` are as for `LinUCB`. Li, Chu, Langford and Schapire
    (2010).

    >>> policy = HybridLinUCB(1, {"topic": ["sport", "politics"]})
    >>> policy.add_arms({"old": {"topic": "sport"}})
    >>> policy.update_batch(["old"] * 20, [1] * 20, [[0.5]] * 20)
    >>> policy.add_arms({"match": {"topic": "sport"}, "vote": {"topic": "politics"}})
    >>> policy.select([0.5], ["match", "vote"])
    'match'
    """

    alpha = Setting()
    arm_features = Setting()
    _fixed_defaults: ClassVar = {"alpha": 0.2}

    def __init__(
        self,
        features: Features,
        arm_features: Features,
        *,
        alpha: float | None = None,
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
        settings = {"arm_features": described.features, "alpha": number_or_none("alpha", alpha, 0)}
        super().__init__(features, settings, l2, intercept, **options)

    def _build_agent(self) -> Agent:
        return _upper_bound(Hybrid(*self._model, Schema(self.arm_features).width), self.alpha)


def _upper_bound(model: Ridge, alpha: float | None) -> Agent:
    if alpha is None:
        return Optimist(model.follow_rewards(*PROMPT_CENTRING), 1)
    return Optimist(model, alpha)
