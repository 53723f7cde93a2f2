"""Zones, durations and other types that could pass for plain numbers: right or refused."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastbandit as fb

DURATIONS = pa.array([timedelta(seconds=3)] * 2, pa.duration("ns"))


def times(*cells):
    return fb.read_log(pd.DataFrame({"arm": 1, "reward": 1, "timestamp": cells})).timestamps


ZONES = {
    "2024-07-31 09:30:00 UTC+05:30": 4,
    "2024-07-31 09:30 GMT-3": 12.5,
    "2024-07-31T09:30:00-0330": 13,
    "2024-07-31 09:30:00 UTC": 9.5,
    "2024-07-31 09:30:00 CET": 8.5,
    "2024-07-31 09:30:00 cest": 7.5,
    "2024-07-31 09:30:00 Europe/London": 8.5,
    "2024-07-31 09:30:00 America/New_York": 13.5,
    "2024-07-31 09:30:00 +0100 BST": 8.5,
    "2024-07-31T09:30:00+01:00[Europe/London]": 8.5,
    "Wed Jul 31 2024 09:30:00 GMT+0100 (British Summer Time)": 8.5,
    "7/31/2024 12:30\u202fa.m. EDT": 4.5,
}


def test_zones_alone_and_in_one_column():
    midnight = datetime(2024, 7, 31, tzinfo=UTC).timestamp()
    expected = [midnight + 3600 * hours for hours in ZONES.values()]
    assert [times(cell)[0] for cell in ZONES] == times(*ZONES).tolist() == expected


def test_a_region_follows_its_seasons():
    found = times("2024-01-31 09:00 Europe/London", "2024-07-31 09:00 Europe/London")
    assert (found % 86_400 / 3600).tolist() == [9, 8]


@pytest.mark.parametrize(
    "cell",
    [
        *(f"2024-07-31 09:30:00{zone}" for zone in (" BST", " IST", " CST", "+25:00", "+05:99")),
        "2024-07-31 09:30:00 Mars/Olympus",
        "2024-10-27 01:30:00 Europe/London",
        "2024-03-31 01:30:00 Europe/London",
    ],
)
def test_a_zone_in_doubt_is_refused(cell):
    with pytest.raises(ValueError, match=r"row 1 .*the zone .* Write the offset"):
        times("2024-07-31 09:30:00", cell)


def test_a_clock_that_contradicts_itself_is_refused():
    with pytest.raises(ValueError, match="is not a time"):
        times("7/31/2024 13:30 AM")


@pytest.mark.parametrize("column", ["reward", "timestamp", "x_wait"])
def test_durations_are_refused_in_any_table(tmp_path, column):
    table = pa.table({"arm": [1, 2], "reward": [1, 0], column: DURATIONS})
    pq.write_table(table, tmp_path / "arrow.parquet")
    pl.from_arrow(table).write_parquet(tmp_path / "polars.parquet")
    objects = pd.Series(list(np.asarray(DURATIONS)), dtype=object)
    frames = table.to_pandas(), table.to_pandas().assign(**{column: objects}), pl.from_arrow(table)
    for source in table, *frames, *tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"'{column}' holds durations"):
            fb.read_log(source)


def test_a_column_that_is_not_read_may_hold_anything(tmp_path):
    wide = pa.array([Decimal(-2)] * 2, pa.decimal256(40, 0))
    table = pa.table({"wait": DURATIONS, "arm": [1, 2], "wide": wide, "reward": [1, 0]})
    pq.write_table(table, path := tmp_path / "log.parquet")
    assert fb.read_log(path).rewards.tolist() == [1, 0]
    with pytest.raises(ValueError, match="'wide' holds decimals of over 38 digits"):
        fb.read_log(path, reward="wide")


@pytest.mark.parametrize("value", [np.timedelta64(3 * 10**9, "ns"), np.datetime64(5, "ns")])
def test_a_time_is_no_number_and_no_arm(value):
    for call in (
        lambda: fb.Log([1, 2], [value, 1.5]),
        lambda: fb.Log([1, 2], [0, 1], {"wait": np.array([value, 1.5], object)}),
        lambda: fb.Log(np.array([value, value]), [0, 1]),
        lambda: fb.UCB1().update("a", value),
        lambda: fb.LinUCB({"wait": float}).update("a", 1, {"wait": value}),
    ):
        with pytest.raises(TypeError, match=r"must be a number|a str or an int"):
            call()


def test_a_log_takes_dates_of_mixed_kinds():
    mixed = [np.datetime64(3 * 10**9, "ns"), datetime(1970, 1, 2), 5.0]
    assert fb.Log([1] * 3, [0] * 3, timestamps=mixed).timestamps.tolist() == [3, 86_400, 5]


def test_features_match_a_policy_whatever_their_letter_case():
    log = fb.read_log(pd.DataFrame({"ARM": [1, 1], "REWARD": [0, 9], "X_AGE": [0, 1]}))
    policy = fb.fit(fb.LinUCB({"age": float}), log)
    assert policy.scores({"age": 1})[1].mean > policy.scores({"age": 0})[1].mean


def test_a_region_may_have_a_name_of_one_word(tmp_path):
    (tmp_path / "log.csv").write_text("arm,reward,timestamp\na,1,1970-01-02 09:00:00 Japan\n")
    assert fb.read_log(tmp_path / "log.csv").timestamps.tolist() == [86_400]
