"""The Dask client behind `--cluster`."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """A Dask client, or None."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "--cluster needs the cluster extra: in a clone, pip install '.[cluster]'"
        ) from None
    with Client(address, timeout=10, set_as_default=False) as client:
        try:
            yield client
        except KilledWorker:
            raise OSError(
                "Dask gave up on a task whose workers died: give them more memory"
            ) from None
        except CancelledError:
            raise OSError("Dask cancelled the work, as it does when its scheduler goes") from None
