import json
import os
import pty
import sys

import pytest

import fastbandit as fb
from fastbandit import progress
from fastbandit.cli import main
from fastbandit.cli.policies import POLICIES


@pytest.fixture
def run(capsys):
    def run_command(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return status, out, err

    return run_command


def test_with_no_log_it_replays_a_simulated_day(run):
    status, out, err = run("replay", "--events", 50_000, "--runs", 3)
    assert (status, err) == (0, "")
    assert out.startswith("A simulated news day: 50,000 events, 3 runs")
    assert all(word in out for word in ("CTR", "interval", "lift", "verdict", "events/s", "linucb"))


@pytest.mark.parametrize(
    "name", ["day.txt", "day.txt.gz", "day.csv", "day.parquet", "day.jsonl.zst"]
)
def test_a_written_day_replays_like_the_built_in_one(run, tmp_path, name):
    def figures(*source):
        options = "--policy", "LinUCB:alpha=0.1,ties=first", "--policy", "thompson:prior=(1,20)"
        results = json.loads(run("replay", *source, *options, "--json")[1])["results"]
        return [{**result, "events_per_second": 0} for result in results.values()]

    assert run("simulate", "--out", tmp_path / name, "--events", 3000)[0] == 0
    assert figures(tmp_path / name) == figures("--events", 3000)


def test_every_policy_replays_by_name(run):
    nested = "hierarchical:router=thompson(half_life=50),experts=[lints,mlp(loss=squared)]"
    options = [part for name in (*POLICIES, nested) for part in ("--policy", name)]
    status, out, _ = run("replay", "--events", 2000, "--runs", 2, "--json", *options)
    results = json.loads(out)["results"]
    assert (status, list(results)) == (0, [*POLICIES, nested])
    assert all(60 < result["n_matched"] < 140 for result in results.values())


def test_the_thesis_runs_on_simulated_days_and_on_logs_alike(run, tmp_path):
    for day in 0, 1:
        run("simulate", "--out", tmp_path / f"{day}.txt", "--events", 3000, "--seed", day)
    simulated, logged = (
        json.loads(run("bench", "thesis", "--json", *source)[1])
        for source in (["--days", 2, "--events", 3000], sorted(tmp_path.iterdir()))
    )
    assert (simulated["simulated"], logged["simulated"]) == (True, False)
    assert simulated["rows"] == logged["rows"]
    out = run("bench", "thesis", tmp_path / "0.txt", "--runs", 2)[1]
    assert all(part in out for part in ("P = N = 1", "Two-level", "policy_gradient", "6.75%"))


def test_simulate_pairs_policies_in_an_environment(run):
    arguments = "simulate", "--env", "bernoulli:rates=[0.1,0.9],delay=3", "--steps", 500
    results = json.loads(run(*arguments, "--json")[1])["results"]
    assert "linucb" not in results
    assert results["thompson"]["gain_interval"][0] > 150
    assert "gain over random" in run(*arguments)[1]


def test_tune_crosses_grids(run):
    grids = "--grid", "alpha=0.1,1", "--grid", "ties=[first, random]"
    found = json.loads(run("tune", "--events", 4000, "--policy", "ucb1", *grids, "--json")[1])
    assert (len(found["table"]["results"]), found["result"]["n_events"]) == (4, 2000)
    assert "alpha=" in run("tune", "--events", 4000)[1]


def test_a_saved_file_that_holds_no_policy_is_named(run, tmp_path):
    fb.feed.InterestSelector().save(saved := tmp_path / "interests.fb")
    status, _, error = run("replay", "--policy", saved)
    assert (status, "got InterestSelector" in error) == (2, True)


def test_evaluate_judges_a_saved_policy_whole_and_a_named_one_on_the_later_part(run, tmp_path):
    fb.Random().save(saved := tmp_path / "random.fb")
    for policy, events in (saved, 4000), ("linucb", 2000):
        out = run(
            "evaluate", "--events", 4000, "--policy", policy, "--estimator", "SNIPS", "--json"
        )[1]
        result = json.loads(out)["results"][str(policy)]
        assert (result["n_events"], result["estimator"]) == (events, "snips")


def test_options_name_a_tables_columns(run, tmp_path):
    rows = [f"ad{i % 2};{i % 2};{i % 7};{'ab'[i % 3 > 0]}" for i in range(400)]
    (tmp_path / "ads.csv").write_text("\n".join(["ad;sold;age;os", *rows]))
    columns = tmp_path / "ads.csv", "--arm", "ad", "--reward", "sold", "--propensity", "uniform"
    assert "linucb" not in run("replay", *columns)[1]
    assert "--features" in run("replay", *columns, "--policy", "linucb")[2]
    out = run("replay", *columns, "--features", "age, os", "--json")[1]
    assert json.loads(out)["results"]["linucb"]["verdict"] == "better"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay absent.csv", "absent.csv: no such file"),
        ("replay .", "folder"),
        ("replay --policy best", "unknown policy 'best'"),
        ("replay --policy linucb:beta=1", "it takes alpha, l2"),
        ("replay --policy linucb:alpha=high", "alpha must be a number"),
        ("replay --policy linucb:alpha=exit()", "settings such as"),
        ("replay --policy linucb:l2=1,l2=2", "each once"),
        ("replay --policy random --policy random", "given twice"),
        ("replay --runs many", "not a valid integer"),
        ("replay --events 0", "events must be"),
        ("replay --arm ad", "no log was given"),
        ("simulate --out day.txt --policy random", "takes no policy"),
        ("simulate --env casino", "unknown environment"),
        ("simulate --env bernoulli", "rates"),
        ("simulate --env gaussian --policy linucb", "needs features"),
        ("tune --events 99 --grid alpha", "a grid such as"),
        ("tune --events 99 --grid beta=1,2", "it takes alpha"),
        ("evaluate --estimator best", "not one of"),
        ("evaluate --policy absent.fb", "absent.fb"),
        ("simulate --events 9 --out day.xlsx", "can't tell a format"),
        ("simulate --events 9 --out absent/day.txt", "no folder"),
        ("reply", "No such command"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(run, arguments, message):
    status, out, err = run(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_progress_shows_on_a_terminal_only(run, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    arguments = "replay", "--events", 100_000
    assert run(*arguments)[2] == ""
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        run(*arguments)
        assert b"Replaying" in os.read(screen, 4096)
    os.close(screen)


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("random_all", "38 clicks can't rank policies"), ("bts_all", "of 10,000 rows survived")],
)
def test_the_open_bandit_samples_are_inconclusive(run, real_data, name, phrase):
    log = real_data / f"obd/{name}.csv.gz"
    status, out, _ = run("replay", log, "--policy", "linucb", "--policy", "thompson")
    assert status == 0
    assert phrase in out
    assert "inconclusive" in out
    assert "better" not in out


def test_the_line_up_suits_the_log_and_features_can_be_typed(run, tmp_path):
    rows = [f"{i % 2},{29.5 * (i % 2)},{i % 3 or 'none'}" for i in range(400)]
    (tmp_path / "sales.csv").write_text("\n".join(["arm,reward,zone", *rows]))
    command = "replay", tmp_path / "sales.csv", "--propensity", "uniform", "--features"
    assert "--features zone:str" in run(*command, "zone")[2]
    assert "is the reward" in run(*command, "reward")[2]
    results = json.loads(run(*command, "zone:str", "--json")[1])["results"]
    assert "linucb" in results
    assert "thompson" not in results
