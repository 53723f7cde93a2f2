"""Feeds one pass over a log to many runs, here or on threads."""

import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fastbandit.aliases import Arm, Floats
from fastbandit.evaluation.guests import Guest
from fastbandit.evaluation.source import Source
from fastbandit.evaluation.summary import Outcome, Played, Tally
from fastbandit.evaluation.traffic import Stretch, Traffic
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy
from fastbandit.progress import progress_bar
from fastbandit_kernels.replay import Events, Run

Teams: TypeAlias = Mapping[str, list[Run]]
Jobs: TypeAlias = list[tuple[str, Any]]  # each has a Run's `feed`, `seen` and `finish`
Prepared: TypeAlias = Iterator[tuple[Stretch, Events, dict[str, Floats]]]
Describe: TypeAlias = Callable[[Log], None]
Report: TypeAlias = Callable[[float], None]


@dataclass(frozen=True)
class Setup:
    """With a policy and a run's number, this settles all that the run does."""

    source: Source
    key: int
    delay: int
    width: int  # of the widest policy's contexts, which sets how the log is cut up

    def start(self, policy: Policy, numbers: range) -> list[Run]:
        copies = zip(numbers, policy._copies(len(numbers)), strict=True)
        return [Run(copy, self.key, number, self.delay) for number, copy in copies]


def play(setup: Setup, entries: Mapping[str, tuple[Policy, range]], threads: int) -> Played:
    """Replays these runs of each policy."""
    teams = {name: setup.start(*entry) for name, entry in entries.items()}
    traffic, tally = Traffic(log := setup.source.open()), Tally(seconds=dict.fromkeys(teams, 0.0))
    jobs, prepared, describe = arrange(teams, traffic, setup)
    if any(isinstance(policy, Guest) for policy, _ in entries.values()):
        threads = 1  # users' Python needs the GIL, and may not be safe on threads
    with progress_bar("Replaying") as report:
        # Waking another core for one job costs more than it saves, unless it can read ahead.
        if threads == 1 or (len(jobs) == 1 and not traffic.is_streamed):
            _play_here(jobs, prepared, tally, report, describe)
        else:
            _play_on_threads(jobs, prepared, tally, report, describe, threads)
    for _, job in jobs:
        job.finish()
    if isinstance(log, Log) and (not tally.binary or 2 * tally.unusual > tally.events):
        tally.study(log.rewards)
    outcomes = {name: list(map(Outcome.of, team)) for name, team in teams.items()}
    return Played(outcomes, tally, traffic.findings)


def arrange(teams: Teams, traffic: Traffic, setup: Setup) -> tuple[Jobs, Prepared, Describe]:
    policies: dict[str, Policy] = {name: team[0].policy for name, team in teams.items()}
    jobs = [
        (name, job)
        for name, team in teams.items()
        for job in policies[name]._replay_jobs(team, setup.delay)
    ]
    return jobs, _prepare(traffic, policies, setup.width), partial(_describe_arms, teams, set())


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
    jobs: Jobs, prepared: Prepared, tally: Tally, report: Report, describe: Describe, count: int
) -> None:
    """Runs every copy over each stretch in turn, while one thread prepares the next."""
    before = 0.0
    with ThreadPoolExecutor(count) as threads:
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


def _describe_arms(teams: Teams, done: set[Arm], log: Log) -> None:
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


def _prepare(traffic: Traffic, policies: Mapping[str, Policy], width: int) -> Prepared:
    schemas = {name: p._schema for name, p in policies.items() if not isinstance(p, Guest)}
    for schema in filter(None, set(schemas.values())):
        traffic.check_categories(schema)
    first = 0
    for stretch in traffic.stretches(width):
        log = stretch.log
        encoded = {schema: log._encode(schema) for schema in set(schemas.values())}
        contexts: dict[str, Any] = {
            name: encoded[schemas[name]] if name in schemas else log._fitting_contexts
            for name in policies
        }
        rewards = np.ascontiguousarray(log.rewards)
        weights = None if log.weights is None else np.ascontiguousarray(log.weights)
        events = Events(first, log._offers, rewards, stretch.survival, stretch.slates, weights)
        yield stretch, events, contexts
        first += len(log)
