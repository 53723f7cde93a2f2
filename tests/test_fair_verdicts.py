"""A verdict is given only where like is compared with like."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastbandit as fb
from fastbandit.evaluation import traffic
from fastbandit.evaluation.logger_profile import LoggerProfile
from fastbandit.evaluation.news import news_day
from fastbandit.logs.r6_writing import write_r6a
from fastbandit.report.advice import advise

RATES = np.linspace(0.05, 0.3, 10)
EVEN = np.full(10, 0.1)
KEEN = 0.1 * EVEN + 0.9 * np.eye(10)[-1]


def logged(*phases, events=60_000, rates=RATES, seed=0, **options):
    """By a logger that has these probabilities for equal parts of the log."""
    rng = np.random.default_rng(seed)
    shown = [rng.choice(len(rates), events // len(phases), p=chances) for chances in phases]
    propensities = np.concatenate([p[arms] for p, arms in zip(phases, shown, strict=True)])
    arms = np.concatenate(shown)
    options = {"timestamps": np.arange(len(arms)), "propensities": propensities, **options}
    return fb.Log(arms, rng.random(len(arms)) < rates[arms], **options)


def knowing(rates, events=1e4, epsilon=0.0):
    policy = fb.EpsilonGreedy(epsilon)
    policy.update_batch(range(10), rates, weights=np.full(10, events / 10))
    return policy


def test_a_cold_policy_is_not_called_worse_than_a_trained_logger():
    log = logged(KEEN)
    table = fb.compare({"thompson": fb.Thompson()}, log)
    result = table["thompson"]
    assert result.interval[1] < result.baseline  # though live it would beat this logger
    assert result.verdict == "inconclusive"
    assert "Fit it on the earlier part" in result.reason
    assert "Keep" not in advise(table).headline
    assert "Fit it on the earlier part" in advise(table).grounds
    assert fb.tune(fb.UCB1(), log, {"alpha": [0.5, 1]}).result.verdict == "inconclusive"


def test_the_advised_way_gives_the_verdict():
    log = logged(0.5 * EVEN + 0.5 * KEEN)
    assert fb.evaluate(fb.fit(fb.Thompson(), log[:30_000]), log[30_000:]).verdict == "better"


def test_a_policy_with_nothing_to_learn_still_loses():
    table = fb.compare({"random": fb.Random(), "set": knowing(RATES[::-1], 1e9)}, logged(KEEN))
    assert [result.verdict for result in table.values()] == ["worse", "worse"]
    assert advise(table).headline == "Keep the logger"


@pytest.mark.parametrize("chances", [EVEN, 0.5 * EVEN + 0.5 * np.eye(10)[2]])
def test_a_cold_policy_may_win_despite_its_handicap(chances):
    assert fb.replay(fb.Thompson(), logged(chances)).verdict == "better"


@pytest.mark.parametrize("judge", [fb.replay, fb.evaluate])
def test_a_trained_policy_gains_nothing_from_the_loggers_early_days(judge):
    log = logged(EVEN, KEEN, KEEN, KEEN, events=200_000)
    twin = judge(knowing(RATES, 1e9, epsilon=0.1), log)
    assert twin.interval[0] > twin.baseline
    assert (twin.verdict, "the logger changed" in twin.reason) == ("inconclusive", True)
    slow = logged(EVEN, 0.7 * EVEN + 0.3 * KEEN)
    assert judge(knowing(RATES, 1e9), slow).verdict == "better"


@pytest.mark.parametrize("judge", [fb.replay, fb.evaluate])
def test_a_logger_that_was_replaced_late_is_judged_as_it_ended(judge):
    log = logged(*[EVEN] * 6, KEEN, events=210_000)
    result = judge(knowing(RATES, 1e9, epsilon=0.3), log)
    assert (result.lift > 0.2, result.verdict) == (True, "inconclusive")


def test_a_logger_that_broke_is_not_kept_for_its_past():
    log = logged(KEEN, EVEN, events=100_000)
    for judge in fb.replay, fb.evaluate:
        assert judge(fb.Random(), log).verdict == "inconclusive"


def test_the_later_half_is_the_same_however_the_work_is_shared(monkeypatch):
    log, policy = logged(EVEN, KEEN, events=9000), fb.Thompson()

    def later(**options):
        return [each.later.value for each in fb.replay(policy, log, runs=3, **options)._findings]

    whole = later()
    assert whole[1] == pytest.approx(log.rewards[4500:].mean())
    with ThreadPoolExecutor(2) as executor:
        assert later(executor=executor) == whole
    for numbers in 1400, 9000:
        monkeypatch.setattr(traffic, "STRETCH_NUMBERS", numbers)
        assert later() == whole


def test_steady_loggers_are_not_taken_for_changing_ones():
    for seed in range(30):
        for chances in EVEN, KEEN:
            profile = LoggerProfile.of(logged(chances, events=10 * 2 ** (seed % 12), seed=seed))
            assert not profile.recent_from
            assert not profile.hides_changes


def test_a_trained_policy_is_not_ranked_above_a_cold_one():
    policies = {"random": fb.Random(), "cold": fb.UCB1(), "warm": knowing(RATES, 1e6)}
    log = logged(EVEN, events=20_000)
    assert {gap.verdict for gap in fb.compare(policies, log).differences.values()} == {"better"}
    assert "not clearly ahead of cold." in advise(fb.compare(policies, log)).grounds
    for names in ("cold", "warm"), ("warm", "cold"):
        table = fb.compare({name: policies[name] for name in names}, log)
        gap = table.differences[names[1]]
        assert (gap.verdict, gap.interval[0] * gap.interval[1] > 0) == ("inconclusive", True)
        assert "Fit both" in " ".join(str(table).split())


@pytest.mark.parametrize("times", [None, np.arange(30_000)])
def test_matches_from_a_short_window_of_a_drifting_log_earn_no_verdict(times):
    """All arms pay alike, and most in the half in which arm 9 is on offer."""
    rng, is_early = np.random.default_rng(0), np.arange(30_000) < 15_000
    arms = rng.integers(5, size=30_000) + 5 * is_early
    clicks = rng.random(30_000) < np.where(is_early, 0.3, 0.1)
    log = fb.Log(arms, clicks, propensities="uniform", timestamps=times)
    result = fb.replay(knowing(RATES, 1e9), log)
    assert result.interval[0] > result.baseline
    assert (result.verdict, "candidates" in result.reason) == ("inconclusive", True)
    if times is not None:
        result = fb.evaluate(knowing(RATES), log)
        assert (result.verdict, "candidates" in result.reason) == ("inconclusive", True)


def test_rows_sorted_by_arm_earn_no_verdict_in_replay():
    log = logged(EVEN, timestamps=None)
    log = log[np.argsort(log.arms, kind="stable")]
    result = fb.replay(fb.EpsilonGreedy(0), log)
    assert (result.verdict, "sorted by arm" in result.reason) == ("inconclusive", True)
    assert fb.evaluate(knowing(RATES), log).verdict == "better"


def served(policy, slots, slates=3000):
    rng, joiner = np.random.default_rng(0), fb.Joiner(policy, 1)
    for now in range(slates):
        joiner.shown(decision := policy.decide(None, range(10), k=slots, now=now))
        for arm in decision.arms:
            joiner.reward(decision.id, arm, float(rng.random() < RATES[arm]), now=now)
    return joiner.flush(1e9)


def test_replay_credits_no_policy_with_showing_one_arm_in_every_slot():
    best = knowing(RATES, 1e9)
    reordered = fb.EpsilonGreedy(0.2, seed=0)  # the same five arms, in reverse
    reordered.update_batch(range(5, 10), RATES[:4:-1], weights=np.full(5, 1e9))
    for log in served(reordered, 5), served(fb.Random(seed=0), 10):
        result = fb.replay(best, log)
        assert result.lift > 0.2
        assert (result.verdict, "every slot" in result.reason) == ("inconclusive", True)
    assert fb.replay(best, served(fb.Random(seed=0), 3)).verdict == "better"


def test_the_luckiest_of_many_is_not_shipped():
    lucky = shipped = 0
    for seed in range(60):
        log = logged(np.full(20, 0.05), events=10_000, rates=np.full(20, 0.2), seed=seed)
        table = fb.evaluate(dict(zip("abcdefghijklmnopqrst", np.eye(20), strict=True)), log)
        lucky += any(result.verdict == "better" for result in table.values())
        shipped += advise(pickle.loads(pickle.dumps(table))).verdict == "better"
    assert (lucky > 15, shipped <= 4) == (True, True)


def test_tune_says_which_settings_it_cannot_tell_apart():
    grid = {"epsilon": [0.1, 0.11, 1]}
    tuned = fb.tune(fb.EpsilonGreedy(), logged(EVEN), grid)
    assert tuned.tied == tuned.to_dict()["tied"] == [list(tuned.table)[1]]
    assert "can't tell it from 1 other." in repr(tuned)


def noise(events=12_000):
    rng = np.random.default_rng(0)
    arms, clicks = rng.integers(10, size=events), rng.random(events) < 0.1
    return fb.Log(arms, clicks, rng.normal(size=(events, 20)), propensities="uniform")


def test_replay_leaves_out_what_a_policy_has_learnt(tmp_path):
    log = noise()
    with pytest.raises(ValueError, match="has learnt from events all through"):
        fb.replay(fb.fit(fb.LinUCB(20), log), log)
    policies = {"random": fb.Random(), "fitted": fb.fit(fb.LinUCB(20), log[:8000])}
    table = fb.compare(policies, log, runs=2)
    assert 3900 < table["random"].n_events == table["fitted"].n_events <= 4000
    assert "Left out" in table["fitted"].notes[-1]
    assert table["fitted"].verdict == "inconclusive"
    with ThreadPoolExecutor(4) as executor:
        assert dict(fb.compare(policies, log, runs=2, executor=executor)) == dict(table)
    assert table.plot("arm_ctr")


def test_a_streamed_log_that_a_policy_has_learnt_is_refused(tmp_path):
    for seed in range(2):
        write_r6a(news_day(3000, seed), tmp_path / f"{seed}.txt")
    policy = fb.fit(fb.LinUCB(5), tmp_path / "0.txt")
    with pytest.raises(ValueError, match="has learnt from events of this log"):
        fb.replay(policy, tmp_path / "0.txt", runs=1)
    assert fb.replay(policy, tmp_path / "1.txt", runs=1).n_events == 3000


def test_replays_trained_copies_remember_the_log():
    log = noise()
    for trained in fb.replay(fb.LinUCB(20), log[:8000], runs=2).policies:
        assert 3900 < fb.evaluate(trained, log).n_events <= 4000


def test_a_frozen_bonus_does_not_make_a_policy_worse():
    log = logged(KEEN, events=200_000)
    earlier, later = log[:20_000], log[20_000:]
    exploring, wrong = fb.fit(fb.UCB1(), earlier), fb.UCB1()
    wrong.update_batch(range(10), RATES[::-1], weights=np.full(10, 1e9))
    table = fb.evaluate({"set": knowing(RATES), "exploring": exploring, "wrong": wrong}, later)
    assert table["exploring"].interval[1] < table["exploring"].baseline
    assert "still exploring" in table["exploring"].reason
    assert (table["exploring"].verdict, table["wrong"].verdict) == ("inconclusive", "worse")
    assert [each.verdict for each in table.differences.values()] == ["inconclusive", "worse"]
