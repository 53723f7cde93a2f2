"""Every client of the package on real servers: failovers, Sentinel, URLs and refusals."""

import re
import threading
import traceback
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import redis
from fleets import KEYS, QUICK, learner_on, show
from servers import Address, RedisServer, Sentinel, eventually, free_port

import fastbandit as fb
from fastbandit.cli import main
from fastbandit.feed import InterestSelector, QuotaReader, QuotaService, QuotaTuner
from fastbandit.serving import Learner, Worker
from fastbandit.serving.connection import connect

EVEN = {"a": 10, "b": 10}
SECRET = "hunter2"


@pytest.fixture
def another(redis_server, tmp_path_factory):
    """Makes more servers, which are killed at the end."""
    with ExitStack() as servers:

        def make(kind=RedisServer, password=None):
            server = kind(tmp_path_factory.mktemp("redis"), password)
            servers.callback(server.kill)
            if kind is RedisServer:
                server.start(durable=False)
            return server

        yield make


@contextmanager
def selector_on(url):
    selector = InterestSelector(half_life=None, redis=url)
    try:
        yield selector
    finally:
        selector._store.client.close()


@contextmanager
def quota_service_on(url):
    service = QuotaService(url)
    thread = threading.Thread(target=service.run, args=[0.05])
    thread.start()
    try:
        yield
    finally:
        service.stop()
        thread.join()


@contextmanager
def every_client(url, folder):
    """Yields a function that takes each client through one more round of its work."""
    with (
        Worker(url, fb.Thompson()) as worker,
        learner_on(url, folder) as has_counted,
        selector_on(url) as writer,
        selector_on(url) as reader,
        QuotaReader(url, EVEN, every=0.02) as quotas,
        quota_service_on(url),
    ):
        rounds = []

        def work():
            rounds.append(tag := f"round {len(rounds)}")
            worker.reward(worker.decide(None, [tag]).id, tag)
            has_counted(shown=len(rounds), applied=len(rounds))
            eventually(lambda: tag in worker.policy.arms)
            writer.observe("ann", tag, True)
            eventually(lambda: reader.counts("ann").get(tag) == (1, 1, 0))
            seen = set()
            eventually(lambda: seen.add(quotas.assign("ann").token[:16]) or len(seen) > 2)

        yield work
    assert worker.dropped == 0


@pytest.mark.parametrize("serves_stale", ["yes", "no"])
def test_every_client_follows_a_failover_behind_one_address(
    redis_server, another, tmp_path, serves_stale
):
    """The old primary is cut off from the new one, so what it still answers is stale."""
    old, new = redis_server, another()
    new.follow(old)
    old.client.config_set("replica-serve-stale-data", serves_stale)
    with Address(old) as address, every_client(address.url, tmp_path / "state") as work:
        work()
        new.client.replicaof("no", "one")
        address.target = new
        old.client.replicaof("127.0.0.1", free_port())
        work()


def test_every_client_follows_sentinel(another, tmp_path):
    old, new = (another(password="p@ss/word") for _ in range(2))
    new.follow(old)
    sentinel = another(Sentinel, SECRET)
    sentinel.watch("main", old, "p@ss/word")
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"  # the first is away
    url = f"redis+sentinel://:p%40ss%2Fword@{hosts}/main/3?sentinel_password={SECRET}"

    def has_begun_failover():
        try:
            return sentinel.client.execute_command("SENTINEL", "FAILOVER", "main")
        except redis.ResponseError:  # it has not yet met the replica
            return False

    with every_client(url, tmp_path / "state") as work:
        work()
        eventually(has_begun_failover)
        eventually(lambda: sentinel.client.sentinel_masters()["main"]["port"] == new.port)
        old.kill()
        work()
    assert list(new.client.info("keyspace")) == ["db3"]
    for wrong in url.replace("p%40", SECRET), url + "x":
        with pytest.raises(ValueError, match="refused the login") as refusal:
            Learner(wrong, tmp_path / "state").run()
        assert SECRET not in "".join(traceback.format_exception(refusal.value))
    with pytest.raises(redis.ConnectionError, match="primary named 'other'") as away:
        connect(url.replace("main", "other"))[0].ping()
    assert SECRET not in str(away.value)


@pytest.mark.parametrize(
    "options", ["protocol=3", "decode_responses=True&encoding=utf-16&legacy_responses=False"]
)
def test_a_urls_options_change_no_reply(redis_server, tmp_path, options):
    with every_client(f"{redis_server.url}?{options}", tmp_path / "state") as work:
        work()


def test_a_redis_that_is_loading_is_waited_for(redis_server, tmp_path):
    redis_server.client.mset({f"key {i}": "x" * 1024 for i in range(200)})
    redis_server.client.save()
    redis_server.kill()
    slowly = ["--key-load-delay", "10000", "--loading-process-events-interval-bytes", "1024"]
    starting = threading.Thread(target=redis_server._run, args=slowly)
    starting.start()
    with (
        Worker(redis_server.url, fb.Random()) as worker,
        learner_on(redis_server.url, tmp_path / "state") as has_counted,
    ):
        show(worker, 10)
        has_counted(shown=10)
    starting.join()


@pytest.mark.parametrize(
    "rule", ["resetkeys", "-xread", "-xtrim", "-hset", "-set", "-expire", "-@write"]
)
def test_noperm_ends_the_learner_with_the_cause(redis_server, tmp_path, capsys, rule):
    Worker(redis_server.url, fb.Random()).close()
    redis_server.client.execute_command("ACL", "SETUSER", "app", "on", f">{SECRET}", "~*", "+@all")
    redis_server.client.execute_command("ACL", "SETUSER", "app", rule)
    url = redis_server.url.replace("//", f"//app:{SECRET}@")
    fb.Random().save(start := tmp_path / "start.fb")
    assert main(["learn", "--redis", url, "--folder", str(tmp_path), "--start", str(start)]) == 2
    message = capsys.readouterr().err
    assert "NOPERM this user has no permissions to" in message.replace("User app", "this user")
    assert SECRET not in message


@pytest.mark.parametrize("rule", ["resetkeys", "-hset", "-multi", "-watch", "-exec"])
def test_noperm_ends_the_quota_service_with_the_cause(redis_server, rule):
    redis_server.client.execute_command("ACL", "SETUSER", "app", "on", ">x", "~*", "+@all", rule)
    with pytest.raises(ValueError, match=r"NOPERM .{,20} has no permissions"):
        QuotaService(redis_server.url.replace("//", "//app:x@"), QuotaTuner(EVEN, 20)).run()


def test_other_refusals_that_would_last_end_the_learner(redis_server, tmp_path):
    with pytest.raises(ValueError, match="DB index is out of range"):
        Learner(f"{redis_server.url}/99", tmp_path, fb.Random(), **QUICK).run()
    redis_server.client.set(KEYS.events, "not a stream")
    with pytest.raises(ValueError, match="WRONGTYPE"):
        Learner(redis_server.url, tmp_path, fb.Random(), **QUICK).run()


def test_a_login_that_may_only_read_interests_does(redis_server):
    redis_server.client.execute_command("ACL", "SETUSER", "app", "on", ">x", "~*", "+@read")
    with (
        selector_on(redis_server.url) as writer,
        selector_on(redis_server.url.replace("//", "//app:x@")) as reader,
    ):
        writer.observe("ann", "art", True)
        assert reader.counts("ann") == {"art": (1, 1, 0)}


def test_a_worker_says_why_it_gets_no_snapshot(redis_server, caplog):
    redis_server.client.execute_command("ACL", "SETUSER", "app", "on", ">x", "~*", "+xadd")
    with Worker(redis_server.url.replace("//", "//app:x@"), fb.Random()) as worker:
        eventually(lambda: "NOPERM" in caplog.text)
        show(worker, 1)


def test_quota_counts_wait_while_redis_is_away(redis_server, caplog):
    QuotaService(redis_server.url, QuotaTuner(EVEN, 20)).step()
    with QuotaReader(redis_server.url, EVEN, every=0.02) as reader:
        token = eventually(lambda: reader.assign("ann").token)
        redis_server.kill()
        eventually(lambda: "could not send" in caplog.text)
        reader.count(token, views=7)
        reader._exchange()
        redis_server.start()
    assert redis_server.client.hvals(KEYS.quota_counts + token[:16]) == [b"7"]


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2/x@127.0.0.1:1",
        "redis://127.0.0.1:1/hunter2@127.0.0.1:1",
        "redis://127.0.0.1:1#hunter2@127.0.0.1:1",
        "redis://127.0.0.1:1?hunter2@127.0.0.1:1",
        "redis://127.0.0.1:1?hunter2=x@127.0.0.1:1",
        "redis://:hunter2@127.0.0.1:1?socket_timeout=soon",
        "redis+sentinel://:hunter2@127.0.0.1:1",
        "redis+sentinel://:hunter2/x@127.0.0.1:1/main",
        "redis+sentinel://:hunter2@127.0.0.1:1,/main",
        "redis+sentinel://:hunter2@127.0.0.1:port/main",
        "redis+sentinel://:hunter2@127.0.0.1:1/main/db",
        ":hunter2@127.0.0.1:1",
    ],
)
def test_a_bad_url_is_refused_at_once_and_is_not_quoted(url):
    with pytest.raises(ValueError, match="expected a URL") as refusal:
        connect(url)
    assert SECRET not in "".join(traceback.format_exception(refusal.value))


def test_the_manuals_acl_is_enough(redis_server, tmp_path):
    page = (Path(__file__).parent.parent / "docs/fleet.md").read_text()
    redis_server.client.execute_command(*re.search(r"ACL SETUSER .*", page)[0].split())
    url = redis_server.url.replace("//", "//bandit:password@") + "/2"
    with every_client(url, tmp_path / "state") as work:
        work()
