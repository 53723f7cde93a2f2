import json
import pickle
import subprocess
import sys
import tracemalloc
from collections import defaultdict
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import fastbandit as fb
from fastbandit.cli import main
from fastbandit.evaluation import traffic
from fastbandit.evaluation.news import news_day
from fastbandit.evaluation.origin import retrace
from fastbandit.logs import r6
from fastbandit.logs.r6_writing import write_r6a
from fastbandit.report import counts, page, survey
from fastbandit.report.advice import advise
from fastbandit.report.catalogue import DRAWINGS
from fastbandit.report.labels import short_labels, width
from fastbandit.report.study import Study
from fastbandit.report.timeline import Timeline

MIDNIGHT = 1_700_006_400


@pytest.fixture(autouse=True)
def few_users(monkeypatch):
    monkeypatch.setattr(survey, "USERS", 60)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.figures, self.text = set(), [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key.endswith(("href", "src"))]
        if tag == "figure":
            self.figures.append(dict(attributes)["id"])

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def written(tmp_path):
    def write(comparison):
        comparison.report(tmp_path / "report.html")
        return Page(tmp_path / "report.html")

    return write


def two_level(features, experts=2):
    return fb.Hierarchical(fb.LinUCB(features), [fb.LinUCB(features)] * experts)


def plain_log(events=3000, arms="abc", **options):
    rng = np.random.default_rng(0)
    shown = rng.integers(len(arms), size=events)
    columns = {"rewards": rng.random(events) < 0.1 + 0.5 * (shown == 0), "propensities": "uniform"}
    return fb.Log([arms[place] for place in shown], **columns | options)


def awkward_log(events=6000):
    """A day that is weighted and not uniform, with negative rewards, and a pool that changes."""
    rng = np.random.default_rng(1)
    times = MIDNIGHT + np.sort(rng.integers(86_400, size=events))
    pools = [["a", "b"] if t < MIDNIGHT + 30_000 else ["b", "c", "d"] for t in times]
    chances = [{2: [0.7, 0.3], 3: [0.2, 0.3, 0.5]}[len(pool)] for pool in pools]
    places = [rng.choice(len(chance), p=chance) for chance in chances]
    return fb.Log(
        [pool[place] for pool, place in zip(pools, places, strict=True)],
        rng.normal(places, 1) - 2,
        rng.random((events, 2)),
        candidates=pools,
        propensities=[chance[place] for chance, place in zip(chances, places, strict=True)],
        timestamps=times,
        weights=rng.integers(1, 3, events),
    )


def assert_sums(cells, entries):
    weights, rewards = np.zeros((2, *cells.weight.shape))
    for place, weight, reward in entries:
        weights[place] += weight
        rewards[place] += weight * reward
    assert weights.any()
    np.testing.assert_allclose(cells.weight, weights)
    np.testing.assert_allclose(cells.reward, rewards, atol=1e-9)


def test_the_counts_equal_a_slow_count(monkeypatch):
    monkeypatch.setattr(traffic, "STRETCH_NUMBERS", 1400)
    log = awkward_log()
    result = fb.replay(two_level(2), log, runs=3, delay=5)
    study = Study(result._alone())
    (policy,) = study.policies.values()
    arms = [study.survey.arms.index(arm) for arm in log.arms]
    halves = [int(time - MIDNIGHT) // 1800 for time in log.timestamps]
    cells = [(arm, half // 2) for arm, half in zip(arms, halves, strict=True)]
    sizes, inverse = np.array(list(map(len, log.candidates))), log.weights / log.propensities
    assert_sums(study.log.by_arm, zip(cells, inverse, log.rewards, strict=True))
    assert_sums(study.log.random, zip(halves, inverse / sizes, log.rewards, strict=True))

    matched, first = defaultdict(list), 0
    for stretch, matches in retrace({"": result._origin}, 3):
        for run, (rows, routes) in enumerate(matches[""]):
            for row, route in zip(first + rows, routes, strict=True):
                matched[policy.whole].append(row)
                if run == 0:
                    matched[policy.experts[f"expert {route}"]].append(row)
        first += len(stretch)
    assert len(matched) == 3
    for earnings, rows in matched.items():
        for sums, places in (earnings.by_arm, cells), (earnings.by_half, halves):
            assert_sums(sums, [(places[row], sizes[row], log.rewards[row]) for row in rows])
    whole = policy.whole.by_half
    assert whole.reward.sum() / whole.weight.sum() == pytest.approx(result.value)
    # Rewards are negative, so the curve is a difference.
    np.testing.assert_allclose(
        study.against_random(policy.whole), whole.means() - study.log.random.means()
    )
    own, *experts = (chooser.shares.sum(0) for chooser in study.choosers)
    np.testing.assert_allclose([own, sum(experts)], 1)

    starts, _, changes, _ = study.log.pool
    found = {
        (study.survey.arms[arm], changes[arm, tick], starts[tick + 1] - MIDNIGHT)
        for arm, tick in np.argwhere(changes)
    }
    assert found == {("a", -1, 30_000), ("c", 1, 30_000), ("d", 1, 30_000)}
    users = log.contexts[study.survey.user_rows]
    np.testing.assert_array_equal(np.concatenate(study.log.users), users)
    assert policy.routes == [result.policies[0].router.select(x, [0, 1]) for x in users]


def test_a_targeting_logger_and_subsampling_leave_no_mark():
    rng = np.random.default_rng(0)
    is_keen = rng.random(200_000) < 0.5
    chance_of_a = np.where(is_keen, 0.9, 0.3)
    is_a = rng.random(len(is_keen)) < chance_of_a
    clicks = rng.random(len(is_keen)) < np.where(is_a, 0.1 + 0.4 * is_keen, 0.1)
    log = fb.Log(
        np.where(is_a, "a", "b"),
        clicks,
        propensities=np.where(is_a, chance_of_a, 1 - chance_of_a),
        weights=np.where(clicks, 1, 2),
    )[clicks | (rng.random(len(clicks)) < 0.5)]
    study = Study(fb.compare({"random": fb.Random(), "greedy": fb.UCB1(0.3)}, log, runs=2))
    np.testing.assert_allclose(study.log.by_arm.means()[study.arms].mean(1), [0.3, 0.1], atol=0.01)
    lifts = [np.nanmean(study.against_random(each.whole)) for each in study.policies.values()]
    np.testing.assert_allclose(lifts, [1, 1.5], atol=0.1)


def test_a_streamed_file_counts_like_the_log_in_steady_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(r6, "STRETCH_EVENTS", 2000)

    def streamed(events):
        write_r6a(news_day(events), tmp_path / "day.txt")
        comparison = fb.compare({"two": two_level(5)}, tmp_path / "day.txt", runs=1)
        tracemalloc.start()
        study, (_, peak) = Study(comparison), tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return comparison, study, peak

    (_, _, large), (_, study, small) = streamed(80_000), streamed(20_000)
    assert large < small + 300_000
    held = Study(fb.compare({"two": two_level(5)}, fb.read_log(tmp_path / "day.txt"), runs=1))
    np.testing.assert_array_equal(study.log.offered, held.log.offered)
    assert study.policies["two"].routes == held.policies["two"].routes
    for ours, theirs in zip(study.choosers, held.choosers, strict=True):
        np.testing.assert_allclose(ours.earnings.by_arm.reward, theirs.earnings.by_arm.reward)

    comparison = fb.compare({"random": fb.Random()}, tmp_path / "day.txt", runs=1)
    write_r6a(news_day(100), tmp_path / "day.txt")
    with pytest.raises(ValueError, match="had 20,000 events and now has 100"):
        comparison.plot()


def test_plots_replay_once_and_leave_matplotlib_alone(monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr(counts, "retrace", lambda *given: calls.append(1) or retrace(*given))
    log = plain_log(contexts=np.random.default_rng(0).random((3000, 2)))
    comparison = fb.compare({"random": fb.Random(), "two": two_level(2, 10)}, log, runs=2)
    settings = matplotlib.rcParams.copy()
    figures = comparison.plot()
    assert list(figures) == list(DRAWINGS)
    assert all(isinstance(figure, Figure) and figure.get_suptitle() for figure in figures.values())
    assert "experts 7 to 9" in comparison["two"].plot("relative_ctr")._repr_svg_()
    figures["users"].savefig(tmp_path / "users.png")
    assert calls == [1]
    assert dict.items(matplotlib.rcParams) == dict.items(settings)
    assert pickle.loads(pickle.dumps(comparison))["two"]._origin is None
    with pytest.raises(ValueError, match="unknown figure 'ctr': expected one of estimates"):
        comparison.plot("ctr")


def test_without_an_origin_there_are_tables_only(written):
    comparison = fb.compare({"thompson": fb.Thompson()}, plain_log(), runs=2)
    unpickled = pickle.loads(pickle.dumps(comparison))
    with pytest.raises(ValueError, match="straight from replay or compare"):
        unpickled["thompson"].plot()
    found = written(unpickled)
    assert ("table" in found.tags, found.figures) == (True, [])
    assert "Ship thompson" in found.text
    other = fb.replay(fb.Random(), plain_log(100))
    with pytest.raises(ValueError, match="one call of compare"):
        replace(comparison, results={**comparison, "other": other}).plot()


def test_names_stay_text(written):
    arms = ["<script>alert(1)</script>", "$\\x{$", "汽车之家", "a\nb\0\ud800"]
    arms += [f"{'x' * 500}{middle}{'y' * 500}" for middle in "12"]
    names = ["<img src=//x>", "$y$ 两层", "_" + "长" * 200]
    log = plain_log(arms=arms, contexts=np.random.default_rng(0).random((3000, 1)))
    found = written(fb.compare({name: two_level(1, 1) for name in names}, log, runs=1))
    assert not found.tags & {"script", "img"}
    assert all(link.startswith(("#", "data:")) for link in found.links)
    assert all(name in found.text for name in (*names, *arms[:3], *arms[4:], r"a\nb\x00\ud800"))
    labels = short_labels([*arms, *names, 1, "1"], 18)
    assert len(set(labels)) == len(labels)
    assert max(map(width, labels)) <= 18


class First:
    def select(self, x, candidates):
        return candidates[0]

    def update(self, arm, reward, x):
        pass


def personal_log():
    pairs = np.random.default_rng(0).random((400, 6)).argsort(1)[:, :2].tolist()
    return fb.Log([a for a, _ in pairs], [1, 0] * 200, candidates=pairs, propensities="uniform")


HARD_LOGS = {
    "these 48 got the most traffic": lambda: plain_log(20_000, range(1000)),
    "too few rows": lambda: plain_log(1),
    "2 users": lambda: plain_log(2, contexts=[[0], [1]]),
    "0 clicks can't rank": lambda: plain_log(rewards=np.zeros(3000)),
    "less that of random": lambda: plain_log(rewards=np.full(3000, -2.0)),
    "Mean reward relative to random": lambda: plain_log(rewards=np.arange(3000) * 1e9),
    "features that differ": lambda: plain_log(contexts=np.ones((3000, 2))),
    "60 users": lambda: plain_log(contexts={"device": ["ios", "web"] * 1500}),
    "no usable times": lambda: plain_log(timestamps=np.arange(3000) + 1.7e12),
    "come and go too often": personal_log,
}


@pytest.mark.parametrize("words", HARD_LOGS)
def test_hard_logs(written, tmp_path, words):
    found = written(fb.compare({"own": First(), 7: fb.UCB1()}, HARD_LOGS[words](), runs=2))
    assert words in found.text
    assert set(DRAWINGS) - set(found.figures) <= {"users"}
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


@pytest.mark.parametrize(
    ("span", "period", "half"),
    [
        (0, "period of 40 events", "period of 20 events"),
        (60, "period of 2 seconds", "second"),
        (86_399, "hour", "half hour"),
        (365 * 86_400, "period of 2 weeks", "week"),
        (2e10, "period of 2,048 weeks", "period of 1,024 weeks"),
    ],
)
def test_periods_suit_the_log(span, period, half):
    timeline = Timeline.over((MIDNIGHT, MIDNIGHT + span), 1000, 32)
    assert (timeline.length(1), timeline.length(2)) == (period, half)
    labels = timeline.marks(60).values()
    assert len(labels) >= 2
    assert len(" ".join(labels)) <= 66


def test_the_advice():
    def headline(log, **policies):
        return advise(fb.compare(policies, log, runs=5)).headline

    log = plain_log()
    assert headline(log, random=fb.Random(), ts=fb.Thompson()) == "Ship ts"
    assert headline(log, ts=fb.Thompson(), random=fb.Random()) == "Ship ts"
    assert headline(log, r=fb.Random(), a=First(), b=First()).endswith("lead is not certain")
    assert headline(log, random=fb.Random()) == "This log can't tell which policy to ship"
    assert headline(plain_log(arms="cba"), first=First()) == "Keep the logger"


def test_a_failure_leaves_the_old_page(tmp_path, monkeypatch):
    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(page, "draw", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fb.compare({"random": fb.Random()}, plain_log(100)).report(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["report", "--events", "20000", "--runs", "2"]) == 0
    assert capsys.readouterr().out.endswith("Wrote report.html\n")
    found = Page(tmp_path / "report.html")
    assert found.figures == list(DRAWINGS)
    expected = "simulated", "by half hour", "the router's choice", "hierarchical, expert 1"
    assert all(words in found.text for words in (*expected, "withdrawn"))

    plain_log(300).write("clicks.csv")
    assert main(["report", "clicks.csv", "--out", "clicks.html", "--json"]) == 0
    assert "hierarchical" not in json.loads(capsys.readouterr().out)["results"]
    assert "simulated" not in Page(tmp_path / "clicks.html").text
    for out, words in ("clicks.csv", "overwrite the log"), ("no/page.html", "no folder"):
        assert main(["report", "clicks.csv", "--out", out]) == 2
        assert words in capsys.readouterr().err


def test_a_missing_extra_is_named_before_the_log_is_read(tmp_path):
    script = """
import sys
sys.modules["sklearn"] = None
from fastbandit.cli import main
sys.exit(main(["report", "absent.csv"]))
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert done.stderr.endswith("pip install '.[report]'\n")
