"""A decision's slot counts once, however often it was logged."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastbandit as fb


def served(decisions=40, default_reward=0.0):
    joiner = fb.Joiner(fb.LinUCB(1, epsilon=0.5, seed=0), 5, default_reward=default_reward)
    for now in range(decisions):
        decision = joiner.policy.decide([now / 10], list("abc"), k=2, now=now)
        joiner.shown(decision)
        if now % 4:
            joiner.reward(decision.id, decision.arms[now % 2], 1.0, now=now)
    return joiner.flush(decisions + 9)


def rows(log):
    columns = log.positions, log.arms, log.rewards, log.propensities, log.contexts
    return sorted(zip(log.decision_ids, *(column.tolist() for column in columns), strict=True))


def test_overlapping_files_count_each_slot_once(tmp_path):
    log, paths = served(), [tmp_path / "a.parquet", tmp_path / "b.csv"]
    log[:50].write(paths[0])
    log[30:].write(paths[1])
    joined = fb.read_log(paths)
    assert rows(joined) == rows(log)
    assert "Left out 20 of 100 rows" in joined.notes[0]
    assert fb.replay(fb.Random(), paths).n_events == fb.evaluate(fb.Random(), paths).n_events == 80


def test_files_that_0_3_1_wrote_before_and_after_a_restore():
    """Three decisions of two slots. Each file has a reward that the other lacks."""
    log = fb.read_log(sorted(Path(__file__).parent.glob("fixtures/logs/restored-*.parquet")))
    slots = sorted(zip(log.timestamps, log.positions, log.rewards, strict=True))
    assert [reward for *_, reward in slots] == [1, 0, 0, 0, 1, 0]


@pytest.mark.parametrize("default", [0.0, -1.0, 3.0])
def test_the_copy_with_the_reward_stands(tmp_path, default):
    log = served(default_reward=default)
    log.write(tmp_path / "log.parquet")
    whole = pd.read_parquet(tmp_path / "log.parquet")
    early = whole.assign(reward=whole.reward.where(whole.index % 3 == 0, default))
    late = whole.assign(reward=whole.reward.where(whole.index % 3 > 0, default))
    assert rows(fb.read_log(pd.concat([early, late, early]))) == rows(log)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.csv", "arm,reward\na,1\nb,0\n"),
        ("log.vw", "1:0:0.5 | a\n2:1:0.5 | b\n"),
        ("log.txt", "1 7 0 |user 1 |7 |8\n2 8 1 |user 1 |7 |8\n"),
    ],
)
def test_a_file_counts_once(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    (other := tmp_path / f"other-{name}").write_text(text.replace("1", "3", 1))
    log = fb.read_log([path, shutil.copy(path, tmp_path / f"copy-{name}"), other, path])
    assert len(log) == 4
    assert any("Left out 2 of 4 files" in note and "copy-" in note for note in log.notes)


@pytest.mark.parametrize(
    ("arms", "ids", "rewards"),
    [("aab", [1, 1, 2], [1, 2]), ("abcab", [1, 1, 2, 1, 1], [3, 1, 2])],
)
def test_without_positions_the_arm_names_the_slot(arms, ids, rewards):
    log = fb.Log(list(arms), range(len(ids)), decision_ids=ids)
    assert sorted(log.rewards) == sorted(rewards)


@pytest.mark.parametrize(
    "differences",
    [
        {"timestamps": [0, 86_400]},
        {"contexts": [[1], [2]]},
        {"contexts": {"city": ["oslo", "rome"]}},
        {"positions": [1, 2]},
        {"arms": ["a", "b"], "positions": [1, 1]},
    ],
)
def test_events_that_only_share_an_id_both_stay(differences):
    log = fb.Log(**{"arms": ["a", "a"], "rewards": [0, 1], "decision_ids": [7, 7], **differences})
    assert (len(log), log.notes) == (2, ())


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.integers(0, 1)] * 4, st.integers(0, 3)), min_size=1, max_size=30))
def test_against_a_dict(events):
    best = {}
    for reward, *slot in events:
        best[*slot] = max(best.get((*slot,), 0), reward)
    rewards, arms, positions, times, ids = np.transpose(events)
    log = fb.Log(arms, rewards, positions=positions, timestamps=times, decision_ids=ids)
    slots = zip(log.arms, log.positions, log.timestamps, log.decision_ids, strict=True)
    assert (len(log), dict(zip(slots, log.rewards, strict=True))) == (len(best), best)


@pytest.mark.parametrize("positions", [None, np.ones(4000, int)])
def test_ids_that_start_again_each_day_are_no_repeats(positions):
    rng = np.random.default_rng(0)
    arms, rewards = rng.integers(2, size=4000), rng.random(4000) < 0.05
    log = fb.Log(arms, rewards, decision_ids=np.arange(4000) % 2000, positions=positions)
    assert len(log) == 4000
