"""Replay: step through a log, and learn from the events where the policy agrees with it.

Li, Chu, Langford and Wang (2011), "Unbiased offline evaluation of contextual-bandit-based news
article recommendation algorithms".
"""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

from fastbandit.evaluation.cluster import run_tasks, worker_count
from fastbandit.evaluation.guests import Chooser, as_given, as_policy
from fastbandit.evaluation.origin import Origin
from fastbandit.evaluation.playing import Setup, play
from fastbandit.evaluation.result import Comparison, Result
from fastbandit.evaluation.source import Source
from fastbandit.evaluation.summary import Played, summarise
from fastbandit.policies.base import Policy
from fastbandit.settings import number, random_key, whole_number
from fastbandit.threads import thread_count

MAX_RUNS = 10_000


def replay(
    policy: Policy | Chooser,
    log: Any,
    *,
    runs: int = 20,
    delay: int = 0,
    seed: int | None = 0,
    level: float = 0.95,
    executor: Any = None,
) -> Result:
    """What the policy would have earned on the log, learning as it goes.

    It trains `runs` copies, each reseeded from `(seed, run)`, and leaves `policy` as it was.
    `log` is a Log, or anything that `read_log` takes without options; R6 files are streamed.
    With a `delay`, a match counts as no reward until that many more events have passed.
    An `executor`, such as a Dask client, shares out the runs; the result is the same.
    """
    policies = {"": policy}
    return compare(
        policies, log, runs=runs, delay=delay, seed=seed, level=level, executor=executor
    )[""]


def compare(
    policies: Mapping[str, Policy | Chooser],
    log: Any,
    *,
    runs: int = 20,
    delay: int = 0,
    seed: int | None = 0,
    level: float = 0.95,
    executor: Any = None,
) -> Comparison:
    """Replays each policy in one pass over the log, and pairs the others with the first."""
    if not isinstance(policies, Mapping) or not policies:
        raise TypeError(f"policies must be a dict of names and policies, got {policies!r:.60}")
    runs = whole_number("runs", runs, 1, MAX_RUNS)
    delay = whole_number("delay", delay, 0, 10**15)
    level = number("level", level, 0.01, 0.999999)
    key = random_key(seed)
    starts = {name: as_policy(policy)._copies(1)[0] for name, policy in policies.items()}
    width = max(policy._schema.width if policy._schema else 0 for policy in starts.values())
    source = Source.of(log)
    source = source.held() if executor is None else source.for_workers()
    trained = {name: own for name, policy in starts.items() if _has_learnt(own := as_given(policy))}
    setup = Setup(source, key, delay, width, trained)
    if executor is None:
        played = play(setup, {name: (p, range(runs)) for name, p in starts.items()}, thread_count())
    else:
        shares = _share_out(starts, runs, worker_count(executor))
        played = Played.join(run_tasks(executor, [partial(play, setup, s, 1) for s in shares]))
    origins = {name: Origin(setup, policy, runs) for name, policy in starts.items()}
    return summarise(played, origins, level)


def _has_learnt(policy: Any) -> bool:
    sample = policy._training_sample if isinstance(policy, Policy) else None
    return sample is not None and (sample.learnt > 0 or sample.is_partial)


def _share_out(
    policies: Mapping[str, Policy], runs: int, workers: int
) -> list[dict[str, tuple[Policy, range]]]:
    """One share a worker, so that each reads the log once, and of every policy alike."""
    count = min(workers, runs * len(policies))
    shares: list[dict[str, tuple[Policy, range]]] = [{} for _ in range(count)]
    pieces = min(runs, count)
    edges = [runs * piece // pieces for piece in range(pieces + 1)]
    for turn, (name, policy) in enumerate(policies.items()):
        for piece, (start, stop) in enumerate(pairwise(edges)):
            shares[(turn * pieces + piece) % count][name] = policy, range(start, stop)
    return shares
