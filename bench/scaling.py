"""Time and added memory at a usual size and at ten times that, each in a new process. Linux only.

FASTBANDIT_THREADS=1 OPENBLAS_NUM_THREADS=1 python bench/scaling.py
"""

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import fastbandit as fb
from fastbandit.evaluation.news import news_day


def events(rows, arms, features=8):
    rng = np.random.default_rng(0)
    return np.arange(rows) % arms, rng.random(rows) < 0.05, rng.normal(size=(rows, features))


def trained(arms):
    (policy := fb.LinUCB(32)).update_batch(*events(4 * arms, arms, 32))
    return policy


def replay(kind, size, _):
    return partial(fb.replay, kind(5), news_day(size), runs=1)


def evaluate(size, _):
    return partial(fb.evaluate, fb.Random(), fb.Log(*events(size, 10), propensities="uniform"))


def read(suffix, size, folder):
    news_day(size).write(path := folder / f"day.{suffix}")
    return partial(fb.read_log, path)


def update_batch(size, _):
    return partial(fb.LinUCB(8).update_batch, *events(size, 100))


def select_batch(size, _):
    return partial(trained(size).select_batch, events(200, 1, 32)[2])


def save_and_load(size, folder):
    policy = trained(size)
    return lambda: (policy.save(folder / "model.fb"), fb.load(folder / "model.fb"))


def add_arms(size, _):
    return partial(fb.LinUCB(512).add_arms, list(range(size)))


def pending(size, _):
    joiner, pool = fb.Joiner(fb.LinUCB(5), 600), list(range(20))
    return lambda: [joiner.shown(joiner.policy.decide([0.5] * 5, pool)) for _ in range(size)]


JOBS = {
    "`replay` of `LinUCB`, events": (partial(replay, fb.LinUCB), 1_000_000),
    "`replay` of `Auto`, events": (partial(replay, fb.Auto), 1_000_000),
    "`evaluate`, events": (evaluate, 300_000),
    "Reading CSV, rows": (partial(read, "csv"), 100_000),
    "Reading Parquet, rows": (partial(read, "parquet"), 100_000),
    "`update_batch`, rows": (update_batch, 1_000_000),
    "`select_batch`, trained arms": (select_batch, 3000),
    "`save` and `load`, trained arms": (save_and_load, 3000),
    "`add_arms` at 512 features, arms": (add_arms, 100_000),
    "`Joiner`, open decisions": (pending, 100_000),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name, size):
    with tempfile.TemporaryDirectory() as folder:
        prepare = JOBS[name][0]
        prepare(1000, Path(folder))()  # imports and compiles
        job = prepare(size, Path(folder))
        Path("/proc/self/clear_refs").write_text("5")  # starts the peak again
        before, start = megabytes("VmRSS"), time.perf_counter()
        job()
        return time.perf_counter() - start, megabytes("VmHWM") - before


if __name__ == "__main__":
    print("| Job, and what grows | Usual | Seconds | At 10x | Added MB | At 10x |")
    print("|---|" + "---:|" * 5)
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name, (_, size) in JOBS.items():
            times, sizes = zip(*pool.map(measure, [name] * 2, [size, 10 * size]), strict=True)
            cells = [*(f"{each:.3f}" for each in times), *(f"{each:,.0f}" for each in sizes)]
            print(f"| {name} | {size:,} | {' | '.join(cells)} |", flush=True)
