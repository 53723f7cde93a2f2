"""Policies that fit a ridge regression for each arm."""

from typing import Unpack

from fastbandit.aliases import Features
from fastbandit.policies.base import Options, Policy, Setting
from fastbandit.schema import Schema
from fastbandit.settings import number
from fastbandit_kernels.agents import Agent, Optimist
from fastbandit_kernels.ridge import Ridge


class LinUCB(Policy):
    """Disjoint LinUCB: the arm with the top `xᵀA⁻¹b + alpha·sqrt(xᵀA⁻¹x)`.

    For each arm `A = l2·I + Σxxᵀ` and `b = Σr·x`; `intercept` puts a constant 1 in x.
    Li, Chu, Langford and Schapire (2010), "A contextual-bandit approach to personalized news
    article recommendation".

    >>> policy = LinUCB({"hour": float, "device": ["ios", "web"]})
    >>> policy.update("sport", 1.0, {"hour": 0.3, "device": "ios"})
    >>> policy.select({"hour": 0.4, "device": "ios"}, ["politics", "sport"])
    'sport'
    """

    alpha = Setting()
    l2 = Setting()
    intercept = Setting()

    def __init__(
        self,
        features: Features,
        *,
        alpha: float = 0.2,
        l2: float = 1.0,
        intercept: bool = True,
        **options: Unpack[Options],
    ) -> None:
        if intercept not in (True, False):
            raise TypeError(f"intercept must be True or False, got {intercept!r}")
        settings = {
            "features": Schema(features).features,
            "alpha": number("alpha", alpha, 0),
            "l2": number("l2", l2, 1e-30),
            "intercept": bool(intercept),
        }
        super().__init__(settings, **options)

    def _build_agent(self) -> Agent:
        assert self._schema is not None
        ridge = Ridge(self._schema.width, self.intercept, self.l2)
        return Optimist(ridge, self.alpha)
