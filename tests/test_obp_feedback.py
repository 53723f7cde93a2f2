"""obp's feedback dict is a log wherever a log is taken."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastbandit as fb

EVENTS = 2000


@pytest.fixture
def both():
    rng = np.random.default_rng(0)
    arms, contexts = rng.integers(4, size=EVENTS), rng.normal(size=(EVENTS, 2))
    rewards, propensities = rng.random(EVENTS) < (arms + 1) / 5, np.full(EVENTS, 0.25)
    feedback = {"action": arms, "reward": rewards, "pscore": propensities, "context": contexts}
    log = fb.Log(arms, rewards, contexts, propensities=propensities)
    return {"n_actions": 4, "position": None, **feedback}, log


def test_replay_and_tune_agree_with_the_same_log(both):
    with ThreadPoolExecutor(2) as executor:
        for options in {}, {"executor": executor}:
            one, other = (fb.replay(fb.LinUCB(2), log, runs=2, **options) for log in both)
            assert one == other
            one, other = (fb.tune(fb.UCB1(), log, {"alpha": [0.1, 1]}, **options) for log in both)
            assert one.result == other.result


def test_fit_agrees_with_the_same_log(both):
    one, other = (fb.fit(fb.LinUCB(2), log).scores([1, 0]) for log in both)
    assert one == other


def test_the_report_has_its_figures(both, tmp_path):
    pytest.importorskip("matplotlib")
    feedback = {**both[0], "context": None}
    fb.compare({"ucb": fb.UCB1()}, feedback, runs=2).report(tmp_path / "report.html")
    assert 'id="arm_ctr"' in (tmp_path / "report.html").read_text()


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match="must hold 'reward'"):
        fb.replay(fb.Random(), {"n_actions": 2, "action": [0, 1]})
