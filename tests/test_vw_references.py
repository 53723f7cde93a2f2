"""The readers against a slow, obvious one."""

import json
from collections import Counter
from decimal import Decimal

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import fastbandit as fb
from fastbandit.logs.sparse import column_labels
from fastbandit.schema import Schema

LONG_NAMES = ["x" * size + last for size in (14, 15, 16, 40) for last in "ab"]
NAMES = st.sampled_from(["a", "b", "7", "é", "eight_ch", "eight_chs", "a\x01b", *LONG_NAMES])
NUMBERS = st.floats(-1e6, 1e6).map(repr) | st.sampled_from(["+2", ".5", "3.", "1E2", "-0", "007"])
FEATURES = st.one_of(
    NAMES,
    st.tuples(NAMES | st.just(""), NUMBERS).map(":".join),
    st.tuples(NAMES, st.sampled_from([":x", ":y", "=x", "=1"])).map("".join),
)
NAMESPACES = st.tuples(
    st.sampled_from(["|", "|a", "|b:0.5", "|:2", "|a_long_namespace"]),
    st.lists(FEATURES, max_size=4),
).map(lambda parts: " ".join([parts[0], *parts[1]]))
BODIES = st.tuples(
    st.sampled_from(["", "'tag ", "tag"]), st.lists(NAMESPACES, min_size=1, max_size=3)
).map(lambda parts: parts[0] + " ".join(parts[1]))
LABELS = st.tuples(st.integers(1, 12), NUMBERS, st.floats(1e-9, 1)).map(
    lambda label: "{}:{}:{} ".format(*label)
)


@st.composite
def paragraphs(draw):
    actions = draw(st.lists(BODIES, min_size=1, max_size=3))
    chosen = draw(st.integers(0, len(actions) - 1))
    actions[chosen] = draw(LABELS | st.just("")) + actions[chosen]
    return ["shared " + body for body in draw(st.lists(BODIES, max_size=1))] + actions


def slow_features(line):
    found = Counter()
    for namespace in line.split("|")[1:]:
        head, *tokens = namespace.split(" ")
        space, _, scale = head.partition(":")
        unnamed = 0
        for token in filter(None, tokens):
            name, _, value = token.partition(":")
            number = 1 if value.isalpha() else float(value or 1) * float(scale or 1)
            if value.isalpha():
                name = f"{name}={value}"
            if not name:
                name, unnamed = str(unnamed), unnamed + 1
            found[f"{space}^{name}" if space else name] += number
    return found


def slow_event(lines, is_multi_line):
    """The arm, reward, probability and features, or None without a label."""
    shared = [line for line in lines if line.startswith("shared")]
    for place, line in enumerate(lines[len(shared) :], 1):
        if line[0].isdigit():
            action, cost, probability = line.split()[0].split(":")
            features = slow_features("".join(shared) if is_multi_line else line)
            return (
                place if is_multi_line else int(action),
                -float(cost),
                float(probability),
                features,
            )
    return None


def rows(log):
    labels = column_labels(Schema(log.features)) if log.features else []
    contexts = log.contexts.tolist() if labels else [[]] * len(log)
    named = [Counter(dict(zip(labels, row, strict=True))) for row in contexts]
    return list(zip(log.arms, log.rewards, log.propensities, named, strict=True))


def check(path, events, is_multi_line):
    path.write_text(("\n\n" if is_multi_line else "\n").join(map("\n".join, events)), "utf-8")
    expected = [slow_event(lines, is_multi_line) for lines in events]
    log = fb.read_log(path)
    assert rows(log) == list(filter(None, expected))
    assert (None in expected) == any("without a label" in note for note in log.notes)
    return log


@given(st.lists(st.tuples(LABELS | st.just(""), BODIES).map("".join), max_size=6))
def test_cb_against_the_slow_reader(tmp_path_factory, lines):
    path = tmp_path_factory.mktemp("vw") / "log"
    check(path, [[line] for line in [*lines, "1:0:1 |"]], is_multi_line=False)


@given(st.lists(paragraphs(), max_size=5))
def test_multi_line_against_the_slow_reader(tmp_path_factory, events):
    events = [*events, ["shared |", "0:0:1 |"]]
    log = check(tmp_path_factory.mktemp("vw") / "log", events, is_multi_line=True)
    actions = [[line for line in lines if not line.startswith("shared")] for lines in events]
    sizes = [len(lines) for lines in actions if slow_event(lines, True)]
    assert log.candidates == [list(range(1, size + 1)) for size in sizes]


VALUES = st.floats(-1e6, 1e6) | st.integers(-5, 5) | st.booleans() | st.text(max_size=2)
OBJECTS = st.dictionaries(NAMES, st.dictionaries(NAMES, VALUES, max_size=3), max_size=3)


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(-9, 9), OBJECTS), min_size=1, max_size=5))
def test_dsjson_against_the_slow_reader(tmp_path_factory, events):
    path, expected = tmp_path_factory.mktemp("vw") / "log", []
    with path.open("w") as file:
        for index, cost, shared in events:
            label = {"_label_cost": cost, "_label_probability": 0.5, "_labelIndex": index}
            print(json.dumps({**label, "c": {**shared, "_multi": [{}] * 3}}), file=file)
            features = Counter()
            for space, members in shared.items():
                for name, value in members.items():
                    is_text = isinstance(value, str)
                    features[f"{space}^{name}" + f"={value}" * is_text] = 1 if is_text else value
            expected.append((index + 1, -cost, 0.5, features))
    assert rows(fb.read_log(path)) == expected


def test_numbers_round_as_python_rounds_them(tmp_path):
    rng = np.random.default_rng(0)
    numbers = (rng.standard_normal(20_000) * 10.0 ** rng.integers(-4, 20, 20_000)).tolist()
    halfway = [(Decimal(x) + Decimal(np.nextafter(x, 0))) / 2 for x in numbers]
    texts = [*map(repr, numbers), *(f"{x:f}"[: rng.integers(17, 24)] for x in halfway)]
    (tmp_path / "log").write_text("".join(f"1:0:1 | x:{text}\n" for text in texts))
    assert fb.read_log(tmp_path / "log").contexts[:, 0].tolist() == list(map(float, texts))
