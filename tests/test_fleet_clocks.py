"""A fleet whose clocks are wrong or step: simulated for the ledger, and on a real server."""

import json
import random
import shutil
import time
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from fleets import KEYS, learner_on, logged, show
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from servers import eventually

import fastbandit as fb
from fastbandit import saving
from fastbandit.serving import Worker, ledger, timeline
from fastbandit.serving.wire import Batch

HOURS, START, WINDOW, GRACE, SECONDS = 8 * 3600, 1.7e9, 60, 10, 300
WORKERS = "ann", "bob", "cat"
FIXTURES = Path(__file__).parent / "fixtures/fleet"


class Simulation:
    """Each second every worker makes a decision, and some worker sends the clicks that are due."""

    def __init__(self, steps, outage, states_backlog):
        self.steps, self.outage, self.states_backlog = steps, outage, states_backlog
        self.rng, self.policy, self.second = random.Random(0), fb.Random(), 0
        self.clicks, self.unsent = defaultdict(list), defaultdict(list)
        self.stream, self.last_id, self.expected = [], 0, {}

    def clock(self, owner):
        steps = (size for who, when, size in self.steps if who == owner and when <= self.second)
        return START + self.second + sum(steps)

    def serve(self):
        for name in self.rng.sample(WORKERS, 3):
            now = self.clock(name)
            decision = self.policy.decide(None, ["a"], now=now)
            events = [["shown", decision.id, now, ["a"], [1], None, 0, None, False]]
            delay = self.rng.choice([0, 1, WINDOW - 5, 3 * WINDOW])
            self.clicks[self.second + delay, self.rng.choice(WORKERS)].append(decision.id)
            self.expected[decision.id] = self.second, now, delay < WINDOW
            self.unsent[name].append((self.second, now, events))
        for name in self.rng.sample(WORKERS, 3):  # so a click may overtake its impression
            _, now, events = self.unsent[name][-1]
            events += [["reward", key, "a", 1, now] for key in self.clicks[self.second, name]]
            if self.second not in self.outage:
                self.send(name)

    def send(self, name):
        for second, until, events in self.unsent.pop(name):
            fields = Batch(name, second + 1, until, 0, events, [("a",)]).fields()
            if self.states_backlog:
                fields["behind"] = str(self.second - second)
            self.last_id = max(self.last_id, int(1000 * self.clock("redis")))  # ids never go back
            entry = {key.encode(): value.encode() for key, value in fields.items()}
            self.stream.append((f"{self.last_id}-0", entry))


def restarted(account):
    joiner = saving.from_bytes(saving.to_bytes(account.joiner))
    return ledger.Ledger(joiner, json.loads(json.dumps(account.progress)), GRACE)


def learn(fleet, downtime):
    """Each logged decision's time and reward, and the learner's counts."""
    clocks = SimpleNamespace(time=lambda: fleet.clock("learner"), monotonic=lambda: fleet.second)
    rows = {}
    with patch.object(ledger, "time", clocks), patch.object(timeline, "time", clocks):
        account = ledger.Ledger(fb.Joiner(fb.Random(), WINDOW), {}, GRACE)
        for fleet.second in range(SECONDS):
            fleet.serve()
            if fleet.second in downtime:
                continue
            if fleet.second - 1 in downtime or fleet.second % 97 == 0:
                account = restarted(account)
            if fleet.second in fleet.outage:
                account.reconnected()
                continue
            while fleet.stream:
                account.apply(*fleet.stream.pop(0))
            if fleet.second % 7 == 0 and (log := account.close_windows(True)):
                logs = zip(log.timestamps, log.rewards, strict=True)
                rows |= zip(log.decision_ids, logs, strict=True)
    return rows, account.counts


def one_machine(second, size):
    return [(owner, second, size) for owner in (*WORKERS, "redis", "learner")]


SIZES = st.sampled_from([HOURS, -HOURS, 20, -20, 2, -2, 400 * 86_400])
STEP = st.tuples(st.sampled_from(["ann", "bob", "redis", "learner"]), st.integers(0, 120), SIZES)
SPAN = st.builds(lambda at, n: range(at, at + n), st.integers(1, 60), st.integers(0, 70))


@settings(max_examples=30, phases=[Phase.explicit, Phase.generate])
@given(st.lists(STEP, max_size=3), SPAN, SPAN, st.booleans())
@example([("ann", 0, HOURS)], range(0), range(0), False)
@example([("ann", 0, -HOURS)], range(0), range(0), False)
@example([("ann", 0, HOURS), ("ann", 50, -HOURS)], range(0), range(40, 60), True)
@example([("redis", 0, HOURS), ("redis", 50, -HOURS)], range(10, 80), range(40, 90), True)
@example([("redis", 50, HOURS)], range(0), range(40, 90), True)
@example(one_machine(50, HOURS), range(0), range(0), True)
@example(one_machine(50, HOURS), range(0), range(40, 90), True)
@example(one_machine(50, HOURS), range(30, 70), range(0), True)
@example(one_machine(50, HOURS) + one_machine(80, -HOURS), range(30, 70), range(20, 75), True)
def test_no_clock_loses_a_click_or_stops_the_log(steps, outage, downtime, states_backlog):
    # A worker that doesn't state its backlog can't be followed through a step within one, nor
    # through one that Redis's clock takes too.
    are_together = len({who for who, _, size in steps if size > 0}) > 1
    states_backlog |= are_together or any(at in outage for _, at, _ in steps)
    fleet = Simulation(steps, outage, states_backlog)
    rows, counts = learn(fleet, downtime)
    assert counts["shown"] == 3 * SECONDS
    for key, (second, stamp, is_clicked) in fleet.expected.items():
        assert key in rows or second > SECONDS - WINDOW - 3 * GRACE
        if key in rows:
            assert rows[key][0] == pytest.approx(stamp, abs=1e-5)
            assert rows[key][1] == is_clicked


@pytest.mark.parametrize("off", [HOURS, -HOURS])
def test_a_click_that_overtakes_its_impression_is_not_counted_as_late(off):
    fleet = Simulation([("ann", 0, off)], range(0), True)
    _, counts = learn(fleet, range(0))
    _, right = learn(Simulation([], range(0), True), range(0))
    assert counts == right
    assert min(counts["pending"], counts["late"]) > 0


def test_a_start_with_every_clock_ahead_closes_no_window_and_removes_no_arm():
    def send(worker, at, *events):
        batch = Batch(worker, 1, at, 0, list(events), [("a",)]).fields()["batch"]
        account.apply(f"{at:.0f}000-0", {b"batch": batch.encode(), b"behind": b"0.01"})

    account = ledger.Ledger(fb.Joiner(fb.Thompson(), 600, idle=3600), {}, GRACE)
    key = account.joiner.policy.decide(None, ["a"], now=START).id
    send("ann", START, ["shown", key, START, ["a"], [1], None, 0, None, False])
    account = restarted(account)
    send("bob", START + HOURS, ["reward", key, "a", 1, START + HOURS])
    assert account.counts == {"shown": 1, "applied": 1}
    account._grace = 0
    assert len(account.close_windows(True)) == 0
    assert account.joiner.policy.arms == ["a"]


@pytest.mark.parametrize("step", [HOURS, -HOURS])
def test_a_worker_goes_on_through_steps_of_its_clock(redis_server, tmp_path, monkeypatch, step):
    off, decide, folder = step, fb.Random.decide, tmp_path / "state"
    clocks = SimpleNamespace(time=lambda: time.time() + off, monotonic=time.monotonic)
    monkeypatch.setattr("fastbandit.serving.worker.time", clocks)
    monkeypatch.setattr(fb.Random, "decide", lambda *a, **k: decide(*a, **k, now=clocks.time()))
    made = []
    with Worker(redis_server.url, fb.Random()) as worker:
        for change in -step, step:
            with learner_on(redis_server.url, folder) as has_counted:
                made.append(worker.decide(None, ["a"]).id)
                off += change
                worker.reward(made[-1], "a")
                has_counted(shown=len(made), applied=len(made))
        with learner_on(redis_server.url, folder, window=0.1):
            assert logged(folder, 2) == [(key, 1) for key in sorted(made)]


def test_a_folder_and_a_stream_of_format_1_go_on(redis_server, tmp_path):
    """Version 0.3.1 wrote both: the checkpoint after 3 decisions, the stream with 3 more, and a
    click on each of the 6. Here the stream's ids are lower than they were."""
    shutil.copy(FIXTURES / "format1-checkpoint.fb", tmp_path / "checkpoint.fb")
    batches = (FIXTURES / "format1-batches.jsonl").read_text().splitlines()
    for number, batch in enumerate(batches, 1):
        redis_server.client.xadd(KEYS.events, {"batch": batch}, f"{number}-0")
    with learner_on(redis_server.url, tmp_path) as has_counted:
        has_counted(shown=6, applied=6)
    with (
        learner_on(redis_server.url, tmp_path, window=0.1),
        Worker(redis_server.url, fb.Thompson()) as worker,
    ):
        show(worker, 1)
        assert sum(reward for _, reward in logged(tmp_path, 7)) == 6
        eventually(lambda: worker.policy.scores()["a"].mean > 0.7)
