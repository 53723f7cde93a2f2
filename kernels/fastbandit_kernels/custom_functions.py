"""Wraps a user's `score` and `learn` as the C functions that `custom.pyx` calls."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import carray, types

NUMBERS = types.CPointer(types.float64)
SCORE_ALL = types.intc(NUMBERS, types.CPointer(types.intc), types.intc, NUMBERS, NUMBERS, NUMBERS)
LEARN = types.intc(NUMBERS, NUMBERS, NUMBERS, types.float64)
VIEW, FROZEN = (types.Array(types.float64, 1, "C", readonly=flag) for flag in (False, True))


class Functions(NamedTuple):
    score_all: Any
    learn: Any
    seed: Callable[[int], None]


def _seed(seed: int) -> None:
    np.random.seed(seed)  # noqa: NPY002 (Numba's generator for this thread, not NumPy's)


@lru_cache(maxsize=256)
def compile_functions(score: Any, learn: Any, size: int, common: int, inputs: int) -> Functions:
    """The sizes of a record, of what arms share, and of a context are compiled in."""
    score = _typed(score, types.float64(FROZEN, FROZEN, FROZEN))
    learn = _typed(learn, types.void(VIEW, VIEW, FROZEN, types.float64))

    def score_all(heads: Any, slots: Any, count: int, shared: Any, x: Any, out: Any) -> int:
        records, is_nan = carray(heads, (1 << 31, size)), False
        try:
            for place in range(count):
                out[place] = score(records[slots[place]], carray(shared, common), carray(x, inputs))
                is_nan |= np.isnan(out[place])
        except Exception:
            return 1
        return 2 * is_nan

    def learn_one(record: Any, shared: Any, x: Any, reward: float) -> int:
        try:
            learn(carray(record, size), carray(shared, common), carray(x, inputs), reward)
        except Exception:
            return 3
        return 0

    wrapped = numba.cfunc(SCORE_ALL)(score_all), numba.cfunc(LEARN)(learn_one)
    return Functions(*wrapped, _jitted_seed)


def _typed(function: Any, signature: Any) -> Any:
    """Compiled afresh with its own options, so that what it may not change is read-only."""
    options = dict(getattr(function, "targetoptions", {"boundscheck": True}))
    options.pop("nopython", None)
    try:
        return numba.njit(signature, **options)(getattr(function, "py_func", function))
    except (numba.errors.NumbaError, TypeError) as error:
        raise TypeError(
            "Numba must compile score(record, shared, x), which changes nothing and returns a "
            f"number, and learn(record, shared, x, reward), which returns nothing: {error}"
        ) from None


_jitted_seed = numba.njit(_seed)
