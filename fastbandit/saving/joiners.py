"""A Joiner as plain values and arrays, and back."""

from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.joiner import Joiner
from fastbandit.policies.base import Policy
from fastbandit.saving.policies import pack_policy
from fastbandit.settings import number
from fastbandit_kernels.decision import Decision, as_time


def pack_joiner(joiner: Joiner) -> tuple[dict[str, Any], dict[str, Floats]]:
    with joiner._lock:  # only for as long as copying takes
        opened = [
            (
                decision,
                [stub is not None and not stub.seat.removed for stub in stubs],
                list(rewards),
            )
            for decision, stubs, rewards in joiner._open.values()
        ]
        tickets = [
            [stub and stub.ticket for stub in stubs]
            for _, stubs, _ in (
                joiner._open.values() if joiner.policy._estimator.ticket_size else ()
            )
        ]
        policy, arrays = pack_policy(joiner.policy)
        joiner._note_offers()
        fields: dict[str, Any] = {
            "window": joiner.window,
            "default_reward": joiner.default_reward,
            "idle": joiner.idle,
            "closed_until": joiner._closed_until,
            "early": [
                [key, start, list(got.items())] for key, (start, got) in joiner._early.items()
            ],
            "offered": list(joiner._offered.items()),
        }

    pools: dict[Any, int] = {}
    vectors, rows = [], []
    for decision, live, rewards in opened:
        x = decision.x
        if isinstance(x, np.ndarray):
            vectors.append(x)
            x = len(x)
        pool = pools.setdefault(decision.candidates, len(pools))
        slate = decision.id, decision.time, decision.arms, decision.probabilities
        rows.append((*slate, x, pool, decision.route, live, rewards))
    fields |= {"pools": list(pools), "open": rows, "tickets": tickets}
    fields["rules"] = {decision.id: decision._rules for decision, *_ in opened if decision.reasons}
    contexts = np.concatenate([np.empty(0), *vectors])[None]
    return {"policy": policy, "joiner": fields}, arrays | {"contexts": contexts}


def unpack_joiner(policy: Policy, fields: dict[str, Any], contexts: Floats) -> Joiner:
    joiner = Joiner(
        policy, fields["window"], default_reward=fields["default_reward"], idle=fields["idle"]
    )
    joiner._closed_until = as_time(fields["closed_until"])
    joiner._offered = {arm: as_time(time) for arm, time in fields["offered"]}
    for key, start, got in fields["early"]:
        for arm, value in got:
            joiner._hold(key, number("a reward's time", start, -1), arm, policy._reward(value))
    pools, used = [tuple(pool) for pool in fields["pools"]], 0
    for at, (key, time, arms, chances, x, pool, route, live, rewards) in enumerate(fields["open"]):
        if key in joiner._open:
            raise ValueError(f"decision {key!r:.60} is open twice")
        context = x
        if isinstance(x, int):
            context, used = contexts[0, used : used + x], used + x
        rules = fields.get("rules", {}).get(key)
        decision = Decision(key, time, arms, chances, context, pools[pool], route, rules)
        if policy._schema:
            policy._context(decision.x)  # or its reward would be what fails
        tickets = fields["tickets"][at] if fields.get("tickets") else [[]] * len(arms)
        stubs = [
            None if ticket is None else policy._stub(arm, is_live, ticket)
            for arm, is_live, ticket, _ in zip(decision.arms, live, tickets, rewards, strict=True)
        ]
        joiner._keep(decision, stubs, [None if r is None else policy._reward(r) for r in rewards])
    return joiner
