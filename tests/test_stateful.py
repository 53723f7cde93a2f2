"""Random operations, valid and not, against the slow references: alone, in threads, and forked."""

import copy
import os
import pickle
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import naive
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from line_up import ARMS, X

import fastbandit as fb

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
WINDOW, DEFAULT = 10, 0.25
PAIRS = {
    "LinUCB": (partial(fb.LinUCB, 3, alpha=0.2), partial(naive.LinUCB, 3, 0.2)),
    "HybridLinUCB": (partial(fb.HybridLinUCB, 3, 1, alpha=0.2), naive.BareHybrid),
    "UCB1": (partial(fb.UCB1, 0.2), partial(naive.UCB1, 0.2)),
}
REFUSED = [
    lambda p: p.update("fresh", np.nan, X),
    lambda p: p.update("fresh", 1e31, X),
    lambda p: p.update("fresh", "1", X),
    lambda p: p.update("fresh", 1, X, weight=-1),
    lambda p: p.update(None, 1, X),
    lambda p: p.update_batch(["fresh", "a"], [1, np.inf], [X, X]),
    lambda p: p.update_batch(["fresh", "a"], [1], [X, X]),
    lambda p: p.update_batch(["fresh", None], [1, 1], [X, X]),
    lambda p: p.update_batch(["fresh", "a"], [1, 1], [X, X], weights=[1, -1]),
    lambda p: p.add_arms(["fresh", None]),
    lambda p: p.remove_arms([*p.arms, "stranger"]),
    lambda p: p.select(X, []),
    lambda p: p.select(X, ["a", "a"]),
    lambda p: p.decide(X, ["a"], k=2),
    lambda p: p.learn(p.decide(X, ARMS, k=2), [1, np.nan]),
    lambda p: p.learn(p.decide(X, ARMS, k=2), [1]),
    lambda p: fb.merge([p, p]),
    lambda p: fb.merge([p, fb.Thompson()]),
]
REFUSED_WITH_CONTEXTS = [
    lambda p: p.update("fresh", 1, X[:2]),
    lambda p: p.update("fresh", 1),
    lambda p: p.update_batch(["fresh", "a"], [1, 1], [X, [0, 0, np.nan]]),
    lambda p: p.select_batch([X, X[:2]], ARMS),
]

arms = st.sampled_from(ARMS)
pools = st.lists(arms, min_size=1, unique=True)
rewards = st.sampled_from([0.0, 1.0, -2.0, 0.5])
contexts = st.lists(st.integers(-8, 8).map(lambda n: n / 4), min_size=3, max_size=3)
events = st.tuples(arms, rewards, contexts)
batches = st.lists(events, min_size=1, max_size=12)
places = st.integers(0, 99)


@dataclass
class Event:
    arm: object
    life: object  # of its arm, which ends at removal
    reward: float
    x: list
    is_rewarded: bool = False
    unlearnt: float = 0  # a correction that came after its arm's removal


class Machine(RuleBasedStateMachine):
    """The truth is a list of events, from which the reference is made afresh at each step."""

    def __init__(self, name, path):
        super().__init__()
        build, self.build_reference = PAIRS[name]
        self.joiner = fb.Joiner(build(seed=0), WINDOW, default_reward=DEFAULT)
        self.path, self.now = path, 100
        self.events, self.lives = [], {}
        self.decided = []  # each decision, with its arms' lives at the time
        self.open, self.early, self.closed_until = {}, {}, 0

    @property
    def policy(self):
        return self.joiner.policy

    def note(self, arm, reward, x):
        self.events.append(Event(arm, self.lives.setdefault(arm, object()), reward, x))
        return self.events[-1]

    def note_slot(self, decision, arm, life, reward):
        if life is None or life is self.lives.get(arm):
            return self.note(arm, reward, decision.x)
        return Event(arm, life, reward, decision.x)

    def settle(self, event, reward):
        if event.life is not self.lives.get(event.arm):
            event.unlearnt = reward - (event.reward or 0)
        event.reward, event.is_rewarded = reward, True

    def expected(self, x, pool):
        reference = self.build_reference()
        for event in self.events:  # a removed arm's events still count in what arms share
            reference.update(event.life, event.reward - event.unlearnt, event.x)
        return np.array([reference.score(self.lives.get(arm), x) for arm in pool])

    def assert_best(self, arm, x, pool):
        totals = self.expected(x, pool).sum(1)
        assert totals[pool.index(arm)] >= totals.max() - 1e-9

    @invariant()
    def agrees(self):
        assert set(self.policy.arms) == self.lives.keys()
        scores = list(self.policy.scores(X, ARMS).values())
        np.testing.assert_allclose(scores, self.expected(X, ARMS), atol=1e-9)

    @rule(event=events, weight=st.integers(0, 3))
    def update(self, event, weight):
        self.policy.update(*event, weight=weight)
        self.lives.setdefault(event[0], object())
        for _ in range(weight):
            self.note(*event)

    @rule(batch=batches)
    def update_batch(self, batch):
        self.policy.update_batch(*zip(*batch, strict=True))
        for event in batch:
            self.note(*event)

    @rule(rows=st.lists(contexts, min_size=1, max_size=3), pool=pools)
    def select(self, rows, pool):
        self.assert_best(self.policy.select(rows[0], pool), rows[0], pool)
        for x, arm in zip(rows, self.policy.select_batch(rows, pool), strict=True):
            self.assert_best(arm, x, pool)

    @rule(pool=pools)
    def add_arms(self, pool):
        self.policy.add_arms(pool)
        self.lives = {arm: object() for arm in pool} | self.lives

    @rule(arm=arms)
    def remove_arm(self, arm):
        if self.lives.pop(arm, None):
            self.policy.remove_arms([arm])
        else:
            with pytest.raises(ValueError, match="unknown arm"):
                self.policy.remove_arms([arm])

    @rule(place=places)
    def bad_input(self, place):
        calls = REFUSED + REFUSED_WITH_CONTEXTS * bool(self.policy.features)
        with pytest.raises((ValueError, TypeError)):
            calls[place % len(calls)](self.policy)

    @rule(x=contexts, pool=pools, place=places, is_shown=st.booleans())
    def decide(self, x, pool, place, is_shown):
        decision = self.policy.decide(x, pool, k=1 + place % len(pool), now=self.now)
        for slot, arm in enumerate(decision.arms):
            self.assert_best(arm, x, decision.eligible(slot))
        self.decided.append((decision, {arm: self.lives.get(arm) for arm in decision.arms}))
        if is_shown:
            self.show(-1)

    @precondition(lambda self: self.decided)
    @rule(place=places, reward=rewards)
    def learn(self, place, reward):
        decision, lives = self.decided[place % len(self.decided)]
        self.policy.learn(decision, reward)
        for arm, life in lives.items():
            self.note_slot(decision, arm, life, reward)

    @precondition(lambda self: self.decided)
    @rule(place=places)
    def show(self, place):
        decision, lives = self.decided[place % len(self.decided)]
        self.joiner.shown(decision)
        if decision.id in self.open or decision.time + WINDOW <= self.closed_until:
            return
        counted = self.policy._export_open([self.joiner._open[decision.id]], int)[1][2]
        slots = {
            arm: self.note_slot(decision, arm, life, reward)
            for (arm, life), reward in zip(lives.items(), counted, strict=True)
        }
        self.open[decision.id] = decision.time, slots
        for arm, reward in self.early.pop(decision.id, {}).items():
            slots[arm].reward, slots[arm].is_rewarded = reward, True

    @precondition(lambda self: self.decided)
    @rule(place=places, slot=places, reward=rewards)
    def reward(self, place, slot, reward):
        decision, _ = self.decided[-1 - place % len(self.decided)]
        arm = decision.arms[slot % len(decision.arms)]
        if self.now > decision.time + WINDOW:
            outcome = "late"
        elif decision.id not in self.open:
            held = self.early.setdefault(decision.id, {})
            outcome = "duplicate" if arm in held else "pending"
            held.setdefault(arm, reward)
        elif (event := self.open[decision.id][1][arm]).is_rewarded:
            outcome = "duplicate"
        else:
            outcome = "applied" if event.life is self.lives.get(arm) else "removed"
            self.settle(event, reward)
        assert self.joiner.reward(decision.id, arm, reward, now=self.now) == outcome

    @rule(seconds=st.sampled_from([3, 6, 12]))  # no sum of them is the window's very edge
    def flush(self, seconds):
        self.now = self.closed_until = self.now + seconds
        due = [key for key, (time, _) in self.open.items() if time + WINDOW <= self.now]
        for key in due:
            for event in self.open[key][1].values():
                if not event.is_rewarded:
                    self.settle(event, DEFAULT)
        rows = [(key, e.arm, e.reward) for key in due for e in self.open.pop(key)[1].values()]
        log = self.joiner.flush(self.now)
        logged = zip(log.decision_ids, log.arms.tolist(), log.rewards, strict=True) if log else ()
        assert (len(log), set(logged)) == (len(rows), set(rows))

    def go_on_with(self, joiner):
        """Decisions made before can't tell what their policy's successor removes."""
        self.joiner = joiner
        self.decided = [
            (fb.Decision.from_json(decision.to_json()), dict.fromkeys(lives))
            for decision, lives in self.decided
        ]

    @rule(pickles=st.booleans())
    def save_and_load(self, pickles):
        self.joiner.save(self.path)
        self.go_on_with(pickle.loads(pickle.dumps(self.joiner)) if pickles else fb.load(self.path))

    @rule(shares=st.lists(batches, min_size=1, max_size=3))
    def merge(self, shares):
        self.flush(12)
        replicas = [pickle.loads(pickle.dumps(self.policy)) for _ in shares]
        for replica, batch in zip(replicas, shares, strict=True):
            for event in batch:
                replica.update(*event)
                self.note(*event)
        merged = fb.merge(replicas, base=self.policy)
        self.go_on_with(fb.Joiner(merged, WINDOW, default_reward=DEFAULT))
        self.joiner.flush(self.now)

    @rule(shares=st.lists(batches, min_size=2, max_size=4))
    def threads(self, shares):
        """These operations commute, so every interleaving has the same result."""
        start = threading.Barrier(len(shares))

        def work(batch):
            start.wait(60)
            self.policy.update_batch(*zip(*batch, strict=True))
            served = []
            for place, (arm, reward, x) in enumerate(batch):
                self.policy.update(arm, reward, x)
                self.joiner.shown(decision := self.policy.decide(x, ARMS, now=self.now))
                assert self.joiner.reward(decision.id, decision.arm, now=self.now) == "applied"
                served.append(decision)
                self.bad_input(place)
            assert set(copy.copy(self.joiner).policy.arms) <= set(ARMS)
            return served

        with ThreadPoolExecutor(len(shares)) as pool:
            served = [decision for each in pool.map(work, shares) for decision in each]
        for event in [event for batch in shares for event in batch] * 2:
            self.note(*event)
        for decision in served:
            (event := self.note(decision.arm, 1.0, decision.x)).is_rewarded = True
            self.open[decision.id] = decision.time, {decision.arm: event}


@pytest.fixture(autouse=True)
def restless_threads():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.parametrize("name", PAIRS)
def test_random_operations_agree_with_the_reference(name, tmp_path):
    quick = settings(max_examples=20, stateful_step_count=40)
    run_state_machine_as_test(lambda: Machine(name, tmp_path / "joiner.fb"), settings=quick)


ROWS = 50_000  # enough for a batch to release the GIL


def check_child(joiner, done, path):
    """Each thread's arm holds whole batches, and no lock is held by a thread that is gone."""
    reference = naive.LinUCB(3)
    for arm, count in done.items():
        for whole in count, count + 1:
            reference.update((arm, whole), 1.0, X, whole * ROWS)
        bonus = joiner.policy.scores(X, [arm])[arm].bonus
        assert bonus in [pytest.approx(reference.score((arm, count + n), X)[1]) for n in (0, 1)]
    joiner.shown(decision := joiner.policy.decide(X, ["child"], now=0))
    assert joiner.reward(decision.id, "child", now=1) == "applied"
    joiner.save(path)
    reference.update("child", 1.0, X)
    assert fb.load(path).policy.scores(X)["child"] == pytest.approx(reference.score("child", X))


def test_a_fork_while_threads_run_gets_a_whole_policy_that_works(tmp_path):
    joiner, done = fb.Joiner(fb.LinUCB(3, alpha=0.2), WINDOW), {"a": 0, "b": 0}
    rows, start, stop = np.tile(X, (ROWS, 1)), threading.Barrier(4), threading.Event()

    def teach(arm):
        joiner.policy.update_batch([arm] * ROWS, np.ones(ROWS), rows)
        done[arm] += 1

    def serve():
        joiner.shown(decision := joiner.policy.decide(X, ["c", "d"], now=0))
        assert joiner.reward(decision.id, decision.arm, now=1) == "applied"
        joiner.policy.select_batch(rows, ARMS)

    def repeat(step):
        start.wait(60)
        while not stop.is_set():
            step()

    with ThreadPoolExecutor(3) as pool:
        loops = [pool.submit(repeat, s) for s in (partial(teach, "a"), partial(teach, "b"), serve)]
        try:
            start.wait(60)
            for _ in range(20):
                if not (child := os.fork()):
                    try:
                        signal.alarm(60)
                        check_child(joiner, done, tmp_path / "child.fb")
                        os._exit(0)
                    except BaseException:
                        traceback.print_exc()
                    finally:
                        os._exit(1)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            stop.set()
    for loop in loops:
        loop.result()
    check_child(joiner, done, tmp_path / "parent.fb")
