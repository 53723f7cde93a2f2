"""Reading CSV, Parquet, JSON Lines and data frames into a Log."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from fastbandit.logs.log import Log

# A column's name; None looks for the usual names, and False leaves such a column unread.
OptionalColumn: TypeAlias = str | Literal[False] | None


def read_table(
    source: Any,
    *,
    arm: str | None = None,
    reward: str | None = None,
    propensity: OptionalColumn = None,
    features: str | Iterable[str] | Mapping[str, Any] | None = None,
    candidates: OptionalColumn = None,
    position: OptionalColumn = None,
    time: OptionalColumn = None,
) -> Log:
    """One log from a list of paths or from a data frame, with its rows in the order given."""
    # Imported here so that only those who read a table wait for DuckDB to load.
    from fastbandit.logs.tabular.assembly import assemble
    from fastbandit.logs.tabular.roles import Request

    if isinstance(features, Iterable) and not isinstance(features, str | Mapping):
        features = list(features)
    named = {
        "arm": arm,
        "reward": reward,
        "propensity": propensity,
        "candidates": candidates,
        "position": position,
        "time": time,
    }
    return assemble(source if isinstance(source, list) else [source], Request(named, features))
