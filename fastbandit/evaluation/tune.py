"""Picks settings on the earlier part of a log, and reports on the later part."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from fastbandit.evaluation.replay import compare
from fastbandit.evaluation.result import Comparison, Result
from fastbandit.evaluation.source import Source, split
from fastbandit.evaluation.verdicts import as_best_of, is_clearly_ahead
from fastbandit.policies.base import Policy
from fastbandit.settings import number, random_key

MAX_SETTINGS = 10_000
Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]


@dataclass(frozen=True, repr=False)
class Tuned:
    policy: Any  # with the best settings, untrained
    params: dict[str, Any]
    result: Result  # of those settings on the later part, which had no say in picking them
    table: Comparison  # of all settings on the earlier part, best first, which flatters the best

    @property
    def tied(self) -> list[str]:
        """The other settings, as named in `table`, that the log can't tell from the best."""
        (_, best), *others = self.table.items()
        return [name for name, other in others if not is_clearly_ahead(best, other)]

    def to_dict(self) -> dict[str, Any]:
        params = {
            name: value if isinstance(value, str | int | float | None) else repr(value)
            for name, value in self.params.items()
        }
        parts = {"result": self.result.to_dict(), "table": self.table.to_dict()}
        return {"params": params, "tied": self.tied, **parts}

    def __repr__(self) -> str:
        (best, earlier), tied = next(iter(self.table.items())), len(self.tied)
        doubt = f", but the log can't tell it from {tied} other{'s' * (tied > 1)}" * bool(tied)
        return (
            f"{best} did best on the earlier part, over {earlier.n_matched:,} decisions{doubt}.\n"
            "On the later part, which had no say:\n\n"
            f"{Comparison({best: self.result}, {})}\n\n"
            f"The earlier part, where picking the best flatters it:\n\n{self.table}"
        )


def tune(
    policy: Policy | Callable[..., Any],
    log: Any,
    grid: Grid,
    *,
    holdout: float = 0.5,
    executor: Any = None,
    runs: int = 5,
    delay: int = 0,
    seed: int | None = 0,
    level: float = 0.95,
) -> Tuned:
    """Replays each setting on the earlier part, then the best one afresh on the last `holdout`.

    `policy` is an untrained one to vary, or a function that builds one from the settings. `grid`
    is a dict of the values to cross, or a list of dicts.
    """
    holdout = number("holdout", holdout, 1e-9, 1 - 1e-9)
    settings = _named(_expand(grid))
    build = _variants(policy) if isinstance(policy, Policy) else policy
    if not callable(build):
        raise TypeError(f"expected a policy, or a function that builds one, got {policy!r:.60}")
    policies = {name: build(**params) for name, params in settings.items()}
    source = Source.of(log)
    parts: Any = [replace(source, part=part, holdout=holdout) for part in ("earlier", "later")]
    earlier, later = split(source.load(), holdout) if executor is None else parts

    seed = random_key(None) if seed is None else seed
    options: Any = {
        "runs": runs,
        "delay": delay,
        "seed": seed,
        "level": level,
        "executor": executor,
    }
    tried = compare(policies, earlier, **options)
    ranked = sorted(tried, key=lambda name: _rank(tried[name]))
    best = ranked[0]
    if not tried[best].n_matched:
        raise ValueError("no setting matched any event of the earlier part: the log is too small")
    result = compare({best: policies[best]}, later, **options)[best]
    table = Comparison({name: as_best_of(tried[name], len(tried)) for name in ranked}, {})
    return Tuned(policies[best], settings[best], result, table)


def _rank(result: Result) -> tuple[bool, bool, float]:
    """A value that the log can't support, as from a handful of matches, never beats a sound one."""
    return not result.n_matched, bool(result._findings[0].doubt), -result.value


def _expand(grid: Grid) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping):
        listed: Any = list(grid) if np.iterable(grid) else [grid]
        if not all(isinstance(params, Mapping) for params in listed):
            raise TypeError(f"grid must be a dict of lists, or a list of dicts, got {grid!r:.60}")
        _check_count(len(listed))
        return [{name: _plain(value) for name, value in params.items()} for params in listed]
    columns = []
    for name, values in grid.items():
        if isinstance(values, str | Mapping) or not np.iterable(values):
            raise TypeError(f"grid[{name!r}] must be a list of values, got {values!r:.60}")
        columns.append(list(map(_plain, values)))
    _check_count(math.prod(map(len, columns)) if columns else 0)
    return [dict(zip(grid, values, strict=True)) for values in product(*columns)]


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_SETTINGS:
        raise ValueError(f"grid must hold from 1 to {MAX_SETTINGS:,} settings, got {count:,}")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _named(settings: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    def name_of(params: dict[str, Any]) -> str:
        return ",".join(f"{name}={value!r}" for name, value in params.items()) or "defaults"

    return {name_of(params): params for params in settings}


def _variants(policy: Policy) -> Callable[..., Policy]:
    state = policy._export()
    if len(state["records"]):
        raise ValueError(
            "tune can't carry what this policy has learnt, or its arms' features, over to other "
            "settings: pass an untrained one, or a function that builds one"
        )
    fixed = {**policy._settings, "arms": state["arms"] if policy._closed else None}
    kind: Any = type(policy)
    if hasattr(policy, "device"):
        fixed["device"] = policy.device

    def build(**params: Any) -> Policy:
        built: Policy = kind(**fixed | params)
        if state["key"] is not None and "seed" not in params:
            built._seed(state["key"], True)
        built.add_arms(state["arms"])
        return built

    return build
