"""Steps of the system clock, either way, cost no decision, reward or arm."""

import pickle
import shutil

import pytest
from line_up import FIXTURES

import fastbandit as fb
from fastbandit import joiner as joiner_module
from fastbandit.joiner import clock as clock_module
from fastbandit.serving import Local

HOURS = 3600
steps = pytest.mark.parametrize("step", [8 * HOURS, -8 * HOURS, 700, -2000, 30, -30])
RULES = {"window": 600, "idle": HOURS}


class Machine:
    def __init__(self):
        self.wall, self.uptime = 1.8e9, 5000.0

    def wait(self, seconds):
        self.wall, self.uptime = self.wall + seconds, self.uptime + seconds


@pytest.fixture
def machine(monkeypatch):
    machine, decide = Machine(), fb.Thompson.decide
    for module in joiner_module, clock_module:
        monkeypatch.setattr(module, "time", lambda: machine.wall)
        monkeypatch.setattr(module, "monotonic", lambda: machine.uptime)
    monkeypatch.setattr(
        fb.Thompson, "decide", lambda *given, k=1: decide(*given, k=k, now=machine.wall)
    )
    return machine


def show(joiner, arm):
    joiner.shown(decision := joiner.policy.decide(None, [arm]))
    return decision


def service(folder):
    return Local(folder, fb.Thompson(), checkpoint_every=1e6, **RULES)


def logged(folder):
    log = fb.read_log(sorted(folder.glob("log/[0-9]*.parquet")))
    return sorted(zip(log.arms.tolist(), log.rewards.tolist(), strict=True))


@steps
@pytest.mark.parametrize("first", ["shown", "reward", "flush", "copy"])
def test_windows_and_idle_times_follow_the_time_that_passes(machine, step, first):
    joiner = fb.Joiner(fb.Thompson(), **RULES)
    closed = show(joiner, "closed")
    machine.wait(601)
    assert len(joiner.flush()) == 1
    before, unpaid = show(joiner, "before"), show(joiner, "unpaid")
    in_flight, overtaken = (joiner.policy.decide(None, [arm]) for arm in ("flight", "overtaken"))
    machine.wait(100)
    joiner.flush()
    machine.wall += step
    if first == "copy":
        joiner = pickle.loads(pickle.dumps(joiner))
    elif first == "flush":
        assert len(joiner.flush()) == 0
    elif first == "reward":
        assert joiner.reward(before.id, "before") == "applied"
    after = show(joiner, "after")
    assert joiner.reward(overtaken.id, "overtaken") == "pending"
    for decision in in_flight, overtaken, closed:
        joiner.shown(decision)
    machine.wait(460)
    assert len(joiner.flush()) == 0
    for decision in before, in_flight, after:
        joiner.reward(decision.id, decision.arm)
    machine.wait(80)
    assert joiner.reward(unpaid.id, "unpaid") == "late"
    log = joiner.flush()
    rows = dict(zip(log.arms.tolist(), log.rewards, strict=True))
    assert rows == {"before": 1, "unpaid": 0, "flight": 1, "overtaken": 1}
    machine.wait(61)
    log = joiner.flush()
    assert (log.rewards.tolist(), log.timestamps.tolist()) == ([1], [after.time])
    assert len(joiner.policy.arms) == 6
    machine.wait(HOURS)
    joiner.flush()
    assert joiner.policy.arms == []


@steps
def test_a_caller_that_keeps_its_own_time_is_left_to_it(machine, step):
    joiner = fb.Joiner(fb.Random(), 10)
    joiner.shown(joiner.policy.decide(None, ["a"], now=100))
    machine.wall += step
    assert [len(joiner.flush(now)) for now in (109, 110)] == [0, 1]


@steps
@pytest.mark.parametrize("reboots", [False, True])
def test_one_start_with_the_wrong_time_costs_nothing(machine, tmp_path, step, reboots):
    made = []
    for run, change in enumerate([0, step, -step]):
        machine.wall += change
        machine.uptime = 20.0 - run if reboots else machine.uptime
        with service(tmp_path) as bandit:
            made.append(bandit.decide(None, [run]))
            machine.wait(1)
    with service(tmp_path) as bandit:
        for decision in made:
            bandit.reward(decision.id, decision.arm)
        assert [score.mean for score in bandit.policy.scores().values()] == [2 / 3] * 3
        machine.wait(601)
    assert logged(tmp_path) == [(0, 1), (1, 1), (2, 1)]


def test_a_backlog_from_before_a_reboot_counts_once(machine):
    joiner, backlog = fb.Joiner(fb.Thompson(), **RULES), []
    joiner.flush()
    saved = pickle.dumps(joiner)
    for arm in range(6):
        machine.wait(500)
        backlog.append(joiner.policy.decide(None, [arm]))
    machine.uptime = 30.0
    joiner = pickle.loads(saved)
    for decision in backlog:
        joiner.reward(decision.id, decision.arm)
        joiner.shown(decision)
    machine.wait(601)
    assert joiner.flush().rewards.tolist() == [1] * 6
    for decision in backlog:
        joiner.shown(decision)
    machine.wait(601)
    assert len(joiner.flush()) == 0


def test_time_between_two_runs_counts(machine, tmp_path):
    with service(tmp_path) as bandit:
        decision = bandit.decide(None, ["a"])
    machine.wait(601)
    with service(tmp_path) as bandit:
        bandit.reward(decision.id, "a")
    assert logged(tmp_path) == [("a", 0)]


def test_a_long_stop_removes_no_arm_as_idle(machine, tmp_path):
    with service(tmp_path) as bandit:
        bandit.decide(None, ["a"])
    machine.wait(8 * HOURS)
    service(tmp_path).close()
    with service(tmp_path) as bandit:
        assert bandit.policy.arms == ["a"]
        machine.wait(HOURS)
    assert bandit.policy.arms == []


def test_a_folder_that_version_0_3_1_left_in_the_future_works_again(machine, tmp_path):
    shutil.copy(FIXTURES / "saved/format1-checkpoint-ahead.fb", tmp_path / "checkpoint.fb")
    with service(tmp_path) as bandit:
        bandit.reward(bandit.decide(None, ["later"]).id, "later")
        assert bandit.policy.scores()["later"].mean == 2 / 3
        machine.wait(601)
    assert logged(tmp_path) == [("early", 0), ("later", 1)]


def test_so_does_its_joiner_alone(machine):
    joiner = pickle.loads(pickle.dumps(fb.load(FIXTURES / "saved/format1-checkpoint-ahead.fb")))
    assert joiner.reward(show(joiner, "later").id, "later") == "applied"
    machine.wait(601)
    assert joiner.flush().arms.tolist() == ["early", "later"]
