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
        "Lines that hold no event are left out: 1.",
        "Events marked _skipLearn are left out: 1.",
    )
    for untimed in decision(), decision(Timestamp="noon"):
        assert read(text + untimed).notes[-1].endswith("no ISO 8601 Timestamp: 1.")
    assert read(text, time=False).timestamps is None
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
def test_files_with_byte_order_marks_may_be_concatenated(read, text):
    assert contents(read(f"\ufeff{text}\n" * 2)) == contents(read(f"{text}\n" * 2))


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


@pytest.mark.parametrize(
    "text",
    [
        '{"arm": "a", "reward": 1, "_label": "urn:ad:7"}',
        '{"arm": "a", "Click": 1, "_label": {"name": "cat", "probability": 0.9}}',
        '{"arm": "a", "reward": 1, "_label_cost": 2, "_label_probability": 1, "_label_Action": 1}',
        "# an export\ntime|arm|reward\n10:30 AM|a|1",
        "id\tsource|medium\tarm\treward\n1\t10:30:05 web|ad\ta\t1",
    ],
)
def test_tables_with_cells_like_labels_are_tables(read, text):
    log = read(text + "\n", "log.jsonl" if text[0] == "{" else "log.txt")
    assert (log.arms.tolist(), log.rewards.tolist(), log.features) == (["a"], [1], 0)


def test_an_action_may_be_only_a_tag(read):
    text = "shared 'first\n'tea\n0:1:0.5 'cola | b\n\nshared | u\n0:1:0.5 'tea\n'cola | b\n"
    assert (read(text).arms.tolist(), read(text).notes) == ([2, 1], ())
    assert read(text, arm="tag").candidates == [["tea", "cola"]] * 2


def test_a_tag_may_start_like_a_comment(read):
    assert read("shared | u\n#7| a\n0:1:0.5 #8| b\n", arm="tag").candidates == [["#7", "#8"]]


def test_actions_may_be_labelled_with_words(read):
    log = read("tea:1:0.5 | a\n| b\n\n| a\ncola:1:0.5 | b\n", "log.vw")
    assert (log.arms.tolist(), log.features) == ([1, 2], 0)


def test_a_namespace_does_not_replace_the_tag_or_the_actions(read):
    listed = [{"_tag": tag, "maker": {"_tag": "acme"}} for tag in "xy"]
    text = decision(c={"_multi": listed, "user": {"_multi": [{}]}})
    assert read(text, arm="tag").candidates == [["x", "y"]]


def test_plain_json_may_use_the_names_of_dsjson(read):
    log = read('{"_label": "1:1:0.5", "a": [1], "c": {"x": 1}, "user": {"click": 3}}\n')
    assert list(log.features) == ["a^0", "c^x", "user^click"]


def test_dsjson_with_named_columns_is_a_table(read):
    log = read(DSJSON, "log.json", arm="_labelIndex", reward="_label_cost")
    assert (log.arms.tolist(), log.rewards.tolist()) == ([1, 0], [-1, -1])


def each_format(cb, multi_line, json_lines):
    formats = (CB, cb), (MULTI_LINE + "\n", multi_line), (DSJSON, json_lines)
    cases = [(good, *case) for good, cases in formats for case in cases.items()]
    return pytest.mark.parametrize(("good", "bad", "cause"), cases)


def place_of_last_line(text):
    return f"log.txt, line {len(text.splitlines())}: "


@each_format(
    {
        "0:1:0.5 | a": "count from 1",
        "-1:1:0.5 | a": "count from 1",
        "ca 1.5:1:0.5 | a": "continuous actions",
        "left:1:0.5 | a": "count from 1",
        "1:1e99:0.5 | a": "a cost no larger",
        "1:1:0.5:2 | a": "a label action:cost:probability, got '1:1:0.5:2'",
        "1:1:0.5 | a:1e999": "no larger than 1e30",
        "1:1:0.5 | a:-inf": "no larger than 1e30",
        "1:1:0.5 | caf\udce9": "not UTF-8",
    },
    {
        "0:1:0.5 | a\n0:1:0.5 | b": "a second label",
        "0:1 | a\n0:1:0.5 | b": "a second label",
        "| a\nshared | b": "must start an event",
        "ccb slot 0:1:0.5 | a": "conditional bandits",
        "shared|user a": "makes it a tag",
    },
    {
        decision(shared={"x": 10**40}): "1e30",
        decision(shared={"_slots": []}): "slates",
        decision(shared={"x": "caf?"}).replace("?", "\udce9"): "not UTF-8",
        '{"_label_ca": {"cost": 1}, "c": {}}': "continuous",
    },
)
def test_a_bad_line_gives_its_place_and_cause(read, good, bad, cause):
    text = good + bad.strip()
    with pytest.raises(ValueError, match=place_of_last_line(text)) as error:
        read(text.encode(errors="surrogateescape"))
    assert cause in str(error.value)


@each_format(
    {
        "1:1:0 | new": "probability above 0",
        "1:1 | new": "a label with a probability",
        "1:1:0,5 | new": "got '1:1:0,5'",
        "1:1: | new": "a label with a probability",
        "1:1:0.5": "has no '|' after it",
        "1:1:0.5|new b": "touches the '|'",
    },
    {
        "shared | new\n| a\n0:1 | b": "a label with a probability",
        "0:1:0.5|item a": "touches the '|'",
    },
    {
        decision()[:-9]: "one JSON object on one line",
        decision(shared={"new": float("nan")}): "one JSON object on one line",
        decision(_label_cost="high"): "_label_cost",
        decision(_label_cost=None): "_label_cost",
        decision(_label_probability=0, shared={"new": 1}): "above 0",
        decision(_labelIndex=None): "expected '_labelIndex'",
        decision(2, shared={"new": 1}): "'_labelIndex' is 2",
        decision(-1): "'_labelIndex' is -1",
        decision(actions=[1]): "expected an object",
        decision(shared={"new": 1, "grid": [[1]]}): "an array inside an array",
        decision(pdrop=1): "pdrop",
        decision(c={"new": 1}): "expected the actions",
        decision(c=None, _labelIndex=None, _label_Action=1): "the file's first event",
    },
)
def test_what_vowpal_wabbit_skips_is_counted(read, good, bad, cause):
    text = good + bad.strip()
    log, clean = read(text), read(good)
    assert log.notes[0].startswith("Events that Vowpal Wabbit would skip are left out: 1. ")
    assert place_of_last_line(text) in log.notes[0]
    assert cause in log.notes[0]
    assert (len(log), log.features, log.candidates) == (2, clean.features, clean.candidates)
    with pytest.raises(ValueError, match="3 of 5 events are malformed"):
        read(good + (bad.strip() + "\n\n") * 3)


@pytest.mark.parametrize(
    ("line", "cause", "event"),
    [
        ("1:1:1.5 | a", "at most 1, got 1.5", (-1, 1, [1])),
        ("1:1:0.5 2:3:0.25 | a", "two labels", (-1, 0.5, [1])),
        ("1:nan:0.5 | a", "got '1:nan:0.5'", (0, 0.5, [1])),
        ("1:1:0.5 | a:2,5 b", "name:number", (-1, 0.5, [2])),
        ("1:1:0.5 | b: a:2", "a value after the ':', got 'b:'", (-1, 0.5, [0, 1])),
        ("1:1:0.5 | a |n:big b", "scale", (-1, 0.5, [1])),
    ],
)
def test_malformed_events_are_read_and_counted(read, line, cause, event):
    log = read(f"1:0:0.5 | a\n{line}\n")
    assert (log.rewards[1], log.propensities[1], log.contexts[1].tolist()) == event
    assert "as Vowpal Wabbit reads them: 1. " in log.notes[-1]
    assert "line 2: " in log.notes[-1]
    assert cause in log.notes[-1]
    with pytest.raises(ValueError, match=cause):
        read(line)


def test_malformed_actions_have_no_features(read):
    text = "0:1:0.5 | id:3fa8\n| id:3c07\n\n"
    assert (read(text).arm_features, read(text).candidates) == ({}, [[1, 2]])
    assert "'id:3fa8'" in read(text).notes[0]
    with pytest.raises(ValueError, match="line 1: expected name:number"):
        read(text, arm="features")


def test_missing_values_are_absent(read):
    log = read("1:0:0.5 | visits:3\n2:-1:0.5 | visits:NaN new\n1:0:0.5 | visits:\n")
    assert log.contexts.tolist() == [[0, 3], [1, 0], [0, 0]]
    assert log.notes == ("Feature values that are NaN or empty count as absent: 2.",)


def test_a_scale_leaves_categories_alone(read):
    assert read("1:0:0.5 |u:3 age:2 city:oslo tier=gold").contexts.tolist() == [[6, 1, 3]]


def test_words_that_start_like_numbers_are_levels(read):
    log = read("1:0:0.5 | city:nantes page:info grade:e\n")
    assert log.features == {"city": ["nantes"], "grade": ["e"], "page": ["info"]}


@pytest.mark.parametrize(
    ("good", "other"),
    [
        (CB, "# made at 12:30:05"),
        (CB, "# action:cost:probability | features"),
        (CB, "#2:1:0.5 | unwanted"),
        (MULTI_LINE, "Visits in May"),
        (MULTI_LINE, "# label | features"),
        (DSJSON, '[{"Part": 0}]'),
    ],
)
def test_lines_that_hold_no_event_are_counted(read, good, other):
    first, rest = good.split("\n", 1)
    log = read("\n".join([other, first, other, rest]))
    assert log.notes == ("Lines that hold no event are left out: 2.",)
    log.notes = ()
    assert contents(log) == contents(read(good))


@pytest.mark.parametrize("arm", ["tag", "features"])
@pytest.mark.parametrize(
    "text",
    [
        "'a | a\n0:1:0.25 'a | a\n'b | b\n\n",
        decision(1, [{"_tag": name, name: 1} for name in "aab"], _label_probability=0.25),
    ],
)
def test_identical_actions_stay_apart(read, text, arm):
    log = read(text, arm=arm)
    assert (log.arms.tolist(), log.propensities.tolist()) == (["a #2"], [0.25])
    assert log.candidates == [["a", "a #2", "b"]]
    assert log.arm_features["a #2"].tolist() == log.arm_features["a"].tolist() == [1, 0]


def test_an_action_listed_twice_in_cb_is_one(read):
    assert read("1:1:0.5 2:0 1:2 | a\n").candidates == [[1, 2]]


@pytest.mark.parametrize(
    "event",
    [
        '"_labelIndex": 1, "_label_Cost": -1, "_label_Probability": 0.5, "_multi": [{}, {}]',
        '"_multi": [{}, {"_label": "0:-1:0.5"}]',
        '"_multi": [{}, {"_label": {"Action": 2, "Cost": -1, "Probability": 0.5}}]',
        '"_label": "1 2:-1:0.5"',
        '"_label": {"Action": 2, "Cost": -1, "Probability": 0.5}',
        '"_label_Action": 2, "_label_cost": -1, "_label_probability": 0.5',
    ],
)
def test_plain_json(read, event):
    log = read('{"a": 1, "c": "x", "c": "y", "pdrop": 2, ' + event + "}\n")
    assert (log.arms[0], log.rewards[0], log.propensities[0], log.weights) == (2, 1, 0.5, None)
    assert log.features == {"a": float, "c": ["x", "y"], "pdrop": float}
    assert (log.contexts.tolist(), log.notes) == ([[1, 1, 1, 2]], ())


@pytest.mark.parametrize("name", ["log.vw", "log.txt"])
@pytest.mark.parametrize("chosen", [0, 9])
def test_a_long_first_event_is_still_multi_line(read, name, chosen):
    wide = " ".join(f"e{index}:0.12345" for index in range(768))
    lines = [f"{at + 1}:-1:0.1 " * (at == chosen) + f"|i id{at} {wide}\n" for at in range(10)]
    log = read("".join([*lines, "\n"]) * 2, name)
    assert (log.features, log.arms.tolist()) == (0, [chosen + 1] * 2)


@pytest.mark.parametrize(
    ("opening", "rest", "candidates"),
    [
        ("| a\n", CB, [1, 2]),
        ("1:0:0.5 | a\n\n", "| a\n| b\n1:0:0.5 | c\n", [1, 2, 3]),
        ('{"EventId": "e1", "RewardValue": 1}\n', DSJSON, [1, 2]),
        ('[{"Part": 0}]\n', DSJSON, [1, 2]),
    ],
)
def test_the_format_may_show_late(read, monkeypatch, opening, rest, candidates):
    monkeypatch.setattr(lines, "BUFFER_BYTES", 1000)
    assert read(opening * (70_000 // len(opening)) + rest).candidates[-1] == candidates


def test_a_feature_that_is_always_zero_can_be_replayed(read):
    log = read("1:0:0.5 | member:0\n2:-1:0.5 | member:0\n" * 40)
    assert fb.replay(fb.LinUCB(log.features), log, runs=1).n_events == 80
    with pytest.raises(ValueError, match="none of the policy's features"):
        fb.replay(fb.LinUCB({"other": float}), log, runs=1)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CB, {"arm": "tag"}, "no column for arm"),
        (CB, {"propensity": "uniform"}, "no column for propensity"),
        (CB, {"features": ["age"]}, "width"),
        (CB, {"features": 5000}, "from 1 to 4,096"),
        (CB.replace("\n", "\r"), {}, "bare carriage return"),
        (DSJSON.replace("\n", "\r"), {}, "bare carriage return"),
        ("1:3 | a\n2:1:0.5 | b\n\n1:1:0.5 | a\n2:3 | b\n", {}, "line 2: a second label"),
        (CB.encode("utf-16"), {"name": "log.vw"}, "is UTF-16"),
        ('{"_label": "0 1:1:0.5"}', {}, "counts from 1"),
        ('{"_label_ca": {"cost": 1}, "c": {}}', {}, "continuous actions"),
        ("1:0:0.5|user a\n", {}, "line 1: .* makes it a tag"),
        (MULTI_LINE, {"arm": "id"}, "arm must be one of"),
        (DSJSON, {"arm": "tag"}, "line 1: .* action 1 has none"),
        ("shared | a\n| b\n", {}, "no labelled events.*left out: 1"),
    ],
)
def test_refusals(read, text, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(text, **options)


def test_files_of_two_formats_do_not_join(read, tmp_path):
    read(CB, "a"), read(DSJSON, "b")
    with pytest.raises(ValueError, match=r"a is --cb text but .*b is JSON"):
        fb.read_log([tmp_path / "a", tmp_path / "b"])
