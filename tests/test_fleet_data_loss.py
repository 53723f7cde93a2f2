"""A real Redis that forgets, goes back or fills up, and a learner that goes back."""

import json
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from fleets import KEYS, learner_on, logged, show
from hypothesis import given
from hypothesis import strategies as st
from servers import Address, RedisServer, eventually

import fastbandit as fb
from fastbandit.feed import QuotaReader, QuotaService, QuotaTuner
from fastbandit.serving import Learner, Worker, history, stream
from fastbandit.serving.ledger import Ledger
from fastbandit.serving.wire import Batch

HOURS = 8 * 3600


@pytest.fixture
def forgetful(redis_server):
    redis_server.kill()
    redis_server.start(durable=False)
    return redis_server


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state"


def set_ids_ahead(server):
    """The stream's ids become those of a Redis whose clock was fast, and has been put right."""
    with server.client.pipeline() as at_once:
        ahead = f"{int(1000 * (time.time() + HOURS))}-0"
        at_once.xadd(KEYS.events, {"": ""}, ahead).xdel(KEYS.events, ahead).execute()


def restart(server):
    server.kill()
    server.start(durable=False)


@pytest.mark.parametrize("clock", ["slower", "faster"])
@pytest.mark.parametrize("loss", ["restart", "flush"])
@pytest.mark.parametrize("learner", ["running", "stopped"])
def test_a_redis_that_comes_back_empty_is_read_from_its_start(
    forgetful, folder, clock, loss, learner
):
    def lose_and_go_on():
        if loss == "restart":
            restart(forgetful)
        else:
            forgetful.client.flushall()
        if clock == "faster":
            set_ids_ahead(forgetful)
        show(worker, 1000)

    if clock == "slower":
        set_ids_ahead(forgetful)
    with Worker(forgetful.url, fb.Random()) as worker:
        with learner_on(forgetful.url, folder) as has_counted:
            show(worker, 100)
            has_counted(shown=100)
            if learner == "running":
                lose_and_go_on()
                has_counted(shown=1100)
        if learner == "stopped":
            lose_and_go_on()
        with learner_on(forgetful.url, folder) as has_counted:
            has_counted(shown=1100)
            eventually(lambda: forgetful.client.xlen(KEYS.events) == 1)


def test_an_older_backup_counts_no_batch_twice(forgetful, folder):
    with Worker(forgetful.url, fb.Random()) as gone:
        ids = show(gone, 10)
    with Worker(forgetful.url, fb.Random()) as worker:
        ids += show(worker, 100)
        forgetful.client.save()
        set_ids_ahead(forgetful)
        with learner_on(forgetful.url, folder, window=0.1) as has_counted:
            ids += show(worker, 200)
            has_counted(shown=310)
            restart(forgetful)
            ids += show(worker, 1000)
            has_counted(shown=1310)
            assert logged(folder, 1310) == [(key, 0) for key in sorted(ids)]


def test_what_a_lagging_replica_never_got_is_sent_again(forgetful, folder, tmp_path_factory):
    replica = RedisServer(tmp_path_factory.mktemp("replica"))
    replica.start(durable=False)
    try:
        set_ids_ahead(forgetful)  # so the two servers give the same ids to other entries
        replica.follow(forgetful)
        with Address(forgetful) as address, Worker(address.url, fb.Thompson()) as worker:
            with learner_on(address.url, folder) as has_counted:
                show(worker, 1)
                has_counted(shown=1)
                replica.client.replicaof("no", "one")
                show(worker, 10)
                has_counted(shown=11)
            worker.reward(worker.decide(None, ["unread"]).id, "unread")
            show(worker, 100)
            address.target = replica
            forgetful.kill()
            for _ in range(10):
                show(worker, 100)
            with learner_on(address.url, folder) as has_counted:
                has_counted(shown=1112, applied=1)
    finally:
        replica.kill()


def test_what_nobody_has_any_more_is_counted_and_taken_if_it_turns_up(
    forgetful, folder, monkeypatch, caplog
):
    monkeypatch.setattr(history, "KEPT_BYTES", 0)
    with Worker(forgetful.url, fb.Random()) as worker:
        show(worker, 100)
        backup = forgetful.client.dump(KEYS.events)
        forgetful.client.flushall()
        with learner_on(forgetful.url, folder) as has_counted:
            show(worker, 10)
            has_counted(shown=10, lost=100)
            assert "100 events are missing" in caplog.text
            forgetful.client.restore(KEYS.events, 0, backup, replace=True)
            has_counted(shown=110)


def test_nothing_is_trimmed_from_a_stream_that_changed_since_it_was_read(redis_server, tmp_path):
    client = redis_server.client
    reader = stream.Stream(client, redis.exceptions, KEYS, tmp_path)
    client.xadd(KEYS.events, {"batch": "read"}, "2-0")
    assert len(reader.read(10, 0.01)) == 1
    client.flushall()
    for number in 1, 2, 3:
        client.xadd(KEYS.events, {"batch": "unread"}, f"{number}-0")
    reader.trim()
    assert len(reader.read(10, 0.01)) == 3


def test_a_lease_outlasts_no_minute_when_the_clock_of_redis_goes_back(redis_server, folder):
    redis_server.client.set(KEYS.lease, "a learner that is gone", ex=HOURS)
    with pytest.raises(ValueError, match="within 60 seconds"):
        Learner(redis_server.url, folder).run()
    assert redis_server.client.ttl(KEYS.lease) <= 60


def test_a_learner_restored_from_an_older_checkpoint_logs_each_decision_once(
    redis_server, folder, tmp_path
):
    """The stream has been trimmed meanwhile, so the worker sends those batches again."""
    with Worker(redis_server.url, fb.Random()) as worker:
        with learner_on(redis_server.url, folder) as has_counted:
            ids = show(worker, 10)
            has_counted(shown=10)
        shutil.copy(folder / "checkpoint.fb", tmp_path / "backup.fb")
        with learner_on(redis_server.url, folder, window=0.1):
            ids += show(worker, 100)
            logged(folder, 110)
        shutil.copy(tmp_path / "backup.fb", folder / "checkpoint.fb")
        with learner_on(redis_server.url, folder) as has_counted:
            has_counted(shown=110)
        with learner_on(redis_server.url, folder, window=0.1):
            ids += show(worker, 1000)
            assert logged(folder, 1110) == [(key, 0) for key in sorted(ids)]


def test_a_learner_without_the_old_folder_asks_for_nothing_that_the_snapshot_has(
    redis_server, folder, tmp_path
):
    with Worker(redis_server.url, fb.Random()) as worker:
        with learner_on(redis_server.url, tmp_path / "lost") as has_counted:
            show(worker, 100)
            has_counted(shown=100)
            newest = redis_server.client.xrevrange(KEYS.events, count=1)[0][0]
            eventually(lambda: redis_server.client.xrange(KEYS.events)[0][0] > newest)
        redis_server.client.delete(KEYS.owner)
        with learner_on(redis_server.url, folder) as has_counted:
            show(worker, 1)
            has_counted(shown=1)


def fill(server, worker):
    """Sends 3,000 decisions, of which Redis has room for two thirds."""
    for _ in range(2000):
        worker.decide([0.123456789] * 100, ["a", "b"])
    assert worker.flush(90)
    server.client.config_set("maxmemory", server.client.info()["used_memory"] - 500_000)
    for _ in range(1000):
        worker.decide(None, ["a", "b"])
    eventually(lambda: "errorstat_OOM" in server.client.info("errorstats"))


@pytest.mark.parametrize("start", [fb.Random(), None], ids=["own policy", "worker's policy"])
def test_workers_may_fill_redis_before_the_first_learner(forgetful, folder, start):
    with Worker(forgetful.url, fb.Random()) as worker:
        fill(forgetful, worker)
        with learner_on(forgetful.url, folder, start) as has_counted:
            has_counted(shown=3000)
            eventually(lambda: "a" in worker.policy.arms)


def test_workers_may_fill_redis_under_a_running_learner(forgetful, folder):
    with Worker(forgetful.url, fb.Random()) as worker:
        with learner_on(forgetful.url, folder, checkpoint_every=1000) as has_counted:
            has_counted()
            fill(forgetful, worker)
        with learner_on(forgetful.url, folder) as has_counted:
            has_counted(shown=3000)


def test_a_redis_that_stays_full_gets_a_policy_and_keeps_a_second_learner_out(
    forgetful, folder, tmp_path
):
    with Worker(forgetful.url, fb.Random()) as worker:
        show(worker, 100)
    forgetful.client.delete(KEYS.offer)
    forgetful.client.config_set("maxmemory", 1)
    with learner_on(forgetful.url, folder) as has_counted:
        worker = Worker(forgetful.url, fb.Random())
        has_counted(shown=100)
        worker.close(0)
        eventually(lambda: forgetful.client.xlen(KEYS.events) == 1)
        (tmp_path / "copy").mkdir()
        shutil.copy(folder / "owner", tmp_path / "copy")
        for other, cause in ("other", "another folder"), ("copy", "a copy"):
            with pytest.raises(ValueError, match=cause):
                Learner(forgetful.url, tmp_path / other).run()


def test_windows_wait_while_a_full_redis_silences_the_workers(forgetful, folder):
    def reads_so_far():
        return forgetful.client.info("commandstats")["cmdstat_xread"]["calls"]

    with Worker(forgetful.url, fb.Random()) as worker:
        with learner_on(forgetful.url, folder) as has_counted:
            decision = worker.decide(None, ["a"])
            worker.flush(90)
            forgetful.client.config_set("maxmemory", 1)
            has_counted(shown=1)
        worker.reward(decision.id, "a")
        window = time.time() - decision.time + 0.1
        with learner_on(forgetful.url, folder, window=window):
            enough = reads_so_far() + 5 * (3.5 + window)  # each waits 0.2 s, and the grace is 3 s
            eventually(lambda: reads_so_far() > enough)
            forgetful.client.config_set("maxmemory", 0)
            assert logged(folder, 1) == [(decision.id, 1)]


def test_quotas_are_read_from_a_full_redis_and_tuning_goes_on_after(forgetful, caplog):
    even = {"a": 10, "b": 10}
    service = QuotaService(forgetful.url, QuotaTuner(even, 20))
    quotas = service.step()
    forgetful.client.config_set("maxmemory", 1)
    with QuotaReader(forgetful.url, even, every=0.02) as reader:
        token = eventually(lambda: reader.assign("ann").token)
        assert reader.allocation == quotas
        reader.count(token, views=7)
        reader._exchange()
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(service.run, 0.02)
            eventually(lambda: "published nothing" in caplog.text)
            service.stop()
            running.result()
        forgetful.client.config_set("maxmemory", 0)
    assert forgetful.client.hvals(KEYS.quota_counts + token[:16]) == [b"7"]
    assert sum(service.step().values()) == 20


def entry(worker, number, now):
    shown = ["shown", f"{worker} {number}", now, ["a"], [1], None, 0, None, False]
    text = Batch(worker, number, now, 0, [shown], [("a",)], number - 1).fields()["batch"]
    return f"{1000 * now}-0", {b"batch": text.encode(), b"behind": b"0"}


@given(st.lists(st.integers(1, 12), min_size=1, max_size=30))
def test_batches_in_any_order_count_once_across_restarts(numbers):
    joiner, progress = fb.Joiner(fb.Random(), 1), {}
    for now, number in enumerate(numbers, 100):
        ledger = Ledger(joiner, progress, grace=3)
        ledger.apply(*entry("ann", number, now))
        progress = json.loads(json.dumps(ledger.progress))
    shown = len(set(numbers))
    assert ledger.counts == Counter(shown=shown, lost=max(numbers) - shown)


def test_a_backup_of_last_month_counts_no_batch_twice():
    ledger = Ledger(fb.Joiner(fb.Random(), 1), {}, grace=3)
    ledger.apply(*entry("ann", 1, 100))
    for number in range(1, 10):
        ledger.apply(*entry("bob", number, 30 * 86_400 + number))
    assert len(ledger.close_windows(caught_up=False)) > 1
    ledger.apply(*entry("ann", 1, 100))
    assert ledger.counts == {"shown": 10}
