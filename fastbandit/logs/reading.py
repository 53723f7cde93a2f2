"""Tells log formats apart, and sends each to its reader."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from fastbandit.logs.files import as_paths, distinct_files, read_start
from fastbandit.logs.log import Log
from fastbandit.logs.r6 import R6Reader, r6_kind
from fastbandit.logs.vw.kinds import JSON, VW_KINDS, vw_kind

# A column's name; None looks for the usual names, and False leaves such a column unread.
OptionalColumn: TypeAlias = str | Literal[False] | None
ROLES = ("arm", "reward", "propensity", "candidates", "position", "time", "impressions")


def read_log(
    source: Any,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: OptionalColumn | float | Mapping[Any, float] = None,
    features: str | Iterable[str] | Mapping[str, Any] | int | None = None,
    candidates: OptionalColumn = None,
    position: OptionalColumn = None,
    time: OptionalColumn = None,
    impressions: OptionalColumn = None,
) -> Log:
    """Loads a log from a path, a list of paths or a data frame.

    It reads R6A, R6B, Vowpal Wabbit's --cb, multi-line, DSJSON and --json, and CSV, TSV, Parquet
    and JSON Lines, plain or as .gz or .zst. `arm`, `reward`, `candidates`, `position` and `time`
    name a table's columns, and `features` its context. `propensity` is a column, one probability,
    a dict by arm, or "uniform" if the logger chose evenly among candidates. With `impressions`, a
    row holds totals: that many events, of which `reward` paid 1. For Vowpal Wabbit's logs,
    `features` is the width past which names are hashed, and `arm` is "position", "tag" or
    "features".

    >>> import pandas as pd
    >>> ads = pd.DataFrame({"ad": ["old", "new"], "shown": [900, 100], "clicks": [45, 9]})
    >>> split = {"old": 0.9, "new": 0.1}
    >>> read_log(ads, arm="ad", reward="clicks", impressions="shown", propensity=split)
    <Log of 1,000 events, 2 arms>
    """
    given = arm, reward, propensity, candidates, position, time, impressions
    named = dict(zip(ROLES, given, strict=True))
    log = open_source(source, features, **named)
    return log if isinstance(log, Log) else log.read()


def open_source(source: Any, features: Any = None, **columns: Any) -> Log | R6Reader:
    """R6 files come back unread, so that the caller can stream them; the rest are loaded now."""
    paths = as_paths(source)
    kinds = {_kind(path, columns.get("reward")): path for path in paths or []}
    if len(kinds) > 1:
        found = " but ".join(f"{path} is {kind or 'a table'}" for kind, path in kinds.items())
        raise ValueError(f"the files of one log must be of one format: {found}")
    kind = next(iter(kinds), None)
    options = {name: value for name, value in columns.items() if value is not None}
    if paths and kind and kind not in VW_KINDS:
        for option, value in {**options, "features": features}.items():
            if value is not None and (option, value) != ("propensity", "uniform"):
                raise ValueError(
                    f"{paths[0]} is an {kind} log, with no column for {option} to name"
                )
        return R6Reader(paths, kind)

    paths, notes = distinct_files(paths or [])
    if kind:
        from fastbandit.logs.vw.reading import read_vw  # which loads msgspec

        log = read_vw(paths, kind, features, options)
    else:
        # Imported here so that only those who read a table wait for DuckDB to load.
        from fastbandit.logs.tabular.assembly import assemble
        from fastbandit.logs.tabular.roles import Request

        if isinstance(features, Iterable) and not isinstance(features, str | Mapping):
            features = list(features)
        log = assemble(paths or [source], Request(dict.fromkeys(ROLES) | columns, features))
    log.notes += notes
    return log


def _kind(path: Path, reward: str | None) -> str | None:
    """None for a table, which Vowpal Wabbit's JSON is too once its reward column is named."""
    start = read_start(path)
    kind = vw_kind(path, start) or r6_kind(path, start)
    return None if kind == JSON and reward else kind
