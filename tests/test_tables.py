"""Columns, options, ids and features."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastbandit as fb


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="log.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return fb.read_log(tmp_path / name, **options)

    return read_text


def test_open_bandit_columns_need_no_options(read):
    log = read(
        ",timestamp,item_id,position,click,propensity_score,user_feature_0,other\n"
        "0,1970-01-01 02:01:00.5+02:00,14,2,0,0.25,web,1\n"
        "1,1970-01-01 00:00:07+00:00,7,1,1,0.5,ios,2\n"
    )
    assert log.arms.tolist() == [14, 7]
    assert log.rewards.tolist() == [0, 1]
    assert log.propensities.tolist() == [0.25, 0.5]
    assert log.positions.tolist() == [2, 1]
    assert log.timestamps.tolist() == [60.5, 7]
    assert log.features == {"user_feature_0": ["ios", "web"]}
    assert log.contexts.tolist() == [[0, 1], [1, 0]]
    assert (log.propensity_kind, log.notes) == ("marginal", ())


@pytest.mark.parametrize(("name", "clicks"), [("random_all", 38), ("bts_all", 42)])
def test_open_bandit_dataset(name, clicks, real_data):
    path = real_data / f"obd/{name}.csv.gz"
    log, frame = fb.read_log(path), pd.read_csv(path)
    assert (len(log), log.rewards.sum(), log.arm_ids) == (10_000, clicks, list(range(80)))
    assert log.propensities.tolist() == pytest.approx(frame.propensity_score.tolist())
    assert log.features == {n: sorted(set(frame[n])) for n in frame if n.startswith("user_f")}
    assert np.array_equal(fb.read_log(frame).contexts, log.contexts)


def test_options_ignore_case_and_spaces_and_stay_text(read):
    log = read(
        'Ad ID ,"won""; --",P,Age\na,1,0.5,30\n',
        arm="ad id",
        reward='won"; --',
        propensity=" p",
        features="age",
    )
    assert (log.arm_ids, log.propensities[0], log.features) == (["a"], 0.5, {"age": float})


def test_missing_columns(read):
    with pytest.raises(ValueError, match=r"no arm column: its columns are 'ad', 'reward'.*arm opt"):
        read("ad,reward\na,1\n")
    with pytest.raises(ValueError, match="its columns are 'ad', 'event', 'pool';"):
        read("My report\nad;event;pool\na;click;a|b|c|d\n")
    with pytest.raises(ValueError, match=r"no column 'p' \(given as propensity\)"):
        read("arm,reward\na,1\n", propensity="p")
    with pytest.raises(ValueError, match="2 columns named 'reward'"):
        read("arm,reward,reward\na,1,0\n")
    with pytest.raises(TypeError, match="arm must be a column's name"):
        read("arm,reward\na,1\n", arm=0)
    with pytest.raises(TypeError, match="features must be column names"):
        read("arm,reward\na,1\n", features=3)


def test_propensities(read):
    assert read("arm,reward\na,1\nb,0\n").propensities is None
    assert read("arm,reward\na,1\nb,0\n", propensity="uniform").propensities.tolist() == [0.5, 0.5]
    assert read("arm,reward,uniform\na,1,0.2\n", propensity="uniform").propensities[0] == 0.2
    with pytest.raises(ValueError, match=r"line 3.*'0' is not a probability"):
        read("arm,reward,propensity\na,1,1\na,1,0\n")


def test_a_usual_column_can_be_left_unread(read):
    with pytest.raises(ValueError, match="position=False"):
        read("arm,reward,position\na,1,top\n")
    assert read("arm,reward,position\na,1,top\n", position=False).positions is None


def test_choosing_features(read):
    text = "arm,reward,a1,a2,a[1],b\nx,1,1,2,3,u\n"
    assert list(read(text, features=["b", "A?"]).features) == ["b", "a1", "a2"]
    assert list(read(text, features="a[1]").features) == ["a[1]"]
    assert list(read(text, features="*").features) == ["a1", "a2", "a[1]", "b"]
    assert (read(text, features=[]).features, read(text, features=[]).notes) == (0, ())
    assert "'a1', 'a2', 'a[1]', 'b'; name features with `features`" in read(text).notes[0]
    with pytest.raises(ValueError, match=r"no column for the feature 'z\*'"):
        read(text, features="z*")


def test_own_feature_columns(read):
    bare = read("x_1,arm,reward,x_0\n2,a,1,1\n")
    assert (bare.features, bare.contexts.tolist()) == (2, [[1, 2]])
    assert read("arm,reward,x_0,x_2\na,1,1,2\n").features == {"0": float, "2": float}
    assert read("arm,reward,x_age,x_os\na,1,1,ios\n", features="os").features == {"os": ["ios"]}


def test_a_schema_forces_types(read):
    log = read(
        "arm,reward,tier,zip,hour\na,1,2,10115,08\na,0,9,n/a,09\n",
        features={"tier": [1, 2], "zip": str, "hour": float},
    )
    assert log.features == {"tier": [1, 2, "9"], "zip": ["10115", "n/a"], "hour": float}
    assert log.notes == ("'tier' has categories beyond its schema: '9'.",)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2.5", "1e3"], float),
        (["TRUE", "false"], float),
        (["18_24", "25_34"], ["18_24", "25_34"]),
        (["01234", "10115"], ["01234", "10115"]),
        (["18-24", "25-34", "65"], ["18-24", "25-34", "65"]),
        (["17.1.2", "16.0.1"], ["16.0.1", "17.1.2"]),
        (["NA", "EU"], ["EU", "NA"]),
    ],
)
def test_feature_kinds(read, cells, kind):
    log = read("arm,reward,f\n" + "".join(f"a,1,{cell}\n" for cell in cells), features="f")
    assert log.features == {"f": kind}


@pytest.mark.parametrize("cell", ["n/a", "3O", "#DIV/0!", "NaN", "inf", "5%", ""])
def test_one_bad_cell_does_not_make_a_category(read, cell):
    with pytest.raises(ValueError, match=r"log.csv, line 30002 \(row 30001\), column 'age'"):
        read("arm,reward,age\n" + "a,1,30\n" * 30_000 + f"a,1,{cell}\n", features="age")


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        (["7", "-3", "0"], [7, -3, 0]),
        (["007", "7"], ["007", "7"]),
        (["7", "7.0", "+7", "1e3"], ["7", "7.0", "+7", "1e3"]),
        (["9223372036854775807", "18446744073709551617"], [2**63 - 1, 2**64 + 1]),
        (["NA", "null", "true"], ["NA", "null", "true"]),
    ],
)
def test_ids(read, cells, ids):
    assert read("arm,reward\n" + "".join(f"{cell},1\n" for cell in cells)).arms.tolist() == ids


def test_lookalike_values_get_a_note(read):
    assert read("arm,reward\nios,1\nIOS,0\n").notes == (
        "In 'arm', 'IOS' and 'ios' count as different values.",
    )


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ("14.0,1,5", "such as '14.0', are read as text"),
        ("a,1,45362.42", "day numbers"),
        ("a,1,1710151500000", "milliseconds"),
        ("a,1,5\nTotal,1,5", "a row of totals"),
    ],
)
def test_doubtful_readings_get_a_note(read, rows, note):
    [given] = read(f"arm,reward,timestamp\n{rows}\n").notes
    assert note in given


@pytest.mark.parametrize(
    ("cell", "ids"),
    [
        *((cell, [7, 8]) for cell in ("7 8", "7|8", "7, 8", "7;8", "[7, 8]", "[7 8]", "{7,8}")),
        ("7 08", ["7", "08"]),
        ("7|New York", ["7", "New York"]),
        ('[""7"", ""8""]', ["7", "8"]),
        ("['7', 'a b']", ["7", "a b"]),
    ],
)
def test_candidates(read, cell, ids):
    log = read(f'arm,reward,candidates\n7,1,"{cell}"\n', propensity="uniform")
    assert (log.candidates, log.arms.tolist(), log.propensities[0]) == ([ids], ids[:1], 0.5)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("b c", "not among"),
        ("a a", "twice"),
        ("", "empty"),
        *((cell, "list") for cell in ("[1.5]", "[NaN]", "[1e400]")),
    ],
)
def test_bad_candidates_give_their_line(read, cell, cause):
    with pytest.raises(ValueError, match=f"line 4.*{cause}"):
        read(f"arm,reward,candidates\na,1,a\n\na,1,{cell}\n")


def test_files_are_matched_by_name_and_typed_together(tmp_path):
    paths = [tmp_path / name for name in ("a.csv", "b.tsv", "c.parquet")]
    paths[0].write_text("arm,reward,x_os,timestamp\n7,1,10,01/02/1970\n")
    paths[1].write_text("timestamp\tX_OS\tReward\tarm\n" + "13/01/1970\tios\t0\t08\n" * 2)
    pl.DataFrame({"arm": "7", "reward": 0.5, "x_os": "web", "timestamp": 5}).write_parquet(paths[2])
    log = fb.read_log(paths)
    assert log.arms.tolist() == ["7", "08", "08", "7"]
    assert log.features == {"os": ["10", "ios", "web"]}
    assert log.timestamps.tolist() == [31 * 86400, 12 * 86400, 12 * 86400, 5]
    paths[1].write_text("arm\treward\ttimestamp\n7\t1\t0\n")
    with pytest.raises(ValueError, match=r"b.tsv lacks the column 'x_os' of .*a.csv"):
        fb.read_log(paths)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames(make):
    columns = {
        "arm": ["7", "8"],
        "reward": [True, False],
        "candidates": [["7", "8"], ["8"]],
        "timestamp": np.array([1500, 2000], "datetime64[ms]"),
        "x_age": [30, 41],
        "x_os": ["web", "ios"],
    }
    log = fb.read_log(make(columns))
    assert (log.arms.tolist(), log.candidates) == (["7", "8"], [["7", "8"], ["8"]])
    assert (log.rewards.tolist(), log.timestamps.tolist()) == ([1, 0], [1.5, 2])
    assert log.contexts.tolist() == [[30, 0, 1], [41, 1, 0]]
    for name in columns:
        with pytest.raises(ValueError, match=rf"row 1 .*column '{name}': the cell is empty"):
            fb.read_log(make(columns | {name: [np.array(columns[name], object)[0], None]}))


def test_pandas_types_survive():
    frame = pd.DataFrame(
        {
            "arm": [2**64 + 1, "a", 7],
            "reward": pd.array([1, 0, 1], "int64[pyarrow]"),
            "timestamp": pd.to_datetime([0, 1, 2], unit="s", utc=True).tz_convert("Asia/Tokyo"),
            "x_tier": pd.Categorical([2, 1, 2]),
            "x_price": [Decimal("1.5"), Decimal(2), Decimal(3)],
        },
        index=[5, 5, 3],
    )
    log = fb.read_log(frame)
    assert (log.arms.tolist(), log.rewards.tolist()) == ([2**64 + 1, "a", 7], [1, 0, 1])
    assert (log.timestamps.tolist(), log.features) == ([0, 1, 2], {"tier": [1, 2], "price": float})
    with pytest.raises(ValueError, match=r"'1.5' is not an id"):
        fb.read_log(frame.assign(arm=[1.0, 1.5, 2.0]))
    with pytest.raises(TypeError, match="expected paths or a data frame, got dict"):
        fb.read_log({"arm": [1]})


@pytest.mark.parametrize(
    "kind", [pa.uint8(), pa.uint64(), pa.int64(), pa.float32(), pa.decimal128(30, 2)], ids=str
)
def test_numbers_of_every_type_are_ids_and_features(kind):
    ids, lists = pa.array([7, 8]).cast(kind), pa.array([[8, 7], [8]]).cast(pa.list_(kind))
    log = fb.read_log(pa.table({"arm": ids, "reward": ids, "candidates": lists, "x_a": ids}))
    assert repr((log.arms.tolist(), log.candidates)) == "([7, 8], [[8, 7], [8]])"
    assert log.rewards.tolist() == log.contexts.ravel().tolist() == [7, 8]


@pytest.mark.parametrize("bad", [[1, None], ["1", None], [1.5], []], ids=str)
def test_a_list_with_a_gap_gives_its_row(bad):
    good = ["1"] if "1" in bad else [1]
    with pytest.raises(ValueError, match=r"row 1 .*'\[.*\]' is not a list of ids"):
        fb.read_log(pa.table({"arm": good * 2, "reward": [1, 1], "candidates": [good, bad]}))


def test_a_list_is_no_id():
    with pytest.raises(ValueError, match="is not an id"):
        fb.read_log(pa.table({"arm": [[1]], "reward": [1]}))


def test_a_column_may_be_both_the_time_and_a_feature():
    days = np.array([0, 1], "datetime64[D]")
    log = fb.read_log(
        pa.table({"arm": [1, 1], "reward": [1, 1], "day": days}), time="day", features="day"
    )
    assert log.timestamps.tolist() == [0, 86400]
    assert log.features == {"day": ["1970-01-01", "1970-01-02"]}


def test_categories_stay_one_level_each_however_many(read):
    cities = [f"city{row % 4090}" for row in range(9000)]
    log = read("arm,reward,x_city\n" + "".join(f"a,1,{city}\n" for city in cities))
    assert [log.features["city"][at] for at in log[::50].contexts.argmax(1)] == cities[::50]


def test_nested_values_are_refused():
    with pytest.raises(ValueError, match="column 'x_user': can't use values of STRUCT"):
        fb.read_log(pl.DataFrame({"arm": [1], "reward": [1], "x_user": [{"age": 30}]}))


def test_frames_need_no_pyarrow():
    script = """
import sys
class Hidden:
    def find_spec(self, name, path=None, target=None):
        if name == "pyarrow":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Hidden())
import pandas, polars
import fastbandit as fb
for library in pandas, polars:
    frame = library.DataFrame({"arm": ["a"], "reward": [1], "candidates": [["a", "b"]]})
    assert fb.read_log(frame).candidates == [["a", "b"]]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(None, None, 2)], ids=str)
def test_views_of_a_frame(rows):
    records = np.array([(n, n) for n in range(6)], [("arm", "i4"), ("reward", "f8")])
    frame = pd.DataFrame({name: records[name] for name in ("arm", "reward")}, copy=False)
    assert fb.read_log(frame[rows]).rewards.tolist() == list(range(6))[rows]
    gapped = frame.assign(reward=pd.array([1, 1, 1, 1, None, 1], "Int64"))
    with pytest.raises(ValueError, match="the cell is empty"):
        fb.read_log(gapped[rows])


def test_an_empty_written_log_reads_through_pandas(tmp_path):
    fb.Log([1], [1])[:0].write(tmp_path / "log.csv")
    assert len(fb.read_log(pd.read_csv(tmp_path / "log.csv"))) == 0


def test_listed_ids_are_spelled_as_the_arms_are():
    for arm in b"a", Decimal("12345678901234567890.0"):
        log = fb.read_log(pd.DataFrame({"arm": [arm], "reward": [1], "candidates": [[arm]]}))
        assert log.candidates == [log.arms.tolist()]
    lists = pa.array([[123456792]], pa.list_(pa.float64())).cast(pa.list_(pa.float32()))
    log = fb.read_log(pa.table({"arm": [123456792], "reward": [1], "candidates": lists}))
    assert log.candidates == [[123456792]]


def test_a_frames_text_must_be_utf8():
    with pytest.raises(ValueError, match="the data frame"):
        fb.read_log(pa.table({"arm": pa.array([b"\xff"]).view(pa.string()), "reward": [1]}))
