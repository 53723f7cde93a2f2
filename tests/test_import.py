import subprocess
import sys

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


def test_every_public_name_resolves():
    assert all(getattr(fb, name) for name in fb.__all__)
    assert not hasattr(fb, "Missing")
