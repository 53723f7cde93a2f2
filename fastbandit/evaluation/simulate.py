"""Runs a policy live in an environment whose truth is known."""

import math
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from fastbandit.aliases import Arm, Floats
from fastbandit.environments import Environment, Scene
from fastbandit.evaluation.guests import Chooser, Guest, as_given, as_policy
from fastbandit.evaluation.intervals import Interval, mean_interval
from fastbandit.evaluation.replay import MAX_RUNS
from fastbandit.evaluation.result import as_plain
from fastbandit.policies.base import Policy
from fastbandit.progress import progress_bar
from fastbandit.schema import Schema
from fastbandit.settings import number, random_key, whole_number
from fastbandit.threads import thread_count
from fastbandit_kernels.simulation import Steps, Trial
from fastbandit_kernels.store import MAX_MODEL_BYTES

MAX_STEPS = 10**12
CURVE_POINTS = 10_000
BATCHES = 32  # of runs, each summed on its own, so that results don't depend on the threads
NO_CONTEXTS = np.empty(0)


@dataclass(frozen=True, repr=False, eq=False)
class Simulation:
    """Totals over a run's steps, as means over the runs. Regret is in expected reward."""

    reward: float
    regret: float
    reward_interval: Interval
    regret_interval: Interval
    level: float
    steps: int
    rewards: Floats  # each run's
    regrets: Floats
    at: Any  # the steps after which the curves stand: every one, up to 10,000
    curve: Floats  # regret so far
    reward_curve: Floats  # reward a step, since the last point
    best_curve: Floats  # the share of those steps that took a best arm
    policies: list[Any] = field(repr=False)  # each run's trained copy

    def to_dict(self) -> dict[str, Any]:
        names = "reward", "regret", "reward_interval", "regret_interval", "level", "steps"
        return {name: as_plain(getattr(self, name)) for name in names} | {"runs": len(self.rewards)}

    def __repr__(self) -> str:
        runs = len(self.rewards)
        return (
            f"<Simulation of {self.steps:,} steps, {runs:,} run{'s' * (runs > 1)}: reward "
            f"{self.reward:,.6g}, regret {self.regret:,.6g}>"
        )


def simulate(
    policy: Policy | Chooser,
    environment: Environment,
    steps: int,
    *,
    runs: int = 5,
    seed: int | None = 0,
    level: float = 0.95,
) -> Simulation:
    """Trains `runs` copies of the policy. For one seed, all policies meet the same worlds.

    >>> import fastbandit as fb
    >>> simulate(fb.Thompson(), fb.environments.Bernoulli([0.1, 0.5]), 1000).regret < 20
    True
    """
    if not isinstance(environment, Environment):
        raise TypeError(
            f"expected one of fastbandit.environments, such as NewsDay(), got {environment!r:.60}"
        )
    steps, runs = (
        whole_number("steps", steps, 1, MAX_STEPS),
        whole_number("runs", runs, 1, MAX_RUNS),
    )
    level, key, start = number("level", level, 0.01, 0.999999), random_key(seed), as_policy(policy)
    _check_features(start, environment)
    halt, delay = np.zeros(1, np.int32), min(environment.delay, steps)
    if 8 * runs * delay * (3 + (start._schema.width if start._schema else 0)) > MAX_MODEL_BYTES:
        raise ValueError(f"{runs:,} runs with a delay of {delay:,} would take too much memory")
    trials = [Trial(copy, key, run, delay, halt) for run, copy in enumerate(start._copies(runs))]
    span, size = math.ceil(steps / CURVE_POINTS), math.ceil(runs / BATCHES)
    batches = [trials[first : first + size] for first in range(0, runs, size)]
    play = partial(_play, environment, steps, span)

    with progress_bar("Simulating") as report:
        if isinstance(start, Guest):  # it needs the GIL, and may not be safe on threads
            sums = sum(map(play, batches))
        else:
            with ThreadPoolExecutor(thread_count()) as threads:
                try:
                    jobs = [threads.submit(play, batch) for batch in batches]
                    while (state := wait(jobs, 0.1, "FIRST_EXCEPTION")).not_done:
                        for job in state.done:
                            job.result()
                        report(sum(trial.seen for trial in trials) / (steps * runs))
                    sums = sum(job.result() for job in jobs)
                finally:
                    halt[0] = 1

    at = np.minimum(span * np.arange(1, math.ceil(steps / span) + 1), steps)
    earned, lost, best = np.transpose(sums) / runs
    rewards, regrets = np.array([(trial.reward, trial.regret) for trial in trials]).T
    return Simulation(
        reward=float(rewards.mean()),
        regret=float(regrets.mean()),
        reward_interval=mean_interval(rewards, level),
        regret_interval=mean_interval(regrets, level),
        level=level,
        steps=steps,
        rewards=rewards,
        regrets=regrets,
        at=at,
        curve=lost.cumsum(),
        reward_curve=earned / np.diff(at, prepend=0),
        best_curve=best / np.diff(at, prepend=0),
        policies=[as_given(trial.policy) for trial in trials],
    )


def _check_features(policy: Policy, environment: Environment) -> None:
    ours, theirs = policy._schema, Schema(environment.features) if environment.features else None
    if ours and not (
        theirs
        and ours.width == theirs.width
        and (ours == theirs or not (ours.fields and theirs.fields))
    ):
        raise ValueError(
            f"the policy's features are {ours.features!r:.60}, but the environment's are "
            f"{environment.features!r:.60}: build the policy from environment.features"
        )


def _play(environment: Environment, steps: int, span: int, trials: list[Trial]) -> Floats:
    sums = np.zeros((math.ceil(steps / span), 3))
    for trial in trials:
        described: set[Arm] = set()
        for scene in environment.scenes(steps, trial.luck_key):
            if trial.is_halted:
                return sums
            policy, stretch = trial.policy, Steps(trial, *scene[:3], environment.sd)
            if policy._arm_schema:
                _describe(policy, scene, described)
            reads = policy._schema or isinstance(policy, Guest)
            places = policy._simulate(trial, stretch, scene.contexts if reads else NO_CONTEXTS)
            trial.count(stretch, places, sums, span)
    return sums


def _describe(policy: Policy, scene: Scene, done: set[Arm]) -> None:
    known = scene.arm_features or {}
    if new := {arm: known[arm] for arm in scene.arms if arm not in done and arm in known}:
        done.update(new)
        policy._describe(*policy._descriptions(new), True)
