"""Tables that give every arm's reward in each row, a column for each arm."""

from pathlib import Path
from typing import Any

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.columns import fold
from fastbandit.logs.files import as_paths
from fastbandit.logs.reading import ROLES
from fastbandit.logs.tabular.database import open_database
from fastbandit.logs.tabular.features import read_contexts
from fastbandit.logs.tabular.numbers import read_numbers
from fastbandit.logs.tabular.roles import Request
from fastbandit.logs.tabular.sheet import Sheet

_ADVICE = "; name the columns of rewards with --arms, and those of the context with --features"
_NO_ARMS = ("id", "index", "row", "unnamed:_0", "date", "day", "time", "user", "user_id")


def read_full_feedback(path: Path, arms: list[str], features: Any) -> tuple[Any, dict[str, Floats]]:
    """The contexts, and each arm's rewards. Without `arms`, any column with no other use is one."""
    [path] = as_paths(path) or [path]
    request = Request(dict.fromkeys(ROLES), features, required=())
    with open_database() as database:
        sheet = Sheet(database, path, request)
        if {"arm", "reward"} <= sheet.cells.keys():
            raise ValueError(f"{path} is a log, with an arm and a reward in each row: replay it")
        contexts = read_contexts([sheet], request, [])
        used = sheet.feature_columns
        others = [name for name in sheet.unused if name not in used and fold(name) not in _NO_ARMS]
        request = Request(request.columns, arms or others, required=())
        columns = Sheet(database, path, request).features
        if both := used.intersection(cells.name for cells in columns.values()):
            raise ValueError(f"{min(both)!r} can't be both an arm's rewards and a feature")
        rewards = {name: read_numbers(cells, _ADVICE) for name, cells in columns.items()}
    if len(rewards) < 2:
        raise ValueError(f"{path} must have rewards for two arms or more, got {list(rewards)}")
    for name, column in {} if arms else rewards.items():
        if len(column) > 20 and (np.diff(column) > 0).all():
            raise ValueError(f"{path}, column {name!r} counts up, unlike any reward{_ADVICE}")
    return contexts, rewards
