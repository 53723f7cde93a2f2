"""Propensities given as "uniform", a number or a split, against the arms' shares."""

import json

import numpy as np
import pandas as pd
import pytest

import fastbandit as fb
from fastbandit.cli import main
from fastbandit.evaluation.traffic import examine


def trial(shares=(0.9, 0.1), size=20_000):
    rng = np.random.default_rng(0)
    arms = rng.choice(["old", "new"], size, p=shares)
    rewards = rng.random(size) < np.where(arms == "old", 0.1, 0.04)
    return pd.DataFrame({"arm": arms, "reward": rewards.astype(int)})


def test_an_uneven_trial_is_refused_as_uniform_wherever_it_is_judged():
    frame, shares = trial(), r"'old' has 90(\.\d)?% of the events, not 50%; 'new' has"
    log = fb.Log(frame.arm, frame.reward, propensities="uniform")
    for call in (
        lambda: fb.read_log(frame, propensity="uniform"),
        lambda: fb.read_log(frame.sort_values("arm"), propensity="uniform"),
        lambda: fb.read_log(frame, propensity=0.5),
        lambda: fb.read_log(frame, propensity={"old": 0.5, "new": 0.5}),
        lambda: fb.replay(fb.Random(), log),
        lambda: fb.evaluate(fb.Random(), log),
        lambda: fb.fit(fb.UCB1(), log, counterfactual=True),
    ):
        with pytest.raises(ValueError, match=shares):
            call()


@pytest.mark.parametrize(("share", "size"), [(0.9, 100), (0.6, 2000), (0.52, 200_000)])
def test_how_little_unevenness_is_found(share, size):
    with pytest.raises(ValueError, match="not uniform"):
        fb.read_log(trial((share, 1 - share), size), propensity="uniform")


def test_many_arms_that_are_each_a_little_off_are_refused():
    rng = np.random.default_rng(0)
    arms = rng.choice(200, 20_000, p=np.tile([1.4, 0.6], 100) / 200)
    with pytest.raises(ValueError, match="not uniform"):
        examine(fb.Log(arms, arms * 0, propensities="uniform"))


def test_listed_candidates_are_taken_at_their_word():
    arms = np.random.default_rng(0).integers(2, size=4000) + np.arange(4000) // 1000
    log = fb.Log(arms, arms == 2, candidates=[range(5)] * 4000, propensities="uniform")
    for result in fb.replay(fb.Thompson(), log), fb.evaluate([0, 0, 1, 0, 0], log):
        assert result.verdict == "inconclusive"
        assert "not uniform: " in result.reason
    with pytest.raises(ValueError, match="not uniform"):
        fb.fit(fb.Thompson(), log, counterfactual=True)


@pytest.mark.parametrize("split", ["old=0.9,new=0.1", " new = 10%, old = 9/10"])
def test_a_split_gives_the_right_value(tmp_path, capsys, split):
    trial().to_csv(path := tmp_path / "trial.csv", index=False)
    assert main(["replay", str(path), "--propensity", split, "--policy", "random", "--json"]) == 0
    low, high = json.loads(capsys.readouterr().out)["results"]["random"]["interval"]
    assert 0.05 < low < 0.07 < high < 0.09


def test_a_number_or_a_split_is_each_rows_propensity(tmp_path):
    frame = pd.DataFrame({"arm": [7, 8, 7], "reward": [0, 1, 1]})
    assert fb.read_log(frame, propensity=0.5).propensities.tolist() == [0.5] * 3
    for split in {7: 0.75, 8: 0.25}, {"7": 0.75, "8": 0.25}:
        fb.read_log(frame, propensity=split).write(tmp_path / "log.csv")
        assert fb.read_log(tmp_path / "log.csv").propensities.tolist() == [0.75, 0.25, 0.75]


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"old": 90, "new": 10}, "'old' must be above 0 and at most 1"),
        ({"old": 0.9, "new": 0.9}, "add up to 1, got 1.8"),
        ({"old": 0.9, "New": 0.1}, r"row \d+ .*arm 'new', which the split lacks"),
        (0, "above 0"),
        (np.nan, "the propensity"),
        (True, "a column's name"),
    ],
)
def test_bad_statements(stated, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fb.read_log(trial(size=100), propensity=stated)


def uniform_logs(seed):
    rng = np.random.default_rng(seed)
    size, count = int(10 ** rng.uniform(0.5, 4)), int(10 ** rng.uniform(0.4, 2.5))
    rows, draws = np.arange(size), rng.integers(count, size=size)
    yield np.sort(draws), {}
    yield draws, {"propensities": 1 / count}
    yield rows % count, {}
    yield draws + rows * int(rng.integers(1, 50)) // size, {}  # arms come and go
    yield draws + rows // int(rng.integers(2 * count, 9 * count)), {"propensities": 1 / count}
    yield np.where(rows > 0.7 * size, rng.integers(count + 1, size=size), draws), {}
    yield np.where(rows * 5 // size % 2, rng.integers(count + 1, size=size), draws), {}  # returns
    days = rows * 5 // size
    order = np.lexsort((draws, days))
    yield (draws + days)[order], {"timestamps": days[order]}
    slates = np.argsort(rng.random((size // 2, count)))[:, :2]
    yield slates.ravel(), {"positions": np.tile([1, 2], len(slates))}
    sizes = rng.integers(1, 6, size)
    yield rng.integers(sizes), {"candidates": [range(n) for n in sizes]}
    is_click = rng.random(size) < draws / count
    kept = is_click | (rng.random(size) < 0.1) | (rows == 0)
    yield draws[kept], {"weights": np.where(is_click, 1, 10)[kept]}


@pytest.mark.parametrize("seed", range(40))
def test_true_statements_pass(seed):
    for arms, options in uniform_logs(seed):
        log = fb.Log(arms, np.zeros(len(arms)), **{"propensities": "uniform", **options})
        came_and_went = log._check_shares()
        assert not (came_and_went and "candidates" in options)


def test_real_logs(real_data):
    folder = real_data / "obd"
    for stated in "uniform", 1 / 80:
        assert len(fb.read_log(folder / "random_all.csv.gz", propensity=stated)) == 10_000
        with pytest.raises(ValueError, match=r"has [\d.]+% of the events, not 1.25%"):
            fb.read_log(folder / "bts_all.csv.gz", propensity=stated)


@pytest.mark.parametrize("row", [1, 300])
def test_a_misspelt_arm_is_named(row):
    arms = np.random.default_rng(0).choice(["red shoes", "blue hat", "green bag"], 600).tolist()
    arms[row] = "red shoe"
    frame = pd.DataFrame({"arm": arms, "reward": np.arange(600) % 2, "p": 0.3333})
    named = "'red shoe' is in only 0.167% of the rows, and may be a misspelling of 'red shoes'"
    for judge in fb.replay, fb.evaluate:
        result = judge(fb.Random(), fb.read_log(frame, propensity="p"))
        assert any(named in note for note in result.notes)
        assert result.verdict == "inconclusive"
    with pytest.raises(ValueError, match=named):
        fb.read_log(frame, propensity="uniform")


def test_a_ramp_up_does_not_pass_as_arms_that_came_and_went():
    rng = np.random.default_rng(0)
    arms = np.append(rng.choice(2, 5000, p=[0.99, 0.01]), rng.choice(2, 5000))
    with pytest.raises(ValueError, match="logging was not uniform"):
        fb.evaluate(fb.Random(), fb.Log(arms, np.zeros(10_000), propensities="uniform"))
