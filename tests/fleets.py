"""A learner on a thread, and what its folder holds."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from servers import eventually

import fastbandit as fb
from fastbandit import saving
from fastbandit.serving import Learner, wire

KEYS = wire.Keys("fastbandit")
QUICK = {"publish_every": 0.05, "checkpoint_every": 0.05, "log_every": 0, "grace": 3}


@contextmanager
def learner_on(url, folder, policy=None, **options):
    """Yields a function that waits until the checkpoint has exactly the counts it is given."""
    learner = Learner(url, folder, policy, **QUICK | options)

    def has_counted(**expected):
        eventually(lambda: running.done() or counts(folder) == expected)
        assert not running.done(), running.result()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(learner.run)
        try:
            yield has_counted
        finally:
            learner.stop()
        running.result()


def counts(folder):
    if not (folder / "checkpoint.fb").exists():
        return None
    with (folder / "checkpoint.fb").open("rb") as file:
        return saving.restore(file, "")[1]["service"]["progress"]["counts"]


def logged(folder, rows):
    """The folder's log, once it has that many rows. Each file is read alone, so repeats show."""

    def files():
        logs = [fb.read_log(path) for path in sorted(folder.glob("log/[0-9]*.parquet"))]
        return sum(map(len, logs)) >= rows and logs

    logs = eventually(files)
    return sorted(row for log in logs for row in zip(log.decision_ids, log.rewards, strict=True))


def show(worker, count):
    """The ids of that many decisions, once Redis has them."""
    ids = [worker.decide(None, ["a", "b"]).id for _ in range(count)]
    assert worker.flush(90)
    return ids
