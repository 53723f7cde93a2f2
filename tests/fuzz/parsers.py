"""Targets that read damaged text, and then use what was read."""

import gzip
import json
from functools import partial
from unittest.mock import patch

import numpy as np

import fastbandit as fb
from fastbandit.logs import lines
from fastbandit.logs.files import zstd
from fastbandit.logs.tabular.delimited import Delimited
from fastbandit.serving.ledger import Ledger
from fastbandit.serving.wire import Batch
from fuzz.damage import damaged_bytes, damaged_json, written

USER = b"|user 2:0.100000 3:0.2 4:3e-1 5:0.400000 6:10.50000 1:1.000000"
BLOCK = b"2:0.1 3:0.2 4:0.3 5:0.4 6:0.5 1:1"
R6A = b"".join(
    b"%d 7 %d %s |%d %s |7 %s\n" % (100 + n, n % 2, USER, 8 + n // 2, BLOCK, BLOCK)
    for n in range(3)
)
R6B = b"100 id-2 1 |user 1 136  9 |id-1 |id-2\n100 id-1 0 |user 2 1 |id-1  |id-2\n" * 2
CB = b"""2:1.5:0.25 |user age:30 city:oslo |page:2 long :3 :4
1:0:0.5 'second |user city=rome new
1:4 3:2:0.5 5 | a
7	2:nan:0.5 |n:nan a:nan b: 2 c:0x1f d:2e e:1,5
| b
"""
MULTI_LINE = b"""shared |user age:30
'tea |item hot price:2
7:-1:0.75 cola|item price:3

0:0:0.25 'tea |item price:2 hot
cola|item price:3
"""
DSJSON = b"""{"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 1, "pdrop": 0.1,
"Timestamp": "2020-01-01T00:00:00Z", "_skipLearn": false, "c": {"user": {"age": 30, "new": true,
"v": [0.5, 2], "_text": "a b"}, "city": "oslo", "_multi": [{"_tag": "a", "i": {"price": 2}},
{"_tag": "b", "j": [{"id": "x"}]}]}}""".replace(b"\n", b" ")
PLAIN_JSON = rb"""{"a": 1, "a": "x\"y", "tags": ["p", null, 2], "_own": {"k": [1, "]"]}, "_multi":
[{"i": false}, {"_label": "0:-1:0.5", "_tag": "b"}]}""".replace(b"\n", b" ")
TABLE = b'Clicks by day\n\narm,reward,"age, in years"\na,1,0.5\n"b\nc",0,2\n'
DECISION = {
    **{"id": "0" * 30, "time": 1.5, "arms": ["a", 3], "probabilities": [0.5, 1.0]},
    **{"x": {"n": 0.5, "c": "y"}, "candidates": ["a", "b", 3], "route": 1},
    "rules": {"reasons": ["best", "pin"], "barred": [["b"], None]},
}
EVENTS = [
    ["describe", ["a", "b"], [[0.5], [1]]],
    ["add", [3, 4]],
    ["shown", "0" * 30, 1.5, ["a", 3], [0.5, 1.0], {"n": 0.5, "c": "y"}, 0, 1, False],
    ["reward", "0" * 30, "a", 1.0, 2.0],
    ["reward", "1" * 30, 3, 1.0, 2.0],
    ["remove", [4], 3.0],
]


def read_text(rng, folder, samples):
    return _read(rng, folder, damaged_bytes(rng, rng.choice(samples)))


def read_dsjson(rng, folder):
    sound = rng.choice([DSJSON, PLAIN_JSON])
    return _read(rng, folder, b"\n".join(rng.sample([sound, damaged_json(rng, sound)], 2)))


def _read(rng, folder, data):
    name = "log.txt"
    if rng.random() < 0.1:
        ending, compress = rng.choice(
            [(".gz", partial(gzip.compress, mtime=0)), (".zst", zstd.compress)]
        )
        name, data = name + ending, compress(data)
        data = damaged_bytes(rng, data) if rng.random() < 0.5 else data
    # In a small buffer lines straddle reads, and a parser that reads too far leaves it.
    with patch.object(lines, "BUFFER_BYTES", rng.choice([7, 64, len(data) + 1])):
        log = fb.read_log(path := written(folder / name, data))
    assert len(log.arms) == len(log.rewards) == len(log.candidates) == len(log.propensities)
    assert not log.features or np.isfinite(log.contexts).all()
    assert np.isfinite(log.rewards).all()
    assert all(arm in offered for arm, offered in zip(log.arms, log.candidates, strict=True))
    if rng.random() < 0.05:
        fb.replay(fb.UCB1(), path, runs=1)  # which streams R6


def find_header(rng, folder):
    text = TABLE.replace(b",", rng.choice([b",", b";", b"\t", b"|", b" "]))
    path = written(folder / "log.csv", damaged_bytes(rng, text))
    assert Delimited(None, "log.csv", path, lambda names: "reward" in names).names
    if rng.random() < 0.02:  # starting DuckDB takes as long as a hundred cases
        assert np.isfinite(fb.read_log(path, features=[]).rewards).all()


def _joiner():
    features = {"n": float, "c": ["y", "z"]}
    experts = [fb.HybridLinUCB(features, 1), fb.LogisticUCB(features)]
    return fb.Joiner(fb.Hierarchical(fb.Thompson(), experts, seed=0), 10, idle=100)


def read_decision(rng, folder):
    decision = fb.Decision.from_json(damaged_json(rng, json.dumps(DECISION).encode()))
    assert fb.Decision.from_json(decision.to_json()) == decision
    assert all(arm in decision.eligible(slot) for slot, arm in enumerate(decision.arms))
    joiner = fb.Joiner(fb.Thompson(), 10)
    joiner.shown(decision)
    assert len(joiner.flush(decision.time + 11)) == len(decision.arms)


def read_batch(rng, folder):
    """Nothing in the stream may stop the learner, but word of a newer format."""
    text = Batch("w", 3, 5.0, 0, EVENTS, [("a", "b", 3)], 4).fields()["batch"].encode()
    ledger = Ledger(_joiner(), {}, 0)
    try:
        ledger.apply("6000-0", {b"batch": damaged_json(rng, text), b"behind": b"0.5"})
        ledger.apply("7000-0", {b"batch": text.replace(b'"w"', b'"v"')})
        ledger.close_windows(False)
        ledger.close_windows(True)
        json.dumps(ledger.progress, allow_nan=False)
    except ValueError as error:
        if "newer" not in str(error):
            raise AssertionError("the learner stopped") from error
        raise


TARGETS = {
    "r6a": partial(read_text, samples=[R6A]),
    "r6b": partial(read_text, samples=[R6B]),
    "vw": partial(read_text, samples=[CB, MULTI_LINE]),
    "dsjson": read_dsjson,
    "header": find_header,
    "decision": read_decision,
    "wire": read_batch,
}
