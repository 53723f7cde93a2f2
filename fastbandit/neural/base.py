"""What the neural policies share: hidden layers, and a device to learn on."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Literal, Self, TypeAlias, Unpack

import numpy as np

from fastbandit.aliases import Features
from fastbandit.neural.runtime import find_device, require_jax
from fastbandit.policies.base import Options, Policy, Setting
from fastbandit.schema import MAX_WIDTH, Schema
from fastbandit.settings import whole_number

Device: TypeAlias = Literal["cpu", "gpu"]
Layers: TypeAlias = int | Iterable[int]
MAX_LAYERS = 16
MAX_WEIGHTS = 50_000_000


class NeuralPolicy(Policy):
    hidden = Setting()

    def __init__(
        self,
        features: Features,
        hidden: Layers,
        device: Device,
        settings: dict[str, Any],
        /,
        **options: Unpack[Options],
    ) -> None:
        schema = Schema(features)
        listed: Any = hidden if np.iterable(hidden) else [hidden]
        layers = tuple(whole_number("a hidden layer", units, 1, MAX_WIDTH) for units in listed)
        if not 1 <= len(layers) <= MAX_LAYERS:
            raise ValueError(f"hidden must list from 1 to {MAX_LAYERS} layers, got {len(layers)}")
        self._sizes = schema.width, *layers
        if (weights := sum((a + 1) * b for a, b in pairwise(self._sizes))) > MAX_WEIGHTS:
            raise ValueError(f"hidden layers may have {MAX_WEIGHTS:,} weights, got {weights:,}")
        require_jax()
        self._device = _checked(device)
        super().__init__({"features": schema.features, "hidden": layers, **settings}, **options)

    @property
    def device(self) -> Device:
        return self._device

    def to(self, device: Device) -> Self:
        """A copy that learns on this device."""
        state = self.__getstate__()
        state["attributes"]["_device"] = _checked(device)
        moved = type(self).__new__(type(self))
        moved.__setstate__(state)
        return moved


def _checked(device: Device) -> Device:
    if device not in ("cpu", "gpu"):
        raise ValueError(f"device must be 'cpu' or 'gpu', got {device!r:.60}")
    if device == "gpu":  # asking for the CPU would start JAX, and so forbid a later fork
        find_device(device)
    return device
