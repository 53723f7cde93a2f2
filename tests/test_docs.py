"""Every example in a docstring, the README or the manual runs as written."""

import doctest
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import fastbandit as fb
from fastbandit.evaluation.news import news_day
from fastbandit.logs.r6_writing import write_r6a

ROOT = Path(__file__).parent.parent
PAGES = [p for p in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if "```python" in p.read_text()]


def test_docstrings():
    modules = pkgutil.walk_packages(fb.__path__, "fastbandit.")
    results = [doctest.testmod(import_module(module.name)) for module in modules]
    assert sum(result.attempted for result in results) > 10
    assert not any(result.failed for result in results)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_r6a(news_day(2000), tmp_path / "day.txt.gz")
    rows = [f"{i % 2},{i % 3 == 0},0.5,{i},g{i % 4}" for i in range(50)]
    Path("clicks.csv").write_text("\n".join(["ad,clicked,p,age,geo_city", *rows]))
    names = {"fb": fb}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(example, names)
    assert any(isinstance(value, fb.Policy | fb.Log | fb.rl.Agent) for value in names.values())
