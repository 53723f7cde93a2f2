"""A 4.7-million-event R6A file from text to a result, and the cost of importing the package.

    python bench/full_day.py [FOLDER]

It writes 9 GB under FOLDER, or the temporary folder. Each job runs in a new process, three times.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

EVENTS = 4_700_000
TIMER = """
import time
{setup}
began = time.perf_counter()
{job}
seconds = time.perf_counter() - began
print(seconds, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
REPLAY = "import fastbandit as fb; fb.replay(fb.LinUCB(5), {}, runs=1)"
SWEEP = """
import fastbandit as fb
fb.tune(fb.LinUCB(5), {!r}, dict(alpha=numpy.geomspace(0.02, 2, 16), l2=[0.3, 1, 3, 10]))
"""


def report(name: str, job: str, setup: str = "import numpy", threads: int = 1) -> None:
    limits = dict.fromkeys(("FASTBANDIT_THREADS", "POLARS_MAX_THREADS"), str(threads))
    command = [sys.executable, "-c", TIMER.format(setup=setup, job=job)]
    options = {"env": os.environ | limits, "cwd": Path(__file__).parent}
    runs = [subprocess.check_output(command, **options).split() for _ in range(3)]
    seconds, kilobytes = min(float(run[0]) for run in runs), max(int(run[1]) for run in runs)
    memory = "" if "subprocess" in job else f"{kilobytes / 1024:,.0f}"
    print(f"| {name} | {seconds:.3f} | {memory} |", flush=True)


def main(folder: str) -> None:
    from fastbandit.evaluation.news import news_day
    from fastbandit.logs.r6_writing import write_r6a

    day, text = news_day(EVENTS), f"{folder}/day.txt"
    # One time throughout, so that the file can follow itself ten times and still be in order.
    day._columns["timestamps"] = day.timestamps.clip(max=day.timestamps[0])
    write_r6a(day, Path(text))
    subprocess.run(["gzip", "--keep", text], check=True)

    print("| Job | Seconds | Peak MB |\n|---|---:|---:|")
    report("NumPy alone, already imported", "pass")
    report(
        "`import fastbandit` and a first select",
        "import fastbandit as fb; fb.LinUCB(1).select([1], [0])",
    )
    read = f"polars.read_csv({text!r}, separator=' ', has_header=False, columns=list(range(10)), "
    read += "truncate_ragged_lines=True, infer_schema=False)"
    report("Polars reads the first ten fields, one thread", read, "import polars")
    report("Text to result, one thread", REPLAY.format([text]))
    report("Text to result, two threads", REPLAY.format([text]), threads=2)
    report("Ten such files, two threads", REPLAY.format([text] * 10), threads=2)
    for threads, words in (1, "one thread"), (2, "two threads"):
        report(f"`tune` of 64 settings, {words}", SWEEP.format(text), threads=threads)
    unzip = f"subprocess.run(['gzip', '-dc', {text + '.gz'!r}], stdout=subprocess.DEVNULL)"
    report("`gzip -dc` to /dev/null", unzip, "import subprocess")
    report("Gzipped text to result, one thread", REPLAY.format([text + ".gz"]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        main(scratch)
