"""Context-free Thompson sampling."""

from collections.abc import Mapping
from typing import Any, TypeAlias, Unpack

from fastbandit.aliases import Arm
from fastbandit.policies.base import FadingOptions, FadingPolicy, Setting
from fastbandit.settings import number
from fastbandit_kernels.agents import Agent, Sampler
from fastbandit_kernels.codes import as_arms
from fastbandit_kernels.counts import Betas
from fastbandit_kernels.posterior import Posterior

Prior: TypeAlias = tuple[float, float]


class Thompson(FadingPolicy):
    """Draws from each candidate's Beta posterior and takes the largest. Rewards are in [0, 1].

    `prior` is (successes, failures), or a dict of them by arm; arms not in it get (1, 1).
    Chapelle and Li (2011), "An empirical evaluation of Thompson sampling".

    >>> policy = Thompson(arms=["a", "b"])
    >>> policy.update("b", 1.0)
    >>> round(policy.probabilities()["b"], 4)
    0.6667
    """

    prior = Setting()

    def __init__(
        self, prior: Prior | Mapping[Any, Prior] = (1, 1), **options: Unpack[FadingOptions]
    ) -> None:
        if isinstance(prior, Mapping):
            prior = dict(
                zip(as_arms(prior, "prior"), map(checked_prior, prior.values()), strict=True)
            )
        else:
            prior = checked_prior(prior)
        super().__init__({"prior": prior}, **options)

    def _build_agent(self) -> Agent:
        prior = self.prior
        priors = [(1, 1), *prior.values()] if isinstance(prior, dict) else [prior]
        return Sampler(Betas(priors, self.half_life))

    def _own_priors(self) -> dict[Arm, int]:
        prior = self.prior
        return {arm: slot for slot, arm in enumerate(prior, 1)} if isinstance(prior, dict) else {}


class GaussianThompson(FadingPolicy):
    """Thompson sampling for real rewards of any size. It learns each arm's noise as it goes.

    >>> policy = GaussianThompson()
    >>> policy.update_batch(["a", "b"] * 50, [19.5, 20.5, 20.5, 21.5] * 25)
    >>> round(policy.scores()["b"].mean, 6), policy.select()
    (21.0, 'b')
    """

    def __init__(self, **options: Unpack[FadingOptions]) -> None:
        super().__init__({}, **options)

    def _build_agent(self) -> Agent:
        # An intercept alone, under a prior so wide that it only makes untried arms get a try.
        return Sampler(Posterior(0, True, 1e-12, self.half_life, 1))


def checked_prior(prior: Any) -> Prior:
    try:
        successes, failures = prior
    except (TypeError, ValueError):
        raise TypeError(f"a prior must be (successes, failures), got {prior!r:.60}") from None
    return number("a prior", successes, 1e-12), number("a prior", failures, 1e-12)
