"""Runs tasks on a Dask client, or on any `concurrent.futures` executor."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, as_completed
from typing import Any, TypeVar

from fastbandit.progress import progress_bar

Answer = TypeVar("Answer")


def worker_count(executor: Any) -> int:
    """How many tasks it runs at once."""
    _as_executor(executor)
    if hasattr(executor, "nthreads"):
        return max(sum(executor.nthreads().values()), 1)
    return int(getattr(executor, "_max_workers", None) or os.cpu_count() or 1)


def run_tasks(executor: Any, tasks: Sequence[Callable[[], Answer]]) -> list[Answer]:
    """Answers in order. Tasks change nothing outside, so Dask may repeat those of a lost worker."""
    pool = _as_executor(executor)
    futures = [pool.submit(task) for task in tasks]
    try:
        with progress_bar("Working") as report:
            for done, future in enumerate(as_completed(futures), 1):
                future.result()
                report(done / len(futures))
    finally:
        for future in futures:
            future.cancel()
    return [future.result() for future in futures]


def _as_executor(executor: Any) -> Executor:
    pool = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    if not isinstance(pool, Executor):
        raise TypeError(
            f"executor must be a Dask client or a concurrent.futures executor, got {pool!r:.60}"
        )
    return pool
