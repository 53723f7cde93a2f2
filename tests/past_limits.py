"""Input past each limit that the docs state. As a script, it tries them all under a memory cap.

It prints a line of JSON for each: its name, what it raised, and the seconds that took.
"""

import gzip
import json
import resource
import struct
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from fuzz.saved import FILES, packed, unpacked
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

import fastbandit as fb
from fastbandit import environments, rl
from fastbandit.compat import mabwiser
from fastbandit.evaluation.news import news_day
from fastbandit.feed import InterestSelector, QuotaTuner
from fastbandit.policies.auto import MAX_COLUMNS
from fastbandit.saving import container
from fastbandit.serving.wire import snapshot

HEADROOM = 1 << 30  # of address space, beyond what the libraries have mapped
HUGE = 10**10
LOG = fb.Log(["a", "b"] * 5, [0, 1] * 5, propensities="uniform")
WIDE_LOG = fb.Log([0], [1], np.ones((1, 1000)), propensities="uniform")
COIN, TWO = environments.Bernoulli([0.5, 0.5]), Discrete(2)
LATE = environments.NewsDay(delay=10**7)


def numbers(count):
    return {f"n{at}": float for at in range(count)}


def categories(count):
    return {f"c{at}": ["y", "n"] for at in range(count)}


def wide_batch(policy, arms):
    policy.update_batch(range(arms), np.ones(arms), np.ones((arms, policy.features)))


def trained(features, arms):
    wide_batch(policy := fb.LinUCB(features), arms)
    return policy


def nested(policy, times):
    return fb.Hierarchical(fb.Random(), [policy] * times)


# By name: part of the message, and the call.
CALLS = {
    "columns": ("4,096", lambda: fb.LinUCB(4097)),
    "columns, by far": ("4,096", lambda: fb.LinUCB(HUGE)),
    "named numbers": ("4,096", lambda: fb.LinUCB(numbers(100_000))),
    "categories": ("4,096", lambda: fb.LinUCB({"c": range(4097)})),
    "categories, by far": ("4,096", lambda: fb.LinUCB({"c": range(HUGE)})),
    "many wide categories": (
        "4,096",
        lambda: fb.LinUCB(dict.fromkeys(numbers(100_000), range(4000))),
    ),
    "a log's categories": (
        "4,096",
        lambda: fb.Log([1] * 10**5, [0] * 10**5, {"c": list(map(str, range(10**5)))}).contexts,
    ),
    "a hybrid's product": ("4,096", lambda: fb.HybridLinUCB(4000, 4000)),
    "Auto's columns": ("Auto's limit", lambda: fb.Auto(MAX_COLUMNS + 1)),
    "MABWiser's columns": (
        "4,096",
        lambda: mabwiser.MAB([1], mabwiser.LearningPolicy.LinUCB()).fit(
            [1], [1], np.ones((1, 100_000))
        ),
    ),
    "model bytes": ("16 GiB", lambda: wide_batch(fb.LinUCB(1000), 5000)),
    "model bytes, fading": ("16 GiB", lambda: wide_batch(fb.LinUCB(1000, half_life=9), 5000)),
    "model bytes, described": (
        "16 GiB",
        lambda: fb.HybridLinUCB(1000, 1).add_arms({arm: [1] for arm in range(5000)}),
    ),
    "model bytes, experts": ("16 GiB", lambda: nested(fb.LinUCB(4096), 1000)),
    "model bytes, memory": ("16 GiB", lambda: fb.NeuralLinear(4096, memory=10**6)),
    "replay's copies": (
        "16 GiB",
        lambda: fb.replay(trained(1000, 1), WIDE_LOG, runs=10_000),
    ),
    "delayed runs": (
        "too much memory",
        lambda: fb.simulate(fb.LinUCB(5), LATE, 10**7, runs=10_000),
    ),
    "experts": ("1,000", lambda: nested(fb.Random(), 1001)),
    "a feature": ("1e30", lambda: fb.LinUCB(1).update("a", 1, [1.1e30])),
    "a reward": ("1e30", lambda: fb.UCB1().update("a", 1.1e30)),
    "a weight": ("1e30", lambda: fb.UCB1().update("a", 1, weight=1.1e30)),
    "l2": ("1e-30", lambda: fb.LinUCB(1, l2=1e-31)),
    "layers": ("16", lambda: fb.MLPBandit(1, hidden=[1] * 17)),
    "units": ("4,096", lambda: fb.MLPBandit(1, hidden=4097)),
    "weights": ("50,000,000", lambda: fb.MLPBandit(4096, hidden=[4096] * 16)),
    "weights, deep": ("50,000,000", lambda: fb.WideDeepBandit(4096, hidden=[4096] * 16)),
    "crosses": ("4,096", lambda: fb.WideDeepBandit(categories(2000))),
    "buckets": ("1,048,576", lambda: fb.WideDeepBandit(1, buckets=2**20 + 1)),
    "embedding": ("64", lambda: fb.WideDeepBandit(1, embedding=65)),
    "gradient steps": ("1,000", lambda: fb.MLPBandit(1, positive_steps=1001)),
    "remembered events": ("100,000,000", lambda: fb.NeuralLinear(1, memory=10**8 + 1)),
    "runs": ("10,000", lambda: fb.replay(fb.Random(), LOG, runs=10_001)),
    "a day's events": ("50,000,000", lambda: news_day(50_000_001)),
    "a grid": (
        "10,000",
        lambda: fb.tune(fb.UCB1(), LOG, dict.fromkeys(["alpha", "epsilon", "seed"], range(5000))),
    ),
    "simulated runs": ("10,000", lambda: fb.simulate(fb.Random(), COIN, 1, runs=10_001)),
    "simulated steps": ("1,000,000,000,000", lambda: fb.simulate(fb.Random(), COIN, 10**12 + 1)),
    "simulated arms": ("1,000,000", lambda: environments.Gaussian(HUGE)),
    "listed arms": ("1,000,000", lambda: environments.Bernoulli(np.zeros(10**6 + 1))),
    "a delay": ("10,000,000", lambda: environments.Gaussian(delay=10**7 + 1)),
    "a user's tags": ("10,000", lambda: InterestSelector(max_tags=10_001)),
    "a tag's views": ("10,000,000", lambda: InterestSelector().add("ann", {"a": (HUGE, 0)})),
    "channels": ("100", lambda: QuotaTuner(numbers(101), 1000)),
    "a budget": ("1,000,000", lambda: QuotaTuner(["a"], 10**6 + 1)),
    "a table": ("50,000,000", lambda: rl.QLearning(Discrete(HUGE), TWO)),
    "a table, by far": ("50,000,000", lambda: rl.QLearning(MultiDiscrete([99] * 10**5), TWO)),
    "a page": ("1000", lambda: rl.PageValues(TWO, MultiDiscrete([2000] * 1001))),
    "a page of one": ("from 2", lambda: rl.PageValues(TWO, MultiDiscrete([5]))),
    "a space": ("100,000", lambda: rl.DQN(MultiBinary(HUGE), TWO)),
    "an agent's layers": ("16", lambda: rl.DQN(TWO, TWO, hidden=[1] * 17)),
    "an agent's weights": ("50,000,000", lambda: rl.DQN(TWO, TWO, hidden=[4096] * 16)),
    "an agent's categories": ("4,096", lambda: rl.DQN(Discrete(4097), TWO)),
    "an agent's outputs": ("4,096", lambda: rl.DQN(TWO, Discrete(4096))),
    "an agent's memory": ("memory", lambda: rl.DQN(Box(0, 1, (1000,)), TWO, memory=10**6)),
    "an agent's reward": ("1e+15", lambda: rl.QLearning(TWO, TWO).update(0, 0, 2e15, 0, True)),
    "an agent's steps": ("1,000,000,000", lambda: rl.QLearning(TWO, TWO).train(None, HUGE)),
    "a table's outcomes": ("4,000,000", lambda: rl.FiniteEnv([[[(1, 0, 0, True)]] * 2001] * 2000)),
    "a visit's items": ("1,000", lambda: rl.Visit(1001)),
    "a visit's memory": ("20", lambda: rl.Visit(memory=21)),
}

# By extension: the lines before one that is too long, and how that one starts.
STARTS = {
    "r6": b"1 7 0 |user 1 |7\n1 7 0 |user ",
    "vw": b"1:0:0.5 | a\n1:0:0.5 | ",
    "dsjson": b'{"c":"',
    "csv": b"arm,reward\na,1\n",
    "tsv": b"",
    "jsonl": b'{"arm":"a","reward":1}\n{"arm":"',
}


def long_line(extension, path):
    path.write_bytes(STARTS[extension] + b"a" * (17 << 20) + b"\n")


def unended_line(path):
    path.write_bytes(STARTS["csv"] + b"a" * (33 << 20))


def packed_line(extension, path):
    """Two megabytes that unpack to a line of twice the headroom."""
    piece = gzip.compress(b"a" * (HEADROOM >> 7))
    path.write_bytes(gzip.compress(STARTS[extension]) + piece * 256)


def late_header(path):
    path.write_text("title\n" * 100 + "arm,reward\na,1\n")


def repetitive(start, piece, path):
    """A first line on which a careless pattern for telling formats apart would backtrack."""
    path.write_bytes(start + piece * (65_000 // len(piece)) + b"x")


def claimed(header_bytes, array_bytes, path):
    path.write_bytes(container.MAGIC + struct.pack("<IQQ", 1, header_bytes, array_bytes) + b"{}")


def with_settings(kind, settings, path):
    header, arrays = unpacked(FILES[kind].read_bytes())
    header["policy"]["settings"] |= settings
    path.write_bytes(packed(header, arrays))


WIDEST = {"class": "LinUCB", "settings": {"features": 4096}}
SAVED_SETTINGS = {
    "experts": ("16 GiB", "Hierarchical", {"router": WIDEST, "experts": [WIDEST] * 1000}),
    "features": ("4,096", "LinUCB", {"features": HUGE}),
    "memory": ("16 GiB", "NeuralLinear", {"features": 4096, "memory": 10**6}),
    "replay-memory": ("memory", "DQN", {"memory": HUGE}),
}
# By file name: part of the message, and what writes the file.
INPUTS = {
    **{f"line.{ext}": ("16 MiB", partial(long_line, ext)) for ext in STARTS},
    **{f"line.{ext}.gz": ("16 MiB", partial(packed_line, ext)) for ext in STARTS},
    "unended.csv": ("16 MiB", unended_line),
    "totals.csv": ("250,000,000", lambda path: path.write_text(f"arm,reward,impr\na,5,{HUGE}\n")),
    "late-header.csv": ("column", late_header),
    "colons.txt": ("column", partial(repetitive, b"1", b":")),
    "spaces.txt": ("column", partial(repetitive, b"shared", b" ")),
    "labels.txt": ("column", partial(repetitive, b"{", b'"_label_cost":')),
    "header-size.fb": ("truncated", partial(claimed, 2**40, 0)),
    "array-size.fb": ("truncated", partial(claimed, 2, 2**63)),
    **{
        f"{name}.fb": (message, partial(with_settings, *change))
        for name, (message, *change) in SAVED_SETTINGS.items()
    },
}
# Calls on a model that takes a while to build.
BUILT = {"a snapshot": ("500 MiB", lambda: partial(snapshot, trained(1000, 135)))}
MESSAGES = {name: message for name, (message, _) in (CALLS | BUILT | INPUTS).items()}


def prepared(name, folder):
    if name in CALLS:
        return CALLS[name][1]
    if name in BUILT:
        return BUILT[name][1]()
    INPUTS[name][1](path := folder / name)
    return partial(fb.load if name.endswith(".fb") else fb.read_log, path)


def cap_memory(folder):
    """After the libraries have loaded, since their mappings vary with the machine."""
    (folder / "small.csv").write_text("arm,reward\na,1\n")
    fb.read_log(folder / "small.csv")
    rl.DQN(TWO, TWO)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + HEADROOM,) * 2)


def outcomes(folder):
    """From another process, since a cap can't be lifted."""
    printed = subprocess.check_output([sys.executable, __file__, folder], text=True, timeout=300)
    return [json.loads(line) for line in printed.splitlines()]


def main(folder):
    cap_memory(folder)
    for name in MESSAGES:
        call, raised, began = prepared(name, folder), "nothing", time.perf_counter()
        try:
            call()
        except Exception as error:
            raised = f"{type(error).__name__}: {error}"
        print(json.dumps([name, raised, time.perf_counter() - began]), flush=True)
        del call
        (folder / name).unlink(missing_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
