import copy
import json
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from feed_quality import day_shortfalls
from hypothesis import given
from hypothesis import strategies as st
from line_up import FIXTURES
from servers import eventually

import fastbandit as fb
from fastbandit.feed import QuotaReader, QuotaService, QuotaTuner
from fastbandit.serving.wire import Keys

KEYS, EVEN = Keys("fastbandit"), {"a": 10, "b": 10}


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 90)), min_size=1, max_size=10),
    st.randoms(),
)
def test_every_proposal_fits_the_budget_and_the_limits(limits, random):
    low = {str(at): least for at, (least, _) in enumerate(limits)}
    high = {str(at): least + more + 1 for at, (least, more) in enumerate(limits)}
    budget = random.randint(max(sum(low.values()), 1), sum(high.values()))
    tuner = QuotaTuner(low, budget, 0, minimum=low, maximum=high)
    for _ in range(5):
        for quotas in tuner.best(), tuner.propose():
            assert (list(quotas), sum(quotas.values())) == (list(low), budget)
            assert all(low[name] <= quota <= high[name] for name, quota in quotas.items())
        tuner.observe((random.choice([0, 9, 100]), 100), (random.choice([0, 9, 100]), 100))


@pytest.mark.parametrize("channels", [3, 10])
def test_a_day_brings_it_near_the_best_and_the_control_helps(channels):
    (even, during, final), raw = (day_shortfalls(channels, 0, flag) for flag in (True, False))
    assert final < 0.02 < even
    assert during < raw[1]


def taught(seed=0):
    tuner = QuotaTuner(EVEN, 20, seed)
    for quota in range(1, 20):
        tuner.observe((50 + 3 * quota, 1000), (80, 1000), allocation={"a": quota, "b": 20 - quota})
    tuner.propose()
    return tuner


def future(tuner):
    tuner.observe((9, 99), (8, 99))
    return [tuner.propose() for _ in range(9)]


def test_it_survives_restarts_and_minutes_without_traffic(tmp_path):
    tuner = taught()
    for treatment, control in ((0, 0), (0, 0)), ((5, 9), (0, 0)), ((0, 0), (5, 9)):
        tuner.observe(treatment, control)
    tuner.save(tmp_path / "tuner.fb")
    expected = future(taught())
    assert (
        future(fb.load(tmp_path / "tuner.fb"))
        == future(pickle.loads(pickle.dumps(tuner)))
        == expected
    )
    assert fb.load(FIXTURES / "saved/format1-QuotaTuner.fb").best() == taught().best()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t: t.observe((5, 4), (1, 4)), "more clicks than views"),
        (lambda t: t.observe((1, 4), (np.nan, 4)), "control's clicks"),
        (lambda t: t.observe(0.1, (1, 4)), r"\(clicks, views\)"),
        (lambda t: t.observe((1, 4), (1, 4), allocation={"z": 20}), "unknown channel 'z'"),
        (lambda t: t.observe((1, 4), (1, 4), allocation={"a": 3}), "add up to 20"),
        (lambda t: QuotaTuner(EVEN, 20).observe((1, 4), (1, 4)), "nothing has been proposed"),
        (lambda t: QuotaTuner(EVEN, 1), "fit a budget"),
        (lambda t: QuotaTuner(EVEN, 20, maximum=9), "fit a budget"),
        (lambda t: QuotaTuner(EVEN, 20, minimum={"z": 1}), "unknown channel"),
        (lambda t: QuotaTuner("ab", 20), "named by str"),
        (lambda t: QuotaTuner(["a", "a"], 20), "distinct"),
    ],
)
def test_bad_input_changes_nothing(call, cause):
    tuner = taught()
    with pytest.raises((ValueError, TypeError), match=cause):
        call(tuner)
    assert future(tuner) == future(taught())


def published(server):
    return json.loads(server.client.get(KEYS.quotas) or "null")


def test_readers_count_for_a_tuner_that_is_restarted_at_every_step(redis_server):
    def serve(reader):
        for user in range(400):
            quotas, token = reader.assign(user)
            reader.count(token, views=100, clicks=quotas["a"] // 2)

    def views(version):
        counts = redis_server.client.hgetall(KEYS.quota_counts + version)
        return [int(counts.get(group + b":views", 0)) for group in (b"treatment", b"control")]

    assert QuotaService(redis_server.url).step() is None
    with (
        QuotaReader(redis_server.url, EVEN, every=0.01) as one,
        QuotaReader(redis_server.url, EVEN, every=0.01) as other,
    ):
        assert one.assign("ann") == (EVEN, "")
        eventually(lambda: redis_server.client.get(KEYS.quota_offer))
        for _ in range(8):
            (service := QuotaService(redis_server.url, seed=0)).step()
            version = published(redis_server)["version"]
            eventually(lambda v=version: all(v in r.assign(0).token for r in (one, other)))
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(serve, [one, other] * 2))
            eventually(lambda v=version: sum(views(v)) == 160_000)
            assert min(views(version)) > 60_000
    assert service.tuner.best()["a"] >= 16
    assert len(redis_server.client.keys(KEYS.quota_counts + "*")) == 2
    with pytest.raises(ValueError, match="other settings"):
        QuotaService(redis_server.url, QuotaTuner(EVEN, 30)).step()


def test_the_command_and_a_reader_outlast_redis_and_bad_values(redis_server, caplog):
    options = f"quotas --redis {redis_server.url} --channels a,b --budget 20 --every 0.05".split()
    with (
        subprocess.Popen(
            [sys.executable, "-m", "fastbandit", *options], stdout=-1, stderr=-3
        ) as command,
        QuotaReader(redis_server.url, EVEN, every=0.01) as reader,
    ):
        try:
            eventually(lambda: reader.assign(0).token)
            redis_server.kill()
            eventually(lambda: "last good" in caplog.text)
            last, token = reader.allocation, reader.assign(0).token
            reader.count(token, views=1)
            assert sum(last.values()) == 20
            redis_server.start()
            eventually(lambda: reader.assign(0).token[:16] != token[:16])
        finally:
            command.send_signal(signal.SIGTERM)
        assert command.communicate(timeout=60)[0].startswith(b"Best so far: {'a': ")
        good = published(redis_server)
        eventually(lambda: good["version"] in reader.assign(0).token)
        redis_server.client.set(KEYS.quotas, json.dumps(good | {"quotas": {"z": 20}}))
        eventually(lambda: "unknown channel" in caplog.text)
        assert reader.allocation == good["quotas"]


def test_a_running_service_takes_new_channels_once_its_state_is_deleted(redis_server, caplog):
    service, wider = QuotaService(redis_server.url), {"a": 10, "b": 10, "c": 10}
    QuotaReader(redis_server.url, {"a": 10, "b": 20}).close()
    service.step()
    (reader := QuotaReader(redis_server.url, wider)).close()
    assert reader.allocation == wider
    with pytest.raises(RuntimeError, match="closed"):
        reader.count("", views=1)
    assert set(service.step()) == {"a", "b"}
    assert KEYS.quota_state in caplog.text
    redis_server.client.delete(KEYS.quota_state)
    assert set(service.step()) == set(wider)
    assert (
        sum(QuotaService(redis_server.url, QuotaTuner(["c", "b", "a"], 30)).step().values()) == 30
    )


def test_a_save_beside_observe_holds_all_of_it_or_none(monkeypatch):
    tuner, curves, copies = QuotaTuner(EVEN, 20), QuotaTuner._curves, []
    saver = threading.Thread(target=lambda: copies.append(copy.copy(tuner)))

    def midway(*arguments):
        saver.start()
        saver.join(0.1)  # it must wait for the rest
        return curves(*arguments)

    monkeypatch.setattr(QuotaTuner, "_curves", midway)
    tuner.observe((5, 100), (4, 100), allocation=EVEN)
    saver.join()
    assert (copies[0]._sums == tuner._sums).all()
