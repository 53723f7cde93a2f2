"""The readers against Vowpal Wabbit itself.

It keeps hashes and we keep names. So what we read is written out as plain text, and Vowpal Wabbit
must find the same features there as in the original.
"""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastbandit as fb
from fastbandit.logs.sparse import column_labels
from fastbandit.schema import Schema

vw = pytest.importorskip("vowpalwabbit")

OPTIONS = {"cb": "--cb 9", "text": "--cb_adf", "dsjson": "--cb_adf --dsjson"}
OPTIONS["json"] = "--cb_adf --json"


@pytest.fixture(scope="module")
def workspaces():
    common = "--quiet --noconstant --chain_hash -b 24 --sparse_weights"
    made = {kind: vw.Workspace(f"{options} {common}") for kind, options in OPTIONS.items()}
    yield made
    for workspace in made.values():
        workspace.finish()


def hashed(example):
    sums = Counter()
    for space in range(example.num_namespaces()):
        for at in range(example.num_features_in(space)):
            sums[example.feature(space, at) % 2**24] += example.feature_weight(space, at)
    return sums


def their_event(workspace, kind, text):
    """The action from 1, cost, probability and context; or None if there is nothing to learn."""
    parsed = workspace.parse(text)
    examples = parsed if isinstance(parsed, list) else [parsed]
    costs = [example.get_label(vw.LabelType.CONTEXTUAL_BANDIT).costs for example in examples]
    has_shared = bool(costs and costs[0] and costs[0][0].probability < 0)
    context = hashed(examples[0]) if has_shared or kind == "cb" else Counter()
    for place, own in enumerate(costs[has_shared:], 1):
        for cost in own:
            if cost.probability > 0 and cost.cost < 1e38:
                return cost.action if kind == "cb" else place, cost.cost, cost.probability, context
    return None


def plain_text(features, is_chained):
    """`name:level` and `name=level` hash differently, and we name both alike."""
    for label, value in features.items():
        space, _, name = label.partition("^") if "^" in label.partition("=")[0] else ("", "", label)
        category, equals, level = name.partition("=")
        if equals and is_chained(level):
            yield f"|{space} {category}:{level} " * round(value)
        else:
            yield f"|{space} {name}:{value} "


def check(workspaces, path, kind, events, is_chained=None):
    """Without `is_chained`, contexts are compared by their values alone."""
    expected = list(filter(None, (their_event(workspaces[kind], kind, text) for text in events)))
    log = fb.read_log(path, features=4096)
    ours = np.c_[log.arms, -log.rewards, log.propensities]
    np.testing.assert_allclose(ours, [event[:3] for event in expected], 1e-5, err_msg=path.name)
    labels = column_labels(Schema(log.features)) if log.features else []
    contexts = log.contexts if labels else np.empty((len(log), 0))
    for row, (*_, theirs) in zip(contexts, expected, strict=True):
        if is_chained is None:
            assert row.sum() == pytest.approx(sum(theirs.values()), 1e-4, 1e-4), path.name
            continue
        features = {label: value for label, value in zip(labels, row, strict=True) if value}
        found = hashed(workspaces["cb"].parse("1 | " + "".join(plain_text(features, is_chained))))
        for index in {*found, *theirs}:
            assert found[index] == pytest.approx(theirs[index], 1e-4, 1e-4), features


def joined(*parts):
    return st.tuples(*(st.sampled_from(p) if isinstance(p, list) else p for p in parts)).map(
        "".join
    )


NAMES = ["a", "b", "7", "é", "a=1", "a=p", "a_name_of_over_sixteen_bytes"]
NUMBERS = ["2", "-0.5", "+3", ".5", "4.", "1e2", "1E-1", "2e", "0", "0x1f", "nan", "-NaN", " 6"]
ODD_VALUES = ["x", "y:2", "x|b", " x", "3fa8", "1,5", "1:2", "2.5.1"]
FEATURES = st.one_of(
    st.sampled_from(NAMES),
    joined([*NAMES, ""], [":"], NUMBERS),
    joined(["a", "b", ""], [":"], ODD_VALUES),
)
NAMESPACES = joined(
    ["|", "|u", "|u:3", "|v:-0.5", "|v: 2", "|w:nan"],
    st.lists(joined([" ", "  ", "\t"], FEATURES), max_size=4).map("".join),
)
BODIES = joined(
    ["", "", "'tag ", "tag", "'t", "7"], st.lists(NAMESPACES, min_size=1, max_size=3).map(" ".join)
)
COSTS = ["1", "-2.5", "0", "1e-2", "nan", "x", "1,5", "+2"]
OUTCOMES = joined([":"], COSTS, [":0.5", ":1", ":.25", ":1e-3", ":1.5", ":0", ":-1", ":nan", ""])
PREFIXES = ["", "", " ", "row7\t", "12\t"]
CB_LINES = joined(
    PREFIXES,
    st.lists(joined(["1", "2", "03"], OUTCOMES | st.just(""), [" "]), max_size=3).map("".join),
    BODIES,
)


@st.composite
def paragraphs(draw):
    actions = draw(st.lists(joined(["", "", "2 "], BODIES), min_size=1, max_size=3))
    label = draw(joined(PREFIXES, ["0", "5", "tea"], OUTCOMES, [" "]))
    actions[draw(st.integers(0, len(actions) - 1))] = label + draw(BODIES)
    return "\n".join(draw(st.lists(joined(["shared "], BODIES), max_size=1)) + actions)


def is_word(level):
    return level[:1] in ("x", "y")


@settings(max_examples=150)
@given(st.lists(CB_LINES, max_size=3))
def test_cb(workspaces, tmp_path_factory, lines):
    events, path = [*lines, *["1:0:1 |"] * 3], tmp_path_factory.getbasetemp() / "cb.vw"
    path.write_text("\n".join(events), "utf-8")
    check(workspaces, path, "cb", events, is_word)


@settings(max_examples=100)
@given(st.lists(paragraphs(), max_size=3))
def test_multi_line(workspaces, tmp_path_factory, events):
    events, path = [*events, *["0:0:1 |\n|"] * 3], tmp_path_factory.getbasetemp() / "multi.vw"
    path.write_text("\n\n".join(events), "utf-8")
    check(workspaces, path, "text", events, is_word)


def listed(items, brackets):
    return st.lists(items, max_size=4).map(lambda own: ", ".join(own).join(brackets))


def objects(values):
    """As text, so that keys may repeat. Vowpal Wabbit crashes on a namespace beyond ASCII."""
    member = joined(['"a"', '"b"', '"\\u0061"', '"_own"'], [":", ": "], values)
    return listed(member | st.sampled_from(['"_text": "a  b\\tw"', '"_own": "},\\"]"']), "{}")


JSON_NUMBERS = st.sampled_from(["2", "-0.5", "1e2", "0", "null"])
SCALARS = JSON_NUMBERS | st.sampled_from(["true", "false", '"x"', '"y\\"1"', '"x\\\\"'])
FLAT = objects(SCALARS)
CONTEXTS = objects(
    SCALARS | objects(SCALARS | FLAT) | listed(JSON_NUMBERS, "[]") | listed(FLAT, "[]")
)


@settings(max_examples=100)
@given(st.sampled_from(["json", "dsjson"]), st.lists(CONTEXTS, min_size=1, max_size=3), st.data())
def test_json(workspaces, tmp_path_factory, kind, contexts, data):
    events, path = [], tmp_path_factory.getbasetemp() / "log.json"
    for context in contexts:
        cost = data.draw(st.sampled_from(["_label_cost", "_label_Cost", "_label_COST"]))
        label = {cost: -1, "_label_probability": 0.5, "_labelIndex": data.draw(st.integers(0, 1))}
        members = ", ".join(filter(None, [context[1:-1], '"_multi": [{"i": 1}, {"i": 2}]']))
        if kind == "dsjson":
            members = '"a": [1, 2], "c": {' + members + "}"
        events.append(f"{json.dumps(label)[:-1]}, {members}}}")
    path.write_text("\n".join(events), "utf-8")
    check(workspaces, path, kind, events, is_word)


def test_its_own_samples(workspaces, real_data):
    paths = [path for path in (real_data / "vw").iterdir() if path.name != "LICENSE"]
    assert len(paths) > 20
    for path in paths:
        text = "\n".join(line.strip() for line in path.read_text("utf-8").splitlines())
        kind = "text" if "shared" in text.partition("|")[0] else "cb"
        if text.startswith("{"):
            kind = "dsjson" if '"c":' in text else "json"
        events = filter(None, map(str.strip, text.split("\n\n" if kind == "text" else "\n")))
        check(workspaces, path, kind, events)
