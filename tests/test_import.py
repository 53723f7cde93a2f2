import re
import subprocess
import sys
from pathlib import Path

import pytest

import fastbandit as fb


def test_deciding_loads_nothing_but_numpy():
    script = """
import sys, numpy
before = set(sys.modules)
import fastbandit as fb
fb.LinUCB(2).select([0, 1], ["a", "b"]), fb.Thompson().select(None, ["a", "b"])
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    others = {name for name in loaded if "cython" not in name} - {"numpy"}
    assert others == {"fastbandit", "fastbandit_kernels"}


def test_the_commands_and_the_core_load_no_application():
    script = """
import sys, fastbandit as fb, fastbandit.cli
fb.load, fb.replay, fb.evaluate, fb.serving
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"fastbandit.deep", "fastbandit.feed", "fastbandit.rl", "jax"} & set(loaded)


def test_cython_kernels_import_nothing_from_fastbandit():
    """import-linter, which holds the Python files to their layers, can't read these."""
    kernels = Path(__file__).parent.parent / "kernels/fastbandit_kernels"
    sources = [path for kind in ("pyx", "pxd", "pxi", "pyi") for path in kernels.glob(f"*.{kind}")]
    upward = re.compile(r"^\s*(from|c?import) fastbandit\b", re.MULTILINE)
    assert sources
    assert [path.name for path in sources if upward.search(path.read_text())] == []


@pytest.mark.parametrize("room", [100, 10**9])
def test_numba_caches_where_it_has_room_and_runs_where_it_has_none(room, tmp_path, monkeypatch):
    script = f"""
import resource, fastbandit as fb
from fastbandit.evaluation.news import news_day
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
fb.evaluate(fb.Random(), news_day(500), estimator="ips")
"""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    subprocess.run([sys.executable, "-B", "-c", script], check=True, capture_output=True)
    assert any(tmp_path.rglob("*.nbc")) == (room > 100)


def test_every_public_name_resolves():
    assert all(getattr(fb, name) for name in fb.__all__)
    assert not hasattr(fb, "Missing")
