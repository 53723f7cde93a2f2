"""A policy is judged only on events that it has not learnt from."""

import copy
import pickle
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastbandit as fb
from fastbandit.evaluation.leakage import training_rows
from fastbandit_kernels import event_matching
from fastbandit_kernels.training_sample import TrainingSample

N = 4000
KINDS = {
    "numbers": {},
    "two arms": {"arms": 2},
    "categories": {"levels": 2},
    "categories and two arms": {"levels": 2, "arms": 2},
    "a greedy logger": {"epsilon": 0.05},
    "categories and a greedy logger": {"levels": 2, "epsilon": 0.05},
}


def noise(seed, n=N, arms=20, levels=None, epsilon=1.0, X=None, **columns):
    """Every arm pays 5% for everyone."""
    rng = np.random.default_rng(seed)
    if X is None:
        X = rng.integers(levels, size=(n, 2)) if levels else rng.normal(size=(n, 2))
    shown = np.where(rng.random(n) < epsilon, rng.integers(arms, size=n), 0)
    propensities = epsilon / arms + (1 - epsilon) * (shown == 0)
    return fb.Log(shown, rng.random(n) < 0.05, X, propensities=propensities, **columns)


def by_batch(policy, log):
    policy.update_batch(log.arms, log.rewards, log.contexts)
    return policy


def by_update(policy, log):
    for arm, reward, x in zip(log.arms, log.rewards, log.contexts, strict=True):
        policy.update(arm, reward, x)
    return policy


def by_small_batches(policy, log):
    for start in range(0, len(log), 7):
        by_batch(policy, log[start : start + 7])
    return policy


def judged(policy, log):
    return fb.evaluate(policy, log, estimator="ips").n_events


def assert_refused(policy, log):
    with pytest.raises(ValueError, match="has learnt from events all through this log"):
        judged(policy, log)


def test_noise_is_not_called_a_lift():
    for seed in range(3):
        rng, n = np.random.default_rng(seed), 20_000
        arms, clicks, X = rng.integers(20, size=n), rng.random(n) < 0.05, rng.normal(size=(n, 10))
        log = fb.Log(arms, clicks, X, propensities="uniform")
        policy = fb.fit(fb.LinUCB(10), log[:15_000])
        result = fb.evaluate(policy, log)
        assert result.n_events == 5000
        assert result.value == fb.evaluate(policy, log[15_000:]).value
        assert result.verdict != "better"
        assert "Left out the 15,000 events" in result.notes[-1]


@pytest.mark.parametrize("train", [fb.fit, by_batch, by_update, by_small_batches])
@pytest.mark.parametrize("kind", KINDS)
def test_exactly_the_other_events_are_judged(kind, train):
    log = noise(0, **KINDS[kind])
    policy = train(fb.LinUCB(2), log[1000:3000])
    assert np.flatnonzero(training_rows(policy, log)).tolist() == list(range(1000, 3000))
    assert judged(policy, log[:2000]) == judged(policy, log[2000:]) == 1000
    assert_refused(policy, log[1000:3000])
    assert_refused(policy, log[1400:2600])


def test_a_tenth_of_the_training_events_is_found_anywhere_in_a_long_log():
    log = noise(0, 200_000)
    for start in range(0, 200_000, 20_000):
        rows = slice(start, start + 20_000)
        assert training_rows(fb.fit(fb.LinUCB(2), log), log[rows]).all()
        assert training_rows(fb.fit(fb.LinUCB(2), log[rows]), log).sum() == 20_000


def test_every_policy_remembers_across_saves_and_copies(make, tmp_path):
    log = noise(1, 400, arms=4, X=np.random.default_rng(9).random((400, 3)))
    policy = fb.fit(make(), log[:300])
    policy.save(tmp_path / "policy.fb")
    copies = fb.load(tmp_path / "policy.fb"), pickle.loads(pickle.dumps(policy)), copy.copy(policy)
    for same in policy, *copies:
        assert training_rows(same, log).sum() == 300


@pytest.mark.parametrize("kind", KINDS)
def test_new_events_are_all_judged(kind):
    for seed in range(10):
        times = {"timestamps": np.arange(N)} if seed % 2 else {}
        policy = fb.fit(fb.LinUCB(2), noise(seed, **KINDS[kind], **times))
        assert not training_rows(policy, noise(100 + seed, **KINDS[kind], **times)).any()


@pytest.mark.parametrize("order", ["the same", "another"])
@pytest.mark.parametrize("arms", ["drawn again", "the same", "dealt in turn"])
def test_returning_users_are_not_the_same_events(arms, order):
    rng = np.random.default_rng(0)
    X, first = rng.normal(size=(N, 2)), rng.integers(2, size=N)
    first = np.arange(N) % 2 if arms == "dealt in turn" else first
    second = rng.integers(2, size=N) if arms == "drawn again" else first
    weeks = [fb.Log(a, rng.random(N) < 0.2, X, propensities="uniform") for a in (first, second)]
    rows = np.arange(N) if order == "the same" else rng.permutation(N)
    for policy in fb.LinUCB(2), fb.Thompson():
        assert judged(fb.fit(policy, weeks[0]), weeks[1][rows]) == N


def test_a_few_returning_users_who_keep_their_arm_and_never_click_are_not_either():
    rng = np.random.default_rng(0)
    X, arms = rng.normal(size=(100_000, 2)), rng.integers(2, size=100_000)
    for _ in range(10):
        days = rng.integers(len(X), size=(2, 5000))
        first, second = (
            fb.Log(arms[u], rng.random(5000) < 0.01, X[u], propensities=0.5) for u in days
        )
        assert not training_rows(fb.fit(fb.LinUCB(2), first), second).any()


@pytest.mark.parametrize("arms", [np.arange(20_000) % 4, np.arange(20_000) // 5000])
def test_a_stretch_without_clicks_proves_nothing(arms):
    rng = np.random.default_rng(1)
    first, second = (fb.Log(arms, rng.random(20_000) < 0.003, propensities="uniform") for _ in "ab")
    assert not training_rows(fb.fit(fb.UCB1(), first), second).any()


def test_long_ids_that_start_again_each_day_prove_nothing():
    ids = [f"decision-{row:08}" for row in range(N)]
    first, second = (noise(seed, arms=4, decision_ids=ids) for seed in (0, 1))
    policy = fb.fit(fb.LinUCB(2), first)
    assert judged(policy, second) == N
    assert_refused(policy, first)


@pytest.mark.parametrize("step", [2, 4])
def test_every_second_row_is_still_known(step):
    log = noise(0, 50_000)
    assert training_rows(fb.fit(fb.LinUCB(2), log), log[1::step]).mean() > 0.99


def test_one_segment_of_a_busy_log_is_known_by_its_times():
    log = noise(0, 20_000, levels=2, timestamps=1.7e9 + np.arange(20_000) / 500)
    policy, rows = fb.fit(fb.LinUCB(2), log), log.contexts[:, 0] == 1
    columns = log.arms, log.rewards, log.contexts
    segment = fb.Log(
        *(c[rows] for c in columns), propensities=0.05, timestamps=log.timestamps[rows]
    )
    assert_refused(policy, segment)
    assert_refused(policy, fb.Log(*columns, propensities=0.05, timestamps=log.timestamps // 1))


def test_logs_sorted_by_arm_are_told_apart_by_their_rewards():
    first, second = (noise(seed, arms=2) for seed in (0, 1))
    first, second = (log[np.argsort(log.arms, kind="stable")] for log in (first, second))
    policy = fb.fit(fb.Thompson(), first)
    assert judged(policy, second) == N
    assert_refused(policy, first)


@pytest.mark.parametrize(
    "options", [{}, {"levels": 2}, {"levels": 2, "timestamps": np.arange(N) // 5}]
)
def test_a_random_split_is_known(options):
    log, rows = noise(2, **options), np.random.default_rng(0).permutation(N)
    policy = fb.fit(fb.LinUCB(2), log[rows[:3000]])
    assert judged(policy, log[rows[3000:]]) == 1000
    assert_refused(policy, log)
    assert_refused(policy, log[np.sort(rows[:3000])])


def test_a_log_out_of_time_order_is_cut_as_it_was_learnt():
    log = noise(3, levels=2, timestamps=np.random.default_rng(0).permutation(N))
    assert judged(by_batch(fb.LinUCB(2), log[:1000]), log) == 3000
    assert judged(fb.fit(fb.LinUCB(2), log[log.timestamps < 1000]), log) == 3000


def test_rows_of_no_weight_were_not_learnt():
    log, policy = noise(4), fb.LinUCB(2)
    policy.update_batch(log.arms, log.rewards, log.contexts, weights=np.arange(N) % 2)
    assert judged(policy, log[::2]) == N // 2
    assert_refused(policy, log[1::2])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_events_are_known_after_a_file_or_a_cast(suffix, tmp_path):
    log, policy = noise(5), fb.LinUCB(2)
    policy.update_batch(log.arms[:1000], log.rewards[:1000], log.contexts[:1000].astype("f4"))
    log.write(tmp_path / f"log.{suffix}")
    assert judged(policy, tmp_path / f"log.{suffix}") == 3000


def test_merged_and_two_level_policies_remember_their_parts():
    log = noise(6, levels=2)
    base = fb.fit(fb.LinUCB(2), log[:1000])
    east, west = fb.fit(base, log[1000:2000]), fb.fit(base, log[2000:3000])
    assert judged(fb.merge([east, west], base=base), log) == 1000
    two_levels = fb.Hierarchical(fb.LinUCB(2), [base, fb.LinUCB(2)])
    assert judged(two_levels, log) == judged(two_levels.experts[0], log) == 3000
    east, west = fb.fit(two_levels, log[1000:2000]), fb.fit(two_levels, log[2000:3000])
    assert judged(fb.merge([east, west], base=two_levels), log) == 1000


def test_targets_are_compared_on_the_same_events():
    log = noise(7, arms=2, candidates=[[2, 0, 1]] * 1000 + [[0, 1]] * 3000)
    first = np.linspace(0, 1, N)
    table = np.column_stack([first, 1 - first, np.zeros(N)])
    policy = fb.fit(fb.LinUCB(2), log[:1000])
    both = fb.evaluate({"table": table, "row": [1, 0, 0], "fit": policy}, log, estimator="ips")
    assert [result.n_events for result in both.values()] == [3000] * 3
    alone = fb.evaluate(table[1000:, :2], log[1000:], estimator="ips")
    assert both["table"].value == alone.value


def test_an_old_file_says_that_it_cannot_tell():
    old = fb.load(Path(__file__).parent / "fixtures/saved/format1-Thompson.fb")
    log = fb.Log(old.arms * 100, [1] * 100 * len(old.arms), propensities="uniform")
    assert any("kept no record" in note for note in fb.evaluate(old, log).notes)
    assert not any("kept no record" in note for note in fb.evaluate(fb.Thompson(), log).notes)


def test_the_sample_stays_small_and_covers_every_age():
    sample, rows = TrainingSample(), 1 << 16
    batch = [0], np.zeros(rows, np.int32), np.zeros(rows), np.empty((rows, 0)), None
    for _ in range(2000):
        sample.note_rows(*batch)
    numbers = sample.export()[:, 0]
    assert numbers[0] == 0
    assert numbers[-1] == 2000 * rows
    assert len(numbers) < 8000
    assert (np.diff(numbers) <= np.maximum(128, (numbers[-1] - numbers[:-1]) / 128)).all()


def test_saved_fingerprints_never_change():
    policy = fb.fit(
        fb.LinUCB(2), fb.Log(["å", 7], [1, 0], [[0.1, -0.0], [2, 3]], timestamps=[5, 6])
    )
    assert policy._export()["training_sample"].tolist() == [
        [0, 2436923685592578, 168306846901711, 3214929383120897],
        [1, 1620869295548296, 328629459353601, 3684946538856449],
        [2, 0, 0, 0],
    ]


@pytest.mark.parametrize("rows", [[[1, 0, 0, 0], [1, 0, 0, 0]], [[np.nan] * 4], [[-1] * 4], [[0]]])
def test_a_damaged_sample_is_refused(rows):
    with pytest.raises(ValueError, match="expected a sample"):
        TrainingSample(np.array(rows, float))


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 60), st.booleans())
def test_the_best_run_is_that_of_a_plain_search(seed, count, size, backwards):
    rng = np.random.default_rng(seed)
    sample, rows = np.zeros((count, 4), np.int64), np.zeros((size, 3), np.int64)
    sample[:, 0] = numbers = rng.integers(1, 4, count).cumsum()
    sample[:, 1], rows[:, 0] = rng.integers(2, size=count), rng.integers(2, size=size)
    evidence, best = rng.random(size), (0, 0, 0, 0)
    for shift in range(-numbers[-1], size):
        inside = [i for i in range(count) if 0 <= numbers[i] + shift < size]
        inside, run = inside[:: -1 if backwards else 1], []
        outside = inside[0] + (1 if backwards else -1) if inside else -1
        if 0 <= outside < count and abs(numbers[outside] - numbers[inside[0]]) > size // 8:
            continue
        while inside and sample[inside[0], 1] == rows[numbers[inside[0]] + shift, 0]:
            run.append(inside.pop(0))
        if run:
            worth = evidence[numbers[run] + shift].sum()
            best = max(best, (worth, min(run), len(run), numbers[min(run)] + shift))
    found = event_matching.best_runs(sample, rows, evidence, backwards)[0]
    assert found[: 4 if best[0] else 1] == pytest.approx(best[: 4 if best[0] else 1])


def test_fit_learns_a_decision_in_two_files_once(tmp_path):
    log = noise(8, 300, decision_ids=[f"d{row}" for row in range(300)], timestamps=range(300))
    for name, part in ("a", log[:200]), ("b", log[100:]), ("copy", log[100:]), ("c", log[200:]):
        part.write(tmp_path / f"{name}.parquet")
    for names in "ab", "ac", ["a", "b", "copy"]:
        policy = fb.fit(fb.UCB1(), [tmp_path / f"{name}.parquet" for name in names])
        assert policy._export()["total_weight"] == training_rows(policy, log).sum() == 300


def serve(joiner, decisions, k, first=0):
    """A log of pure noise, written as the policy learns."""
    rng = np.random.default_rng(first)
    for now in range(first, first + decisions):
        decision = joiner.policy.decide(rng.normal(size=2), range(8), k=k, now=now)
        joiner.shown(decision)
        for arm in decision.arms:
            if rng.random() < 0.05:
                joiner.reward(decision.id, arm, now=now)


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("kind", [fb.EpsilonGreedy, lambda: fb.LinUCB(2, epsilon=0.02)])
def test_a_live_policy_is_judged_on_what_was_logged_after_it_was_saved(kind, k, tmp_path):
    joiner = fb.Joiner(kind(), window=100)
    serve(joiner, 3000, k)
    joiner.policy.save(tmp_path / "live.fb")  # with decisions still open
    serve(joiner, 1000, k, 3000)
    log, live = joiner.flush(10**6), fb.load(tmp_path / "live.fb")
    assert judged(live, log) == 1000 * k
    assert judged(live, log[3000 * k :]) == 1000 * k
    assert_refused(joiner.policy, log)
    assert_refused(joiner.policy, log[-100 * k :])
    assert_refused(live, log[np.random.default_rng(0).permutation(3000 * k)])
    # The same events from a warehouse, which kept neither ids nor times.
    bare = fb.Log(log.arms, log.rewards, log.contexts, propensities=log.propensities)
    assert training_rows(live, bare).sum() == 3000 * k


def test_another_service_at_the_same_times_is_judged_in_full():
    ours, theirs = (fb.Joiner(fb.EpsilonGreedy(seed=0), window=1) for _ in range(2))
    serve(ours, 2000, 1)
    serve(theirs, 2000, 1)
    assert judged(ours.policy, theirs.flush(10**6)) == 2000


def test_a_service_remembers_across_restarts(tmp_path):
    for _ in range(2):
        with fb.serving.Local(tmp_path, fb.Thompson(epsilon=0.1), window=0.001) as bandit:
            for _ in range(200):
                bandit.decide(None, ["a", "b"])
            time.sleep(0.01)
    assert_refused(fb.load(tmp_path / "checkpoint.fb").policy, sorted(tmp_path.glob("log/*")))


def test_real_logs_are_cut_where_they_were_learnt(real_data):
    for name in "random_all", "bts_all":
        log = fb.read_log(real_data / f"obd/{name}.csv.gz")
        for policy in fb.Thompson(), fb.LinUCB(log.features):
            for trained in fb.fit(policy, log[:6000]), by_batch(policy, log[:6000]):
                assert 6000 <= training_rows(trained, log).sum() <= 6002  # and the slate's rest
                assert not training_rows(trained, log[6000:]).any()
