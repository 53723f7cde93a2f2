import pickle

import numpy as np
import pytest

import fastbandit as fb
from fastbandit.evaluation.news import news_day
from fastbandit.evaluation.source import split
from fastbandit.logs import r6
from fastbandit.logs.r6_writing import write_r6a


def test_it_picks_on_the_earlier_part_and_reports_on_the_later():
    day, grid = news_day(40_000), {"alpha": np.array([0.1, 50]), "l2": [1, 3]}
    tuned = fb.tune(fb.LinUCB(5, epsilon=0.01), day, grid, holdout=0.25)
    assert (len(tuned.table), tuned.params["alpha"], tuned.policy.epsilon) == (4, 0.1, 0.01)
    assert (tuned.policy.l2, tuned.policy.arms) == (tuned.params["l2"], [])
    values = [result.value for result in tuned.table.values()]
    assert values == sorted(values, reverse=True)
    assert values[0] == fb.replay(tuned.policy, day[:30_000], runs=5).value
    assert tuned.result == fb.replay(tuned.policy, day[30_000:], runs=5)
    assert "later part" in repr(tuned)
    assert len(pickle.dumps(tuned.result)) < 200_000  # so the log is not in it


def test_on_noise_only_the_earlier_part_flatters():
    lifts, grid = [], {"epsilon": np.linspace(0.1, 0.8, 8)}
    for seed in range(40):
        rng = np.random.default_rng(seed)
        log = fb.Log(rng.integers(10, size=8000), rng.random(8000) < 0.05, propensities="uniform")
        tuned = fb.tune(fb.EpsilonGreedy(), log, grid, runs=1, seed=seed)
        lifts.append([next(iter(tuned.table.values())).lift, tuned.result.lift])
    picked, reported = np.mean(lifts, 0)
    assert picked > 0.1
    assert abs(reported) < 0.07


def test_a_function_builds_any_policy_and_a_file_is_read_once(tmp_path, monkeypatch):
    write_r6a(news_day(3000), path := tmp_path / "day.txt")
    passes, parse = [], r6.R6Reader._parse
    monkeypatch.setattr(r6.R6Reader, "_parse", lambda *given: passes.append(1) or parse(*given))

    def team(count):
        return fb.Hierarchical(fb.LinUCB(5), [fb.LinUCB(5)] * count)

    tuned = fb.tune(team, path, [{"count": 1}, {"count": 2}])
    assert (len(tuned.policy.experts), passes) == (tuned.params["count"], [1])


def test_the_cut_is_in_time_order_and_between_slates():
    log = fb.Log(
        [1, 2, 3] * 3, range(9), timestamps=np.repeat([3, 1, 2], 3), positions=[1, 2, 3] * 3
    )
    assert [part.rewards.tolist() for part in split(log, 0.5)] == [[3, 4, 5], [6, 7, 8, 0, 1, 2]]


def trained():
    policy = fb.UCB1()
    policy.update(1, 1)
    return policy


@pytest.mark.parametrize(
    ("policy", "grid", "options", "cause"),
    [
        (fb.UCB1(), {}, {}, "from 1 to"),
        (fb.UCB1(), {"alpha": 1}, {}, "a list of values"),
        (fb.UCB1(), {"alhpa": [1]}, {}, "alhpa"),
        (fb.UCB1(), {"alpha": [-1]}, {}, "alpha must be"),
        (fb.UCB1(), dict.fromkeys("abcdefgh", range(100)), {}, "10,000 settings"),
        (fb.UCB1(), {"alpha": [1]}, {"holdout": 1}, "holdout"),
        (fb.UCB1(), {"alpha": [1]}, {"holdout": 0.0001}, "empty"),
        (fb.UCB1(), {"alpha": [1]}, {"executor": 4}, "a Dask client"),
        (trained(), {"alpha": [1]}, {}, "untrained"),
        ("ucb1", {"alpha": [1]}, {}, "a function that builds"),
    ],
)
def test_mistakes_are_named(policy, grid, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fb.tune(policy, news_day(500), grid, **options)
