"""Whether JAX can run in this process, and on which device."""

import os
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

_inherited_jax = False


def _note_fork() -> None:
    global _inherited_jax
    # JAX has no public way to ask whether it has started; if this one goes, assume that it has.
    bridge = sys.modules.get("jax._src.xla_bridge")
    _inherited_jax = bridge is not None and bool(getattr(bridge, "_backends", True))


os.register_at_fork(after_in_child=_note_fork)


def require_jax() -> None:
    if not all(name in sys.modules or find_spec(name) for name in ("jax", "optax")):
        raise ModuleNotFoundError(
            "neural policies need the neural extra: in a clone, pip install '.[neural]'"
        )


def find_device(name: str) -> Any:
    if _inherited_jax:
        raise RuntimeError(
            "this process was forked after JAX had started, and JAX would hang in it. A network "
            "can choose here, but to let it learn, fork before any network learns or start the "
            "process with multiprocessing's 'spawn'"
        )
    return _first_device(name)


@cache
def _first_device(name: str) -> Any:
    require_jax()
    import jax

    try:
        return jax.local_devices(backend=name)[0]
    except RuntimeError as error:
        raise ValueError(
            f"JAX finds no {name} here: use device='cpu', or in a clone, pip install '.[gpu]'"
        ) from error
