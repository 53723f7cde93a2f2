"""One run of LinUCB over a log, beside the textbook loop, and reading that log."""

import numpy as np
import polars
import pytest
from rivals import Ours, TunedNumpy, loop_replay, traffic

import fastbandit as fb
from fastbandit.evaluation.news import FIRST_ID, news_day
from fastbandit.logs.r6_writing import write_r6a


@pytest.mark.parametrize("library", ["fastbandit", "Numba"])
def test_news_day(measure, library):
    day, policy = news_day(), fb.LinUCB(5, alpha=0.2, ties="first")
    offers = day._offers
    events = day.arms - FIRST_ID, day.rewards, np.c_[np.ones(len(day)), day.contexts]
    pools = offers.pool, offers.offsets, np.array(offers.ids)[offers.members] - FIRST_ID

    def ours():
        result = fb.replay(policy, day, runs=1)
        return result.n_matched, result.total_reward

    def textbook():
        model = TunedNumpy(6, len(day.arm_ids))
        return loop_replay(model.inverse, model.theta, *events, *pools)

    assert ours() == textbook()
    job = ours if library == "fastbandit" else textbook
    measure("An event", "replay, news day", library, job, len(day))


@pytest.mark.parametrize("library", ["fastbandit", "Numba"])
@pytest.mark.parametrize(("features", "arms"), [(32, 100), (128, 1000)])
def test_trained_model(measure, library, features, arms):
    history = traffic(features, arms, max(20_000, features * arms), seed=0)
    rows = 60_000 if library == "fastbandit" else 3 * 10**8 // (arms * features**2)
    events = traffic(features, arms, rows, seed=1)
    if library == "fastbandit":
        policy = Ours(features, arms).train(*history).policy
        log = fb.Log(*events, propensities="uniform")

        def job():
            fb.replay(policy, log, runs=1)
    else:
        model = TunedNumpy(features, arms).train(*history)
        pools = np.zeros(rows, int), np.array([0, arms]), np.arange(arms)

        def job():
            loop_replay(model.inverse, model.theta, *events, *pools)

    measure("An event", f"replay, {features} x {arms:,}", library, job, rows)


def first_ten_fields(path):
    """The least that Polars can be asked to do with R6A text: no numbers, and no pools."""
    return polars.read_csv(
        path,
        separator=" ",
        has_header=False,
        columns=list(range(10)),
        truncate_ragged_lines=True,
        infer_schema=False,
    )


@pytest.mark.parametrize("library", ["fastbandit", "Polars"])
def test_read_r6a(measure, tmp_path, library):
    write_r6a(day := news_day(300_000), path := tmp_path / "day.txt")
    read = fb.read_log if library == "fastbandit" else first_ten_fields
    assert len(read(path)) == len(day)
    measure("An event", "read R6A", library, lambda: read(path), len(day), rounds=3)
    path.unlink()
