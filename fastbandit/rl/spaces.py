"""Checks the members of a Gymnasium space, and lays each out as a flat list of numbers."""

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

MAX_NUMBERS = 100_000
LARGEST = 1e30  # networks work in 32 bits


class Layout:
    """Column i holds one of `sizes[i]` categories, counted from 0, or a number if that is 0."""

    def __init__(self, space: spaces.Space[Any], name: str) -> None:
        self.space, self.name, self.description = space, name, describe(space)
        self._parts: dict[Any, Layout] = {}
        self.sizes: tuple[int, ...]
        low: Any
        high: Any
        if isinstance(space, spaces.Tuple | spaces.Dict):
            named = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
            self._parts = {key: Layout(part, name) for key, part in named}
            self.sizes = tuple(size for part in self._parts.values() for size in part.sizes)
            self._read = self._read_parts
        elif isinstance(space, spaces.Discrete):
            self.sizes, self._start, self._read = (int(space.n),), int(space.start), self._read_one
        else:
            if isinstance(space, spaces.Box):
                low, high = space.low, space.high
            elif isinstance(space, spaces.MultiDiscrete):
                low, high = space.start, space.start + (space.nvec - 1)
            else:
                low, high = np.zeros(space.shape or (), int), np.ones(space.shape or (), int)
            self.low, self.high = (np.clip(v.astype(float), -LARGEST, LARGEST) for v in (low, high))
            self._is_box = isinstance(space, spaces.Box)
            self._rounding = space.dtype if np.dtype(space.dtype).kind == "f" else None
            counts = np.zeros(low.shape) if self._is_box else self.high - self.low + 1
            self.sizes, self._read = tuple(map(int, counts.ravel())), self._read_array
        if not 1 <= len(self.sizes) <= MAX_NUMBERS:
            raise ValueError(
                f"{name} must hold from 1 to {MAX_NUMBERS:,} numbers, got {len(self.sizes):,}"
            )

    def numbers(self, member: Any) -> list[Any]:
        try:
            return self._read(member)
        except (TypeError, ValueError, LookupError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{self.name} must be in {self.space!r:.200}, got {member!r:.100}") from None

    def member(self, numbers: list[Any]) -> Any:
        """The reverse of `numbers`, for a space without a Box."""
        if isinstance(self.space, spaces.Discrete):
            return int(numbers[0]) + self._start
        if not self._parts:
            return (np.reshape(numbers, self.low.shape) + self.low).astype(self.space.dtype)
        members, start = {}, 0
        for key, part in self._parts.items():
            members[key] = part.member(numbers[start : (start := start + len(part.sizes))])
        return members if isinstance(self.space, spaces.Dict) else tuple(members.values())

    def _read_one(self, member: Any) -> list[Any]:
        if not 0 <= (category := operator.index(member) - self._start) < self.sizes[0]:
            raise ValueError
        return [category]

    def _read_array(self, member: Any) -> list[Any]:
        given = np.asarray(member)
        if given.dtype.kind not in ("biuf" if self._rounding else "biu"):
            raise TypeError
        if given.shape != self.low.shape:
            raise ValueError
        if self._rounding and given.dtype != self._rounding:  # the bounds were rounded too
            with np.errstate(over="ignore"):
                given = given.astype(self._rounding)
        if not ((self.low <= given) & (given <= self.high)).all():
            raise ValueError
        flat = given if self._is_box else (given - self.low).astype(int)
        numbers: list[Any] = flat.ravel().tolist()
        return numbers

    def _read_parts(self, member: Any) -> list[Any]:
        if isinstance(member, Mapping) != isinstance(self.space, spaces.Dict):
            raise TypeError
        if len(member) != len(self._parts):
            raise ValueError
        return [value for key, part in self._parts.items() for value in part._read(member[key])]


def describe(space: Any) -> list[Any]:
    """As JSON, from which `rebuild` makes the space again."""
    if isinstance(space, spaces.Discrete):
        return ["Discrete", int(space.n), int(space.start)]
    if isinstance(space, spaces.Tuple):
        return ["Tuple", [describe(part) for part in space]]
    if isinstance(space, spaces.Dict) and all(isinstance(key, str) for key in space):
        return ["Dict", [[key, describe(part)] for key, part in space.items()]]
    if not isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        raise TypeError(
            "expected a Gymnasium Discrete, MultiDiscrete, MultiBinary or Box space, or a Tuple "
            f"or Dict (by str) of them, got {space!r:.100}"
        )
    _check_size(space.shape)
    if isinstance(space, spaces.MultiBinary):
        return ["MultiBinary", list(space.shape)]
    if isinstance(space, spaces.MultiDiscrete):
        return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist(), str(space.dtype)]
    # JSON has no infinity, but has it as text.
    low, high = (
        np.where(np.isinf(v), v.astype(str), v.astype(object)) for v in (space.low, space.high)
    )
    return ["Box", low.tolist(), high.tolist(), str(space.dtype)]


def rebuild(description: list[Any]) -> spaces.Space[Any]:
    match description:
        case ["Discrete", int(count), int(start)] if count > 0:
            return spaces.Discrete(count, start=start)
        case ["Tuple", list(parts)]:
            return spaces.Tuple(map(rebuild, parts))
        case ["Dict", list(parts)]:
            return spaces.Dict([(key, rebuild(part)) for key, part in parts])
        case ["MultiBinary", list(shape)] if all(type(n) is int and n > 0 for n in shape):
            _check_size(shape)
            return spaces.MultiBinary(shape)
        case ["MultiDiscrete", counts, starts, str(dtype)] if np.min(counts) > 0:
            return spaces.MultiDiscrete(
                counts, _numeric(dtype), start=np.reshape(starts, np.shape(counts))
            )
        case ["Box", low, high, str(dtype)]:
            kind = _numeric(dtype)
            low, high = (np.array(bound, object).astype(kind) for bound in (low, high))
            return spaces.Box(low, high, dtype=kind)
    raise ValueError(f"unknown space {description!r:.100}")


def _numeric(dtype: str) -> Any:
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"unknown dtype {dtype!r:.60}")
    return np.dtype(dtype).type


def _check_size(shape: Any) -> None:
    if (size := math.prod(shape)) > MAX_NUMBERS:
        raise ValueError(f"a space may hold {MAX_NUMBERS:,} numbers, got {size:,}")
