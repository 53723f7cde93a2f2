import time
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import fastbandit as fb


def test_a_log_gives_back_what_it_was_given():
    log = fb.Log(
        [10, "b", 9],
        [True, False, True],
        np.arange(6).reshape(3, 2),
        candidates=[[10, 9], ["b", 10, 9, "never"], np.array([9])],
        propensities="uniform",
        timestamps=np.array(["1970-01-02", "1970-01-01", "1970-01-01"], "M8[ms]"),
        positions=[1, 2, 3],
        arm_features={np.int64(9): [1, 2]},
    )
    assert (len(log), log.features, log.arms.tolist()) == (3, 2, [10, "b", 9])
    assert log.arm_ids == [9, 10, "b", "never"]
    assert log.candidates == [[10, 9], ["b", 10, 9, "never"], [9]]
    assert log.propensities.tolist() == [0.5, 0.25, 1]
    assert log.timestamps.tolist() == [86_400, 0, 0]
    assert log.arm_features[9].tolist() == [1, 2]
    part = log[::2]
    assert (part.arm_ids, part.contexts.tolist()) == ([9, 10], [[0, 1], [4, 5]])


def test_a_slice_keeps_the_whole_logs_features_and_pool():
    frame = pd.DataFrame({"age": [1, 2, 3], "os": ["web", "ios", "tv"]})
    part = fb.Log(["a", "b", "c"], [0, 1, 0], frame, propensities="uniform")[:1]
    assert part.features == {"age": float, "os": ["ios", "tv", "web"]}
    assert part.contexts.tolist() == [[1, 0, 0, 1]]
    assert part.propensities.tolist() == [1 / 3]


def test_a_log_cannot_be_changed_behind_its_checks():
    rewards, contexts = np.ones(2), np.ones((2, 1))
    log = fb.Log([1, 2], rewards, contexts)
    rewards[0] = contexts[0] = np.nan
    assert log.rewards[0] == log.contexts[0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        log.rewards[0] = np.nan


def test_large_ids_lose_no_digit():
    ids = [2**64 - 1, 2**64 - 2]
    assert fb.Log(np.array(ids, np.uint64), [0, 1]).arms.tolist() == ids


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rewards": [1]}, "2 arms but 1 rows of rewards"),
        ({"rewards": [1, np.nan]}, r"rewards\[1\]"),
        ({"arms": [1.5, 2.5]}, "a str or an int"),
        ({"contexts": [1, 2]}, "events, features"),
        ({"contexts": {"os": ["ios", None]}}, "row 1"),
        ({"candidates": [["a"], ["a"]]}, "event 1 shows arm 'b'"),
        ({"candidates": [["a"], ["b", "b"]]}, "event 1 list arm 'b' twice"),
        ({"candidates": ["a", "b"]}, "a list of arms"),
        ({"propensities": [0.5, 0]}, r"propensities\[1\] must be above 0"),
        ({"propensities": "even"}, "'uniform'"),
        ({"positions": [1, 1.5]}, "whole number"),
    ],
)
def test_bad_logs_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fb.Log(**{"arms": ["a", "b"], "rewards": [0, 1], **options})


def test_dates_without_a_zone_are_utc_wherever_the_machine_is(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        log = fb.Log([1, 2], [0, 1], timestamps=[datetime(1970, 1, 2), date(1970, 1, 3)])
    time.tzset()
    assert log.timestamps.tolist() == [86_400, 172_800]


def test_a_categorical_column_of_numbers_stays_categorical():
    frame = pd.DataFrame({"zone": pd.Categorical([20, 10])})
    assert fb.Log([1, 2], [0, 1], frame).features == {"zone": [10, 20]}


def test_many_integer_arms_keep_their_ids():
    arms = np.random.default_rng(0).integers(-50_000, 50_000, 200_000) * 2**40
    np.testing.assert_array_equal(fb.Log(arms, np.zeros(len(arms))).arms, arms)


@pytest.mark.parametrize("form", [np.array, list])
def test_each_distinct_pool_is_stored_once(form):
    pools = [[1, 2, 3, 4, 5], [1, 2, 3, 4, 6], [2, 1, 3, 4, 5]] * 5
    log = fb.Log([1] * 15, [0] * 15, candidates=form(pools))
    assert (log.candidates, len(log._offers.members)) == (pools, 15)
    assert log[4:6].candidates == pools[4:6]


def test_parts_know_their_rows_in_the_whole():
    log = fb.Log([1] * 10, range(10), decision_ids=[0, *range(9)])
    assert (len(log), log._row_numbers) == (9, None)
    assert list(log[1::2][1:]._row_numbers) == [3, 5, 7]
    assert list(log[::-1][np.array([0, -1, 2])][1:]._row_numbers) == [0, 6]
    assert list(log[2:][log.rewards[2:] > 7]._row_numbers) == [7, 8]
