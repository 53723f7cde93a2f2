"""Checks on the settings that users pass to policies and to replay."""

import math
import os
from numbers import Integral, Real
from typing import Any

from fastbandit_kernels.entry import seed_key


def number(name: str, value: Any, low: float, high: float = 1e30) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, got {value!r:.60}")
    if not low <= value <= high:  # type: ignore[operator]
        raise ValueError(f"{name} must be from {low:g} to {high:g}, got {value}")
    return float(value)


def number_or_none(name: str, value: Any, low: float, high: float = 1e30) -> float | None:
    return None if value is None else number(name, value, low, high)


def whole_number(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, got {value!r:.60}")
    if not low <= int(value) <= high:
        limits = f"at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be {limits}, got {value}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, got {value!r:.60}")
    return bool(value)


def random_key(seed: int | None) -> int:
    """64 well-mixed bits from a seed of any size, or fresh ones for None."""
    if seed is None:
        return int.from_bytes(os.urandom(8))
    return seed_key(whole_number("seed", seed, 0))
