"""Runs each target for a while. After a crash or a hang, FOLDER/case names the case."""

import argparse
import faulthandler
import itertools
import logging
import signal
import sys
import time
import traceback
from pathlib import Path

from fuzz.cases import TARGETS, is_accepted
from fuzz.damage import written

HANG_SECONDS = 30


def fuzz(target, first, seconds, folder):
    """Prints each distinct find, and returns their number."""
    finds, accepted, began = set(), 0, time.monotonic()
    for number in itertools.count(first):
        written(folder / "case", f"{target} --first {number} --seconds 0\n".encode())
        signal.alarm(HANG_SECONDS)
        try:
            accepted += is_accepted(target, number, folder)
        except Exception as error:
            origin = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
            if (find := (type(error), origin.filename, origin.lineno)) not in finds:
                finds.add(find)
                traceback.print_exception(error, limit=-4)
        if (spent := time.monotonic() - began) >= seconds:
            break
    counts = f"{number + 1 - first:,} cases, {accepted:,} accepted, {len(finds)} finds"
    print(f"{target}: {spent:.0f} s, {counts}", flush=True)
    return len(finds)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
parser.add_argument("--seconds", type=float, default=30, help="for each target")
parser.add_argument("--first", type=int, default=0, help="the first case's number")
parser.add_argument("--folder", type=Path, default=Path("build/fuzz"), help="for the inputs")
options = parser.parse_args()
options.folder.mkdir(parents=True, exist_ok=True)
logging.disable()  # the learner warns of each event that it rejects
faulthandler.register(signal.SIGALRM, chain=True)
found = [fuzz(name, options.first, options.seconds, options.folder) for name in options.targets]
sys.exit(any(found))
