"""A saved Joiner is of one instant, and replaces a file only if it loads."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from line_up import ARMS, FIXTURES, X, scores, traffic, trained

import fastbandit as fb
from fastbandit import saving
from fastbandit.saving import container, joiners


def replace_arms(joiner, _):
    joiner.policy.remove_arms(ARMS)
    joiner.policy.update_batch(*traffic())


CHANGES = {
    "remove_arms": lambda joiner, _: joiner.policy.remove_arms(ARMS),
    "remove and learn again": replace_arms,
    "add_arms": lambda joiner, _: joiner.policy.add_arms({"new": [1, 2]}),
    "update": lambda joiner, _: joiner.policy.update("a", 1, X),
    "update_batch": lambda joiner, _: joiner.policy.update_batch(*traffic()),
    "learn": lambda joiner, decision: joiner.policy.learn(decision, 1),
    "reward": lambda joiner, decision: joiner.reward(decision.id, decision.arm, now=1),
    "flush and idle removal": lambda joiner, _: joiner.flush(1000),
}


def test_no_call_gets_between_the_open_slots_and_the_policy(make, monkeypatch):
    pack_policy = joiners.pack_policy
    for change in CHANGES.values():
        joiner = fb.Joiner(trained(make), 10, idle=100)
        joiner.shown(decision := joiner.policy.decide(X, ARMS, k=2, now=0))
        before = saving.to_bytes(joiner)
        thread = threading.Thread(target=change, args=(joiner, decision))

        def pack_during_change(policy, thread=thread):
            thread.start()
            thread.join(0.02)
            return pack_policy(policy)

        with monkeypatch.context() as patch:
            patch.setattr(joiners, "pack_policy", pack_during_change)
            during = saving.to_bytes(joiner)
        thread.join()
        assert during == before != saving.to_bytes(joiner)


def test_copies_load_while_arms_come_and_go():
    joiner, stop = fb.Joiner(fb.HybridLinUCB(3, 1), 1e9), threading.Event()

    def churn():
        item = 0
        while not stop.is_set() and item < 20_000:
            joiner.policy.add_arms({(item := item + 1): [1]})
            joiner.shown(joiner.policy.decide(X, [item], now=0))
            joiner.policy.remove_arms([item])

    with ThreadPoolExecutor(1) as thread:
        churning = thread.submit(churn)
        copies = [pickle.loads(pickle.dumps(joiner)) for _ in range(5)]
        stop.set()
        churning.result()
    assert all(len(copy.policy.arms) <= 1 for copy in copies)


def test_a_file_torn_by_version_0_3_1_opens():
    """It was saved while "gone" and "back" were removed, and "back" was added again."""
    joiner = fb.load(FIXTURES / "saved/format1-Joiner-torn.fb")
    opened = [entry[0] for entry in joiner._open.values()]
    outcomes = {d.arm: joiner.reward(d.id, d.arm, now=1) for d in opened}
    assert outcomes == {"kept": "applied", "gone": "removed", "back": "removed"}
    means = {arm: score.mean for arm, score in joiner.policy.scores([1]).items()}
    assert means == {"kept": pytest.approx(2 / 3), "back": 0}
    assert joiner.flush(10).rewards.tolist() == [1, 1, 1]


@pytest.mark.parametrize("fault", ["contents", "bytes"])
@pytest.mark.parametrize("is_joiner", [False, True])
def test_a_file_that_would_not_load_replaces_nothing(tmp_path, monkeypatch, fault, is_joiner):
    policy, path = trained(fb.Thompson), tmp_path / "model.fb"
    saved = fb.Joiner(policy, 10) if is_joiner else policy
    saved.save(path)
    before, write, export = scores(policy), container.write, policy._export
    policy.update("a", 1)
    if fault == "bytes":
        monkeypatch.setattr(container, "write", lambda f, *parts: (write(f, *parts), f.write(b"!")))
    else:
        monkeypatch.setattr(policy, "_export", lambda: export() | {"records": -np.ones((4, 2))})
    with pytest.raises(ValueError, match="is left as it was"):
        saved.save(path)
    loaded = fb.load(path)
    assert (scores(loaded.policy if is_joiner else loaded) == before).all()
    assert list(tmp_path.iterdir()) == [path]
