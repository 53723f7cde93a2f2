"""Cuts wide categories, such as cities or user ids, down to their commonest levels."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from fastbandit.columns import Coded, Column
from fastbandit.schema import MAX_WIDTH
from fastbandit_kernels.codes import arm_order

MOST_LEVELS = 512  # in all of a log's categories; past these it is cut down
KEPT_LEVELS = 128
FEWEST_ROWS = 20  # that a level needs to be worth a column


def common_features(columns: Mapping[str, Column]) -> dict[str, Any] | None:
    """A schema of the numbers and the commonest levels, or None if all the levels can stay."""
    categories = {name: column for name, column in columns.items() if isinstance(column, Coded)}
    levels = sum(len(column.levels) for column in categories.values())
    if levels <= MOST_LEVELS and levels + len(columns) - len(categories) <= MAX_WIDTH:
        return None
    counts = {name: np.bincount(column.codes) for name, column in categories.items()}
    ranked = np.sort(np.concatenate([np.zeros(KEPT_LEVELS + 1, int), *counts.values()]))
    fewest = max(ranked[-KEPT_LEVELS - 1] + 1, FEWEST_ROWS)
    numbers = (name for name in columns if name not in categories)
    kept: dict[str, Any] = dict.fromkeys(islice(numbers, MAX_WIDTH - KEPT_LEVELS), float)
    for name, column in categories.items():
        if codes := np.flatnonzero(counts[name] >= fewest).tolist():
            kept[name] = sorted((column.levels[code] for code in codes), key=arm_order)
    return {name: kept[name] for name in columns if name in kept}
