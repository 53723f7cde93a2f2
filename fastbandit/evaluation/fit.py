"""Trains a policy on every event of a log, file by file where the parts can be merged."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from fastbandit.evaluation.cluster import run_tasks
from fastbandit.evaluation.source import Source
from fastbandit.evaluation.traffic import check_categories, in_time_order
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.policies.merging import merge

Kind = TypeVar("Kind", bound=Policy)
STRETCH_CELLS = 1 << 23


def fit(policy: Kind, log: Any, *, executor: Any = None) -> Kind:
    """A copy of the policy that has learnt every event, as from `update_batch`.

    With an `executor`, each of a list of files is fitted by a worker, and the shards are merged.
    A policy that depends on the order of its events takes them all in one worker instead.
    """
    if not isinstance(policy, Policy):
        raise TypeError(f"expected a fastbandit policy such as LinUCB(5), got {policy!r:.60}")
    source, start = Source.of(log).for_workers(), policy._copies(1)[0]
    shards = [source]
    if isinstance(source.given, list) and start._merges_exactly and not source.part:
        shards = [replace(source, given=[path]) for path in source.given]
    tasks = [partial(_fit_shard, start, shard) for shard in shards]
    fitted = [task() for task in tasks] if executor is None else run_tasks(executor, tasks)
    if len(fitted) == 1:
        return fitted[0]
    merged = merge(fitted, base=start)
    new = set(merged.arms).difference(start.arms)
    if twins := [arm for arm in new if isinstance(arm, int) and str(arm) in new]:
        raise ValueError(
            f"arm {twins[0]} is a number in one file and text in another: read them as one log"
        )
    return merged


def _fit_shard(start: Kind, source: Source) -> Kind:
    policy, opened = start._copies(1)[0], source.open()
    step = STRETCH_CELLS // (policy._schema.width if policy._schema else 1)
    for log in [in_time_order(opened)] if isinstance(opened, Log) else opened.stretches():
        if policy._schema:
            check_categories(log, policy._schema)
        if policy._arm_schema:
            policy._describe(*policy._descriptions(log.arm_features), True)
        for part in (log[first : first + step] for first in range(0, len(log), step)):
            contexts = part._encode(policy._schema)
            policy.update_batch(part.arms, part.rewards, contexts, weights=part.weights)
    return policy
