"""A Log's columns, from whatever the user passed: checked, and copied."""

from datetime import UTC, date, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastbandit.aliases import Floats, Table
from fastbandit.columns import (
    Coded,
    Column,
    column_names,
    infer_column,
    number_column,
    take_columns,
)
from fastbandit.logs.sparse import Sparse
from fastbandit_kernels.checks import as_numbers
from fastbandit_kernels.codes import code_arms

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def own_numbers(values: Any, name: str) -> Floats:
    return number_column(values, name).copy()


def probabilities(values: Any, name: str) -> Floats:
    column = own_numbers(values, name)
    _require((column > 0) & (column <= 1), column, name, "above 0 and at most 1")
    return column


def weights(values: Any, name: str) -> Floats:
    column = own_numbers(values, name)
    _require(column > 0, column, name, "above 0")
    return column


def seconds(values: Any, name: str) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind == "M":
        values = _as_seconds(array)
    elif array.dtype.kind == "O" and array.ndim == 1:
        values = [_as_seconds(time) for time in array]
    return own_numbers(values, name)


def _as_seconds(time: Any) -> Any:
    if isinstance(time, np.datetime64 | np.ndarray):
        return (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return date_seconds(time) if isinstance(time, date) else time


def date_seconds(time: date) -> float:
    """UTC unless it names a zone, as in every other form."""
    if not isinstance(time, datetime):
        time = datetime(time.year, time.month, time.day)
    return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH).total_seconds()


def whole_numbers(values: Any, name: str) -> NDArray[np.int64]:
    column = number_column(values, name)
    is_whole = (column == np.rint(column)) & (column >= 0) & (column < 2**31)
    _require(is_whole, column, name, "a whole number")
    return column.astype(np.int64)


def ids(values: Any, name: str) -> Coded:
    return values if isinstance(values, Coded) else Coded(*code_arms(values, name))


def _require(holds: NDArray[np.bool_], column: Floats, name: str, expected: str) -> None:
    if not holds.all():
        row = np.argmin(holds)
        raise ValueError(f"{name}[{row}] must be {expected}, got {column[row]}")


def own_contexts(contexts: Table | None, events: int) -> Floats | dict[str, Column] | Sparse:
    if isinstance(contexts, Sparse):
        return contexts
    names = column_names(contexts)
    if contexts is None or names == []:
        return np.empty((events, 0))
    if names is not None:
        if odd := [name for name in names if not isinstance(name, str)]:
            raise TypeError(f"a feature's name must be a str, got {odd[0]!r}")
        columns = take_columns(contexts, names)
        return {str(name): infer_column(column, name) for name, column in columns.items()}
    matrix = as_numbers(contexts, "contexts")
    if matrix.ndim != 2:
        raise ValueError(f"contexts must have shape (events, features), got {matrix.shape}")
    return matrix.copy()
