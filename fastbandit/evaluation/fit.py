"""Trains a policy on every event of a log, file by file where the parts can be merged."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats
from fastbandit.evaluation.cluster import run_tasks
from fastbandit.evaluation.guests import require_compiled
from fastbandit.evaluation.leakage import label_batch
from fastbandit.evaluation.source import Source
from fastbandit.evaluation.traffic import (
    check_categories,
    examine,
    in_time_order,
    require_propensities,
)
from fastbandit.logs.files import distinct_files
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.policies.merging import merge
from fastbandit.settings import flag, number
from fastbandit_kernels.event_matching import id_labels

Kind = TypeVar("Kind", bound=Policy)
STRETCH_CELLS = 1 << 23
LEAST_SUPPORT = 0.9


def fit(
    policy: Kind,
    log: Any,
    *,
    counterfactual: bool = False,
    max_weight: float = 100.0,
    executor: Any = None,
) -> Kind:
    """A copy of the policy that has learnt every event, as from `update_batch`.

    `log` is a Log, or anything that `read_log` takes.

    With `counterfactual`, an event weighs `1 / (propensity * pool size)`, up to `max_weight`. The
    policy then learns as if from a uniform logger, and not what this one's choices imply.

    With an `executor`, each of a list of files is fitted by a worker, and the shards are merged.
    A policy that depends on the order of its events takes them all in one worker instead.

    >>> import fastbandit as fb
    >>> log = Log(["a", "b"] * 50, [0, 1] * 50, propensities="uniform")
    >>> fit(fb.EpsilonGreedy(0), log).select()
    'b'
    """
    if not isinstance(policy, Policy):
        raise TypeError(f"expected a fastbandit policy such as LinUCB(5), got {policy!r:.60}")
    heaviest = number("max_weight", max_weight, 1, math.inf)
    cap = heaviest if flag("counterfactual", counterfactual) else None
    source, start = Source.of(log).for_workers(), require_compiled(policy)._copies(1)[0]

    def run(sources: list[Source]) -> list[Any]:
        tasks = [partial(_fit_shard, start, each, len(sources) > 1, cap) for each in sources]
        return [task() for task in tasks] if executor is None else run_tasks(executor, tasks)

    files = source.given if isinstance(source.given, list) and not source.part else []
    if len(files) > 1 and start._merges_exactly and all(isinstance(f, Path) for f in files):
        shards = run([replace(source, given=[path]) for path in distinct_files(files)[0]])
        if None not in shards and _add_up(shards):
            shards.sort(key=lambda shard: shard.end)  # an arm's last description stands
            return merge([shard.policy for shard in shards], base=start)
    whole: Kind = run([source])[0].policy
    return whole


@dataclass(frozen=True)
class Shard:
    """A copy that has learnt one file, and what it met there."""

    policy: Any
    id_kinds: frozenset[type]
    decisions: NDArray[np.int64]  # a hash of each distinct id
    end: float  # its latest timestamp, if it has any


def _add_up(shards: list[Shard]) -> bool:
    """Whether each file alone read as it would among the others."""
    # Ids are numbers only if they are in every file, and a decision in two files counts once.
    decisions = np.sort(np.concatenate([shard.decisions for shard in shards]))
    return len({shard.id_kinds for shard in shards}) == 1 and bool(np.diff(decisions).all())


def _fit_shard(start: Policy, source: Source, is_part: bool, cap: float | None) -> Shard | None:
    """None if it needs the other files."""
    policy, opened, kinds = start._copies(1)[0], source.open(), set()
    if (
        is_part
        and policy._schema
        and not policy._schema.fields
        and isinstance(opened.features, dict)
    ):
        return None  # its columns are by position, and so depend on every file's
    if is_part and cap and isinstance(opened, Log) and not opened._lists_candidates:
        return None  # its pool is every file's arms
    step = STRETCH_CELLS // (policy._schema.width if policy._schema else 1)
    for log in [in_time_order(opened)] if isinstance(opened, Log) else opened.stretches():
        kinds |= set(map(type, log._offers.ids))
        if policy._schema:
            check_categories(log, policy._schema)
        if policy._arm_schema:
            policy._describe(*policy._descriptions(log.arm_features), True)
        weights = _debiasing(log, cap) if cap and len(log) else log.weights
        for rows in (slice(first, first + step) for first in range(0, len(log), step)):
            part, times = log[rows], None if weights is None else weights[rows]
            contexts = part._encode(policy._schema)
            policy.update_batch(part.arms, part.rewards, contexts, weights=times)
            label_batch(policy._training_sample, part)
    ids = opened.decision_ids if is_part and isinstance(opened, Log) else None
    times = opened.timestamps if isinstance(opened, Log) else None
    end = 0.0 if times is None else float(times.max(initial=0))
    return Shard(policy, frozenset(kinds), np.unique(id_labels(ids or [])), end)


def _debiasing(log: Log, cap: float) -> Floats:
    propensities, sizes = require_propensities(log), log._offers.sizes()
    log._check_shares()
    findings = examine(log)
    if findings.support < LEAST_SUPPORT and not (findings.pools_unknown or findings.has_long_tail):
        raise ValueError(
            f"the logger never explored {1 - findings.support:.0%} of the candidates, so no "
            "weights can undo its bias: log with epsilon above 0, and record the candidates"
        )
    weights: Floats = np.minimum(1 / np.maximum(propensities * sizes, 1e-20), cap)
    return weights if log.weights is None else weights * log.weights
