"""Tells log formats apart, and sends each to its reader."""

from collections.abc import Iterable
from typing import Any

from fastbandit.logs.files import as_paths
from fastbandit.logs.log import Log
from fastbandit.logs.r6 import R6Reader, r6_kind


def read_log(
    source: Any,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: str | None = None,
    features: Iterable[str] | None = None,
    candidates: str | None = None,
    position: str | None = None,
    time: str | None = None,
) -> Log:
    """Loads a log from a path, a list of paths or a data frame.

    It reads R6A, R6B, CSV, TSV, Parquet and JSON Lines, plain or as .gz or .zst. The options name
    a table's columns; `propensity="uniform"` says that the logger chose evenly among candidates.
    """
    log = open_source(
        source,
        arm=arm,
        reward=reward,
        propensity=propensity,
        features=features,
        candidates=candidates,
        position=position,
        time=time,
    )
    return log if isinstance(log, Log) else log.read()


def open_source(source: Any, **columns: Any) -> Log | R6Reader:
    """A table is loaded now; R6 files come back unread, so that the caller can stream them."""
    paths = as_paths(source)
    kinds = {r6_kind(path): path for path in paths or []}
    if len(kinds) > 1:
        found = " but ".join(f"{path} is {kind or 'not R6'}" for kind, path in kinds.items())
        raise ValueError(f"the files of one log must be of one format: {found}")
    kind = next(iter(kinds), None)
    if paths is None or kind is None:
        from fastbandit.logs.tables import read_table  # loads DuckDB

        return read_table(paths or source, **columns)
    for option, value in columns.items():
        if value is not None and (option, value) != ("propensity", "uniform"):
            raise ValueError(f"{paths[0]} is an {kind} log, with no columns for {option} to name")
    return R6Reader(paths, kind)
