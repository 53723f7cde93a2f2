"""Local, and workers with a learner on a real redis-server."""

import multiprocessing
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import redis
from hypothesis import given
from hypothesis import strategies as st
from line_up import ARMS, X
from servers import eventually

import fastbandit as fb
from fastbandit import saving
from fastbandit.cli import main
from fastbandit.serving import Learner, Local, Worker, wire
from fastbandit.serving.ledger import Ledger

EVENTS = wire.Keys("fastbandit").events
QUICK = {"checkpoint_every": 0.05, "log_every": 0}


@contextmanager
def learning(server, folder, policy=None, **options):
    """Yields a dict that holds the learner's counts once the block ends."""
    learner = Learner(server.url, folder, policy, publish_every=0.05, grace=3, **QUICK | options)
    counts = {}
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(learner.run)
        try:
            yield counts
            newest = server.client.xrevrange(EVENTS, count=1)[0][0]
            eventually(lambda: running.done() or saved_offset(folder) >= newest.decode())
            eventually(lambda: running.done() or server.client.xrange(EVENTS)[0][0] >= newest)
        finally:
            learner.stop()
            counts |= running.result()


def saved_offset(folder):
    if not (folder / "checkpoint.fb").exists():
        return ""
    with (folder / "checkpoint.fb").open("rb") as file:
        return saving.restore(file, "")[1]["service"]["progress"]["offset"]


def logs(folder):
    return sorted(folder.glob("log/[0-9]*.parquet"))


def serve(bandit):
    """The service's code, the same whatever stands behind it."""
    for _ in range(200):
        decision = bandit.decide(X, ARMS, k=4)
        bandit.reward(decision.id, "b")


def has_learnt(bandit):
    # An expert sees only a share. Wide & Deep weighs open impressions against 50 at even odds.
    least = {fb.Hierarchical: 0.95, fb.WideDeepBandit: 0.89}.get(type(bandit.policy), 0.99)
    return bandit.policy.scores(X, ["b"])["b"].mean > least


def test_one_process_serves_any_policy_and_goes_on_after_a_restart(make, tmp_path):
    with Local(tmp_path, make(epsilon=0.1), **QUICK) as bandit:
        serve(bandit)
        with pytest.raises(ValueError, match="in use"):
            Local(tmp_path, make())
    with pytest.raises(RuntimeError, match="closed"):
        serve(bandit)
    with pytest.raises(ValueError, match="a new folder"):
        Local(tmp_path, make(epsilon=0.2))
    with Local(tmp_path, make(epsilon=0.1), window=0.001, **QUICK) as bandit:
        assert has_learnt(bandit)
        eventually(lambda: logs(tmp_path))
    log = fb.read_log(logs(tmp_path))
    assert (len(log), log.rewards.sum()) == (800, 200)


def test_a_fleet_serves_any_policy(make, redis_server, tmp_path):
    with learning(redis_server, tmp_path) as counts:
        workers = [Worker(redis_server.url, make(seed=1)) for _ in range(2)]
        serve(workers[0])
        eventually(lambda: all(map(has_learnt, workers)))
        draws = [[w.policy.select(X, list("uvwxyz")) for _ in range(30)] for w in workers]
        assert draws[0] != draws[1]
        for worker in workers:
            worker.close()
    assert counts == {"shown": 200, "applied": 200}
    assert redis_server.client.xlen(EVENTS) == 1


def test_arm_features_reach_the_learner(redis_server, tmp_path):
    def mean_of(arm):
        return worker.policy.scores(X, [arm])[arm].mean

    with (
        learning(redis_server, tmp_path),
        Worker(redis_server.url, fb.HybridLinUCB(3, 1)) as worker,
    ):
        worker.add_arms({"b": [1], "like b": [1], "unlike b": [-1]})
        serve(worker)
        eventually(lambda: mean_of("like b") > mean_of("unlike b") + 0.3)


@pytest.mark.parametrize("failing", ["checkpoint", "rename"])
def test_a_crash_inside_a_commit_logs_each_decision_once(tmp_path, monkeypatch, failing):
    with Local(tmp_path, fb.Random()) as bandit:
        serve(bandit)
    bandit = Local(tmp_path, fb.Random(), window=0.001)
    time.sleep(0.01)
    with monkeypatch.context() as patch:
        target = (saving, "save") if failing == "checkpoint" else (fb.serving.folder, "rename")
        patch.setattr(*target, lambda *_, **__: sys.exit())
        with pytest.raises(SystemExit):
            bandit.close()
    assert logs(tmp_path) == []
    Local(tmp_path, fb.Random(), window=0.001).close()
    assert len(fb.read_log(logs(tmp_path))) == 800


def test_while_redis_is_away_workers_decide_buffer_and_count_drops(redis_server, tmp_path):
    redis_server.kill()
    with Worker(redis_server.url, fb.Thompson(), max_buffered=300) as worker:
        serve(worker)
        assert (worker.flush(0.1), worker.buffered, worker.dropped) == (False, 300, 100)
        redis_server.start()
        assert (worker.flush(60), worker.buffered) == (True, 0)
    with learning(redis_server, tmp_path, fb.Thompson()) as counts:
        pass
    assert counts == {"shown": 150, "applied": 150, "dropped": 100}


def test_a_click_held_up_past_the_window_still_counts(redis_server, tmp_path):
    """Its worker is cut off for less than the grace, while another keeps the stream moving."""
    with (
        learning(redis_server, tmp_path, window=0.5) as counts,
        Worker(redis_server.url, fb.Random()) as steady,
        Worker(redis_server.url, fb.Random()) as cut_off,
    ):
        steady.decide(None, ["first"])
        eventually(lambda: logs(tmp_path))
        cut_off._add = lambda batch: ConnectionError()
        cut_off.reward(steady.decide(None, ["a"]).id, "a")
        time.sleep(1.6)
        del cut_off._add
        eventually(lambda: len(logs(tmp_path)) == 2)
    assert "late" not in counts
    assert fb.read_log(logs(tmp_path)).rewards.tolist() == [0, 1]


def test_repeated_batches_count_once_and_junk_is_passed_over(redis_server, tmp_path):
    with Worker(redis_server.url, fb.LinUCB(3)) as worker:
        serve(worker)
    with Worker(redis_server.url, fb.LinUCB(1)) as mismatched:
        mismatched.decide([1], ARMS)
    for _, fields in [*redis_server.client.xrange(EVENTS), (0, {"batch": "{"}), (0, {"a": 1})]:
        redis_server.client.xadd(EVENTS, fields)
    with learning(redis_server, tmp_path, fb.LinUCB(3)) as counts:
        pass
    assert counts == {"shown": 200, "applied": 200, "rejected": 3}


def test_a_removed_arm_returns_only_if_the_service_offers_it_again(redis_server, tmp_path):
    policy = fb.UCB1()
    policy.add_arms(["old"])
    with Worker(redis_server.url, policy) as worker:
        worker.decide(None, ["relisted"])
        worker.remove_arms(["old", "relisted", "unknown"])
        worker.reward(worker.decide().id, "old")  # it has not heard yet
        worker.reward(worker.decide(None, ["relisted"]).id, "relisted")
        worker.add_arms(["new"])
        with learning(redis_server, tmp_path) as counts:
            eventually(lambda: "new" in worker.policy.arms)
    assert worker.policy.arms == ["relisted", "new"]
    assert (worker.policy.scores()["relisted"].mean, counts["removed"]) == (1, 1)


def test_a_second_learner_is_refused(redis_server, tmp_path, capsys):
    first, command = tmp_path / "first", ["learn", "--redis", redis_server.url, "--folder"]
    with Worker(redis_server.url, fb.Random()) as worker, learning(redis_server, first):
        serve(worker)
        eventually(lambda: has_learnt(worker))
        (tmp_path / "copy").mkdir()
        shutil.copy(first / "owner", tmp_path / "copy")
        for folder, cause in ("first", "in use"), ("other", "another folder"), ("copy", "a copy"):
            assert main([*command, str(tmp_path / folder)]) == 2
            assert cause in capsys.readouterr().err


def test_a_damaged_snapshot_leaves_the_last_good_one(redis_server, caplog):
    redis_server.client.hset("{fastbandit}:snapshot", mapping={"version": 1, "policy": "junk"})
    with Worker(redis_server.url, fb.Random()) as worker:
        eventually(lambda: "last good snapshot" in caplog.text)
        assert worker.decide(None, ["a"]).arm == "a"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_worker_made_before_a_fork_works_on_both_sides(redis_server, tmp_path):
    with Worker(redis_server.url, fb.Random()) as worker:
        serve(worker)
        child = multiprocessing.get_context("fork").Process(target=serve, args=[worker])
        child.start()
        child.join()
    with learning(redis_server, tmp_path) as counts:
        pass
    assert counts == {"shown": 400, "applied": 400}


def test_without_the_extra_the_error_names_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "redis", None)
    assert main(["learn", "--redis", "redis://127.0.0.1"]) == 2
    assert "pip install '.[serving]'" in capsys.readouterr().err


def test_a_full_redis_is_read_and_trimmed(redis_server, tmp_path):
    with learning(redis_server, tmp_path, fb.Random()):
        Worker(redis_server.url, fb.Random()).close()
    with Worker(redis_server.url, fb.Random()) as worker:
        serve(worker)
    redis_server.client.config_set("maxmemory", 1)
    with learning(redis_server, tmp_path) as counts:
        pass
    assert counts == {"shown": 200, "applied": 200}
    assert redis_server.client.xlen(EVENTS) == 1


def test_a_learner_with_the_wrong_password_says_so(redis_server, tmp_path):
    redis_server.client.config_set("requirepass", "right")
    with pytest.raises(ValueError, match="refused the login"):
        Learner(redis_server.url.replace("//", "//:wrong@"), tmp_path, fb.Random()).run()


def test_a_redis_that_cannot_trim_by_id_is_refused(redis_server, tmp_path, monkeypatch):
    def xtrim(client, key, **_):
        client.execute_command("XTRIM", key, "UNKNOWN", 0)  # as MINID is before 6.2

    monkeypatch.setattr(redis.Redis, "xtrim", xtrim)
    Worker(redis_server.url, fb.Random()).close()
    with pytest.raises(ValueError, match=r"Redis 6\.2"):
        Learner(redis_server.url, tmp_path, fb.Random(), **QUICK).run()


def test_snapshots_that_time_out_leave_time_to_checkpoint(redis_server, tmp_path, monkeypatch):
    def hset(*_, **__):
        time.sleep(0.3)
        raise redis.TimeoutError("Timeout writing to socket")

    monkeypatch.setattr(redis.Redis, "hset", hset)
    with Worker(redis_server.url, fb.Random()) as worker:
        serve(worker)
    with learning(redis_server, tmp_path, fb.Random()) as counts:
        pass
    assert counts == {"shown": 200, "applied": 200}


def test_a_redis_that_lost_its_data_resets_no_worker(redis_server, tmp_path):
    with Worker(redis_server.url, fb.Thompson()) as old:
        with learning(redis_server, tmp_path):
            serve(old)
            eventually(lambda: has_learnt(old))
        redis_server.client.flushall()
        with Worker(redis_server.url, fb.Thompson()) as new:
            eventually(lambda: redis_server.client.exists("{fastbandit}:offer"))
            old._fetch_snapshot()
            assert has_learnt(old)
            with learning(redis_server, tmp_path):
                eventually(lambda: has_learnt(new))


def test_windows_close_when_every_worker_is_short_lived():
    ledger = Ledger(fb.Joiner(fb.Random(), 1), {}, grace=5)
    for now in range(100, 130, 3):
        shown = ["shown", f"id {now}", now, ["a"], [1], None, 0, None, False]
        fields = wire.Batch(f"worker {now}", 1, None, 0, [shown], [("a",)]).fields()
        ledger.apply(f"{now}000-0", {b"batch": fields["batch"]})
    assert ledger.close_windows(caught_up=False).timestamps.tolist() == list(range(100, 121, 3))


def test_a_lost_checkpoint_costs_no_log(tmp_path):
    for _ in range(2):
        with Local(tmp_path, fb.Random(), window=0.001) as bandit:
            serve(bandit)
            time.sleep(0.01)
        (tmp_path / "checkpoint.fb").unlink()
    assert len(fb.read_log(logs(tmp_path))) == 1600


TEXT = st.text(st.characters() | st.sampled_from("\ud83d\0 aA"), max_size=3)
VALUE = TEXT | st.integers() | st.floats() | st.booleans() | st.none() | st.just(10**40)
CONTEXT = st.dictionaries(TEXT, VALUE, max_size=3) | st.lists(st.floats(), max_size=2) | st.none()


@given(
    st.lists(st.lists(st.tuples(CONTEXT, TEXT | st.integers()), min_size=1), min_size=1, max_size=2)
)
def test_whatever_is_served_can_be_logged_and_read_back(tmp_path_factory, files):
    folder, joiner = tmp_path_factory.mktemp("log"), fb.Joiner(fb.Random(), 1)
    for now, requests in enumerate(files):
        for x, arm in requests:
            joiner.shown(joiner.policy.decide(x, [arm], now=now))
        joiner.flush(now + 1).write(folder / f"{now}.parquet")
    assert len(fb.read_log(sorted(folder.iterdir()))) == sum(map(len, files))


def test_a_schema_that_no_log_can_hold_is_refused_at_the_start(tmp_path):
    with pytest.raises(ValueError, match="feature name 'age '"):
        Local(tmp_path, fb.LinUCB({"age ": float}))


def test_a_bad_url_gives_away_no_password():
    with pytest.raises(ValueError, match="percent-encoded") as refusal:
        Worker("redis://:hunter2/x@127.0.0.1:1", fb.Random())
    assert "hunter2" not in str(refusal.value)
