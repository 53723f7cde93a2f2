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
from fastbandit.evaluation.leakage import note_batch, training_rows, without_training_events
from fastbandit.evaluation.logger_profile import LoggerProfile
from fastbandit.evaluation.source import Source
from fastbandit.evaluation.summary import Outcome, Played, Tally
from fastbandit.evaluation.traffic import Stretch, Traffic, _part
from fastbandit.logs.log import Log
from fastbandit.logs.r6 import R6Reader
from fastbandit.policies.base import Policy
from fastbandit.progress import progress_bar
from fastbandit_kernels.replay import Events, Run
from fastbandit_kernels.training_sample import TrainingSample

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
    trained: Mapping[str, Policy]  # all the comparison's policies that have learnt something

    def open(self) -> Log | R6Reader:
        """The events on which every policy is judged."""
        log = self.source.open()
        return without_training_events(self.trained, log)[0] if isinstance(log, Log) else log

    def start(self, policy: Policy, numbers: range) -> list[Run]:
        copies = zip(numbers, policy._copies(len(numbers)), strict=True)
        return [Run(copy, self.key, number, self.delay) for number, copy in copies]


def play(setup: Setup, entries: Mapping[str, tuple[Policy, range]], threads: int) -> Played:
    """Replays these runs of each policy."""
    teams = {name: setup.start(*entry) for name, entry in entries.items()}
    traffic, tally = Traffic(log := setup.open()), Tally(seconds=dict.fromkeys(teams, 0.0))
    jobs, prepared, describe, logger = arrange(teams, traffic, setup)
    earlier: dict[Run, Floats] = {}

    def begin(part: Log) -> None:
        describe(part)
        if 0 < tally.events == logger.recent_from:
            tally.earlier_sums = tally.sums
            earlier.update((run, run.sums.copy()) for team in teams.values() for run in team)

    if any(isinstance(policy, Guest) for policy, _ in entries.values()):
        threads = 1  # users' Python needs the GIL, and may not be safe on threads
    with progress_bar("Replaying") as report:
        # Waking another core for one job costs more than it saves, unless it can read ahead.
        if threads == 1 or (len(jobs) == 1 and not traffic.is_streamed):
            _play_here(jobs, prepared, tally, report, begin)
        else:
            _play_on_threads(jobs, prepared, tally, report, begin, threads)
    for _, job in jobs:
        job.finish()
    if isinstance(log, Log) and (not tally.binary or 2 * tally.unusual > tally.events):
        tally.study(log.rewards)
    outcomes = {
        name: [Outcome.of(run, earlier.get(run)) for run in team] for name, team in teams.items()
    }
    return Played(outcomes, tally, traffic.findings, logger)


def arrange(
    teams: Teams, traffic: Traffic, setup: Setup
) -> tuple[Jobs, Prepared, Describe, LoggerProfile]:
    policies: dict[str, Policy] = {name: team[0].policy for name, team in teams.items()}
    jobs = [
        (name, job)
        for name, team in teams.items()
        for job in policies[name]._replay_jobs(team, setup.delay)
    ]
    log, logger, stretches = traffic._source, LoggerProfile(), traffic.stretches(setup.width)
    if isinstance(log, Log) and (logger := LoggerProfile.of(log)).recent_from:
        stretches = _cut_at(stretches, logger.recent_from)
    if traffic.is_streamed and setup.trained:
        stretches = _refusing_training_events(stretches, setup.trained)
    prepared = _remembered(_prepare(traffic, stretches, policies), teams)
    return jobs, prepared, partial(_describe_arms, teams, set()), logger


def _refusing_training_events(
    stretches: Iterator[Stretch], trained: Mapping[str, Policy]
) -> Iterator[Stretch]:
    for stretch in stretches:
        for name, policy in trained.items():
            if training_rows(policy, stretch.log).any():
                raise ValueError(
                    f"{name or 'the policy'} has learnt from events of this log, which would "
                    "flatter it: replay it on later files, or on read_log(...) to leave those out"
                )
        yield stretch


def _remembered(prepared: Prepared, teams: Teams) -> Prepared:
    """Has each run's copy remember the log, so that it is never judged on that."""
    samples = {
        name: TrainingSample() for name in teams if not isinstance(teams[name][0].policy, Guest)
    }
    for stretch, events, contexts in prepared:
        yield stretch, events, contexts
        for name, sample in samples.items():  # while the rows are still in the cache
            note_batch(sample, stretch.log, contexts[name])
    for name, sample in samples.items():
        for run in teams[name]:
            run.policy._training_sample.extend(sample)


def _cut_at(stretches: Iterator[Stretch], row: int) -> Iterator[Stretch]:
    """The same events, with a stretch that begins at this row."""
    done = 0.0
    for whole in stretches:
        if 0 < row < len(whole.log):
            middle = done + (whole.share_done - done) * row / len(whole.log)
            for rows, share in (slice(row), middle), (slice(row, None), whole.share_done):
                columns = _part(whole.survival, rows), _part(whole.slates, rows)
                yield Stretch(whole.log[rows], share, *columns)
        else:
            yield whole
        row, done = row - len(whole.log), whole.share_done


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


def _prepare(
    traffic: Traffic, stretches: Iterator[Stretch], policies: Mapping[str, Policy]
) -> Prepared:
    schemas = {name: p._schema for name, p in policies.items() if not isinstance(p, Guest)}
    for schema in filter(None, set(schemas.values())):
        traffic.check_categories(schema)
    first = 0
    for stretch in stretches:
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
