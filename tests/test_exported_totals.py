"""Totals as platforms and spreadsheets export them, and logs of events that look like them."""

import numpy as np
import pandas as pd
import pytest

import fastbandit as fb

OPTIONS = {"arm": "ad", "reward": "clicks", "propensity": "uniform"}
HEADER = "ad,impressions,clicks\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "ads.csv").write_text(text)
        return fb.read_log(tmp_path / "ads.csv", **OPTIONS | options)

    return read_text


def events(size=2000, **columns):
    rng = np.random.default_rng(0)
    clicks = (rng.random(size) < 0.05).astype(int)
    return pd.DataFrame({"ad": rng.choice(["a", "b"], size), "clicks": clicks, **columns})


def test_round_thousands_are_thousands(read):
    assert len(read(HEADER + 'a,"10,000",5\nb,"20,000",8\n')) == 30_000
    assert len(read(HEADER + "a,1400.000,5\nb,20.000,8\n")) == 1420
    with pytest.raises(ValueError, match=r"line 2.*'10.000' is ambiguous"):
        read("ad;impressions;clicks\na;10.000;5\nb;20.000;8\n")


@pytest.mark.parametrize(
    "rows",
    [
        "a,140,2\nb,120,20\nSumme,260,22",
        "Results from 2 ads,260,22\na,140,2\nb,120,20",
        "a,140,2\nb,120,20\n --,260,22\n --,140,2",
        "a,100,1\na,40,1\na Total,140,2\nb,120,20\nb Total,120,20\nGrand Total,260,22",
        "a,100,1\na,40,1\n,140,2\nb,120,20\n,120,20",
    ],
)
def test_sums_and_subtotals_are_no_ads(read, rows):
    log = read(HEADER + rows)
    assert (log.arm_ids, len(log), log.rewards.sum()) == (["a", "b"], 260, 22)


def test_an_ad_may_have_total_in_its_name(read):
    log = read(HEADER + "a,140,2\nTotal Gym,140,3\nb,120,20")
    assert log.arm_ids == ["Total Gym", "a", "b"]


@pytest.mark.parametrize("name", ["Views", "Emails sent", "visitors", "Impressionen", "n"])
def test_totals_under_another_name_are_not_read_as_events(read, name):
    text = f"ad,{name},clicks\nwide,10000,100\n,,\nniche,400,20\n"
    with pytest.raises(ValueError, match=f"if its rows are totals, pass impressions='{name}'"):
        read(text)
    assert len(read(text, impressions=name)) == 10_400
    assert len(read(text, impressions=False)) == len(read(text, features=name)) == 2


def test_rewards_that_outnumber_a_column_are_not_counts_of_it(read):
    assert len(read("ad,sessions,clicks\na,3,100\nb,400,20\n")) == 2


def test_rows_of_one_impression_are_events_in_their_own_order():
    frame = events(impressions=1).assign(clicks=np.linspace(0, 3, 2000))
    assert fb.read_log(frame, **OPTIONS).rewards.tolist() == frame.clicks.tolist()


def test_a_count_of_earlier_impressions_does_not_dilute_the_clicks():
    frame = events(impressions=np.arange(2000) % 3 + 1)
    with pytest.raises(ValueError, match="no reward is above 1"):
        fb.read_log(frame, **OPTIONS)


def daily(rates):
    """Ad a has most of the first day's traffic, and b most of the second's."""
    shown = np.array([9000, 1000, 1000, 9000])
    days = ["2024-01-01"] * 2 + ["2024-01-02"] * 2
    clicks = np.rint(shown * rates)
    return pd.DataFrame({"ad": list("abab"), "Day": days, "impressions": shown, "clicks": clicks})


def test_an_ad_does_not_win_by_running_on_a_better_day():
    frame = daily([0.1, 0.11, 0.01, 0.012])
    log = fb.read_log(frame, **OPTIONS)
    values = [fb.evaluate(target, log, estimator="ips").value for target in ([1, 0], [0, 1])]
    assert values == pytest.approx([0.055, 0.061])
    assert fb.read_log(frame, time=False, **OPTIONS).timestamps is None


def test_days_that_are_alike_are_pooled():
    assert fb.read_log(daily([0.01, 0.02, 0.01, 0.02]), **OPTIONS).timestamps is None


def weeks(days, **options):
    rng = np.random.default_rng(0)
    rows = [(ad, day, 1000, rng.binomial(1000, 0.02)) for day in range(14) for ad in "abc"]
    frame = pd.DataFrame(rows, columns=["ad", "timestamp", "impressions", "clicks"])
    return fb.read_log(frame[frame.timestamp.isin(days)], **OPTIONS, **options)


def test_next_weeks_totals_judge_a_policy_that_learnt_this_weeks():
    policy = fb.fit(fb.UCB1(), weeks(range(7), time=False))
    notes = fb.evaluate(policy, weeks(range(7, 14), time=False)).notes
    assert not any("has learnt" in note for note in notes)


def test_days_that_two_exports_share_do_not_judge_a_policy_that_learnt_them():
    policy = fb.fit(fb.UCB1(), weeks(range(7)))
    notes = fb.evaluate(policy, weeks(range(3, 10))).notes
    assert any("Left out the 12,0" in note for note in notes)
