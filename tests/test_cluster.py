"""On a real Dask cluster of local processes."""

import json
import os
import signal
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, KilledWorker, LocalCluster
from line_up import ONLINE, ORDER_FREE, scores, traffic, trained

import fastbandit as fb
from fastbandit.cli import main
from fastbandit.evaluation import source
from fastbandit.evaluation.news import news_day
from fastbandit.logs.r6_writing import write_r6a

POLICIES = {
    "linucb": fb.LinUCB(5),
    "thompson": fb.Thompson(),
    "team": fb.Hierarchical(fb.LinUCB(5), [fb.LinTS(5), fb.HybridLinUCB(5, 5)]),
}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    day, folder = news_day(9000), tmp_path_factory.mktemp("day")
    for part in range(3):
        write_r6a(day[3000 * part : 3000 * (part + 1)], folder / f"{part}.txt")
    return sorted(folder.iterdir())


def test_replay_equals_the_local_one_and_only_workers_read(client, files, monkeypatch):
    local = fb.compare(POLICIES, files, runs=3, delay=10)
    monkeypatch.delattr(source, "open_source")
    spread = fb.compare(POLICIES, files, runs=3, delay=10, executor=client)
    assert (dict(spread), spread.differences) == (dict(local), local.differences)
    for ours, theirs in zip(spread["team"].policies, local["team"].policies, strict=True):
        assert ours.scores([0.2] * 5) == theirs.scores([0.2] * 5)


@pytest.mark.parametrize("workers", [1, 4, 20])
def test_any_executor_will_do(workers):
    day = news_day(3000)
    with ThreadPoolExecutor(workers) as threads:
        spread = fb.compare(POLICIES, day, runs=3, executor=threads)
    assert dict(spread) == dict(fb.compare(POLICIES, day, runs=3))


def test_tune_equals_the_local_one(client, files):
    local, spread = (
        fb.tune(fb.LinUCB(5), files, {"alpha": [0.05, 0.2, 1]}, runs=1, executor=executor)
        for executor in (None, client)
    )
    assert (spread.params, spread.result, dict(spread.table)) == (
        local.params,
        local.result,
        dict(local.table),
    )


def test_a_sharded_fit_equals_one_pass(client, make, name, tmp_path):
    whole, paths = trained(make), [tmp_path / f"{seed}.parquet" for seed in range(3)]
    for seed, path in enumerate(paths):
        fb.Log(*traffic(20, seed)).write(path)
        whole.update_batch(*traffic(20, seed))
    executor = client if name in ORDER_FREE or name == "Hierarchical" else None
    fitted = fb.fit(trained(make), paths, executor=executor)
    np.testing.assert_allclose(scores(fitted), scores(whole), rtol=1e-5 if name in ONLINE else 1e-9)
    assert scores(fitted).tolist() == scores(fb.fit(trained(make), paths)).tolist()


def test_workers_take_a_tables_options_and_report_its_faults(client, tmp_path):
    (path := tmp_path / "ads.csv").write_text("ad,sold\n" + "a,1\nb,0\n" * 50)
    log = fb.scan_log(path, arm="ad", reward="sold", propensity="uniform")
    assert fb.replay(fb.UCB1(), log, executor=client) == fb.replay(fb.UCB1(), log)
    with pytest.raises(ValueError, match="no arm column"):
        fb.replay(fb.UCB1(), path, executor=client)


@pytest.mark.parametrize("command", ["replay", "tune"])
def test_the_command_line(client, files, command, capsys):
    def figures(*more):
        assert main([command, *map(str, files), "--runs", "2", "--json", *more]) == 0
        return json.loads(
            capsys.readouterr().out, object_hook=lambda d: d | {"events_per_second": 0}
        )

    assert figures("--cluster", client.scheduler.address) == figures()


@pytest.mark.parametrize("error", [KilledWorker("task", None, 3), CancelledError()])
def test_work_that_dask_gives_up_is_one_line(client, error, monkeypatch, capsys):
    def fail(*_):
        raise error

    monkeypatch.setattr("fastbandit.cli.options.run_tasks", fail)
    assert main(["replay", "--events", "100", "--cluster", client.scheduler.address]) == 2
    assert capsys.readouterr().err.startswith("fastbandit: Dask ")


def test_a_killed_worker_costs_nothing(client, files, tmp_path):
    here, marker = os.getpid(), tmp_path / "killed"

    class Fatal:
        """Kills the first worker in which it gets well into the log."""

        seen = 0

        def select(self, x, candidates):
            self.seen += 1
            if self.seen == 5000 and os.getpid() != here and not marker.exists():
                marker.touch()
                time.sleep(0.05)
                os.kill(os.getpid(), signal.SIGKILL)
            return candidates[0]

        def update(self, arm, reward, x):
            pass

    policies = {**POLICIES, "fatal": Fatal()}
    assert dict(fb.compare(policies, files, runs=2, executor=client)) == dict(
        fb.compare(policies, files, runs=2)
    )
    assert marker.exists()


@pytest.mark.parametrize("policy", [fb.UCB1(), fb.LinUCB(3), fb.LinUCB({"os": ["x", "y", "z"]})])
@pytest.mark.parametrize("second", ["3", "b"])
def test_files_that_read_otherwise_alone_are_fitted_as_one_log(policy, second, tmp_path):
    for name, rows in ("0.csv", "1,1,x\n2,0,y"), ("1.csv", f"1,0,y\n{second},1,z"):
        (tmp_path / name).write_text(f"arm,reward,x_os\n{rows}\n")
    paths = sorted(tmp_path.iterdir())
    apart, whole = (fb.fit(policy, log).scores([1, 2, 3]) for log in (paths, fb.read_log(paths)))
    assert {arm: pytest.approx(score) for arm, score in whole.items()} == apart
