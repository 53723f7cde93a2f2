"""The policy that learns its own settings."""

from typing import Unpack

from fastbandit.aliases import Features
from fastbandit.policies.base import Options, Policy
from fastbandit.schema import Schema
from fastbandit_kernels.agents import Agent, Optimist

MAX_COLUMNS = 512


class Auto(Policy):
    """Takes rewards and features on any scale, and has nothing to tune.

    Each arm has a Bayesian line, whose noise, prior and drift are learnt from all arms. Where an
    arm's nearest events foretell its reward better than the line, it uses those too. `features` is
    a width or a schema, such as `log.features`; with None or 0 it ignores contexts. `options` are
    those of every policy, such as `seed`.

    >>> policy = Auto(1, seed=0)
    >>> xs = [[1000], [2000], [3000]] * 30
    >>> policy.update_batch(["ends"] * 90, [5, 0, 5] * 30, xs)
    >>> policy.update_batch(["middle"] * 90, [0, 5, 0] * 30, xs)
    >>> [policy.select([x]) for x in (1000, 2000, 3000)]
    ['ends', 'middle', 'ends']
    """

    def __init__(self, features: Features | None = None, **options: Unpack[Options]) -> None:
        is_blind = type(features) in (int, dict) and not features
        schema = None if features is None or is_blind else Schema(features)
        if schema and schema.width > MAX_COLUMNS:
            raise ValueError(
                f"the features take {schema.width:,} columns, and Auto's limit is "
                f"{MAX_COLUMNS:,}: leave out wide categories such as ids, or use LinUCB or LinTS"
            )
        super().__init__({"features": schema.features} if schema else {}, **options)

    def _build_agent(self) -> Agent:
        from fastbandit_kernels.auto import Adaptive

        features = self._settings.get("features")
        return Optimist(Adaptive(Schema(features).width if features else 0), 1)
