"""Feature schemas: how named numbers and categories become a vector."""

from collections.abc import Mapping
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from fastbandit.aliases import Category, Features, Floats, Table
from fastbandit.columns import category_column, column_names, number_column, take_columns
from fastbandit_kernels.checks import as_numbers
from fastbandit_kernels.encoder import level_offset

MAX_WIDTH = 4096


class Schema:
    """A number takes one column, and a category one for each of its levels, in the given order.

    >>> Schema({"age": float, "device": ["ios", "web"]}).encode([{"age": 30, "device": "web"}])
    array([[30.,  0.,  1.]])
    """

    def __init__(self, features: Features) -> None:
        # For each name: its first column, and its levels' offsets from there, or None.
        self.fields: dict[str, tuple[int, dict[Category, int] | None]] = {}
        self.width = 0
        if isinstance(features, Mapping):
            for name, kind in features.items():
                if self.width > MAX_WIDTH:  # the rest may be too many even to count
                    raise _too_wide(f"over {self.width:,}")
                levels = _levels(name, kind)
                self.fields[name] = self.width, levels
                self.width += 1 if levels is None else len(levels)
        elif isinstance(features, Integral) and not isinstance(features, bool):
            self.width = int(features)
        else:
            raise TypeError(
                "features must be a width or a schema such as "
                f"{{'age': float, 'device': ['ios', 'web']}}, got {features!r:.60}"
            )
        if self.width < 1:
            raise ValueError(
                f"a contextual policy needs at least one feature, got {features!r}: "
                "name the log's feature columns, or use a context-free policy"
            )
        if self.width > MAX_WIDTH:
            raise _too_wide(f"{self.width:,}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return self.width

    @property
    def features(self) -> Features:
        """The width or the schema, in the form that users write."""
        named: dict[str, Any] = {
            name: float if levels is None else list(levels)
            for name, (_, levels) in self.fields.items()
        }
        return named or self.width

    def encode(self, table: Table) -> Floats:
        """One checked row of `width` numbers for each row of the table."""
        if self.fields and column_names(table) is not None:
            return self._encode_columns(take_columns(table, self.fields))
        if isinstance(table, Mapping):
            raise TypeError("X must be rows of numbers, got a dict: build the policy with a schema")
        matrix = as_numbers(table, "X")
        if matrix.shape == (0,):
            return matrix.reshape(0, self.width)
        if matrix.ndim != 2 or matrix.shape[1] != self.width:
            raise ValueError(f"X must have shape (rows, {self.width}), got {matrix.shape}")
        return matrix

    def _encode_columns(self, columns: dict[str, Any]) -> Floats:
        matrix = np.zeros((len(next(iter(columns.values()))), self.width))
        for name, (start, levels) in self.fields.items():
            if levels is None:
                matrix[:, start] = number_column(columns[name], name)
                continue
            column = category_column(columns[name], name)
            found = (level_offset(levels, level) for level in column.levels)
            offsets = np.array([-1 if at is None else at for at in found], int)[column.codes]
            known = np.flatnonzero(offsets >= 0)
            matrix[known, start + offsets[known]] = 1
        return matrix


def _too_wide(columns: str, cause: str = "") -> ValueError:
    return ValueError(
        f"the features take {columns} columns (one for each number and each category level); "
        f"the limit is {MAX_WIDTH:,}{cause}. Leave wide categories such as ids out of the features "
        "(read_log's features=, or --features), or list only their commonest levels"
    )


def _levels(name: object, kind: Any) -> dict[Category, int] | None:
    if not isinstance(name, str):
        raise TypeError(f"a feature's name must be a str, got {name!r}")
    if isinstance(kind, type) and kind in (float, int, bool):
        return None
    if isinstance(kind, str | bytes | set | frozenset) or not np.iterable(kind):
        raise TypeError(f"feature {name!r} must be float or a list of categories, got {kind!r:.60}")
    first = islice(kind, MAX_WIDTH + 1)
    listed = [level.item() if isinstance(level, np.generic) else level for level in first]
    for level in listed:
        if not isinstance(level, str | int):
            raise TypeError(f"a category of {name!r} must be a str or an int, got {level!r:.60}")
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"feature {name!r} needs distinct categories, got {listed!r:.200}")
    if len(listed) > MAX_WIDTH:
        raise _too_wide(f"over {MAX_WIDTH:,}", f", and {name!r:.60} alone has more categories")
    return {level: offset for offset, level in enumerate(listed)}
