"""The main jobs, for an install with no extras: `python tests/installed.py`.

It needs no test tools, and writes only to a temporary folder.
"""

import subprocess
import sysconfig
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

import fastbandit as fb


def command(*arguments):
    program = Path(sysconfig.get_path("scripts"), "fastbandit")
    return subprocess.check_output([program, *arguments], text=True)


def learn_and_reload(policy, folder):
    for x in np.random.default_rng(0).random((500, 2)):
        arm = policy.select(x, ["bad", "good"])
        policy.update(arm, float(arm == "good"), x)
    policy.save(folder / "policy.fb")
    assert fb.load(folder / "policy.fb").select([0.5, 0.5], ["bad", "good"]) == "good"


def main(folder):
    assert Path(fb.__file__).is_relative_to(sysconfig.get_path("platlib")), "this is a checkout"
    assert version("fastbandit") == fb.__version__
    for policy in fb.LinUCB(2, seed=0), fb.Auto(2, seed=0):
        learn_and_reload(policy, folder)
    for log in folder / "day.txt.gz", folder / "day.csv":
        command("simulate", "--events", "20000", "--out", log)
        assert "thompson" in command("replay", log, "--policy", "linucb", "--policy", "thompson")
    print(fb.evaluate(fb.Random(), fb.read_log(folder / "day.csv")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
