"""A Joiner as plain values and arrays, and back."""

from collections.abc import Iterable, Iterator
from functools import partial
from time import sleep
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
        opened = list(joiner._open.values())
        (fields, policy, arrays), slots = joiner.policy._export_open(
            opened, partial(_pack_all_but_open, joiner)
        )
    live, rewards, counted, tickets = map(tuple, slots)
    pools: dict[Any, int] = {}
    vectors, rows, spans, first = [], [], [], 0
    for decision, stubs, _, _ in _releasing_gil(opened):
        x = decision.x
        if isinstance(x, np.ndarray):
            vectors.append(x)
            x = len(x)
        pool = pools.setdefault(decision.candidates, len(pools))
        slate = decision.id, decision.time, decision.arms, decision.probabilities
        last = first + len(stubs)
        rows.append((*slate, x, pool, decision.route, live[first:last], rewards[first:last]))
        spans.append((first, last))
        first = last
    fields |= {"pools": list(pools), "open": rows}
    fields["rules"] = {decision.id: decision._rules for decision, *_ in opened if decision.reasons}
    if joiner.policy._estimator.ticket_size:
        fields["tickets"] = [tickets[first:last] for first, last in spans]
    if any(start != decision.time for decision, _, _, start in opened):
        fields["starts"] = [start for _, _, _, start in opened]
    waiting = {value for value, reward in zip(counted, rewards, strict=True) if reward is None}
    if waiting - {None, joiner.default_reward}:
        fields["counted"] = [counted[first:last] for first, last in spans]
    contexts = np.concatenate([np.empty(0), *vectors])[None]
    return {"policy": policy, "joiner": fields}, arrays | {"contexts": contexts}


def _releasing_gil(items: Iterable[Any]) -> Iterator[Any]:
    """A service checkpoints beside its requests, each of which would wait 5 ms for the GIL."""
    for count, item in enumerate(items, 1):
        if not count % 64:
            sleep(0)
        yield item


def _pack_all_but_open(joiner: Joiner) -> tuple[dict[str, Any], dict[str, Any], dict[str, Floats]]:
    joiner._note_offers()
    lowest, new_arms, closings = joiner._provisional.export()
    removed = joiner._features.removed() if joiner._features else {}
    fields = {
        "window": joiner.window,
        "default_reward": joiner.default_reward,
        "idle": joiner.idle,
        "closed_until": joiner._closed_until,
        "clock": joiner._clock.export(),
        "early": [[key, start, list(got.items())] for key, (start, got) in joiner._early.items()],
        "offered": list(joiner._offered.items()),
        "lowest_reward": lowest,
        "new_arms": new_arms,
        "closings": closings,
        "removed_features": [(arm, row.tolist()) for arm, row in removed.items()],
    }
    if joiner._clock.is_suspect:
        del fields["clock"]
    return fields, *pack_policy(joiner.policy)


def unpack_joiner(policy: Policy, fields: dict[str, Any], contexts: Floats) -> Joiner:
    joiner = Joiner(
        policy, fields["window"], default_reward=fields["default_reward"], idle=fields["idle"]
    )
    joiner._closed_until = as_time(fields["closed_until"])
    joiner._clock.is_suspect = "clock" not in fields
    if reading := fields.get("clock"):
        joiner._clock.resume(*(number("a clock's reading", at, -1e11, 1e11) for at in reading))
    joiner._offered = {arm: as_time(time) for arm, time in fields["offered"]}
    for key, start, got in fields["early"]:
        for arm, value in got:
            joiner._hold(key, number("a reward's time", start, -1), arm, policy._reward(value))
    if joiner._features and (removed := dict(fields.get("removed_features", ()))):
        joiner._features.removing(dict(zip(*policy._descriptions(removed), strict=True)))
        joiner._features.described(removed)
    _unpack_open(joiner, fields, contexts[0])
    if "lowest_reward" in fields:
        seen = [fields["lowest_reward"]]
    else:
        seen = [reward for _, _, rewards, _ in joiner._open.values() for reward in rewards]
    given = (reward for reward in seen if reward is not None)
    closed, share = (
        number("closings", value, -1, 1000) for value in fields.get("closings", (0, 0))
    )
    joiner._provisional.adopt(policy, given, fields.get("new_arms", ()), closed, share)
    return joiner


def _unpack_open(joiner: Joiner, fields: dict[str, Any], contexts: Floats) -> None:
    policy, default = joiner.policy, joiner.default_reward
    pools, used = [tuple(pool) for pool in fields["pools"]], 0
    rules, starts = fields.get("rules", {}), fields.get("starts")
    all_tickets, all_counted = fields.get("tickets"), fields.get("counted")
    rows = _releasing_gil(fields["open"])
    for at, (key, time, arms, chances, x, pool, route, live, given) in enumerate(rows):
        if key in joiner._open:
            raise ValueError(f"decision {key!r:.60} is open twice")
        context = x
        if isinstance(x, int):
            context, used = contexts[used : used + x], used + x
        decision = Decision(key, time, arms, chances, context, pools[pool], route, rules.get(key))
        rewards = [None if reward is None else policy._reward(reward) for reward in given]
        tickets = all_tickets[at] if all_tickets else [()] * len(arms)
        counted = all_counted[at] if all_counted else [default if r is None else r for r in rewards]
        stubs = policy._stubs(decision, live, counted, tickets)
        if len(rewards) != len(stubs):
            raise ValueError(f"expected a reward for each of {len(stubs)} slots")
        joiner._keep((decision, stubs, rewards, as_time(starts[at]) if starts else decision.time))
