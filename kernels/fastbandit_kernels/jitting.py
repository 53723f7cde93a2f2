"""How Numba compiles our loops. Its cache is a help, never a need."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(loop: Loop) -> Loop:
    jitted = numba.njit(nogil=True, error_model="numpy")(loop)
    # RuntimeError says that there is nowhere to write; with NUMBA_DISABLE_JIT there is no method.
    with suppress(RuntimeError, AttributeError):
        jitted.enable_caching()
        jitted._cache.save_overload = _if_there_is_room(jitted._cache.save_overload)
    return cast(Loop, jitted)


def _if_there_is_room(save: Callable[..., None]) -> Callable[..., None]:
    """Numba would fail the call that compiled, where a disk or a quota is full."""

    def try_saving(*arguments: Any) -> None:
        with suppress(OSError):
            save(*arguments)

    return try_saving
