"""Tables of totals, and tables with a column of rewards for each arm."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import fastbandit as fb
from fastbandit.cli import main


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "ads.csv").write_text(text)
        return fb.read_log(tmp_path / "ads.csv", **options)

    return read_text


def tally(log):
    return Counter(zip(log.arms.tolist(), log.rewards.tolist(), strict=True))


@pytest.fixture(scope="module")
def both():
    """The same events one a row, and as totals."""
    rng, size = np.random.default_rng(0), 40_000
    arms, ages = rng.integers(3, size=size), rng.integers(2, size=size)
    clicks = rng.random(size) < 0.04 + 0.06 * (arms == ages)
    events = pd.DataFrame({"arm": arms, "x_age": ages, "reward": clicks})
    totals = events.groupby(["arm", "x_age"]).reward.agg(impressions="size", reward="sum")
    return [fb.read_log(table, propensity="uniform") for table in (events, totals.reset_index())]


def test_totals_are_judged_as_their_events_are(both):
    for estimator in "ips", "snips", "dr":
        events, totals = (fb.evaluate([0.7, 0.3, 0], log, estimator=estimator) for log in both)
        assert totals.value == pytest.approx(events.value, rel=1e-3 if estimator == "dr" else 1e-9)
        assert totals.interval == pytest.approx(events.interval, abs=3e-4)
        assert totals.n_events == events.n_events


def test_totals_are_learnt_as_their_events_are(both):
    events, totals = (fb.fit(fb.LinUCB(log.features), log).scores({"age": 1}) for log in both)
    for arm in range(3):
        assert totals[arm].mean == pytest.approx(events[arm].mean)
    events, totals = (fb.replay(fb.Thompson(), log) for log in both)
    assert totals.interval == pytest.approx(events.interval, abs=0.005)


def test_events_are_shuffled_within_each_time(read):
    log = read("timestamp,arm,impressions,reward\n9,a,4000,2000\n5,a,1000,0\n9,b,4000,0\n")
    assert log.timestamps.tolist() == [5] * 1000 + [9] * 8000
    assert not log.rewards[:1000].any()
    assert log.rewards[1000:].reshape(4, -1).mean(1) == pytest.approx([0.25] * 4, abs=0.04)


def test_the_better_ad_wins_whatever_its_traffic(read):
    log = read("arm,Impr.,reward\n" + "wide,10000,100\nniche,400,20\n" * 20, propensity="uniform")
    assert fb.evaluate([1, 0], log, estimator="ips").value == pytest.approx(0.05)
    assert fb.replay(fb.Random(), log).value == pytest.approx(0.03, abs=0.003)
    assert fb.replay(fb.Thompson(), log, runs=3).value > 0.045
    assert any("shares are the propensities" in note for note in log.notes)


@pytest.mark.parametrize("column", ["x_age", "timestamp"])
def test_shares_that_follow_the_audience_are_undone(read, column):
    """Pooled, a has 9.1% and b 2.8%; but b is the better ad for either audience."""
    rows = "a,1,9000,900\nb,1,1000,120\na,2,1000,10\nb,2,9000,180\n"
    log = read(f"arm,{column},impressions,reward\n{rows}", propensity="uniform")
    values = [fb.evaluate(always, log, estimator="ips").value for always in ([1, 0], [0, 1])]
    assert values == pytest.approx([0.055, 0.07])


def test_candidates_are_the_ads_that_ran_that_day(read):
    rows = "1,a,500,5\n1,b,500,9\n1,c,0,0\n2,b,300,5\n2,c,300,9\n"
    log = read(f"timestamp,arm,impressions,reward\n{rows}", propensity="uniform")
    assert [log.candidates[0], log.candidates[-1]] == [["a", "b"], ["b", "c"]]
    assert set(log.propensities) == {0.5}


def test_a_stated_split_is_checked_against_the_impressions(read):
    text = "arm,impressions,reward\na,9000,90\nb,1000,50\n"
    assert set(read(text, propensity={"a": 0.9, "b": 0.1}).propensities) == {0.9, 0.1}
    with pytest.raises(ValueError, match="'a' has 90% of the events, not 50%"):
        read(text, propensity=0.5)


@pytest.mark.parametrize(
    "text",
    [
        "arm,impressions,reward\na,1400,6\nb,9,\nc,,\n",
        'arm,Impr.,reward\na,"1,400",6.00\nb,9, --\nTotal: Account,"1,409",6\n',
        "arm;Impressions;reward\n;1.409;6\na;1.400;6,0\nb;9;0\n",
        "arm,impressions,reward\na,1400.000,6.000\nb,9.000,0.000\n",
    ],
)
def test_counts_as_exports_write_them(read, text):
    log = read(text)
    assert (tally(log), log.arm_ids) == ({("a", 0): 1394, ("a", 1): 6, ("b", 0): 9}, ["a", "b"])


def test_a_frames_gaps_are_zero():
    frame = pd.DataFrame({"arm": ["a", "b"], "shown": [3, 2], "reward": [None, 2]})
    assert tally(fb.read_log(frame, impressions="shown")) == {("a", 0): 3, ("b", 1): 2}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,9,10", "'10' is not a count from 0"),
        ("b,9,0.25", "not a rate or a sum of money"),
        ("b,9,n/a", "'n/a' is not a count"),
        ("b,-9,0", "'-9' is not a whole number of impressions"),
        ("b,,3", "'impressions': the cell is empty"),
        (",9,0", "'arm': the cell is empty"),
    ],
)
def test_bad_totals_give_their_line(read, row, message):
    with pytest.raises(ValueError, match=f"line 3.*{message}"):
        read(f"arm,impressions,reward\na,50,2\n{row}\n")


def test_rows_that_all_lack_their_arm_are_no_sums(read):
    with pytest.raises(ValueError, match=r"line 2.*'arm': the cell is empty"):
        read("arm,impressions,reward\n,50,2\n,9,0\n")


def test_a_log_of_events_may_have_a_column_of_that_name(read):
    text = "arm,impressions,reward\n" + "a,3,1\nb,8,0\na,20,1\n" * 50
    with pytest.raises(ValueError, match="impressions=False"):
        read(text)
    assert len(read(text, impressions=False)) == len(read(text, features="impressions")) == 150
    assert len(read(text, impressions="impressions")) == 1550


@pytest.mark.parametrize("label", ["Total", ""])
def test_a_last_row_that_adds_up_the_events_is_left_out(read, label):
    log = read(f"arm,reward,x_age\na,1,30\nb,2.5,40\n{label},3.5,\n")
    assert (log.rewards.tolist(), log.arm_ids) == ([1, 2.5], ["a", "b"])
    assert "Left out a row of totals" in log.notes[0]


def played(capsys, *arguments):
    assert main(["simulate", "--json", "--table", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)["results"]


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_column_of_rewards_for_each_arm_is_played(tmp_path, capsys, separator):
    lines = ["id,Banner A,Banner B", *(f"{row},0,{row % 2}" for row in range(400)), ",,"]
    (path := tmp_path / "banners.csv").write_text("\n".join(lines).replace(",", separator))
    results = played(capsys, path)
    assert results["thompson"]["steps"] == 400
    assert results["random"]["reward"] == pytest.approx(100, abs=15)
    assert results["thompson"]["reward"] > 190
    assert main(["replay", str(path)]) == 2
    assert "fastbandit simulate --table" in capsys.readouterr().err


def test_such_a_table_may_have_contexts(tmp_path, capsys):
    rows = np.arange(600)
    frame = pd.DataFrame({"visit": rows, "os": np.where(rows % 2, "ios", "web"), "a": rows % 2})
    frame.assign(b=1 - frame.a).to_parquet(path := tmp_path / "banners.parquet")
    assert played(capsys, path, "--features", "os", "--arms", "a,b")["linucb"]["reward"] > 580
    for options, message in (
        ([], "'os': 'web' is not a number"),
        (["--features", "os"], "counts up"),
    ):
        assert main(["simulate", "--table", str(path), *options]) == 2
        assert message in capsys.readouterr().err


def test_auto_needs_no_features(read, tmp_path, capsys):
    log = read("arm,reward\n" + "a,1\nb,0\n" * 100, propensity="uniform")
    assert fb.replay(fb.Auto(log.features), log, runs=1).value > 0.9
    options = ["--propensity", "uniform", "--policy", "auto", "--runs", "1", "--json"]
    assert main(["replay", str(tmp_path / "ads.csv"), *options]) == 0
    assert json.loads(capsys.readouterr().out)["results"]["auto"]["value"] > 0.9
