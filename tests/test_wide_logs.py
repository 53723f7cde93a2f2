"""Logs whose categories have thousands of levels, such as cities and user ids."""

import json

import numpy as np
import pytest

import fastbandit as fb
from fastbandit.cli import main

EVENTS = 6000


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Arm 1 pays in the largest city, and arm 0 elsewhere."""
    rng = np.random.default_rng(0)
    cities = np.where(rng.random(EVENTS) < 0.4, 0, rng.integers(5000, size=EVENTS))
    arms = rng.integers(2, size=EVENTS)
    contexts = {
        "user": [f"u{row}" for row in range(EVENTS)],
        "city": [f"c{city}" for city in cities],
        "age": rng.random(EVENTS),
    }
    path = tmp_path_factory.mktemp("wide") / "log.parquet"
    fb.Log(arms, arms == (cities == 0), contexts, propensities="uniform").write(path)
    return path


def test_the_log_keeps_every_level(path):
    assert len(fb.read_log(path).features["user"]) == EVENTS


def test_the_reward_model_still_knows_the_common_levels(path):
    log = fb.read_log(path)
    policy = fb.fit(fb.LinUCB({"city": ["c0"]}), log[:1000])
    assert fb.evaluate(policy, log[1000:], estimator="dm").value > 0.98
    assert fb.evaluate(fb.Random(), path).value == pytest.approx(0.5, abs=0.02)


def test_policies_that_leave_the_wide_columns_alone_are_replayed(path):
    class First:
        def select(self, x, candidates):
            return candidates[0]

        def update(self, arm, reward, x):
            pass

    policies = {"own": First(), "city": fb.LinUCB({"city": ["c0"], "age": float})}
    table = fb.compare(policies, path, runs=1)
    assert table["own"].value == pytest.approx(0.6, abs=0.03)
    assert table["city"].value > 0.95


@pytest.mark.parametrize("command", ["replay", "evaluate"])
def test_the_default_policies_see_the_common_levels(path, command, capsys):
    assert main([command, str(path), "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["results"]["linucb"]["value"] > 0.95
    assert "commonest values of ['user', 'city']" in printed.err


def test_it_is_tuned_and_reported_on(path, tmp_path):
    assert main(["tune", str(path), "--runs", "1"]) == 0
    assert main(["report", str(path), "--runs", "1", "--out", str(tmp_path / "page.html")]) == 0
    assert 'id="users"' in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("policy", ["linucb", "auto"])
def test_only_a_policy_that_takes_them_all_is_refused(path, policy, capsys):
    assert main(["replay", str(path), "--policy", policy]) == 2
    assert "the limit is 4,096" in capsys.readouterr().err
    assert main(["replay", str(path), "--policy", policy, "--features", "age", "--runs", "1"]) == 0


def test_a_log_of_ids_alone_is_judged_without_contexts():
    users = {"user": list(map(str, range(5000)))}
    log = fb.Log([0, 1] * 2500, [0, 1] * 2500, users, propensities="uniform")
    assert fb.evaluate([0.25, 0.75], log).value == pytest.approx(0.75, abs=0.01)
