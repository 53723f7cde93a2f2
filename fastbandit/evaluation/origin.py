"""Where a replay's Result came from. Plots repeat the replay, so it need record nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from fastbandit.aliases import Codes
from fastbandit.evaluation.playing import Setup, arrange
from fastbandit.evaluation.traffic import Traffic
from fastbandit.logs.log import Log
from fastbandit.policies.base import Policy

Matches: TypeAlias = tuple[Codes, Codes]  # rows of a stretch, and the expert that chose each or -1


@dataclass(frozen=True)
class Origin:
    setup: Setup
    policy: Policy  # as it started
    runs: int

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a pickled Result must not carry the log with it


def retrace(
    origins: Mapping[str, Origin], most_runs: int
) -> Iterator[tuple[Log, dict[str, list[Matches]]]]:
    """Each stretch of the log in time order, with the matches of each policy's first runs.

    The origins must be of one comparison.
    """
    setup = next(iter(origins.values())).setup
    teams = {
        name: setup.start(origin.policy, range(min(origin.runs, most_runs)))
        for name, origin in origins.items()
    }
    jobs, prepared, describe, _ = arrange(teams, Traffic(setup.open()), setup)
    for stretch, events, contexts in prepared:
        describe(stretch.log)
        for team in teams.values():
            for run in team:
                run.watch(events)
        for name, job in jobs:
            job.feed(events, contexts[name], True)
        yield stretch.log, {name: [run.watched() for run in team] for name, team in teams.items()}
