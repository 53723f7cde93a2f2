import gzip
import json
from zlib import crc32

import numpy as np
import pytest

import fastbandit as fb
from fastbandit.logs import lines
from fastbandit.logs.files import zstd
from fastbandit.logs.vw import actions
from fastbandit.schema import Schema

CB = "2:1.5:0.25 |user age:30 city:oslo |page:2 long :3 :4\n1:0:0.5 'second |user city=rome new\n"
MULTI_LINE = """shared |user age:30
'tea |item hot price:2
7:-1:0.75 cola|item price:3

0:0:0.25 'tea |item price:2 hot
cola|item price:3
"""


def decision(index=0, actions=({"id": "a"}, {"id": "b"}), shared=None, **fields):
    label = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": index}
    event = {**label, "c": {**(shared or {}), "_multi": actions}, **fields}
    return json.dumps({key: value for key, value in event.items() if value is not None}) + "\n"


DSJSON = decision(1, shared={"user": {"age": 30}}) + decision(0, shared={"city": "oslo"})


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="log.txt", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return fb.read_log(tmp_path / name, **options)

    return read_text


def contents(log):
    arrays = log.arms, log.rewards, log.propensities, log.contexts
    return repr(([array.tolist() for array in arrays], log.features, log.candidates, log.notes))


def test_cb(read):
    log = read(CB)
    assert (log.arms.tolist(), log.propensities.tolist()) == ([2, 1], [0.25, 0.5])
    assert repr(log.rewards.tolist()) == "[-1.5, 0.0]"
    assert log.features == {
        "page^0": float,
        "page^1": float,
        "page^long": float,
        "user^age": float,
        "user^city": ["oslo", "rome"],
        "user^new": float,
    }
    assert log.contexts.tolist() == [[6, 8, 2, 30, 1, 0, 0], [0, 0, 0, 0, 0, 1, 1]]
    assert (log.candidates, log.notes, log.weights) == ([[1, 2], [1, 2]], (), None)
    assert log[np.array([1, 0])].contexts.tolist() == log.contexts[::-1].tolist()


def test_several_labels_list_the_candidates(read):
    log = read("1:4 3:2:0.5 5 | a\n2:1:0.5 | a\n| b\n4 6 | c\n")
    assert (log.arms.tolist(), log.candidates) == ([3, 2], [[1, 3, 5], [1, 2, 3, 5]])
    assert log.features == {"a": float}
    assert log.notes == (
        "Events without a label are left out: 2.",
        "Costs of actions other than the logged one are left out: 1.",
    )


def test_the_action_for_eval_is_not_a_list_of_candidates(read):
    log = read("3 1:1:0.5 | a\n2 2:0:0.5 | a\n")
    assert (log.arms.tolist(), log.candidates) == ([1, 2], [[1, 2, 3]] * 2)
    assert "--eval" in log.notes[0]


def test_a_name_that_is_a_number_and_a_category(read):
    log = read("1:1:0.5 | size:3 size:3 size:big\n")
    assert log.features == {"size": float, "size=big": float}
    assert log.contexts.tolist() == [[6, 1]]


def test_multi_line(read):
    log = read(MULTI_LINE + "\nshared | unused\n'tea |item hot price:2\n")
    assert (log.arms.tolist(), log.candidates) == ([2, 1], [[1, 2], [1, 2]])
    assert (log.rewards.tolist(), log.propensities.tolist()) == ([1, 0], [0.75, 0.25])
    assert (log.features, log.contexts.tolist()) == ({"user^age": float}, [[30], [0]])
    assert {arm: x.tolist() for arm, x in log.arm_features.items()} == {1: [1, 2], 2: [0, 3]}
    assert log.notes == ("Events without a label are left out: 1.",)
    assert fb.replay(fb.HybridLinUCB(log.features, 2), log, runs=1).n_events == 2


@pytest.mark.parametrize(
    "text",
    [
        "0:1:0.5 'x | id=a\n'y | id=b\n\n0:1:0.5 'y | id=b\n'z | id=c\n'x | id=a\n",
        decision(0, [{"_tag": "x", "id": "a"}, {"_tag": "y", "id": "b"}])
        + decision(0, [{"_tag": tag, "id": name} for tag, name in ("yb", "zc", "xa")]),
    ],
)
def test_actions_that_come_and_go(read, text, monkeypatch):
    by_position = read(text)
    assert (by_position.candidates, by_position.arm_features) == ([[1, 2], [1, 2, 3]], {})
    assert "arm='tag'" in by_position.notes[0]
    by_tag = read(text, arm="tag")
    assert (by_tag.arms.tolist(), by_tag.candidates[1]) == (["x", "y"], ["y", "z", "x"])
    assert by_tag.arm_features["z"].tolist() == [0, 0, 1]
    assert read(text, arm="features").candidates[1] == ["id=b", "id=c", "id=a"]
    assert "one tag" in read(text.replace("id", "other", 1), arm="tag").notes[0]
    monkeypatch.setattr(actions, "MAX_NUMBERS", 8)
    assert "over 8 numbers" in read(text, arm="tag").notes[0]


def test_dsjson_features(read):
    shared = {
        "user": {"age": 30, "new": True, "paid": False, "gone": None, "home": {"city": "a b"}},
        "vector": [0.5, 2],
        "parts": [{"x": 1}, {"y": 2}],
        "likes": ["tea", "jam"],
        "_text": "two words",
        "_private": {"z": 1},
    }
    log = read(decision(shared=shared))
    assert log.features == {
        "home^city": ["a b"],
        "likes": ["jam", "tea"],
        **dict.fromkeys(["parts^x", "parts^y", "two", "user^age", "user^new", "user^paid"], float),
        **dict.fromkeys(["vector^0", "vector^1", "words"], float),
    }
    assert log.contexts.tolist() == [[1, 1, 1, 1, 2, 1, 30, 1, 0, 0.5, 2, 1]]


def test_dsjson_events(read):
    unlabelled = dict.fromkeys(["_label_cost", "_label_probability", "_labelIndex"])
    text = (
        '{"EventId": "e1", "RewardValue": 1}\n'
        + decision(1, pdrop=0.75, Timestamp="1970-01-02T00:00:00.5000000Z")
        + decision(_skipLearn=True)
        + decision(**unlabelled)
        + decision(_label_cost=-0.0, Timestamp="1970-01-03T00:00:00")
    )
    log = read(text, "log.json")
    assert (log.arms.tolist(), repr(log.rewards.tolist())) == ([2, 1], "[1.0, 0.0]")
    assert (log.weights.tolist(), log.timestamps.tolist()) == ([4, 1], [86_400.5, 172_800])
    assert (log.features, log.contexts) == (0, None)
    assert log.notes == (
        "Events without a label are left out: 1.",
        "Events marked _skipLearn are left out: 1.",
        "Lines that hold no decision are left out: 1.",
    )
    assert (
        read(text + decision()).notes[-1] == "Times are left out, since some events have none: 1."
    )
    assert read(decision(Timestamp="noon"), time=False).timestamps is None
    assert read(DSJSON).weights is None


def test_a_policy_from_one_file_works_on_another(read):
    policy = fb.LinUCB(read("1:0:0.5 | a city:oslo\n2:0:0.5 | b city:rome\n").features)
    other = read("1:0:0.5 | b:2 new city:rome\n2:0:0.5 | city:bern\n" * 20)
    assert other._encode(policy._schema)[:2].tolist() == [[0, 2, 0, 1], [0, 0, 0, 0]]
    assert not read("1:0:0.5 |\n")._encode(policy._schema).any()
    assert fb.replay(policy, other, runs=1).n_events == 40
    assert policy.select({"a": 0, "b": 2, "city": "rome"}, [1]) == 1


def test_names_are_hashed_past_the_width(read):
    names = [f"word{number}" for number in range(1025)]
    assert list(read("1:0:0.5 | " + " ".join(names[:-1])).features) == sorted(names[:-1])
    log = read("1:0:0.5 | " + " ".join(names))
    assert log.features == {f"hash|{column}": float for column in range(1024)}
    assert log.notes == ("The features have 1,025 names, so they are hashed into 1,024 columns.",)
    columns = [crc32(name.encode()) % 1024 for name in names]
    assert log.contexts[0].tolist() == np.bincount(columns, minlength=1024).tolist()
    assert log._encode(Schema({"word7": float, "other": float})).tolist() == [[1, 0]]
    small = read("1:0:0.5 | word7")._encode(Schema(log.features))
    assert np.flatnonzero(small).tolist() == [columns[7]]
    assert read("1:0:0.5 | " + " ".join(names), features=4096).contexts.shape == (1, 1025)


@pytest.mark.parametrize("text", [CB, MULTI_LINE, DSJSON])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", " \t\n"),
        lambda text: text.replace(" ", "\t "),
        lambda text: f"\n\n{text}\n \n\n",
        str.rstrip,
    ],
)
def test_files_as_people_save_them(read, monkeypatch, text, save):
    clean = contents(read(text))
    monkeypatch.setattr(lines, "BUFFER_BYTES", 7)
    assert contents(read(save(text))) == clean


@pytest.mark.parametrize("text", [CB, MULTI_LINE, DSJSON])
def test_compressed_files_join(read, tmp_path, text):
    (tmp_path / "a.gz").write_bytes(gzip.compress(text.rstrip().encode()))
    (tmp_path / "b.dat.zst").write_bytes(zstd.compress(text.encode()))
    joined = fb.read_log([tmp_path / "a.gz", tmp_path / "b.dat.zst"])
    assert contents(joined) == contents(read(f"{text}\n{text}"))


@pytest.mark.parametrize(
    ("text", "name", "candidates"),
    [
        ("1:0:0.5 2:1 3:1 |user a\n", "log.txt", [[1, 2, 3]]),
        ("7|n a b\n2:0:0.5 8|n a b\n", "log", [[2]]),
        ("| a\n2:0:0.5 | a\n3:0:0.5 | a\n", "log", [[2, 3]] * 2),
        ("2:0:0.5 | a\n\n3:0:0.5 | a\n", "log", [[2, 3]] * 2),
        ("| a\n5:0:0.5 | b\n\n| a\n5:0:0.5 | b\n", "log", [[1, 2]] * 2),
        ("| a\n0:0:0.5 | b\n", "log", [[1, 2]]),
        ("| a\n5:0:0.5 | b\n", "log.ldf", [[1, 2]]),
        ("10 7 1 |user 1 9 |7 |8\n", "r6b.vw", [[7, 8]]),
        ("at|arm|reward\n1:10:05|a|1\n", "log.txt", [["a"]]),
        ("at | arm | reward\n1:10:05 | a | 1\n", "log.txt", [["a"]]),
        ('{"arm": "a", "reward": 1, "c": {"x": 1}}\n', "log.json", [["a"]]),
    ],
)
def test_formats_are_told_apart(read, text, name, candidates):
    assert read(text, name).candidates == candidates


def test_dsjson_with_named_columns_is_a_table(read):
    log = read(DSJSON, "log.json", arm="_labelIndex", reward="_label_cost")
    assert (log.arms.tolist(), log.rewards.tolist()) == ([1, 0], [-1, -1])


BAD_CB = {
    "0:1:0.5 | a": "count from 1",
    "1:1:0 | a": "probability above 0",
    "1:1:1.5 | a": "at most 1, got 1.5",
    "1:1 | a": "a label with a probability",
    "1:1:0.5 2:1:0.5 | a": "two labels",
    "1:1:0.5 1:2 | a": "action 1 twice",
    "1:nan:0.5 | a": "a label action:cost:probability, got '1:nan:0.5'",
    "1:1e99:0.5 | a": "a cost no larger",
    "1:1:0,5 | a": "a label",
    "1:1:0.5:2 | a": "a label",
    "1:1: | a": "a label",
    "-1:1:0.5 | a": "a label",
    "1:1:0.5": "'|' and features, got the end of the line",
    "1:1:0.5|a b": "makes it a tag",
    "1:1:0.5 | a:1,5": "name:number",
    "1:1:0.5 | a:": "a finite number or a category",
    "1:1:0.5 | a:NaN": "a finite number or a category",
    "1:1:0.5 | a:1e999": "no larger than 1e30",
    "1:1:0.5 |n:big a": "scale",
    "1:1:0.5 | caf\udce9": "not UTF-8",
}
BAD_MULTI_LINE = {
    "0:1:0.5 | a\n0:1:0.5 | b": "a second label",
    "| a\nshared | b": "must start an event",
    "| a\n0:1 | b": "a label action:cost:probability",
    "| a\n0:1:2 | b": "at most 1",
    "shared | a": "expected actions",
    "shared|user a": "makes it a tag",
    "| a:1x": "name:number",
}
BAD_DSJSON = {
    decision()[:-9]: "not a DSJSON event",
    "[1]": "not a DSJSON event",
    decision(_label_cost="high"): "_label_cost",
    decision(_label_cost=None): "all of",
    decision(_label_probability=0): "above 0",
    decision(2): "'_labelIndex' is 2",
    decision(-1): "'_labelIndex' is -1",
    decision(actions=[1]): "not a DSJSON event",
    decision(pdrop=1): "pdrop",
    decision(Timestamp="noon"): "time=False",
    decision(shared={"x": 10**40}): "1e30",
    decision(shared={"_slots": []}): "slates",
    decision(c={"x": 1}): "expected the actions",
    decision(c=None): "expected the context",
    decision(c=None, _multi=[{}]): "--json format",
}


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        (good, *case)
        for good, cases in ((CB, BAD_CB), (MULTI_LINE + "\n", BAD_MULTI_LINE), (DSJSON, BAD_DSJSON))
        for case in cases.items()
    ],
)
def test_a_bad_line_gives_its_place_and_cause(read, good, bad, cause):
    text = good + bad.strip()
    with pytest.raises(ValueError, match=rf"log.txt, line {len(text.splitlines())}: ") as error:
        read(text.encode(errors="surrogateescape"))
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CB, {"arm": "tag"}, "no column for arm"),
        (CB, {"propensity": "uniform"}, "no column for propensity"),
        (CB, {"features": ["age"]}, "width"),
        (CB, {"features": 5000}, "from 1 to 4,096"),
        (CB.replace("\n", "\r"), {}, "bare carriage return"),
        ("1:0:0.5|user a\n", {}, "line 1: .* makes it a tag"),
        (MULTI_LINE, {"arm": "id"}, "arm must be one of"),
        (DSJSON, {"arm": "tag"}, "line 1: .* action 1 has none"),
        (decision(actions=[{}, {}]), {"arm": "features"}, "twice"),
        ("shared | a\n| b\n", {}, "no labelled events.*left out: 1"),
    ],
)
def test_refusals(read, text, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(text, **options)


def test_files_of_two_formats_do_not_join(read, tmp_path):
    read(CB, "a"), read(DSJSON, "b")
    with pytest.raises(ValueError, match=r"a is --cb text but .*b is DSJSON"):
        fb.read_log([tmp_path / "a", tmp_path / "b"])
