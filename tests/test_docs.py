"""Every example in a docstring, the README or the manual runs, and every link leads somewhere."""

import doctest
import glob
import pkgutil
import re
import shlex
import threading
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

import fastbandit as fb
from fastbandit.cli import main
from fastbandit.evaluation.news import news_day
from fastbandit.logs.r6_writing import write_r6a

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
REDIS_URL = re.compile(r"redis://[\w.:]+")
# What makes a command's simulated day or world small.
SMALL = {"bench": "--days 1 --runs 1 --events 3000"} | dict.fromkeys(
    ("evaluate", "replay", "report", "simulate", "tune"), "--events 3000"
)


def examples(page, language):
    return [code for kind, code in BLOCK.findall(page.read_text()) if kind == language]


def prose(page):
    return BLOCK.sub("", page.read_text())


def commands():
    lines = "".join(code for page in PAGES for code in examples(page, "sh")).replace("\\\n", "")
    found = (line.partition(" #")[0].strip() for line in lines.splitlines())
    return sorted({line for line in found if line.startswith("fastbandit ")})


@pytest.fixture
def staged(request, tmp_path, monkeypatch):
    """Makes the files that examples name. Its function points one at a Redis of our own."""
    monkeypatch.chdir(tmp_path)
    day = news_day(2000)
    for name, log in ("day", day), ("day1", day[:1000]), ("day2", day[1000:]):
        write_r6a(log, tmp_path / f"{name}.txt.gz")
    rows = [f"{i % 2},{i % 3 == 0},0.5,{i},g{i % 4},d{i % 5}" for i in range(500)]
    Path("clicks.csv").write_text("\n".join(["ad,clicked,p,age,geo_city,device", *rows]))
    return lambda code: REDIS_URL.sub(lambda _: request.getfixturevalue("redis_server").url, code)


def test_docstrings():
    modules = pkgutil.walk_packages(fb.__path__, "fastbandit.")
    results = [doctest.testmod(import_module(module.name)) for module in modules]
    assert sum(result.attempted for result in results) > 10
    assert not any(result.failed for result in results)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p, "python")], ids=lambda p: p.name)
def test_pages(page, staged):
    names = {"fb": fb}
    for example in examples(page, "python"):
        exec(staged(example), names)
    assert any(isinstance(value, fb.Policy | fb.Log | fb.rl.Agent) for value in names.values())


@pytest.mark.parametrize("line", commands())
def test_commands(line, staged, monkeypatch):
    @contextmanager
    def briefly(stop):
        threading.Timer(0.3, stop).start()
        yield

    monkeypatch.setattr("fastbandit.cli.services.until_signalled", briefly)
    day = news_day(2000)
    Path("state/log").mkdir(parents=True)
    for path in "clicks.parquet", "state/log/1.parquet":
        day.write(path)
    for path in "live.fb", "candidate.fb":
        fb.LinUCB(day.features, epsilon=0.1).save(path)

    words = [path for word in shlex.split(staged(line))[1:] for path in glob.glob(word) or [word]]
    if words[0] == "simulate" or not any(Path(word).exists() for word in words):
        words += SMALL.get(words[0], "").split()
    assert main(words) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_is_in_a_language_that_goes_unrun(page):
    assert {kind for kind, _ in BLOCK.findall(page.read_text())} <= {"python", "sh", "text", ""}
    assert "```" not in prose(page)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
