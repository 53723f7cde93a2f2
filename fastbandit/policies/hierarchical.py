"""The two-level policy: a router picks an expert, and the expert picks an arm."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Unpack

import numpy as np

from fastbandit.aliases import Arm, Floats
from fastbandit.policies.base import Options, Policy, joined_sample, records_by_arm
from fastbandit.schema import Schema
from fastbandit_kernels.agents import Agent
from fastbandit_kernels.store import MAX_MODEL_BYTES
from fastbandit_kernels.team import Router, Team

MAX_EXPERTS = 1000


class Hierarchical(Policy):
    """The router's arms are the experts' numbers. A reward trains it and the expert that chose.

    It starts from copies of these policies, with whatever they have learnt. `router` and `experts`
    give copies of them as they are now.

    >>> import fastbandit as fb
    >>> policy = Hierarchical(fb.LinUCB(1, alpha=0.3), [fb.LinUCB(1), fb.LinUCB(1)])
    >>> decision = policy.decide([0.5], ["a", "b"])
    >>> policy.learn(decision, 1.0)
    >>> policy.experts[decision.route].select([0.5], ["a", "b"]) == decision.arm
    True
    """

    _merges_exactly = False

    def __init__(
        self, router: Policy, experts: Iterable[Policy], **options: Unpack[Options]
    ) -> None:
        parts = _checked(router, experts)
        first_tie = options.get("ties") == "first"
        router, *experts = (_untrained(part, first_tie) for part in parts)
        if options.get("seed") is None:
            keys = [part._export()["key"] for part in parts]
            if None not in keys:
                options["seed"] = sum(key << 64 * place for place, key in enumerate(keys))
        given = options.get("arms")
        if given is None and parts[1]._closed:
            options["arms"] = ()
        super().__init__({"router": router, "experts": experts}, **options)
        listed = self.arms
        self._import({"key": None, **self._join(parts)}, True)
        self._reseed(options.get("seed"))  # untrained networks came with weights of their own
        if given is not None and (strangers := set(self.arms) - set(listed)):
            raise ValueError(f"the experts know arms that are not in arms: {strangers!r:.200}")

    @property
    def router(self) -> Policy:
        return self._split(self._export())[0]

    @property
    def experts(self) -> list[Policy]:
        return self._split(self._export())[1:]

    @property
    def _parts(self) -> list[Policy]:
        """The router and the experts, untrained."""
        return [self._settings["router"], *self._settings["experts"]]

    def _schema_of(self, setting: Literal["features", "arm_features"]) -> Schema | None:
        schemas = {part._schema_of(setting) for part in self._parts} - {None}
        if len(schemas) > 1:
            found = [schema.features for schema in schemas if schema]
            raise ValueError(
                f"the router and the experts must have the same {setting}, got {found!r:.200}"
            )
        return next(iter(schemas), None)

    def _own_priors(self) -> dict[Arm, int]:
        arms = dict.fromkeys(arm for expert in self._parts[1:] for arm in expert._own_priors())
        return {arm: slot for slot, arm in enumerate(arms, 1)}

    def _build_agent(self) -> Agent:
        router, *experts = self._parts
        arms = [None, *self._own_priors()]
        return Router(
            Team(
                router._new_agent(),
                [expert._new_agent() for expert in experts],
                _prior_slots(router, range(len(experts))),
                [_prior_slots(expert, arms) for expert in experts],
            )
        )

    def _join(self, parts: list[Policy]) -> dict[str, Any]:
        """The state that these policies make up, but for the random state."""
        states = [part._export() for part in parts]
        routing, *experts = states
        arms = list(dict.fromkeys(arm for state in experts for arm in state["arms"]))
        learnt = set().union(*map(records_by_arm, experts))
        trained = [arm for arm in arms if arm in learnt]
        columns = [_records(*each, trained) for each in zip(parts[1:], experts, strict=True)]
        common = self._estimator.join_common(
            _records(parts[0], routing, range(len(experts))),
            [(state["total_weight"], state["common"]) for state in states],
        )
        return {
            "arms": arms,
            "trained": [arm in learnt for arm in arms],
            "records": np.hstack(columns),
            "common": common,
            "total_weight": sum(state["total_weight"] for state in experts),
            "training_sample": joined_sample(states),
        }

    def _split(self, state: dict[str, Any]) -> list[Policy]:
        """The router and the experts that a state holds."""
        routes, each = self._estimator.split_common(state["common"])
        numbers = {"arms": range(len(routes)), "trained": [True] * len(routes), "records": routes}
        states = [state | numbers]
        states += [state | {"records": r} for r in self._estimator.split_records(state["records"])]
        parts = [part._blank() for part in self._parts]
        for part, own, (total_weight, common) in zip(parts, states, each, strict=True):
            part._import(own | {"total_weight": total_weight, "common": common}, False)
        return parts

    def _design(self) -> tuple[Any, ...]:
        designs = [part._design() for part in self._parts]
        return type(self), designs, self.epsilon, self.ties, self._closed

    def _is_continued_by(self, saved: Policy) -> bool:
        return (
            isinstance(saved, Hierarchical)
            and self._design()[2:] == saved._design()[2:]
            and len(self._parts) == len(saved._parts)
            and all(a._is_continued_by(b) for a, b in zip(self._parts, saved._parts, strict=True))
        )


def _checked(router: Policy, experts: Iterable[Policy]) -> list[Policy]:
    if not np.iterable(experts):
        raise TypeError(f"experts must be a list of policies, got {experts!r:.60}")
    parts = [router, *experts]
    for part in parts:
        if not isinstance(part, Policy):
            raise TypeError(f"expected a fastbandit policy such as LinUCB(5), got {part!r:.60}")
    count = len(parts) - 1
    if not 1 <= count <= MAX_EXPERTS:
        raise ValueError(f"expected from 1 to {MAX_EXPERTS:,} experts, got {count:,}")
    if (size := sum(8 * part._estimator.record_size for part in parts[1:])) > MAX_MODEL_BYTES // 2:
        raise ValueError(  # it could hold a prior, but no trained arm
            f"a model may take {MAX_MODEL_BYTES >> 30} GiB, but these experts need {size >> 30:,} "
            "for each arm: use fewer experts or features"
        )
    if not {*router.arms, *router._own_priors()} <= set(range(count)):
        raise ValueError(
            f"the router's arms are the experts' numbers, 0 to {count - 1}, got "
            f"{router.arms or list(router._own_priors())!r:.200}"
        )
    if len({frozenset(expert.arms) if expert._closed else None for expert in parts[1:]}) > 1:
        raise ValueError("every expert chooses among all candidates, so give all the same arms")
    return parts


def _untrained(policy: Policy, first_tie: bool) -> Policy:
    blank = policy._blank()
    blank._settings = {**policy._settings, "ties": "first" if first_tie else policy.ties}
    if first_tie and isinstance(blank, Hierarchical):
        router, *experts = (_untrained(part, True) for part in blank._parts)
        blank._settings |= {"router": router, "experts": experts}
    blank._closed = False
    return blank._blank()


def _prior_slots(policy: Policy, arms: Iterable[Any]) -> Any:
    priors = policy._own_priors()
    return np.array([priors.get(arm, 0) for arm in arms], np.int32)


def _records(policy: Policy, state: dict[str, Any], arms: Sequence[Arm]) -> Floats:
    """Each arm's record in this state, or else its prior."""
    records: Floats = policy._estimator.export(_prior_slots(policy, arms))
    learnt = records_by_arm(state)
    for row, arm in enumerate(arms):
        records[row] = learnt.get(arm, records[row])
    return records
