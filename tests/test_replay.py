import gc
import json
import signal
import threading
from collections import deque
from copy import copy

import naive
import numpy as np
import pytest
from scipy import stats

import fastbandit as fb
from fastbandit.evaluation import traffic
from fastbandit.evaluation.intervals import student_quantile
from fastbandit.evaluation.news import news_day

RATES = np.array([0.02, 0.04, 0.10])


def logged(events=30_000, chances=(1 / 3,) * 3, seed=0, scale=1.0, **options):
    rng = np.random.default_rng(seed)
    arms = rng.choice(3, events, p=chances)
    rewards = scale * (rng.random(events) < RATES[arms])
    options = {
        "propensities": np.array(chances)[arms],
        "candidates": [[0, 1, 2]] * events,
        **options,
    }
    return fb.Log(arms, rewards, rng.random((events, 2)), **options)


def always(arm):
    policy = fb.EpsilonGreedy(0)
    policy.update(arm, 1, weight=1e12)
    return policy


def test_one_run_equals_the_textbook_loop():
    day = news_day(4000)
    events = day.arms.tolist(), day.rewards, day.contexts, day.candidates
    for ours, reference in (
        (fb.LinUCB(5, alpha=0.2, ties="first"), naive.LinUCB(5)),
        (fb.UCB1(0.1, ties="first"), naive.UCB1(0.1)),
    ):
        result = fb.replay(ours, day, runs=1)
        assert (result.n_matched, result.total_reward) == naive.replay(reference, *events)
        assert result.value == pytest.approx(result.total_reward / result.n_matched, rel=0.2)
        assert "this one run alone" in result.notes[0]


@pytest.mark.parametrize(
    "policy", [fb.LinUCB(5), fb.LinUCB(5, epsilon=0.2), fb.Thompson(), fb.Softmax(), fb.Random()]
)
def test_the_compiled_loop_does_what_select_and_update_would(policy):
    day = news_day(20_000)
    result = fb.replay(policy, day, runs=1)
    [trained] = result.policies
    by_hand = type(policy).__new__(type(policy))
    by_hand.__setstate__({**policy.__getstate__(), "key": trained.__getstate__()["key"]})
    events = day.arms.tolist(), day.rewards, day.contexts, day.candidates
    assert (result.n_matched, result.total_reward) == naive.replay(by_hand, *events)
    assert trained.scores(day.contexts[0]) == by_hand.scores(day.contexts[0])


def test_replay_leaves_the_policy_as_it_was_and_repeats(monkeypatch):
    policy, log = fb.LinUCB(2, epsilon=0.1), logged(chances=(0.2, 0.3, 0.5))
    result = fb.replay(policy, log, runs=4)
    assert policy.arms == []
    assert len({str(each.scores([0, 0])) for each in result.policies}) == 4
    assert result != fb.replay(policy, log, runs=4, seed=1)
    monkeypatch.setenv("FASTBANDIT_THREADS", "1")
    monkeypatch.setattr(traffic, "STRETCH_NUMBERS", 2002)
    assert result == fb.replay(policy, log, runs=4)


def test_verdicts_lifts_and_paired_differences():
    table = fb.compare(
        {"random": fb.Random(), "best": always(2), "worst": always(0), "same": fb.Random()},
        logged(),
    )
    assert [r.verdict for r in table.values()] == [
        "inconclusive",
        "better",
        "worse",
        "inconclusive",
    ]
    assert [d.verdict for d in table.differences.values()] == ["better", "worse", "inconclusive"]
    best = table["best"]
    assert best.interval[0] < 0.10 < best.interval[1]
    assert best.lift == pytest.approx(best.value / best.baseline - 1)
    assert 0 < best.lift_interval[0] < 0.10 / RATES.mean() - 1 < best.lift_interval[1]
    assert "Every run made the same choices" in best.notes[0]


def test_lift_keeps_its_sign_with_negative_rewards_and_is_none_at_zero():
    result = fb.replay(always(0), logged(scale=-1))
    assert result.verdict == "better"
    assert 0 < result.lift_interval[0] < result.lift < result.lift_interval[1] < 1
    nothing = fb.replay(fb.Random(), logged(scale=0))
    assert (nothing.lift, nothing.lift_interval, nothing.verdict) == (None, None, "inconclusive")


def test_constant_rewards_have_no_uncertainty():
    log = fb.Log(np.arange(900) % 3, np.full(900, 0.1), propensities="uniform")
    result = fb.replay(fb.Random(), log)
    assert result.interval == pytest.approx((0.1, 0.1), abs=1e-12)
    assert result.verdict == "inconclusive"


def test_a_log_without_propensities_is_refused():
    with pytest.raises(ValueError, match=r"no propensities.*'uniform'"):
        fb.replay(fb.Random(), logged(propensities=None))


def test_a_biased_log_is_corrected_by_rejection_sampling():
    log = logged(100_000, chances=(0.1, 0.1, 0.8))
    result = fb.replay(fb.Random(), log)
    assert log.rewards.mean() > 0.08
    assert result.value == pytest.approx(RATES.mean(), abs=0.004)
    assert result.n_survived == pytest.approx(30_000, rel=0.02)
    assert "survived rejection sampling" in result.notes[0]


def test_pools_of_different_sizes_count_by_their_traffic():
    rng = np.random.default_rng(0)
    sizes = np.tile([2, 20], 20_000)
    pools = [range(size) for size in sizes]
    log = fb.Log(rng.integers(sizes), sizes == 2, candidates=pools, propensities="uniform")
    result = fb.replay(fb.Random(), log)
    assert result.value == pytest.approx(0.5, abs=0.01)
    assert result.n_matched == pytest.approx(11_000, rel=0.02)


def test_a_log_that_never_explored_judges_only_its_own_policy():
    log = logged(chances=(0, 0, 1))
    with pytest.raises(ValueError, match="epsilon"):
        fb.replay(fb.Random(), log)
    assert fb.replay(always(2), log).value == pytest.approx(log.rewards.mean())


def test_rows_are_replayed_in_time_order():
    log = logged(timestamps=np.arange(30_000))
    shuffled = log[np.random.default_rng(0).permutation(len(log))]
    assert fb.replay(fb.LinUCB(2), shuffled, runs=2) == fb.replay(fb.LinUCB(2), log, runs=2)


@pytest.mark.parametrize("propensities", ["uniform", np.full(4000, 0.5)])
def test_arms_that_come_and_go_without_candidates_are_pointed_out(propensities):
    rows, rng = np.arange(4000), np.random.default_rng(0)
    steady, clicks = rng.integers(2, size=4000), rng.integers(2, size=4000)
    for arms, noted in (steady, False), (steady + rows // 1000, True):
        log = fb.Log(arms, clicks, propensities=propensities, timestamps=rows)
        assert any("came and went" in note for note in fb.replay(fb.Random(), log).notes) == noted


def test_rows_of_one_slate_count_as_one_cluster():
    rng, slates = np.random.default_rng(0), np.arange(40_000) // 10
    arms, mood = rng.integers(2, size=40_000), rng.normal(size=4000)[slates]

    def width(**options):
        result = fb.replay(always(0), fb.Log(arms, mood, propensities="uniform", **options))
        return np.diff(result.interval)[0]

    assert width(decision_ids=slates) == pytest.approx(width() * np.sqrt(5.5), rel=0.1)
    assert width(positions=np.arange(40_000) % 10) == width(decision_ids=slates)
    assert width(positions=np.arange(40_000) % 10, timestamps=slates) == width(decision_ids=slates)


def test_intervals_cover_the_algorithms_mean_reward():
    results = [fb.replay(fb.Thompson(), logged(1500, seed=s), runs=10, seed=s) for s in range(200)]
    truth = np.mean([result.value for result in results])
    assert 0.93 <= np.mean([r.interval[0] <= truth <= r.interval[1] for r in results]) < 1


@pytest.mark.parametrize("freedom", [1, 2, 7, 29, 30, 1000])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.99])
def test_student_quantiles(level, freedom):
    expected = stats.t.ppf((1 + level) / 2, freedom)
    assert student_quantile(level, freedom) == pytest.approx(expected, rel=5e-4)


def test_a_policy_reads_a_logs_features_by_name():
    day = news_day(5000)
    columns = {"os": np.where(day.contexts[:, 4] > 0.5, "ios", "web"), "size": day.contexts[:, 0]}
    schema = {"size": float, "os": ["web", "tv", "ios"]}
    encoded = np.c_[columns["size"], columns["os"] == "web", np.zeros(5000), columns["os"] == "ios"]
    named, plain = (
        fb.Log(day.arms, day.rewards, contexts, candidates=day.candidates, propensities="uniform")
        for contexts in (columns, encoded)
    )
    assert fb.replay(fb.LinUCB(schema), named) == fb.replay(fb.LinUCB(4), plain)


def test_few_clicks_are_inconclusive_and_no_match_has_no_value():
    result = fb.replay(always(2), logged(120))
    assert result.verdict == "inconclusive"
    assert "clicks can't rank policies" in result.reason
    log = fb.Log([0], [1], candidates=[[0, 2]], propensities="uniform")
    unmatched = fb.replay(always(2), log)
    assert np.isnan(unmatched.value)
    assert json.loads(json.dumps(unmatched.to_dict(), allow_nan=False))["value"] is None
    assert "n/a" in str(unmatched)


def test_results_print_and_names_stay_text():
    table = fb.compare({"<b>x</b>": fb.Random(), "best": always(2)}, logged())
    assert f"{table['best'].value:.2%}" in str(table)
    assert "<b>" not in table._repr_html_()
    assert "&lt;b&gt;x" in table._repr_html_()
    assert "better" in table["best"]._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.replay(fb.LinUCB(3), logged()), "takes 3 features but the log has 2"),
        (lambda: fb.replay(fb.Random(arms=[0, 1]), logged()), "unknown arm 2"),
        (lambda: fb.replay(fb.Thompson(), logged(scale=5)), "rewards from 0 to 1"),
        (lambda: fb.replay(fb.Random, logged()), "expected a fastbandit policy"),
        (lambda: fb.replay(fb.Random(), logged()[:0]), "no events"),
        (lambda: fb.replay(fb.Random(), logged(), runs=0), "runs must be"),
        (lambda: fb.replay(fb.Random(), logged(), level=95), "level must be"),
        (lambda: fb.compare([fb.Random()], logged()), "a dict of names"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("threads", ["1", "2"])
def test_an_interrupt_stops_every_thread(monkeypatch, threads):
    monkeypatch.setenv("FASTBANDIT_THREADS", threads)
    log, before = news_day(300_000), threading.active_count()
    main = threading.main_thread().ident
    timer = threading.Timer(0.3, signal.pthread_kill, [main, signal.SIGINT])
    gc.disable()  # an interrupt that lands in one of its callbacks is lost
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            fb.replay(fb.Thompson(), log, runs=2000)
    finally:
        gc.enable()
    timer.join()
    assert threading.active_count() == before


@pytest.mark.parametrize("events", [5000, 100_000])
def test_a_partly_pinned_log_gives_no_verdict(events):
    rng = np.random.default_rng(0)
    pinned = rng.random(events) < 0.06
    arms = np.where(pinned, 0, rng.integers(5, size=events))
    clicks = rng.random(events) < np.where(pinned, 0.5, 0.02)
    log = fb.Log(arms, clicks, propensities=np.where(pinned, 1, 0.2))
    try:
        answer = fb.replay(fb.Random(), log).reason
    except ValueError as refusal:
        answer = str(refusal)
    assert "epsilon" in answer


def test_a_few_large_slates_give_no_verdict():
    rng = np.random.default_rng(0)
    events = rng.integers(3, size=3000), rng.normal(1, 1, 3000)
    one = fb.replay(always(0), fb.Log(*events, propensities="uniform", decision_ids=[1] * 3000))
    assert (one.verdict, one.interval) == ("inconclusive", (-np.inf, np.inf))
    positions = np.r_[1, rng.integers(2, 5, 2999)]
    log = fb.Log(*events, propensities="uniform", positions=positions, timestamps=np.zeros(3000))
    assert np.diff(fb.replay(always(0), log).interval) == pytest.approx(0.124, abs=0.02)


def test_rare_large_rewards_earn_few_false_verdicts():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(600):
        rewards = (rng.random(3000) < 0.05) * rng.lognormal(0, 1, 3000)
        log = fb.Log(rng.integers(10, size=3000), rewards, propensities="uniform")
        verdicts.append(fb.replay(always(0), log, runs=1).verdict)
    assert verdicts.count("worse") / 600 < 0.05
    assert verdicts.count("better") / 600 < 0.05


def test_categories_spelt_otherwise_are_refused():
    log = fb.Log([0, 1], [0, 1], {"zone": ["EU", "US"]}, propensities="uniform")
    with pytest.raises(ValueError, match="categories of 'zone'"):
        fb.replay(fb.LinUCB({"zone": ["eu", "us"]}), log)


@pytest.mark.parametrize("delay", [1, 7, 300, 10**6])
@pytest.mark.parametrize("policy", [fb.LinUCB(5, ties="first"), fb.UCB1(0.1, ties="first")])
def test_a_delay_follows_the_joiners_rule(policy, delay, monkeypatch):
    monkeypatch.setattr(traffic, "STRETCH_NUMBERS", 5 * 1111)
    day, joiner, on_the_way, matched = news_day(12_000), fb.Joiner(copy(policy), 1e9), deque(), 0
    events = day.arms.tolist(), day.rewards, day.contexts, day.candidates
    for now, (arm, reward, x, offered) in enumerate(zip(*events, strict=True)):
        while on_the_way and on_the_way[0][0] + delay < now:
            joiner.reward(*on_the_way.popleft()[1:], now=now)
        decision = joiner.policy.decide(x, offered, now=now)
        if decision.arm == arm:
            joiner.shown(decision)
            on_the_way.append((now, decision.id, arm, reward))
            matched += 1
    for _, *reward in on_the_way:
        joiner.reward(*reward, now=now)
    result = fb.replay(policy, day, runs=1, delay=delay)
    assert result.n_matched == matched
    assert result.policies[0].scores(x) == joiner.policy.scores(x)


def test_weights_undo_the_subsampling_of_misses():
    rng = np.random.default_rng(0)
    shown = rng.integers(2, size=60_000)
    clicks = rng.random(60_000) < np.where(shown, 0.2, 0.05)
    kept = clicks | (rng.random(60_000) < 0.25)
    weights = np.where(clicks, 1, 4)[kept]
    log = fb.Log(shown[kept], clicks[kept], propensities="uniform", weights=weights)
    result = fb.replay(fb.Thompson(), log)
    assert (result.baseline, result.value) == pytest.approx((0.125, 0.2), abs=0.008)
