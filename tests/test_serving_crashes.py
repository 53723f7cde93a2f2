"""Two worker processes, a learner that is killed again and again, and one restart of Redis."""

import multiprocessing
import queue
import random
import subprocess
import sys
import time
from collections import Counter

import pytest
from servers import eventually

import fastbandit as fb
from fastbandit import saving

DECISIONS = 50_000  # a worker
WINDOW = 5


def work(url, seed, inbox, outbox, results, both_done):
    """Serves slates of two. Clicks go through this worker, the other one, both, or too late."""
    rng, shown, clicked, overdue = random.Random(seed), [], [], []

    def pass_on_clicks():
        while True:
            try:
                worker.reward(*inbox.get_nowait())
            except queue.Empty:
                return
            worker.flush(0)  # hurries it along, to overtake the impression

    with fb.serving.Worker(url, fb.EpsilonGreedy(0.5)) as worker:
        for number in range(DECISIONS):
            decision = worker.decide(None, range(10), k=2)
            shown.append((decision.id, decision.arms))
            click, kind = (decision.id, rng.choice(decision.arms)), rng.randrange(40)
            if kind in (0, 1):
                worker.reward(*click)
            if kind in (1, 2):
                outbox.put(click)
            if kind <= 3:
                (clicked if kind < 3 else overdue).append(click)
            if number % 20 == 0:
                pass_on_clicks()
                time.sleep(0.003)
        both_done.wait()
        for _ in range(10 * WINDOW + 1):
            pass_on_clicks()
            time.sleep(0.1)
        for click in overdue:
            worker.reward(*click)
        results.put((shown, clicked, len(overdue), worker.flush(60), worker.dropped))


def test_every_impression_and_click_counts_exactly_once(redis_server, tmp_path):
    spawn, folder, rng = multiprocessing.get_context("spawn"), tmp_path / "state", random.Random(0)
    *boxes, results = (spawn.Queue() for _ in range(3))
    both_done = spawn.Barrier(2)
    workers = [
        spawn.Process(
            target=work, args=(redis_server.url, i, boxes[i], boxes[1 - i], results, both_done)
        )
        for i in range(2)
    ]
    command = [sys.executable, "-m", "fastbandit", "learn", "--redis", redis_server.url]
    command += ["--folder", folder, "--window", str(WINDOW), "--grace", "4"]
    command += ["--checkpoint-every", "0.1", "--log-every", "0.1", "--publish-every", "0.1"]

    def checkpoint():
        with (folder / "checkpoint.fb").open("rb") as file:
            joiner, header = saving.restore(file, "")
        return joiner, header["service"]["progress"]["counts"]

    def is_all_logged():
        time.sleep(0.5)
        joiner, counts = checkpoint()
        return counts.get("shown") == 2 * DECISIONS and not len(joiner.flush(6e10))

    for worker in workers:
        worker.start()
    try:
        for kills in range(14):
            with subprocess.Popen(command) as learner:
                time.sleep(rng.uniform(0.4, 1.8))
                if kills == 3:
                    redis_server.kill()
                    time.sleep(1)
                    redis_server.start()
                assert learner.poll() is None
                learner.kill()
        with subprocess.Popen(command) as learner:
            try:
                reports = [results.get(timeout=120) for _ in workers]
                eventually(is_all_logged)
            finally:
                learner.terminate()
        assert learner.returncode == 0
    finally:
        for worker in workers:
            worker.kill()
            worker.join()

    assert [report[3:] for report in reports] == [(True, 0)] * 2
    impressions = Counter((key, arm) for r in reports for key, arms in r[0] for arm in arms)
    clicks = {click for report in reports for click in report[1]}
    log = fb.read_log(sorted(folder.glob("log/[0-9]*.parquet")))
    rows = list(zip(log.decision_ids, log.arms.tolist(), strict=True))
    assert Counter(rows) == impressions
    assert {row for row, reward in zip(rows, log.rewards, strict=True) if reward} == clicks

    joiner, counts = checkpoint()
    views, hits = Counter(arm for _, arm in impressions), Counter(arm for _, arm in clicks)
    for arm, score in joiner.policy.scores().items():
        assert score.mean == pytest.approx(hits[arm] / views[arm], rel=1e-12)
    assert counts["applied"] + counts["pending"] == len(clicks)
    assert counts["late"] == sum(report[2] for report in reports)
    assert min(counts["pending"], counts["duplicate"], counts["late"]) > 0
    assert fb.replay(fb.Random(), log, runs=1).n_events == 4 * DECISIONS
