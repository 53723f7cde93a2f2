"""Replay: step through a log, and learn from the events where the policy agrees with it.

Li, Chu, Langford and Wang (2011), "Unbiased offline evaluation of contextual-bandit-based news
article recommendation algorithms".
"""

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastbandit.aliases import Arm, Floats
from fastbandit.evaluation.result import Comparison, Result
from fastbandit.evaluation.summary import Tally, summarise
from fastbandit.evaluation.traffic import Stretch, Traffic
from fastbandit.logs.log import Log
from fastbandit.logs.r6 import R6Reader
from fastbandit.logs.reading import open_source
from fastbandit.policies.base import Policy
from fastbandit.progress import progress_bar
from fastbandit.settings import number, random_key, whole_number
from fastbandit.threads import thread_count
from fastbandit_kernels.replay import Events, Run
from fastbandit_kernels.store import MAX_MODEL_BYTES

MAX_RUNS = 10_000
Jobs: TypeAlias = list[tuple[str, Run]]
Prepared: TypeAlias = Iterator[tuple[Stretch, Events, dict[str, Floats]]]
Describe: TypeAlias = Callable[[Log], None]
Report: TypeAlias = Callable[[float], None]


def replay(
    policy: Policy,
    log: Any,
    *,
    runs: int = 20,
    delay: int = 0,
    seed: int | None = 0,
    level: float = 0.95,
) -> Result:
    """What the policy would have earned on the log, learning as it goes.

    It trains `runs` copies, each reseeded from `(seed, run)`, and leaves `policy` as it was.
    `log` is a Log, or anything that `read_log` takes without options; R6 files are streamed.
    With a `delay`, a match counts as no reward until that many more events have passed.
    """
    return compare({"": policy}, log, runs=runs, delay=delay, seed=seed, level=level)[""]


def compare(
    policies: Mapping[str, Policy],
    log: Any,
    *,
    runs: int = 20,
    delay: int = 0,
    seed: int | None = 0,
    level: float = 0.95,
) -> Comparison:
    """Replays each policy in one pass over the log, and pairs the others with the first."""
    if not isinstance(policies, Mapping) or not policies:
        raise TypeError(f"policies must be a dict of names and policies, got {policies!r:.60}")
    runs = whole_number("runs", runs, 1, MAX_RUNS)
    delay = whole_number("delay", delay, 0, 10**15)
    level = number("level", level, 0.01, 0.999999)
    key = random_key(seed)
    copies = {name: _copies(policy, runs) for name, policy in policies.items()}
    traffic = Traffic(log if isinstance(log, Log | R6Reader) else open_source(log))
    teams = {
        name: [Run(copy, key, run, delay) for run, copy in enumerate(team)]
        for name, team in copies.items()
    }
    return summarise(teams, _play(teams, traffic, delay), traffic, level)


def _copies(policy: Policy, count: int) -> list[Policy]:
    if not isinstance(policy, Policy):
        raise TypeError(f"expected a fastbandit policy such as LinUCB(5), got {policy!r:.60}")
    state = policy._export()
    if count * state["records"].nbytes > MAX_MODEL_BYTES:
        raise ValueError(
            f"{count} copies of this policy would pass {MAX_MODEL_BYTES >> 30} GiB: use fewer runs"
        )
    copies = [policy._blank() for _ in range(count)]
    for copy in copies:
        copy._import(state, copy is copies[-1])
    return copies


def _play(teams: Mapping[str, list[Run]], traffic: Traffic, delay: int) -> Tally:
    tally = Tally(dict.fromkeys(teams, 0.0))
    jobs = [
        (name, job)
        for name, team in teams.items()
        for job in team[0].policy._replay_jobs(team, delay)
    ]
    prepared = _prepare(traffic, {name: team[0].policy for name, team in teams.items()})
    describe = partial(_describe_arms, teams, set())
    with progress_bar("Replaying") as report:
        # Waking another core for one job costs more than it saves, unless it can read ahead.
        if thread_count() == 1 or (len(jobs) == 1 and not traffic.is_streamed):
            _play_here(jobs, prepared, tally, report, describe)
        else:
            _play_on_threads(jobs, prepared, tally, report, describe)
    for team in teams.values():
        for run in team:
            run.finish()
    return tally


def _play_here(
    jobs: Jobs, prepared: Prepared, tally: Tally, report: Report, describe: Describe
) -> None:
    before = 0.0
    for stretch, events, contexts in prepared:
        describe(stretch.log)
        for done, (name, run) in enumerate(jobs, 1):
            tally.seconds[name] += _timed_feed(run, events, contexts[name], watchful=True)
            report(before + (stretch.share_done - before) * done / len(jobs))
        tally.add(events)
        before = stretch.share_done


def _play_on_threads(
    jobs: Jobs, prepared: Prepared, tally: Tally, report: Report, describe: Describe
) -> None:
    """Runs every copy over each stretch in turn, while one thread prepares the next."""
    before = 0.0
    with ThreadPoolExecutor(thread_count()) as threads:
        upcoming = threads.submit(next, prepared, None)
        while (ready := upcoming.result()) is not None:
            stretch, events, contexts = ready
            describe(stretch.log)
            try:
                upcoming = threads.submit(next, prepared, None)
                pending = [
                    threads.submit(_timed_feed, run, events, contexts[name]) for name, run in jobs
                ]
                while wait(pending, timeout=0.1).not_done:
                    through = (np.mean([run.seen for _, run in jobs]) - tally.events) / events.size
                    report(before + (stretch.share_done - before) * float(through))
                for (name, _), job in zip(jobs, pending, strict=True):
                    tally.seconds[name] += job.result()
            except BaseException:
                events.cancel()
                threads.shutdown(cancel_futures=True)
                raise
            tally.add(events)
            report(before := stretch.share_done)


def _describe_arms(teams: Mapping[str, list[Run]], done: set[Arm], log: Log) -> None:
    """Hands the log's arm features to the policies that use such."""
    users = [team for team in teams.values() if team[0].policy._arm_schema]
    if users and (new := {a: f for a, f in log.arm_features.items() if a not in done}):
        done.update(new)
        for team in users:
            described = team[0].policy._descriptions(new)
            for run in team:
                run.describe(*described)


def _timed_feed(run: Run, events: Events, contexts: Floats, watchful: bool = False) -> float:
    began = time.perf_counter()
    run.feed(events, contexts, watchful)
    return time.perf_counter() - began


def _prepare(traffic: Traffic, policies: Mapping[str, Policy]) -> Prepared:
    schemas = {name: policy._schema for name, policy in policies.items()}
    for schema in filter(None, set(schemas.values())):
        traffic.check_categories(schema)
    first = 0
    for stretch in traffic.stretches(max(s.width if s else 0 for s in schemas.values())):
        log = stretch.log
        rewards = np.ascontiguousarray(log.rewards)
        encoded = {schema: log._encode(schema) for schema in set(schemas.values())}
        events = Events(first, log._offers, rewards, stretch.survival, stretch.slates)
        yield stretch, events, {name: encoded[schema] for name, schema in schemas.items()}
        first += len(log)
