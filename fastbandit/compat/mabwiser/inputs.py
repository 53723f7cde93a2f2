"""The kinds of input that MABWiser takes, refused with the same types of exception."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastbandit.aliases import Codes, Floats
from fastbandit_kernels.checks import as_numbers
from fastbandit_kernels.codes import code_arms, code_values


def is_pandas(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def check_arm(arm: Any) -> None:
    if arm is None or (isinstance(arm, float) and (math.isnan(arm) or arm == math.inf)):
        raise ValueError(f"an arm can't be None, NaN or infinity, got {arm}")


def check_column(values: Any, name: str) -> None:
    if not (isinstance(values, list | np.ndarray) or is_pandas(values, "Series")):
        raise TypeError(f"{name} must be a list, an array or a series, got {values!r:.60}")


def as_table(contexts: Any, is_column: bool) -> Any:
    """A 2-D array, of any type. A series is one column, or else one row."""
    if is_pandas(contexts, "Series"):
        return np.asarray(contexts)[:, None] if is_column else np.asarray(contexts)[None]
    if isinstance(contexts, list | np.ndarray) or is_pandas(contexts, "DataFrame"):
        table = np.asarray(contexts)
        if table.ndim == 2:
            return table
    raise TypeError(
        f"contexts must be a 2-D list or array, a series or a data frame, got {contexts!r:.60}"
    )


def as_contexts(table: Any, width: int | None) -> Floats:
    if not table.shape[1] or width not in (None, table.shape[1]):
        raise ValueError(f"contexts must have {width or 'some'} columns, got {table.shape[1]}")
    try:
        return as_numbers(table, "contexts")
    except TypeError as error:
        raise ValueError(str(error)) from None


def as_rewards(rewards: Any, must_be_binary: bool) -> Floats:
    try:
        numbers = as_numbers(rewards, "rewards").reshape(len(rewards))
    except ValueError as error:
        raise (ValueError if must_be_binary else TypeError)(str(error)) from None
    if must_be_binary and (numbers != (numbers > 0)).any():
        raise ValueError("ThompsonSampling needs rewards of 0 or 1, or a binarizer for them")
    return numbers


def code_decisions(decisions: Any, arms: list[Any]) -> tuple[list[Any], Codes]:
    """The distinct decisions, and each row's among them."""
    if isinstance(decisions, list):
        return code_values(decisions)
    array = np.asarray(decisions).reshape(len(decisions))
    if array.dtype.kind in "fMm" and array.dtype != float:  # these equal arms of another hash
        found, which = np.unique(array, return_inverse=True)
        return [next((arm for arm in arms if arm == one), one) for one in found], which.astype(
            np.int32
        )
    return code_arms(array, "decisions") if array.dtype.kind == "i" else code_values(array.tolist())


def places_of(distinct: list[Any], places: Mapping[Any, int]) -> Codes:
    return np.array([places.get(arm, -1) for arm in distinct], np.int32)
